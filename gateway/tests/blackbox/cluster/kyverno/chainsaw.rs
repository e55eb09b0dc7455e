//! The corpus's Chainsaw tests, through a real API server. One policy is in force at a time.

use std::path::Path;

use serde_json::json;

use super::*;
use crate::{
    harness::{fixtures::*, say, shared},
    kyverno::policy_folders,
};

/// Its test expects a refusal, yet none of its paths is another Ingress's, which is all that the
/// policy asks. Kyverno's CLI passes it too.
const WRONGLY_BAD: &str = "/unique-ingress-paths-ns/ingresses/badingress02";

/// One test, in a namespace of its own.
struct Run<'a> {
    api: &'a ApiServer,
    namespace: String,
    /// The paths of the objects that it has made.
    made: Vec<String>,
    outcomes: usize,
    wrong: Vec<String>,
}

fn is_policy(object: &Value) -> bool {
    object["apiVersion"].as_str().unwrap().contains("kyverno.io")
}

/// Whether `stored` has all that `wanted` has, as Chainsaw compares them.
fn has(stored: &Value, wanted: &Value) -> bool {
    match (stored, wanted) {
        (_, Value::Object(fields)) => {
            fields.iter().all(|(key, it)| has(&stored[key.trim_matches(['(', ')'])], it))
        }
        (Value::Array(all), Value::Array(items)) => {
            all.len() == items.len() && all.iter().zip(items).all(|(a, b)| has(a, b))
        }
        _ => stored == wanted,
    }
}

impl Run<'_> {
    fn path_of(&self, object: &Value) -> String {
        format!(
            "{}/{}",
            collection_in(&self.namespace, object),
            object["metadata"]["name"].as_str().unwrap_or_default()
        )
    }

    fn expect(&mut self, holds: bool, object: &Value, seen: &str) {
        self.outcomes += 1;
        self.wrong.extend((!holds).then(|| format!("{}: {seen}", self.path_of(object))));
    }

    /// Creates an object, or patches it if it exists.
    async fn apply(&mut self, object: &Value, is_refused: bool) {
        let path = self.path_of(object);
        let is_refused = is_refused && !path.ends_with(WRONGLY_BAD);
        let reply = if self.made.contains(&path) || self.api.get(&path).await.is_success() {
            self.api.patch(&path, object).await
        } else {
            self.api.create(&collection_in(&self.namespace, object), object).await
        };
        if reply.status == 201 && object["kind"] == "Namespace" {
            // As the controller manager would.
            let account = json!({"metadata": {"name": "default"}});
            self.api.create(&format!("{path}/serviceaccounts"), &account).await;
        }
        self.made.extend(reply.is_success().then_some(path));
        if is_policy(object) {
            reply.ok();
            until_status(self.api, object, |status| status["ready"] == true).await;
        } else {
            let is_right =
                if is_refused { (400..429).contains(&reply.status) } else { reply.is_success() };
            self.expect(is_right, object, &reply.text);
        }
    }

    async fn perform(&mut self, folder: &Path, verb: &str, operation: &Value) {
        let objects = match operation["file"].as_str() {
            Some(file) => objects_in(&folder.join(file)),
            None => Vec::from_iter(operation.get("resource").cloned()),
        };
        for object in &objects {
            match verb {
                "apply" | "patch" => self.apply(object, !operation["expect"].is_null()).await,
                "assert" | "error" if !is_policy(object) => {
                    let stored = self.api.get(&self.path_of(object)).await;
                    let is_there = has(&serde_json::from_str(&stored.text).unwrap(), object);
                    self.expect(is_there == (verb == "assert"), object, &stored.text);
                }
                _ => {}
            }
        }
    }
}

#[tokio::test]
async fn good_and_bad_objects_get_their_outcomes() {
    let corpus = need!(shared("corpora/kyverno-policies"));
    let usher = need!(enforcing(1, &["--scan-interval=0s"]).await);
    let api = &usher.api;
    api.let_usher_read("", "configmaps").await;
    let mut counts = (0, 0);
    let mut wrong = Vec::new();
    for (number, own) in policy_folders(&corpus).iter().enumerate() {
        let folder = own.join(".chainsaw-test");
        let policies =
            children(own).into_iter().filter(|it| it.is_file()).flat_map(|it| objects_in(&it));
        // The first change stored objects, and the second name images in public registries.
        let is_left_out = |it: Value| {
            it["spec"]["evaluation"]["mutateExisting"]["enabled"] == true
                || it.to_string().contains("image.GetMetadata")
        };
        if !folder.join("chainsaw-test.yaml").exists() || policies.into_iter().any(is_left_out) {
            continue;
        }
        let mut run = Run {
            api,
            namespace: format!("test-{number}"),
            made: Vec::new(),
            outcomes: 0,
            wrong: Vec::new(),
        };
        api.create_namespace(&run.namespace, json!({})).await;
        let test = objects_in(&folder.join("chainsaw-test.yaml")).remove(0);
        for step in test["spec"]["steps"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|it| it["try"].as_array().unwrap())
        {
            for (verb, operation) in step.as_object().unwrap() {
                run.perform(&folder, verb, operation).await;
            }
        }
        let (policies, others): (Vec<_>, Vec<_>) =
            run.made.iter().partition(|path| path.contains("kyverno.io"));
        for path in policies {
            api.delete(path).await;
        }
        usher.replicas[0].until_metric("usher_policies_loaded", |count| count == 0.0).await;
        // No controller would empty a Namespace, so it would stay closed to the tests that follow.
        let is_namespace = |path: &str| path.rsplit('/').nth(1) == Some("namespaces");
        for path in others.iter().filter(|path| !is_namespace(path)) {
            api.delete(&format!("{path}?gracePeriodSeconds=0")).await;
        }
        counts = (counts.0 + 1, counts.1 + run.outcomes);
        wrong.extend(
            run.wrong.iter().map(|it| format!("{}: {it}", own.file_name().unwrap().display())),
        );
    }
    say(&format!("{} Chainsaw tests have {} outcomes", counts.0, counts.1));
    assert!(wrong.is_empty(), "{} are wrong:\n{}", wrong.len(), wrong.join("\n"));
    assert!(counts.0 >= 85, "{counts:?}");
}
