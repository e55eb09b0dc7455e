//! Finds one machine in an instance, or in the templates of its parents.

use usher_eval::{json::Json, value::Val};

use crate::runtime::{Cause, Context, Fault, NO_OVERLOAD};

const OTHER_KIND: &str = "expected a VirtualMachineInstance, VirtualMachine, VirtualMachinePool \
                          or VirtualMachineInstanceReplicaSet";

/// The parts of a KubeVirt object that describe one virtual machine. A part that the object's kind
/// lacks is null.
pub(super) struct VirtualMachine<'a> {
    pub(super) namespace: Option<&'a str>,
    /// The instance or its template: `metadata` and `spec`.
    pub(super) instance: Json<'a>,
    /// The instance's status. A template has none.
    pub(super) status: Json<'a>,
    /// The VirtualMachine's spec, which names the instancetype and the preference.
    pub(super) vm_spec: Json<'a>,
}

impl<'a> VirtualMachine<'a> {
    pub(super) fn of(cx: &mut Context<'a>, args: &[Val<'a>]) -> Result<Self, Fault<'a>> {
        let [object @ Val::Map(_)] = *args else { return Err(NO_OVERLOAD) };
        // About as many fields as either function goes on to read.
        cx.meter.charge(20)?;
        let object = Json(cx.keep(object)?);
        let spec = object.at(&["spec"]);
        let null = Json::null();
        let (instance, status, vm_spec) = match object.at(&["kind"]).as_str() {
            Some("VirtualMachineInstance") => (object, object.at(&["status"]), null),
            Some("VirtualMachineInstanceReplicaSet") => (spec.at(&["template"]), null, null),
            Some("VirtualMachine") => (spec.at(&["template"]), null, spec),
            Some("VirtualMachinePool") => {
                let vm_spec = spec.at(&["virtualMachineTemplate", "spec"]);
                (vm_spec.at(&["template"]), null, vm_spec)
            }
            _ => return Err(&Cause::Text(OTHER_KIND)),
        };
        let namespace = object.at(&["metadata", "namespace"]).as_str();
        Ok(VirtualMachine { namespace, instance, status, vm_spec })
    }
}
