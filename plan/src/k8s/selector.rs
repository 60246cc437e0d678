//! A label selector as kubectl's `-l` writes it.

use std::fmt;
use std::str::FromStr;

use crate::k8s::identity::is_dns_subdomain;
use crate::k8s::labels::{Operator, StringMap};
use crate::util::text::excerpt;

const LONGEST_WORD: usize = 63;
const LONGEST_SELECTOR: usize = 8192;

/// It has at least one requirement, so it cannot select everything by being empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Selector {
    text: String,
    requirements: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq)]
struct Requirement {
    key: String,
    operator: Operator,
    values: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("\"{}\" is not a label selector: {problem}", excerpt(.text))]
pub struct BadSelector {
    text: String,
    problem: Problem,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
enum Problem {
    #[error("it is empty, or has an empty part")]
    Empty,
    #[error("it is longer than {LONGEST_SELECTOR} bytes")]
    TooLong,
    #[error("a label's key is not valid")]
    Key,
    #[error("a label's value is not valid")]
    Value,
    #[error("write each part as KEY, !KEY, KEY=VALUE, KEY!=VALUE, KEY in (A,B), KEY notin (A,B), KEY>N or KEY<N")]
    Syntax,
}

impl Selector {
    pub fn matches(&self, labels: &StringMap) -> bool {
        self.requirements
            .iter()
            .all(|each| labels.meets(&each.key, each.operator, each.values.iter().map(String::as_str)))
    }
}

impl FromStr for Selector {
    type Err = BadSelector;

    fn from_str(text: &str) -> Result<Self, BadSelector> {
        let bad = |problem| BadSelector { text: text.into(), problem };
        if text.len() > LONGEST_SELECTOR {
            return Err(bad(Problem::TooLong));
        }
        let requirements: Result<_, _> = parts(text).into_iter().map(|part| requirement(part.trim())).collect();
        Ok(Self { text: text.trim().into(), requirements: requirements.map_err(bad)? })
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Splits at the commas that are outside parentheses.
fn parts(text: &str) -> Vec<&str> {
    let mut is_in_list = false;
    let is_separator = |character: char| {
        match character {
            '(' => is_in_list = true,
            ')' => is_in_list = false,
            _ => {}
        }
        character == ',' && !is_in_list
    };
    text.split(is_separator).collect()
}

fn requirement(text: &str) -> Result<Requirement, Problem> {
    if text.is_empty() {
        return Err(Problem::Empty);
    }
    if let Some(rest) = text.strip_prefix('!') {
        return Ok(Requirement { key: key(rest.trim())?, operator: Operator::DoesNotExist, values: Vec::new() });
    }

    let end = text.find(|character: char| character.is_whitespace() || "=!<>(".contains(character));
    let (name, rest) = text.split_at(end.unwrap_or(text.len()));
    let (key, (operator, values)) = (key(name)?, test(rest.trim())?);
    // A script whose variable is not set would select everything with `env!=`.
    if operator == Operator::NotIn && values.iter().all(String::is_empty) {
        return Err(Problem::Empty);
    }
    Ok(Requirement { key, operator, values })
}

fn test(text: &str) -> Result<(Operator, Vec<String>), Problem> {
    let bound = |text| value(text)?.parse().or(Err(Problem::Value));
    let signs = ["==", "=", "!=", ">", "<", "notin", "in", ""];
    let found = signs.into_iter().find_map(|sign| Some((sign, text.strip_prefix(sign)?)));
    Ok(match found {
        Some(("", "")) => (Operator::Exists, Vec::new()),
        Some(("==" | "=", rest)) => (Operator::In, vec![value(rest)?]),
        Some(("!=", rest)) => (Operator::NotIn, vec![value(rest)?]),
        Some((">", rest)) => (Operator::GreaterThan(bound(rest)?), Vec::new()),
        Some(("<", rest)) => (Operator::LessThan(bound(rest)?), Vec::new()),
        Some(("notin", rest)) => (Operator::NotIn, values(rest)?),
        Some(("in", rest)) => (Operator::In, values(rest)?),
        _ => return Err(Problem::Syntax),
    })
}

fn values(text: &str) -> Result<Vec<String>, Problem> {
    let list = text.trim().strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).ok_or(Problem::Syntax)?;
    if list.trim().is_empty() {
        return Err(Problem::Empty);
    }
    list.split(',').map(value).collect()
}

fn key(text: &str) -> Result<String, Problem> {
    let is_valid = match text.split_once('/') {
        Some((prefix, name)) => is_dns_subdomain(prefix) && is_word(name),
        None => is_word(text),
    };
    if is_valid { Ok(text.into()) } else { Err(Problem::Key) }
}

fn value(text: &str) -> Result<String, Problem> {
    let text = text.trim();
    if text.is_empty() || is_word(text) { Ok(text.into()) } else { Err(Problem::Value) }
}

fn is_word(text: &str) -> bool {
    let is_alphanumeric = |character: char| character.is_ascii_alphanumeric();
    let has_valid_ends = text.starts_with(is_alphanumeric) && text.ends_with(is_alphanumeric);
    has_valid_ends && text.len() <= LONGEST_WORD && text.chars().all(|c| is_alphanumeric(c) || "-_.".contains(c))
}
