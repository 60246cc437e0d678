//! Turns a scenario's target and flags into a call of the library.

use kube_unwind::{Apply, Backup, Cluster, Delete, Error, Include, Manifests, Observer, Report, SavedPlan, Selector};
use serde_json::Value;

use super::TIMEOUT;
use crate::objects::{APP, ENV, PREVIEW, SHOP};
use crate::scenario::{Flag, Installer, Scenario, Target, manifests};

/// The namespace that the request is made in.
pub fn namespace(scenario: &Scenario) -> &'static str {
    if let Target::Object(_) = scenario.target { SHOP } else { scenario.home() }
}

pub async fn send(
    scenario: &Scenario,
    cluster: &Cluster,
    observer: &dyn Observer,
    backup: Option<&Backup>,
) -> Result<Report, Error> {
    let mut delete = delete(scenario);
    delete.backup = backup.cloned();
    if scenario.target != Target::Prune {
        return cluster.delete(&delete, observer).await;
    }

    let mut prune = apply(APP, &manifests::lasting_members(scenario));
    prune.include = delete.include;
    prune.keep = delete.keep;
    prune.protect_data = delete.protect_data;
    prune.hold_volumes = delete.hold_volumes;
    prune.destroy_data = scenario.asks(Flag::DestroyData);
    prune.backup = delete.backup;
    cluster.apply(&prune, observer).await
}

pub fn delete(scenario: &Scenario) -> Delete {
    let mut delete = Delete::new([target(scenario)]);
    delete.timeout = TIMEOUT;
    delete.backup = None;
    for flag in &scenario.flags {
        match flag {
            Flag::Keep(subject) => delete.keep.push(subject.argument().parse().expect("KIND/NAME is a pattern")),
            Flag::IncludeDependents => delete.include.push(Include::Dependents(None)),
            Flag::IncludeKept => delete.include.push(Include::Kept),
            Flag::IncludeVolumes => delete.include.push(Include::Volumes),
            Flag::IncludeReleases => delete.include.push(Include::Releases),
            Flag::ProtectData => delete.protect_data = true,
            Flag::HoldVolumes => delete.hold_volumes = true,
            Flag::ByLabel => {
                let mut selector = Selector::new(format!("{ENV}={PREVIEW}"));
                selector.all_namespaces = scenario.target == Target::Release;
                delete.selector = Some(selector);
            }
            Flag::DestroyData | Flag::SavedPlan => {}
        }
    }
    delete
}

fn target(scenario: &Scenario) -> String {
    let is_selected = scenario.asks(Flag::ByLabel);
    if let Some(subject) = scenario.named() {
        return if is_selected { subject.key().kind.to_lowercase() } else { subject.argument() };
    }
    match scenario.installer {
        _ if scenario.target == Target::Cluster => "cluster:".into(),
        Installer::Unwind => APP.into(),
        Installer::Helm if is_selected => "helm:".into(),
        Installer::Helm => format!("helm:{APP}"),
        Installer::Flux => format!("kustomization/{APP}"),
    }
}

pub fn from_plan(plan: &SavedPlan) -> Delete {
    let mut delete = Delete::from_plan(plan.clone());
    delete.timeout = TIMEOUT;
    delete.backup = None;
    delete
}

pub fn apply(name: &str, members: &[Value]) -> Apply {
    let manifests = Manifests::parse("scenario.yaml", &manifests::to_yaml(members)).expect("the manifests are valid");
    let mut apply = Apply::new(name, manifests);
    apply.timeout = TIMEOUT;
    apply.backup = None;
    apply
}
