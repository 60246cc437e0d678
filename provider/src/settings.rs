//! The provider's settings as a connection.

use std::path::PathBuf;

use kube_unwind::{Connection, Exec};

use crate::values::Attributes;

const NO_CLUSTER: &str =
    "the provider names no cluster: set config_path or host. It never falls back to your current kubeconfig";

/// Settings that name no cluster are an error: falling back to the current kubeconfig could empty the wrong one.
pub fn connection(settings: &Attributes) -> Result<Connection, String> {
    if !settings.is_known() {
        return Err("the provider's connection settings are not known yet".into());
    }

    let setting = |name: &str, fallback: &str| settings.text(name).or_else(|| variable(fallback));
    let mut connection = Connection::default();
    connection.kubeconfig = kubeconfig_paths(settings).into_iter().map(expand_home).collect();
    connection.context = setting("config_context", "KUBE_CTX");
    connection.host = setting("host", "KUBE_HOST");
    connection.token = setting("token", "KUBE_TOKEN");
    connection.cluster_ca_certificate = setting("cluster_ca_certificate", "KUBE_CLUSTER_CA_CERT_DATA");
    connection.client_certificate = setting("client_certificate", "KUBE_CLIENT_CERT_DATA");
    connection.client_key = setting("client_key", "KUBE_CLIENT_KEY_DATA");
    connection.tls_server_name = setting("tls_server_name", "KUBE_TLS_SERVER_NAME");
    connection.proxy_url = setting("proxy_url", "KUBE_PROXY_URL");
    connection.insecure = settings.get("insecure").as_bool() == Some(true);
    connection.exec = settings.block("exec").map(|block| exec(&block));

    if connection.kubeconfig.is_empty() && connection.host.is_none() {
        return Err(NO_CLUSTER.into());
    }
    Ok(connection)
}

/// An environment variable that is set and not empty.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn kubeconfig_paths(settings: &Attributes) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    if let Some(path) = settings.text("config_path") {
        paths.push(PathBuf::from(path));
    }
    for path in settings.texts("config_paths") {
        paths.push(PathBuf::from(path));
    }

    // Even a host that has turned out to be empty shows that the user does not mean a kubeconfig.
    let has_host = !settings.get("host").is_nil();
    if !paths.is_empty() || has_host {
        return paths;
    }

    match variable("KUBE_CONFIG_PATH").or_else(|| variable("KUBE_CONFIG_PATHS")) {
        Some(listed) => std::env::split_paths(&listed).collect(),
        None => Vec::new(),
    }
}

fn expand_home(path: PathBuf) -> PathBuf {
    if let Ok(rest) = path.strip_prefix("~")
        && let Some(home) = std::env::home_dir()
    {
        return home.join(rest);
    }
    path
}

fn exec(block: &Attributes) -> Exec {
    let mut exec = Exec::default();
    exec.api_version = block.text("api_version").unwrap_or_default();
    exec.command = block.text("command").unwrap_or_default();
    exec.args = block.texts("args");
    exec.env = block.pairs("env");
    exec
}
