//! Reads kubeconfig files, and lays a connection's own settings over one of their contexts.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kube::Config;
use kube::config::{
    AuthInfo, Cluster, Context, ExecConfig, ExecInteractiveMode, KubeConfigOptions, Kubeconfig, KubeconfigError,
    NamedAuthInfo, NamedCluster, NamedContext,
};
use kube_unwind_plan::util::text::excerpt;

use super::ClientError;
use super::connection::{Connection, Exec};
use super::kuberc;
use crate::input::files::TextFile;

const MAX_FILE_MIB: u64 = 64;
/// The name of the only cluster, user and context in the kubeconfig that kube is given.
const OVERRIDDEN: &str = "unwind-overrides";

/// Merges the files that apply. Returns `None` if there are none.
pub fn read(connection: &Connection) -> Result<Option<Kubeconfig>, ClientError> {
    let mut merged: Option<Kubeconfig> = None;
    for path in paths(connection) {
        let mut file = read_one(&path)?;
        // kubectl writes an empty name for "not set", and that must not hide a later file's context.
        if file.current_context.as_deref() == Some("") {
            file.current_context = None;
        }
        merged = Some(merged.unwrap_or_default().merge(file).map_err(unusable)?);
    }
    Ok(merged)
}

fn read_one(path: &Path) -> Result<Kubeconfig, ClientError> {
    // kube resolves the paths in a file that it reads itself, but it reads without a limit.
    let parsed = if path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() <= MAX_FILE_MIB << 20) {
        Kubeconfig::read_from(path)
    } else {
        Kubeconfig::from_yaml(&TextFile::read_path(path, MAX_FILE_MIB).map_err(unusable)?.text)
    };
    parsed.map_err(|error| unusable(format!("{}: {error}", path.display())))
}

/// A file that the caller names must exist. One that the environment names may be missing.
fn paths(connection: &Connection) -> Vec<PathBuf> {
    if !connection.kubeconfig.is_empty() || connection.host.is_some() {
        return connection.kubeconfig.clone();
    }

    let mut paths = Vec::new();
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    if !listed.is_empty() {
        paths.extend(std::env::split_paths(&listed));
    } else if let Some(home) = std::env::home_dir() {
        paths.push(home.join(".kube/config"));
    }
    paths.retain(|path| path.exists());
    paths
}

/// The settings of one context, with the connection's overrides.
pub async fn load(connection: &Connection, files: &Kubeconfig, context: Option<&str>) -> Result<Config, ClientError> {
    let context = match context {
        Some(name) => find_context(files, name)?,
        None if connection.host.is_some() || connection.server.is_some() => Context::default(),
        None => return Err(unusable(KubeconfigError::CurrentContextNotSet)),
    };

    let mut cluster = find_cluster(files, &context).unwrap_or_default();
    override_cluster(connection, &mut cluster);

    let mut user = find_user(files, &context).unwrap_or_default();
    override_user(connection, &mut user);
    if let Some(command) =
        user.exec.as_ref().and_then(|plugin| plugin.command.as_deref()).filter(|_| connection.exec.is_none())
    {
        kuberc::check_plugin(command)?;
    }

    let kubeconfig = single_context(cluster, user, context.namespace);
    Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.map_err(unusable)
}

fn find_context(files: &Kubeconfig, name: &str) -> Result<Context, ClientError> {
    match files.contexts.iter().find(|named| named.name == name) {
        Some(named) => Ok(named.context.clone().unwrap_or_default()),
        None => Err(unusable(format!("it has no context \"{name}\""))),
    }
}

fn find_cluster(files: &Kubeconfig, context: &Context) -> Option<Cluster> {
    files.clusters.iter().find(|named| named.name == context.cluster)?.cluster.clone()
}

fn find_user(files: &Kubeconfig, context: &Context) -> Option<AuthInfo> {
    let name = context.user.as_ref()?;
    files.auth_infos.iter().find(|named| named.name == *name)?.auth_info.clone()
}

fn override_cluster(connection: &Connection, cluster: &mut Cluster) {
    if let Some(host) = connection.host.as_ref().or(connection.server.as_ref()) {
        let url = if host.contains("://") { host.clone() } else { format!("https://{host}") };
        cluster.server = Some(url);
    }
    if let Some(pem) = &connection.cluster_ca_certificate {
        cluster.certificate_authority_data = Some(STANDARD.encode(pem));
    }
    if connection.insecure {
        cluster.insecure_skip_tls_verify = Some(true);
    }
    if let Some(name) = &connection.tls_server_name {
        cluster.tls_server_name = Some(name.clone());
    }
    if let Some(url) = &connection.proxy_url {
        cluster.proxy_url = Some(url.clone());
    }
}

fn override_user(connection: &Connection, user: &mut AuthInfo) {
    // The context's own credentials must not be sent together with other ones, or instead of them.
    if connection.token.is_some() || connection.exec.is_some() || connection.client_key.is_some() {
        *user = AuthInfo::default();
    }

    if let Some(token) = &connection.token {
        user.token = Some(token.as_str().into());
    }
    if let Some(pem) = &connection.client_certificate {
        user.client_certificate_data = Some(STANDARD.encode(pem));
    }
    if let Some(pem) = &connection.client_key {
        user.client_key_data = Some(STANDARD.encode(pem).into());
    }
    if let Some(exec) = &connection.exec {
        user.exec = Some(exec_config(exec));
    }
}

fn exec_config(exec: &Exec) -> ExecConfig {
    let mut env = Vec::new();
    for (name, value) in &exec.env {
        env.push(HashMap::from([("name".to_owned(), name.clone()), ("value".to_owned(), value.clone())]));
    }

    ExecConfig {
        api_version: Some(exec.api_version.clone()),
        command: Some(exec.command.clone()),
        args: Some(exec.args.clone()),
        env: Some(env),
        interactive_mode: Some(ExecInteractiveMode::Never),
        ..ExecConfig::default()
    }
}

fn single_context(cluster: Cluster, user: AuthInfo, namespace: Option<String>) -> Kubeconfig {
    let context =
        Context { cluster: OVERRIDDEN.into(), user: Some(OVERRIDDEN.into()), namespace, ..Context::default() };
    Kubeconfig {
        clusters: vec![NamedCluster { name: OVERRIDDEN.into(), cluster: Some(cluster), ..NamedCluster::default() }],
        auth_infos: vec![NamedAuthInfo { name: OVERRIDDEN.into(), auth_info: Some(user), ..NamedAuthInfo::default() }],
        contexts: vec![NamedContext { name: OVERRIDDEN.into(), context: Some(context), ..NamedContext::default() }],
        current_context: Some(OVERRIDDEN.into()),
        ..Kubeconfig::default()
    }
}

/// Keeps only the first line. A parser's later lines quote the file, which holds credentials.
fn unusable(error: impl ToString) -> ClientError {
    let message = error.to_string();
    ClientError::Kubeconfig { problem: excerpt(message.lines().next().unwrap_or_default()) }
}
