//! The notation in which libraries declare their functions.
//!
//! `(int, int) -> int` declares a function, and `string.(int) -> string` a method.
//!
//! `A` and `B` stand for any type. `list<#>.() -> # for int double` declares one overload for each
//! type after `for`. A name that CEL does not define is a library's own type.

use super::Type;

/// The parameter types and result type of one overload.
pub(crate) struct Signature {
    pub(crate) is_method: bool,
    /// The parameters' types. A method's receiver comes first.
    pub(crate) params: Vec<Type>,
    pub(crate) result: Type,
}

impl Signature {
    pub(crate) fn parse(text: &str) -> Vec<Signature> {
        let (shape, types) = text.split_once(" for ").unwrap_or((text, ""));
        types.split(' ').map(|name| Signature::parse_one(&shape.replace('#', name))).collect()
    }

    fn parse_one(text: &str) -> Signature {
        let mut params: Vec<Type> = {
            let mut words = words(text);
            std::iter::from_fn(|| next_type(&mut words)).collect()
        };
        let result = params.pop().unwrap_or(Type::Dyn);
        Signature { is_method: !text.starts_with('('), params, result }
    }
}

pub(super) fn parse_type(text: &str) -> Option<Type> {
    next_type(&mut words(text))
}

/// The type names in `text`. Each type takes a fixed number of parts, so punctuation is only for
/// the reader.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

fn next_type<'t>(words: &mut impl Iterator<Item = &'t str>) -> Option<Type> {
    Some(match words.next()? {
        "A" => Type::Param(0),
        "B" => Type::Param(1),
        "dyn" => Type::Dyn,
        "bool" => Type::Bool,
        "int" => Type::Int,
        "uint" => Type::Uint,
        "double" => Type::Double,
        "string" => Type::String,
        "bytes" => Type::Bytes,
        "timestamp" => Type::Timestamp,
        "duration" => Type::Duration,
        "type" => Type::Meta,
        "list" => Type::list(next_type(words)?),
        "optional" => Type::optional(next_type(words)?),
        "map" => Type::map(next_type(words)?, next_type(words)?),
        name => Type::Named(name.into()),
    })
}

/// Whether a function's name is that of an operator, such as `_+_`.
pub(crate) fn is_operator(name: &str) -> bool {
    !name.starts_with(char::is_alphabetic)
}
