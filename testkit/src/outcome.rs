//! How a command ended, with assertions that show its output when they fail.

/// In the assertions, line breaks and runs of spaces count as one space.
pub struct Outcome {
    /// It is `None` if a signal ended the command.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub(crate) arguments: String,
}

fn contains_words(text: &str, words: &str) -> bool {
    assert!(!words.trim().is_empty(), "every text contains the empty string");
    text.split_whitespace().collect::<Vec<_>>().join(" ").contains(words)
}

impl Outcome {
    /// The command and both of its streams, for the message of a failure.
    pub fn transcript(&self) -> String {
        let Self { code, stdout, stderr, arguments } = self;
        format!("`{arguments}` ended with {code:?}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == Some(code), "expected exit code {code}: {}", self.transcript());
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    fn has_on_either_stream(&self, words: &str) -> bool {
        contains_words(&self.stdout, words) || contains_words(&self.stderr, words)
    }

    /// Asserts that the words are on either stream.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.has_on_either_stream(words), "expected {words:?}: {}", self.transcript());
        self
    }

    /// Asserts that the words are on neither stream.
    #[track_caller]
    pub fn never_says(self, words: &str) -> Self {
        assert!(!self.has_on_either_stream(words), "did not expect {words:?}: {}", self.transcript());
        self
    }

    /// Asserts that the words are on standard output, and not on standard error.
    #[track_caller]
    pub fn says_on_stdout(self, words: &str) -> Self {
        let is_only_there = contains_words(&self.stdout, words) && !contains_words(&self.stderr, words);
        assert!(is_only_there, "expected {words:?} only on stdout: {}", self.transcript());
        self
    }

    /// Asserts that the words are on standard error, and not on standard output.
    #[track_caller]
    pub fn says_on_stderr(self, words: &str) -> Self {
        let is_only_there = contains_words(&self.stderr, words) && !contains_words(&self.stdout, words);
        assert!(is_only_there, "expected {words:?} only on stderr: {}", self.transcript());
        self
    }
}
