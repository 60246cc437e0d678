//! KubeVela: an Application and its ResourceTrackers.

use serde_json::{Value, json};

use super::kpt::listed_object;
use super::marks::{Claimant, Installer, Mark};
use crate::k8s::kinds::KnownKind;
use crate::k8s::object::{Depth, Object};
use crate::model::error::{Error, Result, json_problem};
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::policy::Policy;
use crate::snapshot::view::View;
use crate::util::encoding::{gunzip, unbase64, unzstd};
use crate::util::json::Lookup;

pub const NAME_LABEL: &str = "app.oam.dev/name";
pub const NAMESPACE_LABEL: &str = "app.oam.dev/namespace";
pub const SHARED_BY: &str = "app.oam.dev/shared-by";
const TRACKER: KnownKind = ("core.oam.dev", "ResourceTracker");

pub fn sharers(shared_by: &str) -> impl Iterator<Item = Claimant> {
    let names = shared_by.split(',').map(str::trim).filter(|name| !name.is_empty());
    names
        .map(|name| name.split_once('/').unwrap_or(("default", name)))
        .map(|(ns, name)| Claimant::new(Installer::Vela, ns, name))
}

/// Takes an application off an object, and hands the owner labels to the first sharer that is left.
pub fn leave(application: &Claimant, object: &Value) -> Value {
    let shared_by = object["metadata"]["annotations"][SHARED_BY].as_str().unwrap_or("");
    let others: Vec<_> = sharers(shared_by).filter(|sharer| sharer != application).collect();
    let list =
        others.iter().map(|sharer| format!("{}/{}", sharer.namespace, sharer.name)).collect::<Vec<_>>().join(",");
    let heir = others.first();
    json!({"metadata": {
        "annotations": {SHARED_BY: heir.map(|_| list)},
        "labels": {NAME_LABEL: heir.map(|heir| &heir.name), NAMESPACE_LABEL: heir.map(|heir| &heir.namespace)},
    }})
}

pub fn read(view: &View, application: &Object) -> Result<Inventory> {
    let id = &application.id;
    let selector = format!("{NAME_LABEL}={},{NAMESPACE_LABEL}={}", id.name, id.ns());
    let mut trackers =
        view.select(TRACKER, "", &selector, Depth::Full).map_err(Error::unreadable("the ResourceTrackers"))?;
    trackers.retain(|tracker| tracker.labels.get("app.oam.dev/uid").is_none_or(|uid| *uid == *application.uid.0));
    let mut members = Vec::new();
    for tracker in &trackers {
        for entry in managed_resources(tracker).map_err(|problem| Error::bad_record(&tracker.id, problem))? {
            if !matches!(entry.str("/cluster"), "" | "local") {
                return Ok(Inventory::remote(application, "it has objects in another cluster"));
            }
            let kept = keep_marker(application, &entry).map(|marker| Policy::kept_by(&format!("{marker} on {id}")));
            let object = view.catalog().normalize(&listed_object(&tracker.id, &entry)?, id.ns());
            members.push(Member::listed(object, kept.unwrap_or_default()));
        }
    }
    // Several trackers may list one object, and the first entry counts.
    members.sort_by_key(|member| member.policy.keep.is_none());
    members.extend(trackers.iter().map(|tracker| Member::live(tracker, MemberRole::ControllerOwnedRecord)));
    Ok(Inventory::held_by(application, Mark::claim(Installer::Vela, id.ns(), &id.name), members))
}

fn managed_resources(tracker: &Object) -> Result<Vec<Value>, String> {
    let spec = &tracker.body()["spec"];
    let unpack = match spec.str("/compression/type") {
        "" => return Ok(spec.items("/managedResources").to_vec()),
        "gzip" => gunzip,
        "zstd" => unzstd,
        _ => return Err("its compression is neither gzip nor zstd".into()),
    };
    let entries = serde_json::from_slice::<Option<Vec<Value>>>(&unpack(&unbase64(spec.str("/compression/data"))?)?);
    entries.map(Option::unwrap_or_default).map_err(|error| json_problem(&error))
}

fn keep_marker(application: &Object, entry: &Value) -> Option<&'static str> {
    if application.has_finalizer("app.oam.dev/orphan-resource") {
        return Some("the finalizer app.oam.dev/orphan-resource");
    }
    let policies =
        application.body().items("/spec/policies").iter().filter(|policy| policy["type"] == "garbage-collect");
    let mut rules = policies.flat_map(|policy| policy.items("/properties/rules"));
    let orphaned = rules.any(|rule| rule["propagation"] == "orphan" && selects(application, &rule["selector"], entry));
    (orphaned || entry.is_true("/skipGC")).then_some("a garbage-collect policy")
}

/// Every list that a selector has must match, and it must have one.
fn selects(application: &Object, selector: &Value, entry: &Value) -> bool {
    let components = application.body().items("/spec/components");
    let component = components.iter().find(|component| component["name"] == entry["component"]);
    let facts = [
        ("/componentNames", entry.str("/component")),
        ("/componentTypes", component.map_or("", |component| component.str("/type"))),
        ("/oamTypes", if entry.text("/trait").is_some() { "TRAIT" } else { "WORKLOAD" }),
        ("/traitTypes", entry.str("/trait")),
        ("/resourceTypes", entry.str("/kind")),
        ("/resourceNames", entry.str("/name")),
    ];
    let stated: Vec<_> = facts.into_iter().filter(|(list, _)| !selector.items(list).is_empty()).collect();
    !stated.is_empty() && stated.iter().all(|(list, fact)| selector.texts(list).any(|listed| listed == *fact))
}
