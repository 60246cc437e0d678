//! The text of a file, its documents, and the problems on its lines.

use std::collections::HashMap;

use serde_json::Value;

/// An error or a warning about one line of a file. Lines are counted from 1.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct Problem {
    pub line: usize,
    pub message: String,
}

impl Problem {
    pub fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }
}

/// One document of a stream.
pub struct Document<'t> {
    pub value: Value,
    /// The line on which the value starts.
    pub line: usize,
    /// The line of each item of the top-level lists, by the list's key. It is empty for a JSON document.
    pub item_lines: HashMap<String, Vec<usize>>,
    pub warnings: Vec<Problem>,
    pub(super) section: Section<'t>,
}

impl Document<'_> {
    /// The first line at or after `from` that contains `needle`. Returns `from` if there is none.
    pub fn line_of(&self, needle: &str, from: usize) -> usize {
        for (number, line) in self.section.numbered_lines() {
            if number >= from && line.contains(needle) {
                return number;
            }
        }
        from
    }
}

/// The text between two document separators.
#[derive(Clone, Copy)]
pub struct Section<'t> {
    pub text: &'t str,
    pub first_line: usize,
}

impl<'t> Section<'t> {
    /// Each line, with its number in the whole stream.
    pub fn numbered_lines(self) -> impl Iterator<Item = (usize, &'t str)> {
        (self.first_line..).zip(self.text.lines())
    }
}

pub(super) const BYTE_ORDER_MARK: char = '\u{feff}';

/// Decodes a file as UTF-16 or UTF-8, and makes every line end with `\n`.
pub fn decode(bytes: Vec<u8>) -> Result<String, Problem> {
    // UTF-16 starts with a byte order mark, or with an ASCII character whose other byte is zero.
    let mut text = match bytes[..] {
        [0xff, 0xfe, ..] | [1..0x80, 0, ..] => decode_utf16(&bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..0x80, ..] => decode_utf16(&bytes, u16::from_be_bytes)?,
        _ => decode_utf8(bytes)?,
    };

    if text.starts_with(BYTE_ORDER_MARK) {
        text.remove(0);
    }
    if let Some(offset) = text.find('\0') {
        return Err(Problem::new(line_at(text.as_bytes(), offset), "the file holds a NUL byte, so it is not text"));
    }

    if text.contains('\r') {
        return Ok(text.replace("\r\n", "\n").replace('\r', "\n"));
    }
    Ok(text)
}

fn decode_utf16(bytes: &[u8], code_unit: fn([u8; 2]) -> u16) -> Result<String, Problem> {
    let (pairs, odd_byte) = bytes.as_chunks::<2>();
    let code_units = pairs.iter().copied().map(code_unit);

    match char::decode_utf16(code_units).collect() {
        Ok(text) if odd_byte.is_empty() => Ok(text),
        _ => Err(Problem::new(1, "the file is not valid UTF-16")),
    }
}

fn decode_utf8(bytes: Vec<u8>) -> Result<String, Problem> {
    String::from_utf8(bytes).map_err(|error| {
        let line = line_at(error.as_bytes(), error.utf8_error().valid_up_to());
        Problem::new(line, "the file is not UTF-8 or UTF-16 text")
    })
}

/// The number of the line that contains the byte at `offset`.
fn line_at(bytes: &[u8], offset: usize) -> usize {
    1 + bytes[..offset].iter().filter(|byte| **byte == b'\n').count()
}
