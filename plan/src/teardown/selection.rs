//! Chooses targets by label and age, and sets aside those that would stop the others.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use super::targets;
use crate::installers::{self, Installation};
use crate::k8s::identity::{Name, Within};
use crate::k8s::object::Depth;
use crate::model::error::{Error, InputError, Result};
use crate::model::progress::Progress;
use crate::model::refusal::Refusal;
use crate::model::request::{Among, Request, Selection};
use crate::model::target::{Source, Target};
use crate::snapshot::view::View;
use crate::store::journal;

impl Among {
    /// Reads `KIND`, or an installer's prefix such as `helm:`.
    pub fn parse(text: &str) -> Result<Self, InputError> {
        let expected = "KIND[,KIND], or one prefix such as helm:, because there is a selector".into();
        let bad = InputError::TargetSyntax { text: text.into(), expected };
        match text.strip_suffix(':') {
            Some(prefix) => installers::with_prefix(prefix).map(Self::Installations).ok_or(bad),
            None if text.is_empty() || text.contains(['/', ':']) => Err(bad),
            None => Ok(Self::Objects(text.to_lowercase())),
        }
    }
}

impl Selection {
    pub fn targets(&self, view: &View, now: Timestamp) -> Result<Vec<Target>> {
        let within = Within::from(self.namespace.as_deref());
        let mut targets = Vec::new();
        match &self.among {
            Among::Objects(words) => {
                for word in words.split(',') {
                    let kind = &view.catalog().resolve(word).map_err(InputError::TargetKind)?.kind;
                    for object in view.require_selected(kind.clone(), within, "", Depth::Metadata)? {
                        // The control plane would put back what it has put into every namespace.
                        if self.selector.matches(&object.labels)
                            && self.is_old_enough(&object.created, now)
                            && !object.is_in_every_namespace()
                        {
                            targets.push(Target::naming(&object.id));
                        }
                    }
                }
            }
            Among::Installations(installer) => {
                for found in installers::require_all(view, within)? {
                    if self.has(&found, now) && found.installer_id == *installer {
                        targets.extend(found.source.as_ref().and_then(Source::to_target));
                    }
                }
            }
        }
        Ok(targets)
    }

    pub(super) fn has(&self, installation: &Installation, now: Timestamp) -> bool {
        self.selector.matches(&installation.labels) && self.is_old_enough(&installation.last_recorded, now)
    }

    /// An object whose age is not known is too young.
    fn is_old_enough(&self, created: &str, now: Timestamp) -> bool {
        let Some(least) = self.older_than else { return true };
        let Ok(created) = created.parse::<Timestamp>() else { return false };
        Duration::try_from(now.duration_since(created)).is_ok_and(|age| age > least)
    }
}

/// The keep marker of a selected object. Somebody has taken it out of the selection on purpose.
pub fn keep_marker_of(view: &View, target: &Target) -> Option<Name> {
    let Target::Object { kind, namespace, name, .. } = target else { return None };
    let id = view.catalog().resolve(kind).ok()?.identify(namespace, name);
    let live = view.get(&id, Depth::Metadata).ok()?.filter(|live| !live.terminating)?;
    installers::policy_of(&live.labels, &live.annotations).keep_marker().cloned()
}

/// The targets that an earlier run of the same selection began to delete, and that it does not match now.
#[derive(Default)]
pub struct Unmatched {
    /// These still exist, so somebody has spared them.
    pub spared: Vec<Source>,
    /// The record or object that had the labels is deleted, and the rest may not be.
    pub unfinished: Vec<Target>,
}

pub fn unmatched(view: &View, namespace: &str, request: &Request) -> Result<Unmatched> {
    let mut earlier = journal::resume(view, namespace, request)?.journal.targets;
    for target in &request.targets {
        earlier.remove(&target.key());
    }

    let mut found = Unmatched::default();
    for source in earlier.into_values() {
        match installers::read(view, &source)? {
            None => found.unfinished.extend(source.to_target()),
            Some(_) => found.spared.push(source),
        }
    }
    Ok(found)
}

/// The targets of a saved plan that still exist, and that its selector no longer matches.
pub fn unselected(view: &View, request: &Request, now: Timestamp) -> Result<Vec<Source>> {
    let Some(selection) = &request.selection else { return Ok(Vec::new()) };
    let selected: BTreeSet<_> = selection.targets(view, now)?.iter().map(Target::key).collect();

    let mut found = Vec::new();
    for target in request.targets.iter().filter(|target| !selected.contains(&target.key())) {
        let inventory = targets::resolve_one(view, target, &request.options, &Progress::default())?;
        found.extend(inventory.map(|inventory| inventory.source));
    }
    Ok(found)
}

/// A selected target that cannot be deleted.
#[derive(Debug)]
pub struct SetAside {
    pub target: Target,
    pub obstacle: Obstacle,
}

#[derive(Debug)]
pub enum Obstacle {
    Refusals(Vec<Refusal>),
    Error(Error),
}

/// Of a request that is refused, the targets that are to blame.
pub fn to_set_aside(view: &View, request: &Request) -> Result<Vec<SetAside>> {
    let Some(together) = obstacle(view, request)? else { return Ok(Vec::new()) };

    let mut found = Vec::new();
    for target in &request.targets {
        let alone = Request { targets: vec![target.clone()], ..request.clone() };
        if let Some(obstacle) = obstacle(view, &alone)? {
            found.push(SetAside { target: target.clone(), obstacle });
        }
    }

    // A target may be refused alone only because of what another target has.
    let is_refused_together = |each: &SetAside| match (&each.obstacle, &together) {
        (Obstacle::Refusals(alone), Obstacle::Refusals(all)) => {
            alone.iter().any(|refusal| all.iter().any(|other| other.cause == refusal.cause))
        }
        (Obstacle::Error(_), _) => true,
        (Obstacle::Refusals(_), Obstacle::Error(_)) => false,
    };
    if found.iter().any(is_refused_together) {
        found.retain(is_refused_together);
    }
    Ok(found)
}

fn obstacle(view: &View, request: &Request) -> Result<Option<Obstacle>> {
    match super::plan(view, request, &Progress::default()) {
        Ok(plan) if plan.refusals.is_empty() => Ok(None),
        Ok(plan) => Ok(Some(Obstacle::Refusals(plan.refusals))),
        Err(error @ (Error::BadRecord { .. } | Error::Unreadable(_))) => Ok(Some(Obstacle::Error(error))),
        Err(error) => Err(error),
    }
}
