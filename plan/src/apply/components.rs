//! Decides, for each component that a release uses, whether it is applied, only held, or refused.

use std::collections::{BTreeMap, BTreeSet};

use super::input::{Item, StepManifest, digest_of, prepare};
use crate::k8s::identity::Name;
use crate::model::error::{NotFound, Result};
use crate::model::refusal::{Refusal, RefusalCause, Resolution};
use crate::model::release::ReleaseId;
use crate::snapshot::view::View;
use crate::store::record::{self, Head, Record, ReleaseState};

/// The releases of one namespace, by name.
type Heads = BTreeMap<Name, Head>;

#[derive(Clone, Debug)]
pub struct Use {
    pub release: ReleaseId,
    /// With `None`, the component must exist already, and is used as it is.
    pub manifests: Option<Vec<StepManifest>>,
}

/// A component that this run has to apply.
pub struct Component {
    pub release: ReleaseId,
    pub items: Vec<Item>,
    /// Its own components, which it keeps.
    pub uses: BTreeSet<Name>,
    /// It was applied only as a component, so it is deleted with its last user.
    pub is_component: bool,
}

#[derive(Default)]
pub struct ResolvedComponents {
    /// In the order in which they are applied.
    pub components: Vec<Component>,
    pub refusals: Vec<Refusal>,
}

pub fn resolve_components(view: &View, user: &ReleaseId, uses: &[Use]) -> Result<ResolvedComponents> {
    let mut heads = Heads::new();
    if !uses.is_empty() {
        for head in record::heads(view, &user.namespace)? {
            heads.insert(head.release.name.clone(), head);
        }
    }
    view.settle()?;

    let mut resolved = ResolvedComponents::default();
    for Use { release, manifests } in uses {
        if let Some(refusal) = refuse_cycle(&heads, user, release) {
            resolved.refusals.push(refusal);
            continue;
        }

        let head = heads.get(&release.name);
        let Some(manifests) = manifests else {
            if head.is_none_or(|head| head.state == ReleaseState::Deleting) {
                return Err(NotFound::Component(release.clone()).into());
            }
            continue;
        };

        let earlier: Vec<Item> = resolved.components.iter().flat_map(|component| component.items.clone()).collect();
        let items = prepare(view, release, manifests, &earlier)?;
        let differs = Record::read(view, release)?.is_some_and(|record| record.digest != Some(digest_of(&items)));

        if differs && let Some(refusal) = refuse_change(&heads, user, release) {
            resolved.refusals.push(refusal);
        } else if differs || head.is_none_or(|head| head.state != ReleaseState::Applied) {
            resolved.components.push(Component {
                release: release.clone(),
                items,
                uses: head.map(|head| head.uses.clone()).unwrap_or_default(),
                is_component: head.is_none_or(|head| head.is_component),
            });
        }
    }
    Ok(resolved)
}

/// A user may change a component only if that is nothing but a component, and has no other user.
fn refuse_change(heads: &Heads, user: &ReleaseId, component: &ReleaseId) -> Option<Refusal> {
    let head = heads.get(&component.name)?;
    let users = heads.values().filter(|other| other.is_using(component) && other.release != *user);
    let other_users: Vec<ReleaseId> = users.map(|other| other.release.clone()).collect();
    if head.state == ReleaseState::Deleting || (head.is_component && other_users.is_empty()) {
        return None;
    }

    Some(Refusal {
        cause: RefusalCause::ComponentDiffers { component: component.clone(), other_users },
        objects: Vec::new(),
        resolutions: vec![
            Resolution::UseComponentAsItIs(component.clone()),
            Resolution::UpdateComponentFirst(component.clone()),
        ],
    })
}

fn refuse_cycle(heads: &Heads, user: &ReleaseId, component: &ReleaseId) -> Option<Refusal> {
    let mut cycle = chain_of_uses(heads, &component.name, &user.name, &mut BTreeSet::new())?;
    cycle.insert(0, user.name.clone());

    Some(Refusal {
        cause: RefusalCause::ComponentCycle(cycle),
        objects: Vec::new(),
        resolutions: vec![Resolution::BreakComponentCycle],
    })
}

/// The releases from `from` to `to`, of which each uses the next. Returns `None` if there is no such chain.
fn chain_of_uses(heads: &Heads, from: &Name, to: &Name, seen: &mut BTreeSet<Name>) -> Option<Vec<Name>> {
    if from == to {
        return Some(vec![to.clone()]);
    }
    if !seen.insert(from.clone()) {
        return None;
    }

    let mut chain = heads.get(from)?.uses.iter().find_map(|next| chain_of_uses(heads, next, to, seen))?;
    chain.insert(0, from.clone());
    Some(chain)
}
