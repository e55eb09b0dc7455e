//! Kubernetes' URL functions.

use std::collections::BTreeMap;

use usher_eval::value::{
    Val,
    url::{self, Url, check_request_uri},
};

use super::{Function, conversions::text_operand, function};
use crate::runtime::{Context, Fault, NO_OVERLOAD, ValResult};

const PART: &[&str] = &["URL.() -> string"];

pub(super) static FUNCTIONS: &[Function] = &[
    function("url", &["(string) -> URL"], to_url),
    function("isURL", &["(string) -> bool"], |cx, args| {
        let text = text_operand(cx, args)?;
        cx.meter.work(40 + 2 * text.len())?;
        Ok(Val::Bool(check_request_uri(text).is_ok()))
    }),
    function("getScheme", PART, |_, args| Ok(Val::Str(receiver(args)?.scheme))),
    function("getHost", PART, |_, args| Ok(Val::Str(receiver(args)?.host))),
    function("getHostname", PART, |_, args| Ok(Val::Str(receiver(args)?.hostname))),
    function("getPort", PART, |_, args| Ok(Val::Str(receiver(args)?.port))),
    function("getEscapedPath", PART, |_, args| Ok(Val::Str(receiver(args)?.path))),
    function("getQuery", &["URL.() -> map<string, list<string>>"], query),
];

fn receiver<'a>(args: &[Val<'a>]) -> Result<&'a Url<'a>, Fault<'a>> {
    if let [Val::Url(url)] = *args { Ok(url) } else { Err(NO_OVERLOAD) }
}

fn to_url<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let text = text_operand(cx, args)?;
    cx.meter.work(100 + 4 * text.len())?;
    let parts = check_request_uri(text).and_then(|()| url::parse(text)).map_err(|why| {
        let template = "URL parse error during conversion from string: parse {q}: {}";
        cx.error(template, &[Val::Str(text), Val::Str(why)])
    })?;
    let (hostname, port) = parts.hostname_and_port();
    let url = Url {
        text: cx.copy(&parts.joined())?,
        scheme: cx.copy(&parts.scheme)?,
        host: cx.copy(&parts.host)?,
        hostname: cx.copy(hostname)?,
        port: cx.copy(port)?,
        path: cx.copy(&parts.path)?,
        query: parts.query.unwrap_or_default(),
    };
    cx.keep(url).map(Val::Url)
}

fn query<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let query = receiver(args)?.query;
    let decode = |text: &str| url::unescape_text(&text.replace('+', " ")).ok();
    let mut by_key = BTreeMap::new();
    cx.meter.work(query.len())?;
    // Go leaves out a pair that has a semicolon or a broken escape.
    for pair in query.split('&').filter(|pair| !pair.is_empty() && !pair.contains(';')) {
        cx.meter.work(40)?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        let Some(key) = decode(key) else { continue };
        let Some(value) = decode(value) else { continue };
        let key = cx.copy(&key)?;
        let value = cx.string(&value)?;
        let values = by_key.entry(key).or_insert(cx.vec(0)?);
        cx.push(values, value)?;
    }
    let mut entries = cx.vec(by_key.len())?;
    entries.extend(by_key.into_iter().map(|(k, v)| (Val::Str(k), Val::List(v.into_bump_slice()))));
    cx.map(entries).map(Val::Map)
}
