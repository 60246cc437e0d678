//! Which kinds could be read where, so that two snapshots can be compared.

use std::collections::BTreeSet;

use crate::k8s::identity::{GroupKind, Name, ObjectRef};
use crate::snapshot::read::{Answer, Query, Read};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    kind: GroupKind,
    /// `None` means the whole cluster.
    namespace: Option<Name>,
}

#[derive(Clone, Debug, Default)]
pub struct Coverage {
    answered: BTreeSet<Place>,
    failed: BTreeSet<Place>,
    unavailable_groups: BTreeSet<Name>,
}

impl Coverage {
    pub(super) fn of<'a>(answers: impl Iterator<Item = (&'a Read, &'a Answer)>, unavailable: &BTreeSet<Name>) -> Self {
        let mut coverage = Self { unavailable_groups: unavailable.clone(), ..Self::default() };
        for (read, answer) in answers {
            let (Read::List(Query { kind, namespace, .. }) | Read::Get(ObjectRef { kind, namespace, .. }, _)) = read
            else {
                continue;
            };
            let place = Place { kind: kind.clone(), namespace: namespace.clone() };
            if matches!(answer, Answer::Failed(_)) {
                coverage.failed.insert(place);
            } else {
                coverage.answered.insert(place);
            }
        }
        coverage
    }

    /// The kinds that cannot be read now in some place where they could be earlier.
    pub fn lost_since(&self, earlier: &Self) -> BTreeSet<GroupKind> {
        let failed = self.failed.iter().filter(|place| earlier.could_read(place));
        let down = earlier.answered.iter().filter(|place| self.unavailable_groups.contains(&place.kind.group));
        failed.chain(down).map(|place| place.kind.clone()).collect()
    }

    fn could_read(&self, place: &Place) -> bool {
        let everywhere = Place { kind: place.kind.clone(), namespace: None };
        [place, &everywhere].into_iter().any(|read| self.answered.contains(read)) && !self.failed.contains(place)
    }
}
