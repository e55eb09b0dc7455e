//! Signatures from the real tools, signatures made here to break one rule each, and damaged ones.
#![allow(clippy::unwrap_used, clippy::panic)]

mod attestations;
mod conformance;
mod cosign;
mod keyless;
mod keyless_samples;
mod mint;
mod mutation;
mod notation;
mod notation_samples;
mod notation_times;
mod samples;

use std::time::SystemTime;

use usher_signatures::{Evidence, Form, NotationTrust, Signer, SigstoreRoot};

const IMAGE: &str = "sha256:1111111111111111111111111111111111111111111111111111111111111111";
const OTHER: &str = "sha256:2222222222222222222222222222222222222222222222222222222222222222";
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
const SIMPLE_SIGNING: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const DSSE: &str = "application/vnd.dsse.envelope.v1+json";
const JWS: &str = "application/jose+json";
const COSE: &str = "application/cose";

fn year(year: i32) -> SystemTime {
    rcgen::date_time_ymd(year, 1, 1).into()
}

fn now() -> SystemTime {
    year(2026)
}

fn evidence(form: Form, media_type: &str, content: impl ToString) -> Evidence {
    binary_evidence(form, media_type, content.to_string().into_bytes())
}

fn binary_evidence(form: Form, media_type: &str, content: Vec<u8>) -> Evidence {
    Evidence { form, media_type: media_type.into(), content, annotations: Default::default() }
}

#[test]
fn signers_can_be_shared_between_threads() {
    fn shared<T: Send + Sync>() {}
    shared::<Signer>();
    shared::<SigstoreRoot>();
}

#[test]
fn a_signer_that_cannot_be_built_says_why() {
    fn message(built: Result<Signer, impl std::error::Error + Send + Sync + 'static>) -> String {
        built.err().unwrap().to_string()
    }
    assert_eq!(
        message(Signer::cosign_key("")),
        "expected exactly one PEM block of type PUBLIC KEY"
    );
    let root = rcgen::generate_simple_self_signed([]).unwrap().cert.pem();
    let trust = NotationTrust {
        certificates: Some(&root),
        identities: &["*".into()],
        ..Default::default()
    };
    for (trust, expected) in [
        (
            NotationTrust { identities: &[], ..trust },
            r#"identities must not be empty; "*" trusts any"#,
        ),
        (
            NotationTrust { identities: &["x509.subject: Q=1".into()], ..trust },
            r#"identity "x509.subject: Q=1": unknown attribute "Q""#,
        ),
        (
            NotationTrust { certificates: None, ..trust },
            "certificates or signing authorities are required",
        ),
        (
            NotationTrust { certificates: Some(""), ..trust },
            "expected one or more PEM blocks of type CERTIFICATE",
        ),
        (
            NotationTrust { requires_timestamp: true, ..trust },
            "a timestamp can be required only with timestamp authorities",
        ),
        (
            NotationTrust { timestamp_authorities: Some(""), ..trust },
            "timestamp authorities: expected one or more PEM blocks of type CERTIFICATE",
        ),
    ] {
        assert_eq!(message(Signer::notation(&trust)), expected);
    }
}
