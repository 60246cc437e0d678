//! kubectl's ApplySet: a parent that names kinds and namespaces, and a label on the members.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};

use super::marks::{Installer, Mark};
use crate::k8s::identity::{GroupKind, ObjectRef};
use crate::k8s::kinds::{CONFIG_MAP, CRD, SECRET};
use crate::k8s::object::{Depth, Object};
use crate::model::error::{Error, Result};
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::policy::Policy;
use crate::model::target::{Prefix, Source};
use crate::snapshot::view::View;

pub const SELECTOR: &str = "applyset.kubernetes.io/id";

pub fn parent_kinds(view: &View) -> Vec<GroupKind> {
    let crds = view.select(CRD, "", "applyset.kubernetes.io/is-parent-type", Depth::Metadata).unwrap_or_default();
    let custom = crds.iter().filter_map(|crd| Some(view.catalog().by_plural(&crd.id.name)?.kind.clone()));
    [SECRET.into(), CONFIG_MAP.into()].into_iter().chain(custom).collect()
}

fn id_of(parent: &ObjectRef) -> String {
    let text = format!("{}.{}.{}.{}", parent.name, parent.ns(), parent.kind.kind, parent.kind.group);
    format!("applyset-{}-v1", URL_SAFE_NO_PAD.encode(Sha256::digest(text)))
}

pub fn read(view: &View, namespace: &str, name: &str) -> Result<Option<Inventory>> {
    let find =
        |kind| view.require(&view.catalog().normalize(&ObjectRef::new(kind, "", name), namespace), Depth::Metadata);
    let found = parent_kinds(view).into_iter().map(find).collect::<Result<Vec<_>>>()?;
    view.settle()?;
    let Some(parent) = found.into_iter().flatten().find(|found| found.labels.match_query(SELECTOR)) else {
        return Ok(None);
    };
    let id = id_of(&parent.id);
    if !parent.labels.has(SELECTOR, &id) {
        return Err(Error::bad_record(
            &parent.id,
            "its ApplySet id is not its own, so it is a copy or of an unknown version",
        ));
    }
    let mut members = Vec::new();
    for kind in kinds(view, &parent)? {
        let namespaced = view.catalog().get(&kind).is_some_and(|resource| resource.namespaced);
        let homes = listed(&parent, "additional-namespaces").chain(parent.id.namespace.as_deref());
        for home in if namespaced { homes.collect() } else { vec![""] } {
            let found =
                view.select(kind.clone(), home, &format!("applyset.kubernetes.io/part-of={id}"), Depth::Metadata);
            let found = found.map_err(Error::unreadable(&kind))?;
            // A controller's children may inherit the label; they go with their owners, if at all.
            let applied =
                found.iter().filter(|object| object.owners.iter().all(|owner| owner.controller != Some(true)));
            members.extend(applied.map(|object| Member::listed(object.id.clone(), Policy::default())));
        }
    }
    members.push(Member::live(&parent, MemberRole::Record));
    let source = Source::installed(Prefix::Applyset, namespace, name);
    Ok(Some(Inventory::new(source, Mark::claim(Installer::ApplySet, "", &id), members)))
}

fn listed<'a>(parent: &'a Object, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let list = parent.annotations.get(&format!("applyset.kubernetes.io/{key}")).unwrap_or("");
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn kinds(view: &View, parent: &Object) -> Result<Vec<GroupKind>> {
    if !parent.annotations.iter().any(|(key, _)| key.starts_with("applyset.kubernetes.io/contains-group-")) {
        return Err(Error::bad_record(&parent.id, "it does not say which kinds it contains"));
    }
    let kinds = listed(parent, "contains-group-kinds").map(|text| text.split_once('.').unwrap_or((text, "")));
    let older = listed(parent, "contains-group-resources").filter_map(|plural| view.catalog().by_plural(plural));
    Ok(kinds
        .map(|(kind, group)| GroupKind::new(group, kind))
        .chain(older.map(|resource| resource.kind.clone()))
        .collect())
}
