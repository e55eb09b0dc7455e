//! Kubernetes' `authorizer` library.

use usher_eval::{
    json::Json,
    value::{
        Val,
        access::{
            AccessCheck, AccessDecision,
            Authorization::{self, Authorizer, Decision, GroupCheck, PathCheck, ResourceCheck},
        },
        named_format::{dns1123_label, dns1123_subdomain},
    },
};

use super::{Function, function};
use crate::runtime::{Cause, Context, Fault, NO_OVERLOAD, ValResult};

/// Kubernetes' cost of one check. It lets an expression make two.
const CHECK_COST: u64 = 350_000;
/// The limit on a check's texts, which may come from the object and are sent to the API server.
const MAX_CHECK_BYTES: usize = 16 << 10;

const NARROW: &[&str] = &["ResourceCheck.(string) -> ResourceCheck"];

pub(super) static FUNCTIONS: &[Function] = &[
    function("serviceAccount", &["Authorizer.(string, string) -> Authorizer"], service_account),
    function("path", &["Authorizer.(string) -> PathCheck"], |cx, args| match *args {
        [Val::Authorization(Authorizer(check)), Val::Str(path)] => {
            let path = unless_blank(cx, path, &Cause::Text("path must not be empty"))?;
            keep(cx, PathCheck(AccessCheck { path, ..*check }))
        }
        _ => Err(NO_OVERLOAD),
    }),
    function("group", &["Authorizer.(string) -> GroupCheck"], |cx, args| match *args {
        [Val::Authorization(Authorizer(check)), Val::Str(group)] => {
            keep(cx, GroupCheck(AccessCheck { group, ..*check }))
        }
        _ => Err(NO_OVERLOAD),
    }),
    function("resource", &["GroupCheck.(string) -> ResourceCheck"], |cx, args| match *args {
        [Val::Authorization(GroupCheck(check)), Val::Str(resource)] => {
            let resource = unless_blank(cx, resource, &Cause::Text("resource must not be empty"))?;
            keep(cx, ResourceCheck(AccessCheck { resource, ..*check }))
        }
        _ => Err(NO_OVERLOAD),
    }),
    function("subresource", NARROW, |cx, args| narrow(cx, args, |check| &mut check.subresource)),
    function("namespace", NARROW, |cx, args| narrow(cx, args, |check| &mut check.namespace)),
    function("name", NARROW, |cx, args| narrow(cx, args, |check| &mut check.name)),
    function("fieldSelector", NARROW, |cx, args| narrow(cx, args, |it| &mut it.field_selector)),
    function("labelSelector", NARROW, |cx, args| narrow(cx, args, |it| &mut it.label_selector)),
    function("check", &["#.(string) -> Decision for PathCheck ResourceCheck"], check),
    function("allowed", &["Decision.() -> bool"], |_, args| Ok(Val::Bool(decision(args)?.allowed))),
    function("reason", &["Decision.() -> string"], |_, args| Ok(Val::Str(decision(args)?.reason))),
    function("error", &["Decision.() -> string"], |_, args| Ok(Val::Str(decision(args)?.error))),
    function("errored", &["Decision.() -> bool"], |_, args| {
        Ok(Val::Bool(!decision(args)?.error.is_empty()))
    }),
];

/// The value of `authorizer`.
pub(crate) fn of_user<'a>(cx: &mut Context<'a>, _: &[Val<'a>]) -> ValResult<'a> {
    keep(cx, Authorizer(AccessCheck::default()))
}

/// The value of `authorizer.requestResource`, which is what the client asked for, not what the
/// API server has converted that to.
pub(crate) fn of_request_resource<'a>(cx: &mut Context<'a>, _: &[Val<'a>]) -> ValResult<'a> {
    let request = cx.inputs.request;
    let text = |value: Json<'a>| value.as_str().unwrap_or_default();
    let original = |field: &str, converted: &str| match request.at(&[field]) {
        absent if absent.is_null() => request.at(&[converted]),
        value => value,
    };
    let resource = original("requestResource", "resource");
    let check = AccessCheck {
        group: text(resource.at(&["group"])),
        resource: text(resource.at(&["resource"])),
        subresource: text(original("requestSubResource", "subResource")),
        namespace: text(request.at(&["namespace"])),
        name: text(request.at(&["name"])),
        ..AccessCheck::default()
    };
    keep(cx, ResourceCheck(check))
}

fn keep<'a>(cx: &mut Context<'a>, value: Authorization<'a>) -> ValResult<'a> {
    cx.keep(value).map(Val::Authorization)
}

fn unless_blank<'a>(
    cx: &mut Context<'a>,
    text: &'a str,
    fault: Fault<'a>,
) -> Result<&'a str, Fault<'a>> {
    cx.meter.work(text.len() / 4)?;
    if text.trim().is_empty() { Err(fault) } else { Ok(text) }
}

fn service_account<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let [Val::Authorization(Authorizer(_)), Val::Str(namespace), Val::Str(name)] = *args else {
        return Err(NO_OVERLOAD);
    };
    cx.meter.work(namespace.len() + name.len())?;
    if !dns1123_subdomain(name).is_empty() {
        return Err(&Cause::Text("Invalid service account name"));
    } else if !dns1123_label(namespace).is_empty() {
        return Err(&Cause::Text("Invalid service account namespace"));
    }
    let service_account = Some((namespace, name));
    keep(cx, Authorizer(AccessCheck { service_account, ..AccessCheck::default() }))
}

/// Sets one field of a resource check.
fn narrow<'a>(
    cx: &mut Context<'a>,
    args: &[Val<'a>],
    field: for<'c> fn(&'c mut AccessCheck<'a>) -> &'c mut &'a str,
) -> ValResult<'a> {
    let [Val::Authorization(&ResourceCheck(mut check)), Val::Str(text)] = *args else {
        return Err(NO_OVERLOAD);
    };
    *field(&mut check) = text;
    keep(cx, ResourceCheck(check))
}

fn check<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let [Val::Authorization(PathCheck(check) | ResourceCheck(check)), Val::Str(verb)] = *args
    else {
        return Err(NO_OVERLOAD);
    };
    let check = AccessCheck { verb, ..*check };
    cx.meter.charge_idle(CHECK_COST)?;
    if check.text_len() > MAX_CHECK_BYTES {
        return Err(&Cause::Text("an access check may hold at most 16 KiB of text"));
    }
    let decision = cx.inputs.cluster.and_then(|cluster| cluster.authorize(&check));
    let decision = decision.ok_or_else(|| cx.meter.interrupt())?;
    keep(cx, Decision(decision))
}

fn decision<'a>(args: &[Val<'a>]) -> Result<&'a AccessDecision<'a>, Fault<'a>> {
    if let [Val::Authorization(Decision(decision))] = *args {
        Ok(decision)
    } else {
        Err(NO_OVERLOAD)
    }
}
