//! What each command ends with, as text or as JSON events.

use kube_unwind::{Condition, Difference, Effect, Finding, Listing, ObjectRef, Report, Status, show_duration};
use serde_json::json;

use super::Output;
use crate::args::Format;

const NAMED: usize = 20;

fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")).collect::<Vec<_>>().join("   ")
    };
    rows.iter().map(|row| line(row).trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

fn row<const N: usize>(cells: [&str; N]) -> Vec<String> {
    cells.map(str::to_owned).into()
}

impl Output {
    pub fn applied(&self, report: &Report) {
        let changes =
            self.progress().changes.iter().map(|(verb, number)| format!("{number} {verb}")).collect::<Vec<_>>();
        let parts: Vec<_> =
            changes.into_iter().chain((report.deleted > 0).then(|| format!("{} deleted", report.deleted))).collect();
        self.conclude(report, &if parts.is_empty() { "nothing to apply".into() } else { parts.join(", ") });
    }

    pub fn deleted(&self, report: &Report) {
        self.conclude(report, &format!("{} gone", report.deleted));
    }

    fn conclude(&self, report: &Report, summary: &str) {
        self.progress().end();
        let list = |heading: &str, objects: &[ObjectRef]| {
            let named: String = objects.iter().take(NAMED).map(|object| format!("\n  {object}")).collect();
            let more =
                if objects.len() > NAMED { format!("\n  and {} more", objects.len() - NAMED) } else { String::new() };
            if objects.is_empty() { String::new() } else { format!("\n{heading}:{named}{more}") }
        };
        match self.0.format {
            Format::Json => self.json("done", json!({"dryRun": self.0.is_dry_run, "report": report})),
            Format::Mermaid => {}
            Format::Text if self.0.is_dry_run => self.print("Dry run: nothing was changed."),
            Format::Text => {
                let took = show_duration(self.progress().began.elapsed());
                let pending =
                    list("Still pending; the same command checks again and clears the record", &report.pending);
                let unverified =
                    list("Deletion accepted, unverified, since you may no longer look", &report.unverified);
                self.print(&format!("Done in {took}: {summary}.{pending}{unverified}"));
            }
        }
    }

    fn items(&self, event: &str, items: impl IntoIterator<Item = serde_json::Value>, warnings: &[String]) {
        items.into_iter().for_each(|item| self.json(event, item));
        warnings.iter().for_each(|message| self.json("warning", json!({"message": message})));
        self.json("done", json!({}));
    }

    pub fn findings(&self, findings: &[Finding]) {
        match findings {
            _ if self.is_json() => self.items("finding", findings.iter().map(|finding| json!(finding)), &[]),
            [] => self.print("Nothing is stuck."),
            _ => self.print(&findings.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n\n")),
        }
    }

    pub fn listing(&self, listing: &Listing, namespace: Option<&str>) {
        if self.is_json() {
            return self.items(
                "installation",
                listing.installations.iter().map(|found| json!(found)),
                &listing.warnings,
            );
        }
        listing.warnings.iter().for_each(|warning| self.warn(warning));
        if listing.installations.is_empty() {
            let place = namespace.map(|name| format!(" in namespace {name}; -A looks in all")).unwrap_or_default();
            return self.progress().remark(&format!("No installations{place}."));
        }
        let rows = listing
            .installations
            .iter()
            .map(|found| row([&found.namespace, &found.target, &found.installer, &found.state]));
        self.print(&table(
            &[row(["NAMESPACE", "TARGET", "INSTALLER", "STATE"])].into_iter().chain(rows).collect::<Vec<_>>(),
        ));
    }

    pub fn status(&self, status: &Status) {
        if self.is_json() {
            return self.items("status", [json!(status)], &[]);
        }
        status.warnings.iter().for_each(|warning| self.warn(warning));
        let present = status.members.iter().filter(|member| member.condition != Condition::Missing).count();
        let state = status.state.iter().map(|state| format!("{state}, ")).collect::<String>();
        self.print(&format!("{}: {state}{present} of {} members present", status.target, status.members.len()));
        for (heading, releases) in
            [("uses", &status.uses), ("used by", &status.used_by)].iter().filter(|(_, names)| !names.is_empty())
        {
            self.print(&format!("{heading}: {}", releases.join(", ")));
        }
        let rows = status.members.iter().map(|member| {
            let condition = json!(member.condition).as_str().unwrap_or_default().replace('-', " ");
            row([&member.step.to_string(), &member.object.to_string(), &condition, &member.details.join("; ")])
        });
        if !status.members.is_empty() {
            self.print(&format!(
                "\n{}",
                table(&[row(["STEP", "OBJECT", "STATE", "DETAILS"])].into_iter().chain(rows).collect::<Vec<_>>())
            ));
        }
    }

    pub fn differences(&self, differences: &[Difference]) {
        if self.is_json() {
            return self.items("difference", differences.iter().map(|difference| json!(difference)), &[]);
        }
        for Difference { object, effect, text, .. } in differences {
            self.print(&match effect {
                Effect::Create => format!("--- /dev/null\n+++ {object}\n{text}"),
                Effect::Prune => format!("--- {object} (pruned)\n+++ /dev/null"),
                Effect::Fail => format!("!!! {object} would fail: {text}"),
                _ => format!("--- {object} (live)\n+++ {object}\n{text}"),
            });
        }
        if differences.is_empty() {
            self.progress().remark("No changes.");
        }
    }
}
