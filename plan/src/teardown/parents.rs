//! Finds the live installers outside a scope that would put its objects back.

use std::collections::{BTreeMap, BTreeSet};

use crate::installers::marks::{self, Claimant, Installer};
use crate::installers::{self, Holder, argo, helm_release};
use crate::k8s::identity::ObjectRef;
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::inventory::MemberRole;
use crate::model::refusal::Refusal;
use crate::model::target::{Prefix, Source};
use crate::snapshot::view::View;
use crate::teardown::plan::{Origin, Plan};
use crate::teardown::scope::Scope;
use crate::util::text::join_truncated;

pub struct Parent {
    pub object: LiveObject,
    pub holder: Holder,
    pub children: Vec<ObjectRef>,
}

impl Parent {
    pub fn pause_command(&self, view: &View) -> Option<String> {
        let patch = self.holder.pause()?.to_string();
        Some(view.commands().on("kubectl", "patch", &self.object.id, &["--type=merge", "-p", &patch]))
    }
}

/// The installers' objects that a mark could mean.
fn meant_by(view: &View, claimant: &Claimant) -> Vec<ObjectRef> {
    let named = |holder: Holder| vec![ObjectRef::new(holder.kind(), &claimant.namespace, &claimant.name)];
    let all = |holder: Holder, depth| view.list_if_served(holder.kind(), "", depth).unwrap_or_default().into_iter();
    match claimant.by {
        Installer::Kustomization => named(Holder::Kustomization),
        Installer::HelmRelease => named(Holder::HelmRelease),
        Installer::ResourceSet => named(Holder::ResourceSet),
        Installer::FluxInstance => named(Holder::FluxInstance),
        Installer::Vela => named(Holder::VelaApplication),
        Installer::Helm => {
            let releases = all(Holder::HelmRelease, Depth::Full).filter(|release| !helm_release::is_remote(release));
            releases
                .filter(|release| helm_release::release(release) == *claimant)
                .map(|release| release.id.clone())
                .collect()
        }
        Installer::Argo => {
            let name = claimant.name.rsplit('_').next().unwrap_or_default();
            all(Holder::ArgoApplication, Depth::Metadata)
                .filter(|app| *app.id.name == *name)
                .map(|app| app.id.clone())
                .collect()
        }
        Installer::Timoni | Installer::Kapp | Installer::ApplySet | Installer::Kpt => Vec::new(),
    }
}

/// The marks point to candidates, and each candidate's own inventory decides.
pub fn of<'o>(
    view: &View,
    objects: impl Iterator<Item = &'o Object>,
    is_taken: impl Fn(&ObjectRef) -> bool,
) -> Vec<Parent> {
    let (mut claimed, mut candidates) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<&Object>>::new());
    for object in objects {
        let labelled = object.labels.get(argo::INSTANCE_LABEL).map(|name| Claimant::new(Installer::Argo, "", name));
        marks::claimants_of(object)
            .into_iter()
            .chain(labelled)
            .for_each(|claimant| claimed.entry(claimant).or_default().push(object));
        for set in object.owners.iter().filter(|owner| owner.kind().parts() == Holder::ApplicationSet.kind()) {
            candidates.entry(ObjectRef::new(set.kind(), object.id.ns(), &set.name)).or_default().push(object);
        }
    }
    for (claimant, objects) in claimed {
        meant_by(view, &claimant).into_iter().for_each(|id| candidates.entry(id).or_default().extend(&objects));
    }
    let served = candidates.into_iter().filter(|(id, _)| view.catalog().get(&id.kind).is_some() && !is_taken(id));
    let parent = |(id, objects): (ObjectRef, Vec<&Object>)| {
        let object = view.peek(&id, Depth::Full)?;
        let inventory = installers::read(view, &Source::Holder(id)).ok()??;
        let listed =
            inventory.members.iter().filter(|member| matches!(member.role, MemberRole::Member | MemberRole::Pinned));
        let listed: BTreeSet<_> = listed.map(|member| view.catalog().normalize(&member.id, "")).collect();
        let is_child = |child: &&Object| {
            listed.contains(&child.id) && inventory.mark.as_ref().is_none_or(|mark| mark.is_on(child))
        };
        let children: BTreeSet<_> = objects.into_iter().filter(is_child).map(|child| child.id.clone()).collect();
        let holder = Holder::of(&object).filter(|_| !children.is_empty())?;
        Some(Parent { object, holder, children: children.into_iter().collect() })
    };
    served.filter_map(parent).collect()
}

pub fn assess(scope: &Scope, plan: &mut Plan) {
    let view = scope.context.view;
    let direct = scope
        .entries
        .iter()
        .filter(|entry| matches!(entry.origin, Origin::Member | Origin::Contents | Origin::Dependent));
    let direct = direct.filter(|entry| !view.is_being_deleted(&entry.object)).map(|entry| &*entry.object);
    let mut parents = of(view, direct, |id| scope.has(id));
    for source in scope.inventories.keys() {
        // A release with no members left would still be installed again.
        let Source::Installed { by: Prefix::Helm, namespace, name } = source else { continue };
        let releases = meant_by(view, &Claimant::new(Installer::Helm, namespace, name)).into_iter();
        let unknown: Vec<_> =
            releases.filter(|id| !scope.has(id) && parents.iter().all(|known| known.object.id != *id)).collect();
        let live = unknown.iter().filter_map(|id| view.peek(id, Depth::Full));
        let stored_here = |object: &LiveObject| helm_release::storage_namespace(object) == &**namespace;
        parents.extend(live.filter(stored_here).map(|object| Parent {
            object,
            holder: Holder::HelmRelease,
            children: Vec::new(),
        }));
    }
    for parent in parents {
        let id = &parent.object.id;
        if !parent.holder.restores(&parent.object) {
            let children = join_truncated(&parent.children, 3);
            plan.warnings.extend(
                (!parent.object.terminating)
                    .then(|| format!("{id} is not reconciling now, but lists {children} and would restore it")),
            );
            continue;
        }
        let mut ways = vec![format!("remove them from the source of {id}")];
        ways.extend(parent.pause_command(view).map(|command| format!("suspend it first: `{command}`")));
        ways.push(format!(
            "delete it, with all that it installed: `{}`",
            view.commands().on("unwind", "delete", id, &[])
        ));
        plan.refusals.push(Refusal::new(format!("{id} would put back what this deletes:"), parent.children, ways));
    }
}
