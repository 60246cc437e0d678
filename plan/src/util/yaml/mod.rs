//! YAML and JSON streams, read as kubectl reads them: YAML 1.1 scalars, merge keys, and the last of two equal keys.

mod builder;
mod scalar;

use std::collections::HashMap;

use serde_json::Value;

use self::builder::Builder;

const MAX_DEPTH: usize = 100;
const MAX_DOCUMENT_MIB: usize = 32;
const MAX_NODES: usize = 2_000_000;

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
