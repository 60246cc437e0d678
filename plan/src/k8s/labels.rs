//! Labels, annotations and label selectors.

use serde_json::Value;

use crate::util::json::Lookup;

/// A small string map, kept as a list because there is one for every object in the cluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StringMap(Box<[(Box<str>, Box<str>)]>);

impl StringMap {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(known, _)| *known == key).map(|(_, value)| value)
    }

    pub fn has(&self, key: &str, value: &str) -> bool {
        self.get(key) == Some(value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }

    /// Matches a selector of the form `key=value,key`.
    pub fn match_query(&self, query: &str) -> bool {
        query.split(',').all(|term| match term.split_once('=') {
            Some((key, value)) => self.has(key, value),
            None => self.get(term).is_some(),
        })
    }

    /// Matches a `LabelSelector`. An empty one matches everything.
    pub fn match_selector(&self, selector: &Value) -> bool {
        let holds = |term: &Value| {
            let value = self.get(term.str("/key"));
            let listed = term.texts("/values").any(|listed| Some(listed) == value);
            match term.str("/operator") {
                "In" => listed,
                "NotIn" => !listed,
                "Exists" => value.is_some(),
                _ => value.is_none(),
            }
        };
        selector.pairs("/matchLabels").all(|(key, value)| self.has(key, value))
            && selector.items("/matchExpressions").iter().all(holds)
    }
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
