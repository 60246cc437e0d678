//! The rules for objects that share an external resource.

use std::sync::Arc;

use kube_unwind_plan::model::rules as planner;

use crate::public::identity::GroupKind;

/// Says, for each kind, which external resource an object stands for, and how to delete the object but keep that
/// resource. The default is the built-in rules.
#[derive(Clone, Debug)]
pub struct Rules {
    inner: planner::Rules,
    all: Arc<[Rule]>,
}

impl Default for Rules {
    fn default() -> Self {
        Self::of(planner::Rules::default())
    }
}

impl Rules {
    fn of(inner: planner::Rules) -> Self {
        let all = inner.all().iter().map(Rule::of).collect();
        Self { inner, all }
    }

    /// Adds the rules in the text of a rules file. They win over the existing rules.
    pub fn extended(&self, text: &str) -> Result<Self, RulesError> {
        match self.inner.extended(text) {
            Ok(extended) => Ok(Self::of(extended)),
            Err(problem) => Err(RulesError { line: problem.line, message: problem.message }),
        }
    }

    /// Every rule. The first one that applies wins.
    pub fn all(&self) -> &[Rule] {
        &self.all
    }

    /// The text of each file that was added.
    pub fn files(&self) -> &[Arc<str>] {
        self.inner.files()
    }

    pub(crate) fn for_planner(&self) -> &planner::Rules {
        &self.inner
    }
}

/// One rule, for some kinds.
#[derive(Clone, Debug)]
pub struct Rule {
    /// API groups. One that starts with `*.` matches every group with that ending.
    pub groups: Vec<String>,
    /// The name of the kind in RBAC, if the rule gives it.
    pub plural: Option<String>,
    inner: planner::Rule,
}

impl Rule {
    fn of(rule: &planner::Rule) -> Self {
        Self { groups: rule.groups.clone(), plural: rule.plural.clone(), inner: rule.clone() }
    }

    /// Whether the rule applies to every object of a kind.
    pub fn covers(&self, kind: &GroupKind) -> bool {
        // The caller may have changed `groups`.
        let mut rule = self.inner.clone();
        rule.groups.clone_from(&self.groups);
        rule.covers(&kind.for_planner())
    }
}

/// What is wrong with a rules file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
#[non_exhaustive]
pub struct RulesError {
    /// Lines are counted from 1.
    pub line: usize,
    /// It is safe to print.
    pub message: String,
}
