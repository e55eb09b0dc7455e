//! `parseServiceAccount`.

use usher_eval::value::Val;

use super::struct_of;
use crate::{
    library::{Function, conversions::text_operand, function},
    runtime::{Context, ValResult},
};

const PARSE: &[&str] = &["(string) -> ServiceAccount"];

pub(in crate::library) static FUNCTIONS: &[Function] = &[
    function("parseServiceAccount", PARSE, parse_service_account),
    function("user.parseServiceAccount", PARSE, parse_service_account),
];

/// The namespace and the name in a username. Both are empty unless it is a service account's.
fn parse_service_account<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let account = text_operand(cx, args)?.strip_prefix("system:serviceaccount:");
    let (namespace, name) = account.and_then(|rest| rest.split_once(':')).unwrap_or_default();
    let fields = [("Namespace", Val::Str(namespace)), ("Name", Val::Str(name))];
    struct_of(cx, "user.ServiceAccount", &fields)
}
