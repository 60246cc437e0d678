//! Exit codes. Scripts depend on them, so they never change.

use kube_unwind::Error;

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
        match error {
            Error::NotFound(_) => Self::NotFound,
            Error::Input(_) => Self::BadInput,
            Error::Refused(_) | Error::NotConfirmed => Self::Refused,
            Error::Stuck { .. } => Self::Stuck,
            Error::Interrupted => Self::Interrupted,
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
