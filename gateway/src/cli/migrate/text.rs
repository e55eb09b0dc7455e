//! The report, for a person.

use super::{Report, differences::Difference, objects::Verdict};
use crate::{
    cli::output::{GREEN, RED, YELLOW},
    scan::audit::Violation,
    text::{count, one_line},
};

pub(super) fn describe(report: &Report) -> String {
    let mut text = String::from_iter(report.objects.iter().map(verdict));
    text += "\nWhat changes:\n";
    text.extend(report.changes.iter().map(|change| format!("  - {}.\n", one_line(change))));
    if !report.rights.is_empty() {
        text += "\nRights to add, for the inventory and the scan (the chart's rbac.extraRules):\n";
        text.extend(report.rights.iter().map(|rule| format!("  - {}\n", serde_json::json!(rule))));
    }
    match report.differences.as_deref() {
        Some([]) => {
            text +=
                "\nUsher finds the violations that the constraints' status has, and no others.\n"
        }
        Some(all) => {
            text += "\nViolations that differ from the constraints' status:\n";
            text.extend(all.iter().map(difference));
        }
        None => {}
    }
    let running = report.objects.iter().filter(|object| object.runs).count();
    let objects = count(report.objects.len(), "object", "objects");
    text + &format!(
        "\n{objects}: {running} will run, {} will not\n",
        report.objects.len() - running
    )
}

fn verdict(Verdict { name, place, reason, warnings, .. }: &Verdict) -> String {
    let name =
        one_line(&place.as_ref().map_or_else(|| name.clone(), |place| format!("{name} ({place})")));
    let head = match reason {
        Some(reason) => format!("{RED}will not run{RED:#}  {name}: {}\n", one_line(reason)),
        None => format!("{GREEN}will run{GREEN:#}      {name}\n"),
    };
    warnings.iter().fold(head, |text, it| {
        format!("{text}              {YELLOW}warning:{YELLOW:#} {}\n", one_line(it))
    })
}

fn difference(difference: &Difference) -> String {
    let Difference { constraint, in_status, found, only_in_status, only_found, note } = difference;
    let totals = in_status.map(|total| format!("the status has {total}, and Usher finds {found}"));
    let head = Vec::from_iter(totals.into_iter().chain(note.clone())).join("; ");
    let mut text = format!("  {}\n", one_line(&format!("{constraint}: {head}")));
    for (side, violations) in
        [("only in the status", only_in_status), ("only by Usher", only_found)]
    {
        for Violation { kind, namespace, name, message, .. } in violations {
            let slash = if namespace.is_empty() { "" } else { "/" };
            text += &format!(
                "    {side}: {}\n",
                one_line(&format!("{kind} {namespace}{slash}{name}: {message}"))
            );
        }
    }
    text
}
