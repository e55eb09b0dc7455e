//! `usher lint`.

use serde_json::{Value, json};

use crate::harness::{Ran, assert_contains, fixtures::*, project, shared, usher};

async fn lint(policies: impl IntoIterator<Item = Value>) -> Ran {
    usher(
        &["lint", "-ojson", "-"],
        include_str!("cases/racks.yaml").to_owned() + &documents(policies),
    )
    .await
}

/// Lints a policy for each spec, and asserts that it has just the one warning, or none for "".
async fn assert_warnings(cases: impl IntoIterator<Item = (Value, &str)>) {
    let (specs, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    let ran = lint(
        specs.iter().enumerate().map(|(index, spec)| policy(&format!("p{index}"), spec.clone())),
    )
    .await;
    assert_ne!(ran.code, 2, "{}", ran.err);
    let mut wrong = Vec::new();
    for (index, (spec, expected)) in specs.iter().zip(expected).enumerate() {
        let own = ran.json_lines().into_iter().filter(|it| it["name"] == format!("p{index}"));
        let messages = Vec::from_iter(own.map(|it| it["message"].as_str().unwrap().to_owned()));
        let is_right = match &messages[..] {
            [] => expected.is_empty(),
            [only] => !expected.is_empty() && only.contains(expected),
            _ => false,
        };
        wrong.extend(
            (!is_right).then(|| format!("{spec}\n  expected {expected:?}\n  got {messages:?}")),
        );
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test]
async fn expressions_are_checked_against_the_matched_kinds() {
    let on_pods = [
        (
            "!object.spec.?hostNetwrok.orValue(false)",
            "1:13: undefined field 'hostNetwrok' of PodSpec; did you mean 'hostNetwork'? [unknown-field]",
        ),
        ("!has(oldObject.spec.hostPid) || !oldObject.spec.hostPid", "did you mean 'hostPID'?"),
        (
            "object.spec.containers.all(c, c.securityContext.priviliged)",
            "did you mean 'privileged'?",
        ),
        (
            "object.spec.containers.filter(c, true).map(c, c.resources).all(r, has(r.limit))",
            "did you mean 'limits'?",
        ),
        (
            "object.spec['nodename'] == 'a' || !('nodename' in object.spec)",
            "did you mean 'nodeName'?",
        ),
        (
            "object.spec.?securityContext.orValue({}).?runAsUsr.hasValue()",
            "did you mean 'runAsUser'?",
        ),
        (
            "object.spec.?hostNetwork.orValue(false) != 'true'",
            "applied to '(bool, string)' [wrong-type]",
        ),
        (
            "object.spec.containers.image == 'a'",
            "type 'list(Container)' does not support field selection",
        ),
        ("object.spec.containers.all(c, c.resources.limits.cpu < 2)", "applied to '(string, int)'"),
        ("object.metadata.name", "must evaluate to bool, not string"),
        (
            "(object.spec.containers + object.spec.?ephemeralContainers.orValue([])).all(c, has(c.targetContainerName))",
            "",
        ),
        (
            "object.spec.nodeName != null && object.spec.priority != 1.0 && object.spec.securityContext != {}",
            "",
        ),
        (
            "size(object.spec.securityContext) > 0 && object.spec.volumes.all(v, v.all(source, source != 'nfs'))",
            "",
        ),
        ("object.metadata.labels.any == string(object.spec.?priority.orValue(''))", ""),
        ("object.spec.containers.all(c, c.livenessProbe.httpGet.port in [80, 'http'])", ""),
    ];
    let on = |group: &str, resources: &[&str], expression: &str| json!({"matchConstraints": creating(group, resources), "validations": requiring(expression)});
    let variable = json!([{"name": "spec", "expression": "object.spec"}]);
    let others = [
        (
            on(
                "*",
                &["pods", "deployments"],
                "has(object.spec.containers) || has(object.spec.template)",
            ),
            "",
        ),
        (
            on("*", &["pods", "deployments"], "has(object.spec.templat)"),
            "of DeploymentSpec or PodSpec; did you mean 'template'?",
        ),
        (
            on("*", &["*"], "has(object.spec.any) && has(object.metadata.lables)"),
            "did you mean 'labels'?",
        ),
        (
            on("example.com", &["racks"], "object.spec.extra.any == object.spec.hight"),
            "did you mean 'height'?",
        ),
        (on("example.com", &["others"], "object.spec.any == 1"), ""),
        (
            json!({"variables": variable, "validations": requiring("has(variables.spec.volume)")}),
            "spec.validations[0].expression: 1:19: undefined field 'volume'",
        ),
        (
            json!({"matchConditions": [{"name": "a", "expression": "has(object.sepc)"}], "validations": requiring("true")}),
            "spec.matchConditions[0]",
        ),
        (
            json!({"paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}, "paramRef": {"name": "a"}, "validations": requiring("has(params.date)")}),
            "did you mean 'data'?",
        ),
        (
            json!({"paramKind": {"apiVersion": "v1", "kind": "Configmap"}, "paramRef": {"name": "a"}, "validations": requiring("true")}),
            r#"spec.paramKind.kind: there is no kind "Configmap" in "v1"; did you mean "ConfigMap"?"#,
        ),
    ];
    assert_warnings(
        on_pods
            .map(|(expression, said)| (on("", &["pods"], expression), said))
            .into_iter()
            .chain(others),
    )
    .await;
}

#[tokio::test]
async fn a_rule_that_matches_nothing_is_found() {
    let rule = |groups: &[&str], versions: &[&str], operation: &str, resources: &[&str]| {
        let rule = json!({"apiGroups": groups, "apiVersions": versions, "operations": [operation], "resources": resources});
        json!({"matchConstraints": {"resourceRules": [rule]}, "validations": requiring("true")})
    };
    let mut scoped = rule(&[""], &["v1"], "CREATE", &["pods"]);
    scoped["matchConstraints"]["resourceRules"][0]["scope"] = "Cluster".into();
    let mut excluding = rule(&[""], &["v1"], "CREATE", &["*"]);
    excluding["matchConstraints"]["excludeResourceRules"] =
        rules(&["CREATE"], &["secret"])["resourceRules"].take();
    assert_warnings([
        (rule(&[""], &["v1"], "CREATE", &["pod"]), r#"resourceRules[0].resources: there is no resource "pod" in ""; did you mean "pods"? [no-such-resource]"#),
        (rule(&["*"], &["*"], "CREATE", &["deployment"]), r#"did you mean "deployments"?"#),
        (rule(&["core"], &["v1"], "CREATE", &["pods"]), r#"apiGroups: pods is not in the group "core"; did you mean ""?"#),
        (rule(&[""], &["v1"], "CREATE", &["pods", "deployments"]), r#"did you mean "apps"?"#),
        (rule(&["networking.k8s.oi"], &["v1"], "CREATE", &["ingresses"]), r#"did you mean "networking.k8s.io"?"#),
        (rule(&["batch"], &["v1beta1"], "CREATE", &["cronjobs"]), r#"cronjobs is not served in v1beta1; did you mean "v1"?"#),
        (rule(&[""], &["v1"], "CREATE", &["pods/exec"]), r#"pods/exec has no operation CREATE; did you mean "CONNECT"?"#),
        (rule(&[""], &["v1"], "*", &["pods/log"]), "no request for pods/log reaches admission"),
        (rule(&["example.com"], &["v1"], "CREATE", &["rack"]), r#"did you mean "racks"?"#),
        (rule(&["example.com"], &["v2"], "CREATE", &["racks"]), r#"did you mean "v1"?"#),
        (scoped, r#"did you mean "Namespaced"?"#),
        (excluding, "excludeResourceRules[0].resources"),
        (rule(&["", "apps", "extensions"], &["v1", "v1beta1"], "UPDATE", &["pods", "deployments/scale"]), ""),
        (rule(&["cert-manager.io"], &["v1"], "CREATE", &["certificates"]), ""),
        (rule(&["serving.knative.dev"], &["v1"], "CREATE", &["services"]), ""),
    ])
    .await;
}

#[tokio::test]
async fn a_mutation_that_can_never_apply_is_found() {
    let configured = |fields: &str| json!({"mutations": configuring(&format!("Object{{spec: Object.spec{{{fields}}}}}"))});
    let patched = |op: &str, path: &str, value: &str| json!({"mutations": patching(&format!("[JSONPatch{{op: '{op}', path: {path}, value: {value}}}]"))});
    let mut on_deletion = configured("hostPID: false");
    on_deletion["matchConstraints"] = rules(&["DELETE"], &["pods"]);
    assert_warnings([
        (configured("automountServiceAcountToken: false"), "did you mean 'automountServiceAccountToken'? [never-applies]"),
        (configured("containers: [Object.spec.containers{name: 'a', args: ['1']}]"), "'args' is atomic"),
        (configured("containers: object.spec.containers.map(c, Object.spec.containers{name: c.name, tty: 'yes'})"), "'tty' takes a bool"),
        (configured("containers: [Object.spec.container{name: 'a'}]"), "did you mean 'Object.spec.containers'? [type-name]"),
        (configured("nodeSelector: {'a': 'b'}"), "'nodeSelector' is atomic"),
        (configured("hostname: null"), "optional.none() removes a field"),
        (configured("overhead: {'memory': '512MB'}"), "takes a quantity"),
        (configured("overhead: {'cpu': 2}, hostname: optional.none(), priority: true ? 1 : 2"), ""),
        (patched("add", "'/spec/containers/' + string(0) + '/imag'", "'a'"), "did you mean 'image'?"),
        (patched("add", "'/spec/securityContext'", "{'readOnlyRootFilesystem': true}"), "of PodSecurityContext"),
        (patched("add", "'/metadata/labels/example.com/team'", "'a'"), "write a / in a key as ~1"),
        (patched("add", "'/spec/containers/image'", "'a'"), "an index or - must follow"),
        (patched("add", "'spec/hostname'", "'a'"), "must start with /"),
        (patched("ad", "'/spec/hostname'", "'a'"), "did you mean 'add'?"),
        (patched("add", "'/spec/containers/-'", "Object.spec.containers{name: 'a', args: ['1']}"), ""),
        (patched("add", "'/metadata/labels/' + jsonpatch.escapeKey('a/b')", "'a'"), ""),
        (on_deletion, "a DELETE has no object to mutate"),
    ])
    .await;
}

#[tokio::test]
async fn a_warning_has_its_line_and_can_be_silenced() {
    let misspelt =
        shipped("team-label").replace("has(object.metadata.labels)", "has(object.metadata.lables)");
    let ran = usher(&["lint", "-"], &misspelt).await;
    let expected = "warning: -:15: AdmissionPolicy \"team-label\": spec.validations[0].expression: 1:20: undefined field 'lables' of ObjectMeta; did you mean 'labels'? [unknown-field]\n\n1 policy and 0 exceptions: 1 warning\n";
    assert_eq!((ran.code, ran.out.as_str()), (1, expected));
    for (ignored, code, said) in [
        ("type-name, unknown-field", 0, "0 warnings"),
        ("unknown-field=spec.validations[0]", 0, "0 warnings"),
        ("unknown-field=spec.validations[1]", 1, "1 warning"),
        (
            "unknown-feild",
            1,
            r#"there is no warning "unknown-feild"; did you mean "unknown-field"?"#,
        ),
    ] {
        let annotated =
            format!("metadata:\n  annotations: {{usher.dev/ignore-warnings: '{ignored}'}}");
        let ran = usher(&["lint", "-"], misspelt.replacen("metadata:", &annotated, 1)).await;
        assert_eq!(ran.code, code, "{ignored}");
        assert_contains(&ran.out, said);
    }
    assert_eq!(usher(&["lint", "-"], misspelt.replace("validations", "validation")).await.code, 2);
    assert_eq!(usher(&["lint", "-"], good_pod().to_string()).await.code, 2);
}

#[tokio::test]
async fn an_exceptions_conditions_are_checked_against_its_kinds() {
    for (matched, expression, meant) in [
        (creating("", &["pods"]), "!has(object.spec.hostNetwrok)", "'hostNetwork'"),
        (json!({}), "has(object.spec.any) && !has(object.metadata.lables)", "'labels'"),
    ] {
        let mut exception = exception_to("team-label", matched);
        exception["spec"]["matchConditions"] = json!([{"name": "a", "expression": expression}]);
        let warnings = lint([team_label(), exception]).await.json_lines();
        assert_eq!(warnings.len(), 1, "{warnings:?}");
        assert_contains(warnings[0]["message"].as_str().unwrap(), meant);
    }
}

#[tokio::test]
async fn an_exception_for_no_policy_is_found() {
    let ran = lint([team_label(), exception_to("team-lable", Value::Null)]).await;
    assert_contains(
        &ran.out,
        r#"spec.policyNames[0]: there is no policy \"team-lable\"; did you mean \"team-label\"?"#,
    );
    lint([team_label(), exception_to("team-label", Value::Null)]).await.ok();
}

#[tokio::test]
async fn the_shipped_policies_are_clean_and_pass_their_tests() {
    let folder = project("deploy/policies");
    usher(&["lint", folder.to_str().unwrap()], "").await.ok();
    let ran = usher(&["test", "-ojson", folder.to_str().unwrap()], "").await.ok();
    assert_eq!(ran.err.matches("no case makes").count(), 0, "{}", ran.err);
    for policy in
        folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|it| it.is_file())
    {
        assert_contains(
            &ran.out,
            &format!("tests/{}", policy.file_name().unwrap().to_str().unwrap()),
        );
    }
}

#[tokio::test]
async fn every_recorded_typo_is_found() {
    for file in need!(shared("findings/user/typos")).read_dir().unwrap() {
        let path = file.unwrap().path();
        let ran = usher(&["lint", path.to_str().unwrap()], "").await;
        // These two record functions that were missing, and hold no mistake.
        let is_right = ["authorizer.yaml", "image-lib.yaml"].iter().any(|it| path.ends_with(it));
        let codes: &[i32] = if is_right { &[0] } else { &[1, 2] };
        assert!(codes.contains(&ran.code), "{}: {}", path.display(), ran.out);
    }
}

/// Its only findings are advice: ten policies that `kubectl debug` gets past, and one on Leases.
#[tokio::test]
async fn a_public_policy_library_draws_no_warning() {
    let folder = need!(shared("corpora/vap-verdicts/policies"));
    let ran = usher(&["lint", folder.to_str().unwrap()], "").await.ok();
    assert_eq!(ran.out, "60 policies and 0 exceptions: 0 warnings\n");
    assert_eq!(
        ["[ephemeral-containers]", "[cluster-critical]"].map(|it| ran.err.matches(it).count()),
        [10, 1]
    );
}
