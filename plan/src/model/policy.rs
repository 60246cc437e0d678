//! What annotations ask for: ours, and other tools' markers for keep, order and propagation.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::k8s::identity::{GroupKind, Name, ObjectRef};
use crate::k8s::labels::StringMap;
use crate::util::duration;
use crate::util::text::printable;

pub const SHARED: &str = "unwind.dev/shared";
const DEPENDS_ON: &str = "config.kubernetes.io/depends-on";
/// Marks that we write ourselves, and that an exported object therefore carries.
const OUR_MARKS: [&str; 4] = ["release", "adopted-from", "left-standing", "guard-reason"];

/// How a deletion treats an object's descendants.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Propagation {
    #[default]
    Background,
    Foreground,
    Orphan,
}

impl Propagation {
    /// The value of `propagationPolicy` in Kubernetes' `DeleteOptions`.
    pub fn api_value(self) -> &'static str {
        match self {
            Self::Background => "Background",
            Self::Foreground => "Foreground",
            Self::Orphan => "Orphan",
        }
    }
}

impl FromStr for Propagation {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "background" => Ok(Self::Background),
            "foreground" => Ok(Self::Foreground),
            "orphan" => Ok(Self::Orphan),
            _ => Err("expected background, foreground or orphan".into()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Keep {
    No,
    /// Holds the marker, as it is shown to the user.
    Marked(Name),
}

/// A kapp rule that orders deletions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum GroupRule {
    In(Name),
    Before(Name),
    After(Name),
}

/// Unset fields fall back to the recorded policy, and then to the defaults.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Policy {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<i32>,
    /// Orders objects within a step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wave: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub propagation: Option<Propagation>,
    #[serde(skip)]
    pub wait_ready: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait_deleted: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep: Option<Keep>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared: Option<bool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<ObjectRef>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<GroupRule>,
}

#[derive(Debug)]
pub struct Mistake {
    pub key: String,
    value: String,
    expected: String,
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "bad annotation {}: \"{}\": {}", printable(&self.key), printable(&self.value), self.expected)
    }
}

impl Policy {
    pub(crate) fn read(labels: &StringMap, annotations: &StringMap) -> (Self, Vec<Mistake>) {
        let mut policy = Self::from_other_tools(labels, annotations);
        let mut mistakes = Vec::new();
        for (key, value) in annotations.iter() {
            if let Err(expected) = policy.set(key, value) {
                mistakes.push(Mistake { key: key.into(), value: value.into(), expected });
            }
        }
        (policy, mistakes)
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        let flag = || value.parse::<bool>().map_err(|_| "expected \"true\" or \"false\"".to_owned());
        if key == DEPENDS_ON {
            self.depends_on =
                value.split(',').map(dependency).collect::<Option<_>>().ok_or(
                    "expected a comma-separated list of GROUP/KIND/NAME or GROUP/namespaces/NAMESPACE/KIND/NAME",
                )?;
        }
        match key.strip_prefix("unwind.dev/") {
            Some("step") => self.step = Some(value.parse().map_err(|_| "expected an integer")?),
            Some("propagation") => self.propagation = Some(value.parse()?),
            Some("wait-ready") => self.wait_ready = Some(flag()?),
            Some("wait-deleted") => self.wait_deleted = Some(flag()?),
            Some("timeout") => {
                self.timeout = Some(duration::parse(value).map_err(|_| "expected a duration such as 90s")?)
            }
            Some("shared") => self.shared = Some(flag()?),
            Some("keep") => {
                // On a live object a misspelt value still keeps: the author hardly meant "delete".
                self.keep = Some(if value == "false" { Keep::No } else { Keep::Marked(key.into()) });
                flag()?;
            }
            Some(name) if !OUR_MARKS.contains(&name) => {
                return Err(
                    "the known ones are step, propagation, wait-ready, wait-deleted, timeout, keep and shared".into()
                );
            }
            _ => {}
        }
        Ok(())
    }

    fn from_other_tools(labels: &StringMap, annotations: &StringMap) -> Self {
        let propagation = annotations.get("pulumi.com/deletionPropagationPolicy");
        let seconds = annotations.get("pulumi.com/timeoutSeconds").and_then(|text| text.parse::<u32>().ok());
        Self {
            wave: annotations.get("argocd.argoproj.io/sync-wave").and_then(|wave| wave.trim().parse().ok()),
            propagation: propagation.map(|text| text.to_lowercase().parse().unwrap_or(Propagation::Foreground)),
            wait_ready: annotations.has("pulumi.com/skipAwait", "true").then_some(false),
            timeout: seconds.map(|seconds| Duration::from_secs(seconds.into())),
            keep: keep_marker(labels, annotations).map(|marker| Keep::Marked(printable(&marker).into())),
            groups: annotations.iter().filter_map(group_rule).collect(),
            ..Self::default()
        }
    }

    /// This policy, with its gaps filled from a recorded one.
    pub fn over(self, recorded: &Self) -> Self {
        Self {
            step: self.step.or(recorded.step),
            wave: self.wave.or(recorded.wave),
            propagation: self.propagation.or(recorded.propagation),
            wait_ready: self.wait_ready.or(recorded.wait_ready),
            wait_deleted: self.wait_deleted.or(recorded.wait_deleted),
            timeout: self.timeout.or(recorded.timeout),
            keep: self.keep.or_else(|| recorded.keep.clone()),
            shared: self.shared.or(recorded.shared),
            depends_on: if self.depends_on.is_empty() { recorded.depends_on.clone() } else { self.depends_on },
            groups: if self.groups.is_empty() { recorded.groups.clone() } else { self.groups },
        }
    }

    pub fn kept_by(marker: &str) -> Self {
        Self { keep: Some(Keep::Marked(marker.into())), ..Self::default() }
    }

    pub fn position(&self) -> (i32, i32) {
        (self.step.unwrap_or(0), self.wave.unwrap_or(0))
    }

    pub fn is_shared(&self) -> bool {
        self.shared == Some(true)
    }
}

/// Looks for a marker that may be a label or an annotation, whatever the case of its value.
pub(crate) fn either(labels: &StringMap, annotations: &StringMap, (key, value): (&str, &str)) -> Option<String> {
    let mut found = labels.get(key).into_iter().chain(annotations.get(key));
    found.any(|found| found.eq_ignore_ascii_case(value)).then(|| format!("{key}: {value}"))
}

fn keep_marker(labels: &StringMap, annotations: &StringMap) -> Option<String> {
    const MARKERS: [(&str, &str); 6] = [
        ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
        ("fluxcd.controlplane.io/prune", "disabled"),
        ("action.timoni.sh/prune", "disabled"),
        ("kapp.k14s.io/delete-strategy", "orphan"),
        ("cli-utils.sigs.k8s.io/on-remove", "keep"),
        ("client.lifecycle.config.k8s.io/deletion", "detach"),
    ];
    // Helm spares an object whatever this annotation's value is.
    let helm = annotations.get("helm.sh/resource-policy").map(|value| format!("helm.sh/resource-policy: {value}"));
    let argo = || {
        let mut options = annotations.get("argocd.argoproj.io/sync-options")?.split(',').map(str::trim);
        let option = options.find(|option| matches!(*option, "Delete=false" | "Delete=confirm" | "Prune=false"))?;
        Some(format!("argocd.argoproj.io/sync-options: {option}"))
    };
    helm.or_else(argo).or_else(|| MARKERS.into_iter().find_map(|marker| either(labels, annotations, marker)))
}

fn group_rule((key, value): (&str, &str)) -> Option<GroupRule> {
    let name = key.strip_prefix("kapp.k14s.io/change-")?.split('.').next()?;
    match (name, &value.split(' ').collect::<Vec<_>>()[..]) {
        ("group", [group]) => Some(GroupRule::In((*group).into())),
        ("rule", ["delete", "before", "deleting", group]) => Some(GroupRule::Before((*group).into())),
        ("rule", ["delete", "after", "deleting", group]) => Some(GroupRule::After((*group).into())),
        _ => None,
    }
}

fn dependency(text: &str) -> Option<ObjectRef> {
    let (group, namespace, kind, name) = match text.trim().split('/').collect::<Vec<_>>()[..] {
        [group, kind, name] => (group, "", kind, name),
        [group, "namespaces", namespace, kind, name] => (group, namespace, kind, name),
        _ => return None,
    };
    (!kind.is_empty() && !name.is_empty()).then(|| ObjectRef::new(GroupKind::new(group, kind), namespace, name))
}
