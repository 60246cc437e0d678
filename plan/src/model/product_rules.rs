//! What a rules file says about the objects that particular products make.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::external_kinds::{ExternalKind, Rule, field_holds};
use super::release::MANAGER_PREFIX;
use crate::k8s::catalog::Catalog;
use crate::k8s::identity::GroupKind;
use crate::k8s::image::Image;
use crate::k8s::kinds::SERVICE;
use crate::k8s::object::Object;
use crate::k8s::readiness::StateField;
use crate::k8s::workload::{Container, Provides, VariableValue, Workload};
use crate::util::duration;
use crate::util::json::{Lookup, removal};
use crate::util::text::matches_pattern;

/// The field managers that change an object and never create one.
pub const EDITORS: [&str; 5] = ["kubectl-edit", "kubectl-patch", "kubectl-label", "kubectl-annotate", "k9s"];

/// Objects that a platform puts into every namespace. An object must match every field that is set.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct PlatformObjects {
    /// The API group. The default is the core group.
    #[serde(default)]
    group: String,
    kinds: Vec<String>,
    #[serde(default)]
    names: Vec<String>,
    /// The key of a label.
    label: Option<String>,
    /// An API group that only this platform serves. It is for names that people also choose.
    #[serde(rename = "ifServed")]
    if_served: Option<String>,
}

impl PlatformObjects {
    fn validate(&self) -> Result<(), &'static str> {
        if self.kinds.is_empty() || (self.names.is_empty() && self.label.is_none()) {
            return Err("an entry of inEveryNamespace needs kinds, and names or a label");
        }
        Ok(())
    }

    fn matches(&self, object: &Object, catalog: &Catalog) -> bool {
        let id = &object.id;
        *self.group == *id.kind.group
            && self.kinds.iter().any(|kind| **kind == *id.kind.kind)
            && (self.names.is_empty() || self.names.iter().any(|name| **name == *id.name))
            && self.label.as_ref().is_none_or(|key| object.labels.get(key).is_some())
            && self.if_served.as_ref().is_none_or(|group| catalog.all().any(|served| *served.kind.group == **group))
    }
}

/// The lists of a rules file. In each, the first entry that applies wins.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ProductRules {
    pub(super) rules: Vec<Rule>,
    pub(super) readiness: Vec<StateField>,
    in_every_namespace: Vec<PlatformObjects>,
    /// How the field managers of installers and of people's tools begin.
    author_managers: Vec<String>,
    /// The field managers under which distributions run Kubernetes' own controllers.
    control_plane_managers: Vec<String>,
    pollers: Vec<Poller>,
    /// Selectors of the form `key=value,key` for the pods that every other pod needs, such as those of DNS.
    cluster_services: Vec<String>,
    external_resources: Vec<ExternalKind>,
    platform: Vec<PlatformMark>,
    restoring: Vec<Restoring>,
    paused: Vec<Pause>,
    settings: Vec<Settings>,
}

impl ProductRules {
    /// The key of each list, with the result of validating each of its entries.
    pub(super) fn validated(&self) -> [(&'static str, Vec<Result<(), &'static str>>); 12] {
        let name = |name: &String| if name.is_empty() { Err("expected a name") } else { Ok(()) };
        [
            ("rules", self.rules.iter().map(Rule::validate).collect()),
            ("readiness", self.readiness.iter().map(StateField::validate).collect()),
            ("inEveryNamespace", self.in_every_namespace.iter().map(PlatformObjects::validate).collect()),
            ("authorManagers", self.author_managers.iter().map(name).collect()),
            ("controlPlaneManagers", self.control_plane_managers.iter().map(name).collect()),
            ("pollers", self.pollers.iter().map(Poller::validate).collect()),
            ("clusterServices", self.cluster_services.iter().map(name).collect()),
            ("externalResources", self.external_resources.iter().map(ExternalKind::validate).collect()),
            ("platform", self.platform.iter().map(PlatformMark::validate).collect()),
            ("restoring", self.restoring.iter().map(Restoring::validate).collect()),
            ("paused", self.paused.iter().map(Pause::validate).collect()),
            ("settings", self.settings.iter().map(Settings::validate).collect()),
        ]
    }

    pub(super) fn extend(&mut self, more: &Self) {
        self.rules.extend_from_slice(&more.rules);
        self.readiness.extend_from_slice(&more.readiness);
        self.in_every_namespace.extend_from_slice(&more.in_every_namespace);
        self.author_managers.extend_from_slice(&more.author_managers);
        self.control_plane_managers.extend_from_slice(&more.control_plane_managers);
        self.external_resources.extend_from_slice(&more.external_resources);
        self.platform.extend_from_slice(&more.platform);
        self.restoring.extend_from_slice(&more.restoring);
        self.paused.extend_from_slice(&more.paused);
        self.settings.extend_from_slice(&more.settings);
        self.pollers.extend_from_slice(&more.pollers);
        self.cluster_services.extend_from_slice(&more.cluster_services);
    }

    pub(crate) fn external_kind(&self, object: &Object) -> Option<&ExternalKind> {
        self.external_resources.iter().find(|kind| kind.applies_to(object))
    }

    /// The fields of an object that these lists read, besides those of its [`Rule`].
    pub(crate) fn field_pointers(&self, object: &Object) -> impl Iterator<Item = &String> {
        let state = self.readiness.iter().find(|state| state.covers(&object.id.kind)).map(|state| &state.field);
        let external = self.external_kind(object).into_iter().flat_map(ExternalKind::field_pointers);
        let pauses = self.paused.iter().map(|pause| &pause.field);
        external.chain(state).chain(pauses).chain(self.pollers.iter().flat_map(|poller| &poller.dns_names))
    }

    pub(crate) fn restoring(&self, kind: &GroupKind) -> Option<&Restoring> {
        self.restoring.iter().find(|entry| entry.covers(kind))
    }

    /// The merge patch that lets the controller finalize the object. `None` means that it is not paused.
    pub(crate) fn resuming(&self, object: &Object) -> Option<Value> {
        let applies = |pause: &&Pause| {
            pause.groups.iter().any(|pattern| matches_pattern(pattern, &object.id.kind.group))
                && field_holds(object.body_or_null(), &pause.field, &pause.holds)
        };
        self.paused.iter().find(applies).map(|pause| removal(&pause.field))
    }

    pub(crate) fn settings(&self) -> &[Settings] {
        &self.settings
    }

    /// Whether the object only pictures one in another cluster.
    pub(crate) fn is_decided_elsewhere(&self, object: &Object) -> bool {
        self.external_kind(object).is_some_and(|kind| kind.decided_elsewhere)
    }

    pub(crate) fn pollers(&self) -> &[Poller] {
        &self.pollers
    }

    /// What a workload gives to pods that do not name it.
    pub(crate) fn provided_by(&self, pods: &Workload) -> Provides {
        if self.cluster_services.iter().any(|selector| pods.pod_labels.match_query(selector)) {
            return pods.provides.max(Provides::NodeService);
        }
        pods.provides
    }

    pub(crate) fn is_cluster_service(&self, object: &Object) -> bool {
        let Some(pods) = object.workload() else { return false };
        let is_selected =
            |selector: &String| pods.pod_labels.match_query(selector) || object.labels.match_query(selector);
        // A virtual cluster runs its own DNS in a pod of the host, which a Service owns.
        self.cluster_services.iter().any(is_selected)
            && !object.owners.iter().any(|owner| owner.kind().parts() == SERVICE)
    }

    pub(crate) fn is_network_or_dns(&self, object: &Object) -> bool {
        self.is_cluster_service(object) || object.workload().is_some_and(|pods| pods.provides == Provides::Network)
    }

    pub(crate) fn is_managed_by_platform(&self, object: &Object) -> bool {
        self.platform.iter().any(|mark| !mark.unless_installed && mark.matches(object))
    }

    /// Whether the object has a mark that counts only if no installation has the object.
    pub(crate) fn may_be_platforms(&self, object: &Object) -> bool {
        self.platform.iter().any(|mark| mark.unless_installed && mark.matches(object))
    }

    pub(crate) fn is_in_every_namespace(&self, object: &Object, catalog: &Catalog) -> bool {
        self.in_every_namespace.iter().any(|objects| objects.matches(object, catalog))
    }

    pub(crate) fn is_author(&self, manager: &str) -> bool {
        self.author_managers.iter().any(|start| manager.starts_with(start))
    }

    pub(crate) fn is_author_or_release(&self, manager: &str) -> bool {
        manager.starts_with(MANAGER_PREFIX) || self.is_author(manager)
    }

    pub(crate) fn is_control_plane(&self, manager: &str) -> bool {
        self.control_plane_managers.iter().any(|known| known == manager)
    }
}

/// Objects that a platform manages, which emptying a cluster keeps.
///
/// An object must match every field that is set. A pattern may start or end with `*`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct PlatformMark {
    #[serde(default)]
    groups: Vec<String>,
    #[serde(default)]
    kinds: Vec<String>,
    #[serde(default)]
    names: Vec<String>,
    /// The empty string stands for no namespace.
    #[serde(default)]
    namespaces: Vec<String>,
    /// `KEY` or `KEY=VALUE`.
    label: Option<String>,
    /// The key of an annotation.
    annotation: Option<String>,
    /// One of the object's field managers.
    #[serde(default)]
    managers: Vec<String>,
    /// Charts copy this mark or use such names too, so an object that an installation lists is deleted all the same.
    #[serde(default)]
    unless_installed: bool,
}

impl PlatformMark {
    fn validate(&self) -> Result<(), &'static str> {
        let lists = [&self.groups, &self.kinds, &self.names, &self.namespaces, &self.managers];
        if lists.iter().all(|list| list.is_empty()) && self.label.is_none() && self.annotation.is_none() {
            return Err("an entry of platform needs something to match");
        }
        Ok(())
    }

    fn matches(&self, object: &Object) -> bool {
        let id = &object.id;
        let allows = |patterns: &[String], text: &str| {
            patterns.is_empty() || patterns.iter().any(|pattern| matches_pattern(pattern, text))
        };
        let has_annotation = |pattern: &String| object.annotations.iter().any(|(key, _)| matches_pattern(pattern, key));

        allows(&self.kinds, &id.kind.kind)
            && allows(&self.namespaces, id.ns())
            && allows(&self.groups, &id.kind.group)
            && allows(&self.names, &id.name)
            && self.label.as_ref().is_none_or(|label| object.labels.match_query(label))
            && self.annotation.as_ref().is_none_or(has_annotation)
            && (self.managers.is_empty() || object.managers.iter().any(|manager| allows(&self.managers, manager)))
    }
}

/// A program that polls, and has no finalizer.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Poller {
    /// The last part of the image's repository.
    image: String,
    /// How often it polls by default.
    interval: String,
    /// The flag that sets another interval, without its dashes.
    interval_flag: Option<String>,
    /// It cleans up only if each of these flags is not set, or has this value.
    #[serde(default)]
    cleans_up_with: BTreeMap<String, String>,
    /// It does not clean up if it has one of these flags.
    #[serde(default)]
    idle_with: Vec<String>,
    /// A flag may also be set by a variable with this prefix and the flag's name in upper case.
    variable_prefix: Option<String>,
    /// The fields of other objects for which it makes DNS records. A `*` stands for every item of a list.
    #[serde(default)]
    dns_names: Vec<String>,
}

impl Poller {
    fn validate(&self) -> Result<(), &'static str> {
        if duration::parse(&self.interval).is_err() {
            return Err("the interval of a poller is a duration, such as 90s");
        }
        Ok(())
    }

    /// `None` unless the container runs this program, and has it clean up.
    pub fn interval_in(&self, container: &Container) -> Option<Duration> {
        if Image::parse(&container.image).name != self.image || !self.cleans_up(container) {
            return None;
        }
        let chosen = self.interval_flag.as_ref().and_then(|flag| self.setting(container, flag));
        chosen.and_then(|text| duration::parse(text).ok()).or_else(|| duration::parse(&self.interval).ok())
    }

    /// Whether the container runs this program, and has it make DNS records.
    pub fn makes_dns_records(&self, container: &Container) -> bool {
        let is_it = Image::parse(&container.image).name == self.image;
        is_it && !self.dns_names.is_empty() && !self.is_idle(container)
    }

    pub fn dns_names_in<'b>(&self, body: &'b Value) -> Vec<&'b str> {
        let mut names = Vec::new();
        for field in &self.dns_names {
            match field.split_once("/*") {
                Some((list, rest)) => names.extend(body.items(list).iter().filter_map(|item| item.text(rest))),
                None => names.extend(body.text(field).into_iter().flat_map(|text| text.split(',')).map(str::trim)),
            }
        }
        names
    }

    /// The flags and the variables that are read in a container with this image.
    pub(crate) fn settings_in(&self, image: &str) -> Vec<String> {
        let names = self.interval_flag.iter().chain(self.cleans_up_with.keys()).chain(&self.idle_with);
        let names = names.filter(|_| Image::parse(image).name == self.image);
        names.flat_map(|name| [Some(format!("--{name}")), self.variable_for(name)]).flatten().collect()
    }

    fn variable_for(&self, flag: &str) -> Option<String> {
        Some(format!("{}{}", self.variable_prefix.as_ref()?, flag.to_uppercase().replace('-', "_")))
    }

    fn cleans_up(&self, container: &Container) -> bool {
        for (flag, needed) in &self.cleans_up_with {
            if self.setting(container, flag).is_some_and(|value| value != needed) {
                return false;
            }
        }
        !self.is_idle(container)
    }

    fn is_idle(&self, container: &Container) -> bool {
        let mut flags = container.arguments.iter().filter_map(|argument| argument.strip_prefix("--"));
        flags.any(|flag| self.idle_with.iter().any(|idle| idle == flag))
    }

    /// The value of a flag, or of the environment variable that stands for it.
    fn setting<'c>(&self, container: &'c Container, name: &str) -> Option<&'c str> {
        let flag = format!("--{name}");
        for (position, argument) in container.arguments.iter().enumerate() {
            if **argument == *flag {
                return container.arguments.get(position + 1).map(|value| &**value);
            }
            if let Some((key, value)) = argument.split_once('=')
                && key == flag
            {
                return Some(value);
            }
        }

        match container.variable(&self.variable_for(name)?) {
            VariableValue::Literal(value) => Some(value),
            VariableValue::NotListed | VariableValue::FromAnotherObject => None,
        }
    }
}

/// What a restore has to know about some custom kinds.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Restoring {
    groups: Vec<String>,
    #[serde(default)]
    kinds: Vec<String>,
    /// The annotations that keep their controller away from an object.
    #[serde(default)]
    pub paused_by: BTreeMap<String, String>,
    /// Creating an object makes their controller do something once, such as a backup.
    #[serde(default)]
    pub runs_once: bool,
    /// Their controller writes the whole status again.
    #[serde(default)]
    pub rebuilds_status: bool,
}

impl Restoring {
    fn validate(&self) -> Result<(), &'static str> {
        if self.groups.is_empty() || (self.paused_by.is_empty() && !self.runs_once && !self.rebuilds_status) {
            return Err("an entry of restoring needs groups, and pausedBy, runsOnce or rebuildsStatus");
        }
        Ok(())
    }

    fn covers(&self, kind: &GroupKind) -> bool {
        self.groups.iter().any(|pattern| matches_pattern(pattern, &kind.group))
            && (self.kinds.is_empty() || self.kinds.iter().any(|pattern| matches_pattern(pattern, &kind.kind)))
    }
}

/// A value with which a controller does not finalize an object.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Pause {
    groups: Vec<String>,
    field: String,
    holds: Vec<Value>,
}

impl Pause {
    fn validate(&self) -> Result<(), &'static str> {
        if self.groups.is_empty() || self.holds.is_empty() || !self.field.starts_with('/') {
            return Err("an entry of paused needs groups, a field such as /spec/paused, and holds");
        }
        Ok(())
    }
}

/// Kinds that a controller needs in order to finalize objects which do not name them.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    group: String,
    kinds: Vec<String>,
    /// The API groups of the objects that need them.
    of: Vec<String>,
}

impl Settings {
    fn validate(&self) -> Result<(), &'static str> {
        if self.kinds.is_empty() || self.of.is_empty() {
            return Err("an entry of settings needs kinds, and the API groups that they are of");
        }
        Ok(())
    }

    pub fn covers(&self, kind: &GroupKind) -> bool {
        self.group == *kind.group && self.kinds.iter().any(|name| **name == *kind.kind)
    }

    pub fn is_needed_by(&self, kind: &GroupKind) -> bool {
        self.group != *kind.group && self.of.iter().any(|pattern| matches_pattern(pattern, &kind.group))
    }
}
