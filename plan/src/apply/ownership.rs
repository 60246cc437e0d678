//! Whether a release may write each object, and whether it would double up on a backend.

use std::collections::{BTreeMap, HashSet};

use super::{Item, Ownership, Write};
use crate::external::{self, Rules};
use crate::installers::marks::{self, Mark};
use crate::k8s::identity::{ObjectRef, ReleaseId, Uid};
use crate::k8s::kinds::{NAMESPACE, SERVICE_ACCOUNT};
use crate::k8s::object::{LiveObject, Object};
use crate::model::policy::{Policy, SHARED};
use crate::model::refusal::Refusal;
use crate::snapshot::view::View;
use crate::store::record;
use crate::util::text::join_truncated;

fn is_shared(object: &Object) -> bool {
    Policy::read(&object.labels, &object.annotations).0.is_shared()
}

pub fn decide(
    view: &View,
    release: &ReleaseId,
    items: &[Item],
    live: &[Option<LiveObject>],
    recorded: &HashSet<&Uid>,
    adopt: bool,
) -> (Vec<Write>, Vec<Refusal>) {
    let (mut writes, mut taken, mut unshared) = (Vec::new(), BTreeMap::<String, Vec<ObjectRef>>::new(), Vec::new());
    let mark = Mark::Release(release.clone());
    for (item, live) in items.iter().zip(live) {
        let Some(live) = live.clone().filter(|live| !live.terminating) else {
            let ownership = live.clone().map_or(Ownership::Absent, Ownership::Terminating);
            writes.push(Write { item: item.clone(), ownership, joins: None });
            continue;
        };
        let is_alone = record::marked_by(&live).all(|marked| marked == *release);
        let mut others = if is_alone { Vec::new() } else { record::holders(view, &live) };
        others.retain(|holder| holder != release);
        let (is_marked, claimants) = (mark.is_on(&live), marks::later_claimants(&live));
        let ownership = if claimants.is_empty() && (is_marked || (recorded.contains(&live.uid) && others.is_empty())) {
            unshared.extend((!others.is_empty() && !item.policy.is_shared()).then(|| item.id.clone()));
            Ownership::Ours(live)
        } else if item.policy.is_shared() && is_shared(&live) && (claimants.is_empty() || adopt) {
            Ownership::Joining(live)
        } else if adopt {
            let losers = record::marked_by(&live).filter(|marked| marked != release).collect();
            Ownership::Adopting(live, losers)
        } else if item.id.is(NAMESPACE) {
            Ownership::Borrowed
        } else {
            let owners =
                others.iter().map(|other| format!("release {other}")).chain(claimants.iter().map(ToString::to_string));
            taken.entry(join_truncated(owners, 3)).or_default().push(item.id.clone());
            Ownership::Borrowed
        };
        writes.push(Write { item: item.clone(), ownership, joins: None });
    }
    let share = format!("share them: annotate them {SHARED}: \"true\" on both sides");
    let refusal = |(owner, objects): (String, _)| {
        let whose =
            if owner.is_empty() { format!("were not made by release {release}") } else { format!("belong to {owner}") };
        Refusal::new(
            format!("these objects exist already and {whose}:"),
            objects,
            ["leave them out of the manifests", &share, "take them over: add --adopt"],
        )
    };
    let mut refusals: Vec<_> = taken.into_iter().map(refusal).collect();
    if !unshared.is_empty() {
        let ways = [format!("keep {SHARED}: \"true\" on them"), "have the other holders let go first".into()];
        refusals.push(Refusal::new("other releases hold these too, so they must stay shared:", unshared, ways));
    }
    (writes, refusals)
}

/// What becomes of an object that appeared between the plan and its own write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Latecomer {
    Applied,
    Adopted,
    Borrowed,
    Refused,
}

impl Write {
    pub fn latecomer(&self, release: &ReleaseId, live: &Object, adopt: bool) -> Latecomer {
        // The control plane furnishes each new namespace and Service, and manifests may declare those objects too.
        let is_furnished = match &live.managers[..] {
            [] => live.is(SERVICE_ACCOUNT) && &*live.id.name == "default",
            managers => {
                managers.iter().all(|manager| matches!(&**manager, "kube-controller-manager" | "kube-apiserver"))
            }
        };
        if Mark::Release(release.clone()).is_on(live) || (self.item.policy.is_shared() && is_shared(live)) {
            Latecomer::Applied
        } else if adopt {
            Latecomer::Adopted
        } else if live.is(NAMESPACE) {
            Latecomer::Borrowed
        } else if is_furnished && live.owners.is_empty() {
            Latecomer::Applied
        } else {
            Latecomer::Refused
        }
    }
}

pub fn backends(
    view: &View,
    release: &ReleaseId,
    writes: &mut [Write],
    rules: &Rules,
    refusals: &mut Vec<Refusal>,
    warnings: &mut Vec<String>,
) {
    let ruled = writes
        .iter_mut()
        .filter(|write| write.id().kind.is_custom() && rules.all().iter().any(|rule| rule.covers(&write.id().kind)));
    let (objects, writes): (Vec<_>, Vec<_>) =
        ruled.filter_map(|write| Some((write.as_applied(release)?, write))).unzip();
    let rewritten: HashSet<_> = objects.iter().map(|object| &object.id).collect();
    let mut incoming: BTreeMap<_, Vec<&Object>> = BTreeMap::new();
    for (write, object) in writes.into_iter().zip(&objects) {
        let Some(sharing) = external::sharing(view, rules, object) else { continue };
        let (backend, id) = (&sharing.backend, &object.id);
        // An identity that only a controller fills in cannot be known yet, and that is no news.
        let doubt = backend.doubt.iter().filter(|_| backend.rule.is_resolved());
        warnings.extend(
            doubt.map(|doubt| format!("cannot tell for sure whether others share the backend of {id}: {doubt}")),
        );
        let siblings = incoming.entry(backend.key.clone()).or_default();
        let others: Vec<&Object> = sharing
            .others
            .iter()
            .map(|other| &**other)
            .filter(|other| !rewritten.contains(&other.id))
            .chain(siblings.iter().copied())
            .collect();
        siblings.push(object);
        let held_before = write
            .live()
            .and_then(|live| external::of(view, rules, &view.detailed(live)))
            .is_some_and(|before| before.key == backend.key);
        let is_held = || !sharing.others.is_empty() || !external::destroyers(view, rules, object).is_empty();
        write.joins = (!held_before && is_held()).then(|| backend.key.clone());
        let accidental: Vec<_> = others
            .iter()
            .filter(|other| !is_shared(other) || !is_shared(object))
            .map(|other| other.id.clone())
            .collect();
        if !accidental.is_empty() && held_before {
            warnings.push(format!(
                "{id} shares its backend, {}, with {}, though not all are marked {SHARED}",
                backend.key,
                join_truncated(&accidental, 3)
            ));
        } else if !accidental.is_empty() {
            let ways = [
                "give it a backend of its own".to_owned(),
                format!("if they are meant to share it, annotate all of them {SHARED}: \"true\""),
            ];
            refusals.push(Refusal::new(
                format!("{id} would use the same backend, {}, as:", backend.key),
                accidental,
                ways,
            ));
        }
        for other in others {
            let fields = backend.differing_inputs(object, other);
            warnings.extend((!fields.is_empty()).then(|| {
                format!(
                    "{id} and {} share a backend but differ in {}, so they may undo each other",
                    other.id,
                    join_truncated(fields, 8)
                )
            }));
        }
    }
}
