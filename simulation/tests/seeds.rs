//! The engine keeps its guarantees in generated scenarios.

use rstest::rstest;
use unwind_simulation::oracle::judge;
use unwind_simulation::scenario::{Part, Scenario, Target};
use unwind_simulation::shrink::shrink;
use unwind_simulation::story;
use unwind_simulation::world::{play, round_trip};

#[rstest]
fn the_guarantees_hold(#[values(0, 45, 90, 135)] first: u64) {
    for seed in first..first + 45 {
        let scenario = Scenario::generate(seed);
        if let Some(violation) = judge(&scenario, &play(&scenario)).first() {
            panic!("{violation}\n\n{}", story::shortest(&scenario, violation.kind()));
        }
    }
}

/// `UNWIND_ROUND_TRIPS` raises the number of round trips. A teardown that is refused does not count as one.
#[test]
fn a_teardown_and_a_restore_that_are_killed_lose_nothing() {
    let wanted = std::env::var("UNWIND_ROUND_TRIPS").map_or(40, |number| number.parse().unwrap());
    let mut made = 0;
    for seed in 0..2 * wanted {
        let folder = tempfile::tempdir().unwrap();
        let Some(losses) = round_trip::play(seed, folder.path()) else { continue };
        assert_eq!(losses, [""; 0], "seed {seed}: {:?}", Scenario::generate(seed));
        made += 1;
        if made == wanted {
            return;
        }
    }
    panic!("more than half of the teardowns were refused");
}

/// Every change, request and event, with its time since the first change.
fn transcript(scenario: &Scenario) -> Vec<String> {
    let trace = play(scenario);
    let start = trace.history[0].at;

    let mut lines = Vec::new();
    for run in &trace.runs {
        lines
            .extend(run.calls.iter().map(|call| format!("{:?} {:?} {:?}", call.sent - start, call.verb, call.address)));
        lines.extend(run.events.iter().map(|event| format!("{:?} {:?}", event.moment.at - start, event.what)));
        lines.push(format!("{:?}", run.ending));
    }
    for change in &trace.history {
        lines.push(format!("{:?} {:?} {:?} {}", change.at - start, change.actor, change.kind, change.object));
    }
    lines
}

#[test]
fn the_same_seed_gives_the_same_run() {
    for seed in 0..12 {
        let scenario = Scenario::generate(seed);
        let first = transcript(&scenario);
        let second = transcript(&scenario);

        let difference = first.iter().zip(&second).find(|(one, other)| one != other);
        assert_eq!(difference, None, "seed {seed}");
        assert_eq!(first.len(), second.len(), "seed {seed}");
    }
}

#[test]
fn shrinking_keeps_only_what_the_failure_needs() {
    let parts = vec![Part::Steps, Part::Web, Part::Operator, Part::BystanderInstance];
    let scenario = Scenario { parts, target: Target::Release, flags: vec![], ..Scenario::generate(1) };

    let smallest = shrink(&scenario, |candidate| candidate.has(Part::BystanderInstance));

    assert_eq!(smallest.parts, [Part::Operator, Part::BystanderInstance]);
    assert_eq!(smallest.schedule, []);
}
