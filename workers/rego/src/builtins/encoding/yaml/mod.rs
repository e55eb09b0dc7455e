//! YAML 1.1 as `sigs.k8s.io/yaml` writes and reads it, by way of JSON.

mod read;
mod style; // Whether a string needs quotes, and which.
mod write;

use crate::builtins::{
    operands::is_valid,
    table::{Builtin, unary},
};

pub(crate) static FUNCTIONS: &[Builtin] = &[
    unary("yaml.marshal", write::marshal),
    unary("yaml.unmarshal", read::unmarshal),
    unary("yaml.is_valid", |cx, text| is_valid(read::unmarshal(cx, text))),
];
