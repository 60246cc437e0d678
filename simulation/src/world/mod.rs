//! Plays a scenario: installs its cluster, runs its request through its schedule, and runs it again without faults.

mod faults;
mod helm;
mod network;
mod observer;
mod people;
pub mod round_trip;
mod stage;
mod stand_ins;

use std::sync::Arc;
use std::time::Duration;

use kube_unwind::{Apply, Backup, Cluster, Delete, Error, Include, Manifests, Observer, Pattern, Report};
use serde_json::Value;
use tokio::time::sleep;

use self::helm::HelmRelease;
use self::observer::{Recorder, Silent};
use self::stage::Stage;
use crate::objects::{APP, ELSEWHERE, OTHER, SHOP};
use crate::scenario::{Flag, Installer, Part, Scenario, Subject, Target, manifests};
use crate::server::{Actor, Server};
use crate::trace::{Ending, Run, Trace};

const TIMEOUT: Duration = Duration::from_secs(90);
/// Long enough for the controllers to finish what they have begun.
const SETTLING_TIME: Duration = Duration::from_secs(5);
/// How often the request is run again after the faults have stopped.
const RECOVERY_RUNS: usize = 3;

/// # Panics
///
/// If the scenario's cluster cannot be installed. No fault is active at that time.
pub fn play(scenario: &Scenario) -> Trace {
    paused_runtime().block_on(play_to_the_end(scenario))
}

fn paused_runtime() -> tokio::runtime::Runtime {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime without I/O can always be built")
}

/// The namespace that the request is made in.
fn namespace_of(scenario: &Scenario) -> &'static str {
    if let Target::Object(_) = scenario.target { SHOP } else { scenario.home() }
}

async fn play_to_the_end(scenario: &Scenario) -> Trace {
    let server = Server::new();
    server.start_controllers(scenario.seed);
    tokio::spawn(stand_ins::run(server.clone(), scenario.seed));

    let stage = Stage::new(scenario, &server);
    install(&stage).await;
    sleep(SETTLING_TIME).await;

    stage.start_schedule();
    let mut runs = vec![run(&stage).await];
    while runs.last().is_some_and(|last| last.ending == Ending::Killed) {
        runs.push(run(&stage).await);
    }
    stage.stop_schedule();

    for _ in 0..RECOVERY_RUNS {
        if runs.last().is_some_and(|last| last.ending.is_final()) {
            break;
        }
        sleep(SETTLING_TIME).await;
        people::clear_stranded_finalizers(&server);
        runs.push(run(&stage).await);
    }

    // A cascade may go on after the last run has ended.
    sleep(SETTLING_TIME).await;
    Trace { history: server.history(), runs, steps: stage.steps_taken() }
}

async fn install(stage: &Arc<Stage>) {
    let scenario = &stage.scenario;
    let server = &stage.server;
    let create = |object| server.create(Actor::Person, object).expect("a new cluster accepts the scenario's objects");

    create(manifests::namespace(ELSEWHERE));
    if !scenario.has(Part::MemberNamespace) {
        create(manifests::namespace(SHOP));
    }

    let members = manifests::members(scenario);
    match scenario.installer {
        Installer::Helm => HelmRelease { name: APP, namespace: scenario.home() }.install(server, &members).await,
        Installer::Unwind => {
            let client = network::connect(stage, scenario.home());
            if let Err(error) = client.cluster.apply(&apply(&members), &Silent).await {
                panic!("seed {}: the release could not be installed: {error}", scenario.seed);
            }
        }
    }

    if scenario.has(Part::BystanderObject) {
        create(manifests::config_map(SHOP, "bystander"));
    }
    if scenario.has(Part::BystanderInstance) {
        create(manifests::widget(ELSEWHERE, "bystander"));
    }
    if scenario.has(Part::BystanderRelease) {
        let members = [manifests::config_map(ELSEWHERE, "anchor")];
        HelmRelease { name: OTHER, namespace: ELSEWHERE }.install(server, &members).await;
    }
}

async fn run(stage: &Arc<Stage>) -> Run {
    let client = network::connect(stage, namespace_of(&stage.scenario));
    let recorder = Recorder::new(stage);
    let began = stage.now();

    let ending = tokio::select! {
        biased;
        () = stage.killed() => Ending::Killed,
        result = request(&stage.scenario, &client.cluster, &recorder, None) => ending_of(result),
    };
    Run { began, reads: client.reads(), events: recorder.into_events(), ended: stage.now(), ending }
}

async fn request(
    scenario: &Scenario,
    cluster: &Cluster,
    observer: &dyn Observer,
    backup: Option<&Backup>,
) -> Result<Report, Error> {
    let mut include = Vec::new();
    let mut keep: Vec<Pattern> = Vec::new();
    for flag in &scenario.flags {
        match flag {
            Flag::Keep(subject) => keep.push(subject.argument().parse().expect("KIND/NAME is a pattern")),
            Flag::IncludeDependents => include.push(Include::Dependents(None)),
            Flag::IncludeKept => include.push(Include::Kept),
        }
    }

    let target = match (scenario.target, scenario.installer) {
        (Target::Release, Installer::Unwind) => APP.to_owned(),
        (Target::Release, Installer::Helm) => format!("helm:{APP}"),
        (Target::Namespace, _) => Subject::Namespace.argument(),
        (Target::Object(subject), _) => subject.argument(),
        (Target::Prune, _) => {
            let mut apply = apply(&manifests::lasting_members(scenario));
            apply.include = include;
            apply.keep = keep;
            apply.backup = backup.cloned();
            return cluster.apply(&apply, observer).await;
        }
    };

    let mut delete = Delete::new([target]);
    delete.include = include;
    delete.keep = keep;
    delete.backup = backup.cloned();
    delete.timeout = TIMEOUT;
    cluster.delete(&delete, observer).await
}

fn apply(members: &[Value]) -> Apply {
    let manifests = Manifests::parse("scenario.yaml", &manifests::to_yaml(members)).expect("the manifests are valid");
    let mut apply = Apply::new(APP, manifests);
    apply.timeout = TIMEOUT;
    apply
}

fn ending_of(result: Result<Report, Error>) -> Ending {
    match result {
        Ok(_) => Ending::Ok,
        Err(Error::NotFound(_)) => Ending::NotFound,
        Err(error @ Error::Refused(_)) => Ending::Refused(error.to_string()),
        Err(error) => Ending::Error { code: error.code(), message: error.to_string() },
    }
}
