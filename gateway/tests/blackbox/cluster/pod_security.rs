//! The library's two Pod Security policies, against the API server's own Pod Security admission.
//! `POD_SECURITY_SEED` and `POD_SECURITY_CREATES` try other Pods, and more.

use std::collections::BTreeMap;

use fastrand::Rng;
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::harness::{ApiServer, Installation, fixtures::*, say};

const SEED: u64 = 34;
const CREATES: usize = 1200;
const STORED: usize = 30;
const LEVELS: [&str; 2] = ["baseline", "restricted"];

fn one_of(rng: &mut Rng, choices: Value) -> Value {
    rng.choice(choices.as_array().unwrap()).unwrap().clone()
}

/// A change to a securityContext, in a field that both a Pod's and a container's have.
fn shared_setting(rng: &mut Rng) -> Value {
    let profiles = json!([null, {"type": "Unconfined"}, {"type": "RuntimeDefault"}, {"type": "Localhost", "localhostProfile": "own"}]);
    let types = json!([
        "container_t",
        "container_init_t",
        "container_kvm_t",
        "container_engine_t",
        "spc_t"
    ]);
    let se_linux =
        json!([{"type": one_of(rng, types)}, {"user": "u"}, {"role": "r"}, {"level": "s0"}]);
    let settings = json!([
        {"runAsNonRoot": one_of(rng, json!([null, true, false]))},
        {"runAsUser": one_of(rng, json!([0, 1000]))},
        {"seccompProfile": one_of(rng, profiles.clone())},
        {"appArmorProfile": one_of(rng, profiles)},
        {"seLinuxOptions": one_of(rng, se_linux)},
        {"windowsOptions": {"hostProcess": rng.bool()}},
    ]);
    one_of(rng, settings)
}

fn container_setting(rng: &mut Rng) -> Value {
    let capabilities = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID \
                        SYS_CHROOT NET_RAW SYS_ADMIN ALL chown CAP_CHOWN";
    let settings = json!([
        shared_setting(rng),
        shared_setting(rng),
        {"privileged": rng.bool(), "allowPrivilegeEscalation": null},
        {"allowPrivilegeEscalation": one_of(rng, json!([null, true]))},
        {"capabilities": {"add": [one_of(rng, capabilities.split_whitespace().collect())]}},
        {"capabilities": {"drop": one_of(rng, json!([null, ["all"], ["NET_RAW", "ALL"]]))}},
        {"procMount": one_of(rng, json!(["Default", "Unmasked"]))},
    ]);
    json!({"securityContext": one_of(rng, settings)})
}

/// A change to what only a container that is not ephemeral has.
fn lasting_setting(rng: &mut Rng) -> Value {
    let call = json!({"port": 80, "host": one_of(rng, json!(["", "example.com"]))});
    let call = one_of(rng, json!([{"httpGet": call}, {"tcpSocket": call}]));
    let port = json!({"containerPort": 80, "hostPort": one_of(rng, json!([0, 80]))});
    let settings = json!([
        {"livenessProbe": call}, {"readinessProbe": call}, {"startupProbe": call},
        {"lifecycle": {"postStart": call}}, {"lifecycle": {"preStop": call}}, {"ports": [port]}, {"ports": [port]},
    ]);
    one_of(rng, settings)
}

fn pod_setting(rng: &mut Rng) -> Value {
    let sysctls = "kernel.shm_rmid_forced kernel.msgmax kernel/shm_rmid_forced net.core.somaxconn net.ipv4.ip_local_port_range \
                   net.ipv4.ip_local_reserved_ports net.ipv4.ip_unprivileged_port_start net.ipv4.ping_group_range net.ipv4.tcp_fin_timeout \
                   net.ipv4.tcp_keepalive_intvl net.ipv4.tcp_keepalive_probes net.ipv4.tcp_keepalive_time net.ipv4.tcp_rmem \
                   net.ipv4.tcp_syncookies net.ipv4.tcp_wmem net.ipv4.tcp_notsent_lowat net.ipv4.tcp_slow_start_after_idle";
    let sysctl = |rng: &mut Rng| json!({"securityContext": {"sysctls": [{"name": one_of(rng, sysctls.split_whitespace().collect()), "value": "1"}]}});
    let claim = json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    let sources = json!([
        {}, {"hostPath": {"path": "/"}}, {"nfs": {"server": "s", "path": "/"}}, {"gitRepo": {"repository": "r"}}, {"configMap": {"name": "c"}},
        {"csi": {"driver": "d"}}, {"downwardAPI": {}}, {"ephemeral": {"volumeClaimTemplate": claim}}, {"image": {"reference": "i"}},
        {"persistentVolumeClaim": {"claimName": "c"}}, {"projected": {}}, {"secret": {"secretName": "s"}},
    ]);
    let volume = |rng: &mut Rng| json!({"volumes": [merged(json!({"name": "v"}), one_of(rng, sources.clone()))]});
    let namespace = rng.choice(["hostNetwork", "hostPID", "hostIPC"]).unwrap();
    let settings = json!([
        {"securityContext": shared_setting(rng)}, {"securityContext": shared_setting(rng)},
        sysctl(rng), sysctl(rng), volume(rng), volume(rng), {namespace: true},
    ]);
    one_of(rng, settings)
}

fn restricted_container(name: &str) -> Value {
    json!({"name": name, "image": "app:1", "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}})
}

/// A Pod that meets Restricted, but for a few random changes.
fn random_pod(rng: &mut Rng, name: &str) -> Value {
    let mut sidecar = restricted_container("side");
    sidecar["restartPolicy"] = "Always".into();
    let mut spec =
        json!({"initContainers": [sidecar], "containers": [restricted_container("app")]});
    let usual = json!({"securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}});
    let places = ["/initContainers/0", "/containers/0"];
    for place in if rng.bool() { &[""][..] } else { &places } {
        json_patch::merge(spec.pointer_mut(place).unwrap(), &usual);
    }
    let mut metadata = json!({"name": name});
    match rng.usize(..12) {
        0 => {
            let context =
                json!({"runAsNonRoot": true, "windowsOptions": {"hostProcess": rng.bool()}});
            let is_on_host = context["windowsOptions"]["hostProcess"] == true;
            spec = json!({"os": {"name": "windows"}, "hostNetwork": is_on_host, "securityContext": context, "containers": good_pod()["spec"]["containers"]});
        }
        1 => {
            let profile =
                one_of(rng, json!(["", "unconfined", "runtime/default", "localhost/own"]));
            metadata["annotations"] =
                json!({"container.apparmor.security.beta.kubernetes.io/app": profile});
        }
        2 | 3 => spec["hostUsers"] = false.into(),
        _ => {}
    }
    for _ in 0..rng.choice([0, 1, 1, 1, 2]).unwrap() {
        let place = rng.choice(places).unwrap();
        let (place, change) = match rng.usize(..7) {
            0..3 => ("", pod_setting(rng)),
            3..6 => (place, container_setting(rng)),
            _ => (place, lasting_setting(rng)),
        };
        spec.pointer_mut(place).into_iter().for_each(|it| json_patch::merge(it, &change));
    }
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

/// How often both came to each verdict, by the kind of write and the level.
type Tally = BTreeMap<(&'static str, &'static str, &'static str), usize>;

/// Sends one write to a namespace that Kubernetes guards and to one that Usher does, for each level.
async fn compare(api: &ApiServer, what: &'static str, path: &str, body: &Value, tally: &mut Tally) {
    let verdict = async |judge: &str, level: &str| {
        let path = format!("/api/v1/namespaces/{judge}-{level}/pods{path}?dryRun=All");
        let reply = if what == "create" {
            api.create(&path, body).await
        } else {
            api.patch(&path, body).await
        };
        let is_refusal = reply.text.contains("violates PodSecurity")
            || reply.text.contains("denied the request");
        assert!(
            reply.status < 500 && !reply.text.contains("resulted in error"),
            "{body}: {}",
            reply.text
        );
        (
            if reply.is_success() {
                "admitted"
            } else if is_refusal {
                "refused"
            } else {
                "invalid"
            },
            reply.text,
        )
    };
    for level in LEVELS {
        let (own, ours) = tokio::join!(verdict("kubernetes", level), verdict("usher", level));
        assert_eq!(own.0, ours.0, "{what} {path} under {level}: {body}\n{}\n{}", own.1, ours.1);
        *tally.entry((what, level, own.0)).or_default() += 1;
    }
}

#[tokio::test]
async fn the_library_agrees_with_pod_security_admission() {
    let api = need!(ApiServer::with_flags(&["--feature-gates=ImageVolume=true"]).await);
    let mut usher = need!(Installation::prepare(api, &["--scan-interval=0"]).await);
    usher.add_replicas(1).await;
    let api = &usher.api;
    let number =
        |name: &str, usual: u64| std::env::var(name).map_or(usual, |given| given.parse().unwrap());
    let mut rng = Rng::with_seed(number("POD_SECURITY_SEED", SEED));
    let stored =
        Vec::from_iter((0..STORED).map(|number| random_pod(&mut rng, &format!("p{number}"))));
    for level in LEVELS {
        for namespace in [format!("kubernetes-{level}"), format!("usher-{level}")] {
            api.create_namespace(&namespace, json!({})).await;
            let pods = format!("/api/v1/namespaces/{namespace}/pods");
            join_all(stored.iter().map(|pod| api.create(&pods, pod))).await;
        }
        let labels = json!({"pod-security.kubernetes.io/enforce": level, "pod-security.kubernetes.io/enforce-version": "v1.34"});
        api.patch(
            &format!("/api/v1/namespaces/kubernetes-{level}"),
            &json!({"metadata": {"labels": labels}}),
        )
        .await
        .ok();
        let selector = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": format!("usher-{level}")}}});
        api.enforce(&merged(
            shipped_object(&format!("pod-security-{level}")),
            json!({"spec": {"matchResources": selector}}),
        ))
        .await;
        api.until_pod_gets(
            403,
            &format!("kubernetes-{level}"),
            &merged(good_pod(), json!({"spec": {"hostPID": true}})),
        )
        .await;
    }

    let mut tally = Tally::new();
    for _ in 0..number("POD_SECURITY_CREATES", CREATES as u64) {
        compare(api, "create", "", &random_pod(&mut rng, "new"), &mut tally).await;
    }
    for pod in &stored {
        let path = format!("/{}", pod["metadata"]["name"].as_str().unwrap());
        let mut containers = pod["spec"]["containers"].clone();
        compare(
            api,
            "update",
            &path,
            &json!({"metadata": {"labels": {"a": "b"}}, "spec": {"activeDeadlineSeconds": 9}}),
            &mut tally,
        )
        .await;
        containers[0]["image"] = "app:2".into();
        compare(api, "update", &path, &json!({"spec": {"containers": containers}}), &mut tally)
            .await;
        for _ in 0..2 {
            let debug = merged(restricted_container("debug"), container_setting(&mut rng));
            let adding = json!({"spec": {"ephemeralContainers": [debug]}});
            compare(api, "ephemeral", &format!("{path}/ephemeralcontainers"), &adding, &mut tally)
                .await;
        }
    }
    for what in ["create", "update", "ephemeral"] {
        for (level, verdict) in
            LEVELS.into_iter().flat_map(|level| [(level, "admitted"), (level, "refused")])
        {
            assert!(
                tally.contains_key(&(what, level, verdict)),
                "no {what} was {verdict} under {level}"
            );
        }
    }
    let count = |verdict: &str| {
        tally.iter().filter(|((.., of), _)| *of == verdict).map(|(_, count)| count).sum::<usize>()
    };
    say(&format!(
        "Pod Security admission and the library both admitted {} writes and refused {}; {} were not valid",
        count("admitted"),
        count("refused"),
        count("invalid")
    ));
}
