//! Builds values from a YAML parser's events, within limits on nesting and on what aliases may copy.

use std::collections::{HashMap, HashSet};

use granit_parser::{Event, Parser, ScalarStyle};
use serde_json::{Map, Value};

use super::scalar::scalar;
use super::{Document, MAX_DEPTH, MAX_NODES, Piece, Problem, depth};
use crate::util::text::{excerpt, printable};

/// Bytes that anchors and aliases may copy within one document, and within one stream.
const MAX_COPIED: usize = 32 << 20;
const MAX_COPIED_IN_STREAM: usize = 256 << 20;
/// What one node is taken to weigh, beside its text.
const NODE_BYTES: usize = 64;

pub struct Builder<'t> {
    parser: Parser<'t, granit_parser::StrInput<'t>>,
    piece: Piece<'t>,
    line: usize,
    anchors: HashMap<usize, (Value, usize)>,
    nodes: usize,
    weight: usize,
    copied: usize,
    top_key: String,
    item_lines: HashMap<String, Vec<usize>>,
    warnings: Vec<Problem>,
}

impl<'t> Builder<'t> {
    pub(super) fn read(piece: Piece<'t>, copied_in_stream: &mut usize) -> Result<Vec<Document<'t>>, Problem> {
        let mut builder = Self {
            parser: Parser::new_from_str(piece.text),
            piece,
            line: piece.line,
            anchors: HashMap::new(),
            nodes: 0,
            weight: 0,
            copied: 0,
            top_key: String::new(),
            item_lines: HashMap::new(),
            warnings: Vec::new(),
        };
        let mut documents = Vec::new();
        loop {
            match builder.next()? {
                Event::StreamEnd { .. } => break,
                Event::StreamStart { .. } | Event::DocumentStart { .. } | Event::DocumentEnd { .. } => {}
                event => {
                    let line = builder.line;
                    let value = builder.node(event, 0)?;
                    let (item_lines, warnings) =
                        (std::mem::take(&mut builder.item_lines), std::mem::take(&mut builder.warnings));
                    documents.push(Document { value, line, item_lines, warnings, piece });
                }
            }
        }
        *copied_in_stream += builder.copied;
        if *copied_in_stream > MAX_COPIED_IN_STREAM {
            return Err(builder.problem(format!("aliases expand to more than {} MiB", MAX_COPIED_IN_STREAM >> 20)));
        }
        Ok(documents)
    }

    fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::new(self.line, message)
    }

    /// An unrendered template is the usual cause of a syntax error near `{{`.
    fn syntax_problem(&self, line: usize, message: &str) -> Problem {
        let is_action =
            |text: &str| text.trim_start().starts_with("{{") || text.contains(": {{") || text.contains("- {{");
        match (self.piece.line..=line).zip(self.piece.text.lines()).find(|(_, text)| is_action(text)) {
            Some((line, _)) => {
                Problem::new(line, "this looks like an unrendered template; render it first, as with `helm template`")
            }
            None => Problem::new(line, format!("invalid YAML: {}", excerpt(message))),
        }
    }

    fn next(&mut self) -> Result<Event<'t>, Problem> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                self.line = self.piece.line + span.start.line().saturating_sub(1);
                Ok(event)
            }
            Some(Err(error)) => {
                Err(self.syntax_problem(self.piece.line + error.marker().line().saturating_sub(1), &error.info()))
            }
            None => Err(self.problem("the document ends early")),
        }
    }

    fn copy(&mut self, weight: usize) -> Result<(), Problem> {
        self.copied += weight;
        if self.copied > MAX_COPIED {
            return Err(self.problem(format!("aliases expand to more than {} MiB", MAX_COPIED >> 20)));
        }
        Ok(())
    }

    fn node(&mut self, event: Event<'t>, level: usize) -> Result<Value, Problem> {
        let too_deep = |builder: &Self| builder.problem(format!("the document nests deeper than {MAX_DEPTH} levels"));
        self.nodes += 1;
        if self.nodes > MAX_NODES {
            return Err(self.problem(format!("the document has more than {MAX_NODES} values")));
        }
        let weight_before = self.weight;
        self.weight += NODE_BYTES;
        let (value, anchor) = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                self.weight += value.len();
                (scalar(&value, style, tag.as_deref()).map_err(|message| self.problem(message))?, anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let weight = self.anchors.get(&anchor_id).ok_or_else(|| self.problem("an alias refers to itself"))?.1;
                self.copy(weight)?;
                self.weight += weight;
                let value = self.anchors[&anchor_id].0.clone();
                if level + depth(&value) > MAX_DEPTH {
                    return Err(too_deep(self));
                }
                (value, 0)
            }
            _ if level >= MAX_DEPTH => return Err(too_deep(self)),
            Event::SequenceStart { anchor_id, .. } => (self.sequence(level)?, anchor_id),
            Event::MappingStart { anchor_id, .. } => (self.mapping(level)?, anchor_id),
            _ => return Err(self.problem("invalid YAML")),
        };
        if anchor != 0 {
            self.copy(self.weight - weight_before)?;
            self.anchors.insert(anchor, (value.clone(), self.weight - weight_before));
        }
        Ok(value)
    }

    fn sequence(&mut self, level: usize) -> Result<Value, Problem> {
        let mut items = Vec::new();
        loop {
            let event = self.next()?;
            if matches!(event, Event::SequenceEnd { .. }) {
                return Ok(items.into());
            }
            if level == 1 {
                self.item_lines.entry(self.top_key.clone()).or_default().push(self.line);
            }
            items.push(self.node(event, level + 1)?);
        }
    }

    fn mapping(&mut self, level: usize) -> Result<Value, Problem> {
        let (mut fields, mut merged, mut repeated_head) = (Map::new(), HashSet::new(), 0);
        loop {
            let event = self.next()?;
            let line = self.line;
            let is_merge = match &event {
                Event::MappingEnd { .. } => return Ok(fields.into()),
                Event::Scalar { value, style, .. } => value == "<<" && matches!(style, ScalarStyle::Plain { .. }),
                _ => false,
            };
            let key = match self.node(event, level + 1)? {
                Value::String(key) => key,
                key @ (Value::Bool(_) | Value::Number(_)) => key.to_string(),
                _ => return Err(self.syntax_problem(line, "a key must be a string, a number or a boolean")),
            };
            if level == 0 {
                self.top_key.clone_from(&key);
            }
            let event = self.next()?;
            let value = self.node(event, level + 1)?;
            if is_merge {
                let sources = if let Value::Array(sources) = value { sources } else { vec![value] };
                for source in sources.into_iter().rev() {
                    let Value::Object(source) = source else {
                        return Err(Problem::new(line, "<< merges only mappings"));
                    };
                    merged.extend(source.keys().cloned());
                    fields.extend(source);
                }
                continue;
            }
            if fields.contains_key(&key) && !merged.remove(&key) {
                repeated_head += usize::from(level == 0 && matches!(&*key, "kind" | "metadata"));
                if repeated_head == 2 {
                    // kubectl would drop the first object without a word, and a prune would then delete it.
                    return Err(Problem::new(line, "two objects run together here; put a line with --- between them"));
                }
                self.warnings.push(Problem::new(
                    line,
                    format!("the key \"{}\" is repeated; the last value counts", printable(&key)),
                ));
            }
            fields.insert(key, value);
        }
    }
}
