//! A certificate authority with its certificate-transparency log.

use std::time::Duration;

use rcgen::{
    Certificate, CertifiedIssuer, CustomExtension, DistinguishedName, ExtendedKeyUsagePurpose,
    KeyPair, PublicKeyData, SanType, SigningKey, date_time_ymd,
};
use sigstore_verify::crypto::sha256;
use x509_parser::prelude::{FromDer, X509Certificate};

use super::{authority_params, der, leaf_params, new_key};

pub(crate) const ISSUER: &str = "https://issuer.invalid";
/// 2024-01-01, when each certificate starts its ten minutes.
pub(crate) const ISSUED_AT: i64 = 1_704_067_200;

pub(crate) struct Fulcio {
    pub(crate) root: CertifiedIssuer<'static, KeyPair>,

    pub(crate) intermediate: CertifiedIssuer<'static, KeyPair>,
    pub(crate) log_key: KeyPair,
}

impl Fulcio {
    pub(crate) fn new() -> Self {
        let root = CertifiedIssuer::self_signed(authority_params("root"), new_key()).unwrap();
        let mut params = authority_params("issuer");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::CodeSigning];
        let intermediate = CertifiedIssuer::signed_by(params, new_key(), &root).unwrap();
        Self { root, intermediate, log_key: new_key() }
    }

    pub(crate) fn issue(&self, key: &KeyPair, name: SanType, with_sct: bool) -> Certificate {
        let mut params = leaf_params("");
        params.distinguished_name = DistinguishedName::new();
        params.subject_alt_names = vec![name];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::CodeSigning];
        params.not_before = date_time_ymd(2024, 1, 1);
        params.not_after = params.not_before + Duration::from_secs(600);
        let issuer =
            CustomExtension::from_oid_content(&[1, 3, 6, 1, 4, 1, 57264, 1, 1], ISSUER.into());
        params.custom_extensions.push(issuer);
        if with_sct {
            let sct = self.sct(&params.signed_by(key, &self.intermediate).unwrap());
            params.custom_extensions.push(sct);
        }
        params.signed_by(key, &self.intermediate).unwrap()
    }

    /// The extension that holds the log's signature of `certificate` (RFC 6962, 3.2 and 3.3).
    fn sct(&self, certificate: &Certificate) -> CustomExtension {
        let sized =
            |bytes: &[u8]| [&u16::try_from(bytes.len()).unwrap().to_be_bytes(), bytes].concat();
        let (_, parsed) = X509Certificate::from_der(certificate.der()).unwrap();
        let time = (ISSUED_AT * 1000).to_be_bytes();
        let issuer = sha256(&self.intermediate.key().subject_public_key_info());
        let unsigned = sized(parsed.tbs_certificate.as_ref());
        let signed =
            [&[0, 0], &time[..], &[0, 1], issuer.as_slice(), &[0], &unsigned, &[0, 0]].concat();
        let signature = sized(&self.log_key.sign(&signed).unwrap());
        let log = sha256(&self.log_key.subject_public_key_info());
        let sct = [&[0], log.as_slice(), &time, &[0, 0, 4, 3], &signature].concat();
        CustomExtension::from_oid_content(
            &[1, 3, 6, 1, 4, 1, 11129, 2, 4, 2],
            der(4, &[&sized(&sized(&sct))]),
        )
    }
}
