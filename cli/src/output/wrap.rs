//! Wraps prose to the width of a terminal. A command is never broken, so that it can be copied.

use console::Term;
use textwrap::core::Word;
use textwrap::{Options, WordSeparator, WordSplitter};

/// Returns the text unchanged if the stream is not a terminal.
pub fn for_stream(text: &str, stream: &Term) -> String {
    match stream.size_checked() {
        Some((_rows, columns)) => to_width(text, columns.into()),
        None => text.to_owned(),
    }
}

pub fn to_width(text: &str, width: usize) -> String {
    let lines: Vec<String> = text.split('\n').map(|line| wrap_line(line, width)).collect();
    lines.join("\n")
}

fn wrap_line(line: &str, width: usize) -> String {
    let content = line.trim_start_matches(' ');
    let indent = &line[..line.len() - content.len()];
    if content.is_empty() || (!indent.is_empty() && content.starts_with("unwind ")) {
        return line.to_owned();
    }

    let hanging_indent = format!("{indent}  ");
    let options = Options::new(width)
        .initial_indent(indent)
        .subsequent_indent(&hanging_indent)
        .break_words(false)
        .word_splitter(WordSplitter::NoHyphenation)
        .word_separator(WordSeparator::Custom(unbreakable_parts));
    textwrap::fill(content, options)
}

/// Splits at spaces, except inside backticks, between a flag and its value, and in a command that ends the line.
fn unbreakable_parts(line: &str) -> Box<dyn Iterator<Item = Word<'_>> + '_> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut end = 0;
    let mut is_quoted = false;
    for word in line.split_inclusive(' ') {
        if !is_quoted && matches!(word, "kubectl " | "helm ") {
            break;
        }
        end += word.len();
        if word.matches('`').count() % 2 == 1 {
            is_quoted = !is_quoted;
        }
        if !is_quoted && !word.starts_with("--") {
            parts.push(Word::from(&line[start..end]));
            start = end;
        }
    }

    if start < line.len() {
        parts.push(Word::from(&line[start..]));
    }
    Box::new(parts.into_iter())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::to_width;

    #[rstest]
    #[case::prose("  one two three four five", "  one two three four\n    five")]
    #[case::a_name_with_hyphens("keep the some-very-long-object-name", "keep the\n  some-very-long-object-name")]
    #[case::a_quoted_command("run `unwind delete app -n shop` now", "run\n  `unwind delete app -n shop`\n  now")]
    #[case::a_flag_and_its_value("to keep, add --keep pvc/data", "to keep, add\n  --keep pvc/data")]
    #[case::our_command("    unwind delete app -n shop", "    unwind delete app -n shop")]
    #[case::a_kubectl_command("    kubectl logs pod/web -n shop", "    kubectl logs pod/web -n shop")]
    fn lines_break_only_between_words_of_prose(#[case] text: &str, #[case] expected: &str) {
        assert_eq!(to_width(text, 20), expected);
    }
}
