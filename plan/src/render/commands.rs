//! Commands that a user can paste into a POSIX shell.

use crate::k8s::identity::ObjectRef;
use crate::util::text::quote;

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
