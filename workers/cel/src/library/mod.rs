//! The functions that expressions may call. A library is a table of them, listed in [`LIBRARIES`].

mod conversions;
mod declare;
mod format; // `'%s'.format([..])`.
mod kubevirt;
mod lists;
mod named_formats; // `format.dns1123Label()` and its kin.
mod network;
mod operators;
mod optionals;
mod quantity;
mod regex;
mod registry;
mod reshape; // cel-go's lists extension.
mod semver;
mod strings;
mod time;
mod url;

pub(crate) use declare::{Function, Reach};
use declare::{function, special_form};
pub(crate) use format::check_template;
pub(crate) use kubevirt::VCPUS;
pub(crate) use registry::{Overload, is_namespace, names, overloads};

/// Where several declare one name, a call tries them in this order.
static LIBRARIES: &[(&[Function], Reach)] = &[
    (operators::FUNCTIONS, Reach::Everywhere),
    (conversions::FUNCTIONS, Reach::Everywhere),
    (time::FUNCTIONS, Reach::Everywhere),
    (optionals::FUNCTIONS, Reach::Everywhere),
    (strings::FUNCTIONS, Reach::Everywhere),
    (format::FUNCTIONS, Reach::Everywhere),
    (regex::FUNCTIONS, Reach::Everywhere),
    (lists::FUNCTIONS, Reach::Everywhere),
    (url::FUNCTIONS, Reach::Everywhere),
    (quantity::FUNCTIONS, Reach::Everywhere),
    (network::FUNCTIONS, Reach::Everywhere),
    (named_formats::FUNCTIONS, Reach::Everywhere),
    (semver::FUNCTIONS, Reach::Everywhere),
    (strings::JSON_PATCH, Reach::Mutations),
    (reshape::FUNCTIONS, Reach::Usher),
    (time::NOW, Reach::Usher),
    (kubevirt::FUNCTIONS, Reach::Usher),
];
