//! Refreshing a trusted root from a TUF repository on loopback.

use rcgen::{KeyPair, SigningKey};

use super::{forms::*, mock::*, *};
use crate::{
    check::check,
    harness::{Installation, POLICIES, assert_contains, expect, shared, until},
};

/// The bytes that TUF signs: JSON with sorted keys, in which a line break is not escaped.
fn canonical(value: &Value) -> String {
    match value {
        Value::Object(fields) => {
            let mut fields =
                Vec::from_iter(fields.iter().map(|(key, it)| format!("{key:?}:{}", canonical(it))));
            fields.sort();
            format!("{{{}}}", fields.join(","))
        }
        other => other.to_string().replace("\\n", "\n"),
    }
}

fn metadata(key: &KeyPair, role: &str, version: u64, more: Value) -> String {
    let signed = json!({"_type": role, "spec_version": "1.0.31", "version": version, "expires": "2999-01-01T00:00:00Z"});
    let signed = merged(signed, more);
    let signature = hex_of(&key.sign(canonical(&signed).as_bytes()).unwrap());
    json!({"signed": signed, "signatures": [{"keyid": "k", "sig": signature}]}).to_string()
}

fn first_root(key: &KeyPair) -> String {
    let role = json!({"keyids": ["k"], "threshold": 1});
    let public = json!({"keytype": "ecdsa", "scheme": "ecdsa-sha2-nistp384", "keyval": {"public": key.public_key_pem()}});
    let roles = json!({"root": role, "timestamp": role, "snapshot": role, "targets": role});
    metadata(
        key,
        "root",
        1,
        json!({"consistent_snapshot": false, "keys": {"k": public}, "roles": roles}),
    )
}

fn publish(mirror: &Mock, key: &KeyPair, version: u64, root: &Value) {
    let root = root.to_string();
    let target =
        json!({"length": root.len(), "hashes": {"sha256": digest_of(root.as_bytes())[7..]}});
    let files = [
        (
            "/targets.json",
            metadata(key, "targets", version, json!({"targets": {"trusted_root.json": target}})),
        ),
        (
            "/snapshot.json",
            metadata(
                key,
                "snapshot",
                version,
                json!({"meta": {"targets.json": {"version": version}}}),
            ),
        ),
        (
            "/timestamp.json",
            metadata(
                key,
                "timestamp",
                version,
                json!({"meta": {"snapshot.json": {"version": version}}}),
            ),
        ),
        ("/targets/trusted_root.json", root),
    ];
    mirror.state.lock().store.extend(files.map(|(path, text)| (path.to_owned(), text.into())));
}

struct Setting {
    registry: Mock,
    mirror: Mock,
    image: String,
    policy: Value,
    /// The public root, and one whose only certificate authority has been retired.
    roots: [Value; 2],
}

impl Setting {
    async fn new() -> Result<Self, String> {
        let (registry, mirror) = (Mock::start().await, Mock::start().await);
        let image = with_keyless_sample(&registry)?;
        let public =
            std::fs::read(shared("corpora/cosign-keyless")?.join("trusted_root.json")).unwrap();
        let public: Value = serde_json::from_slice(&public).unwrap();
        let mut retired = public.clone();
        retired["certificateAuthorities"].as_array_mut().unwrap().truncate(1);
        let tuf = json!({"mirror": mirror.stub.url(""), "root": first_root(&mirror.key), "interval": "1s"});
        let policy = keyless(&registry, json!({"issuer": GITHUB, "subject": RELEASE, "tuf": tuf}));
        Ok(Self { registry, mirror, image, policy, roots: [public, retired] })
    }

    async fn until_said(&self, replicas: &[Usher], part: &str) {
        for replica in replicas {
            until(part, async || {
                let said = verdict(replica, &self.image).await;
                expect(said.contains(part), said)
            })
            .await;
        }
    }
}

#[tokio::test]
async fn the_leader_refreshes_a_root_for_all_and_a_failure_keeps_the_last() {
    let setting = need!(Setting::new().await);
    let Setting { mirror, roots: [public, retired], .. } = &setting;
    let mut usher = need!(Installation::start(2, &[]).await);
    usher.api.put(POLICIES, &setting.policy).await.ok();
    assert_contains(
        &usher.until_unready("signed", "MissingObjects").await,
        "no trusted root has been fetched",
    );
    setting.until_said(&usher.replicas, "no trusted root has been fetched").await;
    publish(mirror, &mirror.key, 1, retired);
    usher.api.until_reason("signed", "Enforced").await;
    setting.until_said(&usher.replicas, "certificate").await;
    publish(mirror, &mirror.key, 2, public);
    setting.until_said(&usher.replicas, "admitted").await;
    usher.until_healthy().await;

    // A new leader knows the version too.
    let leader = usher.leader().await;
    publish(mirror, &mirror.key, 1, retired);
    drop(usher.take_replica(leader));
    usher.replicas[0].until_metric("usher_trusted_roots_failing", |count| count == 1.0).await;
    usher.api.until_problem("it has gone back to an earlier version").await;
    publish(mirror, &KeyPair::generate().unwrap(), 3, retired);
    usher.api.until_problem("signature threshold not met").await;
    mirror.on("/", || status(500));
    usher.api.until_problem("it answered HTTP 500").await;
    usher.add_replicas(1).await;
    let admin = &usher.replicas[1].admin;
    until("the new replica", async || {
        expect(admin.get("/readyz").await.unwrap().is_success(), "unready")
    })
    .await;
    setting.until_said(&usher.replicas, "admitted").await;
}

#[tokio::test]
async fn without_a_cluster_a_process_refreshes_its_own() {
    let setting = need!(Setting::new().await);
    let Setting { registry, mirror, image, policy, roots: [public, retired] } = &setting;
    let checked =
        async |flags| check(policy.to_string(), pod_of(image).to_string(), flags).await.code;
    assert_eq!((checked(&[]).await, mirror.calls(&[]), registry.calls(&[])), (3, 0, 0));
    let usher = [serving([policy.clone()]).await];
    for (version, root, said, code) in [(1, public, "admitted", 0), (2, retired, "certificate", 1)]
    {
        publish(mirror, &mirror.key, version, root);
        setting.until_said(&usher, said).await;
        assert_eq!(checked(&["--verify-images"]).await, code);
    }
}
