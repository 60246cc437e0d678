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

    /// Anything but a clear yes is a no.
    pub fn confirm(&mut self, question: &str) -> bool {
        if write!(std::io::stderr(), "{question} [y/N] ").is_err() {
            return false;
        }

        let mut answer = String::new();
        if self.0.read_line(&mut answer).is_err() {
            return false;
        }
        matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
    }
}

fn reads_manifests_from_stdin() -> bool {
    std::env::args().any(|word| word == "-" || word.ends_with("=-") || word == "-f-")
}
