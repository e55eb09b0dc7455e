//! What KubeVirt's objects say of the virtual machine that they describe.

mod vcpus;
mod virtual_machine; // Where each kind keeps that description.
mod windows;

use usher_eval::value::Val;

use super::{Function, function};
use virtual_machine::VirtualMachine;

/// The name of the only function that uses [`Instancetypes`](crate::runtime::Instancetypes).
pub(crate) const VCPUS: &str = "kubevirt.vcpus";

pub(super) static FUNCTIONS: &[Function] = &[
    // Folding has no instancetypes, so a call that needs one fails there and is left for run time.
    function(VCPUS, &["(dyn) -> int"], |cx, args| {
        let machine = VirtualMachine::of(cx, args)?;
        vcpus::count(cx, &machine).map(Val::Int)
    }),
    function("kubevirt.isWindows", &["(dyn) -> bool"], |cx, args| {
        let machine = VirtualMachine::of(cx, args)?;
        windows::is_windows(cx, &machine).map(Val::Bool)
    }),
];
