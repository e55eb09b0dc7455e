//! The layout of an RFC 3161 timestamp token: CMS SignedData (RFC 5652) around a TSTInfo.
//!
//! sigstore-tsa cannot read these. It verifies only ECDSA, and public authorities sign with RSA.

use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use x509_parser::asn1_rs::oid;

use super::der::{
    CONSTRUCTED_0, CONSTRUCTED_1, GENERALIZED_TIME, INTEGER, OCTET_STRING, OID, PRIMITIVE_0,
    PRIMITIVE_1, Reader, SEQUENCE, SET,
};
use crate::key::Hash;

const SIGNED_DATA: &[u8] = &oid!(raw 1.2.840.113549.1.7.2);
const TST_INFO: &[u8] = &oid!(raw 1.2.840.113549.1.9.16.1.4);
const CONTENT_TYPE: &[u8] = &oid!(raw 1.2.840.113549.1.9.3);
const MESSAGE_DIGEST: &[u8] = &oid!(raw 1.2.840.113549.1.9.4);
const SIGNING_CERTIFICATE_V2: &[u8] = &oid!(raw 1.2.840.113549.1.9.16.2.47);
const SHA_256: &[u8] = &oid!(raw 2.16.840.1.101.3.4.2.1);
const SHA_384: &[u8] = &oid!(raw 2.16.840.1.101.3.4.2.2);
const SHA_512: &[u8] = &oid!(raw 2.16.840.1.101.3.4.2.3);
/// RFC 3628's baseline policy, which promises an accuracy of one second.
const BASELINE_POLICY: &[u8] = &oid!(raw 0.4.0.2023.1.1);

/// An unverified token.
pub(super) struct Token<'a> {
    /// The encoded TSTInfo.
    pub(super) content: &'a [u8],
    /// The authority's certificate and its issuers, in any order.
    pub(super) certificates: Vec<&'a [u8]>,
    pub(super) signer: SignerInfo<'a>,
}

/// The authority's signature, and what it covers.
pub(super) struct SignerInfo<'a> {
    /// The bytes that are signed, which hold the two digests.
    pub(super) attributes: Vec<u8>,
    /// The digest of the TSTInfo. The signature uses the same hash function.
    pub(super) content: Digest<'a>,
    /// The digest of the authority's certificate.
    pub(super) certificate: Digest<'a>,
    pub(super) signature: &'a [u8],
}

/// A TSTInfo: what the authority saw, and when.
pub(super) struct Info<'a> {
    pub(super) imprint: Digest<'a>,
    pub(super) time: Timestamp,
    /// How far `time` may be wrong, in either direction.
    pub(super) accuracy: SignedDuration,
}

pub(super) struct Digest<'a> {
    pub(super) hash: Hash,
    value: &'a [u8],
}

impl Digest<'_> {
    pub(super) fn is_of(&self, bytes: &[u8]) -> bool {
        self.hash.of(bytes).as_ref() == self.value
    }
}

impl<'a> Token<'a> {
    pub(super) fn parse(der: &'a [u8]) -> Option<Self> {
        let mut signed_data =
            typed(Reader::new(der).enter(SEQUENCE)?, SIGNED_DATA)?.enter(SEQUENCE)?;
        let _version = signed_data.element(INTEGER)?;
        let _hash_functions = signed_data.element(SET)?;
        let content = typed(signed_data.enter(SEQUENCE)?, TST_INFO)?.content(OCTET_STRING)?;
        // Some authorities add attribute certificates, which have other tags.
        let certificates = (signed_data.enter(CONSTRUCTED_0)?.map(|it| it.whole))
            .filter(|it| it.starts_with(&[SEQUENCE]))
            .collect();
        let _revocation_lists = signed_data.element(CONSTRUCTED_1);
        let signer = SignerInfo::parse(signed_data.enter(SET)?.enter(SEQUENCE)?)?;
        Some(Self { content, certificates, signer })
    }
}

impl<'a> SignerInfo<'a> {
    fn parse(mut fields: Reader<'a>) -> Option<Self> {
        let _version = fields.element(INTEGER)?;
        // This names the certificate too, but is not signed.
        let _signer_id = fields.next()?;
        let hash = hash_function(fields.enter(SEQUENCE)?)?;
        let attributes = fields.element(CONSTRUCTED_0)?;
        let _signature_algorithm = fields.element(SEQUENCE)?;
        let signature = fields.content(OCTET_STRING)?;

        let attribute = |kind: &[u8]| {
            Reader::new(attributes.content).find_map(|attribute| {
                let mut fields = Reader::new(attribute.content);
                if fields.content(OID)? == kind { fields.enter(SET) } else { None }
            })
        };
        if attribute(CONTENT_TYPE)?.content(OID)? != TST_INFO {
            return None;
        }
        let content = Digest { hash, value: attribute(MESSAGE_DIGEST)?.content(OCTET_STRING)? };
        let mut first_id =
            attribute(SIGNING_CERTIFICATE_V2)?.enter(SEQUENCE)?.enter(SEQUENCE)?.enter(SEQUENCE)?;
        let certificate = Digest {
            hash: first_id.enter(SEQUENCE).map_or(Some(Hash::Sha256), hash_function)?,
            value: first_id.content(OCTET_STRING)?,
        };
        // The attributes are stored under the tag [0], but signed as a SET.
        let attributes = [&[SET], attributes.whole.get(1..)?].concat();
        Some(Self { attributes, content, certificate, signature })
    }
}

impl<'a> Info<'a> {
    pub(super) fn parse(der: &'a [u8]) -> Option<Self> {
        let mut fields = Reader::new(der).enter(SEQUENCE)?;
        let _version = fields.content(INTEGER).filter(|it| *it == [1])?;
        let policy = fields.content(OID)?;
        let mut imprint = fields.enter(SEQUENCE)?;
        let imprint = Digest {
            hash: hash_function(imprint.enter(SEQUENCE)?)?,
            value: imprint.content(OCTET_STRING)?,
        };
        let _serial_number = fields.element(INTEGER)?;
        let time =
            DateTime::strptime("%Y%m%d%H%M%S%.fZ", fields.content(GENERALIZED_TIME)?).ok()?;
        let mut accuracy = fields.enter(SEQUENCE).map_or(Some(SignedDuration::ZERO), accuracy)?;
        if accuracy.is_zero() && policy == BASELINE_POLICY {
            accuracy = SignedDuration::from_secs(1);
        }
        Some(Self { imprint, time: Offset::UTC.to_timestamp(time).ok()?, accuracy })
    }
}

/// The content that follows a content type, if the type is `expected`.
fn typed<'a>(mut fields: Reader<'a>, expected: &[u8]) -> Option<Reader<'a>> {
    if fields.content(OID)? == expected { fields.enter(CONSTRUCTED_0) } else { None }
}

fn hash_function(mut identifier: Reader<'_>) -> Option<Hash> {
    match identifier.content(OID)? {
        SHA_256 => Some(Hash::Sha256),
        SHA_384 => Some(Hash::Sha384),
        SHA_512 => Some(Hash::Sha512),
        _ => None,
    }
}

fn accuracy(mut fields: Reader<'_>) -> Option<SignedDuration> {
    let mut number = |tag| {
        let mut digits = fields.content(tag).unwrap_or_default().iter();
        digits
            .try_fold(0u32, |sum, &digit| sum.checked_mul(256)?.checked_add(digit.into()))
            .map(i64::from)
    };
    let seconds = SignedDuration::from_secs(number(INTEGER)?);
    let millis = SignedDuration::from_millis(number(PRIMITIVE_0)?);
    let micros = SignedDuration::from_micros(number(PRIMITIVE_1)?);
    Some(seconds + millis + micros)
}
