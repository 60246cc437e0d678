//! Objects that are put back as fast as they are deleted.

use std::collections::BTreeSet;

use super::{Diagnoser, remedy};
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::*;
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::teardown::parents;
use crate::util::text::{argument, count, join_truncated, printable};

impl Diagnoser<'_> {
    pub(super) fn restorers<'o>(
        &mut self,
        objects: impl Iterator<Item = &'o Object>,
        is_taken: impl Fn(&ObjectRef) -> bool,
    ) {
        let view = self.view;
        for parent in
            parents::of(view, objects, is_taken).iter().filter(|parent| parent.holder.restores(&parent.object))
        {
            let pause = parent.pause_command(view).map(|command| remedy("suspend the installer", command));
            let delete = remedy(
                "or delete it, with all that it installed",
                view.commands().on("unwind", "delete", &parent.object.id, &[]),
            );
            let remedies: Vec<_> = pause.into_iter().chain([delete]).collect();
            for child in parent.children.iter().filter_map(|id| view.peek(id, Depth::Metadata)) {
                self.report(
                    &[],
                    &child,
                    format!("{} puts it back whenever it is deleted", parent.object.id),
                    remedies.clone(),
                );
            }
        }
    }

    pub(super) fn returning(&mut self, object: &LiveObject, times: usize) {
        let writers: BTreeSet<_> = object.managers.iter().map(|manager| printable(manager)).collect();
        let cause = format!(
            "it has been put back {}, probably by the program that calls itself {}",
            count(times, "time"),
            join_truncated(writers, 3)
        );
        let look = self.view.commands().line(
            "kubectl",
            &["get", &argument(&object.id), "-o", "yaml", "--show-managed-fields"],
            object.id.ns(),
        );
        // That command would print a Secret's values.
        let look =
            if object.is(SECRET) { self.view.commands().on("kubectl", "describe", &object.id, &[]) } else { look };
        self.report(&[], object, cause, vec![remedy("see who writes it, and stop that first", look)]);
    }
}
