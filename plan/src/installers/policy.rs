//! What an object's labels and annotations ask for, in the words of any tool.

use crate::installers::{self, pulumi};
use crate::k8s::labels::StringMap;
use crate::model::policy::{Keep, Policy};
use crate::util::text::printable;

/// unwind's own annotations take precedence over those of other tools.
pub fn policy_of(labels: &StringMap, annotations: &StringMap) -> Policy {
    let mut theirs = pulumi::policy(annotations);
    for installer in installers::all() {
        installer.add_order(annotations, &mut theirs);
    }
    if let Some(marker) = installers::all().find_map(|installer| installer.keep_marker(labels, annotations)) {
        theirs.keep = Some(Keep::Marked(printable(&marker).into()));
    }
    Policy::from_annotations(annotations).over(&theirs)
}

/// A marker that may be a label or an annotation. The case of its value does not matter.
pub(super) struct Marker {
    pub key: &'static str,
    pub value: &'static str,
}

impl Marker {
    /// The marker as it is shown to the user, if it is there.
    pub fn find_in(&self, labels: &StringMap, annotations: &StringMap) -> Option<String> {
        if self.is_in(labels) || self.is_in(annotations) { Some(format!("{}: {}", self.key, self.value)) } else { None }
    }

    fn is_in(&self, map: &StringMap) -> bool {
        map.get(self.key).is_some_and(|value| value.eq_ignore_ascii_case(self.value))
    }
}
