//! `format.dns1123Label()` and the other named formats.

use usher_eval::value::{
    Val,
    named_format::{
        NamedFormat, completed, dns1035_label, dns1123_label, dns1123_subdomain, is_base64,
        is_date, is_datetime, is_uuid, label_value, qualified_name, unless, uri,
    },
};

use super::{Function, conversions::text_operand, function};
use crate::runtime::{Context, NO_OVERLOAD, ValResult};

/// Declares each format for `format.named`, and as a function of its own.
macro_rules! formats {
    ($($name:literal => $problems:expr,)*) => {
        static FORMATS: &[NamedFormat] = &[$(NamedFormat { name: $name, problems: $problems },)*];

        pub(super) static FUNCTIONS: &[Function] = &[
            function("format.named", &["(string) -> optional<Format>"], named),
            function("validate", &["Format.(string) -> optional<list<string>>"], validate),
            $(function(concat!("format.", $name), &["() -> Format"], |_, _| {
                find($name).ok_or(NO_OVERLOAD)
            }),)*
        ];
    };
}

formats! {
    "dns1123Label" => dns1123_label,
    "dns1123Subdomain" => dns1123_subdomain,
    "dns1035Label" => dns1035_label,
    "dns1123LabelPrefix" => |text| dns1123_label(&completed(text)),
    "dns1123SubdomainPrefix" => |text| dns1123_subdomain(&completed(text)),
    "dns1035LabelPrefix" => |text| dns1035_label(&completed(text)),
    "qualifiedName" => qualified_name,
    "labelValue" => label_value,
    "uri" => uri,
    "uuid" => |text| unless(is_uuid(text), "does not match the UUID format"),
    "byte" => |text| unless(is_base64(text), "invalid base64"),
    "date" => |text| unless(is_date(text), "invalid date"),
    "datetime" => |text| unless(is_datetime(text).is_some(), "invalid datetime"),
}

fn find<'a>(name: &str) -> Option<Val<'a>> {
    FORMATS.iter().find(|format| format.name == name).map(Val::Format)
}

fn named<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let [Val::Str(name)] = *args else { return Err(NO_OVERLOAD) };
    find(name).map_or(Ok(Val::Optional(None)), |format| cx.some(format))
}

fn validate<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let [Val::Format(format), rest @ ..] = args else { return Err(NO_OVERLOAD) };
    let text = text_operand(cx, rest)?;
    cx.meter.work(20 + 2 * text.len())?;
    let problems = (format.problems)(text);
    if problems.is_empty() {
        return Ok(Val::Optional(None));
    }
    let problems = problems.iter().map(|text| cx.string(text)).collect::<Result<Vec<_>, _>>()?;
    let list = cx.list(problems)?;
    cx.some(list)
}
