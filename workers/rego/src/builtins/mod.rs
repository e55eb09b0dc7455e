//! OPA's built-in functions, its operators among them.
//!
//! The compiler looks a name up with [`find`], checks [`Builtin::arity`], and keeps the
//! `&'static Builtin` in the program. If [`Builtin::prepare`] makes something of the call's constant
//! operands, it keeps that too. The evaluator then calls [`Prepared::call`] or [`Builtin::call`] with
//! the operands' values. It charges for the call itself, and the function charges for the rest.
//! [`Fault::Halt`] ends the evaluation, and any other fault makes the call undefined.
//!
//! Operators go by OPA's names: `equal`, `neq`, `lt`, `lte`, `gt`, `gte`, `plus`, `minus`, `mul`,
//! `div`, `rem`, `and`, `or`, `internal.member_2` (`x in xs`) and `internal.member_3`
//! (`k, v in xs`). `eq` and `assign` unify, so they are the evaluator's own.
//!
//! Three functions need the evaluator's help:
//! - `walk` is a [relation](Builtin::is_relation). It returns an array of its answers, each of
//!   which is to be unified with the call's output.
//! - `print` takes any number of operands, which may be undefined, and is always true.
//! - `internal.template_string` takes one array of the parts of `$"..."`. A part that is an
//!   expression is the set of its values, so that an empty set prints as `<undefined>`. If a set
//!   has several values the fault is [`MULTIPLE_OUTPUTS`], which must end the evaluation.

mod number;
mod operands;
mod table;

mod collections;
mod conversions;
mod encoding;
mod hashes;
mod network;
mod numbers;
mod operators;
mod patterns;
mod strings;
mod time;
mod units;
mod uuid;
mod versions;

use std::sync::LazyLock;

use foldhash::HashMap;

pub(crate) use self::{
    strings::MULTIPLE_OUTPUTS,
    table::{Builtin, Prepared},
};
#[cfg(doc)]
use crate::runtime::Fault;

static LIBRARIES: &[&[Builtin]] = &[
    collections::aggregates::FUNCTIONS,
    collections::graphs::FUNCTIONS,
    collections::objects::FUNCTIONS,
    conversions::FUNCTIONS,
    encoding::bytes::FUNCTIONS,
    encoding::json::FUNCTIONS,
    encoding::urls::FUNCTIONS,
    encoding::yaml::FUNCTIONS,
    hashes::FUNCTIONS,
    network::FUNCTIONS,
    numbers::FUNCTIONS,
    operators::FUNCTIONS,
    patterns::glob::FUNCTIONS,
    patterns::regex::FUNCTIONS,
    strings::FUNCTIONS,
    time::FUNCTIONS,
    units::FUNCTIONS,
    uuid::FUNCTIONS,
    versions::FUNCTIONS,
];

/// The functions of OPA, and Gatekeeper's `external_data`, that are refused.
const UNSUPPORTED: &[&str] = &[
    "crypto.parse_private_keys",
    "crypto.x509.parse_and_verify_certificates",
    "crypto.x509.parse_and_verify_certificates_with_options",
    "crypto.x509.parse_certificate_request",
    "crypto.x509.parse_certificates",
    "crypto.x509.parse_keypair",
    "crypto.x509.parse_rsa_private_key",
    "external_data",
    "graphql.is_valid",
    "graphql.parse",
    "graphql.parse_and_verify",
    "graphql.parse_query",
    "graphql.parse_schema",
    "graphql.schema_is_valid",
    "http.send",
    "internal.print",
    "internal.test_case",
    "io.jwt.decode",
    "io.jwt.decode_verify",
    "io.jwt.encode_sign",
    "io.jwt.encode_sign_raw",
    "io.jwt.verify_eddsa",
    "io.jwt.verify_es256",
    "io.jwt.verify_es384",
    "io.jwt.verify_es512",
    "io.jwt.verify_hs256",
    "io.jwt.verify_hs384",
    "io.jwt.verify_hs512",
    "io.jwt.verify_ps256",
    "io.jwt.verify_ps384",
    "io.jwt.verify_ps512",
    "io.jwt.verify_rs256",
    "io.jwt.verify_rs384",
    "io.jwt.verify_rs512",
    "json.match_schema",
    "json.verify_schema",
    "net.lookup_ip_addr",
    "opa.runtime",
    "providers.aws.sign_req",
    "rand.intn",
    "rego.metadata.chain",
    "rego.metadata.rule",
    "rego.parse_module",
    "strings.render_template",
    "uuid.rfc4122",
];

/// The function called `name`, such as `regex.match`.
pub(crate) fn find(name: &str) -> Option<&'static Builtin> {
    static BY_NAME: LazyLock<HashMap<&str, &Builtin>> =
        LazyLock::new(|| all().map(|builtin| (builtin.name, builtin)).collect());
    BY_NAME.get(name).copied()
}

/// Every function that [`find`] finds.
pub(crate) fn all() -> impl Iterator<Item = &'static Builtin> {
    LIBRARIES.iter().copied().flatten()
}

/// Whether OPA or Gatekeeper has a function called `name` that Usher does not run.
pub(crate) fn is_unsupported(name: &str) -> bool {
    UNSUPPORTED.contains(&name)
}
