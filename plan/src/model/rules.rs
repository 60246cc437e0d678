//! What is known about particular products: the built-in rules, and those from a user's file.

use std::sync::{Arc, LazyLock};

use serde_json::Value;
use serde_path_to_error::Segment;

use crate::k8s::identity::GroupKind;
use crate::k8s::object::Object;
use crate::k8s::readiness::StateField;
use crate::model::habits::Habits;
use crate::util::text::excerpt;
use crate::util::yaml::{self, Document, Problem};

pub(crate) use crate::model::external_kinds::OwnerLabels;
pub use crate::model::external_kinds::{Resolver, Rule};

#[derive(Clone, Debug)]
pub struct Rules {
    habits: Arc<Habits>,
    /// The text of each file that was added.
    files: Vec<Arc<str>>,
}

impl Default for Rules {
    fn default() -> Self {
        static BUILT_IN: LazyLock<Arc<Habits>> = LazyLock::new(|| {
            Arc::new(read_file(include_str!("built_in_rules.yaml")).expect("a test reads the built-in rules"))
        });
        Self { habits: BUILT_IN.clone(), files: Vec::new() }
    }
}

impl Rules {
    /// Adds the rules of a file. They win over the existing rules.
    pub fn extended(&self, text: &str) -> Result<Self, Problem> {
        let mut habits = read_file(text)?;
        habits.extend(&self.habits);
        let mut files = self.files.clone();
        files.push(text.into());
        Ok(Self { habits: Arc::new(habits), files })
    }

    #[doc(hidden)]
    pub fn all(&self) -> &[Rule] {
        &self.habits.rules
    }

    /// The field in which objects of a kind report their readiness, if they do not use conditions.
    #[doc(hidden)]
    pub fn state_field(&self, kind: &GroupKind) -> Option<&StateField> {
        self.habits.readiness.iter().find(|field| kind.is_custom() && field.covers(kind))
    }

    pub(crate) fn habits(&self) -> &Habits {
        &self.habits
    }

    pub fn files(&self) -> &[Arc<str>] {
        &self.files
    }

    /// The rule for an object. Rules apply only to custom resources.
    pub(crate) fn find(&self, object: &Object) -> Option<&Rule> {
        let rule = self.habits.rules.iter().find(|rule| rule.applies_to(object))?;
        if object.id.kind.is_custom() { Some(rule) } else { None }
    }
}

fn read_file(text: &str) -> Result<Habits, Problem> {
    let mut habits = Habits::default();
    yaml::each_document(text, |document| {
        habits.extend(&read_document(&document)?);
        Ok(())
    })?;
    if habits.validated().iter().all(|(_, entries)| entries.is_empty()) {
        return Err(Problem::new(1, "the file has no rules"));
    }
    Ok(habits)
}

fn read_document(document: &Document) -> Result<Habits, Problem> {
    if !document.value.as_object().is_some_and(|fields| fields.values().all(Value::is_array)) {
        return Err(Problem::new(document.line, "a rules file has keys such as rules, each with a list"));
    }
    let line_of_entry = |list: &str, index: usize| {
        *document.item_lines.get(list).and_then(|lines| lines.get(index)).unwrap_or(&document.line)
    };

    let habits: Habits = serde_path_to_error::deserialize(&document.value).map_err(|error| {
        let path: Vec<&Segment> = error.path().iter().collect();
        let mut line = document.line;
        if let [Segment::Map { key }, Segment::Seq { index }, ..] = path[..] {
            line = line_of_entry(key, *index);
        }
        if let [.., Segment::Map { key }] = path[..] {
            line = document.line_of(key, line);
        }
        Problem::new(line, excerpt(&error.inner().to_string()))
    })?;

    for (list, entries) in habits.validated() {
        for (index, entry) in entries.into_iter().enumerate() {
            entry.map_err(|message| Problem::new(line_of_entry(list, index), message))?;
        }
    }
    Ok(habits)
}
