//! What a team on the cluster meets: answers on its workloads, its own exceptions, and reports.

use serde_json::{Value, json};

use super::node::until_pods;
use crate::harness::{
    ApiServer, EXCEPTIONS, Installation, POLICIES, Ran, VALIDATING, assert_contains, command,
    expect,
    fixtures::*,
    node::{install, on_a_node},
    shared, until,
};

fn exceptions(namespace: &str) -> String {
    format!("/apis/usher.dev/v1/namespaces/{namespace}/namespacedadmissionexceptions")
}

async fn until_state(api: &ApiServer, path: &str, state: &str) -> Value {
    until(state, async || {
        let status = api.get(path).await.ok()["status"].take();
        expect(status["state"] == state, &status).map(|()| status)
    })
    .await
}

#[tokio::test]
async fn with_usher_hung_or_down_only_a_new_template_under_enforce_is_held_up() {
    let mut usher = need!(Installation::start(1, &[]).await);
    let api = &usher.api;
    api.create_namespace("strict", json!({"strict": "yes"})).await;
    api.create(&deployments("strict"), &deployment("old")).await.ok();
    let enforced = |name: &str, selectors: Value| {
        merged(
            team_label(),
            json!({"metadata": {"name": name}, "spec": {"workloads": "Enforce", "matchResources": selectors}}),
        )
    };
    api.enforce(&team_label()).await;
    api.enforce(&enforced(
        "strict",
        json!({"namespaceSelector": {"matchLabels": {"strict": "yes"}}}),
    ))
    .await;
    api.enforce(&enforced(
        "selective",
        json!({"objectSelector": {"matchLabels": {"app": "chosen"}}}),
    ))
    .await;
    let warned = api.until_gets(201, &deployments("default"), &deployment("web")).await;
    assert_contains(warned.header("warning").unwrap(), "would be refused by team-label");
    assert_contains(
        &api.until_gets(422, &deployments("strict"), &deployment("web")).await.text,
        "refused by strict",
    );
    assert_contains(
        &api.until_gets(422, &deployments("default"), &deployment("chosen")).await.text,
        "refused by selective",
    );

    api.delete(&format!("{POLICIES}/selective")).await.ok();
    until("one webhook that warns and one that enforces", async || {
        let webhooks = api.webhooks(VALIDATING).await.into_iter();
        let for_templates =
            webhooks.filter(|it| it["clientConfig"].to_string().contains("/workloads/"));
        let found = Value::from_iter(
            for_templates.map(|it| json!([it["failurePolicy"], it["timeoutSeconds"]])),
        );
        expect(found == json!([["Fail", 30], ["Ignore", 2]]), found)
    })
    .await;
    let old = format!("{}/old", deployments("strict"));
    usher.replicas[0].process.signal("STOP");
    api.create(&deployments("default"), &deployment("while-hung")).await.ok();
    api.patch(&old, &json!({"spec": {"replicas": 1}})).await.ok();
    usher.take_replica(0);
    let api = &usher.api;
    api.until_gets(500, &deployments("strict"), &deployment("web")).await;
    api.create(&deployments("default"), &deployment("chosen")).await.ok();
    api.patch(&old, &json!({"spec": {"replicas": 0}})).await.ok();
    api.delete(&old).await.ok();
}

#[tokio::test]
async fn the_scan_reports_workloads_once_and_check_exits_as_before() {
    let definitions = need!(shared("corpora/openreports/config/crd"));
    let usher = need!(Installation::start(1, &["--scan-interval=500ms"]).await);
    let api = &usher.api;
    api.kubectl(&["apply", "--server-side", "-f", definitions.to_str().unwrap()], "").await.ok();
    let owned_by = |kind: &str, name: &str| json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "1", "controller": true}]);
    let child = json!({"kind": "ReplicaSet", "metadata": {"name": "web-abc", "ownerReferences": owned_by("Deployment", "web")}});
    let pod = json!({"metadata": {"labels": {"pod-template-hash": "abc"}, "ownerReferences": owned_by("ReplicaSet", "web-abc")}});
    api.apply(&documents([
        deployment("web"),
        merged(deployment("web"), child),
        cron_job("weekly"),
    ]))
    .await;
    let policy = merged(
        two_labels(),
        json!({"spec": {"severity": "low", "validations": [two_labels()["spec"]["validations"][0]]}}),
    );
    let check = async |workloads: &str| {
        let path = api.files.write(
            "policy.json",
            merged(policy.clone(), json!({"spec": {"workloads": workloads}})).to_string(),
        );
        api.usher(&["check", "--cluster", "--policies", &path]).await
    };
    let warned = check("Warn").await.ok();
    assert_contains(
        &warned.out,
        "warn  labels: no team [has-team] (in the Pod of spec.jobTemplate.spec.template)",
    );
    assert_contains(&warned.out, "2 objects: 2 admitted");
    assert_eq!([check("Enforce").await.code, check("Ignore").await.code], [1, 0]);

    api.create("/api/v1/namespaces/default/pods", &merged(bad_pod(), pod)).await.ok();
    api.enforce(&policy).await;
    let result = |kind: &str, name: &str, via: Value, workload: Value| {
        json!([kind, name, "has-team", "low", via, workload])
    };
    let expected = json!([
        result("Pod", "bad", Value::Null, json!("Deployment/web")),
        result("Deployment", "web", json!("spec.template"), Value::Null),
        result("CronJob", "weekly", json!("spec.jobTemplate.spec.template"), Value::Null),
    ]);
    until("the report", async || {
        let report =
            api.get("/apis/openreports.io/v1alpha1/namespaces/default/reports/usher").await.json();
        let found =
            Value::from_iter(report["results"].as_array().into_iter().flatten().map(|it| {
                let (object, properties) = (&it["resources"][0], &it["properties"]);
                json!([
                    object["kind"],
                    object["name"],
                    it["rule"],
                    it["severity"],
                    properties["via"],
                    properties["workload"]
                ])
            }));
        expect(found == expected, found)
    })
    .await;
    assert_eq!(api.until_scanned("labels").await["status"]["scan"]["violations"], 3);
}

#[tokio::test]
async fn a_namespaced_exception_is_checked_bounded_and_tells_its_state() {
    let mut usher = need!(Installation::prepare(need!(ApiServer::start().await), &[]).await);
    usher.replicas.push(usher.launch(command(), &["--role=gateway"]).await);
    usher.balancer.send_to(&usher.replicas);
    let worker = usher.launch(command(), &["--role=worker"]).await;
    let api = &usher.api;
    api.create_namespace("shop", json!({})).await;
    let conditional = json!({"matchConditions": [{"name": "may-fail", "expression": "object.spec.containers[0].name != 'x'"}]});
    api.enforce(&merged(two_labels(), json!({"spec": conditional}))).await;
    api.enforce(&merged(team_label(), json!({"spec": {"validationActions": ["Audit"]}}))).await;
    let registered = api.webhooks(VALIDATING).await;
    let for_namespaces = rules(&["UPDATE"], &["namespaces"]);
    for (spec, cause) in [
        (json!({"policyNames": ["lables"]}), r#"there is no policy \"lables\"; did you mean"#),
        (json!({"policyNames": ["team-label"]}), "allows no namespaced exceptions"),
        (json!({"expiresAt": in_hours(25)}), "lets an exception last 24h from its creation"),
        (json!({"validationNames": ["has-taem"]}), r#"did you mean \"has-team\""#),
        (json!({"matchResources": for_namespaces}), "namespaces are cluster-scoped"),
        (json!({"includePod": true}), "includePods"),
    ] {
        let refused = api.create(&exceptions("shop"), &team_exception("shop", "e", spec)).await;
        assert_eq!(refused.status, 422, "{cause}");
        assert_contains(&refused.text, cause);
    }

    let own = format!("{}/own", exceptions("shop"));
    api.create(
        &exceptions("shop"),
        &team_exception("shop", "own", json!({"validationNames": ["has-tier"]})),
    )
    .await
    .ok();
    api.until_pod_gets(201, "shop", &good_pod()).await;
    assert_contains(&api.until_pod_gets(422, "shop", &bad_pod()).await.text, "no team");
    assert_contains(&api.until_pod_gets(422, "default", &good_pod()).await.text, "no tier");
    assert!(worker.metric("usher_policy_duration_seconds_count").await > 0.0);
    until_state(api, &own, "InForce").await;
    assert_eq!(api.patch(&own, &json!({"spec": {"expiresAt": in_hours(25)}})).await.status, 422);
    assert_contains(&api.usher(&["status"]).await.out, "shop/own  InForce until");

    for number in 1..32 {
        let unused = json!({"matchResources": {"objectSelector": {"matchLabels": {"a": "b"}}}});
        api.create(&exceptions("shop"), &team_exception("shop", &format!("x{number}"), unused))
            .await
            .ok();
    }
    let one_more =
        api.until_gets(422, &exceptions("shop"), &team_exception("shop", "more", json!({}))).await;
    assert_contains(&one_more.text, "already has 32 exceptions");
    assert_eq!(api.webhooks(VALIDATING).await, registered);

    // A policy that allows less cuts short what is stored.
    let allowing = async |allowed: Value| {
        api.patch(
            &format!("{POLICIES}/labels"),
            &json!({"spec": {"namespacedExceptions": allowed}}),
        )
        .await
        .ok();
    };
    allowing(json!({"maxDuration": "1s"})).await;
    until_state(api, &own, "Expired").await;
    api.until_pod_gets(422, "shop", &good_pod()).await;
    allowing(Value::Null).await;
    assert_eq!(
        until_state(api, &own, "NotInForce").await["message"],
        "the policy labels allows no namespaced exceptions"
    );
    let series = r#"usher_exceptions{scope="namespace",state="NotInForce"}"#;
    usher.replicas[0].until_metric(series, |count| count == 32.0).await;

    let with_namespace = within(
        "shop",
        exception_to("labels", json!({"objectSelector": {"matchLabels": {"a": "b"}}})),
    );
    let applied = api.kubectl(&["apply", "-f", "-"], &with_namespace.to_string()).await.ok();
    assert_contains(&applied.err, "holds in every namespace");
    until_state(api, &format!("{EXCEPTIONS}/spared"), "InForce").await;
}

/// Applies objects as `dev`, who has the role `admin` in the namespace `shop`.
async fn apply_as_dev(api: &ApiServer, flags: &[&str], objects: &[Value]) -> Ran {
    let args = [&["--as=dev", "-n", "shop", "apply", "-f", "-"], flags].concat();
    api.kubectl(&args, &documents(objects.to_vec())).await
}

#[tokio::test]
async fn a_namespaces_admin_is_answered_at_apply_and_lifts_one_check() {
    let Some(api) = on_a_node().await else { return };
    let settings = "replicas=1,autoscaling.enabled=false,podLabels.release=one,events.enabled=true,policies.container-defaults=Deny,\
                    policies.pod-security-restricted.action=Deny,policies.pod-security-restricted.namespacedExceptions.maxDuration=720h";
    install(&format!("{settings},policies.no-latest=Audit")).await;
    until_pods(&api, 1, "one").await;
    for name in ["container-defaults", "no-latest", "pod-security-restricted"] {
        until(name, async || {
            expect(api.get(&format!("{POLICIES}/{name}")).await.is_success(), "absent")
        })
        .await;
        api.until_reason(name, "Enforced").await;
    }
    for namespace in ["shop", "other"] {
        api.create_namespace(namespace, json!({})).await;
    }
    api.kubectl(
        &["-n", "shop", "create", "rolebinding", "dev", "--clusterrole=admin", "--user=dev"],
        "",
    )
    .await
    .ok();
    let can = async |question: &str| {
        let args =
            Vec::from_iter(["--as=dev", "auth", "can-i"].into_iter().chain(question.split(' ')));
        api.kubectl(&args, "").await.code == 0
    };
    until("the roles to be aggregated", async || {
        expect(can("list namespacedadmissionexceptions -n shop").await, "no")
    })
    .await;
    for question in [
        "list namespacedadmissionexceptions -n other",
        "create namespacedadmissionexceptions -n shop",
        "list admissionpolicies",
    ] {
        assert!(!can(question).await, "{question}");
    }

    // The seccomp profile and allowPrivilegeEscalation are left to container-defaults.
    let container = json!({"name": "app", "image": "localhost/busybox:1", "imagePullPolicy": "Never", "securityContext": {"runAsNonRoot": true, "capabilities": {"drop": ["ALL"]}}});
    let template = |more: Value| json!({"spec": {"template": {"spec": merged(json!({"containers": [container]}), more)}}});
    let repaired = merged(deployment("repaired"), template(json!({})));
    let agent = merged(deployment("agent"), template(json!({"hostPID": true})));
    let weekly = merged(
        cron_job("weekly"),
        json!({"spec": {"jobTemplate": template(json!({"hostIPC": true}))}}),
    );
    let of_agent = "the Pod of spec.template would be refused by pod-security-restricted: remove spec.hostPID [host-pid]";
    let of_weekly = "the Pod of spec.jobTemplate.spec.template would be refused by pod-security-restricted: remove spec.hostIPC";
    let dry_run = ["--dry-run=server"];
    let bad = [agent.clone(), weekly];
    until("the warnings", async || {
        let ran = apply_as_dev(&api, &dry_run, &bad).await;
        expect(ran.code == 0 && ran.err.contains(of_agent) && ran.err.contains(of_weekly), ran.err)
    })
    .await;
    assert_eq!(apply_as_dev(&api, &[], &[repaired]).await.ok().err, "");
    apply_as_dev(&api, &[], &bad[..1]).await.ok();
    let until_has_pods = async |app: &str| {
        until("its Pods", async || {
            let pods = api
                .get(&format!("/api/v1/namespaces/shop/pods?labelSelector=app%3D{app}"))
                .await
                .ok();
            expect(pods["items"].as_array().unwrap().len() == 2, pods)
        })
        .await
    };
    until_has_pods("repaired").await;
    until("one Event that counts the refusals", async || {
        let described = api
            .kubectl(&["--as=dev", "-n", "shop", "describe", "deployment", "agent"], "")
            .await
            .ok()
            .out;
        let events =
            api.get("/api/v1/namespaces/shop/events?fieldSelector=reason%3DPodRefused").await.ok();
        assert!(events["items"].as_array().unwrap().len() <= 1, "{events}");
        expect(
            described.contains("A Pod was refused by pod-security-restricted")
                && events["items"][0]["count"].as_u64() > Some(1),
            events,
        )
    })
    .await;

    install(&format!("{settings},policies.pod-security-restricted.workloads=Enforce,rbac.adminsWriteExceptions=true")).await;
    let restarted = merged(
        agent.clone(),
        json!({"spec": {"template": {"metadata": {"annotations": {"again": "yes"}}}}}),
    );
    let bad = [restarted.clone(), bad[1].clone()];
    until("the refusals", async || {
        let ran = apply_as_dev(&api, &dry_run, &bad).await;
        expect(
            ran.out.is_empty() && ran.err.contains(of_agent) && ran.err.contains(of_weekly),
            ran.err,
        )
    })
    .await;
    until("no-latest to go", async || {
        expect(api.get(&format!("{POLICIES}/no-latest")).await.status == 404, "there")
    })
    .await;

    let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["*"], "resources": ["deployments"], "resourceNames": ["agent"]});
    let spec = json!({"policyNames": ["pod-security-restricted"], "validationNames": ["host-pid"], "includePods": true, "matchResources": {"resourceRules": [rule]}});
    for objects in [[team_exception("shop", "agent", spec)], [restarted.clone()]] {
        until("it to be taken", async || {
            let ran = apply_as_dev(&api, &[], &objects).await;
            expect(ran.code == 0, ran.err)
        })
        .await;
    }
    api.kubectl(
        &[
            "-n",
            "shop",
            "patch",
            "deployment",
            "agent",
            "-p",
            r#"{"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}}"#,
        ],
        "",
    )
    .await
    .ok();
    until_has_pods("agent").await;
    let more = merged(restarted, template(json!({"hostPID": true, "hostIPC": true})));
    let refused = apply_as_dev(&api, &dry_run, &[more]).await;
    assert!(
        refused.err.contains("[host-ipc]") && !refused.err.contains("[host-pid]"),
        "{}",
        refused.err
    );
    assert_contains(&api.until_gets(422, &deployments("other"), &agent).await.text, "[host-pid]");
}
