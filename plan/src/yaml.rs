//! YAML and JSON streams, read as kubectl reads them: YAML 1.1 scalars, merge keys, and the last of two equal keys.

use std::collections::{HashMap, HashSet};

use granit_parser::{Event, Parser, ScalarStyle, Tag};
use serde_json::{Map, Number, Value};

use crate::packed::unbase64;
use crate::text::{clean, excerpt};

const MAX_DEPTH: usize = 100;
pub const MAX_DOCUMENT_MIB: usize = 32;
const MAX_NODES: usize = 2_000_000;
/// Bytes that anchors and aliases may copy within one document, and within one stream.
const MAX_COPIED: usize = 32 << 20;
const MAX_COPIED_IN_STREAM: usize = 256 << 20;
/// What one node is taken to weigh, beside its text.
const NODE_BYTES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub line: usize,
    pub message: String,
}

impl Problem {
    pub fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }
}

pub struct Document<'t> {
    pub value: Value,
    pub line: usize,
    /// Where the entries of its top-level lists start, by the list's key.
    pub item_lines: HashMap<String, Vec<usize>>,
    pub warnings: Vec<Problem>,
    piece: Piece<'t>,
}

impl Document<'_> {
    /// The first line at or after `from` that mentions some text, or else `from`.
    pub fn line_of(&self, needle: &str, from: usize) -> usize {
        let mut lines = (self.piece.line..).zip(self.piece.text.lines());
        lines.find(|(number, line)| *number >= from && line.contains(needle)).map_or(from, |(number, _)| number)
    }
}

#[derive(Clone, Copy)]
struct Piece<'t> {
    text: &'t str,
    line: usize,
}

/// Decodes a file by its byte order mark, or as UTF-8.
pub fn decode(bytes: Vec<u8>) -> Result<String, Problem> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = bytes.as_chunks::<2>();
        let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>().ok();
        text.filter(|_| odd.is_empty()).ok_or_else(|| Problem::new(1, "the file is not valid UTF-16"))
    };
    let text = match bytes[..] {
        [0xff, 0xfe, ..] | [1..0x80, 0, ..] => utf16(&bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..0x80, ..] => utf16(&bytes, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            Problem::new(
                1 + valid.iter().filter(|byte| **byte == b'\n').count(),
                "the file is not UTF-8 or UTF-16 text",
            )
        })?,
    };
    if let Some(at) = text.find('\0') {
        return Err(Problem::new(1 + text[..at].matches('\n').count(), "the file holds a NUL byte, so it is not text"));
    }
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

/// Cuts at each line that starts with `---` or a byte order mark, which is where files were joined.
fn pieces(text: &str) -> Vec<Piece<'_>> {
    let (mut pieces, mut start, mut start_line, mut offset) = (Vec::new(), 0, 1, 0);
    for (number, line) in (1..).zip(text.split_inclusive('\n')) {
        let unmarked = line.trim_start_matches('\u{feff}');
        let is_directive = unmarked.starts_with("%YAML");
        let rest = if is_directive { "" } else { unmarked.strip_prefix("---").unwrap_or(unmarked) };
        if rest.len() < line.len() {
            pieces.push(Piece { text: &text[start..offset], line: start_line });
            (start, start_line) = (offset + line.len() - rest.len(), number + usize::from(is_directive));
        }
        offset += line.len();
    }
    pieces.push(Piece { text: &text[start..], line: start_line });
    pieces
}

/// Hands over each document that has content, one at a time.
pub fn each_document<'t>(
    text: &'t str,
    mut take: impl FnMut(Document<'t>) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let mut copied = 0;
    for piece in pieces(text) {
        if piece.text.len() > MAX_DOCUMENT_MIB << 20 {
            return Err(Problem::new(piece.line, format!("the document is larger than {MAX_DOCUMENT_MIB} MiB")));
        }
        let documents = match json_stream(piece) {
            Some(documents) => documents,
            None => Builder::read(piece, &mut copied)?,
        };
        documents.into_iter().filter(|document| !document.value.is_null()).try_for_each(&mut take)?;
    }
    Ok(())
}

fn json_stream(piece: Piece<'_>) -> Option<Vec<Document<'_>>> {
    let is_blank = |line: &&str| line.trim().is_empty() || line.starts_with('#');
    let skipped: usize = piece.text.split_inclusive('\n').take_while(is_blank).map(str::len).sum();
    let text = &piece.text[skipped..];
    if !text.trim_start().starts_with('{') || text.matches([',', '[', '{']).count() > MAX_NODES {
        return None;
    }
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let (mut documents, mut counted, mut line) = (Vec::new(), 0, piece.line);
    loop {
        let start = piece.text.len() - text[stream.byte_offset()..].trim_start().len();
        line += piece.text[counted..start].matches('\n').count();
        counted = start;
        let Some(value) = stream.next() else { return Some(documents) };
        let value = value.ok().filter(|value| depth(value) <= MAX_DEPTH)?;
        documents.push(Document { value, line, item_lines: HashMap::new(), warnings: Vec::new(), piece });
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

struct Builder<'t> {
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
    fn read(piece: Piece<'t>, copied_in_stream: &mut usize) -> Result<Vec<Document<'t>>, Problem> {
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
                    format!("the key \"{}\" is repeated; the last value counts", clean(&key)),
                ));
            }
            fields.insert(key, value);
        }
    }
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, &'static str> {
    match tag.map(Tag::suffix) {
        None if matches!(style, ScalarStyle::Plain { .. }) => resolve(text),
        Some("int" | "float" | "bool" | "null") => match resolve(text)? {
            Value::String(_) => Err("the value does not fit its tag"),
            value => Ok(value),
        },
        Some("binary") => {
            let bytes =
                unbase64(text.replace(char::is_whitespace, "")).map_err(|_| "a !!binary value is not base64")?;
            Ok(String::from_utf8_lossy(&bytes).into())
        }
        _ => Ok(text.into()),
    }
}

fn resolve(text: &str) -> Result<Value, &'static str> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => false.into(),
        ".nan" | ".NaN" | ".NAN" | ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" | "-.inf" | "-.Inf"
        | "-.INF" => {
            return Err("infinity and NaN cannot be sent as JSON; quote the value if it is text");
        }
        _ if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => {
            let digits = text.replace('_', "");
            integer(&digits).or_else(|| float(&digits)).map_or_else(|| text.into(), Value::Number)
        }
        _ => text.into(),
    })
}

fn integer(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text).to_ascii_lowercase();
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)].into_iter();
    let mut prefixed = prefixed.filter_map(|(prefix, radix)| Some((unsigned.strip_prefix(prefix)?, radix)));
    let (digits, radix) = prefixed.next().unwrap_or((&unsigned, 10));
    let size = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    if text.starts_with('-') { i64::try_from(-i128::from(size)).ok().map(Into::into) } else { Some(size.into()) }
}

fn float(text: &str) -> Option<Number> {
    let number: f64 =
        text.parse().ok().filter(|_| text.bytes().all(|b| b.is_ascii_digit() || b"+-.eE".contains(&b)))?;
    // Go writes a whole number without a fraction, so `replicas: 1.0` is accepted.
    if number.fract() == 0.0 && number.abs() < 9e18 { Some((number as i64).into()) } else { Number::from_f64(number) }
}
