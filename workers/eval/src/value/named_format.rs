//! The formats of Kubernetes' names and of a few OpenAPI strings, with the API server's messages.

use super::{time::numbers, url::check_request_uri};

/// A format that strings can be validated against.
#[derive(Debug)]
pub struct NamedFormat {
    pub name: &'static str,
    /// The function that lists what is wrong with a string. The list is empty for a valid string.
    pub problems: fn(&str) -> Vec<String>,
}

const DNS1123_LABEL: &str = "a lowercase RFC 1123 label must consist of lower case alphanumeric \
    characters or '-', and must start and end with an alphanumeric character (e.g. 'my-name',  or \
    '123-abc', regex used for validation is '[a-z0-9]([-a-z0-9]*[a-z0-9])?')";
const DNS1123_SUBDOMAIN: &str = "a lowercase RFC 1123 subdomain must consist of lower case \
    alphanumeric characters, '-' or '.', and must start and end with an alphanumeric character \
    (e.g. 'example.com', regex used for validation is \
    '[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*')";
const DNS1035_LABEL: &str = "a DNS-1035 label must consist of lower case alphanumeric characters \
    or '-', start with an alphabetic character, and end with an alphanumeric character (e.g. \
    'my-name',  or 'abc-123', regex used for validation is '[a-z]([-a-z0-9]*[a-z0-9])?')";
const NAME_PART: &str = "must consist of alphanumeric characters, '-', '_' or '.', and must start \
    and end with an alphanumeric character (e.g. 'MyName',  or 'my.name',  or '123-abc', regex \
    used for validation is '([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]')";
const LABEL_VALUE: &str = "a valid label must be an empty string or consist of alphanumeric \
    characters, '-', '_' or '.', and must start and end with an alphanumeric character (e.g. \
    'MyValue',  or 'my_value',  or '12345', regex used for validation is \
    '(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?')";

/// A list of just `problem`, or an empty list if the rule `holds`.
pub fn unless(holds: bool, problem: &str) -> Vec<String> {
    if holds { Vec::new() } else { vec![problem.to_owned()] }
}

/// The problems of a name: that it is longer than `max`, and that it breaks `rule`.
fn name(text: &str, max: usize, is_well_formed: bool, rule: &str) -> Vec<String> {
    let too_long = (text.len() > max).then(|| format!("must be no more than {max} characters"));
    too_long.into_iter().chain(unless(is_well_formed, rule)).collect()
}

/// A name prefix, made into a name that can be validated. A prefix may end in a dash, and
/// Kubernetes puts one letter in place of the dash and the byte before it.
pub fn completed(prefix: &str) -> String {
    match prefix.strip_suffix('-').filter(|stem| !stem.is_empty()) {
        Some(stem) => stem.get(..stem.len() - 1).unwrap_or(stem).to_owned() + "a",
        None => prefix.to_owned(),
    }
}

fn is_word(text: &str, is_edge: fn(char) -> bool, inner: &str) -> bool {
    text.starts_with(is_edge)
        && text.ends_with(is_edge)
        && text.chars().all(|c| is_edge(c) || inner.contains(c))
}

fn is_label(text: &str) -> bool {
    is_word(text, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-")
}

fn is_name_part(text: &str) -> bool {
    is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

pub fn dns1123_label(text: &str) -> Vec<String> {
    let rule = if text.split('.').all(is_label) { "must not contain dots" } else { DNS1123_LABEL };
    name(text, 63, is_label(text), rule)
}

pub fn dns1123_subdomain(text: &str) -> Vec<String> {
    name(text, 253, text.split('.').all(is_label), DNS1123_SUBDOMAIN)
}

pub fn dns1035_label(text: &str) -> Vec<String> {
    name(text, 63, is_label(text) && !text.starts_with(|c: char| c.is_ascii_digit()), DNS1035_LABEL)
}

pub fn qualified_name(text: &str) -> Vec<String> {
    let (prefix, last) = match text.split_once('/') {
        None => (Vec::new(), text),
        Some((_, last)) if last.contains('/') => {
            return vec![format!(
                "a qualified name {NAME_PART} with an optional DNS subdomain prefix and '/' \
                 (e.g. 'example.com/MyName')"
            )];
        }
        Some(("", last)) => (unless(false, "must be non-empty"), last),
        Some((prefix, last)) => (dns1123_subdomain(prefix), last),
    };
    let mut own = unless(!last.is_empty(), "must be non-empty");
    own.extend(name(last, 63, is_name_part(last), NAME_PART));
    let prefix = prefix.iter().map(|problem| format!("prefix part {problem}"));
    prefix.chain(own.iter().map(|problem| format!("name part {problem}"))).collect()
}

pub fn label_value(text: &str) -> Vec<String> {
    name(text, 63, text.is_empty() || is_name_part(text), LABEL_VALUE)
}

pub fn uri(text: &str) -> Vec<String> {
    check_request_uri(text).err().map(|why| format!("parse {text:?}: {why}")).into_iter().collect()
}

/// Whether `text` is a UUID. Each dash is optional.
pub fn is_uuid(text: &str) -> bool {
    let rest = [8, 4, 4, 4, 12].into_iter().try_fold(text, |rest, width| {
        let rest = rest.strip_prefix('-').filter(|_| width != 8).unwrap_or(rest);
        let (group, rest) = rest.split_at_checked(width)?;
        group.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(rest)
    });
    rest == Some("")
}

pub fn is_base64(text: &str) -> bool {
    let digits = text.trim_end_matches('=');
    !text.is_empty()
        && text.len().is_multiple_of(4)
        && text.len() - digits.len() <= 2
        && digits.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte))
}

pub fn is_date(text: &str) -> bool {
    numbers(text, '-', [4, 2, 2]).is_some_and(|[year, month, day]| {
        jiff::civil::Date::new(year, month as i8, day as i8).is_ok()
    })
}

/// `Some` if `text` is a date and time. The rule is looser than RFC 3339: any character may start
/// the fraction, and a second `T` ends the text.
pub fn is_datetime(text: &str) -> Option<()> {
    let mut parts = text.split(['t', 'T']);
    parts.next().filter(|date| is_date(date))?;
    let (clock, rest) = parts.next()?.split_at_checked(8)?;
    numbers(clock, ':', [2, 2, 2]).filter(|[h, m, s]| *h < 24 && *m < 60 && *s < 60)?;
    let fraction = rest.strip_suffix(['z', 'Z']).or_else(|| {
        let (head, offset) = rest.split_at_checked(rest.len().checked_sub(5)?)?;
        numbers(offset, ':', [2, 2]).and(head.strip_suffix(['+', '-']))
    })?;
    let mut digits = fraction.chars().skip(1).peekable();
    (fraction.is_empty() || digits.peek().is_some() && digits.all(|c| c.is_ascii_digit()))
        .then_some(())
}
