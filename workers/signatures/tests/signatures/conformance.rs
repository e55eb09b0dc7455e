//! sigstore-conformance's cases, in every form that can hold them.

use std::fs;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sigstore_verify::crypto::sha256;
use sigstore_verify::types::{DerCertificate, Sha256Hash};
use usher_signatures::{Evidence, Form, Rejection, Signer, SigstoreRoot, Subject};

use crate::mint::cosign::{CERTIFICATE, LOG_ENTRY, SIGNATURE, TIMESTAMP};
use crate::{BUNDLE, DSSE, IMAGE, SIMPLE_SIGNING, binary_evidence, evidence, now, samples};

const ISSUER: &str = "https://token.actions.githubusercontent.com";
const BEACON: &str = "https://github.com/sigstore-conformance/extremely-dangerous-public-oidc-beacon/.github/workflows/extremely-dangerous-oidc-beacon.yml@refs/heads/main";

/// The cases whose only fault is in a part of a bundle that the legacy form does not have.
const FAULT_IS_LOST: [&str; 9] = [
    "bundle-unknown-version_fail",
    "checkpoint-bad-keyhint_fail",
    "checkpoint-wrong-roothash_fail",
    "inclusion-proof-corrupted-hash_fail",
    "intoto-missing-inclusion-proof_fail",
    // Its timestamp is of the signature. In the legacy form, a timestamp is of the whole layer.
    "intoto-tsa-timestamp-outside-cert-validity_fail",
    "invalid-checkpoint-signature_fail",
    "invalid-inclusion-proof_fail",
    "message-digest-mismatch_fail",
];

struct Case {
    name: String,
    folder: PathBuf,
    /// Null if the bundle is not JSON.
    bundle: Value,
    artifact: Vec<u8>,
}

fn cases(test: &str) -> Option<Vec<Case>> {
    let corpus = samples::corpus("sigstore-conformance", test)?.join("bundle-verify");
    let read = |folder: &Path| Case {
        name: folder.file_name().unwrap().to_str().unwrap().into(),
        folder: folder.into(),
        bundle: serde_json::from_slice(&fs::read(folder.join("bundle.sigstore.json")).unwrap())
            .unwrap_or_default(),
        artifact: fs::read(folder.join("artifact"))
            .or_else(|_| fs::read(corpus.join("a.txt")))
            .unwrap(),
    };
    let paths = fs::read_dir(&corpus).unwrap().map(|it| it.unwrap().path());
    Some(paths.filter(|it| it.is_dir()).map(|it| read(&it)).collect())
}

impl Case {
    fn is_good(&self) -> bool {
        !self.name.ends_with("_fail")
    }

    fn digest(&self) -> String {
        format!("sha256:{}", sha256(&self.artifact).to_hex())
    }

    /// `None` if the key is refused, as one that is not on its curve is.
    fn signer(&self) -> Option<Signer> {
        let read = |name| fs::read_to_string(self.folder.join(name)).ok();
        if let Some(key) = read("key.pub") {
            return Signer::cosign_key(&key).ok();
        }
        let root = read("trusted_root.json").or_else(|| read("../../production_trusted_root.json"));
        let issuer = read("issuer").unwrap_or(ISSUER.into());
        let subject = read("identity").unwrap_or(BEACON.into());
        let root = SigstoreRoot::from_json(&root.unwrap()).unwrap();
        Signer::cosign_keyless(issuer.trim(), Subject::Exact(subject.trim()), &root).ok()
    }

    /// The case as a legacy layer, unless it lacks Rekor v1's promise or would lose its fault.
    fn as_layer(&self) -> Option<Evidence> {
        let material = &self.bundle["verificationMaterial"];
        let entry = &material["tlogEntries"][0];
        let promise = entry["inclusionPromise"]["signedEntryTimestamp"].as_str()?;
        if FAULT_IS_LOST.contains(&self.name.as_str()) {
            return None;
        }
        let mut layer = match self.bundle.get("dsseEnvelope") {
            Some(envelope) => evidence(Form::CosignLegacyAttestation, DSSE, envelope),
            None => binary_evidence(Form::CosignLegacy, SIMPLE_SIGNING, self.artifact.clone()),
        };
        let mut annotate = |name: &str, value: String| layer.annotations.insert(name.into(), value);
        if let Some(signature) = self.bundle["messageSignature"]["signature"].as_str() {
            annotate(SIGNATURE, signature.into());
        }
        let leaf = material
            .get("certificate")
            .unwrap_or(&material["x509CertificateChain"]["certificates"][0]);
        if let Some(der) = leaf["rawBytes"].as_str() {
            annotate(
                CERTIFICATE,
                DerCertificate::new(BASE64_STANDARD.decode(der.replace(['\r', '\n'], "")).unwrap())
                    .to_pem(),
            );
        }
        let number = |name: &str| entry[name].as_str().unwrap_or("0").parse::<i64>().unwrap();
        let log = Sha256Hash::from_base64(entry["logId"]["keyId"].as_str().unwrap()).unwrap();
        let payload = json!({
            "body": entry["canonicalizedBody"], "integratedTime": number("integratedTime"),
            "logID": log.to_hex(), "logIndex": number("logIndex"),
        });
        annotate(
            LOG_ENTRY,
            json!({"SignedEntryTimestamp": promise, "Payload": payload}).to_string(),
        );
        if let Some(token) =
            material.pointer("/timestampVerificationData/rfc3161Timestamps/0/signedTimestamp")
        {
            annotate(TIMESTAMP, json!({"SignedRFC3161Timestamp": token}).to_string());
        }
        Some(layer)
    }
}

/// Asserts that `accepts`, wherever it answers, accepts just the good cases. Returns how many good
/// and bad cases it answered.
fn agree(cases: &[Case], accepts: impl Fn(&Case) -> Option<bool>) -> (usize, usize) {
    let answered: Vec<_> = cases.iter().filter_map(|it| Some((it, accepts(it)?))).collect();
    let wrong = answered.iter().filter(|(case, accepted)| case.is_good() != *accepted);
    assert_eq!(Vec::from_iter(wrong.map(|(case, _)| case.name.as_str())), [""; 0]);
    let good = answered.iter().filter(|(case, _)| case.is_good()).count();
    (good, answered.len() - good)
}

#[test]
fn envelopes_as_bundles() {
    let Some(cases) = cases("envelopes_as_bundles") else { return };
    let counts = agree(&cases, |case| {
        case.bundle.get("dsseEnvelope")?;
        let bundle = evidence(Form::CosignBundle, BUNDLE, &case.bundle);
        let attested = case.signer().unwrap().attested(&bundle, &case.digest());
        let refusal = attested.clone().err().unwrap_or(Rejection::Attestation);
        assert_eq!(case.signer().unwrap().verify(&bundle, &case.digest(), now()), Err(refusal));
        Some(attested.is_ok())
    });
    assert_eq!(counts, (3, 11));
}

#[test]
fn envelopes_as_legacy_attestations() {
    let Some(cases) = cases("envelopes_as_legacy_attestations") else { return };
    let counts = agree(&cases, |case| {
        let layer = case.as_layer().filter(|it| it.form == Form::CosignLegacyAttestation)?;
        Some(case.signer().unwrap().attested(&layer, &case.digest()).is_ok())
    });
    assert_eq!(counts, (2, 6));
}

/// The artifacts are not image payloads. That is checked last, so it means that all else held.
#[test]
fn messages_as_legacy_signatures() {
    let Some(cases) = cases("messages_as_legacy_signatures") else { return };
    let counts = agree(&cases, |case| {
        let layer = case.as_layer().filter(|it| it.form == Form::CosignLegacy)?;
        let Some(signer) = case.signer() else { return Some(false) };
        let result = signer.verify(&layer, IMAGE, now());
        Some(result == Err(Rejection::Malformed("not a cosign image payload")))
    });
    assert_eq!(counts, (7, 16));
}
