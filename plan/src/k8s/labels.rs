//! Labels, annotations and label selectors.

use serde_json::Value;

use crate::util::json::Lookup;

/// The labels or annotations of an object. Every object in the cluster has these, so they are a list to save memory.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StringMap(Box<[(Box<str>, Box<str>)]>);

impl StringMap {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(known, _)| *known == key).map(|(_, value)| value)
    }

    /// Whether the key is present with exactly this value.
    pub fn has(&self, key: &str, value: &str) -> bool {
        self.get(key) == Some(value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }

    /// Whether these labels match a selector of the form `key=value,key`. A key alone only has to be present.
    pub fn match_query(&self, query: &str) -> bool {
        !self.0.is_empty()
            && query.split(',').all(|term| match term.split_once('=') {
                Some((key, value)) => self.meets(key, Operator::In, [value]),
                None => self.meets(term, Operator::Exists, []),
            })
    }

    /// Whether these labels match a `LabelSelector`. An empty selector matches everything.
    pub fn match_selector(&self, selector: &Value) -> bool {
        selector.pairs("/matchLabels").all(|(key, value)| self.has(key, value))
            && selector.items("/matchExpressions").iter().all(|expression| self.match_expression(expression))
    }

    fn match_expression(&self, expression: &Value) -> bool {
        let operator = match expression.str("/operator") {
            "In" => Operator::In,
            "NotIn" => Operator::NotIn,
            "Exists" => Operator::Exists,
            _ => Operator::DoesNotExist,
        };
        self.meets(expression.str("/key"), operator, expression.texts("/values"))
    }

    /// Whether these labels meet one requirement of a selector, in whichever way it was written.
    pub(super) fn meets<'v>(&self, key: &str, operator: Operator, values: impl IntoIterator<Item = &'v str>) -> bool {
        let value = self.get(key);
        let is_listed = values.into_iter().any(|listed| Some(listed) == value);
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match operator {
            Operator::In => is_listed,
            Operator::NotIn => !is_listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::GreaterThan(bound) => number().is_some_and(|number| number > bound),
            Operator::LessThan(bound) => number().is_some_and(|number| number < bound),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operator {
    Exists,
    DoesNotExist,
    In,
    NotIn,
    GreaterThan(i64),
    LessThan(i64),
}

impl<K: Into<Box<str>>, V: Into<Box<str>>> FromIterator<(K, V)> for StringMap {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}

/// Whether a value from the cluster can be put in a selector without changing its meaning.
pub fn is_label_text(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
}
