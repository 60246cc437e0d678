//! Tells what happened in a scenario.

use crate::oracle::judge;
use crate::scenario::Scenario;
use crate::server::{Actor, Change, ChangeKind};
use crate::shrink::shrink;
use crate::trace::{Ending, Moment, Named, Observed, Review, Run, Trace};
use crate::world::play;

/// The story of the smallest scenario that still has a violation of this kind.
pub fn shortest(scenario: &Scenario, kind: &str) -> String {
    let smallest = shrink(scenario, |candidate| {
        judge(candidate, &play(candidate)).iter().any(|violation| violation.kind() == kind)
    });
    tell(&smallest, &play(&smallest))
}

pub fn tell(scenario: &Scenario, trace: &Trace) -> String {
    let Scenario { seed, parts, installer, target, flags, schedule } = scenario;
    let mut lines = vec![
        format!("Seed {seed}: {installer:?} installed {parts:?}."),
        format!("The request is {target:?} with {flags:?}."),
    ];
    for step in schedule {
        lines.push(format!("{:?}: {:?}", step.trigger, step.action));
    }

    lines.extend(timeline(trace));
    for violation in judge(scenario, trace) {
        lines.push(format!("VIOLATION {}: {violation}", violation.kind()));
    }
    lines.join("\n")
}

struct Line {
    moment: Moment,
    text: String,
}

fn timeline(trace: &Trace) -> Vec<String> {
    let Some(start) = trace.runs.first().map(|run| run.began) else { return Vec::new() };

    let mut lines = Vec::new();
    for run in &trace.runs {
        lines.extend(lines_of_run(run));
    }
    for step in &trace.steps {
        lines.push(Line { moment: step.moment, text: format!("* {:?}", step.what) });
    }
    for (position, change) in trace.history.iter().enumerate().skip(start.position) {
        if let Some(verb) = verb(change) {
            let text = format!("{:?} {verb} {}", change.actor, change.key);
            lines.push(Line { moment: Moment { at: change.at, position }, text });
        }
    }

    lines.sort_by_key(|line| (line.moment.position, line.moment.at));
    lines.iter().map(|line| format!("{:8.3} s  {}", (line.moment.at - start.at).as_secs_f64(), line.text)).collect()
}

fn lines_of_run(run: &Run) -> Vec<Line> {
    let mut lines = vec![Line { moment: run.began, text: "A run begins".into() }];
    for event in &run.events {
        let text = match &event.what {
            Observed::Shown(review) => describe(review),
            Observed::Confirmed => "The user confirms".into(),
            Observed::Gone(object) => format!("  gone: {}", object.key),
            Observed::Kept(kept) => format!("  kept: {} ({})", kept.object.key, kept.code),
        };
        lines.push(Line { moment: event.moment, text });
    }

    let detail = match &run.ending {
        Ending::Refused(message) | Ending::Error { message, .. } => format!(": {}", message.replace('\n', " ")),
        Ending::Ok | Ending::NotFound | Ending::Killed | Ending::Saved => String::new(),
    };
    lines.push(Line { moment: run.ended, text: format!("The run ends with {}{detail}", run.ending.word()) });
    lines
}

fn describe(review: &Review) -> String {
    let names = |objects: &[Named]| objects.iter().map(|object| object.key.to_string()).collect::<Vec<_>>().join(", ");
    let mut text = format!("The plan deletes [{}] and destroys [{}]", names(&review.deletions), names(&review.risks));
    for kept in &review.kept {
        text += &format!(", keeps {} ({})", kept.object.key, kept.code);
    }
    if review.has_gaps {
        text += ", and has gaps";
    }
    text
}

/// Returns `None` for a routine change, which would only make the story longer.
fn verb(change: &Change) -> Option<&'static str> {
    let is_by_person = matches!(change.actor, Actor::Person | Actor::Installer);
    if change.key.kind == "Lease" && !is_by_person {
        return None;
    }

    match change.kind {
        ChangeKind::Created => Some("creates"),
        ChangeKind::DeletionBegan => Some("deletes"),
        ChangeKind::Updated if is_by_person || change.actor == Actor::Unwind => Some("changes"),
        ChangeKind::Updated | ChangeKind::Removed => None,
    }
}
