//! Explains the flags of kubectl and Helm that unwind does not have.

use clap::error::{ContextKind, ContextValue, Error, ErrorKind};

fn hint_for(flag: &str) -> Option<&'static str> {
    Some(match flag {
        "--wait" => "unwind waits by default",
        "--force" => {
            "there is no --force. For a stuck deletion, run `unwind why`. For an apply, see --force-conflicts and --replace"
        }
        "--grace-period" | "--now" => {
            "unwind gives each pod its own grace period. If a pod is stuck, `unwind why` shows how to force it"
        }
        "-k" | "--kustomize" => "build the kustomization first: `kubectl kustomize DIR | unwind apply NAME -f -`",
        "-R" | "--recursive" => "-f always reads a folder recursively",
        _ => return None,
    })
}

/// Replaces the parser's guess at a similar flag with an explanation, if there is one.
pub fn explain(mut error: Error) -> Error {
    if error.kind() == ErrorKind::UnknownArgument
        && let Some(ContextValue::String(flag)) = error.get(ContextKind::InvalidArg)
        && let Some(hint) = hint_for(flag)
    {
        error.remove(ContextKind::SuggestedArg);
        error.remove(ContextKind::Usage);
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![hint.into()]));
    }
    error
}
