//! Decides, for each `--uses`, whether the component is applied, merely held, or refused.

use std::collections::{BTreeMap, BTreeSet};

use super::{Item, digest_of, prepare};
use crate::k8s::identity::{Name, ReleaseId};
use crate::model::error::{Error, Result};
use crate::model::manifest::Manifest;
use crate::model::refusal::Refusal;
use crate::snapshot::view::View;
use crate::store::record::{self, Record, ReleaseState};
use crate::util::text::{join_truncated, printable};

#[derive(Clone, Debug)]
pub struct Use {
    pub release: ReleaseId,
    pub manifests: Option<Vec<(i32, Manifest)>>,
}

/// A component that this run has to apply.
pub struct Component {
    pub release: ReleaseId,
    pub items: Vec<Item>,
    /// Its own components, which it keeps.
    pub uses: BTreeSet<Name>,
    pub goes_with_users: bool,
}

pub fn resolve_components(view: &View, user: &ReleaseId, uses: &[Use]) -> Result<(Vec<Component>, Vec<Refusal>)> {
    let heads = if uses.is_empty() { Vec::new() } else { record::heads(view, &user.namespace)? };
    let heads: BTreeMap<_, _> = heads.into_iter().map(|(head, _)| (head.release.name.clone(), head)).collect();
    view.settle()?;
    let (mut components, mut refusals) = (Vec::<Component>::new(), Vec::new());
    for Use { release, manifests } in uses {
        if let Some(path) = path_between(&heads, &release.name, &user.name, &mut BTreeSet::new()) {
            let cycle = [&user.name]
                .into_iter()
                .chain(path.iter().rev())
                .map(|name| printable(name))
                .collect::<Vec<_>>()
                .join(" uses ");
            refusals.push(Refusal::new(
                format!("components may not form a cycle: {cycle}"),
                Vec::new(),
                ["drop one of those --uses"],
            ));
            continue;
        }
        let head = heads.get(&release.name);
        let Some(manifests) = manifests else {
            if head.is_none_or(|head| head.state == ReleaseState::Deleting) {
                let hint = Some(format!("apply it first, or give its manifests with --uses {}=PATH", release.name));
                return Err(Error::NotFound { target: format!("release {release}"), hint });
            }
            continue;
        };
        let earlier: Vec<_> = components.iter().flat_map(|component| component.items.clone()).collect();
        let items = prepare(view, release, manifests, &earlier)?;
        let differs = Record::read(view, release)?.is_some_and(|record| record.digest != Some(digest_of(&items)));
        let others: Vec<_> = heads
            .values()
            .filter(|other| other.is_using(release) && other.release != *user)
            .map(|other| &other.release)
            .collect();
        if differs
            && head.is_some_and(|head| head.state != ReleaseState::Deleting && (!others.is_empty() || !head.component))
        {
            let holders = if others.is_empty() {
                "was applied in its own right".into()
            } else {
                format!("is held by release {}", join_truncated(others, 5))
            };
            let ways = [
                format!("use it as it is: --uses {}", release.name),
                format!("update it for everybody first: `unwind apply {} -f PATH`", release.name),
            ];
            refusals.push(Refusal::new(
                format!("release {release} {holders}, and these manifests for it differ"),
                Vec::new(),
                ways,
            ));
        } else if differs || head.is_none_or(|head| head.state != ReleaseState::Applied) {
            let (uses, goes_with_users) =
                head.map_or((BTreeSet::new(), true), |head| (head.uses.clone(), head.component));
            components.push(Component { release: release.clone(), items, uses, goes_with_users });
        }
    }
    Ok((components, refusals))
}

/// The chain of uses from one release to another, last first.
fn path_between(
    heads: &BTreeMap<Name, record::Head>,
    from: &Name,
    to: &Name,
    seen: &mut BTreeSet<Name>,
) -> Option<Vec<Name>> {
    if from == to {
        return Some(vec![to.clone()]);
    }
    let uses = &heads.get(from).filter(|_| seen.insert(from.clone()))?.uses;
    let mut path = uses.iter().find_map(|next| path_between(heads, next, to, seen))?;
    path.push(from.clone());
    Some(path)
}
