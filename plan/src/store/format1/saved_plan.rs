//! Format 1 of a saved plan.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::journal::Source;
use crate::k8s::identity::{Name, ObjectRef, Uid};
use crate::k8s::propagation::Propagation;
use crate::model::inventory::Member;
use crate::model::marks::{InstallationRef, InstallerId};
use crate::model::options::{self, OptionSyntaxError};
use crate::model::policy::Policy;
use crate::model::release::ReleaseId;
use crate::model::request::Request;
use crate::model::rules::Rules;
use crate::model::saved_plan::{ClusterIdentity, LeftoverSearch};
use crate::model::state::State;
use crate::model::{saved_plan as model, target};
use crate::util::yaml::Problem;

/// An unknown field is an error, since it might have limited what is deleted.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SavedPlan {
    cluster: ClusterIdentity,
    targets: Vec<Target>,
    options: Options,
    delete: Vec<ApprovedObject>,
    by_name: BTreeSet<ObjectRef>,
    keep: BTreeSet<ObjectRef>,
    installations: Vec<Source>,
    components: Vec<Source>,
    not_checked: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    leftovers: Option<LeftoverSearch>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Target {
    Release(ReleaseId),
    Named {
        installer: String,
        namespace: Option<Name>,
        name: Name,
    },
    Object {
        kind: String,
        namespace: Name,
        name: Name,
    },
    Manifests {
        objects: Vec<NamedObject>,
        namespace: Name,
    },
    /// Since format 3.
    State {
        installer: String,
        file: Name,
        state: Arc<State>,
    },
    Cluster,
}

/// All that is kept of a manifest. Its body may be a Secret's.
#[derive(Serialize, Deserialize)]
struct NamedObject {
    id: ObjectRef,
    policy: Policy,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Options {
    include: Vec<String>,
    keep: Vec<String>,
    abandon: bool,
    cascade: Option<Propagation>,
    no_wait: bool,
    no_hooks: bool,
    remove_finalizers: Vec<String>,
    protect_data: bool,
    hold_volumes: bool,
    /// The text of each rules file.
    rules: Vec<Name>,
}

#[derive(Serialize, Deserialize)]
struct ApprovedObject {
    #[serde(flatten)]
    id: ObjectRef,
    uid: Uid,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    destroys: bool,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum BadOption {
    #[error(transparent)]
    Syntax(#[from] OptionSyntaxError),
    #[error("its rules cannot be read: {}", .0.message)]
    Rules(Problem),
}

impl From<&model::SavedPlan> for SavedPlan {
    fn from(plan: &model::SavedPlan) -> Self {
        let mut delete = Vec::new();
        for object in &plan.objects {
            delete.push(ApprovedObject { id: object.id.clone(), uid: object.uid.clone(), destroys: object.destroys });
        }
        Self {
            cluster: plan.cluster.clone(),
            targets: plan.request.targets.iter().map(Into::into).collect(),
            options: (&plan.request.options).into(),
            delete,
            by_name: plan.names.clone(),
            keep: plan.kept.clone(),
            installations: plan.installations.iter().map(Into::into).collect(),
            components: plan.components.iter().map(Into::into).collect(),
            leftovers: plan.leftovers.clone(),
            not_checked: plan.not_checked.clone(),
        }
    }
}

impl TryFrom<SavedPlan> for model::SavedPlan {
    type Error = BadOption;

    fn try_from(plan: SavedPlan) -> Result<Self, BadOption> {
        let mut objects = Vec::new();
        for object in plan.delete {
            objects.push(model::ApprovedObject {
                id: object.id,
                uid: object.uid,
                destroys: object.destroys,
                is_shared: false,
                holders: None,
            });
        }
        let targets = plan.targets.into_iter().map(Into::into).collect();
        Ok(Self {
            cluster: plan.cluster,
            request: Request::new(targets, plan.options.try_into()?),
            objects,
            names: plan.by_name,
            kept: plan.keep,
            installations: plan.installations.into_iter().map(Into::into).collect(),
            components: plan.components.into_iter().map(Into::into).collect(),
            leftovers: plan.leftovers,
            not_checked: plan.not_checked,
        })
    }
}

impl From<&target::Target> for Target {
    fn from(target: &target::Target) -> Self {
        match target {
            target::Target::Cluster { .. } => Self::Cluster,
            target::Target::State { file, state } => {
                Self::State { installer: file.installer.word().into(), file: file.name.clone(), state: state.clone() }
            }
            target::Target::Release(release) => Self::Release(release.clone()),
            target::Target::Named(installation) => Self::Named {
                installer: installation.installer.word().into(),
                namespace: installation.namespace.clone(),
                name: installation.name.clone(),
            },
            target::Target::Object { kind, namespace, name, .. } => {
                Self::Object { kind: kind.clone(), namespace: namespace.clone(), name: name.clone() }
            }
            target::Target::Manifests { objects, namespace } => {
                let named = |member: &Member| NamedObject { id: member.id.clone(), policy: member.policy.clone() };
                Self::Manifests { objects: objects.iter().map(named).collect(), namespace: namespace.clone() }
            }
        }
    }
}

impl From<Target> for target::Target {
    fn from(target: Target) -> Self {
        match target {
            // The plan is checked against the cluster itself, whatever its context is called.
            Target::Cluster => Self::Cluster { context: None },
            Target::State { installer, file, state } => {
                Self::State { file: InstallationRef::unqualified(InstallerId::from_stored(&installer), &file), state }
            }
            Target::Release(release) => Self::Release(release),
            Target::Named { installer, namespace, name } => {
                Self::Named(InstallationRef { installer: InstallerId::from_stored(&installer), namespace, name })
            }
            Target::Object { kind, namespace, name } => Self::Object { kind, namespace, name, is_qualified: false },
            Target::Manifests { objects, namespace } => {
                let listed = |object: NamedObject| Member::listed(object.id, object.policy);
                Self::Manifests { objects: objects.into_iter().map(listed).collect(), namespace }
            }
        }
    }
}

impl From<&options::Options> for Options {
    fn from(options: &options::Options) -> Self {
        Self {
            include: options.include.iter().map(ToString::to_string).collect(),
            keep: options.keep.iter().map(ToString::to_string).collect(),
            abandon: options.abandon,
            cascade: options.cascade,
            no_wait: options.no_wait,
            no_hooks: options.no_hooks,
            remove_finalizers: options.remove_finalizers.clone(),
            protect_data: options.protect_data,
            hold_volumes: options.hold_volumes,
            rules: options.rules.files().to_vec(),
        }
    }
}

impl TryFrom<Options> for options::Options {
    type Error = BadOption;

    fn try_from(options: Options) -> Result<Self, BadOption> {
        let mut rules = Rules::default();
        for file in &options.rules {
            rules = rules.extended(file).map_err(BadOption::Rules)?;
        }
        Ok(Self {
            include: options.include.iter().map(|word| word.parse()).collect::<Result<_, _>>()?,
            keep: options.keep.iter().map(|word| word.parse()).collect::<Result<_, _>>()?,
            abandon: options.abandon,
            cascade: options.cascade,
            no_wait: options.no_wait,
            no_hooks: options.no_hooks,
            remove_finalizers: options.remove_finalizers,
            protect_data: options.protect_data,
            hold_volumes: options.hold_volumes,
            rules,
            ..Self::default()
        })
    }
}
