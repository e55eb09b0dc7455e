//! The functions that expressions may call. A library is a table of them, listed in [`LIBRARIES`].

pub(crate) mod authorizer;
mod conversions;
mod declare;
mod format; // `'%s'.format([..])`.
mod image;
mod kubevirt;
pub(crate) mod kyverno;
mod lists;
pub(crate) mod lookups;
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

use crate::program::Reach;
pub(crate) use declare::{Availability, Function};
use declare::{function, special_form};
pub(crate) use format::check_template;
pub(crate) use kubevirt::VCPUS;
pub(crate) use registry::{Overload, is_namespace, names, overloads};

/// Every library, and where it is available. If several declare the same name, a call tries them in
/// this order.
static LIBRARIES: &[(&[Function], Availability)] = &[
    (operators::FUNCTIONS, Availability::Everywhere),
    (conversions::FUNCTIONS, Availability::Everywhere),
    (time::FUNCTIONS, Availability::Everywhere),
    (optionals::FUNCTIONS, Availability::Everywhere),
    (strings::FUNCTIONS, Availability::Everywhere),
    (format::FUNCTIONS, Availability::Everywhere),
    (regex::FUNCTIONS, Availability::Everywhere),
    (lists::FUNCTIONS, Availability::Everywhere),
    (url::FUNCTIONS, Availability::Everywhere),
    (quantity::FUNCTIONS, Availability::Everywhere),
    (network::FUNCTIONS, Availability::Everywhere),
    (named_formats::FUNCTIONS, Availability::Everywhere),
    (semver::FUNCTIONS, Availability::Everywhere),
    (authorizer::FUNCTIONS, Availability::Everywhere),
    (strings::JSON_PATCH, Availability::MutationsOnly),
    (reshape::FUNCTIONS, Availability::Newer),
    (lists::NEWER, Availability::Newer),
    (time::NOW, Availability::UsherOnly),
    (image::FUNCTIONS, Availability::UsherOnly),
    (kubevirt::FUNCTIONS, Availability::UsherOnly),
    (kyverno::documents::FUNCTIONS, Availability::Kyverno),
    (kyverno::encodings::FUNCTIONS, Availability::Kyverno),
    (kyverno::image::FUNCTIONS, Availability::Kyverno),
    (kyverno::image::METADATA, Availability::KyvernoWith(Reach::Cluster)),
    (kyverno::math::FUNCTIONS, Availability::Kyverno),
    (kyverno::random::FUNCTIONS, Availability::Kyverno),
    (kyverno::regex::FUNCTIONS, Availability::Kyverno),
    (kyverno::resource::TO_GVR, Availability::Kyverno),
    (kyverno::resource::IN_CLUSTER, Availability::KyvernoWith(Reach::Cluster)),
    (kyverno::resource::IN_NAMESPACE, Availability::KyvernoWith(Reach::Namespace)),
    (kyverno::time::FUNCTIONS, Availability::Kyverno),
    (kyverno::transform::FUNCTIONS, Availability::Kyverno),
    (kyverno::user::FUNCTIONS, Availability::Kyverno),
    (kyverno::x509::FUNCTIONS, Availability::Kyverno),
];
