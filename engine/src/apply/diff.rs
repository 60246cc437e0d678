//! What an apply would change, as unified diffs with Secret values masked.

use futures::stream::{self, StreamExt, TryStreamExt};
use kube_unwind_plan::apply::{ApplyPlan, Ownership, Write};
use kube_unwind_plan::k8s::identity::{ObjectRef, ReleaseId};
use kube_unwind_plan::k8s::kinds::SECRET;
use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::teardown;
use kube_unwind_plan::util::text::printable;
use serde::Serialize;
use serde_json::{Value, json};

use super::put::address_of;
use super::{Apply, ApplyError, Input};
use crate::client::objects::{Applying, Found};
use crate::client::{ApiClient, IN_FLIGHT, redacted};
use crate::error::{Result, RunError};
use crate::public::cluster::Cluster;
use crate::public::error::Error;

/// What would happen to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Effect {
    Create,
    Update,
    Prune,
    /// The apply would be refused or rejected.
    Fail,
}

/// One object that an apply would change.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Difference {
    pub object: ObjectRef,
    pub effect: Effect,
    /// A unified diff, or for [`Effect::Fail`] the reason.
    pub text: String,
}

impl Cluster {
    /// What an apply would change. Objects that would stay as they are do not appear.
    pub async fn diff(&self, request: &Apply) -> Result<Vec<Difference>, Error> {
        let input = Input::of(request, self.namespace())?;
        Ok(self.until_interrupted(self.differences(request, &input)).await?)
    }

    async fn differences(&self, request: &Apply, input: &Input) -> Result<Vec<Difference>> {
        let (jobs, mut refusals) = self.api.observe(|view| input.plan(view)).await?;
        let mut differences = Vec::new();
        for job in &jobs {
            differences.extend(of_writes(&self.api, &job.plan).await?);
            let prune = job.prune_request(request, job.plan.prune.clone());
            let mut plan = self
                .api
                .assume_applied(
                    |snapshot| job.assume_applied(snapshot),
                    |view| teardown::plan(view, &prune, &Progress::default()),
                )
                .await?;
            refusals.append(&mut plan.refusals);
            let pruned = plan.roots().filter(|id| plan.deletes(id));
            differences.extend(pruned.map(|id| Difference {
                object: id.clone(),
                effect: Effect::Prune,
                text: String::new(),
            }));
        }
        if let Some(refusal) = refusals.iter().find(|refusal| refusal.objects.is_empty()) {
            return Err(RunError::Refused(vec![refusal.clone()]));
        }
        for refusal in refusals {
            let text = refusal.problem.trim_end_matches(':');
            differences.extend(refusal.objects.into_iter().map(|object| Difference {
                object,
                effect: Effect::Fail,
                text: text.into(),
            }));
        }
        Ok(differences)
    }
}

pub(super) async fn of_writes(api: &ApiClient, plan: &ApplyPlan) -> Result<Vec<Difference>> {
    let mut comparisons = Vec::new();
    for (index, write) in plan.writes.iter().enumerate() {
        if !matches!(write.ownership, Ownership::Borrowed) {
            comparisons
                .push(async move { Ok::<_, RunError>((index, Box::pin(compare(api, &plan.release, write)).await?)) });
        }
    }
    let mut found: Vec<_> = stream::iter(comparisons).buffer_unordered(IN_FLIGHT).try_collect().await?;
    found.sort_by_key(|(index, _)| *index);
    Ok(found.into_iter().filter_map(|(_, difference)| difference).collect())
}

async fn compare(api: &ApiClient, release: &ReleaseId, write: &Write) -> Result<Option<Difference>> {
    let (address, body, object) = (address_of(write), write.body(release), write.id().clone());
    let live = match write.live() {
        Some(_) => api.get(&address, Depth::Full).await?,
        None => Found::Absent,
    };
    let (effect, mut before, mut after) = match live {
        Found::Absent => (Effect::Create, Value::Null, body),
        Found::Unknown(reply) => return Err(ApplyError::Unreadable { object, rejection: reply.rejection() }.into()),
        Found::Present(live) => {
            let reply = api.apply(&address, &body, &release.manager(), Applying { force: true, dry_run: true }).await?;
            if !reply.is_success() {
                return Ok(Some(Difference { object, effect: Effect::Fail, text: redacted(&reply, &body) }));
            }
            (Effect::Update, live, reply.json())
        }
    };
    [&mut before, &mut after].into_iter().for_each(tidy);
    if object.is(SECRET) {
        mask(&mut before, &mut after);
    }
    let (before, after) = (to_yaml(&before), to_yaml(&after));
    let text = similar::TextDiff::from_lines(&before, &after).unified_diff().to_string();
    Ok((before != after).then(|| Difference {
        object,
        effect,
        text: text.lines().map(printable).collect::<Vec<_>>().join("\n"),
    }))
}

pub fn to_yaml(value: &Value) -> String {
    if value.is_null() {
        String::new()
    } else {
        serde_saphyr::to_string(value).unwrap_or_else(|_| format!("{value:#}\n"))
    }
}

/// Leaves out what changes by itself, and kubectl's copy of the manifest, which has a Secret's values in it.
fn tidy(object: &mut Value) {
    let bookkeeping = ["managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"];
    let copies = ["kubectl.kubernetes.io/last-applied-configuration", "kapp.k14s.io/original"];
    for (parent, fields) in [("", &["status"][..]), ("/metadata", &bookkeeping), ("/metadata/annotations", &copies)] {
        object
            .pointer_mut(parent)
            .and_then(Value::as_object_mut)
            .into_iter()
            .for_each(|map| map.retain(|key, _| !fields.contains(&&**key)));
    }
}

fn mask(before: &mut Value, after: &mut Value) {
    for field in ["data", "stringData"] {
        let (old, new) = (before[field].clone(), after[field].clone());
        for (side, other, changed) in [(&mut *before, new, "*** (before)"), (&mut *after, old, "*** (after)")] {
            match side.get_mut(field) {
                Some(Value::Object(values)) => {
                    for (key, value) in values {
                        *value =
                            json!(if other.get(key).is_none_or(|theirs| theirs == value) { "***" } else { changed });
                    }
                }
                Some(malformed) => *malformed = json!("***"),
                None => {}
            }
        }
    }
}
