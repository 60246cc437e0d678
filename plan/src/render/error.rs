//! A planning error in words, with the hints that name a front end's options and commands.

use super::wording::Wording;
use crate::model::error::{Error, InputError, NotFound, SimilarTarget};
use crate::model::options::Setting;
use crate::model::release::ReleaseId;
use crate::util::text::join_truncated;

pub fn error(error: &Error, wording: &Wording) -> String {
    match error {
        Error::NotFound(NotFound::Target { similar, .. }) if !similar.is_empty() => {
            let commands = similar.iter().map(|target| corrected_command(target, wording));
            format!("{error}. Did you mean {}?", join_truncated(commands, 3))
        }
        Error::NotFound(NotFound::Component(component)) => format!("{error}; {}", component_hint(component, wording)),
        Error::Input(InputError::KindInSetting { setting, .. }) => match wording.spell(setting) {
            Some(setting) => format!("{setting}: {error}"),
            None => error.to_string(),
        },
        _ => error.to_string(),
    }
}

fn corrected_command(similar: &SimilarTarget, wording: &Wording) -> String {
    let namespace = similar.namespace.as_deref().unwrap_or("");
    let mut words = vec![wording.invocation.subcommand.as_str(), &similar.target];
    words.extend(wording.invocation.flags.iter().map(String::as_str));
    format!("`{}`", wording.commands.line("unwind", &words, namespace))
}

fn component_hint(component: &ReleaseId, wording: &Wording) -> String {
    match wording.spell(&Setting::Uses(format!("{}=PATH", component.name))) {
        Some(setting) => format!("apply it first, or give its manifests with {setting}"),
        None => "apply it first".into(),
    }
}
