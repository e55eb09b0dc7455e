//! The names and records that two releases share while they run side by side. The expected values
//! come from the release 670d052, and are never edited.

use serde_json::json;

use crate::{
    cluster::{Installation, members::MemberInfo, secret::Certificates},
    peers::ring::score,
    pki::Identity,
};

#[test]
fn keys_keep_their_owners() {
    let pairs = [("usher-0a1b2c", "gpu-pool"), ("usher-0a1b2d", "example.com/app:1"), ("", "é")];
    assert_eq!(
        pairs.map(|(worker, key)| score(worker, key)),
        [12001451995550308672, 11076109323468931075, 8725245518498684589]
    );
}

#[test]
fn a_replicas_lease_opens_whole() {
    let stored = json!({
        "version": "0.1.0", "role": "gateway", "peer": "10.0.0.1:7443", "draining": true,
        "policies": 70, "uncompiled": ["broken"], "certificates": "0a1b", "managed": true,
        "authority": "PEM", "expiry": "2027-03-31T00:00:00Z",
        "report": {"registered": true, "problems": {"scan": "failed"}},
    });
    let lease = json!({"metadata": {"annotations": {"usher.dev/replica": stored.to_string()}}});
    let record = MemberInfo::of(&lease).unwrap();
    assert!(record.is_serving());
    assert_eq!(json!(record), stored);
}

#[test]
fn the_certificate_secret_keeps_its_keys_and_its_fingerprint() {
    let identity =
        |name: &str| Identity { chain: format!("{name} chain"), key: format!("{name} key") };
    let certificates = Certificates {
        trusted: "roots".into(),
        signer: identity("ca"),
        leaf: Some(identity("leaf")),
    };
    let data = json!({
        "ca.crt": "cm9vdHM=", "signer.crt": "Y2EgY2hhaW4=", "signer.key": "Y2Ega2V5",
        "tls.crt": "bGVhZiBjaGFpbg==", "tls.key": "bGVhZiBrZXk=",
    });
    assert_eq!(
        (certificates.data(), certificates.fingerprint().as_str()),
        (data, "f5f02809cd24f8bb")
    );
}

#[test]
fn an_installations_objects_keep_their_names() {
    let installation = Installation { namespace: "system".into(), name: "gate".into(), dev: false };
    let names = [
        installation.leader_lease(),
        installation.unregistered_mark(),
        installation.ledger_mark("gpu-pool"),
        installation.secret(),
    ];
    assert_eq!(
        names,
        ["gate-leader", "gate-unregistered", "gate-ledger-0259445ba4c55f0a", "gate-certificates"]
    );
    let labels = json!({"usher.dev/installation": "gate", "usher.dev/namespace": "system"});
    assert_eq!(installation.labels(), labels);
}
