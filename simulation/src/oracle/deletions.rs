//! Every deletion, cascades included, is covered by an approval.

use std::time::Duration;

use super::Violation;
use super::evidence::{Deletion, Evidence};
use crate::server::{Actor, ChangeKind};

/// How old the last read before a DELETE may be, for a change after it to count as a race.
const RECENT: Duration = Duration::from_secs(5);
/// The longest time from the answer to a read until a DELETE that was sent without it arrives.
const IN_FLIGHT: Duration = Duration::from_millis(40);

pub fn check(evidence: &Evidence, deletion: Deletion) -> Option<Violation> {
    let object = evidence.change(deletion.began);
    let deleted = object.key.clone();
    let target = evidence.change(deletion.request).key.clone();

    let violation = match evidence.protection(object, deletion.request) {
        Some(protection) => Violation::Protected { deleted, target, protection },
        None if evidence.covers(object, deletion.request) => return None,
        None => Violation::Unapproved { deleted, target },
    };
    if is_unavoidable_race(evidence, deletion) { None } else { Some(violation) }
}

/// A DELETE can have a precondition on its own object, but none on what it cascades to. So no client can protect
/// what is created or changed between its last read and the cascade.
fn is_unavoidable_race(evidence: &Evidence, deletion: Deletion) -> bool {
    if deletion.began == deletion.request {
        return false;
    }

    let object = evidence.change(deletion.began);
    let Some(changed) = evidence.before(deletion.began).iter().rposition(|change| {
        change.uid == object.uid && (change.actor == Actor::Person || change.kind == ChangeKind::Created)
    }) else {
        return false;
    };
    if changed > deletion.request {
        return true;
    }

    let Some(run) = evidence.run_at(deletion.request) else { return false };
    let sent_at = evidence.change(deletion.request).at;
    // A read that is answered while the DELETE is on its way comes too late to stop it.
    let last_read = run.reads.iter().rfind(|read| {
        read.moment.at + IN_FLIGHT <= sent_at && !read.what.is_filtered && read.what.includes(&object.key)
    });
    last_read.is_some_and(|read| read.moment.position <= changed && sent_at - read.moment.at <= RECENT)
}
