//! What differs between front ends in a message: the names of their options, and the commands that they suggest.

use std::fmt;
use std::sync::Arc;

use crate::k8s::identity::ObjectRef;
use crate::model::options::Setting;
use crate::util::text::{printable, quote};

/// How one front end spells its options.
pub trait Vocabulary: Send + Sync {
    /// What the user writes to choose this setting, safe to print. Returns `None` if the front end does not have it.
    fn spell(&self, setting: &Setting) -> Option<String>;
}

/// The command line's vocabulary.
#[derive(Clone, Copy, Debug, Default)]
pub struct Flags;

impl Vocabulary for Flags {
    fn spell(&self, setting: &Setting) -> Option<String> {
        Some(match setting {
            Setting::Keep(pattern) => format!("--keep {}", quote(&pattern.to_string())),
            Setting::Include(include) => format!("--include {}", quote(&include.to_string())),
            Setting::Abandon => "--abandon".into(),
            Setting::ProtectData => "--protect-data".into(),
            Setting::DestroyData => "--destroy-data".into(),
            Setting::HoldVolumes => "--hold-volumes".into(),
            Setting::OtherCluster => "--other-cluster".into(),
            Setting::Only => "--only".into(),
            Setting::NoBackup => "--no-backup".into(),
            Setting::BackupRecipient => "--backup-recipient".into(),
            Setting::Max(number) => format!("--max {number}"),
            Setting::NoHooks => "--no-hooks".into(),
            Setting::RemoveFinalizer(name) => format!("--remove-finalizer {}", quote(name)),
            Setting::Adopt => "--adopt".into(),
            Setting::AllowEmpty => "--allow-empty".into(),
            Setting::ForceConflicts => "--force-conflicts".into(),
            Setting::Replace => "--replace".into(),
            Setting::Uses(component) => format!("--uses {}", quote(component)),
        })
    }
}

/// What the user ran, so that a hint can repeat it with another target.
#[derive(Clone, Debug)]
pub struct Invocation {
    pub subcommand: String,
    /// The flags that limit what is deleted. A hint that dropped them would delete more than the user asked for.
    pub flags: Vec<String>,
}

#[derive(Clone)]
pub struct Wording {
    pub invocation: Invocation,
    pub commands: Commands,
    pub vocabulary: Arc<dyn Vocabulary>,
}

impl Wording {
    pub fn spell(&self, setting: &Setting) -> Option<String> {
        self.vocabulary.spell(setting)
    }
}

impl Default for Wording {
    fn default() -> Self {
        let invocation = Invocation { subcommand: "delete".into(), flags: Vec::new() };
        Self { invocation, commands: Commands::default(), vocabulary: Arc::new(Flags) }
    }
}

impl fmt::Debug for Wording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Wording").field("commands", &self.commands).finish_non_exhaustive()
    }
}

/// Writes commands that are aimed at the same cluster as this run.
#[derive(Clone, Debug, Default)]
pub struct Commands {
    pub connection_flags: Vec<String>,
}

impl Commands {
    /// `program words… -n NAMESPACE`. An empty namespace is left out.
    pub fn line(&self, program: &str, words: &[&str], namespace: &str) -> String {
        let mut arguments = words.to_vec();
        if !namespace.is_empty() {
            arguments.extend(["-n", namespace]);
        }
        arguments.extend(self.connection_flags.iter().map(String::as_str));

        let mut line = program.to_owned();
        for argument in arguments {
            line.push(' ');
            line.push_str(&quote(argument));
        }
        line
    }

    /// `program verb KIND/NAME rest… -n NAMESPACE`
    pub fn on(&self, program: &str, verb: &str, object: &ObjectRef, rest: &[&str]) -> String {
        let argument = object.argument();
        let mut words = vec![verb, &argument];
        words.extend(rest);
        self.line(program, &words, object.ns())
    }

    pub(super) fn merge_patch(&self, object: &ObjectRef, patch: &str) -> String {
        self.on("kubectl", "patch", object, &["--type=merge", "-p", patch])
    }
}

/// With no argument, a restore might take a later backup.
pub fn restore_command(backup: &str) -> String {
    format!("unwind restore {}", printable(&shlex::try_quote(backup).unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::Commands;
    use crate::k8s::identity::ObjectRef;
    use crate::k8s::kinds::CLUSTER_ROLE;

    #[test]
    fn a_hostile_name_stays_one_inert_word() {
        let role = ObjectRef::cluster_scoped(CLUSTER_ROLE, "a'; $(touch x)\n\u{1b}[2J");
        let command = Commands::default().on("unwind", "delete", &role, &[]);

        assert_eq!(shlex::split(&command).unwrap(), ["unwind", "delete", r"clusterrole/a'; $(touch x)\n\u{1b}[2J"]);
        assert!(!role.to_string().contains(char::is_control));
    }
}
