//! Upstream's samples, which are kept outside the repository.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::Value;
use usher_signatures::{Form, Rejection, Signer};

use crate::{OTHER, evidence, now};

pub(crate) fn corpus(name: &str, test: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/corpora").join(name);
    if path.is_dir() {
        return Some(path);
    }
    // Not eprintln!, which the test harness would swallow.
    let _ = writeln!(std::io::stderr(), "SKIPPED {test}: ../shared/corpora/{name} is absent");
    None
}

/// The results of every signature in an OCI layout, sorted.
fn results(
    corpus: &Path,
    layout: &str,
    root: &str,
    digest: Option<&str>,
) -> Vec<Result<(), Rejection>> {
    let pem = fs::read_to_string(corpus.join(format!("config/localkeys/{root}.crt"))).unwrap();
    let signer = Signer::notation(&pem, &["*".into()]).unwrap();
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
    use Rejection::*;
    let Some(corpus) = corpus("notation", "notation_samples_give_their_recorded_results") else {
        return;
    };
    for (layout, root, expected) in [
        ("e2e", "e2e", vec![]),
        ("e2e-valid-signature", "e2e", vec![Ok(())]),
        ("e2e-valid-signature", "new_e2e", vec![Err(UntrustedCertificate)]),
        ("e2e-expired-signature", "e2e", vec![Err(Expired)]),
        ("e2e-with-expired-cert", "expired_e2e", vec![Err(CertificateExpired)]),
        ("e2e-invalid-signature", "e2e", vec![Err(Malformed("not a JWS envelope"))]),
        ("e2e-valid-multiple-signatures", "e2e", vec![Ok(()), Err(UntrustedCertificate)]),
        ("e2e-with-timestamped-signature", "e2e", vec![Err(UntrustedCertificate)]),
        ("e2e-with-invalid-timestamped-signature", "e2e", vec![Err(UntrustedCertificate)]),
    ] {
        assert_eq!(results(&corpus, layout, root, None), expected, "{layout} under {root}");
    }
    assert_eq!(results(&corpus, "e2e-valid-signature", "e2e", Some(OTHER)), [Err(OtherImage)]);
}
