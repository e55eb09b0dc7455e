//! Signatures from the real tools, signatures made here to break one rule each, and damaged ones.
#![allow(clippy::unwrap_used, clippy::panic)]

mod cosign;
mod keyless;
mod mutation;
mod notation;
mod samples;

use std::time::SystemTime;

use usher_signatures::{Evidence, Form, Signer};

const IMAGE: &str = "sha256:1111111111111111111111111111111111111111111111111111111111111111";
const OTHER: &str = "sha256:2222222222222222222222222222222222222222222222222222222222222222";
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";

fn year(year: i32) -> SystemTime {
    rcgen::date_time_ymd(year, 1, 1).into()
}

fn now() -> SystemTime {
    year(2026)
}

fn evidence(form: Form, media_type: &str, content: impl ToString) -> Evidence {
    let content = content.to_string().into_bytes();
    Evidence { form, media_type: media_type.into(), content, annotations: Default::default() }
}

#[test]
fn signers_can_be_shared_between_threads() {
    fn shared<T: Send + Sync>() {}
    shared::<Signer>();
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
    assert_eq!(
        message(Signer::notation(&root, &[])),
        r#"identities must not be empty; "*" trusts any"#
    );
    assert_eq!(
        message(Signer::notation(&root, &["x509.subject: Q=1".into()])),
        r#"identity "x509.subject: Q=1": unknown attribute "Q""#
    );
}
