//! Keyless signatures. One sample is an attestation, so being refused for that means all else held.

use std::fs;

use serde_json::{Value, json};
use sigstore_verify::types::{Bundle, Sha256Hash, SignatureContent, Statement};
use usher_signatures::Rejection::{self, *};
use usher_signatures::Subject::{self, Exact, Regex};
use usher_signatures::{Form, Signer, Unsupported};

use crate::cosign::recorded;
use crate::{BUNDLE, evidence, now, samples};

pub(crate) const ISSUER: &str = "https://github.com/login/oauth";
pub(crate) const SUBJECT: &str = "cody@soyland.com";
pub(crate) const DIGEST: &str =
    "sha256:732112270d7e59418a8c080b134b24cabd67d250d0d0147a97ed95ba5c280aa4";

/// The bundle and the trusted root.
pub(crate) fn sample(test: &str) -> Option<(Value, Value)> {
    let corpus = samples::corpus("cosign-bundle", test)?;
    let read = |name| serde_json::from_slice(&fs::read(corpus.join(name)).unwrap()).unwrap();
    Some((read("oci-attestation.sigstore.json"), read("trusted_root_pgi.json")))
}

fn reject(bundle: &Value, root: &Value, issuer: &str, subject: Subject<'_>) -> Rejection {
    let signer = Signer::cosign_keyless(issuer, subject, &root.to_string()).unwrap();
    signer.verify(&evidence(Form::CosignBundle, BUNDLE, bundle), DIGEST, now()).unwrap_err()
}

#[test]
fn a_real_signature_is_accepted_for_its_identity_and_digest_alone() {
    const GITHUB: &str = "https://token.actions.githubusercontent.com";
    const WORKFLOW: &str = "https://github.com/kubewarden/kubewarden-controller/.github/workflows/release.yml@refs/tags/v1.34.0";
    const SIGNED: &str = "sha256:c811d58de79c92f03214e63aa339484e488d694ae8a6283b5f3f17a9faf50172";
    let test = "a_real_signature_is_accepted_for_its_identity_and_digest_alone";
    let Some(corpus) = samples::corpus("cosign-keyless", test) else { return };
    let read = |name| fs::read_to_string(corpus.join(name)).unwrap();
    let bundle = evidence(Form::CosignBundle, BUNDLE, read("bundle_v03.json"));
    let verify = |issuer, subject, digest| {
        let signer = Signer::cosign_keyless(issuer, subject, &read("trusted_root.json")).unwrap();
        signer.verify(&bundle, digest, now())
    };
    assert_eq!(verify(GITHUB, Exact(WORKFLOW), SIGNED), Ok(None));
    assert_eq!(verify(GITHUB, Regex(r"https://github\.com/kubewarden/.*"), SIGNED), Ok(None));
    assert_eq!(verify(GITHUB, Exact(SUBJECT), SIGNED), Err(WrongIdentity));
    assert_eq!(verify(ISSUER, Exact(WORKFLOW), SIGNED), Err(WrongIssuer));
    assert!(verify(GITHUB, Exact(WORKFLOW), DIGEST).is_err());
}

#[test]
fn the_whole_identity_must_match() {
    let Some((bundle, root)) = sample("the_whole_identity_must_match") else { return };
    for (subject, expected) in [
        (Exact(SUBJECT), Attestation),
        (Regex(r".*@soyland\.com"), Attestation),
        (Regex(r"cody|cody@soyland\.com"), Attestation),
        (Exact("cod.@soyland.com"), WrongIdentity),
        (Regex("cody|com"), WrongIdentity),
    ] {
        assert_eq!(reject(&bundle, &root, ISSUER, subject), expected, "{subject:?}");
    }
    assert_eq!(reject(&bundle, &root, "https://github.com", Exact(SUBJECT)), WrongIssuer);
    for subject in [Regex("cody)|(x"), Exact("")] {
        assert!(Signer::cosign_keyless(ISSUER, subject, &root.to_string()).is_err());
    }
    assert!(Signer::cosign_keyless(ISSUER, Exact(SUBJECT), "{}").is_err());
}

#[test]
fn the_authority_and_the_log_must_vouch() {
    let Some((bundle, root)) = sample("the_authority_and_the_log_must_vouch") else { return };
    for (pointer, value) in
        [("/tlogEntries", json!([])), ("/tlogEntries/0/integratedTime", json!("1740770300"))]
    {
        let mut bundle = bundle.clone();
        *bundle["verificationMaterial"].pointer_mut(pointer).unwrap() = value;
        assert_eq!(reject(&bundle, &root, ISSUER, Exact(SUBJECT)), Unlogged, "{pointer}");
    }
    let mut root = root;
    root["certificateAuthorities"].as_array_mut().unwrap().truncate(1);
    assert_eq!(reject(&bundle, &root, ISSUER, Exact(SUBJECT)), UntrustedCertificate);
}

#[test]
fn other_cosign_forms_are_named() {
    let Some((_, root)) = sample("other_cosign_forms_are_named") else { return };
    let signer = Signer::cosign_keyless(ISSUER, Exact(SUBJECT), &root.to_string()).unwrap();
    for mut case in recorded() {
        assert_eq!(
            signer.verify(&case.evidence, &case.digest, now()),
            Err(NotKeyless),
            "{}",
            case.name
        );
        if case.evidence.form == Form::CosignLegacy {
            case.evidence
                .annotations
                .insert("dev.sigstore.cosign/certificate".into(), "PEM".into());
            assert_eq!(
                signer.verify(&case.evidence, &case.digest, now()),
                Err(Unsupported::LegacyKeyless.into())
            );
        }
    }
}

/// Unlike the sample's, the statement of `cosign sign` has no predicate and no subject name.
#[test]
fn the_library_reads_a_signing_statement() {
    let case = recorded().remove(0);
    let bundle = Bundle::from_json(str::from_utf8(&case.evidence.content).unwrap()).unwrap();
    let SignatureContent::DsseEnvelope(envelope) = bundle.content else { panic!("no envelope") };
    let statement: Statement = serde_json::from_slice(envelope.payload.as_bytes()).unwrap();
    assert!(statement.matches_sha256(&Sha256Hash::from_hex(&case.digest[7..]).unwrap()));
}
