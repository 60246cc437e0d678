//! kapp: a ConfigMap that names a label, and whatever carries that label.

use serde_json::Value;

use super::marks::Mark;
use crate::k8s::identity::{GroupKind, ObjectRef};
use crate::k8s::kinds::CONFIG_MAP;
use crate::k8s::labels::is_label_text;
use crate::k8s::object::{Depth, Object};
use crate::model::error::{Error, Result, json_problem};
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::policy::Policy;
use crate::model::target::{Prefix, Source};
use crate::snapshot::view::View;
use crate::util::json::Lookup;

pub const SELECTOR: &str = "kapp.k14s.io/is-app";
pub const SUFFIX: &str = ".apps.k14s.io";

pub fn read(view: &View, namespace: &str, name: &str) -> Result<Option<Inventory>> {
    let find = |name: &str| view.require(&ObjectRef::new(CONFIG_MAP, namespace, name), Depth::Full);
    let candidates = [find(&format!("{name}{SUFFIX}"))?, find(name)?];
    view.settle()?;
    let Some(app) = candidates.into_iter().flatten().find(|map| map.labels.match_query(SELECTOR)) else {
        return Ok(None);
    };
    let spec = serde_json::from_str::<Value>(app.body().str("/data/spec"));
    let spec = spec.map_err(|error| Error::bad_record(&app.id, json_problem(&error)))?;
    let (key, value) = (spec.str("/labelKey"), spec.str("/labelValue"));
    if !is_label_text(key) || !is_label_text(value) {
        return Err(Error::bad_record(&app.id, "it names no label to find the members by"));
    }
    let used = spec.items("/usedGKs").iter().map(|kind| GroupKind::new(kind.str("/Group"), kind.str("/Kind")));
    let mut kinds: Vec<_> = used.collect();
    if kinds.is_empty() {
        kinds.extend(view.catalog().searchable().map(|resource| resource.kind.clone()));
    }
    let (selector, mut members) = (format!("{key}={value}"), Vec::new());
    let homes: Vec<_> =
        spec.texts("/lastChange/namespaces").filter(|home| *home != "(cluster)").chain([namespace]).collect();
    for kind in kinds {
        let select = |namespace: &str| view.select(kind.clone(), namespace, &selector, Depth::Metadata);
        let nearby =
            || homes.iter().map(|home| select(home)).collect::<Result<Vec<_>, _>>().map(|found| found.concat());
        let found = select("").or_else(|_| nearby()).map_err(Error::unreadable(&kind))?;
        members.extend(found.iter().filter(|o| is_direct(o)).map(|o| Member::listed(o.id.clone(), Policy::default())));
    }
    let history = view.select(CONFIG_MAP, namespace, "kapp.k14s.io/is-app-change", Depth::Metadata);
    for change in history.map_err(Error::unreadable("kapp's history"))? {
        if change.labels.has("kapp.k14s.io/app-change-app-label", value)
            || change.labels.has("kapp.k14s.io/app-change-app", name)
        {
            members.push(Member::live(&change, MemberRole::Record));
        }
    }
    members.push(Member::live(&app, MemberRole::Record));
    let mark = Mark::Label { key: key.into(), value: value.into() };
    Ok(Some(Inventory::new(Source::installed(Prefix::Kapp, namespace, name), Some(mark), members)))
}

/// The label also reaches pods and claims through templates. What kapp applied names itself in an annotation.
fn is_direct(object: &Object) -> bool {
    let ObjectRef { kind, name, .. } = &object.id;
    let own = format!("{}/{}/{}/{name}", object.id.ns(), kind.group, kind.kind);
    object.annotations.get("kapp.k14s.io/identity").is_some_and(|identity| identity.split(';').nth(1) == Some(&own))
        || object.annotations.get("kapp.k14s.io/owned-for-deletion").is_some()
}
