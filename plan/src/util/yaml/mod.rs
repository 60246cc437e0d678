//! YAML and JSON streams, read as kubectl reads them: with YAML 1.1 scalars and merge keys, and with the last value of
//! a repeated key.

mod builder;
mod document;
mod scalar;

use std::collections::HashMap;

use serde_json::Value;

use self::builder::{Builder, MAX_NODES};
use self::document::{BYTE_ORDER_MARK, Section};
use crate::util::budget::Budget;
use crate::util::nesting::depth;

pub use self::document::{Document, Problem, decode};

const MAX_DEPTH: usize = 100;
const MAX_DOCUMENT_MIB: usize = 32;

/// Calls `visit` for each document that has content. Sections are parsed one at a time, to save memory.
pub fn each_document<'t>(text: &'t str, visit: impl FnMut(Document<'t>) -> Result<(), Problem>) -> Result<(), Problem> {
    each_document_to_depth(text, MAX_DEPTH, visit)
}

/// The same with another limit on nesting, which must be small enough for a thread's stack.
pub fn each_document_to_depth<'t>(
    text: &'t str,
    max_depth: usize,
    mut visit: impl FnMut(Document<'t>) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let mut copied_bytes = 0;
    for section in split_into_sections(text) {
        if section.text.trim_start_matches([' ', '\n']).is_empty() {
            continue;
        }
        if section.text.len() > MAX_DOCUMENT_MIB << 20 {
            let message = format!("the document is larger than {MAX_DOCUMENT_MIB} MiB");
            return Err(Problem::new(section.first_line, message));
        }

        let documents = match read_json_stream(section, max_depth) {
            Some(documents) => documents,
            None => Builder::read(section, max_depth, &mut copied_bytes)
                .map_err(|problem| name_no_break_space(section, problem))?,
        };
        for document in documents {
            if !document.value.is_null() {
                visit(document)?;
            }
        }
    }
    Ok(())
}

/// It looks like a space, and comes with text that is copied from a web page.
fn name_no_break_space(section: Section, problem: Problem) -> Problem {
    let mut near = section.numbered_lines().filter(|(number, _)| number.abs_diff(problem.line) <= 1);
    match near.find(|(_, line)| line.contains(":\u{a0}") || line.trim_start_matches([' ', '-']).starts_with('\u{a0}')) {
        Some((number, _)) => {
            Problem::new(number, "it has a no-break space (U+00A0), which YAML does not take for a space")
        }
        None => problem,
    }
}

/// Splits at each line that starts with `---`, a `%YAML` directive or a byte order mark. A byte order mark in the
/// middle of a stream shows where two files were joined.
fn split_into_sections(text: &str) -> impl Iterator<Item = Section<'_>> {
    let mut lines = (1..).zip(text.split_inclusive('\n'));
    let mut rest = Some(Section { text, first_line: 1 });
    let mut line_end = 0;

    std::iter::from_fn(move || {
        let section = rest.take()?;
        let section_start = text.len() - section.text.len();
        for (number, line) in lines.by_ref() {
            let line_start = line_end;
            line_end += line.len();
            let unmarked = line.trim_start_matches(BYTE_ORDER_MARK);
            let is_directive = unmarked.starts_with("%YAML");

            // A directive is dropped whole. Text that follows any other separator belongs to the next section.
            let content = if is_directive { "" } else { unmarked.strip_prefix("---").unwrap_or(unmarked) };
            let has_separator = content.len() < line.len();
            if has_separator {
                let first_line = if is_directive { number + 1 } else { number };
                rest = Some(Section { text: &text[line_end - content.len()..], first_line });
                return Some(Section { text: &text[section_start..line_start], ..section });
            }
        }
        Some(section)
    })
}

/// Reads JSON values that follow each other with no separator. Returns `None` if the section is not JSON or may be over
/// a limit. The YAML parser then reads it, and reports any problem.
fn read_json_stream(section: Section<'_>, max_depth: usize) -> Option<Vec<Document<'_>>> {
    let json = skip_leading_comments(section.text);
    if !json.trim_start().starts_with('{') {
        return None;
    }

    // Each nested value follows one of these characters, so this bounds the number of values before parsing.
    if json.matches([',', '[', '{']).count() > MAX_NODES || Budget::for_document().admit(json.as_bytes()).is_err() {
        return None;
    }

    let mut stream = serde_json::Deserializer::from_str(json).into_iter::<Value>();
    let mut documents = Vec::new();
    let mut line = section.first_line;
    let mut previous_start = 0;
    loop {
        let unread = json[stream.byte_offset()..].trim_start();
        let start = section.text.len() - unread.len();
        line += section.text[previous_start..start].matches('\n').count();
        previous_start = start;

        let Some(parsed) = stream.next() else {
            return Some(documents);
        };
        let value = parsed.ok()?;
        if depth(&value) > max_depth {
            return None;
        }
        documents.push(Document { value, line, item_lines: HashMap::new(), warnings: Vec::new(), section });
    }
}

/// The text from the first line that is neither blank nor a comment.
fn skip_leading_comments(text: &str) -> &str {
    let mut skipped = 0;
    for line in text.split_inclusive('\n') {
        if !line.trim().is_empty() && !line.starts_with('#') {
            break;
        }
        skipped += line.len();
    }
    &text[skipped..]
}
