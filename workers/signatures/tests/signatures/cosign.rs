//! cosign by key. The JSON files hold what `cosign sign` and `cosign attest` pushed, offline, and
//! what OpenSSL signs with RSA under each hash function.

use rcgen::KeyPair;
use serde_json::{Value, json};
use usher_signatures::{Evidence, Form, Rejection, Signer, Unsupported};

use crate::mint::cosign::{envelope, statement};
use crate::{BUNDLE, DSSE, IMAGE, OTHER, evidence, now};

pub(crate) struct Recorded {
    pub(crate) name: String,
    pub(crate) key: String,
    pub(crate) digest: String,
    pub(crate) evidence: Evidence,
}

pub(crate) fn recorded() -> Vec<Recorded> {
    [include_str!("cosign-3.0.4.json"), include_str!("openssl-rsa.json")]
        .into_iter()
        .flat_map(read)
        .collect()
}

pub(crate) fn recorded_attestations() -> Vec<Recorded> {
    read(include_str!("cosign-3.0.4-attest.json"))
}

fn read(json: &str) -> Vec<Recorded> {
    let cases: Vec<Value> = serde_json::from_str(json).unwrap();
    let read = |case: &Value| {
        let text = |field: &str| case[field].as_str().unwrap().to_owned();
        let form = match text("mediaType").as_str() {
            BUNDLE => Form::CosignBundle,
            DSSE => Form::CosignLegacyAttestation,
            _ => Form::CosignLegacy,
        };
        let mut evidence = evidence(form, &text("mediaType"), text("content"));
        evidence.annotations = serde_json::from_value(case["annotations"].clone()).unwrap();
        Recorded { name: text("name"), key: text("key"), digest: text("digest"), evidence }
    };
    cases.iter().map(read).collect()
}

fn bundle(key: &KeyPair, predicate: &str) -> Value {
    json!({"mediaType": BUNDLE, "dsseEnvelope": envelope(key, &statement(predicate).to_string())})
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
