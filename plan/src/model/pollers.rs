//! What a rules file says about a program that polls, and has no finalizer.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::k8s::image::Image;
use crate::k8s::workload::{Container, VariableValue};
use crate::util::duration;
use crate::util::json::Lookup;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Poller {
    /// The last part of the image's repository.
    image: String,
    /// How often it polls by default.
    interval: String,
    /// The flag that sets another interval, without its dashes.
    interval_flag: Option<String>,
    /// It cleans up only if each of these flags is not set, or has this value.
    #[serde(default)]
    cleans_up_with: BTreeMap<String, String>,
    /// It does not clean up if it has one of these flags.
    #[serde(default)]
    idle_with: Vec<String>,
    /// A flag may also be set by a variable with this prefix and the flag's name in upper case.
    variable_prefix: Option<String>,
    /// The fields of other objects for which it makes DNS records. A `*` stands for every item of a list.
    #[serde(default)]
    dns_names: Vec<String>,
}

impl Poller {
    pub(super) const KEYS: &[&str] =
        &["image", "interval", "intervalFlag", "cleansUpWith", "idleWith", "variablePrefix", "dnsNames"];

    pub(super) fn validate(&self) -> Result<(), &'static str> {
        if duration::parse(&self.interval).is_err() {
            return Err("the interval of a poller is a duration, such as 90s");
        }
        Ok(())
    }

    /// `None` unless the container runs this program, and has it clean up.
    pub fn interval_in(&self, container: &Container) -> Option<Duration> {
        if Image::parse(&container.image).name != self.image || !self.cleans_up(container) {
            return None;
        }
        let chosen = self.interval_flag.as_ref().and_then(|flag| self.setting(container, flag));
        chosen.and_then(|text| duration::parse(text).ok()).or_else(|| duration::parse(&self.interval).ok())
    }

    /// Whether the container runs this program, and has it make DNS records that it never deletes.
    pub fn leaves_dns_records(&self, container: &Container) -> bool {
        let is_it = Image::parse(&container.image).name == self.image;
        is_it && !self.dns_names.is_empty() && !self.is_idle(container) && !self.cleans_up(container)
    }

    pub fn dns_names_in<'b>(&self, body: &'b Value) -> Vec<&'b str> {
        let mut names = Vec::new();
        for field in &self.dns_names {
            match field.split_once("/*") {
                Some((list, rest)) => names.extend(body.items(list).iter().filter_map(|item| item.text(rest))),
                None => names.extend(body.text(field).into_iter().flat_map(|text| text.split(',')).map(str::trim)),
            }
        }
        names
    }

    fn cleans_up(&self, container: &Container) -> bool {
        for (flag, needed) in &self.cleans_up_with {
            if self.setting(container, flag).is_some_and(|value| value != needed) {
                return false;
            }
        }
        !self.is_idle(container)
    }

    fn is_idle(&self, container: &Container) -> bool {
        let mut flags = container.arguments.iter().filter_map(|argument| argument.strip_prefix("--"));
        flags.any(|flag| self.idle_with.iter().any(|idle| idle == flag))
    }

    /// The value of a flag, or of the environment variable that stands for it.
    fn setting<'c>(&self, container: &'c Container, name: &str) -> Option<&'c str> {
        let flag = format!("--{name}");
        for (position, argument) in container.arguments.iter().enumerate() {
            if **argument == *flag {
                return container.arguments.get(position + 1).map(|value| &**value);
            }
            if let Some((key, value)) = argument.split_once('=')
                && key == flag
            {
                return Some(value);
            }
        }

        let prefix = self.variable_prefix.as_ref()?;
        match container.variable(&format!("{prefix}{}", name.to_uppercase().replace('-', "_"))) {
            VariableValue::Literal(value) => Some(value),
            VariableValue::NotListed | VariableValue::FromAnotherObject => None,
        }
    }
}
