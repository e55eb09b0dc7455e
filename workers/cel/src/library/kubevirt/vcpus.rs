//! Counts a guest's vCPUs as KubeVirt does, but without its 32-bit overflow.

use usher_eval::{
    json::Json,
    value::{Quantity, Val, double_text},
};

use super::VirtualMachine;
use crate::runtime::{Cause, Context, Fault};

const CLUSTER_WIDE: &str = "VirtualMachineClusterInstancetype";
const NAMESPACED: &str = "VirtualMachineInstancetype";

const TOO_MANY: Fault<'static> = &Cause::Text("the number of vCPUs overflows an int");

pub(super) fn count<'a>(
    cx: &mut Context<'a>,
    machine: &VirtualMachine<'a>,
) -> Result<i64, Fault<'a>> {
    if matches!(machine.status.at(&["phase"]).as_str(), Some("Succeeded" | "Failed")) {
        return Ok(0);
    }
    let matcher = machine.vm_spec.at(&["instancetype"]);
    if !matcher.is_null() {
        return of_instancetype(cx, matcher, machine.namespace);
    }
    let domain = machine.instance.at(&["spec", "domain"]);
    let wanted = match of_topology(cx, domain.at(&["cpu"]))? {
        Some(count) => count,
        None => of_resources(cx, domain.at(&["resources"]))?,
    };
    // The two differ while a hot-plug is under way.
    let current = of_topology(cx, machine.status.at(&["currentCPUTopology"]))?;
    Ok(wanted.max(current.unwrap_or(0)))
}

/// The product of sockets, cores and threads. `None` if all three are zero or absent.
fn of_topology<'a>(cx: &mut Context<'a>, topology: Json<'a>) -> Result<Option<i64>, Fault<'a>> {
    let mut product: Option<i64> = None;
    for name in ["sockets", "cores", "threads"] {
        match *topology.at(&[name]).0 {
            Val::Null | Val::Int(0) => {}
            Val::Int(factor @ 1..) => {
                product = Some(product.unwrap_or(1).checked_mul(factor).ok_or(TOO_MANY)?);
            }
            other => {
                let template = "{} must be a whole number and not negative, but is {q}";
                return Err(cx.error(template, &[Val::Str(name), other]));
            }
        }
    }
    Ok(product)
}

/// The CPU limit, or else the CPU request, rounded up to whole vCPUs.
fn of_resources<'a>(cx: &mut Context<'a>, resources: Json<'a>) -> Result<i64, Fault<'a>> {
    let amounts = ["limits", "requests"].map(|bound| resources.at(&[bound, "cpu"]));
    let Some(amount) = amounts.into_iter().find(|amount| !amount.is_null()) else { return Ok(1) };
    let quantity = match *amount.0 {
        Val::Int(whole) => Some(Quantity::from(whole)),
        Val::Double(number) => Quantity::parse(&double_text(number)).ok(),
        Val::Str(text) => {
            cx.scan(text, 1)?;
            Quantity::parse(text).ok()
        }
        _ => None,
    };
    let Some(quantity) = quantity else {
        return Err(cx.error("cpu must be a quantity, but is {q}", &[*amount.0]));
    };
    // No guest runs on less than one.
    let millis = quantity.millis().ok_or(TOO_MANY)?.max(1).unsigned_abs();
    i64::try_from(millis.div_ceil(1000)).map_err(|_| TOO_MANY)
}

fn of_instancetype<'a>(
    cx: &mut Context<'a>,
    matcher: Json<'a>,
    namespace: Option<&str>,
) -> Result<i64, Fault<'a>> {
    let text = |field| matcher.at(&[field]).as_str().unwrap_or_default();
    let name = text("name");
    let kind = text("kind");
    if name.is_empty() {
        let template = "cannot resolve the instancetype to be inferred from volume {q}";
        return Err(cx.error(template, &[Val::Str(text("inferFromVolume"))]));
    }
    cx.scan(name, 1)?;
    let kind = if kind.is_empty() { CLUSTER_WIDE } else { kind };
    // KubeVirt takes a kind in any case, singular or plural.
    let is =
        |known: &str| kind.strip_suffix(['s', 'S']).unwrap_or(kind).eq_ignore_ascii_case(known);
    let count = cx.inputs.instancetypes.and_then(|known| {
        if is(CLUSTER_WIDE) {
            known.guest_cpus(None, name)
        } else if is(NAMESPACED) {
            known.guest_cpus(Some(namespace?), name)
        } else {
            None
        }
    });
    let template = "cannot resolve the instancetype {q} of kind {}";
    count.ok_or_else(|| cx.error(template, &[Val::Str(name), Val::Str(kind)]))
}
