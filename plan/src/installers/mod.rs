//! Reads each installer's record into an [`Inventory`], and knows how to stop the installers that reconcile.

pub(crate) mod applyset;
pub mod argo;
pub(crate) mod flux;
pub(crate) mod flux_ids;
pub(crate) mod helm;
pub(crate) mod helm_record;
pub(crate) mod helm_release;
pub(crate) mod kapp;
pub(crate) mod kpt;
pub mod marks;
pub(crate) mod release;
pub(crate) mod timoni;
pub(crate) mod vela;

use serde_json::{Value, json};

use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{CONFIG_MAP, KnownKind};
use crate::k8s::object::{Depth, Object};
use crate::model::error::Result;
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::target::{Prefix, Source};
use crate::snapshot::view::View;
use crate::util::json::{Lookup, satisfies};

/// The kinds of object that stand for an installation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    Kustomization,
    HelmRelease,
    ResourceSet,
    FluxInstance,
    ArgoApplication,
    ApplicationSet,
    VelaApplication,
    ResourceGroup,
}

impl Holder {
    pub const ALL: [Self; 8] = [
        Self::Kustomization,
        Self::HelmRelease,
        Self::ResourceSet,
        Self::FluxInstance,
        Self::ArgoApplication,
        Self::ApplicationSet,
        Self::VelaApplication,
        Self::ResourceGroup,
    ];

    pub fn kind(self) -> KnownKind {
        match self {
            Self::Kustomization => ("kustomize.toolkit.fluxcd.io", "Kustomization"),
            Self::HelmRelease => ("helm.toolkit.fluxcd.io", "HelmRelease"),
            Self::ResourceSet => ("fluxcd.controlplane.io", "ResourceSet"),
            Self::FluxInstance => ("fluxcd.controlplane.io", "FluxInstance"),
            Self::ArgoApplication => ("argoproj.io", "Application"),
            Self::ApplicationSet => ("argoproj.io", "ApplicationSet"),
            Self::VelaApplication => ("core.oam.dev", "Application"),
            Self::ResourceGroup => ("kpt.dev", "ResourceGroup"),
        }
    }

    pub fn of(object: &Object) -> Option<Self> {
        if object.is(CONFIG_MAP) {
            return object.labels.get(kpt::INVENTORY_ID).map(|_| Self::ResourceGroup);
        }
        Self::ALL.into_iter().find(|holder| object.is(holder.kind()))
    }

    pub fn installer(self) -> &'static str {
        match self {
            Self::Kustomization | Self::HelmRelease => "flux",
            Self::ResourceSet | Self::FluxInstance => "flux-operator",
            Self::ArgoApplication | Self::ApplicationSet => "argocd",
            Self::VelaApplication => "kubevela",
            Self::ResourceGroup => "kpt",
        }
    }

    /// The merge patch that stops it from reconciling.
    pub fn pause(self) -> Option<Value> {
        let metadata = |field: &str, key: &str, value: &str| Some(json!({"metadata": {field: {key: value}}}));
        match self {
            Self::Kustomization | Self::HelmRelease => Some(json!({"spec": {"suspend": true}})),
            Self::ResourceSet | Self::FluxInstance => {
                metadata("annotations", "fluxcd.controlplane.io/reconcile", "disabled")
            }
            Self::ArgoApplication => metadata("annotations", "argocd.argoproj.io/skip-reconcile", "true"),
            Self::VelaApplication => metadata("labels", "controller.core.oam.dev/pause", "true"),
            Self::ApplicationSet | Self::ResourceGroup => None,
        }
    }

    pub fn is_paused(self, object: &Object) -> bool {
        self.pause().is_some_and(|pause| satisfies(object.body(), &pause))
    }

    /// These controllers do not clear their finalizers while paused.
    pub fn hangs_while_paused(self) -> bool {
        matches!(self, Self::ArgoApplication | Self::VelaApplication)
    }

    /// Whether it would remake a member that somebody deletes.
    pub fn restores(self, object: &Object) -> bool {
        let automated = object.body().at("/spec/syncPolicy/automated");
        let reconciles = match self {
            Self::ResourceGroup => false,
            Self::ArgoApplication => automated.is_object() && automated["enabled"] != false,
            _ => true,
        };
        reconciles && !object.terminating && !self.is_paused(object)
    }
}

/// Reads what a source lists now. Nothing means that it has no record.
pub(crate) fn read(view: &View, source: &Source) -> Result<Option<Inventory>> {
    match source {
        Source::Release(id) => release::read(view, id),
        Source::Installed { by, namespace, name } => match by {
            Prefix::Helm => helm::read(view, namespace, name),
            Prefix::Timoni => timoni::read(view, namespace, name),
            Prefix::TimoniBundle => timoni::read_bundle(view, namespace, name),
            Prefix::Kapp => kapp::read(view, namespace, name),
            Prefix::Applyset => applyset::read(view, namespace, name),
        },
        Source::Flux(namespace) => flux::read_all(view, namespace),
        Source::Holder(id) => read_holder(view, id),
        Source::Object(id) => {
            let object = view.require(id, Depth::for_planning(&id.kind))?;
            Ok(object
                .map(|object| Inventory::new(source.clone(), None, vec![Member::live(&object, MemberRole::Pinned)])))
        }
        Source::Manifests(_) => Ok(None),
    }
}

fn read_holder(view: &View, id: &ObjectRef) -> Result<Option<Inventory>> {
    let Some(object) = view.require(id, Depth::Full)?.filter(|object| object.depth() == Depth::Full) else {
        return Ok(None);
    };
    let Some(holder) = Holder::of(&object) else { return Ok(None) };
    Ok(Some(match holder {
        Holder::Kustomization | Holder::ResourceSet | Holder::FluxInstance => flux::read(&object, holder)?,
        Holder::HelmRelease => helm_release::read(view, &object)?,
        Holder::ArgoApplication => argo::read(view, &object)?,
        Holder::ApplicationSet => argo::read_set(view, &object)?,
        Holder::VelaApplication => vela::read(view, &object)?,
        Holder::ResourceGroup => kpt::read(&object)?,
    }))
}
