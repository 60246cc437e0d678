//! Leases that let one run at a time work on a release or a backend.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use futures::future::join_all;
use kube_unwind_plan::k8s::identity::{ObjectRef, digest};
use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::model::policy::Propagation;
use kube_unwind_plan::teardown::edit::conditional;
use kube_unwind_plan::util::json::Lookup;
use kube_unwind_plan::util::text::excerpt;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::StateError;
use crate::client::objects::{Address, Found, uid_of};
use crate::client::{ApiClient, Status, backoff};
use crate::error::Result;
use crate::public::event::Event;
use crate::run::Run;
use crate::sync::locked;

const LAPSES_AFTER: Duration = Duration::from_secs(10);
const RENEWED_EVERY: Duration = Duration::from_secs(2);
/// A lock that cannot be given back in this time lapses by itself.
const RELEASE_PATIENCE: Duration = Duration::from_secs(2);

/// Names this kernel's process table, where it can be looked into.
static PROCESS_TABLE: LazyLock<Option<String>> = LazyLock::new(|| {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(digest(format!("{boot}{}", std::fs::read_link("/proc/self/ns/pid").ok()?.display()).as_bytes()))
});

/// A run that was killed on this machine need not be waited out.
fn is_dead(holder: &str) -> bool {
    let [table, pid, _] = holder.split('/').collect::<Vec<_>>()[..] else { return false };
    let is_missing = |pid: u32| std::fs::exists(format!("/proc/{pid}")).is_ok_and(|exists| !exists);
    PROCESS_TABLE.as_deref() == Some(table) && pid.parse().is_ok_and(is_missing)
}

/// The locks that one piece of work holds.
pub struct Locks {
    api: Arc<ApiClient>,
    holder: String,
    /// Each Lease as last written; nothing for one that could not be made.
    held: Arc<Mutex<BTreeMap<ObjectRef, Option<Value>>>>,
    renewals: Mutex<JoinSet<()>>,
    lost: watch::Sender<Option<ObjectRef>>,
}

impl Locks {
    pub fn new(api: &Arc<ApiClient>) -> Self {
        let holder =
            format!("{}/{}/{:08x}", PROCESS_TABLE.as_deref().unwrap_or("-"), std::process::id(), fastrand::u32(..));
        Self {
            api: api.clone(),
            holder,
            held: Arc::default(),
            renewals: Mutex::default(),
            lost: watch::Sender::new(None),
        }
    }

    pub fn holds_all(&self, wanted: &BTreeSet<ObjectRef>) -> bool {
        let held = locked(&self.held);
        wanted.iter().all(|id| held.contains_key(id))
    }

    /// Takes them in a fixed order, so that two runs cannot wait for each other. Tells whether it had to wait.
    pub async fn take(&self, run: &Run<'_>, wanted: &BTreeSet<ObjectRef>) -> Result<bool> {
        let mut waited = false;
        for id in wanted {
            if locked(&self.held).contains_key(id) {
                continue;
            }
            let lease = self.acquire(run, &Address::built_in(id), &mut waited).await?;
            if lease.is_some() {
                locked(&self.renewals).spawn(renew(
                    self.api.clone(),
                    id.clone(),
                    self.holder.clone(),
                    self.held.clone(),
                    self.lost.clone(),
                ));
            }
            locked(&self.held).insert(id.clone(), lease);
        }
        Ok(waited)
    }

    async fn acquire(&self, run: &Run<'_>, address: &Address, waited: &mut bool) -> Result<Option<Value>> {
        let (api, id, mut unchanged) = (&self.api, &address.id, None::<(String, Instant)>);
        let mut attempt = 0;
        let lease = loop {
            attempt += 1;
            let claim = json!({"metadata": {"name": id.name}, "spec": spec(&self.holder)});
            let found = if unchanged.is_some() { api.get(address, Depth::Full).await? } else { Found::Absent };
            let reply = match found {
                Found::Absent => api.create(address, &claim, false).await?,
                Found::Unknown(reply) => reply,
                // The reply to our own claim may have been lost.
                Found::Present(lease) if lease.str("/spec/holderIdentity") == self.holder => break Some(lease),
                Found::Present(lease) => {
                    let (holder, version) = (lease.str("/spec/holderIdentity"), lease.str("/metadata/resourceVersion"));
                    // Clocks differ, so a lock has lapsed only when we have seen it unrenewed for long enough.
                    let since =
                        unchanged.take().filter(|(seen, _)| seen == version).map_or(Instant::now(), |(_, since)| since);
                    unchanged = Some((version.to_owned(), since));
                    if !holder.is_empty() && !is_dead(holder) && since.elapsed() < LAPSES_AFTER {
                        if Instant::now() >= run.deadline() {
                            return Err(run.stuck(format!("another run ({}) holds {id}", excerpt(holder))));
                        }
                        if attempt == 4 {
                            run.waiting(id, "another run holds this lock");
                        }
                        sleep(backoff(attempt.min(3))).await;
                        continue;
                    }
                    api.merge(address, &conditional(claim, &lease)).await?
                }
            };
            match reply.status {
                Status::Success | Status::Created => break Some(reply.json()),
                status if status.is_conflict() => _ = unchanged.get_or_insert((String::new(), Instant::now())),
                Status::ObjectAbsent | Status::KindNotServed if unchanged.is_some() => {}
                // A namespace that is going or gone takes no Lease, and no other run can write there either.
                status if status.is_not_found() => break None,
                Status::NamespaceTerminating => break None,
                Status::Forbidden => {
                    run.warn(format!("going on without a lock, so do not start a second run: {}", reply.message()));
                    break None;
                }
                _ => return Err(StateError::AcquireLease { lease: id.clone(), rejection: reply.rejection() }.into()),
            }
        };
        *waited |= unchanged.is_some();
        if attempt > 4 {
            run.emit(Event::Proceeding { object: id.clone() });
        }
        Ok(lease)
    }

    /// Stops the work if another run takes a lock over, as after this process was frozen.
    pub async fn guarding<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut lost = self.lost.subscribe();
        let first_lost = async { lost.wait_for(Option::is_some).await.ok()?.clone() };
        tokio::select! {
            biased;
            Some(lease) = first_lost => Err(StateError::LeaseTakenOver { lease }.into()),
            result = work => result,
        }
    }

    pub async fn release(&self) {
        locked(&self.renewals).abort_all();
        let held = std::mem::take(&mut *locked(&self.held));
        let mut releases = Vec::new();
        for (id, lease) in held {
            releases.extend(lease.map(|lease| self.give_back(Address::built_in(&id), lease)));
        }
        _ = timeout(RELEASE_PATIENCE, join_all(releases)).await;
    }

    async fn give_back(&self, address: Address, mut lease: Value) -> Result<()> {
        while lease.str("/spec/holderIdentity") == self.holder {
            let version = lease.text("/metadata/resourceVersion");
            if !self.api.delete(&address, &uid_of(&lease), version, Propagation::Background).await?.status.is_conflict()
            {
                break;
            }
            let Found::Present(current) = self.api.get(&address, Depth::Full).await? else { break };
            lease = current;
        }
        Ok(())
    }
}

fn spec(holder: &str) -> Value {
    json!({"holderIdentity": holder, "leaseDurationSeconds": LAPSES_AFTER.as_secs(), "renewTime": format!("{:.6}", jiff::Timestamp::now())})
}

async fn renew(
    api: Arc<ApiClient>,
    id: ObjectRef,
    holder: String,
    held: Arc<Mutex<BTreeMap<ObjectRef, Option<Value>>>>,
    lost: watch::Sender<Option<ObjectRef>>,
) {
    let address = Address::built_in(&id);
    loop {
        sleep(RENEWED_EVERY).await;
        let Some(lease) = locked(&held).get(&id).cloned().flatten() else { return };
        // A renewal that stalls is given up, so that the next one is not late.
        let Ok(Ok(reply)) =
            timeout(RENEWED_EVERY, api.merge(&address, &conditional(json!({"spec": spec(&holder)}), &lease))).await
        else {
            continue;
        };
        let current = match reply.status {
            Status::Success => reply.json(),
            status if status.is_conflict() || status.is_invalid() => {
                match timeout(RENEWED_EVERY, api.get(&address, Depth::Full)).await {
                    Ok(Ok(Found::Present(current))) => current,
                    _ => continue,
                }
            }
            _ => continue,
        };
        if current.str("/spec/holderIdentity") != holder {
            lost.send_replace(Some(id));
            return;
        }
        locked(&held).insert(id.clone(), Some(current));
    }
}
