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
        text += "\nRights to add, for what policies read and for the scan (the chart's rbac.extraRules):\n";
        text.extend(report.rights.iter().map(|rule| format!("  - {}\n", serde_json::json!(rule))));
    }
    match report.differences.as_deref() {
        Some([]) => {
            text +=
                "\nUsher finds the violations that the other tool has recorded, and no others.\n"
        }
        Some(all) => {
            text += "\nViolations that differ from the constraints' status, or from Kyverno's reports:\n";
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
    let Difference { policy, recorded, found, only_recorded, only_found, note } = difference;
    let totals = recorded.map(|total| format!("{total} are recorded, and Usher finds {found}"));
    let head = Vec::from_iter(totals.into_iter().chain(note.clone())).join("; ");
    let mut text = format!("  {}\n", one_line(&format!("{policy}: {head}")));
    for (side, violations) in [("only recorded", only_recorded), ("only by Usher", only_found)] {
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
