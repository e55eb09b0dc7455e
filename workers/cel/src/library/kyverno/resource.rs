//! `resource.Get`, `resource.List` and `resource.ToGVR`, which read other objects.

use usher_eval::{
    json::Json,
    value::{Struct, Val},
};

use super::{entries_of, failure, struct_of};
use crate::{
    library::{Function, function, lookups::ask},
    runtime::{Context, Fault, NO_OVERLOAD, ResourceQuery, ValResult},
};

/// The type of what `resource.ToGVR` gives. It holds the kind, which the cluster resolves when the
/// resource is read.
const GVR: &str = "kyverno.GVR";

pub(in crate::library) static TO_GVR: &[Function] =
    &[function("resource.ToGVR", &["(string, string) -> GVR"], |cx, args| {
        let [api_version @ Val::Str(_), kind @ Val::Str(_)] = *args else {
            return Err(NO_OVERLOAD);
        };
        struct_of(cx, GVR, &[("apiVersion", api_version), ("kind", kind)])
    })
    .never_folded()];

/// The functions of a cluster-wide policy, in which a namespace follows the resource.
pub(in crate::library) static IN_CLUSTER: &[Function] = &[
    function(
        "resource.Get",
        &["(string, string, string, string) -> dyn", "(GVR, string, string) -> dyn"],
        |cx, args| get(cx, split_namespace(args)),
    )
    .never_folded(),
    function(
        "resource.List",
        &[
            "(string, string, string) -> dyn",
            "(string, string, string, map<string, string>) -> dyn",
            "(GVR, string) -> dyn",
            "(GVR, string, map<string, string>) -> dyn",
        ],
        |cx, args| list(cx, split_namespace(args)),
    )
    .never_folded(),
];

/// The functions of a namespaced policy, which cannot name a namespace.
pub(in crate::library) static IN_NAMESPACE: &[Function] = &[
    function(
        "resource.Get",
        &["(string, string, string) -> dyn", "(GVR, string) -> dyn"],
        |cx, args| get(cx, split_resource(args)),
    )
    .never_folded(),
    function(
        "resource.List",
        &[
            "(string, string) -> dyn",
            "(string, string, map<string, string>) -> dyn",
            "(GVR) -> dyn",
            "(GVR, map<string, string>) -> dyn",
        ],
        |cx, args| list(cx, split_resource(args)),
    )
    .never_folded(),
];

/// The query that a call's leading arguments make, and the arguments that follow them. `None` if
/// they are of other types.
type Split<'v, 'a> = Option<(ResourceQuery<'a>, &'v [Val<'a>])>;

/// Reads the resource, which is either two strings or what `resource.ToGVR` gave.
pub(crate) fn split_resource<'v, 'a>(args: &'v [Val<'a>]) -> Split<'v, 'a> {
    let (api_version, resource, is_kind, rest) = match args {
        [api_version @ Val::Str(_), plural, rest @ ..] => (api_version, plural, false, rest),
        [Val::Struct(Struct { name: GVR, fields: [(_, api_version), (_, kind)] }), rest @ ..] => {
            (api_version, kind, true, rest)
        }
        _ => return None,
    };
    let (Val::Str(api_version), Val::Str(resource)) = (api_version, resource) else { return None };
    let labels = Json::null();
    let query =
        ResourceQuery { api_version, resource, is_kind, namespace: None, name: None, labels };
    Some((query, rest))
}

/// Reads the resource, and the namespace after it.
fn split_namespace<'v, 'a>(args: &'v [Val<'a>]) -> Split<'v, 'a> {
    let (query, [Val::Str(namespace), rest @ ..]) = split_resource(args)? else { return None };
    Some((ResourceQuery { namespace: Some(namespace), ..query }, rest))
}

fn get<'a>(cx: &mut Context<'a>, split: Split<'_, 'a>) -> ValResult<'a> {
    let Some((query, &[Val::Str(name)])) = split else { return Err(NO_OVERLOAD) };
    let query = ResourceQuery { name: Some(name), ..query };
    if let Some(object) = read(cx, &query, "failed to get resource: {}")?.first() {
        return Ok(*object.0);
    }
    let (dot, group) = query.api_version.split_once('/').map_or(("", ""), |parts| (".", parts.0));
    let values = [query.resource, dot, group, name].map(Val::Str);
    Err(cx.error("failed to get resource: {}{}{} {q} not found", &values))
}

fn list<'a>(cx: &mut Context<'a>, split: Split<'_, 'a>) -> ValResult<'a> {
    let query = match split {
        Some((query, [])) => query,
        Some((query, [labels @ Val::Map(entries)])) => {
            for entry in *entries {
                let (Val::Str(key), Val::Str(value)) = entry else { return Err(NO_OVERLOAD) };
                cx.meter.charge(1 + (key.len() + value.len()) / 10)?;
            }
            ResourceQuery { labels: Json(cx.keep(*labels)?), ..query }
        }
        _ => return Err(NO_OVERLOAD),
    };
    let found = read(cx, &query, "failed to list resource: {}")?;
    let items = cx.list(found.into_iter().map(|object| *object.0))?;
    entries_of(cx, &[("apiVersion", Val::Str(query.api_version)), ("items", items)]).map(Val::Map)
}

/// The objects that the cluster gives. If it gives an error, that fills `template`.
fn read<'a>(
    cx: &mut Context<'a>,
    query: &ResourceQuery<'_>,
    template: &'static str,
) -> Result<Vec<Json<'a>>, Fault<'a>> {
    let texts = [Some(query.api_version), Some(query.resource), query.namespace, query.name];
    cx.meter.traverse(texts.into_iter().flatten().map(str::len).sum())?;
    let answer = ask(cx, |cluster, charge| cluster.resources(query, charge))?;
    answer.map_err(|reason| failure(cx, template, &reason))
}
