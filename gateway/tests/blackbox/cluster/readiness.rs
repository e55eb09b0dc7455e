//! `Ready`, `usher status` and the metrics behind the alerts say what is not enforced, and why.

use serde_json::json;

use crate::harness::{
    Authority, BASE_ROLE, EXCEPTIONS, Installation, POLICIES, Usher, VALIDATING, assert_contains,
    expect, fixtures::*, until,
};

#[tokio::test]
async fn what_is_not_enforced_is_reported_and_harms_no_other_policy() {
    let mut usher = need!(Installation::start(1, &[]).await);
    in_turn!(
        usher,
        a_missing_parameter_is_named,
        parameters_that_usher_may_not_read_draw_a_warning,
        a_suspended_policy_is_not_ready,
        a_policy_that_is_too_wide_fails_alone,
        a_configuration_that_cannot_be_written_is_reported,
        a_tenants_object_never_stands_in_for_a_trust_root,
    );

    usher.api.enforce(&team_label()).await;
    usher.replicas[0].process.signal("TERM");
    usher.replicas[0].process.exit().await;
    let status = usher.api.until_problem("no replica is running").await;
    assert_eq!(status["policies"][0]["ready"], false);
    let suspended = usher.api.usher(&["suspend", "team-label", "--for=1h", "--reason=a"]).await;
    assert_contains(&suspended.ok().err, "no replica is running, so this lifts nothing");
}

async fn a_missing_parameter_is_named(usher: &Installation) {
    let api = &usher.api;
    api.create(OWN_MAPS, &config_map("switch", json!({"open": "yes"}))).await.ok();
    let mut optional = switched_by("switch");
    optional["paramRef"]["parameterNotFoundAction"] = "Allow".into();
    api.enforce(&policy("optional", optional)).await;
    api.enforce(&policy("required", switched_by("switch"))).await;

    api.delete(&format!("{OWN_MAPS}/switch")).await.ok();
    let missing = "there is no ConfigMap usher/switch";
    assert_contains(&usher.until_unready("required", "MissingObjects").await, missing);
    assert_contains(&api.try_pod("default", &good_pod()).await.text, missing);
    api.until_reason("optional", "Enforced").await;

    api.create(OWN_MAPS, &config_map("switch", json!({"open": "yes"}))).await.ok();
    usher.until_healthy().await;
    usher.replicas[0].until_metric("usher_policy_not_ready", |policies| policies == 0.0).await;
}

async fn parameters_that_usher_may_not_read_draw_a_warning(usher: &Installation) {
    let mut spec = switched_by("switch");
    spec["paramRef"]["namespace"] = "default".into();
    let unreadable = policy("unreadable", spec);
    // The warning is left out if the API server is slow to say.
    until("the warning", async || {
        let reply = usher.api.create(&format!("{POLICIES}?dryRun=All"), &unreadable).await;
        let warning = reply.header("warning").unwrap_or_default();
        expect(warning.contains("cannot read its ConfigMap default/switch"), warning)
    })
    .await;
    usher.api.put(POLICIES, &unreadable).await.ok();
    let message = usher.until_unready("unreadable", "MissingObjects").await;
    assert_contains(&message, "usher.dev/aggregate-to");
}

async fn a_suspended_policy_is_not_ready(usher: &Installation) {
    let api = &usher.api;
    api.enforce(&team_label()).await;
    api.usher(&["suspend", "team-label", "--for=1h", "--reason=incident"]).await.ok();
    assert_contains(
        &usher.until_unready("team-label", "Suspended").await,
        "`kubectl delete admissionexception",
    );
    let exceptions = api.get(EXCEPTIONS).await.ok();
    assert_eq!(
        exceptions["items"][0]["metadata"]["annotations"]["usher.dev/suspended-by"],
        "admin"
    );

    api.usher(&["suspend", "team-label", "--for=1s", "--reason=over"]).await.ok();
    api.until_reason("team-label", "Enforced").await;
}

async fn a_policy_that_is_too_wide_fails_alone(usher: &Installation) {
    let names = |count: usize, stem: &str| Vec::from_iter((0..count).map(|n| format!("{stem}{n}")));
    let rule = json!({"apiGroups": names(200, "service.example.com-"), "apiVersions": ["*"], "operations": ["CREATE"], "resources": names(400, "things")});
    let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validationActions": ["Audit"], "validations": requiring("true")});
    usher.api.put(POLICIES, &policy("wide", spec)).await.ok();
    assert_contains(&usher.until_unready("wide", "NotRegistered").await, "or split it");
    usher.api.enforce(&team_label()).await;
    assert_eq!(usher.api.try_pod("default", &bad_pod()).await.status, 422);
}

async fn a_configuration_that_cannot_be_written_is_reported(usher: &Installation) {
    let api = &usher.api;
    api.enforce(&team_label()).await;
    let rules = api.forbid_registration().await;
    let webhooks = api.webhooks(VALIDATING).await;
    api.put(POLICIES, &policy("later", json!({"validations": requiring("true")}))).await.ok();
    assert_contains(
        &api.until_reason("later", "NotRegistered").await.to_string(),
        "cannot write the webhook configuration usher",
    );
    usher.replicas[0].until_metric("usher_registration_failing", |failing| failing == 1.0).await;
    assert_eq!(api.webhooks(VALIDATING).await, webhooks);

    api.patch(BASE_ROLE, &rules).await.ok();
    usher.until_healthy().await;
    assert_eq!(usher.replicas[0].exported("usher_registration_failing").await, Some(0.0));
}

async fn a_tenants_object_never_stands_in_for_a_trust_root(usher: &Installation) {
    let api = &usher.api;
    api.let_usher_read("", "configmaps").await;
    let authority = Authority::new();
    api.create(CONFIG_MAPS, &config_map("roots", json!({"ca.crt": authority.pem()}))).await.ok();
    let every_map = json!({
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}, "paramRef": {"selector": {}},
        "validations": requiring("true"),
    });
    api.enforce(&policy("every-map", every_map)).await;
    let (certificate, key) = authority.issue(&[]);
    let certificate = api.files.write("tls.crt", certificate);
    let key = api.files.write("tls.key", key);
    let webhook = Usher::with_policies(
        &shipped("team-label"),
        &["--tls-cert", &certificate, "--tls-key", &key],
    )
    .await;
    let remote = json!({
        "urls": [format!("https://{}/validate", webhook.address)], "sideEffects": "None",
        "caBundleRef": {"kind": "ConfigMap", "name": "roots"},
    });
    api.put(POLICIES, &policy("remote", json!({"remote": remote}))).await.ok();
    let missing = "there is no ConfigMap usher/roots";
    assert_contains(&usher.until_unready("remote", "MissingObjects").await, missing);
    assert_contains(&api.until_pod_gets(429, "default", &good_pod()).await.text, missing);
}
