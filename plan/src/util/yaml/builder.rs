//! Builds values from a YAML parser's events, within limits on nesting and on what aliases may copy.

use std::collections::{HashMap, HashSet};
use std::mem;

use granit_parser::{Event, Parser, ScalarStyle, StrInput};
use serde_json::{Map, Value};

use super::document::{Document, Problem, Section};
use super::scalar::scalar;
use crate::util::budget::{Budget, LIST_BYTES, MAP_BYTES, VALUE_BYTES};
use crate::util::nesting::depth;
use crate::util::text::{excerpt, printable};

/// Nested aliases let a small file expand to a huge value, so the bytes that anchors and aliases copy are limited.
const MAX_COPIED_IN_DOCUMENT: usize = 32 << 20;
const MAX_COPIED_IN_STREAM: usize = 256 << 20;
pub const MAX_NODES: usize = 2_000_000;
/// The parser's anchor id for a node that has no anchor.
const NO_ANCHOR: usize = 0;

pub struct Builder<'t> {
    parser: Parser<'t, StrInput<'t>>,
    section: Section<'t>,
    /// The line of the latest event.
    line: usize,
    anchors: HashMap<usize, Anchor>,
    max_depth: usize,
    node_count: usize,
    budget: Budget,
    /// The estimated size of everything that was built so far.
    built_bytes: usize,
    /// The estimated size of the copies that were made for anchors and aliases.
    copied_bytes: usize,
    /// The top-level key whose value is being built.
    top_key: String,
    item_lines: HashMap<String, Vec<usize>>,
    warnings: Vec<Problem>,
}

/// A value that aliases can refer to.
struct Anchor {
    value: Value,
    bytes: usize,
}

impl<'t> Builder<'t> {
    /// Reads the documents of one section, and adds the bytes that it copied to `copied_in_stream`.
    pub(super) fn read(
        section: Section<'t>,
        max_depth: usize,
        copied_in_stream: &mut usize,
    ) -> Result<Vec<Document<'t>>, Problem> {
        let mut builder = Self::new(section, max_depth);
        let mut documents = Vec::new();
        loop {
            match builder.next_event()? {
                Event::StreamEnd { .. } => break,
                Event::StreamStart { .. } | Event::DocumentStart { .. } | Event::DocumentEnd { .. } => {}
                event => documents.push(builder.document(event)?),
            }
        }

        *copied_in_stream += builder.copied_bytes;
        if *copied_in_stream > MAX_COPIED_IN_STREAM {
            return Err(builder.too_much_copied(MAX_COPIED_IN_STREAM));
        }
        Ok(documents)
    }

    fn new(section: Section<'t>, max_depth: usize) -> Self {
        Self {
            parser: Parser::new_from_str(section.text),
            section,
            line: section.first_line,
            anchors: HashMap::new(),
            max_depth,
            node_count: 0,
            budget: Budget::for_document(),
            built_bytes: 0,
            copied_bytes: 0,
            top_key: String::new(),
            item_lines: HashMap::new(),
            warnings: Vec::new(),
        }
    }

    fn next_event(&mut self) -> Result<Event<'t>, Problem> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                self.line = self.line_in_stream(span.start.line());
                Ok(event)
            }
            Some(Err(error)) => Err(self.syntax_problem(self.line_in_stream(error.marker().line()), &error.info())),
            None => Err(self.problem("the document ends early")),
        }
    }

    fn line_in_stream(&self, line_in_section: usize) -> usize {
        self.section.first_line + line_in_section.saturating_sub(1)
    }

    fn document(&mut self, event: Event<'t>) -> Result<Document<'t>, Problem> {
        let line = self.line;
        let value = self.node(event, 0)?;

        Ok(Document {
            value,
            line,
            item_lines: mem::take(&mut self.item_lines),
            warnings: mem::take(&mut self.warnings),
            section: self.section,
        })
    }

    /// Builds the value that starts with `event`. `level` is the number of lists and maps around it.
    fn node(&mut self, event: Event<'t>, level: usize) -> Result<Value, Problem> {
        self.node_count += 1;
        if self.node_count > MAX_NODES {
            return Err(self.problem(format!("the document has more than {MAX_NODES} values")));
        }

        let bytes = match event {
            Event::MappingStart { .. } => MAP_BYTES,
            Event::SequenceStart { .. } => LIST_BYTES,
            _ => VALUE_BYTES,
        };
        self.budget.spend(bytes).map_err(|over| self.problem(over.to_string()))?;

        let bytes_before = self.built_bytes;
        self.built_bytes += VALUE_BYTES;

        let (value, anchor_id) = match event {
            Event::Scalar { value: text, style, anchor_id, tag, .. } => {
                self.built_bytes += text.len();
                let value = scalar(&text, style, tag.as_deref()).map_err(|message| self.problem(message))?;
                (value, anchor_id)
            }
            Event::Alias { anchor_id, .. } => return self.alias(anchor_id, level),
            _ if level >= self.max_depth => return Err(self.too_deep()),
            Event::SequenceStart { anchor_id, .. } => (self.sequence(level)?, anchor_id),
            Event::MappingStart { anchor_id, .. } => (self.mapping(level)?, anchor_id),
            _ => return Err(self.problem("invalid YAML")),
        };

        if anchor_id != NO_ANCHOR {
            let bytes = self.built_bytes - bytes_before;
            self.count_copy(bytes)?;
            self.anchors.insert(anchor_id, Anchor { value: value.clone(), bytes });
        }
        Ok(value)
    }

    fn alias(&mut self, anchor_id: usize, level: usize) -> Result<Value, Problem> {
        // The parser rejects unknown anchors, so a missing one is an anchor whose value is still being built.
        let Some(anchor) = self.anchors.get(&anchor_id) else {
            return Err(self.problem("an alias refers to itself"));
        };

        let bytes = anchor.bytes;
        self.count_copy(bytes)?;
        self.built_bytes += bytes;

        let value = &self.anchors[&anchor_id].value;
        if level + depth(value) > self.max_depth {
            return Err(self.too_deep());
        }
        Ok(value.clone())
    }

    /// Call this before making a copy, so that a copy over the limit is never made.
    fn count_copy(&mut self, bytes: usize) -> Result<(), Problem> {
        self.copied_bytes += bytes;
        if self.copied_bytes > MAX_COPIED_IN_DOCUMENT {
            return Err(self.too_much_copied(MAX_COPIED_IN_DOCUMENT));
        }
        Ok(())
    }

    fn sequence(&mut self, level: usize) -> Result<Value, Problem> {
        let mut items = Vec::new();
        loop {
            let event = self.next_event()?;
            if matches!(event, Event::SequenceEnd { .. }) {
                return Ok(Value::Array(items));
            }

            if level == 1 {
                self.item_lines.entry(self.top_key.clone()).or_default().push(self.line);
            }
            items.push(self.node(event, level + 1)?);
        }
    }

    fn mapping(&mut self, level: usize) -> Result<Value, Problem> {
        let mut fields = Map::new();
        // A key that came from a merge may be set once more without being a repeat.
        let mut merged_keys = HashSet::new();
        let mut repeated_header_keys = 0;

        loop {
            let key_event = self.next_event()?;
            if matches!(key_event, Event::MappingEnd { .. }) {
                return Ok(Value::Object(fields));
            }

            let line = self.line;
            let is_merge = is_merge_key(&key_event);
            let key = self.key(key_event, level + 1)?;
            if level == 0 {
                self.top_key.clone_from(&key);
            }

            let value_event = self.next_event()?;
            let value = self.node(value_event, level + 1)?;

            if is_merge {
                let merged = fields_to_merge(value, line)?;
                merged_keys.extend(merged.keys().cloned());
                fields.extend(merged);
                continue;
            }

            if fields.contains_key(&key) && !merged_keys.remove(&key) {
                if level == 0 && matches!(key.as_str(), "kind" | "metadata") {
                    repeated_header_keys += 1;
                }
                if repeated_header_keys == 2 {
                    // kubectl would silently drop the first object, and a prune would then delete it.
                    return Err(Problem::new(line, "two objects run together here; put a line with --- between them"));
                }

                let message = format!("the key \"{}\" is repeated; the last value counts", printable(&key));
                self.warnings.push(Problem::new(line, message));
            }
            fields.insert(key, value);
        }
    }

    fn key(&mut self, event: Event<'t>, level: usize) -> Result<String, Problem> {
        let line = self.line;
        match self.node(event, level)? {
            Value::String(key) => Ok(key),
            key @ (Value::Bool(_) | Value::Number(_)) => Ok(key.to_string()),
            _ => Err(self.syntax_problem(line, "a key must be a string, a number or a boolean")),
        }
    }

    fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::new(self.line, message)
    }

    fn too_deep(&self) -> Problem {
        self.problem(format!("the document nests deeper than {} levels", self.max_depth))
    }

    fn too_much_copied(&self, limit: usize) -> Problem {
        self.problem(format!("aliases expand to more than {} MiB", limit >> 20))
    }

    /// A syntax error at or after a `{{` usually comes from an unrendered template, so that is reported instead.
    fn syntax_problem(&self, error_line: usize, message: &str) -> Problem {
        for (number, line) in self.section.numbered_lines() {
            if number > error_line {
                break;
            }
            if has_template_action(line) {
                let advice = "this looks like an unrendered template; render it first, as with `helm template`";
                return Problem::new(number, advice);
            }
        }
        Problem::new(error_line, format!("invalid YAML: {}", excerpt(message)))
    }
}

fn has_template_action(line: &str) -> bool {
    line.trim_start().starts_with("{{") || line.contains(": {{") || line.contains("- {{")
}

/// Whether the event is an unquoted `<<`.
fn is_merge_key(event: &Event<'_>) -> bool {
    matches!(event, Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. } if value == "<<")
}

/// The fields that a merge key adds. Its value is a mapping, or a list of mappings in which the earlier ones win.
fn fields_to_merge(value: Value, line: usize) -> Result<Map<String, Value>, Problem> {
    let sources = match value {
        Value::Array(sources) => sources,
        source => vec![source],
    };

    let mut fields = Map::new();
    for source in sources.into_iter().rev() {
        let Value::Object(source_fields) = source else {
            return Err(Problem::new(line, "<< merges only mappings"));
        };
        fields.extend(source_fields);
    }
    Ok(fields)
}
