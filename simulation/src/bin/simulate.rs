//! `simulate 0..10000` judges a range of seeds. `simulate 17` tells the story of one, cut down to what a failure needs.

use std::collections::BTreeMap;
use std::ops::Range;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use unwind_simulation::oracle::{Violation, judge};
use unwind_simulation::scenario::Scenario;
use unwind_simulation::story;
use unwind_simulation::world::play;

struct Verdict {
    seed: u64,
    first_ending: &'static str,
    last_ending: &'static str,
    violations: Vec<Violation>,
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let seeds = match arguments.as_slice() {
        [argument] => parse(argument),
        _ => None,
    };
    let Some(seeds) = seeds else {
        eprintln!("usage: simulate SEED, or simulate FIRST..END");
        return ExitCode::from(2);
    };

    let verdicts = judge_all(&seeds);
    let failed = verdicts.iter().filter(|verdict| !verdict.violations.is_empty()).count();
    if let [verdict] = &verdicts[..] {
        let scenario = Scenario::generate(verdict.seed);
        match verdict.violations.first() {
            Some(violation) => println!("{}\n", story::shortest(&scenario, violation.kind())),
            None => println!("{}\n", story::tell(&scenario, &play(&scenario))),
        }
    }
    for verdict in &verdicts {
        if let Some(violation) = verdict.violations.first() {
            println!("Seed {}, {}: {violation}", verdict.seed, violation.kind());
        }
    }

    println!("{failed} of {} seeds broke a guarantee.", verdicts.len());
    println!("The first run ended with: {}", tally(verdicts.iter().map(|verdict| verdict.first_ending)));
    println!("The last run ended with: {}", tally(verdicts.iter().map(|verdict| verdict.last_ending)));
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn parse(text: &str) -> Option<Range<u64>> {
    let Some((first, end)) = text.split_once("..") else {
        let seed: u64 = text.parse().ok()?;
        return Some(seed..seed.checked_add(1)?);
    };
    let seeds = first.parse().ok()?..end.parse().ok()?;
    if seeds.is_empty() { None } else { Some(seeds) }
}

fn judge_all(seeds: &Range<u64>) -> Vec<Verdict> {
    let next = AtomicU64::new(seeds.start);
    let work = || {
        let mut verdicts = Vec::new();
        loop {
            let seed = next.fetch_add(1, Ordering::Relaxed);
            if !seeds.contains(&seed) {
                return verdicts;
            }
            verdicts.push(judge_one(seed));
        }
    };

    let cores = thread::available_parallelism().map_or(1, usize::from);
    let mut verdicts: Vec<Verdict> = thread::scope(|scope| {
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("a scenario panicked")).collect()
    });
    verdicts.sort_by_key(|verdict| verdict.seed);
    verdicts
}

fn judge_one(seed: u64) -> Verdict {
    let scenario = Scenario::generate(seed);
    let trace = play(&scenario);
    Verdict {
        seed,
        first_ending: trace.runs[0].ending.word(),
        last_ending: trace.runs[trace.runs.len() - 1].ending.word(),
        violations: judge(&scenario, &trace),
    }
}

fn tally<'a>(words: impl Iterator<Item = &'a str>) -> String {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for word in words {
        *counts.entry(word).or_default() += 1;
    }
    counts.iter().map(|(word, count)| format!("{count} {word}")).collect::<Vec<_>>().join(", ")
}
