//! What is known about particular products: the built-in rules, and those from a user's file.

mod file;
mod rule;

use std::sync::{Arc, LazyLock};

use self::file::{File, read_file};
pub(crate) use self::rule::OwnerLabels;
pub(super) use self::rule::{Condition, matches_pattern};
pub use self::rule::{Resolver, Rule};
use crate::k8s::identity::GroupKind;
use crate::k8s::object::Object;
use crate::k8s::readiness::StateField;
use crate::model::habits::Habits;
use crate::util::yaml::Problem;

/// Says, for each kind, which external resource an object stands for, and how to delete the object but keep that
/// resource.
#[derive(Clone, Debug)]
pub struct Rules {
    /// The first rule that applies wins.
    rules: Arc<Vec<Rule>>,
    /// The first one that covers a kind wins.
    state_fields: Arc<Vec<StateField>>,
    habits: Arc<Habits>,
    /// The text of each file that was added.
    files: Vec<Arc<str>>,
}

impl Default for Rules {
    fn default() -> Self {
        static BUILT_IN: LazyLock<Rules> = LazyLock::new(|| {
            let file = read_file(include_str!("../built_in_rules.yaml")).expect("a test reads the built-in rules");
            Rules {
                rules: Arc::new(file.rules),
                state_fields: Arc::new(file.state_fields),
                habits: Arc::new(file.habits),
                files: Vec::new(),
            }
        });
        BUILT_IN.clone()
    }
}

impl Rules {
    /// Adds the rules of a file. They win over the existing rules.
    pub fn extended(&self, text: &str) -> Result<Self, Problem> {
        let File { mut rules, mut state_fields, mut habits } = read_file(text)?;
        habits.extend(&self.habits);
        rules.extend(self.rules.iter().cloned());
        state_fields.extend(self.state_fields.iter().cloned());

        let mut files = self.files.clone();
        files.push(text.into());

        Ok(Self { rules: Arc::new(rules), state_fields: Arc::new(state_fields), habits: Arc::new(habits), files })
    }

    pub fn all(&self) -> &[Rule] {
        &self.rules
    }

    /// The field in which objects of a kind report their readiness, if they do not use conditions.
    pub fn state_field(&self, kind: &GroupKind) -> Option<&StateField> {
        self.state_fields.iter().find(|field| kind.is_custom() && field.covers(kind))
    }

    pub(crate) fn habits(&self) -> &Habits {
        &self.habits
    }

    pub fn files(&self) -> &[Arc<str>] {
        &self.files
    }

    /// The rule for an object. Rules apply only to custom resources.
    pub(crate) fn find(&self, object: &Object) -> Option<&Rule> {
        let rule = self.rules.iter().find(|rule| rule.applies_to(object))?;
        if object.id.kind.is_custom() { Some(rule) } else { None }
    }
}
