//! Text in sections, which is laid out for a terminal or as Markdown.

use textwrap::{Options, WordSeparator, WordSplitter};

/// The width that is used if the terminal's is not known, and the most that is used if it is.
pub const USUAL_WIDTH: usize = 100;
const NARROWEST: usize = 40;
const NO_BREAK_SPACE: char = '\u{a0}';

/// Every string is one line of printable text.
#[derive(Default)]
pub struct Page {
    pub title: String,
    pub subtitle: String,
    /// They are numbered.
    pub steps: Vec<Section>,
    pub sections: Vec<Section>,
    pub conclusion: String,
}

pub struct Section {
    pub heading: String,
    pub lines: Vec<String>,
}

impl Page {
    /// A section with no lines is left out.
    pub fn add_section(&mut self, heading: &str, lines: Vec<String>) {
        if !lines.is_empty() {
            self.sections.push(Section { heading: heading.to_owned(), lines });
        }
    }

    pub fn to_text(&self, width: usize) -> String {
        let width = width.clamp(NARROWEST, USUAL_WIDTH);
        let mut lines = vec![wrap(&self.title, 0, width), wrap(&self.subtitle, 0, width)];

        if !self.steps.is_empty() {
            lines.push(String::new());
        }
        for (index, step) in self.steps.iter().enumerate() {
            lines.push(wrap(&format!("{}. {}", index + 1, step.heading), 0, width));
            lines.extend(step.lines.iter().map(|line| wrap(line, 5, width)));
        }
        for section in &self.sections {
            lines.push(String::new());
            lines.push(wrap(&section.heading, 0, width));
            lines.extend(section.lines.iter().map(|line| wrap(line, 2, width)));
        }

        lines.push(String::new());
        lines.push(wrap(&self.conclusion, 0, width));
        lines.join("\n")
    }

    pub fn to_markdown(&self) -> String {
        let mut blocks = vec![format!("### {}", inert(&self.title)), inert(&self.subtitle)];

        let mut list = Vec::new();
        for (index, step) in self.steps.iter().enumerate() {
            let marker = format!("{}. ", index + 1);
            list.push(format!("{marker}{}", inert(&step.heading)));
            list.extend(step.lines.iter().map(|line| format!("{}- {}", " ".repeat(marker.len()), inert(line))));
        }
        if !list.is_empty() {
            blocks.push(list.join("\n"));
        }
        for section in &self.sections {
            blocks.push(format!("#### {}", inert(&section.heading)));
            blocks.push(section.lines.iter().map(|line| format!("- {}", inert(line))).collect::<Vec<_>>().join("\n"));
        }

        blocks.push(format!("**{}**", inert(&self.conclusion)));
        blocks.join("\n\n")
    }
}

/// A name is never broken, nor a flag parted from its value, so that they can be copied and searched for.
pub(super) fn wrap(text: &str, indent: usize, width: usize) -> String {
    let mut glued = String::new();
    for word in text.split(' ') {
        glued.push_str(word);
        glued.push(if word.starts_with("--") { NO_BREAK_SPACE } else { ' ' });
    }

    let first = " ".repeat(indent);
    let rest = " ".repeat(indent + 3);
    let options = Options::new(width)
        .initial_indent(&first)
        .subsequent_indent(&rest)
        .break_words(false)
        .word_separator(WordSeparator::AsciiSpace)
        .word_splitter(WordSplitter::NoHyphenation);
    textwrap::fill(glued.trim_end(), options).replace(NO_BREAK_SPACE, " ")
}

/// A word that could be markup, a link or a mention becomes a code span, in which nothing has a meaning.
pub(super) fn inert(line: &str) -> String {
    let mut words = Vec::new();
    for word in line.split(' ') {
        let has_plain_characters = word.chars().all(|c| c.is_alphanumeric() || "-./,:;()'=".contains(c));
        if has_plain_characters && !word.contains("://") && !word.contains("www.") {
            words.push(word.to_owned());
            continue;
        }
        let longest_run = word.split(|c| c != '`').map(str::len).max().unwrap_or(0);
        let fence = "`".repeat(longest_run + 1);
        let padding = if longest_run > 0 { " " } else { "" };
        words.push(format!("{fence}{padding}{word}{padding}{fence}"));
    }
    words.join(" ")
}
