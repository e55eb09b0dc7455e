//! What an attestation must be to give its statement, and that it is never a signature.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use usher_signatures::Rejection::{self, *};
use usher_signatures::{Evidence, Form, Signer, Statement, Unsupported, claimed_predicate_type};

use crate::cosign::{Recorded, recorded, recorded_attestations};
use crate::mint::cosign::{KEYLESS_FORMS, SIGN, SPDX, Sigstore, envelope, statement};
use crate::mint::{encode, new_key, notation, rekor};
use crate::{DSSE, IMAGE, OTHER, evidence, now};

/// The evidence with one character of its statement's predicate type changed.
fn tampered(original: &Evidence) -> Evidence {
    let mut json: Value = serde_json::from_slice(&original.content).unwrap();
    let pointer =
        if original.form == Form::CosignBundle { "/dsseEnvelope/payload" } else { "/payload" };
    let payload = json.pointer_mut(pointer).unwrap();
    let text =
        String::from_utf8(BASE64_STANDARD.decode(payload.as_str().unwrap()).unwrap()).unwrap();
    *payload = encode(text.replace("spdx.dev", "spdx.org")).into();
    Evidence { content: json.to_string().into_bytes(), ..original.clone() }
}

/// The outcome for a statement that is signed with a trusted key.
fn attested(statement: &str, digest: &str) -> Result<Statement, Rejection> {
    let key = new_key();
    let layer = evidence(Form::CosignLegacyAttestation, DSSE, envelope(&key, statement));
    Signer::cosign_key(&key.public_key_pem()).unwrap().attested(&layer, digest)
}

#[test]
fn real_attestations_count_only_for_their_key_and_image() {
    let stranger = Signer::cosign_key(&new_key().public_key_pem()).unwrap();
    for Recorded { name, key, digest, evidence } in recorded_attestations() {
        let signer = Signer::cosign_key(&key).unwrap();
        assert!(signer.reads(evidence.form));
        let statement = signer.attested(&evidence, &digest).unwrap();
        let json: Value = serde_json::from_slice(&statement.json).unwrap();
        assert_eq!(statement.predicate_type, SPDX, "{name}");
        assert_eq!(json["_type"], "https://in-toto.io/Statement/v0.1");
        assert_eq!(json["predicate"], json!({"spdxVersion": "SPDX-2.3"}));
        assert_eq!(claimed_predicate_type(&evidence).as_deref(), Some(SPDX));

        assert_eq!(signer.attested(&evidence, OTHER), Err(OtherImage), "{name}");
        assert_eq!(stranger.attested(&evidence, &digest), Err(WrongKey), "{name}");
        assert_eq!(signer.attested(&tampered(&evidence), &digest), Err(WrongKey), "{name}");
        assert_eq!(signer.verify(&evidence, &digest, now()), Err(Attestation), "{name}");
    }
}

#[test]
fn keyless_attestations_count_only_for_their_image_and_content() {
    let sigstore = Sigstore::new();
    let signer = sigstore.signer();
    let expected =
        Statement { predicate_type: SPDX.into(), json: statement(SPDX).to_string().into() };
    for form in KEYLESS_FORMS.into_iter().filter(|it| it.2 == SPDX) {
        let evidence = sigstore.sign(form, |_| ());
        assert_eq!(signer.attested(&evidence, IMAGE).as_ref(), Ok(&expected), "{form:?}");
        assert_eq!(signer.attested(&evidence, OTHER), Err(OtherImage), "{form:?}");
        assert_eq!(signer.attested(&tampered(&evidence), IMAGE), Err(Damaged), "{form:?}");
        assert_eq!(signer.verify(&evidence, IMAGE, now()), Err(Attestation), "{form:?}");
    }
    let unknown =
        sigstore.sign((Form::CosignLegacyAttestation, rekor::HASHED_REKORD, SPDX), |_| ());
    assert_eq!(signer.attested(&unknown, IMAGE), Err(Unsupported::LogEntryKind.into()));
}

#[test]
fn each_form_serves_only_its_own_purpose() {
    let sigstore = Sigstore::new();
    let disguised = sigstore.sign((Form::CosignLegacyAttestation, rekor::DSSE, SIGN), |_| ());
    assert_eq!(sigstore.signer().verify(&disguised, IMAGE, now()), Err(Attestation));

    let layer = recorded().into_iter().find(|it| it.evidence.form == Form::CosignLegacy).unwrap();
    let signer = Signer::cosign_key(&layer.key).unwrap();
    assert_eq!(signer.attested(&layer.evidence, &layer.digest), Err(NotAttestation));
    assert_eq!(claimed_predicate_type(&layer.evidence), None);

    let (notation, envelope) = notation::signed(|_| ());
    assert_eq!(notation.attested(&envelope, IMAGE), Err(NotAttestation));
    assert_eq!(notation.attested(&disguised, IMAGE), Err(OtherTool));
}

#[test]
fn a_statement_counts_for_each_subject() {
    let mut both = statement(SPDX);
    both["subject"] =
        json!([{"name": "no digest"}, {"digest": {"sha256": &OTHER[7..]}}, both["subject"][0]]);
    for digest in [IMAGE, OTHER] {
        assert!(attested(&both.to_string(), digest).is_ok());
    }
}

#[test]
fn a_statement_of_any_length_is_returned_whole() {
    for padding in ["", " ", "  "] {
        let text = statement(SPDX).to_string() + padding;
        assert_eq!(attested(&text, IMAGE).unwrap().json, text.as_bytes());
    }
}

#[test]
fn an_ambiguous_or_unknown_statement_is_refused() {
    let text = statement(SPDX).to_string();
    for repeated in
        [r#""predicate":1"#, r#""predicat\u0065":1"#, r#""subject":[]"#, r#""x":1,"x":1"#]
    {
        let text = text.replacen('{', &format!("{{{repeated},"), 1);
        assert_eq!(attested(&text, IMAGE), Err(Malformed("the statement repeats a key")), "{text}");
    }
    for text in [text.replace("Statement/v1", "Statement/v2"), format!("{text}{{}}"), "[]".into()] {
        assert_eq!(attested(&text, IMAGE), Err(Malformed("not an in-toto statement")), "{text}");
    }
}

/// serde_json refuses to build a tree of this depth, so passing shows that none was built.
#[test]
fn the_predicate_is_never_built() {
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    let sigstore = Sigstore::new();
    for form in KEYLESS_FORMS.into_iter().filter(|it| it.0 != Form::CosignLegacy) {
        let evidence = sigstore.sign(form, |it| it.payload = it.payload.replace("{}", &deep));
        assert!(sigstore.signer().attested(&evidence, IMAGE).unwrap().json.len() > deep.len());
    }
}
