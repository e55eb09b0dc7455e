//! An RFC 3161 timestamp authority.

use jiff::Timestamp;
use rcgen::{
    Certificate, CertificateParams, CertifiedIssuer, CustomExtension, KeyPair, SigningKey,
};
use sigstore_verify::crypto::sha256;
use x509_parser::prelude::{FromDer, X509Certificate};

use super::{authority_params, der, leaf_params, new_key, oid};

pub(crate) const TIME_STAMPING: &str = "1.3.6.1.5.5.7.3.8";
const TST_INFO: &str = "1.2.840.113549.1.9.16.1.4";

pub(crate) struct Authority {
    pub(crate) root: CertifiedIssuer<'static, KeyPair>,
    pub(crate) leaf: Certificate,
    pub(crate) key: KeyPair,
}

/// What a token says.
pub(crate) struct Stamp {
    pub(crate) time: Timestamp,
    pub(crate) policy: &'static str,
    /// The fields of the accuracy, as DER.
    pub(crate) accuracy: &'static [u8],
    /// The time that replaces `time` after signing.
    pub(crate) forged_time: Option<Timestamp>,
}

impl Stamp {
    pub(crate) fn at(second: i64) -> Self {
        let time = Timestamp::from_second(second).unwrap();
        Self { time, policy: "1.2.3.4", accuracy: &[], forged_time: None }
    }
}

pub(crate) fn extended_key_usage(usages: &[&str], critical: bool) -> Vec<CustomExtension> {
    let usages: Vec<_> = usages.iter().flat_map(|it| oid(it)).collect();
    let mut extension = CustomExtension::from_oid_content(&[2, 5, 29, 37], der(0x30, &[&usages]));
    extension.set_criticality(critical);
    vec![extension]
}

fn sequence(parts: &[&[u8]]) -> Vec<u8> {
    der(0x30, parts)
}

fn digest(bytes: &[u8]) -> Vec<u8> {
    der(4, &[sha256(bytes).as_slice()])
}

impl Authority {
    pub(crate) fn new(change_leaf: impl FnOnce(&mut CertificateParams)) -> Self {
        let root = CertifiedIssuer::self_signed(authority_params("time root"), new_key()).unwrap();
        let mut params = leaf_params("time");
        params.custom_extensions = extended_key_usage(&[TIME_STAMPING], true);
        change_leaf(&mut params);
        let key = new_key();
        Self { leaf: params.signed_by(&key, &root).unwrap(), root, key }
    }

    /// A token for `message`. It carries the authority's certificate, but not the root.
    pub(crate) fn token(&self, message: &[u8], stamp: &Stamp) -> Vec<u8> {
        let one = der(2, &[&[1]]);
        let sha_256 = sequence(&[&oid("2.16.840.1.101.3.4.2.1")]);
        let info = |time: Timestamp| {
            let time = der(0x18, &[time.strftime("%Y%m%d%H%M%S%.fZ").to_string().as_bytes()]);
            let imprint = sequence(&[&sha_256, &digest(message)]);
            sequence(&[
                &one,
                &oid(stamp.policy),
                &imprint,
                &one,
                &time,
                &sequence(&[stamp.accuracy]),
            ])
        };
        let attribute = |kind, value: &[u8]| sequence(&[&oid(kind), &der(0x31, &[value])]);
        let certificate_id = sequence(&[&sequence(&[&sequence(&[&digest(self.leaf.der())])])]);
        let attributes = [
            attribute("1.2.840.113549.1.9.3", &oid(TST_INFO)),
            attribute("1.2.840.113549.1.9.4", &digest(&info(stamp.time))),
            attribute("1.2.840.113549.1.9.16.2.47", &certificate_id),
        ]
        .concat();
        let (_, leaf) = X509Certificate::from_der(self.leaf.der()).unwrap();
        let signer = sequence(&[
            &one,
            &sequence(&[leaf.issuer().as_raw(), &der(2, &[leaf.raw_serial()])]),
            &sha_256,
            &der(0xa0, &[&attributes]),
            &sequence(&[&oid("1.2.840.10045.4.3.2")]),
            &der(4, &[&self.key.sign(&der(0x31, &[&attributes])).unwrap()]),
        ]);
        let content = der(4, &[&info(stamp.forged_time.unwrap_or(stamp.time))]);
        let signed_data = sequence(&[
            &der(2, &[&[3]]),
            &der(0x31, &[&sha_256]),
            &sequence(&[&oid(TST_INFO), &der(0xa0, &[&content])]),
            &der(0xa0, &[self.leaf.der()]),
            &der(0x31, &[&signer]),
        ]);
        sequence(&[&oid("1.2.840.113549.1.7.2"), &der(0xa0, &[&signed_data])])
    }
}
