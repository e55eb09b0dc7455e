//! The expressions in `deploy/policies/`.

use std::path::Path;

use serde_json::{Value, json};
use usher_cel::{Arena, Evaluation, Expect, InputName, Inputs, Program, Scope};

use super::{
    Catalogue, every_kind, instance, manifests, near_misses, pool, replica_set, signs, sizes, vm,
    with,
};
use crate::support::{BUDGET, Outcome, document, run, scope, with_object};

fn spec(name: &str) -> Value {
    let path = format!("{}/../../deploy/policies/{name}.yaml", env!("CARGO_MANIFEST_DIR"));
    manifests(Path::new(&path))[0]["spec"].take()
}

fn conditions(spec: &Value) -> Vec<Program> {
    let sources = spec["matchConditions"].as_array().unwrap().iter();
    let compile = |source: &Value| scope().compile(source.as_str().unwrap(), Expect::Bool).unwrap();
    let programs: Vec<_> = sources.map(|condition| compile(&condition["expression"])).collect();
    assert!(programs.iter().all(Program::is_portable));
    programs
}

fn reaches_usher(conditions: &[Program], new: &Value, old: &Value) -> bool {
    let request = document(&json!({"operation": if old.is_null() { "CREATE" } else { "UPDATE" }}));
    let new = document(new);
    let old = document(old);
    let scope = scope();
    let arena = Arena::default();
    let inputs = Inputs { old_object: old.root(), request: request.root(), ..with_object(&new) };
    let mut evaluation = Evaluation::new(&arena, &scope, &inputs, BUDGET, &|| false);
    conditions.iter().all(|condition| evaluation.eval(condition).unwrap().as_bool().unwrap())
}

fn demand(spec: &Value, object: &Value) -> i64 {
    let owner = match object["kind"].as_str() {
        None => return 0,
        Some("VirtualMachine") => &spec["capacity"]["prechecks"][0],
        Some("VirtualMachinePool") => &spec["capacity"]["prechecks"][1],
        Some("VirtualMachineInstanceReplicaSet") => &spec["capacity"]["prechecks"][2],
        Some(_) => &spec["capacity"],
    };
    Catalogue::sample().eval(owner["demand"].as_str().unwrap(), object).unwrap().as_i64().unwrap()
}

fn windows(domain: Value) -> Value {
    with(signs().swap_remove(0), "spec.domain", domain)
}

/// Takes each of `states` as a create, and each pair as an update.
fn assert_only_growth_reaches_usher(states: &[Value]) {
    let spec = spec("windows-licence");
    let conditions = conditions(&spec);
    let states: Vec<_> = states.iter().map(|state| (state, demand(&spec, state))).collect();
    for &(new, after) in &states {
        for &(old, before) in states.iter().chain([&(&Value::Null, 0)]) {
            assert_eq!(reaches_usher(&conditions, new, old), after > before, "{old} to {new}");
        }
    }
}

#[test]
fn only_growth_in_size_or_a_first_sign_of_windows_reaches_usher() {
    let sized = sizes().into_iter().map(|(domain, _)| windows(domain));
    let templates: Vec<_> = sized.chain(signs()).chain(near_misses()).collect();
    for kind in 0..4 {
        let states: Vec<_> = templates.iter().map(|t| every_kind(t)[kind].clone()).collect();
        assert_only_growth_reaches_usher(&states);
    }
}

#[test]
fn a_status_write_reaches_usher_only_if_it_raises_the_demand() {
    let mut states = vec![with(instance(&json!({})), "status.guestOSInfo.id", "mswindows")];
    for sockets in [2, 4] {
        let object = instance(&windows(json!({"cpu": {"sockets": sockets}})));
        let phases = ["Pending", "Running", "Succeeded", "Failed"];
        states.extend(phases.map(|phase| with(object.clone(), "status.phase", phase)));
        states
            .extend([2, 4, 6].map(|n| with(object.clone(), "status.currentCPUTopology.cores", n)));
    }
    assert_only_growth_reaches_usher(&states);
}

#[test]
fn parents_ask_for_the_machines_that_are_to_run() {
    let spec = spec("windows-licence");
    let template = windows(json!({"cpu": {"cores": 2}}));
    let stopped = with(vm(&template), "spec", json!({"template": template}));
    let strategy = |name| with(stopped.clone(), "spec.runStrategy", name);
    let mut vms = vec![stopped.clone(), with(stopped.clone(), "spec.running", false)];
    vms.extend(["Halted", "Manual", "Always", "RerunOnFailure", "Once"].map(strategy));
    vms.push(with(stopped.clone(), "spec.running", true));
    vms.push(with(strategy("Manual"), "status.created", true));
    let scaled = |parent: Value| [0, 1, 3].map(|n| with(parent.clone(), "spec.replicas", n));
    let pools: Vec<_> = vms.iter().map(pool).flat_map(scaled).collect();
    let sets = scaled(replica_set(&template));

    let demands = |states: &[Value]| states.iter().map(|s| demand(&spec, s)).collect::<Vec<_>>();
    assert_eq!(demands(&vms), [0, 0, 0, 0, 2, 2, 2, 2, 2]);
    assert_eq!(demands(&scaled(pool(&vm(&template)))), [0, 2, 6]);
    assert_eq!(demands(&sets), [0, 2, 6]);
    for states in [&vms[..], &pools, &sets] {
        assert_only_growth_reaches_usher(states);
    }
}

#[test]
fn a_change_of_instancetype_reaches_usher() {
    let conditions = conditions(&spec("windows-licence"));
    let old = with(vm(&json!({})), "spec.preference.name", "windows.11");
    let old = with(old, "spec.instancetype.name", "small");
    for (field, expected) in [("name", true), ("kind", true), ("revisionName", false)] {
        let new = with(old.clone(), &format!("spec.instancetype.{field}"), "other");
        assert_eq!(reaches_usher(&conditions, &new, &old), expected, "{field}");
        assert_eq!(reaches_usher(&conditions, &pool(&new), &pool(&old)), expected, "{field}");
    }
}

#[test]
fn gpus_are_counted_as_the_scheduler_counts_them() {
    let spec = spec("gpu-pool");
    let conditions = conditions(&spec);
    let gpus = |n: u8| json!({"resources": {"limits": {"nvidia.com/gpu": n.to_string()}}});
    let sidecar = |n| with(gpus(n), "restartPolicy", "Always");
    for (pod_spec, expected) in [
        (json!({"containers": [{}]}), 0),
        (json!({"containers": [gpus(1), {}, gpus(2)]}), 3),
        (json!({"initContainers": [gpus(4), gpus(3)], "containers": [gpus(2)]}), 4),
        (json!({"initContainers": [sidecar(1)], "containers": [gpus(2)]}), 3),
        (json!({"initContainers": [sidecar(1), gpus(4), sidecar(2)], "containers": [{}]}), 5),
    ] {
        let pod = json!({"kind": "Pod", "spec": pod_spec});
        assert_eq!(demand(&spec, &pod), expected, "{pod}");
        assert_eq!(reaches_usher(&conditions, &pod, &Value::Null), expected > 0, "{pod}");
        assert!(!reaches_usher(&conditions, &pod, &pod));
        assert_eq!(demand(&spec, &with(pod, "status.phase", "Succeeded")), 0);
    }
}

#[test]
fn nodes_supply_their_capacity() {
    for (policy, capacity, expected) in [
        ("windows-licence", json!({"cpu": "16"}), 16),
        ("gpu-pool", json!({"cpu": "16"}), 0),
        ("gpu-pool", json!({"nvidia.com/gpu": "8"}), 8),
    ] {
        let supply = spec(policy)["capacity"]["nodes"]["supply"].take();
        let source = format!("{}.asInteger()", supply.as_str().unwrap());
        let node = document(&json!({"status": {"capacity": capacity}}));
        let inputs = Inputs { node: node.root(), ..Inputs::default() };
        let outcome = run(&Scope::new(&[InputName::Node]), &source, Expect::Any, &inputs);
        assert_eq!(outcome, Outcome::Value(expected.into()), "{policy}");
    }
}
