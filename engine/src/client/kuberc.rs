//! Which credential plugins kubectl's preferences allow. A kubeconfig from somebody else can name any program.

use std::env;
use std::path::{Path, PathBuf};

use kube_unwind_plan::util::text::excerpt;
use serde::Deserialize;

use super::ClientError;
use crate::input::files::TextFile;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Preference {
    credential_plugin_policy: Option<String>,
    credential_plugin_allowlist: Vec<Allowed>,
}

#[derive(Deserialize)]
struct Allowed {
    #[serde(alias = "name")]
    command: String,
}

pub fn check_plugin(command: &str) -> Result<(), ClientError> {
    let named = env::var_os("KUBERC").filter(|path| !path.is_empty()).map(PathBuf::from);
    let path = named.or_else(|| Some(env::home_dir()?.join(".kube/kuberc"))).unwrap_or_default();
    if path == Path::new("off") || !path.exists() || env::var("KUBECTL_KUBERC").is_ok_and(|value| value == "false") {
        return Ok(());
    }

    let problem = |text: &str| ClientError::Setup { problem: format!("{path:?} {text}") };
    let text = TextFile::read_path(&path, 1).map_err(|_| problem("cannot be read"))?.text;
    for preference in serde_saphyr::from_multiple::<Preference>(&text).map_err(|_| problem("is not a valid kuberc"))? {
        let is_allowed = match preference.credential_plugin_policy.as_deref() {
            None | Some("" | "AllowAll") => true,
            Some("Allowlist") => preference
                .credential_plugin_allowlist
                .iter()
                .any(|allowed| located(&allowed.command) == located(command)),
            Some(_) => false,
        };
        if !is_allowed {
            return Err(problem(&format!("does not allow the credential plugin \"{}\"", excerpt(command))));
        }
    }
    Ok(())
}

/// A name and a path are the same program if `PATH` leads there.
fn located(command: &str) -> PathBuf {
    let folders = env::var_os("PATH").filter(|_| !command.contains(std::path::is_separator)).unwrap_or_default();
    env::split_paths(&folders)
        .map(|folder| folder.join(command))
        .find(|path| path.is_file())
        .unwrap_or_else(|| command.into())
}
