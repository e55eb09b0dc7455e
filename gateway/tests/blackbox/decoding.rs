//! What `usher check` makes of manifests, parameters and mutations, where an API server's answer is
//! easily missed. Each expectation is what kube-apiserver 1.34 does with the same policy.

use serde_json::{Value, json};

use crate::{
    check::{check, outcomes},
    harness::{Usher, assert_contains, fixtures::*},
};

const RACKS: &str = include_str!("cases/racks.yaml");

async fn outcome(policies: impl IntoIterator<Item = Value>, object: &Value) -> Value {
    outcomes(RACKS.to_owned() + &documents(policies), object.to_string()).await.remove(0)
}

fn mutator(name: &str, mutations: Value) -> Value {
    policy(
        name,
        json!({"matchConstraints": creating("*", &["pods", "racks", "jobs"]), "mutations": mutations}),
    )
}

fn validator(expression: &str) -> Value {
    policy(
        "required",
        json!({"matchConstraints": creating("*", &["*"]), "validations": requiring(expression)}),
    )
}

fn pod_with(spec: Value) -> Value {
    let mut pod = manifest(
        "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: main, image: 'shop:1'}]}}",
    );
    json_patch::merge(&mut pod["spec"], &spec);
    pod
}

fn refusal(outcome: &Value) -> &str {
    assert_eq!(outcome["allowed"], false, "{outcome}");
    outcome["violations"][0]["message"].as_str().unwrap()
}

const SET_LIMITS: &str = "Object{spec: Object.spec{containers: [Object.spec.containers{name: 'main', resources: Object.spec.containers.resources{limits: #}}]}}";

#[tokio::test]
async fn defaults_are_filled_in_unless_that_is_switched_off() {
    let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}, "spec": {"paused": false}});
    let policy = validator("has(object.spec.replicas) && !has(object.spec.paused)").to_string();
    let only_deployments = policy.replace(r#""resources":["*"]"#, r#""resources":["deployments"]"#);
    check(&only_deployments, deployment.to_string(), &[]).await.ok();
    assert_eq!(check(&only_deployments, deployment.to_string(), &["--no-defaults"]).await.code, 1);
}

#[tokio::test]
async fn a_mutation_sees_the_last_ones_result_decoded_again_in_serve_too() {
    let note = "Object{metadata: Object.metadata{annotations: {'seen': object.spec.containers[0].resources.requests.cpu + ' ' + object.spec.containers[1].imagePullPolicy}}}";
    let sidecar =
        "[JSONPatch{op: 'add', path: '/spec/containers/-', value: {'name': 'b', 'image': 'log'}}]";
    let policies = [
        mutator("a", configuring(&SET_LIMITS.replace('#', "{'cpu': 0.5}"))),
        mutator("b", patching(sidecar)),
        mutator("c", configuring(note)),
    ];
    let seen =
        json!({"op": "add", "path": "/metadata/annotations", "value": {"seen": "500m Always"}});
    assert_eq!(outcome(policies.clone(), &pod_with(json!({}))).await["patch"][0], seen);

    let usher = Usher::with_policies(&documents(policies), &[]).await;
    let answer = usher.ask("/mutate", &creation(pod_with(json!({})))).await;
    let patch = base64::Engine::decode(
        &base64::prelude::BASE64_STANDARD,
        answer["patch"].as_str().unwrap(),
    );
    assert_eq!(serde_json::from_slice::<Value>(&patch.unwrap()).unwrap()[0], seen);
    assert_eq!(answer["auditAnnotations"]["mutated-by"], r#"["a","b","c"]"#);
    assert_eq!(usher.until_logged("decision").await["result"], "mutated");
}

#[tokio::test]
async fn the_patch_applies_to_the_manifest_as_it_stands() {
    let append = |list: &str, item: &str| {
        format!("JSONPatch{{op: 'add', path: '/spec/{list}/-', value: {item}}}")
    };
    let operations = [
        append("volumes", "{'name': 'logs'}"),
        append("tolerations", "{'key': 'own'}"),
        "JSONPatch{op: 'add', path: '/spec/securityContext/runAsUser', value: 7}".into(),
        "JSONPatch{op: 'replace', path: '/spec/dnsPolicy', value: 'None'}".into(),
        "JSONPatch{op: 'add', path: '/spec/containers/0', value: {'name': 'first', 'image': 'log'}}".into(),
    ];
    let mut pod = pod_with(json!({"hostPID": false, "volumes": [{"name": "data"}]}));
    let outcome =
        outcome([mutator("a", patching(&format!("[{}]", operations.join(", "))))], &pod).await;
    json_patch::patch(
        &mut pod,
        &serde_json::from_value::<json_patch::Patch>(outcome["patch"].clone()).unwrap(),
    )
    .unwrap();
    let expected = json!({
        "hostPID": false, "volumes": [{"name": "data"}, {"name": "logs"}], "tolerations": [{"key": "own"}], "dnsPolicy": "None",
        "securityContext": {"runAsUser": 7}, "containers": [{"name": "first", "image": "log"}, {"name": "main", "image": "shop:1"}],
    });
    assert_eq!(pod["spec"], expected);
}

#[tokio::test]
async fn a_mutation_that_the_api_server_could_not_decode_is_its_policys_failure() {
    let unknown = "[JSONPatch{op: 'add', path: '/spec/securityContext', value: {'runAsUsr': 1}}]";
    let too_large = "[JSONPatch{op: 'add', path: '/spec/priority', value: 3000000000}]";
    for (mutations, said) in [
        (
            configuring(&SET_LIMITS.replace('#', "{'memory': '512' + 'MB'}")),
            "gave /spec/containers/0/resources/limits/memory the wrong type",
        ),
        (
            patching(unknown),
            r#"unknown field /spec/securityContext/runAsUsr; did you mean "runAsUser"?"#,
        ),
        (patching(too_large), "gave /spec/priority the wrong type"),
        (configuring("Object{spec: Object.spec{hostname: null}}"), "may not hold null"),
    ] {
        let mut failing = mutator("a", mutations);
        // Validators never see a request that a mutator has refused.
        let refused = outcome([failing.clone(), validator("false")], &pod_with(json!({}))).await;
        assert_contains(refusal(&refused), said);
        assert_eq!(
            (refused["violations"].as_array().unwrap().len(), &refused["violations"][0]["code"]),
            (1, &json!(403))
        );
        failing["spec"]["failurePolicy"] = "Ignore".into();
        let ignored = outcome([failing], &pod_with(json!({}))).await;
        assert_eq!((&ignored["allowed"], &ignored["patch"]), (&json!(true), &json!([])));
    }
}

#[tokio::test]
async fn an_apply_configuration_removes_a_field_and_follows_a_definitions_schema() {
    let rack = |spec: Value| json!({"apiVersion": "example.com/v1", "kind": "Rack", "metadata": {"name": "a"}, "spec": spec});
    for (object, fields, change) in [
        (
            pod_with(json!({"securityContext": {"runAsUser": 1, "fsGroup": 2}})),
            "securityContext: Object.spec.securityContext{runAsUser: optional.none()}",
            json!({"op": "remove", "path": "/spec/securityContext/runAsUser"}),
        ),
        (
            rack(json!({"shelves": [{"aisle": "a", "level": 0}]})),
            "shelves: [Object.spec.shelves{aisle: 'a', owner: 'stock'}]",
            json!({"op": "add", "path": "/spec/shelves/0/owner", "value": "stock"}),
        ),
        (
            rack(
                json!({"template": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "b"}}}),
            ),
            "template: Object.spec.template{metadata: Object.spec.template.metadata{labels: {'a': 'b'}}}",
            json!({"op": "add", "path": "/spec/template/metadata/labels", "value": {"a": "b"}}),
        ),
    ] {
        let mutations = configuring(&format!("Object{{spec: Object.spec{{{fields}}}}}"));
        assert_eq!(outcome([mutator("a", mutations)], &object).await["patch"], json!([change]));
    }
}

#[tokio::test]
async fn a_name_is_generated_only_after_the_mutations() {
    let mut pod = pod_with(json!({}));
    pod["metadata"] = json!({"generateName": "a".repeat(63)});
    let named = mutator(
        "a",
        configuring("Object{metadata: Object.metadata{labels: {'name': object.metadata.name}}}"),
    );
    assert_contains(refusal(&outcome([named], &pod).await), "no such key: name");
    let fitting =
        validator("size(object.metadata.name) == 63 && request.name == object.metadata.name");
    assert_eq!(outcome([fitting], &pod).await["allowed"], true);
}

#[tokio::test]
async fn mutators_are_run_again_as_often_as_in_kubernetes() {
    let counting = |name: &str, reinvocation: &str| {
        let count = format!(
            "Object{{metadata: Object.metadata{{labels: {{'{name}': object.metadata.?labels.{name}.orValue('') + 'i'}}}}}}"
        );
        policy(name, json!({"reinvocationPolicy": reinvocation, "mutations": configuring(&count)}))
    };
    let pod = pod_with(json!({}));
    let three = [counting("a", "IfNeeded"), counting("b", "IfNeeded"), counting("c", "Never")];
    assert_eq!(
        outcome(three, &pod).await["patch"][0]["value"],
        json!({"a": "ii", "b": "ii", "c": "i"})
    );
    assert_eq!(
        outcome([counting("a", "IfNeeded")], &pod).await["patch"][0]["value"],
        json!({"a": "ii"})
    );
}

#[tokio::test]
async fn a_refusal_that_only_the_token_volume_causes_is_a_guess_unless_the_pod_asks_for_it() {
    let scratch = || [validator("object.spec.volumes.all(v, has(v.emptyDir))")];
    let mut pod = pod_with(json!({"volumes": [{"name": "tmp", "emptyDir": {}}]}));
    let unsaid = outcome(scratch(), &pod).await;
    assert_eq!(unsaid["allowed"], true);
    assert_contains(unsaid["warnings"][0].as_str().unwrap(), "required refuses it if its");
    assert_eq!(check(documents(scratch()), pod.to_string(), &["--strict"]).await.code, 3);

    pod["spec"]["automountServiceAccountToken"] = json!(false);
    assert_eq!(check(documents(scratch()), pod.to_string(), &["--strict"]).await.code, 0);
    pod["spec"]["automountServiceAccountToken"] = json!(true);
    assert_eq!(refusal(&outcome(scratch(), &pod).await), "no");
}

#[tokio::test]
async fn a_version_or_a_kind_that_is_not_served_is_noted_and_its_pod_is_still_checked() {
    let input = "
{apiVersion: batch/v1beta1, kind: CronJob, metadata: {name: a}, spec: {jobTemplate: {spec: {template: {}}}}}
---
{apiVersion: networking.k8s.io/v1, kind: Ingres, metadata: {name: a}}";
    let ran = check(documents([team_label()]), format!("# two{input}"), &[]).await;
    assert_eq!(ran.code, 1, "{ran:?}");
    assert_contains(
        &ran.err,
        r#"CronJob is not served in batch/v1beta1; did you mean "batch/v1"?"#,
    );
    assert_contains(&ran.err, r#"did you mean "Ingress"?"#);
}

#[tokio::test]
async fn a_namespace_that_is_described_in_two_ways_is_a_guess() {
    let namespace = |tier: &str| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a", "labels": {"tier": tier}}});
    let strictly = async |tiers: [&str; 2]| {
        check(documents([team_label()]), documents(tiers.map(namespace)), &["--strict"]).await
    };
    assert_eq!(strictly(["gold", "gold"]).await.code, 0);
    let ran = strictly(["gold", "iron"]).await;
    assert_eq!(ran.code, 3);
    assert_contains(&ran.out, "the Namespace a is described otherwise before");
}

#[tokio::test]
async fn parameters_are_decoded_and_have_their_kinds_scope() {
    let taking = |parameter: &Value, reference: Value, expression: &str| {
        let kind = json!({"apiVersion": parameter["apiVersion"], "kind": parameter["kind"]});
        [
            policy(
                "p",
                json!({"paramKind": kind, "paramRef": reference, "validations": requiring(expression)}),
            ),
            parameter.clone(),
        ]
    };
    let range = manifest(
        "{apiVersion: v1, kind: LimitRange, metadata: {name: a}, spec: {limits: [{type: Container, max: {cpu: 2}}]}}",
    );
    let class = manifest(
        "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: a, namespace: stray}, value: 1}",
    );
    let rack = manifest("{apiVersion: example.com/v1, kind: Rack, metadata: {name: a}}");
    let pod = pod_with(json!({}));
    for (parameter, expression) in [
        (&range, "params.spec.limits[0].default.cpu == '2'"),
        (&class, "params.value == 1"),
        (&rack, "params.spec.height == 42"),
    ] {
        assert_eq!(
            outcome(taking(parameter, json!({"name": "a"}), expression), &pod).await["violations"],
            json!([])
        );
    }
    let misplaced =
        outcome(taking(&class, json!({"name": "a", "namespace": "stray"}), "true"), &pod).await;
    assert_contains(refusal(&misplaced), "paramRef.namespace must not be provided");
}

#[tokio::test]
async fn an_event_of_the_other_group_is_skipped_and_not_passed() {
    let event =
        json!({"apiVersion": "events.k8s.io/v1", "kind": "Event", "metadata": {"name": "a"}})
            .to_string();
    let mut quiet = policy(
        "quiet",
        json!({"matchConstraints": rules(&["CREATE"], &["events"]), "validations": requiring("false")}),
    );
    assert_eq!(check(quiet.to_string(), &event, &[]).await.code, 3);
    quiet["spec"]["matchConstraints"]["matchPolicy"] = "Exact".into();
    check(quiet.to_string(), &event, &[]).await.ok();
}

#[tokio::test]
async fn a_wildcard_leaves_alone_what_it_does_in_a_cluster() {
    let lease =
        json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "a"}});
    let input = documents([lease, team_label(), good_pod()]);
    let allowed = Vec::from_iter(
        outcomes(validator("false").to_string(), input)
            .await
            .iter()
            .map(|it| it["allowed"] == true),
    );
    assert_eq!(allowed, [true, true, false]);
}

#[tokio::test]
async fn another_tools_policy_that_cannot_run_is_refused_with_the_cause() {
    for (api_version, cause) in [
        ("kyverno.io/v1", "Rule is not supported: Usher runs only the CEL policies"),
        ("constraints.gatekeeper.sh/v1beta1", "ConstraintTemplate"),
    ] {
        let foreign = json!({"apiVersion": api_version, "kind": "Rule", "metadata": {"name": "a"}});
        let ran = check(documents([team_label(), foreign]), good_pod().to_string(), &[]).await;
        assert_eq!(ran.code, 2);
        assert_contains(&ran.err, cause);
    }
}

#[tokio::test]
async fn a_guess_is_one_note_and_fails_a_strict_check() {
    let selective = |name: &str| {
        let mut policy = policy(name, json!({"validations": requiring("false")}));
        policy["spec"]["matchConstraints"]["namespaceSelector"] =
            json!({"matchLabels": {"tier": "prod"}});
        policy
    };
    let policies = documents([selective("a"), selective("b")]);
    let pods = documents([good_pod(), bad_pod()]);
    let ran = check(&policies, &pods, &[]).await.ok();
    assert_eq!(ran.err.lines().count(), 1, "{}", ran.err);
    assert_contains(&ran.err, "add the Namespace default to evaluate a, b as a cluster would");
    for flags in [&["--strict"][..], &["--strict", "--allow-skipped"]] {
        let ran = check(&policies, &pods, flags).await;
        assert_eq!(ran.code, 3);
        assert_contains(
            &ran.out,
            "guess a looks at the Namespace default, which no file describes",
        );
    }
    let namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}});
    for certain in [pods + &documents([namespace]), config_map("a", json!({})).to_string()] {
        assert_eq!(check(&policies, certain, &["--strict"]).await.ok().err, "");
    }
}

#[tokio::test]
async fn what_does_not_fit_its_schema_is_noted() {
    let policies = validator("true").to_string();
    for (object, note) in [
        (
            pod_with(json!({"hostNetwrok": true})),
            r#"the unknown field /spec/hostNetwrok is left out; did you mean "hostNetwork"?"#,
        ),
        (
            pod_with(json!({"priority": "${PRIORITY}"})),
            "the API server would refuse the value of /spec/priority",
        ),
        (
            json!({"apiVersion": "example.com/v1", "kind": "Odd", "metadata": {"name": "a"}}),
            "no defaults were filled in for Odd in example.com/v1",
        ),
    ] {
        let ran = check(&policies, object.to_string(), &[]).await.ok();
        assert_contains(&(ran.out + &ran.err), note);
        assert_eq!(check(&policies, object.to_string(), &["--strict"]).await.code, 3);
    }
}
