//! What unwind has to know about an installer. Every method but the first two has a default that means "does not apply".

use serde_json::Value;

use crate::installers::existence::{self, Existence};
use crate::installers::listing::Lister;
use crate::k8s::identity::{Name, ObjectRef};
use crate::k8s::kinds::KnownKind;
use crate::k8s::labels::StringMap;
use crate::k8s::object::{LiveObject, Object};
use crate::model::error::Result;
use crate::model::inventory::{HookPhase, Inventory};
use crate::model::marks::{Holder, InstallationRef, InstallerId, Mark};
use crate::model::policy::Policy;
use crate::model::target::Source;
use crate::snapshot::view::View;
use crate::util::json::{inverse, satisfies};

/// One way of installing objects. A product with several kinds of installation has an installer for each.
///
/// An installation is either named with a prefix, as in `helm:shop`, or has an object that stands for it, such as a
/// Kustomization. The first sort implements `target_form` and `read_named`, and the second `object_kind` and
/// `read_object`.
pub trait Installer: Sync {
    fn id(&self) -> InstallerId;

    /// The product that it belongs to, as `unwind list` shows it.
    fn product(&self) -> &'static str;

    /// What people call an installation that is named with a prefix, as in "Helm release".
    fn noun(&self) -> Option<&'static str> {
        None
    }

    /// What follows the prefix in a target, if its id is a prefix.
    fn target_form(&self) -> Option<TargetForm> {
        None
    }

    /// Reads an installation that a target names with a prefix. `None` means that it has no record.
    fn read_named(&self, _view: &View, _installation: &InstallationRef) -> Result<Option<Inventory>> {
        Ok(None)
    }

    /// The kind of the objects that stand for its installations.
    fn object_kind(&self) -> Option<KnownKind> {
        None
    }

    /// This is asked about every object in a plan, so it has to be cheap.
    fn is_installer_object(&self, object: &Object) -> bool {
        self.object_kind().is_some_and(|kind| object.is(kind))
    }

    /// Reads what one of its objects installed. The object has been read in full.
    fn read_object(&self, _view: &View, object: &Object) -> Result<Inventory> {
        Ok(Inventory::of_installer_object(object, None, Vec::new()))
    }

    /// Adds its installations to the output of `unwind list`.
    fn list(&self, lister: &mut Lister) {
        if let Some(kind) = self.object_kind() {
            lister.add_installer_objects(kind);
        }
    }

    /// The installation of which this object is a record.
    fn recorded_in(&self, _object: &Object) -> Option<Holder> {
        None
    }

    fn suspend(&self) -> Suspend {
        Suspend::NotNeeded
    }

    fn is_suspended(&self, object: &Object) -> bool {
        match (self.suspend(), object.body()) {
            (Suspend::Patch(suspend), Some(body)) => satisfies(body, &suspend.patch),
            _ => false,
        }
    }

    /// The merge patch that ends an operation which is under way, such as a sync. `None` means that there is none.
    ///
    /// Suspending does not end an operation, so this comes first.
    fn end_operation(&self, _live: &Value) -> Option<Value> {
        None
    }

    /// The merge patch that drops an operation which the controller does not end.
    fn abandon_operation(&self, _live: &Value) -> Option<Value> {
        None
    }

    /// The finalizer that its controller puts on a member for the length of an operation.
    fn operation_finalizer(&self) -> Option<&'static str> {
        None
    }

    /// Whether its controller needs this object of its own namespace, although its pods do not name it.
    fn is_needed_by_controller(&self, _object: &Object) -> bool {
        false
    }

    /// Whether its cascade deletes the object, provided that the object has no owner by then.
    fn cascade_deletes(&self, _mark: &Mark, _object: &Object) -> bool {
        false
    }

    /// Whether its controller makes the object for one sync or deletion, so that nobody misses it.
    fn is_disposable(&self, _object: &Object) -> bool {
        false
    }

    /// The merge patch that adds the cascade finalizer.
    fn enable_cascade(&self, _object: &Object) -> Option<Value> {
        None
    }

    /// Whether the finalizer makes its controller delete all that has its mark, listed or not.
    fn is_cascade_finalizer(&self, _finalizer: &str) -> bool {
        false
    }

    /// The phase of the delete hooks that its controller runs for this finalizer.
    fn hook_phase_of(&self, _finalizer: &str) -> Option<HookPhase> {
        None
    }

    /// Whether its controller runs hooks of this phase once the object is terminating.
    fn runs_hooks(&self, object: &Object, phase: HookPhase) -> bool {
        object.finalizers.iter().any(|finalizer| self.hook_phase_of(finalizer) == Some(phase))
    }

    /// Whether its controller runs hooks in both phases. Only its own cascade can then come between them.
    fn needs_cascade(&self, object: &Object) -> bool {
        self.runs_hooks(object, HookPhase::PreDelete) && self.runs_hooks(object, HookPhase::PostDelete)
    }

    /// Whether the object is of the sort that its controller creates as a post-delete hook.
    fn is_post_delete_hook(&self, _object: &Object) -> bool {
        false
    }

    /// Whether its controller acts on this object unasked, as long as the object is not suspended.
    fn reconciles(&self, _object: &Object) -> bool {
        self.suspend() != Suspend::NotNeeded
    }

    /// Whether it would create a member again after somebody deletes it.
    fn restores(&self, object: &Object) -> bool {
        self.reconciles(object) && !object.terminating && !self.is_suspended(object)
    }

    /// Its marker that keeps an object, as shown to the user. It counts whoever installed the object.
    fn keep_marker(&self, _labels: &StringMap, _annotations: &StringMap) -> Option<String> {
        None
    }

    /// Its marker that keeps an object only if the object is one of its own members.
    fn member_keep_marker(&self, _member: &Object) -> Option<String> {
        None
    }

    /// Adds what its annotations say about order.
    fn add_order(&self, _annotations: &StringMap, _policy: &mut Policy) {}

    /// Its installations that these labels and annotations name.
    fn marks_in(&self, _labels: &StringMap, _annotations: &StringMap) -> Vec<InstallationRef> {
        Vec::new()
    }

    /// Whether it writes its members as this field manager. Others copy its marks, so a mark alone proves nothing.
    fn writes_as(&self, _manager: &str) -> bool {
        false
    }

    /// Whether the installation that one of its marks names exists.
    fn existence(&self, view: &View, mark: &InstallationRef) -> Result<Existence> {
        existence::by_name(self, view, mark)
    }

    /// Whether it has created this object, and such objects get no mark.
    fn creates_unmarked(&self, _object: &Object) -> bool {
        false
    }

    /// Whether one of its installations that exist may have the object without marking it.
    fn may_have(&self, _view: &View, _object: &Object) -> Result<bool> {
        Ok(false)
    }

    /// Its installation that a conventional label on the object names.
    fn named_by_label(&self, _object: &Object) -> Option<InstallationRef> {
        None
    }

    /// Whether a mark names an installation in the same way as a target does.
    fn marks_are_targets(&self) -> bool {
        false
    }

    /// Whether the object carries the mark of one of its inventories.
    fn is_marked(&self, mark: &Mark, object: &Object) -> bool {
        let Mark::Installation(installation) = mark else { return false };
        self.marks_in(&object.labels, &object.annotations).contains(installation)
    }

    /// Whether `other`, which was found on an object, may stand for the inventory that has `mark`.
    fn is_same_installer(&self, mark: &Mark, other: &InstallationRef) -> bool {
        matches!(mark, Mark::Installation(installation) if installation == other)
    }

    /// The object of its installation `own`, if that installs by way of the other installer that writes `mark`.
    fn delegating_object(&self, _mark: &Mark, _own: &InstallationRef) -> Option<ObjectRef> {
        None
    }

    /// Whether the object is one of its hooks.
    fn is_hook(&self, _object: &Object) -> bool {
        false
    }

    /// Its installations that share an object with these annotations.
    fn sharers(&self, _annotations: &StringMap) -> Vec<Sharer> {
        Vec::new()
    }

    /// Whether its controller would delete a member that we keep, unless the member's mark is removed.
    fn deletes_marked_objects(&self) -> bool {
        false
    }

    /// The merge patch that removes the mark. It is needed only with [`Self::deletes_marked_objects`].
    fn unmark_patch(&self, _mark: &Mark, _live: &Value) -> Option<Value> {
        None
    }

    /// Its installations that may manage the object, going by signs that are too weak to count as marks.
    fn hints_on(&self, _object: &Object) -> Vec<InstallationRef> {
        Vec::new()
    }

    /// The labels that name its installations because of how it is configured in this cluster. They count as hints.
    fn configured_labels(&self, _view: &View) -> Vec<String> {
        Vec::new()
    }

    /// Its objects that a mark or a hint could mean. The mark may be another installer's.
    fn objects_meant_by(&self, _view: &View, mark: &InstallationRef) -> Vec<ObjectRef> {
        match (self.object_kind(), &mark.namespace) {
            (Some(kind), Some(namespace)) if mark.installer == self.id() => {
                vec![ObjectRef::new(kind, namespace, &mark.name)]
            }
            _ => Vec::new(),
        }
    }

    /// Its live objects that would install another installer's installation again.
    fn objects_managing(&self, _view: &View, _installation: &InstallationRef) -> Vec<LiveObject> {
        Vec::new()
    }
}

/// What follows the prefix in a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TargetForm {
    /// `[NAMESPACE/]NAME`, by default in the namespace of the request.
    Name,
    /// `[NAMESPACE/]NAME`, by default in all namespaces.
    NameInAnyNamespace,
    /// `NAMESPACE`.
    Namespace,
}

/// An installation that shares an object with others.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sharer {
    pub installation: InstallationRef,
    /// The object that stands for the installation.
    pub object: ObjectRef,
}

/// How an installer's object is kept from reconciling.
#[derive(Clone, Debug, PartialEq)]
pub enum Suspend {
    /// It has no controller that would put members back.
    NotNeeded,
    Patch(SuspendPatch),
    /// It cannot be suspended, so it is deleted first and its children are orphaned.
    DeleteAndOrphan,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SuspendPatch {
    /// A merge patch.
    pub patch: Value,
    /// The controller does not clear its finalizer while the patch is in place.
    pub blocks_finalizer: bool,
}

impl SuspendPatch {
    /// The merge patch that removes the fields which this one sets.
    pub fn undo(&self) -> Value {
        inverse(&Value::Null, &self.patch)
    }
}

/// One row of `unwind list`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Installation {
    pub namespace: Option<Name>,
    /// The product, as in `flux`.
    pub installer: String,
    pub name: String,
    /// How a command line names it, beside `-n`.
    pub target: String,
    /// In the installer's own words.
    pub state: String,
    /// How a command line names it in any namespace.
    pub qualified_target: String,
    /// When its oldest record was created, in RFC 3339.
    pub created: String,
    /// When its newest record was created. An old record may be from an earlier install of the same name.
    pub last_recorded: String,
    pub chart: Option<ChartVersion>,
    pub installer_id: InstallerId,
    /// `None` for an unfinished teardown.
    pub source: Option<Source>,
    /// Those of its latest record.
    pub labels: StringMap,
}

/// The Helm chart of an installation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChartVersion {
    pub name: String,
    pub version: String,
}
