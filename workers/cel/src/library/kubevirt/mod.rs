//! What KubeVirt's objects say of the virtual machine that they describe.

mod machine; // Where each kind keeps that description.
mod vcpus;
mod windows;

use super::{Function, function};
use crate::value::Val;
use machine::Machine;

/// The one function that asks [`Instancetypes`].
pub(crate) const VCPUS: &str = "kubevirt.vcpus";

pub(super) static FUNCTIONS: &[Function] = &[
    // Folding has no instancetypes, so a call that needs one fails there and is left for run time.
    function(VCPUS, &["(dyn) -> int"], |cx, args| {
        let machine = Machine::of(cx, args)?;
        vcpus::count(cx, &machine).map(Val::Int)
    }),
    function("kubevirt.isWindows", &["(dyn) -> bool"], |cx, args| {
        let machine = Machine::of(cx, args)?;
        windows::shows_a_sign(cx, &machine).map(Val::Bool)
    }),
];
