//! The `kubevirt` library, and the capacity policies that ship with Usher.

mod corpus; // KubeVirt's own manifests.
mod functions;
mod policies;

use std::{fs, path::Path};

use serde_json::{Value, json};
use usher_cel::{Expect, Inputs, Instancetypes};

use crate::support::{Outcome, document, run, scope, with_object};

/// Instancetype objects.
struct Catalogue(Vec<Value>);

impl Instancetypes for Catalogue {
    fn guest_cpus(&self, namespace: Option<&str>, name: &str) -> Option<i64> {
        let wanted = |meta: &Value| meta["name"] == name && meta["namespace"].as_str() == namespace;
        self.0.iter().find(|found| wanted(&found["metadata"]))?["spec"]["cpu"]["guest"].as_i64()
    }
}

impl Catalogue {
    /// `large` has 8 vCPUs cluster-wide, and 6 in the namespace `shop`.
    fn sample() -> Catalogue {
        let large = |namespace: Value, guest: i64| {
            let metadata = json!({"name": "large", "namespace": namespace});
            json!({"metadata": metadata, "spec": {"cpu": {"guest": guest}}})
        };
        Catalogue(vec![large(Value::Null, 8), large("shop".into(), 6)])
    }

    fn eval(&self, source: &str, object: &Value) -> Result<Value, String> {
        let object = document(object);
        let inputs = Inputs { instancetypes: Some(self), ..with_object(&object) };
        match run(&scope(), source, Expect::Any, &inputs) {
            Outcome::Value(value) => Ok(value),
            Outcome::Error(error) => Err(error.to_string()),
            Outcome::Invalid(error) => panic!("{error}"),
        }
    }

    fn vcpus(&self, object: &Value) -> Result<i64, String> {
        self.eval("kubevirt.vcpus(object)", object).map(|count| count.as_i64().unwrap())
    }
}

fn is_windows(object: &Value) -> bool {
    Catalogue(Vec::new()).eval("kubevirt.isWindows(object)", object).unwrap().as_bool().unwrap()
}

fn manifests(path: &Path) -> Vec<Value> {
    serde_saphyr::from_multiple(&fs::read_to_string(path).unwrap()).unwrap()
}

/// `object`, with `value` at the dotted `path`.
fn with(mut object: Value, path: &str, value: impl Into<Value>) -> Value {
    *path.split('.').fold(&mut object, |parent, key| &mut parent[key]) = value.into();
    object
}

fn of_kind(kind: &str, spec: Value) -> Value {
    with(json!({"kind": kind, "metadata": {"namespace": "shop"}}), "spec", spec)
}

fn instance(template: &Value) -> Value {
    with(template.clone(), "kind", "VirtualMachineInstance")
}

fn vm(template: &Value) -> Value {
    of_kind("VirtualMachine", json!({"runStrategy": "Always", "template": template}))
}

fn pool(vm: &Value) -> Value {
    of_kind("VirtualMachinePool", json!({"virtualMachineTemplate": {"spec": vm["spec"]}}))
}

fn replica_set(template: &Value) -> Value {
    of_kind("VirtualMachineInstanceReplicaSet", json!({"template": template}))
}

fn every_kind(template: &Value) -> [Value; 4] {
    [instance(template), vm(template), pool(&vm(template)), replica_set(template)]
}

/// A template for each sign of Windows.
fn signs() -> Vec<Value> {
    let annotated = |key: &str| json!({"metadata": {"annotations": {key: "WinDows.11"}}});
    let having = |path| with(json!({}), path, json!({}));
    vec![
        annotated("vm.kubevirt.io/os"),
        annotated("kubevirt.io/cluster-preference-name"),
        annotated("kubevirt.io/preference-name"),
        having("spec.domain.features.hyperv"),
        having("spec.domain.features.hypervPassthrough"),
        having("spec.domain.clock.timer.hyperv"),
        json!({"spec": {"volumes": [{"name": "root"}, {"sysprep": {}}]}}),
        json!({"spec": {"volumes": [{"dataVolume": {"name": "Windows-Drivers-Disk"}}]}}),
    ]
}

/// Templates that come close to a sign.
fn near_misses() -> Vec<Value> {
    vec![
        json!({}),
        json!({"metadata": {"annotations": {"vm.kubevirt.io/os": "not-windows", "os": "windows"}}}),
        json!({"metadata": {"annotations": {"vm.kubevirt.io/os": "windowé"}}}),
        json!({"spec": {"domain": {"features": {"acpi": {}, "hyperv": null}}}}),
        json!({"spec": {"volumes": [{"name": "windows-drivers-disk", "dataVolume": {"name": "a"}}]}}),
    ]
}

/// Values of `spec.domain`, and the vCPUs of each.
fn sizes() -> Vec<(Value, i64)> {
    let limited =
        |cpu: Value| json!({"resources": {"limits": {"cpu": cpu}, "requests": {"cpu": 9}}});
    vec![
        (json!({}), 1),
        (json!({"cpu": {"sockets": 2, "cores": 3, "threads": 2}}), 12),
        (json!({"cpu": {"sockets": 0, "cores": 4, "maxSockets": 16}}), 4),
        (json!({"cpu": {"sockets": 65_536, "cores": 65_536}}), 1 << 32),
        (with(limited("8".into()), "cpu.threads", 2), 2),
        (with(limited("8".into()), "cpu.cores", 0), 8),
        (limited("2001m".into()), 3),
        (limited(5.into()), 5),
        (limited(5.5.into()), 6),
        (limited("0".into()), 1),
        (json!({"resources": {"limits": {"memory": "1Gi"}, "requests": {"cpu": "6.5"}}}), 7),
    ]
}
