//! What an apply would change, as unified diffs with Secret values masked.

use std::collections::BTreeMap;

use futures::stream::{self, StreamExt, TryStreamExt};
use kube_unwind_plan::apply::{ApplyPlan, Ownership, Write, after_takeover};
use kube_unwind_plan::external::OnDeletion;
use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::k8s::kinds::SECRET;
use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::render::refusal::{self, WordedRefusal};
use kube_unwind_plan::render::stake;
use kube_unwind_plan::teardown::plan::Plan;
use kube_unwind_plan::util::text::printable;
use serde::Serialize;
use serde_json::Value;
use similar::TextDiff;

use super::precheck::{field_conflict, is_failed_job, is_malformed, plan_prune};
use super::put::{address_of, must_force};
use super::release::prune_request;
use super::{ApplyError, Input};
use crate::apply::request::Apply;
use crate::client::objects::{Address, Applying, Found, version_of};
use crate::client::{ApiClient, IN_FLIGHT, Status};
use crate::cluster::{Cluster, Operation};
use crate::error::{Cause, Result, RunError};
use crate::event::Observer;
use crate::run::Run;
use crate::util::to_yaml;

const SERVER_METADATA: [&str; 5] = ["managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"];
/// Other tools keep a copy of the manifest in these annotations, with a Secret's values in it.
const MANIFEST_COPIES: [&str; 2] = ["kubectl.kubernetes.io/last-applied-configuration", "kapp.k14s.io/original"];
const MASK: &str = "***";
const MOST_CONFLICTS: usize = 20;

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
    /// A unified diff. For [`Effect::Fail`] it is the reason, and for [`Effect::Prune`] what is destroyed with the object.
    pub text: String,
}

impl Cluster {
    /// What an apply would change. Objects that would not change do not appear. `observer` gets only warnings.
    pub fn diff<'a>(&'a self, request: &'a Apply, observer: &'a dyn Observer) -> Operation<'a, Vec<Difference>> {
        self.operation("diff", async move {
            let input = Input::of(request, self.namespace())?;
            self.until_interrupted(of_apply(&Run::new(self, observer, request.timeout), request, &input)).await
        })
    }
}

async fn of_apply(run: &Run<'_>, request: &Apply, input: &Input) -> Result<Vec<Difference>> {
    for warning in &input.warnings {
        run.warn(warning.clone());
    }

    let cluster = run.cluster;
    let api = &cluster.api;
    let planned = api.observe(|view| input.plan(view)).await?;

    let mut refusals = planned.refusals;
    let mut differences = Vec::new();
    for apply in &planned.applies {
        for warning in &apply.plan.warnings {
            run.warn(warning.clone());
        }
        differences.extend(of_writes(cluster, request, &apply.plan).await?);

        let prune = plan_prune(api, &prune_request(request, &apply.plan.prune), apply).await?.plan;
        refusals.extend_from_slice(&prune.refusals);
        differences.extend(of_prune(&prune, cluster));
        for node in prune.nodes.iter().filter(|node| !node.edits().is_empty()) {
            let text = "It is kept, and no longer belongs to the release.".to_owned();
            differences.push(Difference { object: node.object.id.clone(), effect: Effect::Update, text });
        }
    }

    for refusal in refusals {
        // A difference is about an object, so a refusal without one can only be an error.
        if refusal.objects.is_empty() {
            return Err(RunError::Refused(vec![refusal]));
        }
        differences.extend(failures(refusal::refusal(&refusal, &cluster.wording)));
    }
    Ok(differences)
}

/// The members that are pruned, and whatever else has something to lose.
fn of_prune(prune: &Plan, cluster: &Cluster) -> Vec<Difference> {
    let mut losses: BTreeMap<&ObjectRef, String> =
        prune.roots().filter(|id| prune.deletes(id)).map(|id| (id, String::new())).collect();
    for risk in prune.risks() {
        let verb = if risk.footprint.on_deletion == OnDeletion::Destroyed { "destroys" } else { "may destroy" };
        losses.insert(&risk.object, format!("This {verb} the {}.", stake::describe(risk, &cluster.wording)));
    }
    losses.into_iter().map(|(id, text)| Difference { object: id.clone(), effect: Effect::Prune, text }).collect()
}

fn failures(refusal: WordedRefusal) -> Vec<Difference> {
    let text = reason_and_options(&refusal);
    refusal.objects.into_iter().map(|object| Difference { object, effect: Effect::Fail, text: text.clone() }).collect()
}

/// The refusal as `apply` prints it, but without its list of objects, because each difference names its own.
fn reason_and_options(refusal: &WordedRefusal) -> String {
    let mut shown = refusal.clone();
    shown.problem = refusal.problem.trim_end_matches(':').to_owned();
    shown.objects.clear();
    shown.to_string()
}

/// The differences are in the order of the writes.
pub(super) async fn of_writes(cluster: &Cluster, request: &Apply, plan: &ApplyPlan) -> Result<Vec<Difference>> {
    let mut pending = Vec::new();
    for write in &plan.writes {
        if !matches!(write.ownership, Ownership::Borrowed) {
            // The box keeps the futures that wait for their turn small.
            pending.push(async move { Box::pin(compare(cluster, request, plan, write)).await });
        }
    }

    let compared: Vec<Option<Difference>> = stream::iter(pending).buffered(IN_FLIGHT).try_collect().await?;
    Ok(compared.into_iter().flatten().collect())
}

/// Returns `None` if the write would change nothing.
async fn compare(cluster: &Cluster, request: &Apply, plan: &ApplyPlan, write: &Write) -> Result<Option<Difference>> {
    let (api, release) = (&cluster.api, &plan.release);
    let address = address_of(write);
    let body = write.body(release);

    let found = if write.live().is_some() { api.get(&address, Depth::Full).await? } else { Found::Absent };
    let live = match found {
        Found::Present(live) => live,
        Found::Absent => Value::Null,
        Found::Unknown(reply) => {
            return Err(ApplyError::Unreadable { object: write.id().clone(), rejection: reply.rejection() }.into());
        }
    };

    let options = Applying { force: must_force(request, write), dry_run: true };
    let reply = api.apply(&address, &body, &release.manager(), options).await?;
    if live.is_null() && (!is_malformed(plan, write, &reply) || matches!(write.ownership, Ownership::Terminating(_))) {
        return Ok(difference(write, Effect::Create, live, body));
    }
    if is_failed_job(write, &reply) {
        let error = ApplyError::JobFailed { object: write.id().clone(), reason: "it has not been replaced".into() };
        let text = error.message(&cluster.wording);
        return Ok(Some(Difference { object: write.id().clone(), effect: Effect::Fail, text }));
    }
    if reply.is_success() {
        let after = if request.adopt { after_adoption(api, &address, reply.json()).await? } else { reply.json() };
        return Ok(difference(write, Effect::Update, live, after));
    }

    let text = if reply.status == Status::FieldConflict {
        reason_and_options(&refusal::refusal(&field_conflict(write.id(), &reply), &cluster.wording))
    } else {
        ApplyError::rejected(write, &reply, &body).message(&cluster.wording)
    };
    Ok(Some(Difference { object: write.id().clone(), effect: Effect::Fail, text }))
}

/// The object without the fields that an adoption removes. The server puts back those that have a default.
async fn after_adoption(api: &ApiClient, address: &Address, applied: Value) -> Result<Value> {
    let Some(mut stripped) = after_takeover(&applied) else { return Ok(applied) };
    for _ in 0..MOST_CONFLICTS {
        let reply = api.try_update(address, &stripped).await?;
        if reply.is_success() {
            return Ok(reply.json());
        }
        if !reply.status.is_conflict() {
            break;
        }
        // A controller has written the status since. An update of a custom resource must name the current version.
        let Found::Present(live) = api.get(address, Depth::Metadata).await? else { break };
        stripped["metadata"]["resourceVersion"] = version_of(&live).into();
    }
    Ok(stripped)
}

fn difference(write: &Write, effect: Effect, mut before: Value, mut after: Value) -> Option<Difference> {
    remove_noise(&mut before);
    remove_noise(&mut after);
    if write.id().is(SECRET) {
        mask_secret(&mut before, &mut after);
    }

    let before = to_yaml(&before);
    let after = to_yaml(&after);
    if before == after {
        return None;
    }

    let unified = TextDiff::from_lines(&before, &after).unified_diff().to_string();
    let lines: Vec<_> = unified.lines().map(printable).collect();
    Some(Difference { object: write.id().clone(), effect, text: lines.join("\n") })
}

/// Removes what changes by itself, and the copies of the manifest.
fn remove_noise(object: &mut Value) {
    remove_fields(object, "", &["status"]);
    remove_fields(object, "/metadata", &SERVER_METADATA);
    remove_fields(object, "/metadata/annotations", &MANIFEST_COPIES);
    if object.pointer("/metadata/annotations").and_then(Value::as_object).is_some_and(|left| left.is_empty()) {
        remove_fields(object, "/metadata", &["annotations"]);
    }
}

fn remove_fields(object: &mut Value, parent: &str, fields: &[&str]) {
    if let Some(Value::Object(map)) = object.pointer_mut(parent) {
        map.retain(|key, _| !fields.contains(&key.as_str()));
    }
}

fn mask_secret(before: &mut Value, after: &mut Value) {
    for field in ["data", "stringData"] {
        let old_values = before[field].clone();
        let new_values = after[field].clone();

        if let Some(values) = before.get_mut(field) {
            mask_values(values, &new_values, "*** (before)");
        }
        if let Some(values) = after.get_mut(field) {
            mask_values(values, &old_values, "*** (after)");
        }
    }
}

/// A value that differs on the other side gets `changed_mask`, so that the diff still shows the change.
fn mask_values(values: &mut Value, other_side: &Value, changed_mask: &str) {
    let Value::Object(entries) = values else {
        // A malformed field may still hold a secret.
        *values = MASK.into();
        return;
    };

    for (key, value) in entries {
        let has_changed = other_side.get(key).is_some_and(|other| other != value);
        *value = Value::from(if has_changed { changed_mask } else { MASK });
    }
}
