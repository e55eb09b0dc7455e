//! The fields that a certificate's or a request's extensions fill.

use std::collections::HashSet;

use serde_json::{Value, json};
use x509_parser::prelude::{
    DistributionPointName, ExtendedKeyUsage, GeneralName, GeneralSubtree, ParsedExtension,
    X509Extension,
};

use super::{DecodeError, arcs, base64, names, push, with_nulls};

/// The fields that are null until an extension fills them.
const SHARED_FIELDS: &[&str] =
    &["Extensions", "ExtraExtensions", "DNSNames", "EmailAddresses", "IPAddresses"];
const CERTIFICATE_FIELDS: &[&str] = &[
    "AuthorityKeyId",
    "CRLDistributionPoints",
    "ExcludedDNSDomains",
    "ExcludedEmailAddresses",
    "ExcludedIPRanges",
    "ExcludedURIDomains",
    "ExtKeyUsage",
    "IssuingCertificateURL",
    "OCSPServer",
    "PermittedDNSDomains",
    "PermittedEmailAddresses",
    "PermittedIPRanges",
    "PermittedURIDomains",
    "PolicyIdentifiers",
];

pub(super) fn of_request(fields: Value, all: &[X509Extension<'_>]) -> Result<Value, DecodeError> {
    let mut fields = with_nulls(with_nulls(fields, SHARED_FIELDS), &["URIs"]);
    for extension in all {
        add_shared(&mut fields, extension)?;
    }
    Ok(fields)
}

pub(super) fn of_certificate(
    fields: Value,
    all: &[X509Extension<'_>],
) -> Result<Value, DecodeError> {
    let mut fields = with_nulls(with_nulls(fields, SHARED_FIELDS), CERTIFICATE_FIELDS);
    for flag in ["BasicConstraintsValid", "IsCA", "MaxPathLenZero", "PermittedDNSDomainsCritical"] {
        fields[flag] = false.into();
    }
    fields["KeyUsage"] = 0.into();
    fields["MaxPathLen"] = 0.into();
    let mut seen = HashSet::new();
    for extension in all {
        // Go refuses a repeated extension, which two readers could understand differently.
        if !seen.insert(&extension.oid) {
            return Err(DecodeError::Malformed);
        }
        add_shared(&mut fields, extension)?;
        add_to_certificate(&mut fields, extension)?;
    }
    Ok(fields)
}

/// Lists an extension, and adds its alternative names.
fn add_shared(fields: &mut Value, extension: &X509Extension<'_>) -> Result<(), DecodeError> {
    let id = arcs(&extension.oid);
    let listed =
        json!({"Id": id, "Critical": extension.critical, "Value": base64(extension.value)});
    push(&mut fields["Extensions"], listed);
    let alternatives = match extension.parsed_extension() {
        ParsedExtension::SubjectAlternativeName(alternatives) => &alternatives.general_names,
        // Go does not look into a vendor's extension.
        ParsedExtension::ParseError { .. } if id.starts_with(&[2, 5, 29]) => {
            return Err(DecodeError::Malformed);
        }
        _ => return Ok(()),
    };
    for name in alternatives {
        let (field, item) = match *name {
            GeneralName::DNSName(name) => ("DNSNames", Some(name.into())),
            GeneralName::RFC822Name(address) => ("EmailAddresses", Some(address.into())),
            GeneralName::IPAddress(bytes) => {
                ("IPAddresses", names::address(bytes).map(Value::from))
            }
            GeneralName::URI(text) => ("URIs", names::uri(text)),
            GeneralName::Invalid(..) => return Err(DecodeError::Malformed),
            _ => continue,
        };
        // Kyverno lists URIs only for a request.
        if let Some(list) = fields.get_mut(field) {
            push(list, item.ok_or(DecodeError::Malformed)?);
        }
    }
    Ok(())
}

fn add_to_certificate(
    fields: &mut Value,
    extension: &X509Extension<'_>,
) -> Result<(), DecodeError> {
    match extension.parsed_extension() {
        ParsedExtension::KeyUsage(usage) => fields["KeyUsage"] = usage.flags.into(),
        ParsedExtension::ExtendedKeyUsage(usage) => {
            usage_numbers(usage).for_each(|number| push(&mut fields["ExtKeyUsage"], number));
        }
        ParsedExtension::BasicConstraints(constraints) => {
            fields["BasicConstraintsValid"] = true.into();
            fields["IsCA"] = constraints.ca.into();
            fields["MaxPathLen"] = constraints.path_len_constraint.map_or(-1, i64::from).into();
            fields["MaxPathLenZero"] = (constraints.path_len_constraint == Some(0)).into();
        }
        ParsedExtension::AuthorityKeyIdentifier(authority) => {
            let id = authority.key_identifier.as_ref();
            fields["AuthorityKeyId"] = id.map(|id| base64(id.0)).into();
        }
        ParsedExtension::AuthorityInfoAccess(access) => {
            for description in &access.accessdescs {
                let GeneralName::URI(uri) = description.access_location else { continue };
                match arcs(&description.access_method)[..] {
                    [1, 3, 6, 1, 5, 5, 7, 48, 1] => push(&mut fields["OCSPServer"], uri),
                    [1, 3, 6, 1, 5, 5, 7, 48, 2] => push(&mut fields["IssuingCertificateURL"], uri),
                    _ => {}
                }
            }
        }
        ParsedExtension::CRLDistributionPoints(points) => {
            for point in points.iter() {
                let Some(DistributionPointName::FullName(names)) = &point.distribution_point else {
                    continue;
                };
                for name in names {
                    if let GeneralName::URI(uri) = *name {
                        push(&mut fields["CRLDistributionPoints"], uri);
                    }
                }
            }
        }
        ParsedExtension::CertificatePolicies(policies) => {
            for policy in policies {
                push(&mut fields["PolicyIdentifiers"], arcs(&policy.policy_id));
            }
        }
        ParsedExtension::NameConstraints(constraints) => {
            fields["PermittedDNSDomainsCritical"] = extension.critical.into();
            add_subtrees(fields, "Permitted", constraints.permitted_subtrees.as_deref())?;
            add_subtrees(fields, "Excluded", constraints.excluded_subtrees.as_deref())?;
        }
        _ => {}
    }
    Ok(())
}

/// Go's numbers for the extended key usages, in rising order.
fn usage_numbers(usage: &ExtendedKeyUsage<'_>) -> impl Iterator<Item = u8> {
    let known = [
        (0, usage.any),
        (1, usage.server_auth),
        (2, usage.client_auth),
        (3, usage.code_signing),
        (4, usage.email_protection),
        (8, usage.time_stamping),
        (9, usage.ocsp_signing),
    ];
    known.into_iter().filter_map(|(number, is_allowed)| is_allowed.then_some(number))
}

/// Adds name constraints to the fields whose names start with `prefix`.
fn add_subtrees(
    fields: &mut Value,
    prefix: &str,
    subtrees: Option<&[GeneralSubtree<'_>]>,
) -> Result<(), DecodeError> {
    for subtree in subtrees.unwrap_or_default() {
        let (suffix, item) = match subtree.base {
            GeneralName::DNSName(domain) => ("DNSDomains", domain.into()),
            GeneralName::RFC822Name(address) => ("EmailAddresses", address.into()),
            GeneralName::URI(domain) => ("URIDomains", domain.into()),
            GeneralName::IPAddress(bytes) => {
                ("IPRanges", names::address_range(bytes).ok_or(DecodeError::Malformed)?)
            }
            _ => continue,
        };
        push(&mut fields[format!("{prefix}{suffix}")], item);
    }
    Ok(())
}
