//! Recognises Windows, for which KubeVirt has no authoritative field.
//!
//! The match condition of `deploy/policies/windows-licence.yaml` lists the same signs.

use usher_eval::json::Json;

use super::VirtualMachine;
use crate::runtime::{Context, Fault};

const ANNOTATIONS: [&str; 3] =
    ["vm.kubevirt.io/os", "kubevirt.io/cluster-preference-name", "kubevirt.io/preference-name"];

const HYPER_V: [&[&str]; 3] =
    [&["features", "hyperv"], &["features", "hypervPassthrough"], &["clock", "timer", "hyperv"]];

/// Whether the machine shows any sign of Windows. `status.guestOSInfo` is left out: it arrives
/// after boot, when a denial would not stop the guest but would block every later write of its
/// status.
pub(super) fn is_windows<'a>(
    cx: &mut Context<'a>,
    machine: &VirtualMachine<'a>,
) -> Result<bool, Fault<'a>> {
    let annotations = machine.instance.at(&["metadata", "annotations"]);
    let spec = machine.instance.at(&["spec"]);
    let volumes = spec.at(&["volumes"]);
    cx.meter.charge(volumes.items().count())?;
    Ok(names_windows(machine.vm_spec.at(&["preference", "name"]))
        || ANNOTATIONS.iter().any(|key| names_windows(annotations.at(&[key])))
        || HYPER_V.iter().any(|path| !spec.at(&["domain"]).at(path).is_null())
        || volumes.items().any(serves_windows))
}

fn names_windows(name: Json) -> bool {
    let start = name.as_str().and_then(|name| name.get(.."windows".len()));
    start.is_some_and(|start| start.eq_ignore_ascii_case("windows"))
}

fn serves_windows(volume: Json) -> bool {
    let source = volume.at(&["dataVolume", "name"]).as_str();
    !volume.at(&["sysprep"]).is_null()
        || source.is_some_and(|name| name.eq_ignore_ascii_case("windows-drivers-disk"))
}
