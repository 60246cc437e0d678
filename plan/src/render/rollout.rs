//! A failing pod in words, with the command that shows more.

use super::commands::Commands;
use crate::k8s::kinds::POD;
use crate::k8s::rollout::{Evidence, FailingObject};

pub fn failing(failing: &FailingObject, commands: &Commands) -> String {
    let FailingObject { object, failure } = failing;

    let verb = if object.is(POD) { "is failing" } else { "cannot create pods" };
    let mut cause = failure.reason.clone();
    if !failure.message.is_empty() {
        cause = format!("{cause}: {}", failure.message.trim_end_matches('.'));
    }

    let read_log = |flags: &[&str]| format!("To see its log, run: {}", commands.on("kubectl", "logs", object, flags));
    let advice = match &failure.evidence {
        Evidence::Events => format!("To see its events, run: {}", commands.on("kubectl", "describe", object, &[])),
        Evidence::AllLogs => read_log(&["--all-containers"]),
        Evidence::Log { container } => read_log(&["-c", container]),
        Evidence::PreviousLog { container } => read_log(&["-c", container, "--previous"]),
    };
    format!("{object} {verb} ({cause}).\n    {advice}")
}
