//! kubectl's ApplySet: a parent that names kinds and namespaces, and a label on the members.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};

use super::installer::{APPLY_SET, PART_OF};
use super::reader::{Lister, Reader};
use crate::k8s::identity::{GroupKind, ObjectRef, Within};
use crate::k8s::kinds::{CONFIG_MAP, CRD, SECRET};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::{Error, RecordProblem, Result};
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::marks::InstallationRef;
use crate::model::policy::Policy;
use crate::model::target::Source;
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;

const ID_LABEL: &str = "applyset.kubernetes.io/id";
const IS_PARENT_TYPE: &str = "applyset.kubernetes.io/is-parent-type";
const KINDS: &str = "applyset.kubernetes.io/contains-group-kinds";
/// Older versions of kubectl write this in place of [`KINDS`].
const RESOURCES: &str = "applyset.kubernetes.io/contains-group-resources";
const NAMESPACES: &str = "applyset.kubernetes.io/additional-namespaces";

pub struct ApplySet;

impl Reader for ApplySet {
    fn read_named(&self, view: &View, set: &InstallationRef) -> Result<Option<Inventory>> {
        let Some(parent) = find_parent(view, set)? else { return Ok(None) };
        let set_id = set_id_of(&parent.id);
        if !parent.labels.has(ID_LABEL, &set_id) {
            return Err(Error::bad_record(&parent.id, RecordProblem::LabelsDisagree));
        }

        let selector = format!("{PART_OF}={set_id}");
        let mut members = Vec::new();
        for kind in member_kinds(view, &parent)? {
            for within in places_to_search(view, &parent, &kind) {
                for object in view.require_selected(kind.clone(), within, &selector, Depth::Metadata)? {
                    // A controller's children may inherit the label. They are deleted with their owners, if at all.
                    if object.owners.iter().all(|owner| owner.controller != Some(true)) {
                        members.push(Member::listed(object.id.clone(), Policy::default()));
                    }
                }
            }
        }
        members.push(Member::live(&parent, MemberRole::Record));

        let mark = APPLY_SET.mark("", &set_id);
        Ok(Some(Inventory::new(Source::Named(set.clone()), Some(mark), members)))
    }

    fn list(&self, lister: &mut Lister) {
        for kind in parent_kinds(lister.view) {
            for parent in lister.select(kind, ID_LABEL, Depth::Metadata) {
                lister.add_named(&parent, &parent.id.name, "applied");
            }
        }
    }

    fn exists(&self, view: &View, mark: &InstallationRef) -> Result<bool> {
        for kind in parent_kinds(view) {
            let parents = view.require_selected(kind, Within::Cluster, ID_LABEL, Depth::Metadata)?;
            if parents.iter().any(|parent| parent.labels.has(ID_LABEL, &mark.name)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn parent_kinds(view: &View) -> Vec<GroupKind> {
    let mut kinds = vec![SECRET.into(), CONFIG_MAP.into()];
    // A caller who may not list CRDs can still use the two built-in kinds.
    for crd in view.best_effort(Check::Hint).select(CRD, Within::Cluster, IS_PARENT_TYPE, Depth::Metadata) {
        if let Some(resource) = view.catalog().by_plural(&crd.id.name) {
            kinds.push(resource.kind.clone());
        }
    }
    kinds
}

fn find_parent(view: &View, set: &InstallationRef) -> Result<Option<LiveObject>> {
    let mut candidates = Vec::new();
    for kind in parent_kinds(view) {
        let id = view.catalog().normalize(&ObjectRef::cluster_scoped(kind, &set.name), set.ns());
        if let Some(object) = view.require(&id, Depth::Metadata)? {
            candidates.push(object);
        }
    }
    view.settle()?;
    Ok(candidates.into_iter().find(|object| object.labels.get(ID_LABEL).is_some()))
}

/// The id that kubectl derives from a parent's identity.
fn set_id_of(parent: &ObjectRef) -> String {
    let text = format!("{}.{}.{}.{}", parent.name, parent.ns(), parent.kind.kind, parent.kind.group);
    format!("applyset-{}-v1", URL_SAFE_NO_PAD.encode(Sha256::digest(text)))
}

fn member_kinds(view: &View, parent: &Object) -> Result<Vec<GroupKind>> {
    if parent.annotations.get(KINDS).is_none() && parent.annotations.get(RESOURCES).is_none() {
        return Err(Error::bad_record(&parent.id, RecordProblem::Lacks("list of the kinds that it contains")));
    }

    let mut kinds = Vec::new();
    for item in annotation_items(parent, KINDS) {
        let (kind, group) = item.split_once('.').unwrap_or((item, ""));
        kinds.push(GroupKind::new(group, kind));
    }
    for plural in annotation_items(parent, RESOURCES) {
        if let Some(resource) = view.catalog().by_plural(plural) {
            kinds.push(resource.kind.clone());
        }
    }
    Ok(kinds)
}

fn places_to_search<'p>(view: &View, parent: &'p Object, kind: &GroupKind) -> Vec<Within<'p>> {
    let is_namespaced = view.catalog().get(kind).is_some_and(|resource| resource.namespaced);
    if !is_namespaced {
        return vec![Within::Cluster];
    }

    let mut places: Vec<Within> = annotation_items(parent, NAMESPACES).map(Within::Namespace).collect();
    if let Some(namespace) = &parent.id.namespace {
        places.push(Within::Namespace(namespace));
    }
    places
}

fn annotation_items<'p>(parent: &'p Object, key: &str) -> impl Iterator<Item = &'p str> + use<'p> {
    let list = parent.annotations.get(key).unwrap_or("");
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}
