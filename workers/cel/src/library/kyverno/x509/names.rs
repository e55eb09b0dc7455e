//! The names in a certificate, as Go writes them in JSON.

use std::net::IpAddr;

use serde_json::{Value, json};
use usher_eval::value::url;
use x509_parser::prelude::X509Name;

use super::{arcs, base64, push, with_nulls};

/// The fields of a distinguished name that are lists, by the last number of their identifier.
const LISTS: [(u64, &str); 7] = [
    (6, "Country"),
    (7, "Locality"),
    (8, "Province"),
    (9, "StreetAddress"),
    (10, "Organization"),
    (11, "OrganizationalUnit"),
    (17, "PostalCode"),
];

/// A subject or an issuer.
pub(super) fn distinguished(name: &X509Name<'_>) -> Value {
    let fields = json!({"CommonName": "", "SerialNumber": "", "Names": null, "ExtraNames": null});
    let mut fields = with_nulls(fields, &LISTS.map(|(_, field)| field));
    for attribute in name.iter_attributes() {
        let id = arcs(attribute.attr_type());
        let text = String::from_utf8_lossy(attribute.as_slice());
        push(&mut fields["Names"], json!({"Type": id, "Value": text}));
        match id[..] {
            [2, 5, 4, 3] => fields["CommonName"] = text.into(),
            [2, 5, 4, 5] => fields["SerialNumber"] = text.into(),
            [2, 5, 4, last] => {
                if let Some((_, field)) = LISTS.iter().find(|list| list.0 == last) {
                    push(&mut fields[field], text);
                }
            }
            _ => {}
        }
    }
    fields
}

pub(super) fn address(bytes: &[u8]) -> Option<String> {
    let version_4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    let address = version_4.or(<[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()?;
    Some(address.to_canonical().to_string())
}

/// A range of addresses, which is written as an address and then a mask.
pub(super) fn address_range(bytes: &[u8]) -> Option<Value> {
    let (start, mask) = bytes.split_at(bytes.len() / 2);
    Some(json!({"IP": address(start)?, "Mask": base64(mask)}))
}

/// The parts of a URI that say what it names.
pub(super) fn uri(text: &str) -> Option<Value> {
    let parts = url::parse(text).ok()?;
    Some(json!({
        "Scheme": parts.scheme,
        "Host": parts.host,
        "Path": url::unescape_text(&parts.path).ok()?,
        "RawQuery": parts.query.unwrap_or_default(),
    }))
}
