//! cosign by key. The JSON file holds what `cosign sign` pushed, offline, for each type of key.

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{KeyPair, SigningKey};
use serde_json::{Value, json};
use usher_signatures::{Evidence, Form, Rejection, Signer, Unsupported};

use crate::{BUNDLE, IMAGE, OTHER, evidence, now};

pub(crate) struct Recorded {
    pub(crate) name: String,
    pub(crate) key: String,
    pub(crate) digest: String,
    pub(crate) evidence: Evidence,
}

pub(crate) fn recorded() -> Vec<Recorded> {
    let cases: Vec<Value> = serde_json::from_str(include_str!("cosign-3.0.4.json")).unwrap();
    let read = |case: &Value| {
        let text = |field: &str| case[field].as_str().unwrap().to_owned();
        let form =
            if case["mediaType"] == BUNDLE { Form::CosignBundle } else { Form::CosignLegacy };
        let mut evidence = evidence(form, &text("mediaType"), text("content"));
        evidence.annotations = serde_json::from_value(case["annotations"].clone()).unwrap();
        Recorded { name: text("name"), key: text("key"), digest: text("digest"), evidence }
    };
    cases.iter().map(read).collect()
}

fn bundle(key: &KeyPair, predicate: &str) -> Value {
    let subject = json!([{"digest": {"sha256": &IMAGE[7..]}}]);
    let payload = json!({"_type": "https://in-toto.io/Statement/v1", "predicateType": predicate, "subject": subject}).to_string();
    let signed = format!("DSSEv1 28 application/vnd.in-toto+json {} {payload}", payload.len());
    json!({"mediaType": BUNDLE, "dsseEnvelope": {
        "payload": BASE64_STANDARD.encode(payload),
        "payloadType": "application/vnd.in-toto+json",
        "signatures": [{"sig": BASE64_STANDARD.encode(key.sign(signed.as_bytes()).unwrap())}],
    }})
}

#[test]
fn real_signatures_count_only_for_their_key_and_image() {
    let stranger = Signer::cosign_key(&KeyPair::generate().unwrap().public_key_pem()).unwrap();
    for Recorded { name, key, digest, evidence } in recorded() {
        let signer = Signer::cosign_key(&key).unwrap();
        assert!(signer.reads(evidence.form) && !signer.reads(Form::Notation));
        assert_eq!(signer.verify(&evidence, &digest, now()), Ok(None), "{name}");
        for other in [OTHER, "", &digest[..70], &digest.replace("sha256", "sha512")] {
            assert_eq!(
                signer.verify(&evidence, other, now()),
                Err(Rejection::OtherImage),
                "{name}"
            );
        }
        assert_eq!(stranger.verify(&evidence, &digest, now()), Err(Rejection::WrongKey), "{name}");
    }
}

#[test]
fn only_a_signing_statement_in_a_known_bundle_counts() {
    let key = KeyPair::generate().unwrap();
    let signer = Signer::cosign_key(&key.public_key_pem()).unwrap();
    let verify =
        |bundle: &Value| signer.verify(&evidence(Form::CosignBundle, BUNDLE, bundle), IMAGE, now());
    let mut signed = bundle(&key, "https://sigstore.dev/cosign/sign/v1");
    assert_eq!(verify(&signed), Ok(None));
    signed["verificationMaterial"] = json!({"tlogEntries": [{"logIndex": "1"}]});
    assert_eq!(verify(&signed), Ok(None));
    signed["mediaType"] = json!(BUNDLE.replace("0.3", "0.4"));
    assert_eq!(verify(&signed), Err(Unsupported::BundleVersion.into()));
    assert_eq!(
        verify(&bundle(&key, "https://slsa.dev/provenance/v1")),
        Err(Rejection::Attestation)
    );
    let blob = json!({"mediaType": BUNDLE, "messageSignature": {}});
    assert_eq!(verify(&blob), Err(Unsupported::MessageSignature.into()));
}

#[test]
fn unusable_keys_are_refused() {
    let key = KeyPair::generate().unwrap();
    let off_curve = recorded()[0].key.replace("dl8e", "dl8f");
    for pem in [String::new(), key.serialize_pem(), key.public_key_pem().repeat(2), off_curve] {
        assert!(Signer::cosign_key(&pem).is_err(), "{pem}");
    }
}
