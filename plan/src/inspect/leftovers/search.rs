//! What the rules share: which installations exist, and what could not be found out.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::Doubt;
use crate::analysis::controllers::Controllers;
use crate::installers::{self, Existence};
use crate::k8s::identity::{Name, ObjectRef, Within};
use crate::k8s::object::{Depth, Object};
use crate::model::error::Result;
use crate::model::marks::Holder;
use crate::model::rules::Rules;
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;

pub(super) struct Search<'v> {
    pub view: &'v View<'v>,
    pub within: Within<'v>,
    pub rules: &'v Rules,
    pub controllers: Controllers<'v>,
    gone: RefCell<BTreeMap<Holder, bool>>,
    doubts: RefCell<Vec<Doubt>>,
}

impl<'v> Search<'v> {
    pub fn new(view: &'v View<'v>, within: Within<'v>, rules: &'v Rules) -> Self {
        let controllers = Controllers::new(view, within.namespace().map(Name::from).into_iter().collect());
        Self { view, within, rules, controllers, gone: RefCell::default(), doubts: RefCell::default() }
    }

    pub fn into_doubts(self) -> Vec<Doubt> {
        self.doubts.into_inner()
    }

    fn doubt(&self, doubt: Doubt) {
        let mut doubts = self.doubts.borrow_mut();
        if !doubts.contains(&doubt) {
            doubts.push(doubt);
        }
    }

    /// An answer that cannot be had is noted.
    pub fn known<T>(&self, answer: Result<T>) -> Option<T> {
        answer.map_err(|error| self.doubt(Doubt::Unreadable(error))).ok()
    }

    pub fn is_gone(&self, holder: &Holder) -> bool {
        if let Some(known) = self.gone.borrow().get(holder) {
            return *known;
        }
        let existence = self.known(installers::existence(self.view, holder));
        if let (Some(Existence::MayBeElsewhere), Holder::Installation(mark)) = (existence, holder) {
            self.doubt(Doubt::MayBeElsewhere(mark.installer.clone()));
        }

        let is_gone = existence == Some(Existence::Gone);
        self.gone.borrow_mut().insert(holder.clone(), is_gone);
        is_gone
    }

    /// A failed read gives `false`, and is noted.
    pub fn is_absent(&self, id: &ObjectRef) -> bool {
        let found = self.view.get(id, Depth::Metadata).map_err(|failure| {
            self.view.best_effort(Check::Search).note(&id.kind, failure);
        });
        matches!(found, Ok(None))
    }

    pub fn is_platforms(&self, object: &Object) -> bool {
        let habits = self.rules.habits();
        habits.is_managed_by_platform(object)
            || habits.is_network_or_dns(object)
            || (habits.may_be_platforms(object) && !installers::is_unmarked_member(object))
    }

    /// Whether it is certain that neither the platform nor an installation that exists has the object.
    pub fn is_nobodys(&self, object: &Object) -> bool {
        installers::marking(object).iter().all(|holder| self.is_gone(holder))
            && !self.is_platforms(object)
            && self.known(installers::may_be_installed(self.view, object)) == Some(false)
    }

    /// Without this, the lack of a controller proves nothing. Ask it after the controllers have been looked for.
    pub fn sees_all_controllers(&self) -> bool {
        self.view.skipped_checks().iter().all(|skipped| skipped.check != Check::Controllers)
    }
}
