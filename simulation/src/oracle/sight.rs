//! What a run could know. Every excuse rests on this, and this rests on the requests that the run really made.

use std::ops::Range;
use std::time::Duration;

use tokio::time::Instant;

use super::evidence::{Deletion, Evidence};
use super::ledger::Entry;
use crate::scenario::{Action, Fault};
use crate::server::Key;
use crate::trace::{Answer, Call, Run, Verb};

/// The guarantees let a run act on a search for this long, or for so many times as long as the search took.
const FRESH_FOR: Duration = Duration::from_secs(1);
const SEARCH_TIMES: u32 = 5;

/// A DELETE can have a precondition on its own object, and on nothing else. So no client can heed a change of another
/// object that comes after its last read of that object. The read has to be fresh, though.
pub fn is_race(evidence: &Evidence, deletion: Deletion, culprit: usize) -> bool {
    if culprit > deletion.request {
        return true;
    }
    let (changed, target) = (evidence.change(culprit), evidence.change(deletion.request));
    if changed.uid == target.uid {
        return false;
    }

    let run = deletion.run;
    let decided = decided_at(run, target.at, &target.key);
    let Some(read) = last_read(run, &changed.key, decided).filter(|read| read.answer == Answer::Served) else {
        return false;
    };
    let search = search_around(run, read);
    let fresh_for = FRESH_FOR.max(SEARCH_TIMES * (search.end - search.start));
    read.answered.position <= culprit && decided <= search.end + fresh_for && !has_outlasted_outage(run, read, &search)
}

/// When the run set out to delete an object, if the server accepted that at `accepted`. The time in between went to
/// the requests about that object, and to requests that the server failed.
fn decided_at(run: &Run, accepted: Instant, key: &Key) -> Instant {
    let is_about_it = |call: &Call| call.address.as_ref().is_some_and(|at| at.name.is_some() && at.includes(key));
    let is_obstacle = |call: &&Call| is_about_it(call) || (call.verb != Verb::Read && call.answer == Answer::Failed);
    let spans: Vec<_> = run.calls.iter().filter(is_obstacle).map(|call| span(run, call)).collect();
    stretch(accepted..accepted, &spans).start
}

/// The last answer before `time` to a read that would show the object.
fn last_read<'r>(run: &'r Run, key: &Key, time: Instant) -> Option<&'r Call> {
    run.calls.iter().rfind(|call| {
        let would_show = call.address.as_ref().is_some_and(|at| at.filter.is_none() && at.includes(key));
        call.verb == Verb::Read && call.returned <= time && would_show
    })
}

/// The attempt that follows a failed one.
fn retry_of<'r>(run: &'r Run, call: &Call) -> Option<&'r Call> {
    let is_retry =
        |later: &&Call| later.sent >= call.returned && later.verb == call.verb && later.address == call.address;
    if call.answer == Answer::Failed { run.calls.iter().find(is_retry) } else { None }
}

/// For how long a call keeps the client waiting.
fn span(run: &Run, call: &Call) -> Range<Instant> {
    call.sent..retry_of(run, call).map_or(call.returned, |retry| retry.sent)
}

/// Grows a time by all the spans that touch it.
fn stretch(mut time: Range<Instant>, spans: &[Range<Instant>]) -> Range<Instant> {
    loop {
        let before = time.clone();
        for span in spans {
            if span.start <= time.end && time.start <= span.end {
                time = time.start.min(span.start)..time.end.max(span.end);
            }
        }
        if time == before {
            return time;
        }
    }
}

/// Planning takes no time on a paused clock, so the reads of one search follow each other without a pause.
fn search_around(run: &Run, read: &Call) -> Range<Instant> {
    let spans: Vec<_> = run.calls.iter().filter(|call| call.verb == Verb::Read).map(|call| span(run, call)).collect();
    stretch(read.sent..read.returned, &spans)
}

/// Whether another read of the search got its answer only after an outage. A run can then simply read again.
fn has_outlasted_outage(run: &Run, read: &Call, search: &Range<Instant>) -> bool {
    run.calls.iter().filter(|call| call.verb == Verb::Read && search.contains(&call.sent)).any(|first| {
        let mut last = first;
        while let Some(retry) = retry_of(run, last) {
            last = retry;
        }
        last.answer == Answer::Served && last.returned > first.sent.max(read.returned) + FRESH_FOR
    })
}

/// The last search before `time`. What changed after it began may be missing from it.
pub fn last_search(run: &Run, time: Instant) -> Option<Range<Instant>> {
    let is_list = |call: &&Call| {
        call.address
            .as_ref()
            .is_some_and(|at| at.name.is_none() && at.filter.is_none() && !at.resource.starts_with("selfsubject"))
    };
    let last = run.calls.iter().filter(is_list).rfind(|call| call.verb == Verb::Read && call.returned <= time)?;
    Some(search_around(run, last))
}

/// Whether the run's last try before `time` to read the object had failed.
pub fn is_hidden(evidence: &Evidence, run: &Run, key: &Key, time: Instant) -> bool {
    match last_read(run, key, time) {
        Some(read) if read.answer != Answer::Served => true,
        // Discovery says that a group is down, and so nobody asks it.
        read => {
            outages(evidence, read.map_or(run.began.at, |read| read.returned)..time).any(|group| group == key.group)
        }
    }
}

/// An outage passes, so only a missing permission is a reason to leave something for good.
pub fn has_forbidden_read(run: &Run, time: Instant) -> bool {
    run.calls.iter().any(|call| call.verb == Verb::Read && call.answer == Answer::Forbidden && call.returned <= time)
}

/// Whether the run failed to read anything up to `time`.
pub fn has_failed_read(evidence: &Evidence, run: &Run, time: Instant) -> bool {
    run.calls.iter().any(|call| call.verb == Verb::Read && call.answer != Answer::Served && call.returned <= time)
        || outages(evidence, run.began.at..time).next().is_some()
}

/// The groups that were down at some point of a time.
fn outages<'e>(evidence: &'e Evidence, time: Range<Instant>) -> impl Iterator<Item = &'static str> + use<'e> {
    evidence.trace.steps.iter().filter_map(move |step| {
        let Action::Fault(Fault::GroupDown { group, seconds }) = step.what else { return None };
        let overlaps = step.moment.at <= time.end && time.start <= step.moment.at + Duration::from_secs(seconds);
        overlaps.then_some(group)
    })
}

/// Whether an object came and went between two of the run's reads. Its deletion is judged by itself, as a race.
pub fn was_never_shown(evidence: &Evidence, run: &Run, object: &Entry) -> bool {
    let shows_it = |call: &Call| {
        let would_show = call.address.as_ref().is_some_and(|at| at.filter.is_none() && at.includes(object.key));
        let existed = evidence.ledger.entry(object.id, call.answered.position).is_some_and(|then| !then.is_removed);
        call.verb == Verb::Read && would_show && existed
    };
    object.born >= run.began.position && object.is_removed && !run.calls.iter().any(shows_it)
}
