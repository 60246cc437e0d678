//! The provider's settings as a connection.

use std::path::PathBuf;

use kube_unwind::{Connection, Exec};

use crate::values::Attributes;

/// Settings that name no cluster are an error: falling back to the current kubeconfig could empty the wrong one.
pub fn connection(settings: &Attributes) -> Result<Connection, String> {
    if !settings.is_known() {
        return Err("the provider's connection settings are not known yet".into());
    }
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let setting = |name: &str, fallback: &str| settings.text(name).or_else(|| variable(fallback));
    let mut paths: Vec<PathBuf> =
        settings.text("config_path").into_iter().chain(settings.texts("config_paths")).map(Into::into).collect();
    // A host that has turned out empty still says that no kubeconfig is meant.
    if paths.is_empty() && settings.get("host").is_nil() {
        let listed = variable("KUBE_CONFIG_PATH").or_else(|| variable("KUBE_CONFIG_PATHS"));
        paths.extend(listed.iter().flat_map(std::env::split_paths));
    }
    let in_home = |path: PathBuf| {
        path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest))).unwrap_or(path)
    };
    let mut connection = Connection::default();
    connection.kubeconfig = paths.into_iter().map(in_home).collect();
    connection.context = setting("config_context", "KUBE_CTX");
    connection.host = setting("host", "KUBE_HOST");
    connection.token = setting("token", "KUBE_TOKEN");
    connection.cluster_ca_certificate = setting("cluster_ca_certificate", "KUBE_CLUSTER_CA_CERT_DATA");
    connection.client_certificate = setting("client_certificate", "KUBE_CLIENT_CERT_DATA");
    connection.client_key = setting("client_key", "KUBE_CLIENT_KEY_DATA");
    connection.tls_server_name = setting("tls_server_name", "KUBE_TLS_SERVER_NAME");
    connection.proxy_url = setting("proxy_url", "KUBE_PROXY_URL");
    connection.insecure = settings.get("insecure").as_bool() == Some(true);
    connection.exec = settings.block("exec").map(|block| {
        let mut exec = Exec::default();
        (exec.api_version, exec.command) =
            (block.text("api_version").unwrap_or_default(), block.text("command").unwrap_or_default());
        (exec.args, exec.env) = (block.texts("args"), block.pairs("env"));
        exec
    });
    if connection.kubeconfig.is_empty() && connection.host.is_none() {
        return Err(
            "the provider names no cluster: set config_path or host. It never falls back to your current kubeconfig"
                .into(),
        );
    }
    Ok(connection)
}
