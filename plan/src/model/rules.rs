//! What is known about particular products: the built-in rules, and those from a user's file.

use std::sync::{Arc, LazyLock};

use serde_json::Value;
use serde_path_to_error::Segment;

use super::external_kinds::Nature;
use super::product_rules::ProductRules;
use crate::k8s::identity::GroupKind;
use crate::k8s::object::Object;
use crate::k8s::readiness::StateField;
use crate::util::text::excerpt;
use crate::util::yaml::{self, Document, Problem};

pub(crate) use crate::model::external_kinds::OwnerLabels;
pub use crate::model::external_kinds::{Resolver, Rule};

#[derive(Clone, Debug)]
pub struct Rules {
    products: Arc<ProductRules>,
    /// The text of each file that was added.
    files: Vec<Arc<str>>,
}

impl Default for Rules {
    fn default() -> Self {
        static BUILT_IN: LazyLock<Arc<ProductRules>> = LazyLock::new(|| {
            Arc::new(read_file(include_str!("built_in_rules.yaml")).expect("a test reads the built-in rules"))
        });
        Self { products: BUILT_IN.clone(), files: Vec::new() }
    }
}

impl Rules {
    /// Adds the rules of a file. They win over the existing rules.
    pub fn extended(&self, text: &str) -> Result<Self, Problem> {
        let mut products = read_file(text)?;
        products.extend(&self.products);
        let mut files = self.files.clone();
        files.push(text.into());
        Ok(Self { products: Arc::new(products), files })
    }

    #[doc(hidden)]
    pub fn all(&self) -> &[Rule] {
        &self.products.rules
    }

    /// The field in which objects of a kind report their readiness, if they do not use conditions.
    #[doc(hidden)]
    pub fn state_field(&self, kind: &GroupKind) -> Option<&StateField> {
        self.products.readiness.iter().find(|field| kind.is_custom() && field.covers(kind))
    }

    pub(crate) fn products(&self) -> &ProductRules {
        &self.products
    }

    pub fn files(&self) -> &[Arc<str>] {
        &self.files
    }

    /// The rule for an object. Rules apply only to custom resources.
    pub(crate) fn find(&self, object: &Object) -> Option<&Rule> {
        let rule = self.products.rules.iter().find(|rule| rule.applies_to(object))?;
        let is_nothing = self.products.external_kind(object).is_some_and(|kind| kind.what == Nature::Nothing);
        if object.id.kind.is_custom() && !is_nothing { Some(rule) } else { None }
    }
}

fn read_file(text: &str) -> Result<ProductRules, Problem> {
    let mut products = ProductRules::default();
    yaml::each_document(text, |document| {
        products.extend(&read_document(&document)?);
        Ok(())
    })?;
    if products.validated().iter().all(|(_, entries)| entries.is_empty()) {
        return Err(Problem::new(1, "the file has no rules"));
    }
    Ok(products)
}

fn read_document(document: &Document) -> Result<ProductRules, Problem> {
    if !document.value.as_object().is_some_and(|fields| fields.values().all(Value::is_array)) {
        return Err(Problem::new(document.line, "a rules file has keys such as rules, each with a list"));
    }
    let line_of_entry = |list: &str, index: usize| {
        *document.item_lines.get(list).and_then(|lines| lines.get(index)).unwrap_or(&document.line)
    };

    let products: ProductRules = serde_path_to_error::deserialize(&document.value).map_err(|error| {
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

    for (list, entries) in products.validated() {
        for (index, entry) in entries.into_iter().enumerate() {
            entry.map_err(|message| Problem::new(line_of_entry(list, index), message))?;
        }
    }
    Ok(products)
}
