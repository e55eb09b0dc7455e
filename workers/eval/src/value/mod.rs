//! The values that a document is made of and that CEL computes with, so that CEL reads a document
//! without converting it. They are `Copy`, and borrow from a document, a program or an arena.

pub mod access;
mod double;
pub mod duration;
mod export;
pub mod image;
pub mod map;
pub mod named_format;
pub mod network;
mod quantity;
pub mod semver;
mod text;
pub mod time;
pub mod url;

use std::net::IpAddr;

use self::{
    access::Authorization, named_format::NamedFormat, network::Cidr, semver::Semver, time::Time,
    url::Url,
};
pub use double::double_text;
pub use duration::duration_text;
pub use export::Value;
pub use export::json_text;
pub use quantity::Quantity;
pub use quantity::canonical_quantity;
pub use text::same_text;

/// How deep equality, formatting and flattening follow a value: a whole document, and as much
/// again.
pub const MAX_NESTING: usize = 512;

/// A CEL value.
#[derive(Clone, Copy, Debug)]
#[repr(u64)] // A whole-word tag keeps copies to three aligned moves.
pub enum Val<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Str(&'a str),
    Bytes(&'a [u8]),
    List(&'a [Val<'a>]),
    /// A map's entries, always as [`map::arrange`] leaves them.
    Map(&'a [map::Entry<'a>]),
    Struct(&'a Struct<'a>),
    Optional(Option<&'a Val<'a>>),
    Type(&'a str),
    Timestamp(Time),
    /// A duration in nanoseconds.
    Duration(i64),
    Quantity(&'a Quantity),
    Url(&'a Url<'a>),
    Ip(&'a IpAddr),
    Cidr(&'a Cidr),
    Semver(&'a Semver<'a>),
    Format(&'static NamedFormat),
    Image(&'a Image<'a>),
    Authorization(&'a Authorization<'a>),
}

/// What `image()` makes. Either the tag or the digest is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image<'a> {
    pub registry: &'a str,
    pub repository: &'a str,
    pub tag: &'a str,
    pub digest: &'a str,
}

/// What `Object{..}` and `JSONPatch{..}` make.
#[derive(Clone, Copy, Debug)]
pub struct Struct<'a> {
    pub name: &'a str,
    pub fields: &'a [map::Entry<'a>],
}

impl<'a> Val<'a> {
    /// Whether this may stand between the brackets of `a[b]`.
    #[inline]
    pub fn is_index(&self) -> bool {
        matches!(self, Val::Str(_) | Val::Int(_) | Val::Uint(_) | Val::Double(_) | Val::Bool(_))
    }

    /// How many bytes a comparison with this value may have to read.
    #[inline]
    pub fn text_len(&self) -> usize {
        match self {
            Val::Str(text) => text.len(),
            Val::Bytes(bytes) => bytes.len(),
            Val::Url(url) => url.text.len(),
            Val::Semver(version) => version.prerelease.len(),
            _ => 0,
        }
    }

    pub fn type_name(&self) -> &'a str {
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
            Val::Image(_) => "usher.Image",
            Val::Authorization(value) => value.type_name(),
        }
    }
}
