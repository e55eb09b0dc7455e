//! Values are `Copy`, and borrow their content from a document, a program or an arena.

pub(crate) mod compare;
mod export;
pub(crate) mod map;
mod text;

pub use text::same_text;

use std::net::IpAddr;

use crate::library::{Cidr, NamedFormat, Quantity, Semver, Time, Url};
pub use export::Value;
pub(crate) use export::json_text;

/// How deep equality, formatting and export follow a value: a whole document, and as much again.
pub(crate) const MAX_NESTING: usize = 512;

#[derive(Clone, Copy, Debug)]
#[repr(u64)] // A whole-word tag keeps copies to three aligned moves.
pub(crate) enum Val<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Str(&'a str),
    Bytes(&'a [u8]),
    List(&'a [Val<'a>]),
    /// Always as [`map::arrange`] leaves it.
    Map(&'a [map::Entry<'a>]),
    Struct(&'a Struct<'a>),
    Optional(Option<&'a Val<'a>>),
    Type(&'a str),
    Timestamp(Time),
    /// In nanoseconds.
    Duration(i64),
    Quantity(&'a Quantity),
    Url(&'a Url<'a>),
    Ip(&'a IpAddr),
    Cidr(&'a Cidr),
    Semver(&'a Semver<'a>),
    Format(&'static NamedFormat),
}

/// What `Object{..}` and `JSONPatch{..}` make.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Struct<'a> {
    pub(crate) name: &'a str,
    pub(crate) fields: &'a [map::Entry<'a>],
}

impl<'a> Val<'a> {
    /// Whether this may stand between the brackets of `a[b]`.
    pub(crate) fn is_index(&self) -> bool {
        matches!(self, Val::Str(_) | Val::Int(_) | Val::Uint(_) | Val::Double(_) | Val::Bool(_))
    }

    pub(crate) fn type_name(&self) -> &'a str {
        match self {
            Val::Null => "null_type",
            Val::Bool(_) => "bool",
            Val::Int(_) => "int",
            Val::Uint(_) => "uint",
            Val::Double(_) => "double",
            Val::Str(_) => "string",
            Val::Bytes(_) => "bytes",
            Val::List(_) => "list",
            Val::Map(_) => "map",
            Val::Struct(value) => value.name,
            Val::Optional(_) => "optional_type",
            Val::Type(_) => "type",
            Val::Timestamp(_) => "google.protobuf.Timestamp",
            Val::Duration(_) => "google.protobuf.Duration",
            Val::Quantity(_) => "kubernetes.Quantity",
            Val::Url(_) => "kubernetes.URL",
            Val::Ip(_) => "net.IP",
            Val::Cidr(_) => "net.CIDR",
            Val::Semver(_) => "kubernetes.Semver",
            Val::Format(_) => "kubernetes.NamedFormat",
        }
    }
}
