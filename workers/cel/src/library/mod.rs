//! The functions that expressions may call. A library is a table of them, listed in [`LIBRARIES`].

mod conversions;
mod operators;
mod optionals;
mod pending;
mod registry;
mod strings;
mod time;

pub(crate) use conversions::double_text;
pub(crate) use pending::*;
pub(crate) use registry::{
    Function, Native, Overload, Reach, RegexNative, is_namespace, is_operator, names, overloads,
};
use registry::{function, special_form};
pub(crate) use time::{Time, duration_text};

static LIBRARIES: &[(&[Function], Reach)] = &[
    (operators::FUNCTIONS, Reach::Everywhere),
    (conversions::FUNCTIONS, Reach::Everywhere),
    (time::FUNCTIONS, Reach::Everywhere),
    (optionals::FUNCTIONS, Reach::Everywhere),
    (strings::FUNCTIONS, Reach::Everywhere),
    (strings::JSON_PATCH, Reach::Mutations),
    (time::NOW, Reach::Usher),
];
