//! How a deletion treats an object's descendants.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Propagation {
    #[default]
    Background,
    Foreground,
    Orphan,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("expected background, foreground or orphan")]
pub struct UnknownPropagation;

impl Propagation {
    /// The spelling of kubectl's `--cascade`, which annotations and JSON output share.
    pub fn word(self) -> &'static str {
        match self {
            Self::Background => "background",
            Self::Foreground => "foreground",
            Self::Orphan => "orphan",
        }
    }

    /// The value of `propagationPolicy` in Kubernetes' `DeleteOptions`.
    pub fn api_value(self) -> &'static str {
        match self {
            Self::Background => "Background",
            Self::Foreground => "Foreground",
            Self::Orphan => "Orphan",
        }
    }
}

impl FromStr for Propagation {
    type Err = UnknownPropagation;

    fn from_str(text: &str) -> Result<Self, UnknownPropagation> {
        let all = [Self::Background, Self::Foreground, Self::Orphan];
        all.into_iter().find(|propagation| propagation.word() == text).ok_or(UnknownPropagation)
    }
}
