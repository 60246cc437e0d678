//! The table of ordering rules. A rule's rank, its text and its row in `docs/order.md` all come from here.

use super::layout::{Edge, Layout};
use super::{background, containment, declared, dependence, finalizers, installations};
use crate::teardown::plan::{Reason, Until};

pub struct Rule {
    pub reason: Reason,
    /// For the docs: what is deleted first.
    pub first: &'static str,
    /// For the docs: what waits for it.
    pub then: &'static str,
    pub(super) until: Until,
    pub(super) gate: Gate,
    pub(super) if_overridden: IfOverridden,
    pub(super) edges: fn(&Layout) -> Vec<Edge>,
}

/// When the later objects also wait for a quiet period and a fresh look.
#[derive(Clone, Copy)]
pub(super) enum Gate {
    Never,
    /// If a controller may still act on one of the earlier objects after it is gone.
    AfterActiveController,
    Always,
}

/// Whether the user hears that a stronger rule overrides this one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum IfOverridden {
    Silent,
    /// An installer's object comes before its own controller by design, whatever was declared.
    WarnExceptForInstallerObjects,
    Warn,
    /// Even within one tree of owners, if the first object has a finalizer that might then never be removed.
    WarnOfAnyFinalizer,
}

impl Rule {
    const fn new(rank: u8, code: &'static str, text: &'static str, edges: fn(&Layout) -> Vec<Edge>) -> Self {
        Self {
            reason: Reason { code, rank, text },
            first: "",
            then: "",
            until: Until::Released,
            gate: Gate::AfterActiveController,
            if_overridden: IfOverridden::Silent,
            edges,
        }
    }

    const fn orders(self, first: &'static str, then: &'static str) -> Self {
        Self { first, then, ..self }
    }

    /// The first objects must be gone even if the user chose not to wait for them.
    const fn until_gone(self) -> Self {
        Self { until: Until::Gone, ..self }
    }

    const fn gate(self, gate: Gate) -> Self {
        Self { gate, ..self }
    }

    const fn if_overridden(self, if_overridden: IfOverridden) -> Self {
        Self { if_overridden, ..self }
    }

    pub(super) fn of(reason: &Reason) -> &'static Self {
        RULES.iter().find(|rule| std::ptr::eq(&rule.reason, reason)).expect("every reason is a row of the table")
    }
}

/// Sorted by rank. Within a rank, an earlier row wins where two rules would form a cycle.
pub static RULES: &[Rule] = &[
    Rule::new(1, "hold-first", "after the volumes are held", containment::holds_first)
        .orders("The edit that holds a volume", "everything else")
        .until_gone(),
    Rule::new(
        1,
        "detach-first",
        "after the kept objects are detached from their owners",
        containment::kept_before_owners,
    )
    .orders("The edit that detaches a kept object", "its owners"),
    Rule::new(1, "owner", "after their owners are gone", containment::owners_before_descendants)
        .orders("An owner", "its descendants")
        .until_gone()
        .gate(Gate::Never),
    Rule::new(1, "instances", "after the custom resources are gone", containment::instances)
        .orders("Custom resources", "their CRD or APIService, and the object that has made that CRD")
        .until_gone(),
    Rule::new(1, "contents", "after the namespace is empty", containment::contents)
        .orders("A namespace's contents", "the namespace")
        .until_gone(),
    Rule::new(1, "discovery", "after the APIServices are gone", containment::api_services)
        .orders("Every APIService", "every namespace")
        .until_gone(),
    Rule::new(1, "mounts", "after the pods have stopped", containment::mounts)
        .orders("A pod or StatefulSet", "its PVCs and their attachments")
        .until_gone(),
    Rule::new(1, "storage", "after the PVCs and volumes that use them are gone", containment::storage)
        .orders(
            "A PVC or PersistentVolume; a VolumeSnapshot",
            "its PersistentVolume, StorageClass and driver; its content",
        )
        .until_gone(),
    Rule::new(1, "installer-controller", "after the installer has finalized its objects", installations::controllers)
        .orders("An installer's object", "its controller and that one's permissions, even if they are its members")
        .until_gone(),
    Rule::new(
        1,
        "unmark-first",
        "after the kept objects have lost the installer's mark",
        installations::kept_before_installer,
    )
    .orders("The edit that removes an installer's mark from a kept object", "the installer's object"),
    Rule::new(1, "hooks", "in the order of the delete hooks", installations::hooks)
        .orders("Pre-delete hooks; the members", "the members; post-delete hooks")
        .gate(Gate::Always),
    Rule::new(1, "controller-hooks", "after the installer has run its delete hooks", installations::controller_hooks)
        .orders(
            "An Argo CD Application with delete hooks",
            "its members' namespaces; with PreDelete hooks, its members too",
        )
        .until_gone(),
    Rule::new(1, "record-namespace", "after the rest of the release is gone", containment::record_namespaces)
        .orders("The rest of a release", "the namespace that has its record"),
    Rule::new(1, "own-permissions", "last, because these give you your own permissions", containment::own_permissions)
        .orders("Everything else", "what gives you your own permissions"),
    Rule::new(1, "cleanup-job", "after the finalizers that may run these Jobs have finished", finalizers::cleanup_jobs)
        .orders(
            "An object that is being finalized",
            "the Jobs and pods without an owner that its controller may have started",
        )
        .until_gone(),
    Rule::new(2, "step", "after the later steps are gone", declared::steps)
        .orders("A later step or sync wave", "the earlier one")
        .if_overridden(IfOverridden::WarnExceptForInstallerObjects),
    Rule::new(2, "depends-on", "after what depends on them is gone", declared::dependencies)
        .orders("An object with `depends-on`", "what it depends on")
        .if_overridden(IfOverridden::WarnExceptForInstallerObjects),
    Rule::new(2, "change-rule", "as required by the kapp change rule for", declared::change_rules)
        .orders("What a kapp change rule puts first", "what it puts later")
        .if_overridden(IfOverridden::WarnExceptForInstallerObjects),
    Rule::new(2, "installation-depends-on", "after what depends on them is gone", declared::installation_dependencies)
        .orders("An installation that has `dependsOn` or uses a component", "what it depends on")
        .if_overridden(IfOverridden::WarnExceptForInstallerObjects),
    Rule::new(2, "state", "after what depends on them is gone", declared::stated_dependencies)
        .orders("A resource of a Pulumi stack or a Terraform state", "what it depends on")
        .if_overridden(IfOverridden::WarnExceptForInstallerObjects),
    Rule::new(2, "bundle", "after the later steps are gone", declared::bundle_instances)
        .orders("A later instance of a Timoni bundle", "the earlier one")
        .if_overridden(IfOverridden::WarnExceptForInstallerObjects),
    Rule::new(2, "installer-last", "after everything that the installer ran is gone", declared::installer_last)
        .orders("Everything that Flux runs", "Flux itself"),
    Rule::new(3, "controller", "after these controllers have finished cleaning up", dependence::named_controllers)
        .orders(
            "A custom resource, a PersistentVolume, or any object with a controller's finalizer",
            "the workloads whose RBAC rules name its group or resource",
        )
        .until_gone()
        .gate(Gate::Always)
        .if_overridden(IfOverridden::WarnOfAnyFinalizer),
    Rule::new(3, "maker", "after these operators have deleted what they made", dependence::makers)
        .orders("What an operator has made without owner references", "that operator")
        .until_gone(),
    Rule::new(3, "pod-needs", "after the pods have stopped", dependence::needs)
        .orders(
            "A workload and its pods",
            "their ServiceAccount, RBAC, Secrets, ConfigMaps and NetworkPolicies, and the owner of their node",
        )
        .if_overridden(IfOverridden::Warn),
    Rule::new(
        3,
        "aggregated-role",
        "after the ClusterRoles that aggregate them are gone",
        dependence::aggregated_roles,
    )
    .orders("An aggregated ClusterRole", "the ClusterRoles that feed it")
    .until_gone()
    .gate(Gate::Never),
    Rule::new(
        3,
        "rewritten-webhook",
        "after the workload that writes the webhook has stopped",
        dependence::rewritten_webhooks,
    )
    .orders("A workload that may write a webhook which no inventory lists", "that webhook")
    .if_overridden(IfOverridden::Warn),
    Rule::new(
        3,
        "webhook-service",
        "after the webhooks and APIServices that call them are gone",
        dependence::called_services,
    )
    .orders("An APIService, a webhook, or a CRD with a conversion webhook", "its Service and the workloads behind it")
    .if_overridden(IfOverridden::Warn),
    Rule::new(4, "hook-namespace", "after the delete hooks have finished", installations::hook_namespaces)
        .orders(
            "Pre-delete hooks; post-delete hooks",
            "everything in their namespace; its Secrets, ConfigMaps and RBAC that no inventory lists",
        )
        .gate(Gate::Always),
    Rule::new(4, "reference", "after the objects that refer to them are gone", dependence::references)
        .orders("An object that [needs](relationships.md) another in any other way", "that one"),
    Rule::new(4, "settings", "after the finalizers that need these settings have finished", finalizers::settings)
        .orders("An object with a controller's finalizer", "that controller's [settings](rules.md#settings)")
        .until_gone(),
    Rule::new(4, "record", "after the rest of the release is gone", installations::records)
        .orders("An installation's members", "its records, the newest last"),
    Rule::new(4, "installed", "after everything that they installed is gone", installations::installer_objects)
        .orders("An installation's members and records", "its installer's object"),
    Rule::new(
        4,
        "autoscaled-nodes",
        "after the controllers that may run on these nodes have finished",
        background::autoscaled_nodes,
    )
    .orders("Volumes, and objects with a controller's finalizer", "an autoscaler's nodes and their pools")
    .until_gone(),
    Rule::new(
        5,
        "wildcard-controller",
        "after the objects that they may have to finalize are gone",
        dependence::wildcard_controllers,
    )
    .orders("As for `controller`", "workloads that match only by wildcard, or that can only read the kind")
    .until_gone(),
    Rule::new(5, "node-agent", "after all other pods, which need these, have stopped", background::node_agents)
        .orders(
            "Other workloads, and objects with a controller's finalizer",
            "DNS, CSI node plugins and other critical node agents; then the network agent and kube-proxy",
        )
        .until_gone(),
    Rule::new(
        5,
        "polling",
        "after these controllers have had time to notice the deletions",
        background::polling_controllers,
    )
    .orders("What external-dns, or a workload with `unwind.dev/linger`, may read", "that workload")
    .until_gone(),
    Rule::new(5, "own-writes", "after the operator that writes them has stopped", dependence::own_writes)
        .orders("An operator", "the Secrets, ConfigMaps and RBAC that it has made in its own namespace"),
    Rule::new(6, "unreadable", "after the objects that cannot be read are gone", installations::unreadable)
        .orders("An object that cannot be read", "the rest of its installation")
        .until_gone(),
    Rule::new(6, "owned-member", "after their owners are gone", containment::owners_before_members)
        .orders("An owner", "the members that it owns"),
    Rule::new(
        6,
        "protected",
        "after the finalizers that may need them have finished",
        finalizers::protected_configuration,
    )
    .orders(
        "A custom resource with a finalizer",
        "its installation's Secrets, ConfigMaps and RBAC that have finalizers",
    ),
    Rule::new(
        6,
        "finalizer-workloads",
        "after the finalizers that may need these workloads have finished",
        finalizers::workloads,
    )
    .orders("An object with a controller's finalizer", "the workloads of its installation, and of its controller's")
    .gate(Gate::Never),
    Rule::new(6, "installation", "after the workloads and finalizers have finished", installations::remainder)
        .orders("Workloads, and objects with a controller's finalizer", "the rest of their installation"),
];
