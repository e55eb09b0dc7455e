//! URLs, as Go's `net/url` reads them. Rust's `url` follows browsers, and differs on most corners.

use std::net::Ipv6Addr;

type ParseResult<T> = Result<T, &'static str>;

const BAD_ESCAPE: &str = "invalid URL escape";

/// A parsed URL, as a CEL value.
#[derive(Clone, Copy, Debug)]
pub struct Url<'a> {
    /// The parts put together again, which is what equality compares.
    pub text: &'a str,
    pub scheme: &'a str,
    pub host: &'a str,
    pub hostname: &'a str,
    pub port: &'a str,
    pub path: &'a str,
    pub query: &'a str,
}

/// The parts of a URL, as the parser finds them.
#[derive(Default)]
pub struct Parts<'t> {
    pub scheme: String,
    /// What follows the scheme when no slash does, as in `mailto:a@b`.
    opaque: &'t str,
    user: Option<String>,
    /// The host with its port, unescaped.
    pub host: String,
    /// The path, escaped.
    pub path: String,
    /// The path as it was written, unless that is just how Go would escape it.
    pub raw_path: Option<&'t str>,
    pub query: Option<&'t str>,
    pub fragment: &'t str,
}

impl Parts<'_> {
    /// The host's name, without brackets, and its port.
    pub fn hostname_and_port(&self) -> (&str, &str) {
        let has_port = |(_, port): &(&str, &str)| port.bytes().all(|byte| byte.is_ascii_digit());
        let (name, port) = self.host.rsplit_once(':').filter(has_port).unwrap_or((&self.host, ""));
        (name.strip_prefix('[').and_then(|name| name.strip_suffix(']')).unwrap_or(name), port)
    }

    pub fn joined(&self) -> String {
        let Parts { scheme, opaque, user, host, path, query, fragment, .. } = self;
        format!("{scheme}:{opaque}//{user:?}@{host}{path}?{query:?}#{fragment}")
    }
}

/// Checks that `text` is an absolute URL or an absolute path, which is all that Kubernetes takes.
pub fn check_request_uri(text: &str) -> ParseResult<()> {
    split(text, true).map(drop)
}

/// Parses any URL, a relative one too.
pub fn parse(text: &str) -> ParseResult<Parts<'_>> {
    let (text, fragment) = text.split_once('#').unwrap_or((text, ""));
    unescape(fragment)?;
    Ok(Parts { fragment, ..split(text, false)? })
}

/// Splits a URL into its parts. A request URI has no fragment, and its `//a` is a path.
fn split(text: &str, is_request: bool) -> ParseResult<Parts<'_>> {
    match text {
        "" if is_request => return Err("empty url"),
        "*" => return Ok(Parts { path: "*".into(), ..Parts::default() }),
        _ if text.bytes().any(|byte| byte.is_ascii_control()) => {
            return Err("net/url: invalid control character in URL");
        }
        _ if text.starts_with(':') => return Err("missing protocol scheme"),
        _ => {}
    }
    let (scheme, rest) = text.split_once(':').filter(|(s, _)| is_scheme(s)).unwrap_or(("", text));
    let (mut rest, query) = rest.split_once('?').map_or((rest, None), |(r, q)| (r, Some(q)));
    let mut parts = Parts { scheme: scheme.to_ascii_lowercase(), query, ..Parts::default() };
    if !rest.starts_with('/') {
        if !scheme.is_empty() {
            return Ok(Parts { opaque: rest, ..parts });
        } else if is_request {
            return Err("invalid URI for request");
        } else if rest.split('/').next().is_some_and(|segment| segment.contains(':')) {
            return Err("first path segment in URL cannot contain colon");
        }
    }
    let may_have_host = !scheme.is_empty() || !is_request && !rest.starts_with("///");
    if let Some(tail) = rest.strip_prefix("//").filter(|_| may_have_host) {
        let (authority, path) = tail.split_at(tail.find('/').unwrap_or(tail.len()));
        let (user, host) =
            authority.rsplit_once('@').map_or((None, authority), |(u, h)| (Some(u), h));
        parts.host = parse_host(host)?;
        parts.user = user.map(parse_user).transpose()?;
        rest = path;
    }
    let escaped = escape_path(&unescape(rest)?);
    parts.raw_path = Some(rest).filter(|rest| *rest != escaped);
    // A path that is already well escaped stays as it was written.
    let is_well_escaped = rest.bytes().all(|byte| is_unreserved_or(byte, b"!$&'()*+,;=:@[]%/"));
    parts.path = if is_well_escaped { rest.to_owned() } else { escaped };
    Ok(parts)
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
}

fn is_unreserved_or(byte: u8, others: &[u8]) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) || others.contains(&byte)
}

fn parse_user(user: &str) -> ParseResult<String> {
    if !user.bytes().all(|byte| is_unreserved_or(byte, b":!$&'()*+,;=%@")) {
        return Err("net/url: invalid userinfo");
    }
    unescape_text(user)
}

fn parse_host(host: &str) -> ParseResult<String> {
    let (name, port, zone) = match host.strip_prefix('[') {
        Some(rest) => {
            let (literal, port) = rest.rsplit_once(']').ok_or("missing ']' in host")?;
            let (address, zone) = literal.split_once("%25").unwrap_or((literal, "none"));
            if address.parse::<Ipv6Addr>().is_err() || zone.is_empty() {
                return Err("invalid host");
            }
            (address, port, zone)
        }
        None if host.contains('[') => return Err("invalid IP-literal"),
        None => (host, host.rfind(':').and_then(|at| host.get(at..)).unwrap_or_default(), ""),
    };
    let is_number = |digits: &str| digits.bytes().all(|byte| byte.is_ascii_digit());
    if !port.is_empty() && !port.strip_prefix(':').is_some_and(is_number) {
        return Err("invalid port after host");
    }
    // Outside a zone, an escape may stand only for `%` or for part of a non-ASCII character.
    let is_ascii_escape = |after: &str| !after.starts_with("25") && after < "8";
    if name.split('%').skip(1).any(is_ascii_escape) {
        return Err(BAD_ESCAPE);
    }
    let is_allowed = |byte: u8| !byte.is_ascii() || is_unreserved_or(byte, b"!$&'()*+,;=:[]<>\"%");
    if !name.bytes().chain(zone.bytes()).all(is_allowed) {
        return Err("invalid character in host name");
    }
    unescape_text(host)
}

fn escape_path(bytes: &[u8]) -> String {
    let mut escaped = String::new();
    for &byte in bytes {
        if is_unreserved_or(byte, b"$&+,/:;=@") {
            escaped.push(byte.into());
        } else {
            escaped.push_str(&format!("%{byte:02X}"));
        }
    }
    escaped
}

pub fn unescape(text: &str) -> ParseResult<Vec<u8>> {
    let mut bytes = text.bytes();
    let mut plain = Vec::with_capacity(text.len());
    while let Some(byte) = bytes.next() {
        let mut digit = || bytes.next().and_then(|d| char::from(d).to_digit(16)).ok_or(BAD_ESCAPE);
        plain.push(if byte == b'%' { (digit()? * 16 + digit()?) as u8 } else { byte });
    }
    Ok(plain)
}

pub fn unescape_text(text: &str) -> ParseResult<String> {
    Ok(String::from_utf8_lossy(&unescape(text)?).into_owned())
}
