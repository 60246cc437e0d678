//! Asks the user a question on the terminal.

use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal, Write};

pub struct Terminal(Box<dyn BufRead>);

impl Terminal {
    /// Returns `None` if nobody can be asked.
    pub fn open() -> Option<Self> {
        if !std::io::stderr().is_terminal() {
            return None;
        }

        let stdin = std::io::stdin();
        if stdin.is_terminal() {
            return Some(Self(Box::new(stdin.lock())));
        }

        // With manifests on standard input, the answer has to come from the terminal itself.
        if !reads_manifests_from_stdin() {
            return None;
        }
        let terminal = File::open("/dev/tty").ok()?;
        Some(Self(Box::new(BufReader::new(terminal))))
    }

    pub fn confirm(&mut self, question: Question) -> bool {
        match question {
            Question::Continue(what) => self.is_yes(&format!("{what}. Continue? [y/N]")),
            Question::DestroyData(what) => {
                self.is_yes(&format!("{what}.\nThis destroys data, and cannot be undone. Continue? [y/N]"))
            }
            Question::EmptyCluster { context } => {
                let answer =
                    self.ask(&format!("This empties the whole cluster. To continue, type its context, {context}:"));
                !answer.is_empty() && answer == context
            }
        }
    }

    /// Anything but a clear yes is a no.
    fn is_yes(&mut self, prompt: &str) -> bool {
        matches!(self.ask(prompt).to_lowercase().as_str(), "y" | "yes")
    }

    /// The answer is empty if the terminal fails.
    fn ask(&mut self, prompt: &str) -> String {
        let mut answer = String::new();
        if write!(std::io::stderr(), "{prompt} ").is_err() || self.0.read_line(&mut answer).is_err() {
            return String::new();
        }
        answer.trim().to_owned()
    }
}

#[derive(Clone, Copy)]
pub enum Question<'a> {
    /// With the target and the cluster, which may have scrolled away.
    Continue(&'a str),
    DestroyData(&'a str),
    EmptyCluster {
        context: &'a str,
    },
}

fn reads_manifests_from_stdin() -> bool {
    std::env::args().any(|word| word == "-" || word.ends_with("=-") || word == "-f-")
}
