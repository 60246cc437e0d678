//! Objects that stand for one thing outside the cluster: only the last of them may destroy it.

pub mod guard;
mod rules;
mod terraform;

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::rc::Rc;

pub use rules::{Rule, Rules};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::rules::Resolver;
use self::terraform::StateLocation;
use crate::k8s::identity::{GroupKind, Name, ObjectRef, Uid, digest};
use crate::k8s::kinds::LEASE;
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::{Error, Result};
use crate::model::options::Options;
use crate::snapshot::Failure;
use crate::snapshot::view::View;
use crate::util::json::{Lookup, combine, differences, inverse, removal, satisfies, within};
use crate::util::text::{excerpt, printable};

/// Holds the values that our patch replaced, so that exactly that patch can be undone.
const LEFT_STANDING: &str = "unwind.dev/left-standing";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ExternalKey {
    kind: GroupKind,
    name: Name,
}

impl ExternalKey {
    /// Leavers in any namespace must meet at one Lease.
    pub fn lock(&self) -> ObjectRef {
        let text = format!("{} {}", self.kind, self.name);
        ObjectRef::new(LEASE, "default", &format!("unwind.backend.{}", digest(text.as_bytes())))
    }
}

impl fmt::Display for ExternalKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&excerpt(&self.name))
    }
}

#[derive(Clone)]
pub struct ExternalResource<'r> {
    pub rule: &'r Rule,
    pub key: ExternalKey,
    /// The object that holds the state, if it is in the cluster.
    pub state: Option<ObjectRef>,
    /// Why the key may not tell the whole truth.
    pub doubt: Option<String>,
    /// Why the rule's patch must not be used.
    pub hazard: Option<String>,
}

pub fn of<'r>(view: &View, rules: &'r Rules, object: &Object) -> Option<ExternalResource<'r>> {
    resolve(view, rules.find(object)?, object)
}

fn resolve<'r>(view: &View, rule: &'r Rule, object: &Object) -> Option<ExternalResource<'r>> {
    if object.depth() != Depth::Full || !rule.fits_body(object.body()) {
        return None;
    }
    let StateLocation { name, secret, doubt, hazard } = match rule.resolver {
        Some(Resolver::TerraformController) => terraform::configuration(view, object),
        Some(Resolver::TofuController) => terraform::tofu(view, object),
        None => by_fields(rule, object),
    };
    Some(ExternalResource {
        rule,
        key: ExternalKey { kind: object.id.kind.clone(), name: name.into() },
        state: secret,
        doubt,
        hazard,
    })
}

fn by_fields(rule: &Rule, object: &Object) -> StateLocation {
    let shown = |field: &String| match object.body().at(field) {
        Value::Null => None,
        Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
        other => Some(other.to_string()),
    };
    let qualified = || {
        let parts = [rule.identity.iter().find_map(shown)?].into_iter().chain(rule.qualifiers.iter().filter_map(shown));
        Some(parts.collect::<Vec<_>>().join(", "))
    };
    match rule.unique.iter().find_map(shown).or_else(qualified) {
        Some(name) => StateLocation { name, ..StateLocation::default() },
        None => {
            let doubt = Some(format!("{} is not set", printable(&rule.identity.join(" or "))));
            StateLocation { name: format!("that of {}", object.id), doubt, ..StateLocation::default() }
        }
    }
}

/// The live objects of one kind, by backend.
pub type Holders = BTreeMap<ExternalKey, Vec<LiveObject>>;

pub(crate) fn holders(view: &View, rule: &Rule, kind: &GroupKind) -> Rc<Result<Holders, Failure>> {
    view.remember(kind, || {
        let mut holders = Holders::new();
        for object in view.list(kind.clone(), "", Depth::Full)?.into_iter().filter(|object| !object.terminating) {
            if let Some(backend) = resolve(view, rule, &object) {
                holders.entry(backend.key).or_default().push(object);
            }
        }
        Ok(holders)
    })
}

pub struct Sharing<'r> {
    pub backend: ExternalResource<'r>,
    /// The other holders that are not terminating.
    pub others: Vec<LiveObject>,
}

pub fn sharing<'r>(view: &View, rules: &'r Rules, object: &Object) -> Option<Sharing<'r>> {
    let mut backend = of(view, rules, object)?;
    let mut others = match &*holders(view, backend.rule, &object.id.kind) {
        Ok(holders) => holders.get(&backend.key).cloned().unwrap_or_default(),
        Err(failure) => {
            backend.doubt = Some(format!("other namespaces cannot be searched: {failure}"));
            let near = view.list(object.id.kind.clone(), object.id.ns(), Depth::Full).unwrap_or_default();
            let shares =
                |other: &LiveObject| resolve(view, backend.rule, other).is_some_and(|found| found.key == backend.key);
            near.into_iter().filter(|other| !other.terminating && shares(other)).collect()
        }
    };
    others.retain(|other| other.id != object.id);
    Some(Sharing { backend, others })
}

/// The terminating holders that are destroying an object's backend.
pub fn destroyers(view: &View, rules: &Rules, object: &Object) -> Vec<LiveObject> {
    let Some(Sharing { backend, .. }) = sharing(view, rules, object) else { return Vec::new() };
    let destroys = |other: &&LiveObject| {
        resolve(view, backend.rule, other).is_some_and(|theirs| {
            theirs.key == backend.key && (theirs.hazard.is_some() || !theirs.is_left_standing(other))
        })
    };
    view.seen_of(&object.id.kind).filter(|other| other.terminating).filter(destroys).cloned().collect()
}

impl ExternalResource<'_> {
    pub(crate) fn is_left_standing(&self, object: &Object) -> bool {
        satisfies(object.body(), self.rule.leave(object.body()))
    }

    /// The rule's patch and more, with a note of what they replace. Nothing if the object has them already.
    fn detachment(&self, object: &Object, more: Option<Value>) -> Option<Value> {
        let mut patch = self.rule.leave(object.body()).clone();
        more.iter().for_each(|more| combine(&mut patch, more));
        if satisfies(object.body(), &patch) {
            return None;
        }
        let mut before = inverse(object.body(), &patch);
        self.replaced(object).iter().for_each(|earlier| combine(&mut before, earlier));
        let note = json!({"uid": object.uid, "before": before}).to_string();
        combine(&mut patch, &json!({"metadata": {"annotations": {LEFT_STANDING: note}}}));
        Some(patch)
    }

    /// Anybody can write or copy an annotation, so it counts only on its own object and for the rule's own fields.
    fn replaced(&self, object: &Object) -> Option<Value> {
        let note: Value = serde_json::from_str(object.annotations.get(LEFT_STANDING)?).ok()?;
        (note.str("/uid") == &*object.uid.0).then(|| within(&note["before"], &self.rule.shape()))
    }

    /// Undoes our own patch and the guard's mark.
    fn restoration(&self, object: &Object) -> Option<Value> {
        let mut patch = guard::unmarking(object).unwrap_or_else(|| json!({}));
        if let Some(before) = self.replaced(object) {
            combine(&mut patch, &before);
            combine(&mut patch, &json!({"metadata": {"annotations": {LEFT_STANDING: null}}}));
        }
        (!satisfies(object.body(), &patch)).then_some(patch)
    }

    pub(crate) fn destroys_when_last(&self, object: &Object) -> bool {
        !self.is_left_standing(object) || self.replaced(object).is_some()
    }

    /// The input fields in which two holders differ. Values are left out, since variables may be secret.
    pub(crate) fn differing_inputs(&self, ours: &Object, theirs: &Object) -> Vec<String> {
        // Only the manifest's own fields count: the live object also has the server's defaults.
        let compare = |field: &String| match (ours.body().at(field), theirs.body().at(field)) {
            (Value::Null, _) => Vec::new(),
            (ours, theirs) => differences(&field[1..].replace('/', "."), ours, theirs),
        };
        self.rule.inputs.iter().flat_map(compare).map(|path| printable(&path).into_owned()).collect()
    }
}

/// How one holder is deleted.
#[derive(Debug, PartialEq)]
pub enum HolderDeletion {
    /// Patch if there is a patch, check that it took, and delete that very version.
    After(Option<Value>),
    /// The patch is unsafe, and the user has not chosen the way round it.
    Unsafe(String),
}

impl Sharing<'_> {
    /// Looking again lists the whole kind. Where that is large, a sole holder goes on the word of the plan.
    pub(crate) fn needs_a_second_look(&self, view: &View, object: &Object) -> bool {
        const MANY_BACKENDS: usize = 100;
        let is_large = holders(view, self.backend.rule, &object.id.kind).iter().any(|all| all.len() > MANY_BACKENDS);
        !is_large || self.needs_patch_before_delete(object)
    }

    /// Whether a plain deletion could do the wrong thing to the backend.
    pub(crate) fn needs_patch_before_delete(&self, object: &Object) -> bool {
        !self.others.is_empty() || self.backend.restoration(object).is_some()
    }
    pub(crate) fn departure(
        &self,
        options: &Options,
        object: &Object,
        going: &impl Fn(&Uid) -> bool,
    ) -> HolderDeletion {
        let Self { backend, others } = self;
        match &backend.hazard {
            _ if others.is_empty() => HolderDeletion::After(backend.restoration(object)),
            None => {
                let secret = backend.rule.connection_secret(object);
                let is_used =
                    secret.is_some() && others.iter().any(|other| backend.rule.connection_secret(other) == secret);
                // The controller deletes this Secret whoever else uses it.
                let forget_secret = backend.rule.connection_secret.as_deref().filter(|_| is_used).map(removal);
                HolderDeletion::After(backend.detachment(object, forget_secret))
            }
            Some(_) if others.iter().all(|other| going(&other.uid)) => {
                HolderDeletion::After(backend.restoration(object))
            }
            // With no finalizer, the controller never sees the object terminating.
            Some(_) if is_bypassed(options) && object.finalizers.iter().all(|name| &**name == terraform::FINALIZER) => {
                let mut patch = guard::unmarking(object).unwrap_or_else(|| json!({}));
                combine(&mut patch, &json!({"metadata": {"finalizers": null}}));
                HolderDeletion::After(Some(patch))
            }
            Some(hazard) => HolderDeletion::Unsafe(hazard.clone()),
        }
    }
}

pub(crate) const BYPASSED_FINALIZER: &str = terraform::FINALIZER;

fn is_bypassed(options: &Options) -> bool {
    options.remove_finalizers.iter().any(|name| name == BYPASSED_FINALIZER)
}

pub(crate) fn bypassed_leftovers(view: &View, options: &Options, object: &Object) -> Vec<ObjectRef> {
    let sharing = is_bypassed(options).then(|| sharing(view, &options.rules, object)).flatten();
    let bypasses = sharing.is_some_and(|sharing| sharing.backend.hazard.is_some() && !sharing.others.is_empty());
    if bypasses { terraform::leftovers(&object.id) } else { Vec::new() }
}

/// Decides again, from a snapshot taken under the backend's lock. Nothing means that the object is gone or going.
pub fn depart(
    view: &View,
    options: &Options,
    planned: &Object,
    going: &HashSet<Uid>,
) -> Result<Option<(LiveObject, HolderDeletion)>> {
    let listed = view.list(planned.id.kind.clone(), "", Depth::Full);
    if let Err(failure @ Failure::Unavailable(_)) = listed {
        return Err(Error::unreadable(&planned.id.kind)(failure));
    }
    let live = view.require(&planned.id, Depth::Full)?.filter(|live| live.uid == planned.uid && !live.terminating);
    Ok(live.map(|live| {
        let sharing = sharing(view, &options.rules, &live);
        let departure =
            sharing.map_or(HolderDeletion::After(None), |s| s.departure(options, &live, &|uid| going.contains(uid)));
        (live, departure)
    }))
}
