//! The table of ordering rules. A rule's rank, its text and its row in `docs/order.md` all come from here.

use crate::teardown::order::controller_hooks;
use crate::teardown::order::layout::Layout;
use crate::teardown::order::{Edge, background, containment, declared, dependence, finalizers, installations};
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
    Rule::new(1, "detach-first", "what is kept is detached first", containment::kept_before_owners)
        .orders("The edit that detaches a kept object", "its owners"),
    Rule::new(1, "owner", "an owner would create its children again", containment::owners_before_descendants)
        .orders("An owner", "its descendants")
        .until_gone()
        .gate(Gate::Never),
    Rule::new(1, "instances", "instances are deleted before what defines their kind", containment::instances)
        .orders("Custom resources", "their CRD or APIService")
        .until_gone(),
    Rule::new(1, "contents", "a namespace is emptied first", containment::contents)
        .orders("A namespace's contents", "the namespace")
        .until_gone(),
    Rule::new(1, "discovery", "a dead APIService keeps namespaces Terminating", containment::api_services)
        .orders("Every APIService", "every namespace")
        .until_gone(),
    Rule::new(1, "storage", "storage outlives what uses it", containment::storage)
        .orders("A pod; a PVC or PersistentVolume", "its PVCs; its PersistentVolume, StorageClass and driver")
        .until_gone(),
    Rule::new(
        1,
        "installer-controller",
        "an installer's controller must finalize its objects",
        installations::controllers,
    )
    .orders("An installer's object", "its controller and that one's permissions, even if they are its members")
    .until_gone(),
    Rule::new(1, "unmark-first", "what is kept loses its installer's mark first", installations::kept_before_installer)
        .orders("The edit that removes an installer's mark from a kept object", "the installer's object"),
    Rule::new(1, "hooks", "delete hooks run in their turn", installations::hooks)
        .orders("Pre-delete hooks; the members", "the members; post-delete hooks")
        .gate(Gate::Always),
    Rule::new(1, "controller-hooks", "its controller runs delete hooks", controller_hooks::edges)
        .orders(
            "An Argo CD Application with delete hooks",
            "its members' namespaces; with PreDelete hooks, its members too",
        )
        .until_gone(),
    Rule::new(1, "record-namespace", "a release's record outlives what it lists", containment::record_namespaces)
        .orders("Everything else", "the namespace that has the release's record"),
    Rule::new(1, "own-permissions", "your own permissions are deleted last", containment::own_permissions)
        .orders("Everything else", "what gives you your own permissions"),
    Rule::new(1, "cleanup-job", "a finalizer may be cleaning up through it", finalizers::cleanup_jobs)
        .orders(
            "An object that is being finalized",
            "the Jobs and pods without an owner that its controller may have started",
        )
        .until_gone(),
    Rule::new(2, "step", "a later step is deleted first", declared::steps)
        .orders("A later step or sync wave", "the earlier one")
        .if_overridden(IfOverridden::WarnExceptForInstallerObjects),
    Rule::new(2, "depends-on", "a dependency was declared", declared::dependencies)
        .orders("An object with `depends-on`", "what it depends on")
        .if_overridden(IfOverridden::WarnExceptForInstallerObjects),
    Rule::new(2, "change-rule", "there is a kapp change rule for", declared::change_rules)
        .orders("What a kapp change rule puts first", "what it puts later")
        .if_overridden(IfOverridden::WarnExceptForInstallerObjects),
    Rule::new(2, "installation-depends-on", "a dependency was declared", declared::installation_dependencies)
        .orders("An installation that has `dependsOn` or uses a component", "what it depends on")
        .if_overridden(IfOverridden::WarnExceptForInstallerObjects),
    Rule::new(2, "bundle", "a later step is deleted first", declared::bundle_instances)
        .orders("A later instance of a Timoni bundle", "the earlier one")
        .if_overridden(IfOverridden::WarnExceptForInstallerObjects),
    Rule::new(2, "installer-last", "an installer outlives what it ran", declared::installer_last)
        .orders("Everything that Flux runs", "Flux itself"),
    Rule::new(3, "controller", "a controller outlives what it may finalize", dependence::named_controllers)
        .orders(
            "A custom resource, a PersistentVolume, or any object with a controller's finalizer",
            "the workloads whose RBAC rules name its group or resource",
        )
        .until_gone()
        .gate(Gate::Always)
        .if_overridden(IfOverridden::WarnOfAnyFinalizer),
    Rule::new(3, "pod-needs", "pods stop before what they use is deleted", dependence::needs)
        .orders(
            "A workload and its pods",
            "their ServiceAccount, RBAC, Secrets, ConfigMaps and NetworkPolicies, and the owner of their node",
        )
        .if_overridden(IfOverridden::Warn),
    Rule::new(3, "aggregated-role", "Kubernetes would create an aggregated role again", dependence::aggregated_roles)
        .orders("An aggregated ClusterRole", "the ClusterRoles that feed it")
        .until_gone()
        .gate(Gate::Never),
    Rule::new(3, "rewritten-webhook", "its own workload would write the webhook again", dependence::rewritten_webhooks)
        .orders("A workload that may write a webhook which no inventory lists", "that webhook")
        .if_overridden(IfOverridden::Warn),
    Rule::new(3, "webhook-service", "a Service outlives the webhook or API that calls it", dependence::called_services)
        .orders(
            "An APIService, a webhook, or a CRD with a conversion webhook",
            "its Service and the workloads behind it",
        )
        .if_overridden(IfOverridden::Warn),
    Rule::new(4, "hook-namespace", "a delete hook may need anything in its namespace", installations::hook_namespaces)
        .orders(
            "Pre-delete hooks; post-delete hooks",
            "everything in their namespace; its Secrets, ConfigMaps and RBAC that no inventory lists",
        )
        .gate(Gate::Always),
    Rule::new(4, "reference", "an object is deleted before what it refers to", dependence::references)
        .orders("An object that names another in `…Ref`, `…From`, `secretName` or `…ClassName`", "the one named"),
    Rule::new(4, "record", "a record outlives what it lists", installations::records)
        .orders("An installation's members", "its records, the newest last"),
    Rule::new(4, "installed", "an installer's object outlives what it installed", installations::installer_objects)
        .orders("An installation's members and records", "its installer's object"),
    Rule::new(
        5,
        "wildcard-controller",
        "a workload with broad permissions may be the controller",
        dependence::wildcard_controllers,
    )
    .orders("As for `controller`", "workloads that match only by wildcard, or that can only read the kind")
    .until_gone(),
    Rule::new(5, "node-agent", "every pod needs it", background::node_agents)
        .orders(
            "Other workloads, and objects with a controller's finalizer",
            "DNS, CSI node plugins and other critical node agents; then the network agent and kube-proxy",
        )
        .until_gone(),
    Rule::new(5, "polling", "a controller that polls must see the deletion", background::polling_controllers)
        .orders("What external-dns, or a workload with `unwind.dev/linger`, may read", "that workload")
        .until_gone(),
    Rule::new(6, "unreadable", "what cannot be read may need any of its installation", installations::unreadable)
        .orders("An object that cannot be read", "the rest of its installation")
        .until_gone(),
    Rule::new(6, "owned-member", "an owner may create what it owns again", containment::owners_before_members)
        .orders("An owner", "the members that it owns"),
    Rule::new(6, "protected", "a finalizer may need what is protected for it", finalizers::protected_configuration)
        .orders(
            "A custom resource with a finalizer",
            "its installation's Secrets, ConfigMaps and RBAC that have finalizers",
        ),
    Rule::new(6, "finalizer-workloads", "a finalizer may need the workloads around it", finalizers::workloads)
        .orders("An object with a controller's finalizer", "the workloads of its installation, and of its controller's")
        .gate(Gate::Never),
    Rule::new(
        6,
        "installation",
        "a workload or finalizer may read the rest of its installation",
        installations::remainder,
    )
    .orders("Workloads, and objects with a controller's finalizer", "the rest of their installation"),
];
