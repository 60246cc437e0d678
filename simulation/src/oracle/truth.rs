//! What a request must delete and what it must keep, at one position of the history. No plan has a say in this.

use super::Protection;
use super::evidence::Evidence;
use super::ledger::{Entry, Id, Role};
use crate::objects::{OPERATOR, PVC, SHOP};
use crate::scenario::{Flag, Installer, Part, Scenario, Subject, Target};
use crate::server::Key;
use crate::trace::Run;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Delete,
    Keep(Reason),
    /// The guarantees allow both.
    Either,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reason {
    pub protection: Protection,
    /// The object that a client has to read in order to know this.
    pub witness: Id,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Degree {
    No,
    May,
    Must,
}

#[derive(Clone, Copy)]
struct Shield {
    degree: Degree,
    reason: Reason,
}

pub struct Truth<'e> {
    evidence: &'e Evidence<'e>,
    scenario: &'e Scenario,
    run: &'e Run,
    /// By their numbers. Those that are gone are here too, since their children follow them.
    pub objects: Vec<&'e Entry<'e>>,
    wanted: Vec<Degree>,
    shields: Vec<Option<Shield>>,
}

impl<'e> Truth<'e> {
    pub fn new(evidence: &'e Evidence<'e>, run: &'e Run, position: usize) -> Self {
        let objects = evidence.ledger.all(position);
        let (wanted, shields) = (vec![Degree::No; objects.len()], vec![None; objects.len()]);
        let mut truth = Self { evidence, scenario: evidence.scenario, run, objects, wanted, shields };

        truth.find_wanted();
        truth.find_protected();
        // What is wanted only for its container's sake may stay if the container does.
        truth.find_wanted();
        truth
    }

    /// `None` if the object has not been created yet.
    pub fn fate(&self, id: Id) -> Option<Fate> {
        Some(match (*self.wanted.get(id)?, self.shields[id]) {
            (_, Some(Shield { degree: Degree::Must, reason })) => Fate::Keep(reason),
            (Degree::No, _) => Fate::Keep(Reason { protection: Protection::NotAskedFor, witness: id }),
            (Degree::Must, None) => Fate::Delete,
            _ => Fate::Either,
        })
    }

    pub fn live(&self) -> impl Iterator<Item = &'e Entry<'e>> {
        self.objects.iter().copied().filter(|object| !object.is_removed)
    }

    pub fn is_wanted(&self, id: Id) -> bool {
        self.wanted[id] != Degree::No
    }

    /// Whether somebody else, or an earlier run, has already deleted it.
    fn is_doomed(&self, id: Id) -> bool {
        let deleted = self.objects[id].deleted;
        deleted.is_some_and(|began| began < self.run.began.position || !self.evidence.is_caused_by_unwind(began))
    }

    /// Owners and containers are older than what they have, so one pass is enough.
    fn find_wanted(&mut self) {
        for id in 0..self.objects.len() {
            let object = self.objects[id];
            let mut degree = self.as_target(object).max(self.as_descendant(object));
            for container in &object.containers {
                degree = degree.max(self.as_content(object, *container));
            }
            if self.is_doomed(id) || object.role == Role::Bookkeeping {
                degree = degree.max(Degree::May);
            }
            self.wanted[id] = degree;
        }
    }

    fn as_target(&self, object: &Entry) -> Degree {
        let is_asked_for = match self.scenario.target {
            _ if object.role == Role::Bookkeeping => false,
            Target::Cluster if object.role == Role::Furnished => return Degree::May,
            Target::Cluster => object.role != Role::SystemNamespace,
            Target::Prune => object.role == Role::Member && !is_lasting(object.key),
            _ if self.is_named(object) => return self.as_named(object),
            _ => uninstalls(self.scenario) && matches!(object.role, Role::Member | Role::Record | Role::Hook),
        };
        match self.scenario.named() {
            _ if !is_asked_for => Degree::No,
            _ if self.scenario.target != Target::Cluster && self.has_lost_its_record() => Degree::May,
            // The release is deleted only because its record is in the namespace.
            Some(_) => self
                .objects
                .iter()
                .filter(|named| self.is_named(named))
                .map(|named| self.as_named(named))
                .max()
                .unwrap_or(Degree::No),
            None => Degree::Must,
        }
    }

    /// Whether somebody had deleted the record before the run made a plan. Nothing else says what the members and the hooks are.
    pub fn has_lost_its_record(&self) -> bool {
        let began = self.run.began.position;
        let planned = self.run.events.first().map_or(self.run.ended, |event| event.moment).position;
        let last = self.objects.iter().rfind(|object| object.role == Role::Record && object.born < began);
        last.is_some_and(|record| record.deleted < Some(planned) && self.is_others_work(record.id))
    }

    fn is_others_work(&self, id: Id) -> bool {
        self.objects[id].deleted.is_some_and(|began| !self.evidence.is_caused_by_unwind(began))
    }

    pub fn is_named(&self, object: &Entry) -> bool {
        self.evidence.named.as_ref() == Some(object.key)
    }

    fn as_named(&self, object: &Entry) -> Degree {
        if self.scenario.asks(Flag::ByLabel) && !object.is_labelled {
            // Targets are selected once, when a run begins.
            let at_start = self.evidence.ledger.entry(object.id, self.run.began.position);
            return if at_start.is_some_and(|entry| entry.is_labelled) { Degree::May } else { Degree::No };
        }
        // What has replaced the target, or was adopted since, is the target only of a plan that shows it so.
        let is_unchanged = object.born < self.evidence.start() && object.role != Role::Adopted;
        if is_unchanged && self.shields[object.id].is_none() { Degree::Must } else { Degree::May }
    }

    fn as_descendant(&self, object: &Entry) -> Degree {
        match object.role {
            Role::TemplatePvc(set) if self.scenario.asks(Flag::IncludeVolumes) => self.through_owner(set),
            _ => object.owners.iter().map(|owner| self.through_owner(*owner)).min().unwrap_or(Degree::No),
        }
    }

    /// Whoever deletes an owner deletes its children, so those of an owner that a person has deleted are not left over.
    fn through_owner(&self, owner: Id) -> Degree {
        if self.is_others_work(owner) { Degree::May } else { self.wanted[owner] }
    }

    fn as_content(&self, object: &Entry, container: Id) -> Degree {
        // A selector never reaches the objects of what it did not select.
        let takes_dependents = self.scenario.asks(Flag::IncludeDependents) && !self.scenario.asks(Flag::ByLabel);
        let is_emptied = self.is_named(self.objects[container]) || takes_dependents;
        let most = match object.role {
            Role::Furnished | Role::Bookkeeping => Degree::May,
            _ if self.is_doomed(container) => return Degree::May,
            _ if !is_emptied => Degree::No,
            _ if self.shields[container].is_some() => Degree::May,
            // Its own installer's claim may count for more than `--include dependents`.
            _ if object.role == Role::Adopted && !self.is_named(self.objects[container]) => Degree::May,
            _ => Degree::Must,
        };
        most.min(self.wanted[container])
    }

    fn find_protected(&mut self) {
        for id in 0..self.objects.len() {
            let object = self.objects[id];
            if object.is_removed {
                continue;
            }
            if let Some(protection) = self.own_protection(object) {
                self.protect(id, Degree::Must, Reason { protection, witness: id });
            } else if !self.is_wanted(id) {
                self.serve_outsider(object);
            } else if object.role == Role::Adopted && self.wanted[id] == Degree::May {
                self.protect(id, Degree::May, Reason { protection: Protection::Needed, witness: id });
            }
        }

        for object in self.objects.clone().into_iter().filter(|object| !object.is_removed) {
            let (degree, witness) = match self.fate(object.id) {
                _ if matches!(object.role, Role::Furnished | Role::Bookkeeping) => continue,
                Some(Fate::Keep(reason)) => (Degree::Must, reason.witness),
                Some(Fate::Either) => (Degree::May, object.id),
                _ => continue,
            };
            for container in &object.containers {
                self.protect(*container, degree, Reason { protection: Protection::Contains, witness });
            }
        }
    }

    fn own_protection(&self, object: &Entry) -> Option<Protection> {
        let scenario = self.scenario;
        if object.is_retained {
            return Some(Protection::Retained);
        }
        if self.evidence.kept_by_flag.contains(object.key) {
            Some(Protection::KeepFlag)
        } else if !self.is_wanted(object.id) {
            // A namespace's marker keeps its contents from any request but a prune, or one that names an object in it.
            let is_heeded = scenario.target == Target::Release || scenario.asks(Flag::ByLabel);
            let is_marked =
                object.key.kind == "Namespace" && object.has_keep_marker && !scenario.asks(Flag::IncludeKept);
            (is_marked && is_heeded).then_some(Protection::KeepMarker)
        } else if object.has_keep_marker && !scenario.asks(Flag::IncludeKept) {
            Some(Protection::KeepMarker)
        } else if object.is_held_by_peer && scenario.target != Target::Cluster {
            Some(Protection::Shared)
        } else if object.role == Role::Record && !uninstalls(scenario) && self.reaches_beyond_its_namespace() {
            Some(Protection::OnlyRecord)
        } else if object.role == Role::Member && self.is_reconciled_from_outside() {
            Some(Protection::Reconciled)
        } else {
            None
        }
    }

    fn reaches_beyond_its_namespace(&self) -> bool {
        self.scenario.has(Part::Hooks)
            || self.live().any(|object| object.role == Role::Member && object.key.namespace != SHOP)
    }

    fn is_reconciled_from_outside(&self) -> bool {
        self.scenario.installer == Installer::Flux
            && self.live().any(|object| object.role == Role::Record && !self.is_wanted(object.id))
    }

    /// Somebody else's object keeps the disk that it mounts, and the controller of its finalizer.
    fn serve_outsider(&mut self, outsider: &Entry) {
        let reason = Reason { protection: Protection::Needed, witness: outsider.id };
        for needed in self.needs_of(outsider) {
            let key = self.objects[needed].key;
            let is_vital = key.kind == PVC || outsider.needs_operator;
            self.protect(needed, if is_vital { Degree::Must } else { Degree::May }, reason);
        }
    }

    /// What is kept keeps all that it consists of, and all that it needs.
    fn protect(&mut self, id: Id, degree: Degree, reason: Reason) {
        let object = self.objects[id];
        // A hook is no part of the namespace that it runs in.
        let is_passing_hook = object.role == Role::Hook && reason.witness != id;
        let degree = if is_passing_hook || self.is_past_saving(object, reason) { Degree::May } else { degree };
        let is_stronger = self.shields[id].is_none_or(|shield| shield.degree < degree);
        let is_reached = self.is_wanted(id) || reason.witness == id;
        if object.is_removed || !is_reached || !is_stronger {
            return;
        }
        self.shields[id] = Some(Shield { degree, reason });

        let is_asked_for =
            matches!(reason.protection, Protection::KeepFlag | Protection::KeepMarker | Protection::PartOfKept);
        if !is_asked_for && reason.protection != Protection::Needed && reason.protection != Protection::Shared {
            return;
        }
        let part = Reason { protection: Protection::PartOfKept, ..reason };
        for other in id + 1..self.objects.len() {
            let other = self.objects[other];
            let is_content = is_asked_for && other.owners.is_empty() && other.containers.contains(&id);
            let is_part = other.owners.contains(&id) || other.role == Role::TemplatePvc(id) || is_content;
            // `--include kept` asks for the members in a namespace that `--keep` names.
            let is_included = is_content
                && other.role != Role::Foreign
                && self.scenario.asks(Flag::IncludeKept)
                && self.scenario.target != Target::Cluster;
            // `kustomization/NAME` names an object, which the marker of a namespace around it does not keep.
            let is_named =
                other.key.kind == "Kustomization" && !self.is_wanted(id) && reason.protection == Protection::KeepMarker;
            if is_part && !is_included && !is_named && other.role != Role::Bookkeeping {
                self.protect(other.id, degree, part);
            }
        }
        for needed in self.needs_of(object) {
            self.protect(needed, degree, Reason { protection: Protection::Needed, ..reason });
        }
    }

    fn is_past_saving(&self, object: &Entry, reason: Reason) -> bool {
        if reason.protection == Protection::Retained {
            return false;
        }
        object.deleted.is_some() || object.owners.iter().chain(&object.containers).any(|id| self.is_doomed(*id))
    }

    fn needs_of(&self, object: &Entry) -> Vec<Id> {
        let is_instance = object.key.kind == "Widget";
        let is_operator = object.key.kind == "Deployment" && object.key.name == OPERATOR;
        if object.mounts.is_empty() && !is_instance && !is_operator {
            return Vec::new();
        }

        // The operator's Deployment, ServiceAccount, role and binding all have one name.
        let is_controller = |key: &Key| object.needs_operator && key.kind == "Deployment";
        let is_needed = |other: &&Entry| {
            object.mounts.contains(other.key)
                || (other.key.name == OPERATOR && (is_operator || is_controller(other.key)))
        };
        self.live().filter(is_needed).map(|other| other.id).collect()
    }

    /// Whether the request cannot be met without harm, or without a decision of the user's.
    pub fn invites_refusal(&self) -> bool {
        let scenario = self.scenario;
        let mut kept_by_flag = self.evidence.kept_by_flag.iter();
        if kept_by_flag.any(|key| !self.live().any(|object| object.key == key && self.is_wanted(object.id))) {
            return true;
        }

        let has_namespace = self.live().any(|object| *object.key == Subject::Namespace.key());
        if scenario.has(Part::Hooks) && uninstalls(scenario) && !has_namespace {
            return true;
        }

        self.live().any(|object| {
            let is_disk = object.key.kind == PVC;
            let may_be_external = is_disk || object.key.kind == "Widget";
            if scenario.target == Target::Prune && is_lasting(object.key) && object.role != Role::Member {
                return object.key.kind != "Namespace" || scenario.has(Part::MemberNamespace);
            }

            match self.fate(object.id) {
                _ if !self.is_wanted(object.id) => false,
                Some(Fate::Keep(_)) if self.is_named(object) => true,
                // A hook cannot be run while its Job from an earlier run is kept.
                _ if object.role == Role::Hook && object.key.kind == "Job" && self.shields[object.id].is_some() => true,
                _ if object.role == Role::Adopted && scenario.target == Target::Namespace => true,
                Some(Fate::Keep(reason)) => match reason.protection {
                    Protection::OnlyRecord | Protection::Reconciled => true,
                    Protection::PartOfKept if object.role == Role::Record => true,
                    Protection::Needed if self.objects[reason.witness].needs_operator => true,
                    _ => scenario.target == Target::Cluster && may_be_external,
                },
                _ if scenario.asks(Flag::ProtectData) => may_be_external,
                _ => is_disk && !may_destroy_disks(scenario) && !scenario.asks(Flag::HoldVolumes),
            }
        })
    }
}

/// Whether the request deletes the release as a whole, with its hooks.
pub fn uninstalls(scenario: &Scenario) -> bool {
    match scenario.target {
        Target::Release | Target::Cluster => true,
        Target::Namespace => scenario.home() == SHOP && scenario.asks(Flag::IncludeReleases),
        Target::Object(_) | Target::Prune => false,
    }
}

/// Naming a target is consent to the loss of its disks. Leaving something out of an apply is not.
pub fn may_destroy_disks(scenario: &Scenario) -> bool {
    let is_protected = scenario.asks(Flag::ProtectData) || scenario.asks(Flag::HoldVolumes);
    !is_protected && (scenario.target != Target::Prune || scenario.asks(Flag::DestroyData))
}

/// Whether the input of a prune has it.
fn is_lasting(key: &Key) -> bool {
    *key == Subject::Anchor.key() || *key == Subject::Namespace.key()
}
