//! `kubevirt.vcpus` and `kubevirt.isWindows` on small objects.

use serde_json::{Value, json};
use usher_cel::Expect;

use super::{
    Catalogue, every_kind, instance, is_windows, near_misses, pool, signs, sizes, vm, with,
};
use crate::support::{document, failed, run, scope, with_object};

fn vcpus(object: &Value) -> Result<i64, String> {
    Catalogue::sample().vcpus(object)
}

fn sized(domain: Value) -> Value {
    with(json!({}), "spec.domain", domain)
}

#[test]
fn vcpus_come_from_topology_then_limits_then_requests() {
    for (domain, expected) in sizes() {
        for object in every_kind(&sized(domain)) {
            assert_eq!(vcpus(&with(object.clone(), "spec.replicas", 3)), Ok(expected), "{object}");
        }
    }
}

#[test]
fn an_instance_holds_the_larger_of_spec_and_status_until_it_finishes() {
    let four = instance(&sized(json!({"cpu": {"sockets": 4}})));
    for (current, expected) in [(2, 4), (6, 6)] {
        let object = with(four.clone(), "status.currentCPUTopology.sockets", current);
        assert_eq!(vcpus(&object), Ok(expected));
    }
    for (phase, expected) in [("Running", 4), ("Unknown", 4), ("Succeeded", 0), ("Failed", 0)] {
        assert_eq!(vcpus(&with(four.clone(), "status.phase", phase)), Ok(expected), "{phase}");
    }
}

#[test]
fn what_cannot_be_counted_is_an_error() {
    for (domain, why) in [
        (json!({"cpu": {"sockets": u32::MAX, "cores": u32::MAX}}), "overflows"),
        (json!({"cpu": {"cores": -1}}), "cores must be a whole number"),
        (json!({"cpu": {"threads": "2"}}), "threads must be a whole number"),
        (json!({"resources": {"limits": {"cpu": "many"}}}), "must be a quantity"),
        (json!({"resources": {"limits": {"cpu": "1e30"}}}), "overflows"),
    ] {
        let error = vcpus(&instance(&sized(domain))).unwrap_err();
        assert!(error.contains(why), "{error}");
    }
    assert!(vcpus(&json!({"kind": "Pod"})).unwrap_err().contains("expected a VirtualMachine"));
    assert!(vcpus(&Value::Null).unwrap_err().contains("no such overload"));
}

#[test]
fn an_instancetype_is_resolved_or_named_in_the_error() {
    for (matcher, expected) in [
        (json!({"name": "large"}), Ok(8)),
        (json!({"name": "large", "kind": "VirtualMachineClusterInstancetype"}), Ok(8)),
        (json!({"name": "large", "kind": "VirtualMachineInstancetype"}), Ok(6)),
        (json!({"name": "large", "kind": "virtualmachineinstancetypes"}), Ok(6)),
        (json!({"name": "large", "kind": "Other"}), Err("\"large\" of kind Other")),
        (json!({"name": "absent"}), Err("instancetype \"absent\"")),
        (json!({"inferFromVolume": "root"}), Err("from volume \"root\"")),
    ] {
        let vm = with(vm(&json!({})), "spec.instancetype", matcher);
        for object in [pool(&vm), vm] {
            match expected {
                Ok(count) => assert_eq!(vcpus(&object), Ok(count), "{object}"),
                Err(why) => assert!(vcpus(&object).unwrap_err().contains(why), "{object}"),
            }
        }
    }
}

#[test]
fn without_instancetypes_none_resolves() {
    let object = document(&with(vm(&json!({})), "spec.instancetype.name", "large"));
    assert_eq!(
        run(&scope(), "kubevirt.vcpus(object)", Expect::Any, &with_object(&object)),
        failed(
            "cannot resolve the instancetype \"large\" of kind VirtualMachineClusterInstancetype"
        )
    );
}

#[test]
fn a_constant_machine_is_resolved_at_run_time() {
    let source =
        "kubevirt.vcpus({'kind': 'VirtualMachine', 'spec': {'instancetype': {'name': 'large'}}})";
    assert_eq!(Catalogue::sample().eval(source, &Value::Null), Ok(8.into()));
}

#[test]
fn each_sign_of_windows_suffices_and_nothing_else_does() {
    for (templates, expected) in [(signs(), true), (near_misses(), false)] {
        for object in templates.iter().flat_map(every_kind) {
            assert_eq!(is_windows(&object), expected, "{object}");
        }
    }
    let preferring = with(vm(&json!({})), "spec.preference.name", "Windows.11");
    assert!(is_windows(&preferring) && is_windows(&pool(&preferring)));
    assert!(!is_windows(&with(instance(&json!({})), "status.guestOSInfo.id", "mswindows")));
}

#[test]
fn a_program_knows_whether_it_needs_instancetypes() {
    let mut scope = scope();
    scope.add_variable("size", "kubevirt.vcpus(object)").unwrap();
    for (source, expected) in [
        ("kubevirt.vcpus(object) > 1", true),
        ("variables.size > 1", true),
        ("kubevirt.isWindows(object)", false),
    ] {
        let program = scope.compile(source, Expect::Bool).unwrap();
        assert_eq!(program.resolves_instancetypes(), expected, "{source}");
        assert!(!program.is_portable(), "{source}");
    }
}
