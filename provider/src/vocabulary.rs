//! How hints name the attributes of `unwind_teardown`.

use std::fmt::Display;

use kube_unwind::{Setting, Vocabulary};

pub struct TeardownAttributes;

impl Vocabulary for TeardownAttributes {
    fn spell(&self, setting: &Setting) -> Option<String> {
        match setting {
            Setting::Keep(pattern) => Some(list_attribute("keep", pattern)),
            Setting::Include(include) => Some(list_attribute("include", include)),
            Setting::HoldVolumes => Some("hold_volumes = true".into()),
            Setting::ProtectData => Some("protect_data = true".into()),
            Setting::NoBackup => Some("no_backup = true".into()),
            Setting::BackupRecipient => Some("backup_recipients".into()),
            _ => None,
        }
    }
}

/// An object's name comes from the cluster. It is escaped, so that pasting the hint cannot run an HCL template.
fn list_attribute(name: &str, item: impl Display) -> String {
    let quoted = serde_json::Value::from(item.to_string()).to_string();
    let inert = quoted.replace("${", "$${").replace("%{", "%%{");
    format!("{name} = [{inert}]")
}

#[cfg(test)]
mod tests {
    use kube_unwind::Include;
    use rstest::rstest;

    use super::*;

    fn keep(pattern: &str) -> Setting {
        Setting::Keep(pattern.parse().unwrap())
    }

    #[rstest]
    #[case::keep(keep("secret/keys"), Some(r#"keep = ["secret/keys"]"#))]
    #[case::include(Setting::Include(Include::Volumes), Some(r#"include = ["volumes"]"#))]
    #[case::template(keep(r#"role/"${a}"#), Some(r#"keep = ["role/\"$${a}"]"#))]
    #[case::no_such_attribute(Setting::Abandon, None)]
    fn a_setting_is_spelled_as_an_attribute(#[case] setting: Setting, #[case] expected: Option<&str>) {
        assert_eq!(TeardownAttributes.spell(&setting).as_deref(), expected);
    }
}
