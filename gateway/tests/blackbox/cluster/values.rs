//! The chart's values that fit it to a company's rules.

use serde_json::{Value, json};
use usher_workers::formats::document::{SourceFile, manifests};

use crate::harness::{
    ApiServer, Folder, Ran, assert_contains, fixtures::*, program, project, render_chart,
};

const DIGEST: &str = "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

struct Rendered(Vec<Value>);

impl Rendered {
    async fn with(values: &Value) -> Result<Self, String> {
        Ok(Self::from(render_with(values).await?))
    }

    fn from(ran: Ran) -> Self {
        let file = SourceFile { name: String::new(), bytes: ran.ok().out.into() };
        Self(manifests(&file).unwrap().into_iter().map(|found| found.value).collect())
    }

    fn get(&self, kind: &str, name: &str) -> &Value {
        let found = self.0.iter().find(|it| it["kind"] == kind && it["metadata"]["name"] == name);
        found.unwrap_or(&Value::Null)
    }

    fn pod(&self) -> &Value {
        &self.get("Deployment", "usher")["spec"]["template"]["spec"]
    }
}

async fn render_with(values: &Value) -> Result<Ran, String> {
    let files = Folder::new();
    render_chart(&["--values", &files.write("values.yaml", values.to_string())]).await
}

#[tokio::test]
async fn common_labels_and_annotations_reach_every_object_and_change_no_selector() {
    let values = json!({
        "commonLabels": {"cost-centre": "0042", "app.kubernetes.io/name": "other"},
        "commonAnnotations": {"owner": "a: b # c"},
        "workers": {"enabled": true},
        "networkPolicy": {"enabled": true},
        "policyFiles": {"team.yaml": shipped("team-label")},
        "gatekeeper": {"installDefinitions": true},
        "monitoring": {"serviceMonitor": {"enabled": true}, "alerts": {"enabled": true}, "dashboard": {"enabled": true}},
    });
    let rendered = need!(Rendered::with(&values).await);
    let templates =
        ["usher", "usher-worker"].map(|name| &rendered.get("Deployment", name)["spec"]["template"]);
    for object in rendered.0.iter().chain(templates) {
        let metadata = &object["metadata"];
        assert_eq!(metadata["labels"]["cost-centre"], "0042", "{metadata}");
        assert_eq!(metadata["annotations"]["owner"], "a: b # c", "{metadata}");
        if object["kind"] == "CustomResourceDefinition" {
            assert_eq!(metadata["annotations"]["helm.sh/resource-policy"], "keep");
        } else {
            assert_eq!(metadata["labels"]["app.kubernetes.io/name"], "usher");
        }
    }
    let plain = need!(Rendered::with(&json!({})).await);
    for kind in ["Deployment", "Service", "PodDisruptionBudget"] {
        let selector = |all: &Rendered| all.get(kind, "usher")["spec"]["selector"].clone();
        assert_eq!(selector(&rendered), selector(&plain));
    }
}

#[tokio::test]
async fn the_image_is_named_by_registry_tag_and_digest() {
    let own = "registry.example.com:5000/team/usher";
    for (image, global, expected) in [
        (json!({"repository": own, "tag": "1"}), "", format!("{own}:1")),
        (json!({"digest": DIGEST}), "", format!("usher@{DIGEST}")),
        (json!({"tag": "1", "digest": DIGEST}), "", format!("usher:1@{DIGEST}")),
        (
            json!({"registry": "a.example", "repository": "team/usher", "tag": "1"}),
            "",
            "a.example/team/usher:1".into(),
        ),
        (
            json!({"registry": "a.example", "repository": own, "tag": "1"}),
            "b.example/cache/",
            "b.example/cache/team/usher:1".into(),
        ),
    ] {
        let values = json!({"image": image, "global": {"imageRegistry": global}});
        assert_eq!(need!(Rendered::with(&values).await).pod()["containers"][0]["image"], expected);
    }
}

#[tokio::test]
async fn the_values_that_companies_require_give_objects_that_the_api_server_takes() {
    let api = need!(ApiServer::start().await);
    api.create_namespace("usher", json!({})).await;
    let to_dns = json!({"ports": [{"port": 53, "protocol": "UDP"}]});
    let values = json!({
        "global": {"imagePullSecrets": ["shared"]},
        "imagePullSecrets": [{"name": "own"}],
        "serviceAccount": {"name": "gate", "annotations": {"a": "account"}},
        "service": {"annotations": {"a": "service"}},
        "deploymentAnnotations": {"a": "deployment"},
        "podSecurityContext": {"fsGroup": 7},
        "securityContext": {"readOnlyRootFilesystem": false},
        "topologySpreadConstraints": [{"topologyKey": "rack", "maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule"}],
        "dnsPolicy": "Default",
        "podDisruptionBudget": {"minAvailable": "50%"},
        "networkPolicy": {"enabled": true, "egress": [to_dns]},
        "tls": {"secretName": "own", "clientCA": {"configMapName": "clients"}},
        "policyFiles": {"team.yaml": "# {{ stays }}\n".to_owned() + &shipped("team-label")},
        "policyConfigMaps": ["more"],
        "extraVolumes": [{"name": "scratch", "emptyDir": {}}],
        "extraVolumeMounts": [{"name": "scratch", "mountPath": "/scratch"}],
        "extraObjects": [
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "{{ .Release.Name }}-map"}},
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: text}",
        ],
    });
    let rendered = need!(Rendered::with(&values).await);
    api.apply(&documents(rendered.0.clone())).await;

    let pod = rendered.pod();
    let container = &pod["containers"][0];
    let budget = &rendered.get("PodDisruptionBudget", "usher")["spec"];
    let annotation = |kind, name| &rendered.get(kind, name)["metadata"]["annotations"]["a"];
    for (found, expected) in [
        (annotation("ServiceAccount", "gate"), json!("account")),
        (annotation("Service", "usher"), json!("service")),
        (annotation("Deployment", "usher"), json!("deployment")),
        (&pod["serviceAccountName"], json!("gate")),
        (&pod["imagePullSecrets"], json!([{"name": "shared"}, {"name": "own"}])),
        (&pod["securityContext"]["fsGroup"], json!(7)),
        (&pod["securityContext"]["runAsNonRoot"], json!(true)),
        (&container["securityContext"]["readOnlyRootFilesystem"], json!(false)),
        (&container["securityContext"]["capabilities"], json!({"drop": ["ALL"]})),
        (&pod["topologySpreadConstraints"][0]["labelSelector"], budget["selector"].clone()),
        (&pod["dnsPolicy"], json!("Default")),
        (&budget["minAvailable"], json!("50%")),
        (
            &rendered.get("NetworkPolicy", "usher")["spec"]["policyTypes"],
            json!(["Ingress", "Egress"]),
        ),
        (&rendered.get("NetworkPolicy", "usher")["spec"]["egress"][1], to_dns),
        (&rendered.get("ConfigMap", "usher-policy-files")["data"], values["policyFiles"].clone()),
        (&rendered.get("ConfigMap", "usher-map")["kind"], json!("ConfigMap")),
        (&rendered.get("ConfigMap", "text")["kind"], json!("ConfigMap")),
        (
            &rendered.get("FlowSchema", "usher")["spec"]["rules"][0]["subjects"][0]["serviceAccount"]
                ["name"],
            json!("gate"),
        ),
    ] {
        assert_eq!(*found, expected);
    }
    let mounts = container["volumeMounts"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(mounts.iter().map(|mount| mount["mountPath"].as_str().unwrap())),
        [
            "/scratch",
            "/tls",
            "/client-ca",
            "/policy-files/more",
            "/policy-files/usher-policy-files"
        ]
    );
    for flag in ["--client-ca=/client-ca/ca.crt", "--policies=/policy-files/more"] {
        assert!(container["args"].as_array().unwrap().contains(&json!(flag)), "{flag}");
    }
    for (verb, resource) in [("update", "leases"), ("list", "admissionpolicies")] {
        let asked =
            ["auth", "can-i", verb, resource, "-n=usher", "--as=system:serviceaccount:usher:gate"];
        assert_eq!(api.kubectl(&asked, "").await.out, "yes\n");
    }
}

#[tokio::test]
async fn a_value_that_cannot_work_is_refused_by_name() {
    for (values, cause) in [
        (json!({"image": {"digest": "0123"}}), "digest"),
        (json!({"commonLabels": {"cost-centre": 42}}), "cost-centre"),
        (json!({"policyFiles": {"team": "kind: AdmissionPolicy"}}), "team"),
        (json!({"tls": {"clientCA": {"secretName": "a", "configMapName": "b"}}}), "not both"),
        (json!({"monitoring": {"serviceMonitor": {"interval": "often"}}}), "interval"),
    ] {
        let ran = need!(render_with(&values).await);
        assert_eq!(ran.code, 1, "{values}");
        assert_contains(&ran.err, cause);
    }
}

#[tokio::test]
async fn metrics_are_scraped_though_argo_cd_overwrites_the_instance_label() {
    let values = json!({"monitoring": {"serviceMonitor": {"enabled": true, "interval": "1m"}}});
    let rendered = need!(Rendered::with(&values).await);
    let monitor = &rendered.get("ServiceMonitor", "usher")["spec"];
    assert!(monitor["selector"]["matchLabels"]["app.kubernetes.io/instance"].is_null());
    assert_eq!(monitor["endpoints"][0]["interval"], "1m");
}

#[tokio::test]
async fn as_a_subchart_it_takes_the_parents_registry_and_can_be_switched_off() {
    let parent = Folder::new();
    let helm = async |args: &[&str]| {
        let mut helm = program("helm")?;
        helm.current_dir(parent.path(""));
        Ok::<_, String>(Ran::of(helm, args, "").await.ok())
    };
    let chart = project("deploy/chart");
    need!(helm(&["package", chart.to_str().unwrap(), "--destination=charts"]).await);
    parent.write(
        "Chart.yaml",
        "{apiVersion: v2, name: platform, version: 1.0.0, dependencies: [{name: usher}]}",
    );
    let render = async |values: &str| {
        helm(&["template", "usher", ".", "--kube-version=1.34.3", "--set", values]).await.unwrap()
    };
    let rendered = Rendered::from(render("global.imageRegistry=a.example,global.region=eu,usher.image.tag=v1,usher.policies.no-latest=Warn").await);
    assert_eq!(rendered.pod()["containers"][0]["image"], "a.example/usher:v1");
    assert!(rendered.get("ConfigMap", "usher-library")["data"]["no-latest"].is_string());
    assert_eq!(render("usher.enabled=false").await.out.trim(), "");
}
