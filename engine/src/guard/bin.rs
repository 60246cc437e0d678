//! The recycle bin: saves a namespace, a CRD or a Helm release before another tool deletes it, and holds its disks.

use std::collections::HashMap;
use std::fs;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kube_unwind_plan::installers;
use kube_unwind_plan::k8s::identity::Uid;
use kube_unwind_plan::k8s::kinds::PV;
use kube_unwind_plan::k8s::object::Object;
use kube_unwind_plan::model::hold;
use kube_unwind_plan::model::marks::Holder;
use kube_unwind_plan::model::promise::Requester;
use kube_unwind_plan::model::target::Target;
use kube_unwind_plan::render::Outline;
use kube_unwind_plan::restore::undelete;
use kube_unwind_plan::store::bin;
use kube_unwind_plan::teardown::edit::PatchDecision;
use kube_unwind_plan::util::duration;
use kube_unwind_plan::util::text::printable;
use serde_json::Value;
use tempfile::TempDir;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, watch};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout};

use super::settings::Webhook;
use super::shared::{GuardError, Picture, Shared};
use crate::client::objects::Patched;
use crate::delete::requests::patch_live;
use crate::error::{Error, Result};
use crate::event::{Event, Observer};
use crate::run::Run;
use crate::state::backup::settings::{Backup, BackupPlace};
use crate::state::backup::{self, BackupError, Saver, keys};
use crate::state::records;
use crate::util::locked;

/// With the checks before and after it, this is within the webhook's timeout.
const LONGEST_ANSWER: Duration = Duration::from_secs(5);
/// A client gives up after ten answers. The deletion is allowed before that, saved or not.
const LONGEST_COPY: Duration = Duration::from_secs(55);
/// A client that was told to ask again does so within this time.
const FRESH_FOR: Duration = Duration::from_secs(5);
const COPIES_AT_ONCE: usize = 2;

pub struct Bin {
    shared: Arc<Shared>,
    /// When the copy of each object has ended.
    copies: Mutex<HashMap<Uid, watch::Receiver<Option<Instant>>>>,
    turns: Arc<Semaphore>,
}

impl Bin {
    pub fn new(shared: &Arc<Shared>) -> Self {
        Self { shared: shared.clone(), copies: Mutex::default(), turns: Arc::new(Semaphore::new(COPIES_AT_ONCE)) }
    }

    /// Returns `false` if the copy needs more time. One that has failed stands in nobody's way.
    pub async fn has_saved(&self, object: &Object, requester: &Requester) -> bool {
        let mut ended = {
            let mut copies = locked(&self.copies);
            copies.retain(|_, ended| ended.borrow().is_none_or(|ended| ended.elapsed() < FRESH_FOR));
            copies.entry(object.uid.clone()).or_insert_with(|| self.begin(object, requester)).clone()
        };
        timeout(LONGEST_ANSWER, ended.wait_for(Option::is_some)).await.is_ok()
    }

    fn begin(&self, object: &Object, requester: &Requester) -> watch::Receiver<Option<Instant>> {
        let (shared, turns, id, uid) = (self.shared.clone(), self.turns.clone(), object.id.clone(), object.uid.clone());
        let target = match installers::recorded_in(object) {
            Some(Holder::Installation(release)) => Target::Named(release),
            _ => Target::Object {
                kind: id.kind.word(),
                namespace: "".into(),
                name: (*id.name).into(),
                is_qualified: false,
            },
        };
        let title = format!("{} deleted {target}", printable(&requester.username));
        let (end, ended) = watch::channel(None);

        let work = async move {
            let copying = async {
                let _turn = turns.acquire().await;
                save(&shared, &target, &title).await
            };
            let saved =
                timeout(LONGEST_COPY, copying).await.unwrap_or_else(|_| Err(GuardError::TooSlow(id.clone()).into()));
            end.send_replace(Some(Instant::now()));
            match saved {
                Ok(message) => shared.announce(&id, &uid, "Normal", "Binned", &message).await,
                Err(error) => {
                    let message =
                        format!("it is not in the recycle bin: {}", Error::worded(error, &shared.cluster.wording));
                    shared.announce(&id, &uid, "Warning", "NotBinned", &message).await;
                }
            }
        };
        // Compressing takes seconds, for which it would keep a thread from answering.
        spawn_blocking(|| Handle::current().block_on(work));
        ended
    }
}

fn backup_in(place: BackupPlace, settings: &Webhook) -> Backup {
    Backup { recipients: settings.recipients.clone(), ..Backup::new(place) }
}

pub fn check_recipients(settings: &Webhook) -> Result<()> {
    Ok(keys::validate(&backup_in(BackupPlace::DefaultFolder, settings))?)
}

/// The file that a copy is first written to is of no interest to anybody.
struct Silent;

impl Observer for Silent {
    fn event(&self, _: &Event) {}

    fn confirm(&self, _: &Outline) -> bool {
        false
    }
}

/// Returns what to say about it.
async fn save(shared: &Shared, target: &Target, title: &str) -> Result<String> {
    let run = Run::new(&shared.cluster, &Silent, LONGEST_COPY);
    let (rules, settings) = (&shared.settings.rules, &shared.settings.webhook);
    let found = run.api.observe(|view| {
        let parts = undelete::parts(view, target, rules)?;
        undelete::with_cascade(view, rules, &Vec::from_iter(&parts))
    });
    let found = found.await?;

    if let Some(time) = settings.hold_volumes {
        let end = run.api.timestamp().saturating_add(time).unwrap_or(jiff::Timestamp::MAX);
        let decide =
            |live: &Value| hold::holding_until(live, end).map_or(PatchDecision::AlreadyDone, PatchDecision::Send);
        for volume in found.entries.iter().filter(|entry| entry.id.is(PV)) {
            let Some(address) = run.api.address(&volume.id).await? else { continue };
            if let Some(obstacle) = patch_live(&run, &address, &volume.uid, decide).await?.into_obstacle() {
                let message = format!("its disk is not held, and is destroyed with its PVC: {obstacle}");
                shared.announce(&volume.id, &volume.uid, "Warning", "NotHeld", &message).await;
            }
        }
    }

    let address = backup::bin::address(shared.namespace());
    let folder = TempDir::new().map_err(BackupError::unwritable(&address))?;
    let mut saver = Saver::new(backup_in(BackupPlace::Folder(folder.path().into()), settings));
    saver.save_entries(&run, title, None, found.entries).await?;
    let path = saver.path().unwrap_or_default();
    let content = fs::read(&path).map_err(BackupError::unwritable(&address))?;
    if content.len() > bin::MOST_BYTES {
        return Err(GuardError::TooLargeForBin.into());
    }

    let file = path.file_name().unwrap_or_default().to_string_lossy();
    for part in bin::encode(shared.namespace(), &file, &content) {
        records::write(run.api, &[part]).await?;
    }
    let gaps = if found.gaps.is_empty() { "" } else { ", without the kinds that cannot be listed" };
    Ok(format!("{target} is saved as {}/{file}{gaps}", address.display()))
}

/// Drops what the bin has no room for, and ends the holds whose time is over.
pub async fn expire(shared: &Shared, picture: &Picture) -> Result<()> {
    let api = &shared.cluster.api;
    let now = api.timestamp();
    for binned in bin::surplus(&picture.bin, now) {
        for part in &binned.parts {
            records::delete(api, part).await?;
        }
        let (mib, age) = (bin::MOST_BYTES >> 20, duration::show(bin::KEPT_FOR));
        let message =
            format!("{} is dropped from the recycle bin, which keeps {mib} MiB for {age}", printable(&binned.file));
        shared.announce(&binned.parts[0].id, &binned.parts[0].uid, "Normal", "DroppedFromBin", &message).await;
    }

    for volume in picture.held.iter().filter(|volume| hold::end_of(volume).is_some_and(|end| end <= now)) {
        let Some(address) = api.address(&volume.id).await? else { continue };
        if let Patched::Stored(_) = api.patch(&address, &volume.uid, &volume.version, &hold::ending()).await? {
            let message = "its hold is over, so its disk is destroyed unless a PVC has it";
            shared.announce(&volume.id, &volume.uid, "Normal", "HoldEnded", message).await;
        }
    }
    Ok(())
}
