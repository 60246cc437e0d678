//! What the provider says when it does not run a teardown.

use crate::changes::Conflict;
use crate::protocol::Diagnostic;

const HOW_TO_MOVE: &str = "To rename the resource, move it into a module or change its key, add a `moved` block.";
const HOW_TO_EMPTY: &str = "To empty the cluster first, take back the change that replaces it, \
    run `destroy -target=ADDRESS` on this resource, and then make the change again. \
    If the cluster is gone already, run `state rm ADDRESS`.";

pub fn protected() -> Diagnostic {
    let detail = format!(
        "Destroying this resource would delete its targets, and deletion_protection is true in the state.\n\n\
         {HOW_TO_MOVE} To drop it and delete nothing, use a `removed` block with destroy = false.\n\n\
         To run the teardown, set deletion_protection = false, apply that, and then destroy."
    );
    Diagnostic::error("This teardown is protected", detail)
}

pub fn conflict(conflict: &Conflict) -> Diagnostic {
    let (summary, way_out) = match conflict {
        Conflict::CreatedAndDestroyed => (
            "This plan destroys a teardown and creates one that may have the same targets",
            "If you do mean to delete the targets, destroy the old resource in one run and create the new one in the next.",
        ),
        Conflict::KeptAndDestroyed => (
            "This plan destroys a teardown whose targets another one still has",
            "To drop the old or deposed resource and delete nothing, run `state rm ADDRESS` and apply again.",
        ),
    };
    Diagnostic::error(summary, format!("That would delete the targets. {HOW_TO_MOVE}\n\n{way_out}"))
}

pub fn replaced() -> Diagnostic {
    let detail = format!(
        "A replacement deletes nothing. To run the teardown, destroy the resource without creating it again. {HOW_TO_MOVE}"
    );
    Diagnostic::warning("The resource is replaced, and its teardown is not run", detail)
}

pub fn not_planned() -> Diagnostic {
    Diagnostic::error("Another version of the provider made this plan", "Nothing was changed. Plan again.")
}

pub fn cluster_may_be_replaced() -> Diagnostic {
    let detail = format!(
        "The provider's host is not known yet. If this plan replaces the cluster, the teardown does not run first. \
         {HOW_TO_EMPTY}"
    );
    Diagnostic::warning("The cluster may be replaced without being emptied", detail)
}

pub fn replaced_with_its_cluster() -> Diagnostic {
    let detail = format!(
        "The provider's host is not known yet, so it cannot reach the old cluster in this run. {HOW_TO_EMPTY}\n\n\
         {HOW_TO_MOVE}"
    );
    Diagnostic::error("This plan replaces the teardown with its cluster, which would not be emptied", detail)
}
