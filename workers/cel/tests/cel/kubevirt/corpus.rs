//! The functions on the manifests that KubeVirt publishes.

use std::fs;

use serde_json::{Value, json};

use super::{Catalogue, instance, is_windows, manifests, vm, with};
use crate::support::corpus;

#[test]
fn the_examples_are_counted_and_recognised() {
    let test = "the_examples_are_counted_and_recognised";
    let Some(path) = corpus(test, "corpora/kubevirt/examples") else { return };
    let files = fs::read_dir(path).unwrap().flat_map(|file| manifests(&file.unwrap().path()));
    let mut instancetypes = Vec::new();
    let mut machines = Vec::new();
    for object in files {
        let namespaced = with(object.clone(), "metadata.namespace", "shop");
        match object["kind"].as_str().unwrap().strip_prefix("VirtualMachine") {
            Some("ClusterInstancetype") => instancetypes.push(object),
            Some("Instancetype") => instancetypes.push(namespaced),
            Some("" | "Instance" | "Pool" | "InstanceReplicaSet") => machines.push(namespaced),
            _ => {}
        }
    }
    assert!(machines.len() > 30, "only {} machines were found", machines.len());
    let catalogue = Catalogue(instancetypes);
    for machine in machines {
        let name = machine["metadata"]["name"].as_str().unwrap();
        let expected = match name {
            "vmi-windows" => 2,
            _ if name.contains("clarge") => 4,
            _ => 1,
        };
        assert_eq!(catalogue.vcpus(&machine), Ok(expected), "{name}");
        assert_eq!(is_windows(&machine), name.contains("windows"), "{name}");
    }
}

#[test]
fn the_bundled_instancetypes_resolve_and_the_windows_preferences_show() {
    let bundles = "corpora/kubevirt/common-instancetypes";
    let test = "the_bundled_instancetypes_resolve_and_the_windows_preferences_show";
    let Some(path) = corpus(test, bundles) else { return };
    let catalogue = Catalogue(manifests(&path.join("common-clusterinstancetypes-bundle.yaml")));
    assert_eq!(catalogue.0.len(), 65);
    for metadata in catalogue.0.iter().map(|found| &found["metadata"]) {
        let vm = with(vm(&json!({})), "spec.instancetype.name", metadata["name"].clone());
        let labelled = &metadata["labels"]["instancetype.kubevirt.io/cpu"];
        assert_eq!(*labelled, catalogue.vcpus(&vm).unwrap().to_string(), "{vm}");
    }

    let preferences = manifests(&path.join("common-clusterpreferences-bundle.yaml"));
    let mut windows = 0;
    for preference in &preferences {
        let Value::String(name) = &preference["metadata"]["name"] else { panic!("no name") };
        let expected =
            preference["metadata"]["labels"]["instancetype.kubevirt.io/os-type"] == "windows";
        let named = with(vm(&json!({})), "spec.preference.name", name.as_str());
        let annotations = preference["spec"]["annotations"].clone();
        let applied = with(instance(&json!({})), "metadata.annotations", annotations);
        assert_eq!([is_windows(&named), is_windows(&applied)], [expected; 2], "{name}");
        windows += usize::from(expected);
    }
    assert_eq!((preferences.len(), windows), (54, 20));
}

#[test]
fn objects_with_every_field_set_are_read() {
    let test = "objects_with_every_field_set_are_read";
    let Some(path) = corpus(test, "corpora/kubevirt/roundtrip") else { return };
    for (kind, why) in [("VirtualMachineInstance", "overflows"), ("VirtualMachine", "nameValue")] {
        let text = fs::read(path.join(format!("kubevirt.io.v1.{kind}.json"))).unwrap();
        let object: Value = serde_json::from_slice(&text).unwrap();
        assert!(is_windows(&object), "{kind}");
        assert!(Catalogue::sample().vcpus(&object).unwrap_err().contains(why), "{kind}");
    }
}
