//! Runs a kubeconfig's credential plugin.
//!
//! kube can do this too. But it hides the plugin's messages, promises it a terminal that may not exist, and runs it
//! once more to look for a certificate, so that the user may have to log in twice.

use std::io::{self, IsTerminal, Read};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use kube_unwind_plan::util::decode::empty_as_none;
use kube_unwind_plan::util::text::excerpt;
use serde::Deserialize;
use serde_json::json;

use super::ClientError;
use crate::util::locked;

const MAX_OUTPUT_BYTES: u64 = 1 << 20;

/// A running plugin. Dropping any clone ends it, so that it does not outlive a login that was given up.
#[derive(Clone, Default)]
pub(super) struct PluginProcess(Arc<Mutex<Option<Child>>>);

impl PluginProcess {
    /// It polls, so that the lock is free for ending the plugin.
    fn wait(&self) -> io::Result<ExitStatus> {
        loop {
            if let Some(status) = locked(&self.0).as_mut().ok_or(io::ErrorKind::Interrupted)?.try_wait()? {
                return Ok(status);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Drop for PluginProcess {
    fn drop(&mut self) {
        if let Some(mut child) = locked(&self.0).take()
            && child.kill().is_ok()
        {
            let _ = child.wait();
        }
    }
}

/// None of these quotes the plugin's arguments or output, which may hold a credential.
#[derive(Debug, thiserror::Error)]
enum PluginError {
    #[error("cannot be started: {0}")]
    NotStarted(io::Error),
    #[error("is not installed: {}", excerpt(.hint))]
    NotInstalled { hint: String },
    #[error("failed with {0}")]
    Failed(ExitStatus),
    #[error("did not print a valid ExecCredential")]
    Malformed,
    #[error("printed neither a token nor a certificate with its key")]
    NoCredentials,
}

#[derive(Deserialize)]
struct ExecCredential {
    status: Credentials,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credentials {
    #[serde(default, deserialize_with = "empty_as_none")]
    token: Option<String>,
    #[serde(default, deserialize_with = "empty_as_none")]
    client_certificate_data: Option<String>,
    #[serde(default, deserialize_with = "empty_as_none")]
    client_key_data: Option<String>,
    #[serde(default, deserialize_with = "empty_as_none")]
    expiration_timestamp: Option<String>,
}

/// Replaces the user's plugin with the credentials that it prints. Returns when they expire, if the plugin says so.
pub(super) fn resolve(user: &mut AuthInfo, process: &PluginProcess) -> Result<Option<Timestamp>, ClientError> {
    let Some(plugin) = user.exec.take() else { return Ok(None) };
    if has_other_credentials(user) {
        return Ok(None);
    }

    run(&plugin, process).and_then(|credentials| store(credentials, user)).map_err(|error| {
        let program = excerpt(plugin.command.as_deref().unwrap_or_default());
        ClientError::Setup { problem: format!("the credential plugin (exec command \"{program}\") {error}") }
    })
}

fn has_other_credentials(user: &AuthInfo) -> bool {
    let has_password = user.username.is_some() && user.password.is_some();
    has_password || user.token.is_some() || user.token_file.is_some() || user.auth_provider.is_some()
}

fn run(plugin: &ExecConfig, process: &PluginProcess) -> Result<Credentials, PluginError> {
    let mut child = command(plugin).spawn().map_err(|error| match &plugin.install_hint {
        Some(hint) if error.kind() == io::ErrorKind::NotFound => PluginError::NotInstalled { hint: hint.clone() },
        _ => PluginError::NotStarted(error),
    })?;
    let stdout = child.stdout.take().expect("it is piped");
    *locked(&process.0) = Some(child);

    let mut output = Vec::new();
    if stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut output).is_err() || output.len() as u64 == MAX_OUTPUT_BYTES {
        return Err(PluginError::Malformed);
    }
    let status = process.wait().map_err(PluginError::NotStarted)?;
    if !status.success() {
        return Err(PluginError::Failed(status));
    }

    // kubectl also accepts YAML here.
    let printed: ExecCredential = serde_saphyr::from_slice(&output).map_err(|_| PluginError::Malformed)?;
    Ok(printed.status)
}

fn command(plugin: &ExecConfig) -> Command {
    let mut command = Command::new(plugin.command.as_deref().unwrap_or_default());
    command.args(plugin.args.as_deref().unwrap_or_default());
    for variable in plugin.env.as_deref().unwrap_or_default() {
        if let Some(name) = variable.get("name") {
            command.env(name, variable.get("value").map_or("", String::as_str));
        }
    }
    for name in plugin.drop_env.as_deref().unwrap_or_default() {
        command.env_remove(name);
    }

    let is_interactive = plugin.interactive_mode != Some(ExecInteractiveMode::Never) && io::stdin().is_terminal();
    let mut request = json!({
        "apiVersion": plugin.api_version,
        "kind": "ExecCredential",
        "spec": {"interactive": is_interactive},
    });
    if plugin.provide_cluster_info {
        request["spec"]["cluster"] = json!(plugin.cluster);
    }
    command.env("KUBERNETES_EXEC_INFO", request.to_string());

    // Input that is not a terminal may hold manifests, which the plugin must not consume.
    command.stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() });
    command.stdout(Stdio::piped());
    command.stderr(Stdio::inherit());
    command
}

fn store(credentials: Credentials, user: &mut AuthInfo) -> Result<Option<Timestamp>, PluginError> {
    if let Some(certificate) = credentials.client_certificate_data {
        let key = credentials.client_key_data.ok_or(PluginError::NoCredentials)?;
        user.client_certificate_data = Some(STANDARD.encode(certificate));
        user.client_key_data = Some(STANDARD.encode(key).into());
    } else if credentials.token.is_none() {
        return Err(PluginError::NoCredentials);
    }
    user.token = credentials.token.map(Into::into);

    let Some(expiry) = credentials.expiration_timestamp else { return Ok(None) };
    let expiry: Timestamp = expiry.parse().map_err(|_| PluginError::Malformed)?;
    // With a wrong clock the plugin would run before each request. The server says when it rejects the credentials.
    if expiry <= Timestamp::now() {
        return Ok(None);
    }
    Ok(Some(expiry))
}
