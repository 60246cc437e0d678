//! An explanation in words. The serialised form is public.

use serde::Serialize;

use super::page::{self, USUAL_WIDTH};
use super::wording::Wording;
use super::{keep, objects, refusal, skipped, stake};
use crate::external::OnDeletion;
use crate::inspect::explain::{self, Fate, Finalizer};
use crate::k8s::identity::ObjectRef;
use crate::model::origin::{Origin, Root};
use crate::model::target::Source;
use crate::teardown::plan::Stake;
use crate::util::text::{join_truncated, printable};

const MOST_SHOWN: usize = 10;

/// How an object, or an installation, is related to the rest of the cluster. All text is safe to print.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Explanation {
    pub target: String,
    pub installed_by: Vec<String>,
    pub owners: Vec<ObjectRef>,
    pub used_by: Vec<Related>,
    pub needs: Vec<Related>,
    pub finalizers: Vec<String>,
    pub deleted_with_it: Vec<ObjectRef>,
    pub stands_for: Vec<String>,
    /// The deletions that the guard has put off: its own, or those that wait for it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub put_off: Vec<Related>,
    /// What the teardown that was asked about does to it.
    pub fates: Vec<Related>,
    /// Why that teardown is refused.
    pub refusals: Vec<String>,
    pub not_checked: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Related {
    pub object: ObjectRef,
    /// A stable name for the relationship, or `deleted`, `kept` or `not-reached`.
    pub code: &'static str,
    pub message: String,
}

impl Explanation {
    pub fn new(found: explain::Explanation, wording: &Wording) -> Self {
        let related = |relation: explain::Relation| {
            let absence = if relation.is_absent { ", does not exist" } else { "" };
            Related {
                message: format!("{} ({}{absence})", relation.object, relation.code),
                object: relation.object,
                code: relation.code,
            }
        };
        let outcome = |stake: &Stake| match stake.footprint.on_deletion {
            OnDeletion::Destroyed => "is destroyed with it",
            OnDeletion::MayBeDestroyed => "may be destroyed with it",
            OnDeletion::Outlives => "outlives it",
        };
        Self {
            target: found.target.to_string(),
            installed_by: found.installed_by.iter().map(ToString::to_string).collect(),
            owners: found.owners,
            used_by: found.used_by.into_iter().map(related).collect(),
            needs: found.needs.into_iter().map(related).collect(),
            finalizers: found.finalizers.iter().map(finalizer).collect(),
            deleted_with_it: found.deleted_with_it,
            stands_for: found
                .stands_for
                .iter()
                .map(|each| format!("{} {}", stake::describe(each, wording), outcome(each)))
                .collect(),
            put_off: found
                .promises
                .iter()
                .map(|promise| Related {
                    object: promise.object.clone(),
                    code: "put-off",
                    message: format!("{}: {}", promise.object, super::guard::waiting(promise)),
                })
                .collect(),
            fates: found.fates.into_iter().map(|(object, found)| fate(object, &found)).collect(),
            refusals: refusal::refusals(&found.refusals, wording)
                .iter()
                .map(|refusal| format!("{} {}", refusal.problem, join_truncated(&refusal.objects, 3)).trim_end().into())
                .collect(),
            not_checked: found.skipped_checks.iter().map(skipped::describe).collect(),
        }
    }

    /// Unless `full` is set, long lists are cut.
    pub fn to_text_within(&self, full: bool, columns: usize) -> String {
        let most = if full { usize::MAX } else { MOST_SHOWN };
        let messages = |all: &[Related]| all.iter().map(|each| each.message.clone()).collect::<Vec<_>>();
        let or_else = |lines: Vec<String>, none: &str| if lines.is_empty() { vec![none.to_owned()] } else { lines };
        let sections = [
            ("Installed by:", or_else(self.installed_by.clone(), "no other installation that unwind can see")),
            ("Owned by:", objects::as_lines(&self.owners, most)),
            ("Used by:", or_else(messages(&self.used_by), "nothing that unwind can see")),
            ("Needs:", messages(&self.needs)),
            ("Finalizers:", self.finalizers.clone()),
            ("Kubernetes deletes with it:", objects::as_lines(&self.deleted_with_it, most)),
            ("Stands for:", self.stands_for.clone()),
            ("Waiting:", messages(&self.put_off)),
            ("In that teardown:", messages(&self.fates)),
            ("That teardown is refused:", self.refusals.clone()),
            ("Not checked:", self.not_checked.clone()),
        ];

        let mut text = vec![self.target.clone()];
        for (heading, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
            text.push(format!("\n{heading}"));
            text.extend(lines.iter().take(most).map(|line| page::wrap(line, 2, columns.min(USUAL_WIDTH))));
            if lines.len() > most {
                text.push(format!("  and {} more", lines.len() - most));
            }
        }
        text.join("\n")
    }
}

fn finalizer(Finalizer { name, controllers, is_guess }: &Finalizer) -> String {
    let name = printable(name);
    let probably = if *is_guess { "probably " } else { "" };
    if controllers.is_empty() {
        return format!("{name} is removed by no workload that you can see");
    }
    format!("{name} is {probably}removed by {}", join_truncated(controllers, 3))
}

fn fate(object: ObjectRef, fate: &Fate) -> Related {
    let (code, text) = match fate {
        Fate::NotReached => ("not-reached", "is not touched: nothing in the teardown leads to it".to_owned()),
        Fate::Kept(reason) => ("kept", format!("is kept: {}", keep::reason(reason))),
        Fate::Deleted { origin, root } => ("deleted", format!("is deleted: {}", why_deleted(&object, *origin, root))),
    };
    Related { message: format!("{object} {text}"), object, code }
}

fn why_deleted(object: &ObjectRef, origin: Origin, Root { id, source, .. }: &Root) -> String {
    match origin {
        Origin::Member if *source == Source::Object(object.clone()) => "it is a target".into(),
        Origin::Member | Origin::Kept => format!("it is a member of {source}"),
        Origin::Descendant => format!("it descends from {id}, which is deleted with {source}"),
        Origin::Contents | Origin::Housekeeping => {
            format!("it is among the contents of {source}")
        }
        Origin::TemplatePvc => format!("a StatefulSet of {source} has made it, and volumes are included"),
        Origin::Reclaimed | Origin::Companion => format!("Kubernetes or a driver deletes it with {id}"),
        Origin::Dependent => format!("it cannot work without {source}, and dependents are included"),
        Origin::MadeFor => format!("the operator of {id} has made it, and may delete it"),
        Origin::AlreadyTerminating => format!("it is terminating already, and needs {source} in order to finish"),
    }
}
