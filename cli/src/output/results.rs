//! What each command ends with, as text or as JSON events.

use std::io::IsTerminal;
use std::path::Path;

use jiff::Timestamp;
use kube_unwind::{
    Condition, Difference, Effect, Explanation, Finding, Installation, Leftovers, Listing, Merge, ObjectRef, Report,
    SavedBackup, SavedSnapshot, Status, Unmanaged, UnmanagedObjects, Warning, show_age, show_duration,
};
use serde_json::{Value, json};

use super::Output;
use super::table::Table;
use crate::args::Format;

const SHOWN_OBJECTS: usize = 20;

impl Output {
    pub fn applied(&self, report: &Report) {
        let mut parts = Vec::new();
        for (verb, number) in &self.progress().changes {
            parts.push(format!("{number} {verb}"));
        }
        if report.deleted > 0 {
            parts.push(format!("{} deleted", report.deleted));
        }

        if parts.is_empty() {
            self.conclude(report, "nothing to apply");
        } else {
            self.conclude(report, &parts.join(", "));
        }
    }

    pub fn deleted(&self, report: &Report) {
        let mut summary = format!("{} deleted", report.deleted);
        if !report.kept.is_empty() {
            summary += &format!(", {} kept although the plan listed them for deletion", report.kept.len());
        }
        self.conclude(report, &summary);
    }

    pub fn restored(&self, report: &Report) {
        self.conclude(report, &format!("{} restored, {} skipped", report.applied, report.skipped.len()));
    }

    pub fn backups(&self, backups: &[SavedBackup], folder: &Path) {
        if self.is_json() {
            for backup in backups {
                let mut fields = json!(backup);
                fields["path"] = backup.path.to_string_lossy().into();
                self.print_event("backup", fields);
            }
            self.print_done_event();
        } else if backups.is_empty() {
            self.print_to_stderr(&format!("There are no backups in {folder:?}."));
        } else {
            self.print(&backup_table(backups).to_string());
        }
    }

    pub fn saved_plan(&self, path: &Path) {
        if self.0.format == Format::Text {
            self.print_to_stderr(&format!("The plan is saved in {path:?}. Run it with `unwind delete --plan FILE`."));
        }
    }

    fn conclude(&self, report: &Report, summary: &str) {
        self.progress().end();

        match self.0.format {
            Format::Json => self.print_event("done", json!({"dryRun": self.0.is_dry_run, "report": report})),
            Format::Markdown | Format::Mermaid => {}
            Format::Text if self.0.is_dry_run => self.print("Dry run: nothing was changed."),
            Format::Text => {
                let took = show_duration(self.progress().began.elapsed());
                self.print_prose(&format!("Done in {took}: {summary}."));
                self.print_objects(
                    "Still pending. Run the same command again to check these objects and to remove the record",
                    &report.pending,
                );
                self.print_objects(
                    "The server accepted these deletions, but you no longer have permission to verify them",
                    &report.unverified,
                );
                if !report.outlives.is_empty() {
                    self.print_prose("These were not destroyed, and may still cost money:");
                }
                for resource in &report.outlives {
                    self.print_prose(&format!("  {}", resource.message));
                }
            }
        }
    }

    fn print_objects(&self, heading: &str, objects: &[ObjectRef]) {
        if objects.is_empty() {
            return;
        }

        self.print_prose(&format!("{heading}:"));
        for object in objects.iter().take(SHOWN_OBJECTS) {
            self.print(&format!("  {object}"));
        }
        if objects.len() > SHOWN_OBJECTS {
            self.print(&format!("  and {} more", objects.len() - SHOWN_OBJECTS));
        }
    }

    fn print_done_event(&self) {
        self.print_event("done", json!({}));
    }

    pub fn leftovers(&self, leftovers: &Leftovers) {
        match self.0.format {
            Format::Json => {
                for leftover in leftovers.found() {
                    self.print_event("leftover", json!(leftover));
                }
                for gap in leftovers.not_checked() {
                    self.note("not-checked", &format!("not checked: {gap}"));
                }
            }
            Format::Markdown => self.print(&leftovers.to_markdown(self.0.shows_full_plan)),
            _ => self.print(&leftovers.to_text_within(self.0.shows_full_plan, super::columns())),
        }
    }

    pub fn merge(&self, merge: &Merge) {
        match self.0.format {
            Format::Json => self.print_event("merge", json!(merge)),
            Format::Markdown => self.print_markdown(&merge.to_markdown(self.0.shows_full_plan)),
            _ => self.print(&super::coloured(
                &merge.to_text_within(self.0.shows_full_plan, super::columns()),
                console::Style::new(),
            )),
        }
    }

    pub fn end_search(&self) {
        if self.is_json() {
            self.print_done_event();
        }
    }

    pub fn explanation(&self, explanation: &Explanation) {
        if self.is_json() {
            self.print_event("explanation", json!(explanation));
            self.print_done_event();
        } else {
            self.print(&explanation.to_text_within(self.0.shows_full_plan, super::columns()));
        }
    }

    pub fn findings(&self, findings: &[Finding]) {
        if self.is_json() {
            for finding in findings {
                self.print_event("finding", json!(finding));
            }
            self.print_done_event();
        } else if findings.is_empty() {
            self.print("Nothing is stuck.");
        } else {
            let paragraphs: Vec<String> = findings.iter().map(ToString::to_string).collect();
            self.print_prose(&paragraphs.join("\n\n"));
        }
    }

    pub fn listing(&self, listing: &Listing, namespace: Option<&str>) {
        let events = listing.installations.iter().map(|row| json!(row)).collect();
        let table = || installation_table(&listing.installations, namespace);
        self.rows("installation", events, &listing.warnings, table, none_in("installations", namespace));
    }

    pub fn unmanaged(&self, found: &UnmanagedObjects, namespace: Option<&str>) {
        let events = found.objects.iter().map(|row| json!(row)).collect();
        let table = || unmanaged_table(&found.objects);
        self.rows(
            "unmanaged",
            events,
            &found.warnings,
            table,
            none_in("unmanaged workloads, disks or load balancers", namespace),
        );
    }

    fn rows(&self, event: &str, rows: Vec<Value>, warnings: &[Warning], table: impl Fn() -> Table, if_none: String) {
        if self.is_json() {
            for row in rows {
                self.print_event(event, row);
            }
            self.list_warnings(warnings);
            self.print_done_event();
            return;
        }
        self.list_warnings(warnings);
        if rows.is_empty() { self.print_to_stderr(&if_none) } else { self.print(&table().to_string()) }
    }

    fn list_warnings(&self, warnings: &[Warning]) {
        for warning in warnings {
            self.note(warning.code, &warning.message);
        }
    }

    pub fn saved_snapshot(&self, snapshot: &SavedSnapshot, path: &Path) {
        self.list_warnings(&snapshot.warnings);
        if self.is_json() {
            self.print_event("snapshot", json!({"path": path.to_string_lossy(), "objects": snapshot.objects}));
            self.print_done_event();
        } else {
            self.print(&format!("Saved {} objects in {path:?}. Use it with `--snapshot FILE`.", snapshot.objects));
        }
    }

    pub fn status(&self, status: &Status) {
        if self.is_json() {
            self.print_event("status", json!(status));
            self.print_done_event();
            return;
        }

        for warning in &status.warnings {
            self.warn(warning);
        }

        let present = status.members.iter().filter(|member| member.condition != Condition::Missing).count();
        let members = format!("{present} of {} members present", status.members.len());
        match &status.state {
            Some(state) => self.print(&format!("{}: {state}, {members}", status.target)),
            None => self.print(&format!("{}: {members}", status.target)),
        }
        if !status.uses.is_empty() {
            self.print(&format!("uses: {}", status.uses.join(", ")));
        }
        if !status.used_by.is_empty() {
            self.print(&format!("used by: {}", status.used_by.join(", ")));
        }
        if !status.members.is_empty() {
            self.print(&format!("\n{}", member_table(status)));
        }
    }

    pub fn differences(&self, differences: &[Difference]) {
        if self.is_json() {
            for difference in differences {
                self.print_event("difference", json!(difference));
            }
            self.print_done_event();
            return;
        }

        for difference in differences {
            self.print(&difference_text(difference));
        }
        if differences.is_empty() {
            self.print_to_stderr("No changes.");
        }
    }
}

/// With all namespaces, each target has its namespace in it, so that any of them can be passed to one command.
fn installation_table(all: &[Installation], namespace: Option<&str>) -> Table {
    let target =
        |found: &Installation| if namespace.is_some() { found.target.clone() } else { found.qualified_target.clone() };

    let mut table = Table::default();
    // Each target has its namespace and its installer in it, so a narrow terminal can do without those.
    let is_narrow = std::io::stdout().is_terminal() && super::columns() < 100;
    if !is_narrow {
        table.add_column("NAMESPACE", all.iter().map(|found| cell(found.namespace.as_deref())));
    }
    table.add_column("TARGET", all.iter().map(target));
    if !is_narrow {
        table.add_column("INSTALLER", all.iter().map(|found| found.installer.clone()));
    }
    table.add_column("STATE", all.iter().map(|found| cell(Some(&found.state))));
    table.add_column("AGE", all.iter().map(|found| cell(show_age(&found.created, Timestamp::now()).as_deref())));
    if all.iter().any(|found| found.chart.is_some()) {
        table.add_column("CHART", all.iter().map(|found| cell(found.chart.as_ref().map(|chart| &*chart.name))));
        table.add_column("VERSION", all.iter().map(|found| cell(found.chart.as_ref().map(|chart| &*chart.version))));
    }
    table
}

fn unmanaged_table(all: &[Unmanaged]) -> Table {
    // The kind and the name as a command line takes them, with any control character spelled out.
    let target = |id: &ObjectRef| id.argument().escape_debug().to_string();

    let mut table = Table::default();
    table.add_column("NAMESPACE", all.iter().map(|found| cell(Some(&found.object.ns().escape_debug().to_string()))));
    table.add_column("TARGET", all.iter().map(|found| target(&found.object)));
    table.add_column("WHAT", all.iter().map(|found| found.what.to_owned()));
    table.add_column("OWNER", all.iter().map(|found| cell(found.owner.as_ref().map(target).as_deref())));
    table.add_column("SIZE", all.iter().map(|found| cell(found.size.as_deref())));
    table.add_column("ID", all.iter().map(|found| cell(found.id.as_deref())));
    table.add_column("AGE", all.iter().map(|found| cell(show_age(&found.created, Timestamp::now()).as_deref())));
    table
}

fn none_in(things: &str, namespace: Option<&str>) -> String {
    match namespace {
        Some(name) => format!("There are no {things} in namespace {name}. To look in all namespaces, add -A."),
        None => format!("There are no {things}."),
    }
}

fn backup_table(all: &[SavedBackup]) -> Table {
    let mut table = Table::default();
    table.add_column("NAME", all.iter().map(|backup| backup.name.clone()));
    table.add_column("AGE", all.iter().map(|backup| cell(show_age(&backup.saved, Timestamp::now()).as_deref())));
    table.add_column("CONTEXT", all.iter().map(|backup| cell(Some(&backup.context))));
    table.add_column("BEFORE", all.iter().map(|backup| backup.problem.clone().unwrap_or_else(|| backup.title.clone())));
    table
}

/// An empty cell would shift the columns for a script that splits the line at spaces.
fn cell(text: Option<&str>) -> String {
    match text {
        None | Some("") => "-".to_owned(),
        Some(text) => text.to_owned(),
    }
}

fn member_table(status: &Status) -> Table {
    let members = &status.members;

    let mut table = Table::default();
    table.add_column("STEP", members.iter().map(|member| member.step.to_string()));
    if members.iter().any(|member| member.wave != 0) {
        table.add_column("WAVE", members.iter().map(|member| member.wave.to_string()));
    }
    table.add_column("OBJECT", members.iter().map(|member| member.object.to_string()));
    table.add_column("STATE", members.iter().map(|member| member.condition.to_string()));
    table.add_column("DETAILS", members.iter().map(|member| member.details.join("; ")));
    table
}

fn difference_text(difference: &Difference) -> String {
    let Difference { object, effect, text, .. } = difference;
    match effect {
        Effect::Create => format!("--- /dev/null\n+++ {object}\n{text}"),
        Effect::Prune => format!("--- {object} (pruned)\n+++ /dev/null\n{text}").trim_end().to_owned(),
        Effect::Fail => format!("!!! {object} would fail: {text}"),
        _ => format!("--- {object} (live)\n+++ {object}\n{text}"),
    }
}
