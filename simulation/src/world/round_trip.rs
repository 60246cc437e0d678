//! Deletes with a backup and then restores, and kills both at random. Somebody may act in between. Everything has to
//! come back as it was, or else the restore fails and names each difference, or is refused and changes nothing.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use kube_unwind::{
    Backup, BackupKey, BackupPlace, Error, ErrorKind, Event, Observer, Plan, Report, Restore, RestorePlan,
};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::helm::HelmRelease;
use super::stage::Stage;
use super::{SETTLING_TIME, TIMEOUT, installation, network, paused_runtime, request};
use crate::scenario::{Action, Calls, Fault, Installer, Scenario, Step, Subject, Trigger, manifests};
use crate::server::{Actor, Key, Server};

const MOST_RUNS: usize = 12;
/// Their controllers make them again under other names.
const TRANSIENT_KINDS: [&str; 4] = ["Pod", "ReplicaSet", "Lease", "PersistentVolume"];

/// Returns what did not come back as it was, or `None` if the teardown was refused. `folder` is an empty one, for the
/// backup and its key.
pub fn play(seed: u64, folder: &Path) -> Option<Vec<String>> {
    let scenario = Scenario { schedule: faults(seed), ..Scenario::generate(seed) };
    paused_runtime().block_on(delete_and_restore(&scenario, folder))
}

/// The same schedule runs twice: for the teardown, and for the restore.
fn faults(seed: u64) -> Vec<Step> {
    let mut random = Rng::with_seed(seed);
    let lost_reply = Fault::LostReply { calls: Calls::Writes, count: 1 };
    let mut steps = Vec::new();
    for fault in
        [Fault::Kill, Fault::Kill, Fault::Kill, lost_reply, Fault::ServerError { calls: Calls::Reads, count: 2 }]
    {
        let latest = if random.bool() { 50 } else { 200 };
        steps.push(Step { trigger: Trigger::BeforeRequest(random.u32(1..latest)), action: Action::Fault(fault) });
    }
    steps
}

async fn delete_and_restore(scenario: &Scenario, folder: &Path) -> Option<Vec<String>> {
    let stage = installation::set_up(scenario).await;
    let server = stage.server.clone();
    let mut before = essences(&server);

    // In some seeds, each run is on another machine, and so does not find the backup of the one before.
    let (changes_machine, runs) = (scenario.seed % 3 == 2, Cell::new(0));
    let (key, file_of) = (folder.join("key"), |run: usize| folder.join(format!("{run}.age")));
    let deleted = until_not_killed(&stage, async |cluster| {
        let mut backup = Backup::new(BackupPlace::File(file_of(runs.get())));
        backup.key = Some(BackupKey::MadeOnFirstUse(key.clone()));
        runs.set(runs.get() + usize::from(changes_machine));
        request::send(scenario, cluster, &Willing, Some(&backup)).await
    })
    .await;
    let files: Vec<PathBuf> = (0..=runs.get()).map(file_of).filter(|file| file.exists()).collect();
    match deleted {
        Err(error) if error.kind() == ErrorKind::Refused && files.is_empty() => return None,
        Err(error) if matches!(error.kind(), ErrorKind::Refused | ErrorKind::NotFound) => {}
        Ok(_) => {}
        Err(error) => return Some(vec![format!("the teardown failed: {error}")]),
    }
    sleep(SETTLING_TIME).await;

    let has_met_somebody = somebody_acts(scenario, &server);
    let in_between = essences(&server);

    // What an earlier run only changed, as it does an object that it keeps, is known to that run's backup alone.
    before.retain(|key, _| files.len() < 2 || !in_between.contains_key(key));
    let mut named = String::new();
    // Only a restore that fails sends the user to the backup before.
    for (earlier, file) in files.iter().enumerate().rev() {
        let mut restore = Restore::new(file, &key);
        restore.timeout = TIMEOUT;
        match until_not_killed(&stage, async |cluster| cluster.restore(&restore, &Willing).await).await {
            Ok(_) => break,
            Err(error) if earlier > 0 && error.code() == "not-restored" => {}
            Err(error) if has_met_somebody && error.kind() == ErrorKind::Refused => {
                return Some(differences(&in_between, &essences(&server), ""));
            }
            Err(error) if has_met_somebody && error.code() == "not-restored" => named = error.to_string(),
            Err(error) => return Some(vec![format!("the restore failed: {error}")]),
        }
    }
    sleep(SETTLING_TIME).await;
    Some(differences(&before, &essences(&server), &named))
}

/// In some seeds, takes the name of an object that the teardown has deleted, or installs the Helm release anew.
fn somebody_acts(scenario: &Scenario, server: &Server) -> bool {
    let anchor = Subject::Anchor.key();
    if server.get(&anchor).is_some() {
        return false;
    }
    match scenario.seed % 3 {
        0 => {
            let mut theirs = manifests::config_map(&anchor.namespace, &anchor.name);
            theirs["data"] = json!({"theirs": "yes"});
            server.create(Actor::Person, theirs).is_ok()
        }
        1 if scenario.installer == Installer::Helm => {
            HelmRelease::app(scenario).reinstall(server).is_ok() && server.get(&anchor).is_some()
        }
        _ => false,
    }
}

/// Those that the message does not name.
fn differences(before: &BTreeMap<Key, Value>, after: &BTreeMap<Key, Value>, message: &str) -> Vec<String> {
    let changed =
        before.iter().filter(|(key, essence)| after.get(key) != Some(essence) && !message.contains(&key.to_string()));
    changed.map(|(key, essence)| format!("{key} was {essence}, and is {}", json!(after.get(key)))).collect()
}

async fn until_not_killed(
    stage: &Arc<Stage>,
    work: impl AsyncFn(&kube_unwind::Cluster) -> Result<Report, Error>,
) -> Result<Report, Error> {
    stage.start_schedule();
    for _ in 0..MOST_RUNS {
        let client = network::connect(stage, request::namespace(&stage.scenario));
        tokio::select! {
            biased;
            () = stage.killed() => {}
            result = work(&client.cluster) => {
                stage.stop_schedule();
                return result;
            }
        }
    }
    unreachable!("the schedule has fewer kills");
}

fn essences(server: &Server) -> BTreeMap<Key, Value> {
    let objects = server.objects();
    let mut essences = BTreeMap::new();
    for object in &objects {
        let key = Key::of(object);
        if !TRANSIENT_KINDS.contains(&key.kind.as_str()) {
            essences.insert(key, essence(object, &objects));
        }
    }
    essences
}

fn essence(object: &Value, all: &[Arc<Value>]) -> Value {
    let metadata = &object["metadata"];
    let mut owners = Vec::new();
    for reference in metadata["ownerReferences"].as_array().into_iter().flatten() {
        let owner = all.iter().find(|owner| owner["metadata"]["uid"] == reference["uid"]);
        owners.push(owner.map(|owner| Key::of(owner).to_string()));
    }

    let mut annotations = metadata["annotations"].as_object().cloned().unwrap_or_default();
    annotations.remove("unwind.dev/restored");

    let mut essence = object.clone();
    essence["status"] = Value::Null;
    essence["metadata"] = json!({"labels": metadata["labels"], "annotations": annotations, "owners": owners});
    match object["kind"].as_str() {
        // It has a new disk, and a record has the new UIDs.
        Some("PersistentVolumeClaim") => essence["spec"]["volumeName"] = Value::Null,
        Some("Secret") if object["type"] == "unwind.dev/record" => essence["data"] = Value::Null,
        _ => {}
    }
    essence
}

struct Willing;

impl Observer for Willing {
    fn event(&self, _: &Event) {}

    fn confirm(&self, _: &Plan) -> bool {
        true
    }

    fn confirm_restore(&self, _: &RestorePlan) -> bool {
        true
    }
}
