//! Errors and their exit codes. Scripts depend on the codes, so they never change.

use std::fmt;

use kube_unwind::ErrorKind;

/// Why a command did not finish.
#[derive(Debug)]
pub enum Error {
    Library(kube_unwind::Error),
    /// The command is not valid.
    Input(String),
    Failed(String),
    Interrupted,
}

impl From<kube_unwind::Error> for Error {
    fn from(error: kube_unwind::Error) -> Self {
        Self::Library(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Library(error) => error.fmt(f),
            Self::Input(message) | Self::Failed(message) => f.write_str(message),
            Self::Interrupted => f.write_str("interrupted; run the same command again to continue"),
        }
    }
}

impl Error {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Library(error) => error.kind(),
            Self::Input(_) => ErrorKind::Input,
            Self::Failed(_) => ErrorKind::Failed,
            Self::Interrupted => ErrorKind::Interrupted,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Exit {
    Done,
    Failed,
    NotFound,
    BadInput,
    Refused,
    Stuck,
    Differs,
    Interrupted,
}

impl Exit {
    pub fn of(error: &Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound => Self::NotFound,
            ErrorKind::Input => Self::BadInput,
            ErrorKind::Refused | ErrorKind::NotConfirmed => Self::Refused,
            ErrorKind::Stuck => Self::Stuck,
            ErrorKind::Interrupted => Self::Interrupted,
            _ => Self::Failed,
        }
    }

    pub fn code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Failed | Self::NotFound => 1,
            Self::BadInput => 2,
            Self::Refused => 3,
            Self::Stuck => 4,
            Self::Differs => 5,
            Self::Interrupted => 130,
        }
    }

    /// The `kind` of the JSON `error` event.
    pub fn kind(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Failed => "failed",
            Self::NotFound => "not-found",
            Self::BadInput => "input",
            Self::Refused => "refused",
            Self::Stuck => "stuck",
            Self::Differs => "differs",
            Self::Interrupted => "interrupted",
        }
    }
}
