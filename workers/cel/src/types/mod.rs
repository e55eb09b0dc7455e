//! Static types, with cel-go's rules for when one may stand for another.

mod objects; // The fields of `request`, `namespaceObject` and the patch types.
mod shape;
mod signature; // The notation in which libraries declare their functions.
mod unify;

use std::{fmt, sync::Arc};

pub(crate) use objects::{JSON_PATCH, field_names, field_type, is_patch_type};
pub use shape::{Form, Shape};
pub(crate) use signature::{Signature, is_operator};
pub(crate) use unify::Bindings;

/// The static type of an expression.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Dyn,
    Null,
    Bool,
    Int,
    Uint,
    Double,
    String,
    Bytes,
    Timestamp,
    Duration,
    /// The type of `int`, and of `type(x)`.
    Meta,
    List(Arc<Type>),
    Map(Arc<[Type; 2]>),
    Optional(Arc<Type>),
    /// A library's own type, or a type with declared fields.
    Named(Arc<str>),
    /// An object whose fields a schema declares. Only linting has such types.
    Object(Arc<Shape>),
    /// A type parameter, which stands for a type that is not known yet. See [`Bindings`].
    Param(usize),
}

impl Type {
    pub(crate) fn list(item: Type) -> Type {
        Type::List(Arc::new(item))
    }

    pub(crate) fn map(key: Type, value: Type) -> Type {
        Type::Map(Arc::new([key, value]))
    }

    pub(crate) fn optional(value: Type) -> Type {
        Type::Optional(Arc::new(value))
    }

    /// Whether a value of this type could be of any type.
    pub(crate) fn is_open(&self) -> bool {
        matches!(self, Type::Dyn | Type::Param(_))
    }

    fn has_objects(&self) -> bool {
        matches!(self, Type::Object(_)) || self.parts().iter().any(Type::has_objects)
    }

    fn parts(&self) -> &[Type] {
        match self {
            Type::List(part) | Type::Optional(part) => std::slice::from_ref(part),
            Type::Map(parts) => &**parts,
            _ => &[],
        }
    }

    fn with_parts(&self, mut change: impl FnMut(&Type) -> Type) -> Type {
        match self {
            Type::List(item) => Type::list(change(item)),
            Type::Optional(value) => Type::optional(change(value)),
            Type::Map(parts) => Type::map(change(&parts[0]), change(&parts[1])),
            other => other.clone(),
        }
    }

    /// The type of `variables.x`: Kubernetes remembers only CEL's basic types.
    pub(crate) fn of_variable(&self) -> Type {
        match self {
            Type::Optional(_) | Type::Named(_) | Type::Meta => Type::Dyn,
            other => other.with_parts(Type::of_variable),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Type::Dyn | Type::Param(_) => "dyn",
            Type::Null => "null",
            Type::Bool => "bool",
            Type::Int => "int",
            Type::Uint => "uint",
            Type::Double => "double",
            Type::String => "string",
            Type::Bytes => "bytes",
            Type::Timestamp => "timestamp",
            Type::Duration => "duration",
            Type::Meta => "type",
            Type::Named(name) => name,
            Type::Object(shape) if shape.name.is_empty() => "object",
            Type::Object(shape) => &shape.name,
            Type::List(item) => return write!(f, "list({item})"),
            Type::Optional(value) => return write!(f, "optional({value})"),
            Type::Map(parts) => return write!(f, "map({}, {})", parts[0], parts[1]),
        })
    }
}
