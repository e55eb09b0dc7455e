//! `authorizer`, beside the API server's own.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::harness::{
    ApiServer, BASE_ROLE, Client, Installation, POLICIES, assert_contains, expect, fixtures::*,
    until,
};

const REVIEWS: &str = "/apis/authorization.k8s.io/v1/subjectaccessreviews";

const RIGHTS: &str = r#"
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: ada, namespace: default}}
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: bob, namespace: default}}
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: eve, namespace: kube-public}}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: writer}
    rules: [{apiGroups: [""], resources: [configmaps], verbs: [create]}]
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: writer}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: writer}
    subjects: [{kind: Group, name: "system:authenticated"}]
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: watcher}
    rules: [{nonResourceURLs: [/metrics], verbs: [get]}, {apiGroups: [apps], resources: [deployments/scale], verbs: [update]}]
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: watcher}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: watcher}
    subjects: [{kind: Group, name: "system:serviceaccounts:default"}]
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: Role
    metadata: {name: approver, namespace: default}
    rules:
      - {apiGroups: [""], resources: [configmaps], resourceNames: [settings], verbs: [approve]}
      - {apiGroups: [""], resources: [pods], verbs: [list]}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata: {name: approver, namespace: default}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: approver}
    subjects: [{kind: ServiceAccount, name: ada, namespace: default}]
"#;

const APPROVES: &str = "authorizer.requestResource.check('approve').allowed()";

const EXPRESSIONS: [&str; 17] = [
    APPROVES,
    "authorizer.requestResource.name('other').check('approve').allowed()",
    "authorizer.requestResource.namespace('').check('approve').allowed()",
    "authorizer.path('/metrics').check('get').allowed()",
    "authorizer.group('apps').resource('deployments').subresource('scale').check('update').allowed()",
    "authorizer.group('apps').resource('deployments').check('update').allowed()",
    "authorizer.serviceAccount('default', 'ada').group('').resource('pods').namespace('default').check('list').allowed()",
    "authorizer.serviceAccount('default', 'bob').path('/metrics').check('get').allowed()",
    // A ServiceAccount that a policy names is not in system:authenticated.
    "authorizer.serviceAccount('default', 'bob').group('').resource('configmaps').check('create').allowed()",
    "authorizer.group('').resource('pods').namespace('default').fieldSelector('spec.nodeName=a').labelSelector('a in (b)').check('list').allowed()",
    "[authorizer.group('').resource('pods').namespace('default').fieldSelector('==,').labelSelector('(').check('list')].all(d, d.allowed() && !d.errored() && d.error() == '')",
    "authorizer.requestResource.check('approve').reason().startsWith('RBAC: allowed by RoleBinding \"approver/default\"')",
    "variables.pods.check('list').allowed() || variables.pods.check('get').allowed()",
    "authorizer.path(' ').check('get').allowed()",
    "authorizer.group('').resource('').check('get').allowed()",
    "authorizer.serviceAccount('default', 'No').path('/').check('get').allowed()",
    "['a', 'b', 'c'].exists(verb, authorizer.path('/').check(verb).allowed())",
];

#[tokio::test]
async fn policies_ask_the_clusters_authorizer() {
    let usher = need!(Installation::start(3, &[]).await);
    usher.api.apply(RIGHTS).await;
    in_turn!(
        usher,
        verdicts_are_those_of_a_validating_admission_policy,
        it_works_in_conditions_and_mutations_and_not_for_stored_objects,
        equal_questions_share_one_call_and_unequal_ones_never,
        its_own_reviews_do_not_come_back,
        without_the_right_to_ask_the_answer_is_not_now,
    );
}

async fn user(api: &ApiServer, namespace: &str, name: &str) -> Client {
    api.client.with_token(&api.token_of(namespace, name).await)
}

fn on_maps(mut spec: Value) -> Value {
    spec["matchConstraints"] = rules(&["CREATE"], &["configmaps"]);
    spec
}

/// The status of a dry run, and the stored labels or else the end of the message.
async fn try_map(user: &Client, labels: Value) -> (u16, Value) {
    let map = json!({"metadata": {"name": "settings", "labels": labels}});
    let reply = user.post(&format!("{CONFIG_MAPS}?dryRun=All"), &map).await.unwrap();
    let body = reply.json();
    let ending = body["message"].as_str().and_then(|it| it.rsplit(": ").next());
    (reply.status, ending.map_or(body["metadata"]["labels"].clone(), Value::from))
}

async fn verdicts_are_those_of_a_validating_admission_policy(usher: &Installation) {
    let api = &usher.api;
    let variables = json!([{"name": "pods", "expression": "authorizer.group('').resource('pods').namespace(request.namespace)"}]);
    let mut native = Vec::new();
    for (case, expression) in EXPRESSIONS.into_iter().enumerate() {
        let name = format!("case-{case}");
        let spec = |judge: &str| {
            let mut spec =
                on_maps(json!({"variables": variables, "validations": requiring(expression)}));
            spec["matchConstraints"]["objectSelector"] = json!({"matchLabels": {judge: name}});
            spec
        };
        let object = |kind, spec| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        native.push(object("ValidatingAdmissionPolicy", spec("native")));
        native.push(object(
            "ValidatingAdmissionPolicyBinding",
            json!({"policyName": name, "validationActions": ["Deny"]}),
        ));
        api.put(POLICIES, &policy(&name, spec("usher"))).await.ok();
    }
    api.apply(&documents(native)).await;
    let users = [
        user(api, "default", "ada").await,
        user(api, "default", "bob").await,
        user(api, "kube-public", "eve").await,
    ];
    let last = json!({"native": format!("case-{}", EXPRESSIONS.len() - 1)});
    until("the native policies", async || {
        expect(try_map(&users[2], last.clone()).await.0 == 422, "admitted")
    })
    .await;
    let mut admitted = 0;
    for (case, expression) in EXPRESSIONS.into_iter().enumerate() {
        let name = format!("case-{case}");
        api.until_reason(&name, "Enforced").await;
        for user in &users {
            let verdict = async |judge: &str| {
                let (status, said) = try_map(user, json!({judge: name})).await;
                (status, said.as_str().map(String::from))
            };
            let theirs = verdict("native").await;
            assert_eq!(verdict("usher").await, theirs, "{expression}");
            admitted += usize::from(theirs.0 == 201);
        }
    }
    assert_eq!(admitted, 15);
}

async fn it_works_in_conditions_and_mutations_and_not_for_stored_objects(usher: &Installation) {
    let api = &usher.api;
    api.create(CONFIG_MAPS, &config_map("stored", json!({}))).await.ok();
    api.let_usher_read("", "configmaps").await;
    let stamp = format!(
        "Object{{metadata: Object.metadata{{labels: {{'approved': string({APPROVES})}}}}}}"
    );
    api.enforce(&policy("stamp", on_maps(json!({"mutations": configuring(&stamp)})))).await;
    let [ada, bob] = [user(api, "default", "ada").await, user(api, "default", "bob").await];
    assert_eq!(try_map(&ada, json!({})).await, (201, json!({"approved": "true"})));
    assert_eq!(try_map(&bob, json!({})).await, (201, json!({"approved": "false"})));
    // Under Fail the API server evaluates the condition too, and under Ignore only Usher does.
    for failure_policy in ["Fail", "Ignore"] {
        let conditions = json!([{"name": "unapproved", "expression": format!("!{APPROVES}")}]);
        let spec = json!({"failurePolicy": failure_policy, "matchConditions": conditions, "validations": requiring("false")});
        api.enforce(&policy("guarded", on_maps(spec))).await;
        assert_eq!(
            [try_map(&ada, json!({})).await.0, try_map(&bob, json!({})).await.0],
            [201, 422]
        );
    }
    let scan = api.until_scanned("guarded").await["status"]["scan"].clone();
    assert_eq!((&scan["objects"], &scan["violations"]), (&json!(0), &json!(0)));
    assert_contains(scan["message"].as_str().unwrap(), "a stored object does not say who");
}

async fn equal_questions_share_one_call_and_unequal_ones_never(usher: &Installation) {
    let spec =
        json!({"validations": requiring("authorizer.path('/metrics').check('get').allowed()")});
    usher.api.enforce(&policy("p", spec)).await;
    let replica = &usher.replicas[0];
    let ask = async |user: &Value| {
        let mut review = review_in("default", creation(good_pod()));
        review["request"]["userInfo"] = user.clone();
        replica.ask("/validate", &review).await["allowed"] == true
    };
    let calls = async || replica.metric(r#"usher_access_checks_total{result="asked"}"#).await;
    let users = [
        json!({"username": "kim"}),
        json!({"username": "kim", "groups": ["system:serviceaccounts:default"]}),
        json!({"username": "kim", "uid": "1"}),
        json!({"username": "kim", "extra": {"scope": ["a"]}}),
    ];
    let before = calls().await;
    assert_eq!(join_all(users.iter().map(ask)).await, [false, true, false, false]);
    assert_eq!(calls().await - before, 4.0);
    // On a busy machine a burst may outlast the cache, so it is tried again.
    until("a burst that takes one call", async || {
        let user = json!({"username": format!("user-{}", fastrand::u32(..))});
        let before = calls().await;
        assert_eq!(join_all([&user; 20].map(ask)).await, [false; 20]);
        let made = calls().await - before;
        expect(made == 1.0, made)
    })
    .await;
    // A new right counts once the cached answer has run out.
    usher
        .api
        .kubectl(
            &["create", "clusterrolebinding", "kim", "--clusterrole=watcher", "--user=kim"],
            "",
        )
        .await
        .ok();
    until("the new right", async || expect(ask(&users[0]).await, "refused")).await;
}

async fn its_own_reviews_do_not_come_back(usher: &Installation) {
    let api = &usher.api;
    let never = requiring("authorizer.path('/').check('get').allowed() && false");
    let on_reviews = creating("authorization.k8s.io", &["subjectaccessreviews"]);
    api.enforce(&policy("reviews", json!({"matchConstraints": on_reviews, "validations": never})))
        .await;
    api.enforce(&policy("maps", on_maps(json!({"validations": requiring(APPROVES)})))).await;
    let ada = user(api, "default", "ada").await;
    assert_eq!(try_map(&ada, json!({})).await.0, 201);

    let binding = [
        "create",
        "clusterrolebinding",
        "asker",
        "--clusterrole=system:auth-delegator",
        "--serviceaccount=default:ada",
    ];
    api.kubectl(&binding, "").await.ok();
    let review =
        json!({"spec": {"user": "kim", "nonResourceAttributes": {"path": "/", "verb": "get"}}});
    until("another's review to be refused by the policy", async || {
        let reply = ada.post(&format!("{REVIEWS}?fieldManager=usher"), &review).await.unwrap();
        assert!(!reply.is_success());
        expect(reply.text.contains("reviews: no"), reply)
    })
    .await;
}

async fn without_the_right_to_ask_the_answer_is_not_now(usher: &Installation) {
    let api = &usher.api;
    let mut role = api.get(BASE_ROLE).await.ok();
    let before = json!({"rules": role["rules"]});
    role["rules"]
        .as_array_mut()
        .unwrap()
        .retain(|rule| rule["apiGroups"][0] != "authorization.k8s.io");
    api.patch(BASE_ROLE, &json!({"rules": role["rules"]})).await.ok();
    api.put(POLICIES, &policy("p", json!({"validations": requiring(APPROVES)}))).await.ok();
    assert_contains(
        &usher.until_unready("p", "NoAuthorizer").await,
        "grant Usher create on subjectaccessreviews",
    );
    api.until_pod_gets(429, "default", &good_pod()).await;
    api.patch(BASE_ROLE, &before).await.ok();
    api.until_reason("p", "Enforced").await;
    api.until_pod_gets(201, "default", &good_pod()).await;
}
