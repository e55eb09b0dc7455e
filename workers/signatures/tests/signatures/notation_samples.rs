//! Envelopes from the tests of notation and notation-go.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use coset::{CoseSign1, Label, TaggedCborSerializable};
use serde_json::Value;
use sigstore_verify::types::DerCertificate;
use usher_signatures::Rejection::{self, *};
use usher_signatures::{Evidence, Form, NotationTrust, Signer, Unsupported};

use crate::samples::corpus;
use crate::{COSE, JWS, OTHER, binary_evidence, evidence, now, year};

const MONITOR: &str = "sha256:60043cf45eaebc4c0867fea485a039b598f52fd09fd5b07b0b2d2f88fad9d74e";
pub(crate) const ALPINE: &str =
    "sha256:c0669ef34cdc14332c0f1ab0c2c01acb91d96014b172f1a76f3a39e63d1f0bda";

/// The results of every signature in an OCI layout, sorted.
fn results(
    corpus: &Path,
    layout: &str,
    root: &str,
    digest: Option<&str>,
) -> Vec<Result<(), Rejection>> {
    let pem = fs::read_to_string(corpus.join(format!("config/localkeys/{root}.crt"))).unwrap();
    let signer = for_anyone(NotationTrust { certificates: Some(&pem), ..Default::default() });
    let blobs = corpus.join("registry/oci_layout").join(layout).join("blobs");
    let mut results: Vec<_> = (fs::read_dir(blobs.join("sha256")).unwrap())
        .filter_map(|file| {
            serde_json::from_slice::<Value>(&fs::read(file.unwrap().path()).unwrap()).ok()
        })
        .filter(|manifest| {
            manifest["config"]["mediaType"] == "application/vnd.cncf.notary.signature"
        })
        .map(|manifest| {
            let layer = |field: &str| manifest["layers"][0][field].as_str().unwrap();
            let content =
                fs::read_to_string(blobs.join(layer("digest").replace(':', "/"))).unwrap();
            let digest = digest.or(manifest["subject"]["digest"].as_str()).unwrap();
            signer
                .verify(&evidence(Form::Notation, layer("mediaType"), content), digest, now())
                .map(drop)
        })
        .collect();
    results.sort();
    results
}

#[test]
fn notation_samples_give_their_recorded_results() {
    let Some(corpus) = corpus("notation", "notation_samples_give_their_recorded_results") else {
        return;
    };
    for (layout, root, expected) in [
        ("e2e", "e2e", vec![]),
        ("e2e-valid-signature", "e2e", vec![Ok(())]),
        ("e2e-valid-signature", "new_e2e", vec![Err(UntrustedCertificate)]),
        ("e2e-expired-signature", "e2e", vec![Err(Expired)]),
        ("e2e-with-expired-cert", "expired_e2e", vec![Err(CertificateExpired)]),
        ("e2e-invalid-signature", "e2e", vec![Err(Malformed("not a JWS or COSE envelope"))]),
        ("e2e-valid-multiple-signatures", "e2e", vec![Ok(()), Err(UntrustedCertificate)]),
        ("e2e-with-timestamped-signature", "e2e", vec![Err(UntrustedCertificate)]),
        ("e2e-with-invalid-timestamped-signature", "e2e", vec![Err(UntrustedCertificate)]),
    ] {
        assert_eq!(results(&corpus, layout, root, None), expected, "{layout} under {root}");
    }
    assert_eq!(results(&corpus, "e2e-valid-signature", "e2e", Some(OTHER)), [Err(OtherImage)]);
}

fn for_anyone(trust: NotationTrust<'_>) -> Signer {
    Signer::notation(&NotationTrust { identities: &["*".into()], ..trust }).unwrap()
}

fn pem(der: &[u8]) -> String {
    DerCertificate::from_bytes(der).to_pem()
}

/// A `.sig` sample, and a signer that trusts its self-signed certificate.
pub(crate) fn timestamped(
    corpus: &Path,
    name: &str,
    trusts_authority: bool,
    requires_timestamp: bool,
) -> (Signer, Evidence) {
    let content = fs::read(corpus.join(format!("{name}.sig"))).unwrap();
    let (media_type, certificate) = match CoseSign1::from_tagged_slice(&content) {
        Ok(cose) => {
            let (_, chain) =
                cose.unprotected.rest.iter().find(|it| it.0 == Label::Int(33)).unwrap();
            (COSE, chain.as_array().unwrap()[0].as_bytes().unwrap().clone())
        }
        Err(_) => {
            let jws: Value = serde_json::from_slice(&content).unwrap();
            (JWS, BASE64_STANDARD.decode(jws["header"]["x5c"][0].as_str().unwrap()).unwrap())
        }
    };
    let authority = pem(&fs::read(corpus.join("globalsignRoot.cer")).unwrap());
    let signer = for_anyone(NotationTrust {
        certificates: Some(&pem(&certificate)),
        timestamp_authorities: trusts_authority.then_some(&authority),
        requires_timestamp,
        ..Default::default()
    });
    (signer, binary_evidence(Form::Notation, media_type, content))
}

#[test]
fn each_scheme_needs_its_own_roots() {
    let Some(corpus) = corpus("notation-go", "each_scheme_needs_its_own_roots") else { return };
    let root = fs::read_to_string(corpus.join("NotationTestRoot.pem")).unwrap();
    let ca = for_anyone(NotationTrust { certificates: Some(&root), ..Default::default() });
    let authority =
        for_anyone(NotationTrust { signing_authorities: Some(&root), ..Default::default() });
    for (name, signer, expected) in [
        ("ca_valid", &ca, Ok(())),
        ("ca_valid", &authority, Err(UntrustedCertificate)),
        ("ca_expired", &ca, Err(Expired)),
        ("ca_invalid", &ca, Err(Malformed("not a JWS envelope"))),
        ("ca_plugin", &ca, Err(Unsupported::CriticalHeader.into())),
        ("sa_valid", &authority, Ok(())),
        ("sa_valid", &ca, Err(NoSigningAuthority)),
        ("sa_expired", &authority, Err(Expired)),
    ] {
        let content = fs::read_to_string(corpus.join(format!("{name}_sig_env.json"))).unwrap();
        let result = signer.verify(&evidence(Form::Notation, JWS, content), MONITOR, now());
        assert_eq!(result.map(drop), expected, "{name}");
    }
}

#[test]
fn real_timestamps_give_their_recorded_results() {
    let test = "real_timestamps_give_their_recorded_results";
    let Some(corpus) = corpus("notation-go", test) else { return };
    // A success says whether the result expires.
    for (name, without_authority, after_expiry, always) in [
        ("jwsWithTimestamp", Ok(true), Ok(false), Ok(false)),
        ("coseWithTimestamp", Ok(true), Ok(false), Ok(false)),
        ("jwsExpiredWithTimestamp", Err(CertificateExpiredWithTimestamp), Ok(false), Ok(false)),
        ("coseExpiredWithTimestamp", Err(CertificateExpiredWithTimestamp), Ok(false), Ok(false)),
        ("withoutTimestamp", Ok(true), Ok(true), Err(NoTimestamp)),
        (
            "timestampBeforeNotBefore",
            Err(CertificateNotYetValid),
            Err(CertificateNotYetValid),
            Err(SignedOutsideValidity),
        ),
        (
            "timestampAfterNotAfter",
            Err(CertificateExpiredWithTimestamp),
            Err(SignedOutsideValidity),
            Err(SignedOutsideValidity),
        ),
    ] {
        let verify = |trusts_authority, requires_timestamp| {
            let (signer, evidence) =
                timestamped(&corpus, name, trusts_authority, requires_timestamp);
            signer.verify(&evidence, ALPINE, now()).map(|expiry| expiry.is_some())
        };
        assert_eq!(verify(false, false), without_authority, "{name}");
        assert_eq!(verify(true, false), after_expiry, "{name}");
        assert_eq!(verify(true, true), always, "{name}");
    }
    let (signer, evidence) = timestamped(&corpus, "jwsWithTimestamp", true, false);
    assert_eq!(signer.verify(&evidence, ALPINE, year(2100)), Ok(None));
}
