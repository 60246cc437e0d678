//! The constant facts about each installer.

use std::sync::LazyLock;

use foldhash::HashMap;
use serde_json::Value;

use crate::k8s::kinds::{CONFIG_MAP, KnownKind};
use crate::k8s::object::Object;
use crate::model::marks::{InstallationRef, InstallerId, Mark};
use crate::util::json::{Lookup, inverse, satisfies};
use crate::util::text::matches_pattern;

/// The key and the value of a label or an annotation that keeps an object.
pub(super) type Marker = (&'static str, &'static str);

pub(super) const FLUX_KEEP: Marker = ("kustomize.toolkit.fluxcd.io/prune", "disabled");
pub(super) const FLUX_OPERATOR_KEEP: Marker = ("fluxcd.controlplane.io/prune", "disabled");
pub(super) const TIMONI_KEEP: Marker = ("action.timoni.sh/prune", "disabled");
pub(super) const KAPP_KEEP: Marker = ("kapp.k14s.io/delete-strategy", "orphan");
pub(super) const KPT_KEEP: Marker = ("cli-utils.sigs.k8s.io/on-remove", "keep");
pub(super) const KPT_DETACH: Marker = ("client.lifecycle.config.k8s.io/deletion", "detach");

/// One way of installing objects. A product with several kinds of installation has an installer for each.
pub struct Installer {
    /// Names it in targets, annotations and journals, so it never changes.
    pub(super) word: &'static str,
    /// The product that it belongs to, as `unwind list` shows it.
    pub product: &'static str,
    pub(super) form: Form,
    pub(super) marks: &'static [MarkForm],
    /// Patterns for the field managers that write its members. Others copy its marks, so a mark alone proves nothing.
    managers: &'static [&'static str],
    pub(super) pruning: Pruning,
    pub suspend: Suspend,
    /// Whether its controller acts on an object with this body only when it is asked to.
    is_manual: fn(&Value) -> bool,
    /// The finalizer that its controller puts on a member for the length of an operation.
    pub operation_finalizer: Option<&'static str>,
    /// Selectors for what its controller needs in its own namespace, although its pods do not name it.
    controller_needs: &'static [&'static str],
}

/// How a target names an installation.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// An object of this kind stands for it.
    Object(KnownKind),
    /// `WORD:[NAMESPACE/]NAME`, by default in the namespace of the request.
    Name,
    /// `WORD:[NAMESPACE/]NAME`, by default in all namespaces.
    NameInAnyNamespace,
    /// `WORD:NAMESPACE`.
    Namespace,
}

/// Where a member names its installation.
pub(super) enum MarkForm {
    Label(&'static str),
    Annotation(&'static str),
    /// The keys of the namespace and of the name.
    Labels(&'static str, &'static str),
    /// The same as annotations, which count only beside Helm's label.
    HelmAnnotations(&'static str, &'static str),
    /// An annotation of the form `NAME:...`.
    TrackingId(&'static str),
    /// An annotation that lists `[NAMESPACE/]NAME` with commas.
    Sharers(&'static str),
}

/// Which of the members that have left its manifests an installer deletes.
#[derive(Clone, Copy)]
pub(super) enum Pruning {
    /// All but those with one of these markers.
    Unless(&'static [Marker]),
    /// All but those that its record keeps.
    UnlessKept,
    AsHelm,
    AsArgo,
    AsKustomization,
}

/// How an installer's object is kept from reconciling.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Suspend {
    /// It has no controller that would put members back.
    NotNeeded,
    Patch(SuspendPatch),
    /// It cannot be suspended, so it is deleted first and its children are orphaned.
    DeleteAndOrphan,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SuspendPatch {
    json: &'static str,
    /// The controller does not clear its finalizer while the patch is in place.
    pub blocks_finalizer: bool,
}

impl SuspendPatch {
    /// The merge patch that suspends.
    pub fn patch(self) -> Value {
        serde_json::from_str(self.json).expect("the patches in this file are JSON")
    }

    /// The merge patch that removes the fields which this one sets.
    pub fn undo(self) -> Value {
        inverse(&Value::Null, &self.patch())
    }
}

impl Installer {
    /// An installer with no marks and no controller.
    const fn new(word: &'static str, product: &'static str, form: Form) -> Self {
        Self {
            word,
            product,
            form,
            marks: &[],
            managers: &[],
            pruning: Pruning::Unless(&[]),
            suspend: Suspend::NotNeeded,
            is_manual: |_| false,
            operation_finalizer: None,
            controller_needs: &[],
        }
    }

    pub fn id(&self) -> InstallerId {
        InstallerId::new(self.word)
    }

    pub(super) fn installation(&self, namespace: &str, name: &str) -> InstallationRef {
        InstallationRef::new(self.id(), namespace, name)
    }

    pub(super) fn mark(&self, namespace: &str, name: &str) -> Mark {
        Mark::Installation(self.installation(namespace, name))
    }

    pub(super) fn has(&self, installation: &InstallationRef) -> bool {
        installation.installer.word() == self.word
    }

    pub(super) fn object_kind(&self) -> Option<KnownKind> {
        if let Form::Object(kind) = self.form { Some(kind) } else { None }
    }

    pub(super) fn writes_as(&self, manager: &str) -> bool {
        self.managers.iter().any(|pattern| matches_pattern(pattern, manager))
    }

    pub(super) fn has_written(&self, object: &Object) -> bool {
        object.managers.iter().any(|manager| self.writes_as(manager))
    }

    pub fn is_suspended(&self, object: &Object) -> bool {
        match (self.suspend, object.body()) {
            (Suspend::Patch(suspend), Some(body)) => satisfies(body, &suspend.patch()),
            _ => false,
        }
    }

    /// Whether it would create a member again after somebody deletes it.
    pub fn restores(&self, object: &Object) -> bool {
        let reconciles = self.suspend != Suspend::NotNeeded && !object.body().is_some_and(self.is_manual);
        reconciles && !object.terminating && !self.is_suspended(object)
    }

    pub fn is_needed_by_controller(&self, object: &Object) -> bool {
        self.controller_needs.iter().any(|selector| object.labels.match_query(selector))
    }
}

pub(super) const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";
pub(super) const PART_OF: &str = "applyset.kubernetes.io/part-of";
pub(super) const INVENTORY_ID: &str = "cli-utils.sigs.k8s.io/inventory-id";
pub(super) const VELA_NAME: &str = "app.oam.dev/name";
pub(super) const VELA_NAMESPACE: &str = "app.oam.dev/namespace";
pub(super) const SHARED_BY: &str = "app.oam.dev/shared-by";

pub(super) const APPLICATION: KnownKind = ("argoproj.io", "Application");
pub(super) const APPLICATION_SET: KnownKind = ("argoproj.io", "ApplicationSet");
pub(super) const HELM_RELEASE: KnownKind = ("helm.toolkit.fluxcd.io", "HelmRelease");
pub(super) const RESOURCE_GROUP: KnownKind = ("kpt.dev", "ResourceGroup");
pub(super) const VELA_APPLICATION: KnownKind = ("core.oam.dev", "Application");

const BY_SPEC: Suspend =
    Suspend::Patch(SuspendPatch { json: r#"{"spec": {"suspend": true}}"#, blocks_finalizer: false });
const BY_OPERATORS_ANNOTATION: Suspend = Suspend::Patch(SuspendPatch {
    json: r#"{"metadata": {"annotations": {"fluxcd.controlplane.io/reconcile": "disabled"}}}"#,
    blocks_finalizer: false,
});

pub(super) const HELM: Installer = Installer {
    marks: &[MarkForm::HelmAnnotations("meta.helm.sh/release-namespace", "meta.helm.sh/release-name")],
    // It is the name of the program that runs Helm, such as Flux's helm-controller.
    managers: &["helm*", "Helm*", "terraform-provider-helm*"],
    pruning: Pruning::AsHelm,
    ..Installer::new("helm", "helm", Form::Name)
};
pub(super) const ARGO: Installer = Installer {
    marks: &[MarkForm::TrackingId(TRACKING_ID)],
    managers: &["argocd*"],
    pruning: Pruning::AsArgo,
    suspend: Suspend::Patch(SuspendPatch {
        json: r#"{"metadata": {"annotations": {"argocd.argoproj.io/skip-reconcile": "true"}}}"#,
        blocks_finalizer: true,
    }),
    is_manual: |body| {
        body.at("/spec/syncPolicy/automated").is_null() || body.at("/spec/syncPolicy/automated/enabled") == false
    },
    // It keeps a sync hook until the controller has read the hook's result.
    operation_finalizer: Some("argocd.argoproj.io/hook-finalizer"),
    // The controller calls the repo-server and Redis, and reads its settings and credentials through the API.
    controller_needs: &["app.kubernetes.io/part-of=argocd", "argocd.argoproj.io/secret-type"],
    ..Installer::new("argocd", "argocd", Form::Object(APPLICATION))
};
pub(super) const ARGO_SET: Installer = Installer {
    suspend: Suspend::DeleteAndOrphan,
    ..Installer::new("applicationset", "argocd", Form::Object(APPLICATION_SET))
};
pub(super) const KUSTOMIZATION: Installer = Installer {
    marks: &[MarkForm::Labels("kustomize.toolkit.fluxcd.io/namespace", "kustomize.toolkit.fluxcd.io/name")],
    managers: &["kustomize-controller"],
    pruning: Pruning::AsKustomization,
    suspend: BY_SPEC,
    ..Installer::new("kustomization", "flux", Form::Object(("kustomize.toolkit.fluxcd.io", "Kustomization")))
};
pub(super) const FLUX_HELM: Installer = Installer {
    marks: &[MarkForm::Labels("helm.toolkit.fluxcd.io/namespace", "helm.toolkit.fluxcd.io/name")],
    managers: &["helm-controller"],
    pruning: Pruning::AsHelm,
    suspend: BY_SPEC,
    ..Installer::new("helmrelease", "flux", Form::Object(HELM_RELEASE))
};
pub(super) const RESOURCE_SET: Installer = Installer {
    marks: &[MarkForm::Labels(
        "resourceset.fluxcd.controlplane.io/namespace",
        "resourceset.fluxcd.controlplane.io/name",
    )],
    managers: &["flux-operator"],
    pruning: Pruning::Unless(&[FLUX_OPERATOR_KEEP]),
    suspend: BY_OPERATORS_ANNOTATION,
    ..Installer::new("resourceset", "flux-operator", Form::Object(("fluxcd.controlplane.io", "ResourceSet")))
};
pub(super) const FLUX_INSTANCE: Installer = Installer {
    marks: &[MarkForm::Labels("fluxcd.controlplane.io/namespace", "fluxcd.controlplane.io/name")],
    managers: &["flux-operator"],
    pruning: Pruning::Unless(&[FLUX_OPERATOR_KEEP]),
    suspend: BY_OPERATORS_ANNOTATION,
    ..Installer::new("fluxinstance", "flux-operator", Form::Object(("fluxcd.controlplane.io", "FluxInstance")))
};
pub(super) const FLUX: Installer = Installer::new("flux", "flux", Form::Namespace);
pub(super) const TIMONI: Installer = Installer {
    marks: &[MarkForm::Labels("instance.timoni.sh/namespace", "instance.timoni.sh/name")],
    managers: &["timoni"],
    pruning: Pruning::Unless(&[TIMONI_KEEP]),
    ..Installer::new("timoni", "timoni", Form::Name)
};
pub(super) const TIMONI_BUNDLE: Installer =
    Installer { pruning: TIMONI.pruning, ..Installer::new("timoni-bundle", "timoni-bundle", Form::NameInAnyNamespace) };
pub(super) const KAPP: Installer = Installer {
    marks: &[MarkForm::Label("kapp.k14s.io/app")],
    managers: &["kapp*"],
    pruning: Pruning::Unless(&[KAPP_KEEP]),
    ..Installer::new("kapp", "kapp", Form::Name)
};
pub(super) const APPLY_SET: Installer = Installer {
    marks: &[MarkForm::Label(PART_OF)],
    managers: &["kubectl", "kubectl-client-side-apply"],
    ..Installer::new("applyset", "applyset", Form::Name)
};
pub(super) const KPT: Installer = Installer {
    marks: &[MarkForm::Annotation("config.k8s.io/owning-inventory")],
    managers: &["kpt", "kubectl", "kubectl-client-side-apply", "configsync.gke.io"],
    pruning: Pruning::Unless(&[KPT_KEEP, KPT_DETACH]),
    ..Installer::new("kpt", "kpt", Form::Object(RESOURCE_GROUP))
};
pub(super) const VELA: Installer = Installer {
    marks: &[MarkForm::Labels(VELA_NAMESPACE, VELA_NAME), MarkForm::Sharers(SHARED_BY)],
    managers: &["kubevela*", "vela"],
    pruning: Pruning::UnlessKept,
    suspend: Suspend::Patch(SuspendPatch {
        json: r#"{"metadata": {"labels": {"controller.core.oam.dev/pause": "true"}}}"#,
        blocks_finalizer: true,
    }),
    ..Installer::new("kubevela", "kubevela", Form::Object(VELA_APPLICATION))
};
pub(super) const K3S_CHART: Installer = Installer {
    pruning: Pruning::AsHelm,
    ..Installer::new("helmchart", "k3s", Form::Object(("helm.cattle.io", "HelmChart")))
};
pub(super) const K0S_CHART: Installer = Installer {
    pruning: Pruning::AsHelm,
    ..Installer::new("k0s-chart", "k0s", Form::Object(("helm.k0sproject.io", "Chart")))
};
pub(super) const OLM: Installer = Installer {
    suspend: Suspend::DeleteAndOrphan,
    ..Installer::new("subscription", "olm", Form::Object(("operators.coreos.com", "Subscription")))
};

/// Its releases have types of their own, so it is not among the others.
pub(super) const UNWIND: Installer = Installer::new("unwind", "unwind", Form::Name);

pub(super) const ALL: [&Installer; 17] = [
    &HELM,
    &ARGO,
    &ARGO_SET,
    &KUSTOMIZATION,
    &FLUX_HELM,
    &RESOURCE_SET,
    &FLUX_INSTANCE,
    &TIMONI,
    &TIMONI_BUNDLE,
    &KAPP,
    &APPLY_SET,
    &KPT,
    &VELA,
    &FLUX,
    &K3S_CHART,
    &K0S_CHART,
    &OLM,
];

pub(super) fn installer_of(installation: &InstallationRef) -> Option<&'static Installer> {
    ALL.into_iter().find(|installer| installer.has(installation))
}

/// The installer of an object that stands for an installation, such as a Kustomization.
pub fn of_object(object: &Object) -> Option<&'static Installer> {
    static BY_KIND: LazyLock<HashMap<KnownKind, &Installer>> =
        LazyLock::new(|| ALL.into_iter().filter_map(|installer| Some((installer.object_kind()?, installer))).collect());
    match object.id.kind.parts() {
        CONFIG_MAP => object.labels.get(INVENTORY_ID).map(|_| &KPT),
        kind => BY_KIND.get(&kind).copied(),
    }
}

/// The kinds that may stand for an installation.
pub fn object_kinds() -> impl Iterator<Item = KnownKind> {
    ALL.into_iter().filter_map(Installer::object_kind).chain([CONFIG_MAP])
}

/// Whether a lower-case word, singular or plural, names the kind of an installer's object.
pub fn is_object_kind(word: &str) -> bool {
    let singular = word.strip_suffix('s').unwrap_or(word);
    ALL.into_iter().filter_map(Installer::object_kind).any(|(_, kind)| kind.eq_ignore_ascii_case(singular))
}

/// What people call such an installation, as in "Helm release".
pub fn noun_for(installation: &InstallationRef) -> Option<&'static str> {
    HELM.has(installation).then_some("Helm release")
}
