//! Keyless signatures from Sigstore's public instance. One sample is an attestation, so being
//! refused for that means all else held.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sigstore_verify::crypto::{parse_certificate_info, sha256};
use sigstore_verify::types::DerCertificate;
use usher_signatures::Rejection::{self, *};
use usher_signatures::Subject::{self, Exact, Regex};
use usher_signatures::{Authority, Form, Signer, SigstoreRoot};

use crate::mint::cosign::{CERTIFICATE, LOG_ENTRY};
use crate::{BUNDLE, OTHER, SIMPLE_SIGNING, binary_evidence, evidence, now, samples};

pub(crate) const ISSUER: &str = "https://github.com/login/oauth";
pub(crate) const SUBJECT: &str = "cody@soyland.com";
pub(crate) const DIGEST: &str =
    "sha256:732112270d7e59418a8c080b134b24cabd67d250d0d0147a97ed95ba5c280aa4";
const GITHUB: &str = "https://token.actions.githubusercontent.com";
const WORKFLOW: &str = "https://github.com/kubewarden/kubewarden-controller/.github/workflows/release.yml@refs/tags/v1.34.0";
const SIGNED: &str = "sha256:c811d58de79c92f03214e63aa339484e488d694ae8a6283b5f3f17a9faf50172";

/// The bundle and the trusted root.
pub(crate) fn sample(test: &str) -> Option<(Value, Value)> {
    let corpus = samples::corpus("cosign-bundle", test)?;
    let read = |name| serde_json::from_slice(&fs::read(corpus.join(name)).unwrap()).unwrap();
    Some((read("oci-attestation.sigstore.json"), read("trusted_root_pgi.json")))
}

pub(crate) fn parse(root: &Value) -> SigstoreRoot {
    SigstoreRoot::from_json(&root.to_string()).unwrap()
}

fn reject(bundle: &Value, root: &Value, issuer: &str, subject: Subject<'_>) -> Rejection {
    let signer = Signer::cosign_keyless(issuer, subject, &parse(root)).unwrap();
    signer.verify(&evidence(Form::CosignBundle, BUNDLE, bundle), DIGEST, now()).unwrap_err()
}

#[test]
fn a_real_signature_is_accepted_for_its_identity_and_digest_alone() {
    let test = "a_real_signature_is_accepted_for_its_identity_and_digest_alone";
    let Some(corpus) = samples::corpus("cosign-keyless", test) else { return };
    let read = |name| fs::read_to_string(corpus.join(name)).unwrap();
    let bundle = evidence(Form::CosignBundle, BUNDLE, read("bundle_v03.json"));
    let root = SigstoreRoot::from_json(&read("trusted_root.json")).unwrap();
    let verify = |issuer, subject, digest| {
        let signer = Signer::cosign_keyless(issuer, subject, &root).unwrap();
        signer.verify(&bundle, digest, now())
    };
    assert_eq!(verify(GITHUB, Exact(WORKFLOW), SIGNED), Ok(None));
    assert_eq!(verify(GITHUB, Regex(r"https://github\.com/kubewarden/.*"), SIGNED), Ok(None));
    assert_eq!(verify(GITHUB, Exact(SUBJECT), SIGNED), Err(WrongIdentity));
    assert_eq!(verify(ISSUER, Exact(WORKFLOW), SIGNED), Err(WrongIssuer));
    assert_eq!(verify(GITHUB, Exact(WORKFLOW), DIGEST), Err(OtherImage));
    let prefix = Regex(r"^https://github\.com/kubewarden/");
    assert_eq!(verify(GITHUB, prefix, SIGNED), Err(PartlyMatchedIdentity));
}

#[test]
fn the_whole_identity_must_match() {
    let Some((bundle, root)) = sample("the_whole_identity_must_match") else { return };
    for (subject, expected) in [
        (Exact(SUBJECT), Attestation),
        (Regex(r".*@soyland\.com"), Attestation),
        (Regex(r"cody|cody@soyland\.com"), Attestation),
        (Exact("cod.@soyland.com"), WrongIdentity),
        (Regex("cody|com"), PartlyMatchedIdentity),
        (Regex("ada@.*"), WrongIdentity),
    ] {
        assert_eq!(reject(&bundle, &root, ISSUER, subject), expected, "{subject:?}");
    }
    assert_eq!(reject(&bundle, &root, "https://github.com", Exact(SUBJECT)), WrongIssuer);
    for subject in [Regex("cody)|(x"), Exact("")] {
        assert!(Signer::cosign_keyless(ISSUER, subject, &parse(&root)).is_err());
    }
    assert!(SigstoreRoot::from_json("{}").is_err());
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
    assert_eq!(reject(&bundle, &root, ISSUER, Exact(SUBJECT)), NotInRoot(Authority::Certificate));
}

#[test]
fn a_root_from_before_the_timestamp_authority_still_serves() {
    let test = "a_root_from_before_the_timestamp_authority_still_serves";
    let Some((_, old_root)) = sample(test) else { return };
    let Some(corpus) = samples::corpus("cosign-keyless", test) else { return };
    let published: Value =
        serde_json::from_slice(&fs::read(corpus.join("bundle_v03.json")).unwrap()).unwrap();
    let verify = |root: &SigstoreRoot, bundle: &Value| {
        let signer = Signer::cosign_keyless(GITHUB, Exact(WORKFLOW), root).unwrap();
        signer.verify(&evidence(Form::CosignBundle, BUNDLE, bundle), SIGNED, now())
    };
    let old_root = parse(&old_root);
    assert_eq!(verify(&old_root, &published), Ok(None));

    let mut unstamped = published.clone();
    unstamped["verificationMaterial"]["timestampVerificationData"].take();
    assert_eq!(verify(&old_root, &unstamped), Ok(None));

    // Without the log's promise, only the timestamp gives a time.
    let mut unpromised = published;
    unpromised["verificationMaterial"]["tlogEntries"][0]["inclusionPromise"].take();
    assert_eq!(verify(&SigstoreRoot::public().unwrap(), &unpromised), Ok(None));
    assert_eq!(
        verify(&old_root, &unpromised).unwrap_err().to_string(),
        "the signature's timestamp authority is not in the trusted root, which may be out of date"
    );
}

#[test]
fn a_real_attestation_gives_its_statement() {
    let Some((bundle, root)) = sample("a_real_attestation_gives_its_statement") else { return };
    let signer = Signer::cosign_keyless(ISSUER, Exact(SUBJECT), &parse(&root)).unwrap();
    let attestation = evidence(Form::CosignBundle, BUNDLE, &bundle);
    let statement = signer.attested(&attestation, DIGEST).unwrap();
    assert_eq!(statement.predicate_type, "https://cosign.sigstore.dev/attestation/v1");
    assert_eq!(BASE64_STANDARD.encode(statement.json), bundle["dsseEnvelope"]["payload"]);
    assert_eq!(signer.attested(&attestation, OTHER), Err(OtherImage));
}

#[test]
fn legacy_samples_give_their_recorded_results() {
    let test = "legacy_samples_give_their_recorded_results";
    let Some(corpus) = samples::corpus("cosign-legacy", test) else { return };
    let read = |name: &str| {
        let folder = corpus.join(format!("dir-img-cosign-{name}"));
        let text = fs::read_to_string(folder.join("signature-1")).unwrap();
        let layer: Value = serde_json::from_str(text.split_once('\n').unwrap().1).unwrap();
        let payload = BASE64_STANDARD.decode(layer["payload"].as_str().unwrap()).unwrap();
        let mut evidence = binary_evidence(Form::CosignLegacy, SIMPLE_SIGNING, payload);
        evidence.annotations = serde_json::from_value(layer["annotations"].clone()).unwrap();
        let manifest = fs::read(folder.join("manifest.json")).unwrap();
        (evidence, format!("sha256:{}", sha256(&manifest).to_hex()))
    };
    for (name, key, expected) in [
        ("valid", "cosign.pub", Ok(None)),
        ("valid", "cosign2.pub", Err(WrongKey)),
        ("key-rekor-valid", "cosign2.pub", Ok(None)),
    ] {
        let signer = Signer::cosign_key(&fs::read_to_string(corpus.join(key)).unwrap()).unwrap();
        let (layer, digest) = read(name);
        assert_eq!(signer.verify(&layer, &digest, now()), expected, "{name} under {key}");
    }

    let (layer, digest) = read("fulcio-rekor-valid");
    let certificate = DerCertificate::from_pem(&layer.annotations[CERTIFICATE]).unwrap();
    let subject = parse_certificate_info(&certificate).unwrap().identity.unwrap();
    let root = SigstoreRoot::public().unwrap();
    let signer = |subject| Signer::cosign_keyless(ISSUER, Exact(subject), &root).unwrap();
    assert_eq!(signer(SUBJECT).verify(&layer, &digest, now()), Err(WrongIdentity));
    let signer = signer(subject.as_str());
    assert_eq!(signer.verify(&layer, &digest, now()), Ok(None));
    assert_eq!(signer.verify(&layer, OTHER, now()), Err(OtherImage));
    let mut tampered = layer.clone();
    tampered.content.push(b' ');
    assert_eq!(signer.verify(&tampered, &digest, now()), Err(Damaged));
    for (annotation, expected) in [(LOG_ENTRY, Unlogged), (CERTIFICATE, NotKeyless)] {
        let mut layer = layer.clone();
        layer.annotations.remove(annotation);
        assert_eq!(signer.verify(&layer, &digest, now()), Err(expected));
    }
}
