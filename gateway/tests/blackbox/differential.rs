//! The same policies, given to a real API server and to Usher behind it. A request's field manager
//! says which of the two is to evaluate it, and by which case.

use serde_json::{Value, json};

use crate::{
    api_server::register,
    harness::{ApiServer, Folder, expect, fixtures::*, project, say, until, usher},
};

const SIDES: [&str; 2] = ["native", "usher"];
const GROUP: usize = 40;

fn native(kind: &str, name: &str, managers: &str, mut spec: Value) -> [Value; 2] {
    let (version, actions) =
        if kind == "Validating" { ("v1", json!(["Deny"])) } else { ("v1beta1", Value::Null) };
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps", "pods", "widgets"]});
    spec["matchConstraints"] = json!({"resourceRules": [rule]});
    spec["matchConditions"] = json!([{"name": "case", "expression": format!("request.options.?fieldManager.orValue('').startsWith('{managers}')")}]);
    let mut binding = json!({"policyName": name});
    if !actions.is_null() {
        binding["validationActions"] = actions;
    }
    [("", spec), ("Binding", binding)].map(|(suffix, spec)| {
        json!({"apiVersion": format!("admissionregistration.k8s.io/{version}"), "kind": format!("{kind}AdmissionPolicy{suffix}"),
               "metadata": {"name": name}, "spec": spec})
    })
}

async fn install(api: &ApiServer, objects: Vec<Value>) {
    for object in objects {
        let plural = object["kind"].as_str().unwrap().to_lowercase().replace("policyb", "policy-b");
        let plural = if plural.ends_with('y') {
            plural.replace("policy", "policies")
        } else {
            plural.replace('-', "") + "s"
        };
        api.create(&format!("/apis/{}/{plural}", object["apiVersion"].as_str().unwrap()), &object)
            .await
            .ok();
    }
}

fn expression_cases() -> Vec<(String, String)> {
    let mut files: Vec<_> = project("workers/cel/tests/cases")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    files.retain(|path| {
        path.extension().is_some_and(|it| it == "txt")
            && !path.file_name().unwrap().to_str().unwrap().starts_with("unconfirmed-")
    });
    files.sort();
    let text: String =
        files.iter().map(|path| std::fs::read_to_string(path).unwrap() + "\n").collect();
    let cases = text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#'));
    cases
        .map(|line| line.split_once(' ').unwrap())
        .map(|(result, source)| (result.into(), source.trim().into()))
        .collect()
}

#[tokio::test]
async fn expressions_give_the_api_servers_results() {
    let api = need!(ApiServer::start().await);
    let (invalid, mut cases): (Vec<_>, Vec<_>) =
        expression_cases().into_iter().partition(|(result, _)| result == "invalid");
    cases.push(("false".into(), "false".into()));
    let manager = |side: &str, case: usize| format!("{side}-{}-{case}", case / GROUP);
    let policies = |side: &str| -> Vec<Value> {
        let guarded = |(case, (_, source)): (usize, &(String, String))| json!({"expression": format!("request.options.fieldManager != '{}' || ({source}\n)", manager(side, case)), "message": "is false"});
        let checks: Vec<Value> = cases.iter().enumerate().map(guarded).collect();
        let group = |(group, checks)| {
            native(
                "Validating",
                &format!("g{group}"),
                &format!("{side}-{group}-"),
                json!({"validations": checks}),
            )
        };
        checks.chunks(GROUP).enumerate().flat_map(group).collect()
    };
    let _usher = register(
        &api,
        &["default"],
        &documents(policies("usher")),
        "validate",
        rules(&["CREATE"], &["configmaps"]),
    )
    .await;
    install(&api, policies("native")).await;

    let object = serde_json::from_slice(
        &std::fs::read(project("workers/cel/tests/cases/object.json")).unwrap(),
    )
    .unwrap();
    let result = async |side: &str, case: usize| {
        let reply = api
            .create(
                &format!(
                    "/api/v1/namespaces/default/configmaps?dryRun=All&fieldManager={}",
                    manager(side, case)
                ),
                &object,
            )
            .await;
        match reply.json()["message"].as_str() {
            None => "true".to_owned(),
            Some(message) if message.contains("resulted in error") => "error".to_owned(),
            Some(message) if message.ends_with("is false") => "false".to_owned(),
            Some(message) => message.to_owned(),
        }
    };
    let mut wrong = Vec::new();
    for side in SIDES {
        until("the last policy", async || {
            expect(result(side, cases.len() - 1).await == "false", side)
        })
        .await;
        for (case, (expected, source)) in cases.iter().enumerate() {
            wrong.extend(
                Some(result(side, case).await)
                    .filter(|got| got != expected)
                    .map(|got| format!("{side} gave {got}: {source}")),
            );
        }
    }
    let files = Folder::new();
    for (_, source) in &invalid {
        let objects =
            native("Validating", "invalid", "", json!({"validations": [{"expression": source}]}));
        let stored = api
            .create(
                "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies?dryRun=All",
                &objects[0],
            )
            .await;
        let loaded = usher(
            &["check", "--policies", &files.write("p.yaml", documents(objects)), "-"],
            object.to_string(),
        )
        .await;
        for (side, refused) in SIDES
            .into_iter()
            .zip([stored.status == 422, loaded.err.contains("spec.validations[0].expression")])
        {
            wrong.extend((!refused).then(|| format!("{side} compiled: {source}")));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    say(&format!("{} expressions agree with the API server", cases.len() - 1 + invalid.len()));
}

fn mutation(source: &str) -> Value {
    match source.starts_with("Object") {
        true => {
            json!({"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": source}})
        }
        false => json!({"patchType": "JSONPatch", "jsonPatch": {"expression": source}}),
    }
}

#[tokio::test]
async fn mutations_give_the_api_servers_objects() {
    let api = need!(ApiServer::start().await);
    let definition = include_str!("cases/widgets.yaml");
    api.apply(definition).await;
    let lines = include_str!("cases/mutations.txt")
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    let cases: Vec<Vec<&str>> = lines.map(|line| line.splitn(3, ' ').collect()).collect();
    let policies = |side: &str| -> Vec<Value> {
        let policy = |(number, case): (usize, &Vec<&str>)| {
            let spec = json!({"reinvocationPolicy": "Never", "mutations": case[2].split(" ;; ").map(mutation).collect::<Value>()});
            native("Mutating", &format!("m{number}"), &format!("{side}-{number}-"), spec)
        };
        cases.iter().enumerate().flat_map(policy).collect()
    };
    let rules = json!({"resourceRules": [{"apiGroups": ["*"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods", "widgets"]}]});
    let _usher = register(
        &api,
        &["default"],
        &(definition.to_owned() + &documents(policies("usher"))),
        "mutate",
        rules,
    )
    .await;
    install(&api, policies("native")).await;

    let objects: Value = serde_json::from_str(include_str!("cases/mutated.json")).unwrap();
    let result = async |side: &str, number: usize| {
        let group = if cases[number][1] == "pods" { "api" } else { "apis/example.com" };
        let resource = cases[number][1];
        let path = format!(
            "/{group}/v1/namespaces/default/{resource}?dryRun=All&fieldManager={side}-{number}-"
        );
        let reply = api.create(&path, &objects[resource]).await;
        let mut object = reply.json();
        for varying in ["uid", "creationTimestamp", "managedFields"] {
            object["metadata"][varying] = Value::Null;
        }
        if reply.is_success() { Ok(object) } else { Err(object["message"].to_string()) }
    };
    let last = cases.len() - 1;
    for side in SIDES {
        let changed = async || matches!((result(side, last).await, result("neither", last).await), (Ok(a), Ok(b)) if a != b);
        until("the last policy", async || expect(changed().await, result(side, last).await)).await;
    }
    let mut wrong = Vec::new();
    for (number, case) in cases.iter().enumerate() {
        let native = result("native", number).await;
        let usher = result("usher", number).await;
        let before = result("neither", number).await;
        let effect = if native.is_err() {
            "fails"
        } else if native == before {
            "keeps"
        } else {
            "changes"
        };
        if effect != case[0] || native.as_ref().ok() != usher.as_ref().ok() {
            let show = |after: Result<Value, String>| {
                after.map(|after| json_patch::diff(before.as_ref().unwrap(), &after).to_string())
            };
            wrong.push(format!(
                "{}\n  native: {:?}\n  usher:  {:?}",
                case.join(" "),
                show(native),
                show(usher)
            ));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    say(&format!("{} mutations agree with the API server", cases.len()));
}
