//! Notation envelopes under a root, an intermediate and a leaf.

use std::time::SystemTime;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as URL, Engine};
use coset::cbor::Value as Cbor;
use coset::{
    CoseSign1Builder, HeaderBuilder, Label, RegisteredLabelWithPrivate, TaggedCborSerializable,
    iana,
};
use jiff::Timestamp;
use rcgen::{CertificateParams, CertifiedIssuer};
use serde_json::{Value, json};
use usher_signatures::{Evidence, Form, NotationTrust, Rejection, Signer};

use super::fulcio::ISSUED_AT;
use super::timestamp::{Authority, Stamp};
use super::{authority_params, encode, leaf_params, new_key};
use crate::{COSE, IMAGE, JWS, binary_evidence, evidence, now};

pub(crate) const SCHEME: &str = "io.cncf.notary.signingScheme";
pub(crate) const EXPIRY: &str = "io.cncf.notary.expiry";
pub(crate) const AUTHENTIC_TIME: &str = "io.cncf.notary.authenticSigningTime";
const TIMESTAMP: &str = "io.cncf.notary.timestampSignature";

/// An envelope and the policy that judges it.
pub(crate) struct Case {
    pub(crate) root: CertificateParams,
    pub(crate) intermediate: CertificateParams,
    pub(crate) leaf: CertificateParams,
    pub(crate) protected: Value,
    pub(crate) cose: bool,
    pub(crate) identity: &'static str,
    /// The intermediate is signed by another key in the root's name.
    pub(crate) forged: bool,
    /// The policy lists the root among signing authorities, and not among certificates.
    pub(crate) root_is_signing_authority: bool,
    pub(crate) timestamp_authority: Authority,
    pub(crate) timestamp_roots: Option<String>,
    pub(crate) requires_timestamp: bool,
    pub(crate) stamp: Option<Stamp>,
    pub(crate) stamps_another_signature: bool,
}

impl Case {
    pub(crate) fn expire(&mut self, year: i32) {
        self.add_critical_time(EXPIRY, year);
    }

    pub(crate) fn sign_as_authority(&mut self, year: i32) {
        self.protected[SCHEME] = json!("notary.x509.signingAuthority");
        self.add_critical_time(AUTHENTIC_TIME, year);
        self.root_is_signing_authority = true;
    }

    /// Timestamps the signature at the start of 2024, by an authority that the policy trusts.
    pub(crate) fn add_timestamp(&mut self) {
        self.stamp = Some(Stamp::at(ISSUED_AT));
        self.timestamp_roots = Some(self.timestamp_authority.root.pem());
    }

    pub(crate) fn require_timestamp(&mut self) {
        self.add_timestamp();
        self.requires_timestamp = true;
    }

    fn add_critical_time(&mut self, name: &str, year: i32) {
        self.protected[name] = json!(format!("{year}-01-01T00:00:00Z"));
        self.protected["crit"].as_array_mut().unwrap().push(name.into());
    }

    fn token(&self, signature: &[u8]) -> Option<Vec<u8>> {
        let message = if self.stamps_another_signature { b"other" } else { signature };
        self.stamp.as_ref().map(|stamp| self.timestamp_authority.token(message, stamp))
    }

    fn jws(&self, payload: &str, chain: [&[u8]; 3], sign: impl Fn(&[u8]) -> Vec<u8>) -> Evidence {
        let protected = URL.encode(self.protected.to_string());
        let payload = URL.encode(payload);
        let signature = sign(format!("{protected}.{payload}").as_bytes());
        let mut header = json!({"x5c": chain.map(encode)});
        if let Some(token) = self.token(&signature) {
            header[TIMESTAMP] = encode(token).into();
        }
        let jws = json!({"protected": protected, "payload": payload, "signature": URL.encode(signature), "header": header});
        evidence(Form::Notation, JWS, jws)
    }

    fn cose(&self, payload: &str, chain: [&[u8]; 3], sign: impl Fn(&[u8]) -> Vec<u8>) -> Evidence {
        let mut protected = HeaderBuilder::new().algorithm(iana::Algorithm::ES256);
        for name in self.protected["crit"].as_array().unwrap() {
            protected = protected.add_critical_label(RegisteredLabelWithPrivate::Text(
                name.as_str().unwrap().into(),
            ));
        }
        for (name, value) in self.protected.as_object().unwrap() {
            let Some(text) = value.as_str() else { continue };
            protected = match (name.as_str(), text.parse::<Timestamp>()) {
                ("alg", _) => protected,
                ("cty", _) => protected.content_type(text.into()),
                (_, Ok(time)) => protected
                    .text_value(name.clone(), Cbor::Tag(1, Box::new(time.as_second().into()))),
                (_, Err(_)) => protected.text_value(name.clone(), text.into()),
            };
        }
        let mut message = CoseSign1Builder::new()
            .protected(protected.build())
            .unprotected(
                HeaderBuilder::new().value(33, Cbor::Array(chain.map(Cbor::from).into())).build(),
            )
            .payload(payload.into())
            .create_signature(&[], sign)
            .build();
        let token = self.token(&message.signature);
        message.unprotected.rest.extend(token.map(|it| (Label::Text(TIMESTAMP.into()), it.into())));
        binary_evidence(Form::Notation, COSE, message.to_tagged_vec().unwrap())
    }
}

pub(crate) fn signed(change: impl FnOnce(&mut Case)) -> (Signer, Evidence) {
    let mut case = Case {
        root: authority_params("root"),
        intermediate: authority_params("intermediate"),
        leaf: leaf_params("leaf"),
        protected: json!({
            "alg": "ES256", "cty": "application/vnd.cncf.notary.payload.v1+json", "crit": [SCHEME],
            SCHEME: "notary.x509", "io.cncf.notary.signingTime": "2024-01-01T00:00:00Z",
        }),
        cose: false,
        identity: r"x509.subject: C=US, ST=WA, O=Shop\, Inc.",
        forged: false,
        root_is_signing_authority: false,
        timestamp_authority: Authority::new(|_| ()),
        timestamp_roots: None,
        requires_timestamp: false,
        stamp: None,
        stamps_another_signature: false,
    };
    change(&mut case);

    let [root, forger] =
        [(); 2].map(|()| CertifiedIssuer::self_signed(case.root.clone(), new_key()).unwrap());
    let issuer = if case.forged { &forger } else { &root };
    let intermediate =
        CertifiedIssuer::signed_by(case.intermediate.clone(), new_key(), issuer).unwrap();
    let key = new_key();
    let leaf = case.leaf.signed_by(&key, &intermediate).unwrap();
    let chain: [&[u8]; 3] = [leaf.der(), intermediate.der(), root.der()];
    let key =
        EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &key.serialize_der()).unwrap();
    let sign = |bytes: &[u8]| key.sign(&SystemRandom::new(), bytes).unwrap().as_ref().to_vec();
    let payload = json!({"targetArtifact": {"digest": IMAGE}}).to_string();
    let evidence =
        if case.cose { case.cose(&payload, chain, sign) } else { case.jws(&payload, chain, sign) };

    let root = root.pem();
    let signer = Signer::notation(&NotationTrust {
        certificates: (!case.root_is_signing_authority).then_some(&root),
        signing_authorities: case.root_is_signing_authority.then_some(&root),
        timestamp_authorities: case.timestamp_roots.as_deref(),
        requires_timestamp: case.requires_timestamp,
        identities: &[case.identity.into()],
    });
    (signer.unwrap(), evidence)
}

pub(crate) fn verify(change: impl FnOnce(&mut Case)) -> Result<Option<SystemTime>, Rejection> {
    let (signer, evidence) = signed(change);
    signer.verify(&evidence, IMAGE, now())
}
