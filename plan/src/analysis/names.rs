//! Finds, among some objects, those that another object names in its fields.

use foldhash::HashMap;

use crate::analysis::references::{self, Reference};
use crate::k8s::identity::ObjectRef;
use crate::k8s::object::Object;

pub struct NameIndex<'a> {
    by_name: HashMap<&'a str, Vec<&'a ObjectRef>>,
}

impl<'a> NameIndex<'a> {
    pub fn new(ids: impl Iterator<Item = &'a ObjectRef>) -> Self {
        let mut by_name: HashMap<_, Vec<_>> = HashMap::default();
        for id in ids {
            by_name.entry(&*id.name).or_default().push(id);
        }
        Self { by_name }
    }

    pub fn named_by(&self, object: &Object) -> Vec<&'a ObjectRef> {
        self.resolve(references::of(object))
    }

    /// Leaves out what the object's controller writes.
    pub fn read_by(&self, object: &Object) -> Vec<&'a ObjectRef> {
        let mut references = references::of(object);
        references.retain(|reference| !reference.is_output());
        self.resolve(references)
    }

    fn resolve(&self, references: Vec<Reference>) -> Vec<&'a ObjectRef> {
        let mut named = Vec::new();
        for reference in references {
            if let Some(candidates) = self.by_name.get(reference.name) {
                named.extend(reference.choose(candidates.iter().copied(), |id| id));
            }
        }
        named
    }
}
