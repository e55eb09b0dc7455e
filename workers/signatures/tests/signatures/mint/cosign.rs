//! A Sigstore instance, and keyless evidence in each form that cosign writes.

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{KeyPair, PublicKeyData, SanType, SigningKey};
use serde_json::{Value, json};
use sigstore_verify::crypto::sha256;
use usher_signatures::{Evidence, Form, Rejection, Signer, SigstoreRoot, Subject};

use super::fulcio::{Fulcio, ISSUED_AT, ISSUER};
use super::rekor::{self, Kind};
use super::timestamp::{Authority, Stamp};
use super::{encode, new_key};
use crate::{BUNDLE, DSSE, IMAGE, SIMPLE_SIGNING, evidence, now};

pub(crate) const SIGN: &str = "https://sigstore.dev/cosign/sign/v1";
pub(crate) const SPDX: &str = "https://spdx.dev/Document";
pub(crate) const EMAIL: &str = "ada@example.com";
pub(crate) const SIGNATURE: &str = "dev.cosignproject.cosign/signature";
pub(crate) const CERTIFICATE: &str = "dev.sigstore.cosign/certificate";
pub(crate) const CHAIN: &str = "dev.sigstore.cosign/chain";
pub(crate) const LOG_ENTRY: &str = "dev.sigstore.cosign/bundle";
pub(crate) const TIMESTAMP: &str = "dev.sigstore.cosign/rfc3161timestamp";

/// A way to store keyless evidence: its form, its kind of log entry, and its predicate type.
pub(crate) type KeylessForm = (Form, Kind, &'static str);

pub(crate) const KEYLESS_FORMS: [KeylessForm; 7] = [
    (Form::CosignBundle, rekor::DSSE, SIGN),
    (Form::CosignLegacy, rekor::HASHED_REKORD, SIGN),
    (Form::CosignBundle, rekor::DSSE, SPDX),
    (Form::CosignBundle, rekor::IN_TOTO_2, SPDX),
    (Form::CosignLegacyAttestation, rekor::DSSE, SPDX),
    (Form::CosignLegacyAttestation, rekor::IN_TOTO_1, SPDX),
    (Form::CosignLegacyAttestation, rekor::IN_TOTO_2, SPDX),
];

pub(crate) fn statement(predicate_type: &str) -> Value {
    json!({
        "_type": "https://in-toto.io/Statement/v1", "subject": [{"digest": {"sha256": &IMAGE[7..]}}],
        "predicateType": predicate_type, "predicate": {},
    })
}

pub(crate) fn envelope(key: &KeyPair, payload: &str) -> Value {
    let signed = format!("DSSEv1 28 application/vnd.in-toto+json {} {payload}", payload.len());
    envelope_of(payload, &key.sign(signed.as_bytes()).unwrap())
}

fn envelope_of(payload: &str, signature: &[u8]) -> Value {
    json!({
        "payload": encode(payload), "payloadType": "application/vnd.in-toto+json",
        "signatures": [{"sig": encode(signature)}],
    })
}

/// Checks evidence about `IMAGE` as a signature or as an attestation, whichever `form` holds.
pub(crate) fn check(
    signer: &Signer,
    form: KeylessForm,
    evidence: &Evidence,
) -> Result<(), Rejection> {
    match form {
        (_, _, SIGN) => {
            signer.verify(evidence, IMAGE, now()).map(|expiry| assert_eq!(expiry, None))
        }
        _ => signer.attested(evidence, IMAGE).map(drop),
    }
}

/// One act of signing. Times are in seconds since the certificate was issued.
pub(crate) struct Signing {
    pub(crate) payload: String,
    pub(crate) name: SanType,
    pub(crate) with_sct: bool,
    pub(crate) logged_after: i64,
    pub(crate) stamped_after: Option<i64>,
    pub(crate) fault: Option<Fault>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    /// The signature, which is logged as it is, is not by the certificate's key.
    SignedByAnotherKey,
    /// The log entry is genuine, but one thing that it records is not the evidence's.
    LoggedAnotherPayload,
    LoggedAnotherSignature,
    LoggedAnotherCertificate,
}

pub(crate) struct Sigstore {
    fulcio: Fulcio,
    rekor_key: KeyPair,
    timestamps: Authority,
}

impl Sigstore {
    pub(crate) fn new() -> Self {
        Self { fulcio: Fulcio::new(), rekor_key: new_key(), timestamps: Authority::new(|_| ()) }
    }

    /// This instance's `trusted_root.json`.
    pub(crate) fn root(&self) -> Value {
        let since = json!({"start": "2020-01-01T00:00:00Z"});
        let log = |key: &KeyPair| {
            let key = key.subject_public_key_info();
            json!([{
                "baseUrl": "https://log.invalid", "hashAlgorithm": "SHA2_256",
                "logId": {"keyId": sha256(&key).to_base64()},
                "publicKey": {"rawBytes": encode(key), "keyDetails": "PKIX_ECDSA_P256_SHA_256", "validFor": since},
            }])
        };
        let authority = |chain: [&[u8]; 2]| {
            let certificates = chain.map(|der| json!({"rawBytes": encode(der)}));
            json!([{"uri": "https://ca.invalid", "certChain": {"certificates": certificates}, "validFor": since}])
        };
        json!({
            "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
            "tlogs": log(&self.rekor_key), "ctlogs": log(&self.fulcio.log_key),
            "certificateAuthorities": authority([self.fulcio.intermediate.der(), self.fulcio.root.der()]),
            "timestampAuthorities": authority([self.timestamps.leaf.der(), self.timestamps.root.der()]),
        })
    }

    /// The signer that `sign` signs as, unless it is changed.
    pub(crate) fn signer(&self) -> Signer {
        signer(EMAIL, &self.root())
    }

    pub(crate) fn sign(&self, form: KeylessForm, change: impl FnOnce(&mut Signing)) -> Evidence {
        let (form, kind, predicate_type) = form;
        let payload = match form {
            Form::CosignLegacy => json!({"critical": {
                "type": "cosign container image signature", "image": {"docker-manifest-digest": IMAGE},
            }}),
            _ => statement(predicate_type),
        };
        let mut signing = Signing {
            payload: payload.to_string(),
            name: SanType::Rfc822Name(EMAIL.try_into().unwrap()),
            with_sct: true,
            logged_after: 60,
            stamped_after: Some(30),
            fault: None,
        };
        change(&mut signing);

        let key = new_key();
        let stranger = new_key();
        let issue = || self.fulcio.issue(&key, signing.name.clone(), signing.with_sct);
        let sign = |key: &KeyPair| match form {
            Form::CosignLegacy => {
                envelope_of(&signing.payload, &key.sign(signing.payload.as_bytes()).unwrap())
            }
            _ => envelope(key, &signing.payload),
        };
        let certificate = issue();
        let envelope =
            sign(if signing.fault == Some(Fault::SignedByAnotherKey) { &stranger } else { &key });

        // ECDSA is random, so signing or issuing again gives other bytes.
        let mut logged_envelope = envelope.clone();
        let mut logged_certificate = certificate.pem();
        match signing.fault {
            Some(Fault::LoggedAnotherPayload) => logged_envelope["payload"] = encode("{}").into(),
            Some(Fault::LoggedAnotherSignature) => logged_envelope = sign(&key),
            Some(Fault::LoggedAnotherCertificate) => logged_certificate = issue().pem(),
            _ => {}
        }
        let body = rekor::body(kind, &logged_envelope, &logged_certificate);
        let logged_at = ISSUED_AT + signing.logged_after;

        let signature = envelope["signatures"][0]["sig"].as_str().unwrap();
        let timestamp = signing.stamped_after.map(|seconds| {
            let stamped = match form {
                Form::CosignLegacyAttestation => envelope.to_string().into_bytes(),
                _ => BASE64_STANDARD.decode(signature).unwrap(),
            };
            encode(self.timestamps.token(&stamped, &Stamp::at(ISSUED_AT + seconds)))
        });

        let mut layer = match form {
            Form::CosignLegacy => evidence(form, SIMPLE_SIGNING, &signing.payload),
            Form::CosignLegacyAttestation => evidence(form, DSSE, &envelope),
            _ => {
                let timestamps = Vec::from_iter(timestamp.map(|it| json!({"signedTimestamp": it})));
                let material = json!({
                    "certificate": {"rawBytes": encode(certificate.der())},
                    "tlogEntries": [rekor::bundle_entry(&self.rekor_key, kind, &body, logged_at)],
                    "timestampVerificationData": {"rfc3161Timestamps": timestamps},
                });
                let bundle = json!({"mediaType": BUNDLE, "dsseEnvelope": envelope, "verificationMaterial": material});
                return evidence(form, BUNDLE, bundle);
            }
        };
        let annotations = [
            (SIGNATURE, if form == Form::CosignLegacy { signature.into() } else { String::new() }),
            (CERTIFICATE, certificate.pem()),
            (CHAIN, self.fulcio.intermediate.pem() + &self.fulcio.root.pem()),
            (LOG_ENTRY, rekor::annotation(&self.rekor_key, &body, logged_at).to_string()),
        ];
        let timestamp =
            timestamp.map(|it| (TIMESTAMP, json!({"SignedRFC3161Timestamp": it}).to_string()));
        layer
            .annotations
            .extend(annotations.into_iter().chain(timestamp).map(|(name, it)| (name.into(), it)));
        layer
    }
}

pub(crate) fn signer(subject: &str, root: &Value) -> Signer {
    let root = SigstoreRoot::from_json(&root.to_string()).unwrap();
    Signer::cosign_keyless(ISSUER, Subject::Exact(subject), &root).unwrap()
}
