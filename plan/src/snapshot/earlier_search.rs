//! Lets a plan skip the lists that an earlier plan of the same run has searched in vain.
//!
//! Only the search for objects that nothing names is skipped. A read by name still asks the server. Such a plan can
//! misjudge what is new, so it counts only if it shows nothing new.

use super::Snapshot;
use super::read::{Answer, Query, Read};
use crate::k8s::kinds::{CONFIG_MAP, SECRET};
use crate::k8s::object::{LiveObject, Object};

/// With more objects of other people than this, reading our own by name is cheaper than the list.
const CROWD: usize = 1000;
const OTHERS_PER_OWN_OBJECT: usize = 20;

/// What a plan is made for, which decides how much it may reuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Glance {
    /// The run only waits. It neither changes nor concludes anything under this plan.
    WhileWaiting,
    /// The run ends right after a complete search, and no controller has been involved.
    LastLook,
}

#[derive(Default)]
pub struct EarlierSearch {
    lists: Vec<EarlierList>,
}

struct EarlierList {
    query: Query,
    /// The objects that are not the run's.
    others: Vec<LiveObject>,
    is_crowded: bool,
}

impl EarlierList {
    /// The control plane creates a workload's children at any time, so built-in kinds are listed before a run ends.
    fn is_reusable(&self, glance: Glance) -> bool {
        glance == Glance::WhileWaiting || self.is_crowded || self.query.kind.is_custom()
    }
}

impl EarlierSearch {
    /// How many requests a glance saves, at least.
    pub fn count_lists(&self) -> usize {
        self.lists.len()
    }
}

impl Snapshot {
    pub(super) fn searched_in_vain(&self, is_ours: impl Fn(&Object) -> bool) -> EarlierSearch {
        let mut lists = Vec::new();
        for (read, answer) in &self.answers {
            let (Read::List(query @ Query { labels: None, .. }), Answer::Objects(_)) = (read, answer) else { continue };
            let listed = self.objects_of(&query.kind, query.namespace.as_ref());
            let (ours, others): (Vec<&LiveObject>, Vec<&LiveObject>) = listed.partition(|object| is_ours(object));

            let is_configuration = matches!(query.kind.parts(), SECRET | CONFIG_MAP);
            let is_crowded = is_configuration && others.len() > CROWD.max(ours.len() * OTHERS_PER_OWN_OBJECT);
            if ours.is_empty() || is_crowded {
                lists.push(EarlierList {
                    query: query.clone(),
                    others: others.into_iter().cloned().collect(),
                    is_crowded,
                });
            }
        }
        EarlierSearch { lists }
    }

    pub fn reuse(&mut self, earlier: &EarlierSearch, glance: Glance) {
        for list in earlier.lists.iter().filter(|list| list.is_reusable(glance)) {
            self.searched_earlier.insert((list.query.kind.clone(), list.query.namespace.clone()));
            for object in &list.others {
                // It is left out of `by_id`, so that a read by name asks the server.
                let id = &object.id;
                let of_kind = self.by_kind.entry(id.kind.clone()).or_default();
                of_kind.insert((id.namespace.clone(), id.name.clone()), object.clone());
            }
        }
    }
}
