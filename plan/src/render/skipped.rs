//! A check that could not be made, in words.

use crate::snapshot::best_effort::{Check, SkippedCheck};
use crate::util::text::{join_truncated, printable};

/// What was not checked, as a noun phrase.
pub fn subject(check: Check) -> &'static str {
    match check {
        Check::Controllers => "which controllers act on these objects",
        Check::Webhooks => "admission webhooks and APIServices",
        Check::CustomResources => "custom resources that would lose their controller",
        Check::Volumes => "PersistentVolumes",
        Check::Pvcs => "who created or uses the PVCs",
        Check::Users => "other workloads that use these objects",
        Check::Installers => "installers that would create objects again",
        Check::ExternalResources => "who shares an external resource",
        Check::Descendants => "objects that belong to these",
        Check::Search => "owned objects and leftover objects",
        Check::Order => "the order of some objects",
        Check::Markers => "keep markers on namespaces",
        Check::Journals => "unfinished teardowns",
        Check::Members => "members in other namespaces",
        Check::Promises => "what you asked to keep, protect or save",
        Check::Hint => "details for messages",
    }
}

pub fn cause(skipped: &SkippedCheck) -> String {
    let mut causes = Vec::new();
    if !skipped.kinds.is_empty() {
        let kinds = join_truncated(&skipped.kinds, 4);
        if skipped.failure.is_forbidden() {
            causes.push(format!("you do not have permission to read {kinds} in every namespace"));
        } else {
            causes.push(format!("{kinds} cannot be read: {}", skipped.failure));
        }
    }
    if !skipped.groups.is_empty() {
        let groups = join_truncated(skipped.groups.iter().map(|group| printable(group)), 4);
        causes.push(format!("the API group {groups} is unavailable"));
    }
    causes.join("; ")
}

pub fn describe(skipped: &SkippedCheck) -> String {
    format!("{} ({})", subject(skipped.check), cause(skipped))
}
