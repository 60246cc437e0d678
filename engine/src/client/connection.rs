//! Finds the cluster and the credentials as kubectl does, and never falls back from one that was named to another.

use std::path::PathBuf;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube_unwind_plan::k8s::identity::is_label;
use kube_unwind_plan::util::json::combine;
use kube_unwind_plan::util::text::excerpt;
use serde_json::{Value, json};

use super::ClientError;
use crate::error::{Result, RunError};
use crate::public::input_error::InputError;

/// Where the cluster is and who calls it. The default is what kubectl would use.
///
/// With `host` and no `kubeconfig`, no file is read. Otherwise the fields that are set override the context's own.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Connection {
    /// Files to merge. With none: `KUBECONFIG`, then `~/.kube/config`, then the pod's ServiceAccount.
    pub kubeconfig: Vec<PathBuf>,
    /// A context other than the current one.
    pub context: Option<String>,
    /// A namespace other than the context's.
    pub namespace: Option<String>,
    /// A user to impersonate.
    pub impersonate: Option<String>,
    /// Groups to impersonate.
    pub impersonate_groups: Vec<String>,
    /// The server's URL.
    pub host: Option<String>,
    /// A bearer token.
    pub token: Option<String>,
    /// In PEM.
    pub cluster_ca_certificate: Option<String>,
    /// In PEM.
    pub client_certificate: Option<String>,
    /// In PEM.
    pub client_key: Option<String>,
    /// Skips the check of the server's certificate.
    pub insecure: bool,
    /// The name to expect in the server's certificate.
    pub tls_server_name: Option<String>,
    /// An HTTP or SOCKS5 proxy.
    pub proxy_url: Option<String>,
    /// A program that prints credentials.
    pub exec: Option<Exec>,
}

/// A credential plugin, as in a kubeconfig.
#[derive(Clone, Default)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Exec {
    pub api_version: String,
    pub command: String,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
}

const OVERRIDDEN: &str = "unwind-overrides";

/// A parser's later lines quote the file, which holds credentials.
fn unusable(error: impl ToString) -> RunError {
    ClientError::Kubeconfig { problem: excerpt(error.to_string().lines().next().unwrap_or_default()) }.into()
}

impl Connection {
    /// The client's settings, and the name of the context.
    pub(crate) async fn resolve(&self) -> Result<(Config, String)> {
        if let Some(namespace) = self.namespace.as_deref().filter(|namespace| !is_label(namespace)) {
            return Err(InputError::InvalidNamespace { name: namespace.to_owned() }.into());
        }
        if self.impersonate.is_none() && !self.impersonate_groups.is_empty() {
            return Err(InputError::GroupsWithoutUser.into());
        }
        let (mut config, context) = match self.files()? {
            None if self.host.is_none() && self.context.is_none() => {
                (Config::incluster().map_err(|_| ClientError::NoCluster)?, "in-cluster".to_owned())
            }
            files => self.in_context(files.unwrap_or_default()).await?,
        };
        config.default_namespace = self.namespace.clone().unwrap_or(config.default_namespace);
        if config.default_namespace.is_empty() {
            config.default_namespace = "default".into();
        }
        if self.impersonate.is_some() {
            config.auth_info.impersonate.clone_from(&self.impersonate);
            config.auth_info.impersonate_groups = Some(self.impersonate_groups.clone());
        }
        config.disable_compression |= matches!(config.cluster_url.host(), Some("127.0.0.1" | "localhost" | "[::1]"));
        (config.default_retry, config.connect_timeout) = (false, Some(Duration::from_secs(10)));
        Ok((config, context))
    }

    fn files(&self) -> Result<Option<Kubeconfig>> {
        let paths = if !self.kubeconfig.is_empty() || self.host.is_some() {
            self.kubeconfig.clone()
        } else {
            let listed = std::env::var_os("KUBECONFIG")
                .filter(|list| !list.is_empty())
                .map(|list| std::env::split_paths(&list).collect());
            let paths: Vec<PathBuf> =
                listed.or_else(|| Some(vec![std::env::home_dir()?.join(".kube/config")])).unwrap_or_default();
            paths.into_iter().filter(|path| path.exists()).collect()
        };
        let mut merged: Option<Kubeconfig> = None;
        for path in paths {
            let mut next =
                Kubeconfig::read_from(&path).map_err(|error| unusable(format!("{}: {error}", path.display())))?;
            next.current_context = next.current_context.filter(|name| !name.is_empty());
            merged = Some(merged.unwrap_or_default().merge(next).map_err(unusable)?);
        }
        Ok(merged)
    }

    async fn in_context(&self, files: Kubeconfig) -> Result<(Config, String)> {
        let name = self.context.clone().or(files.current_context.clone());
        let mut document = serde_json::to_value(&files).map_err(unusable)?;
        let named = |list: &str, field: &str, name: &Value| {
            document[list]
                .as_array()
                .into_iter()
                .flatten()
                .find(|item| item["name"] == *name)
                .map(|item| item[field].clone())
        };
        let context = match &name {
            Some(name) => named("contexts", "context", &json!(name))
                .ok_or_else(|| unusable(format!("it has no context \"{name}\"")))?,
            None if self.host.is_some() => json!({}),
            None => return Err(unusable(KubeconfigError::CurrentContextNotSet)),
        };
        let mut cluster =
            named("clusters", "cluster", &context["cluster"]).filter(Value::is_object).unwrap_or(json!({}));
        let mut user = named("users", "user", &context["user"]).filter(Value::is_object).unwrap_or(json!({}));
        self.overrides(&mut cluster, &mut user);
        document = json!({
            "clusters": [{"name": OVERRIDDEN, "cluster": cluster}],
            "users": [{"name": OVERRIDDEN, "user": user}],
            "contexts": [{"name": OVERRIDDEN, "context": {"cluster": OVERRIDDEN, "user": OVERRIDDEN, "namespace": context["namespace"]}}],
            "current-context": OVERRIDDEN,
        });
        let files = serde_json::from_value(document).map_err(|_| unusable("its settings do not fit together"))?;
        let config = Config::from_custom_kubeconfig(files, &KubeConfigOptions::default()).await.map_err(unusable)?;
        Ok((config, name.unwrap_or_else(|| "(none)".into())))
    }

    fn overrides(&self, cluster: &mut Value, user: &mut Value) {
        let packed = |pem: &Option<String>| pem.as_ref().map(|pem| STANDARD.encode(pem));
        let host =
            self.host.as_ref().map(|host| if host.contains("://") { host.clone() } else { format!("https://{host}") });
        let exec = self.exec.as_ref().map(|exec| {
            let env: Vec<_> = exec.env.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
            json!({"apiVersion": exec.api_version, "command": exec.command, "args": exec.args, "env": env, "interactiveMode": "Never"})
        });
        let set = |into: &mut Value, mut fields: Value| {
            fields.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
            combine(into, &fields);
        };
        set(
            cluster,
            json!({
                "server": host,
                "certificate-authority-data": packed(&self.cluster_ca_certificate),
                "insecure-skip-tls-verify": self.insecure.then_some(true),
                "tls-server-name": self.tls_server_name,
                "proxy-url": self.proxy_url,
            }),
        );
        if self.token.is_some() || exec.is_some() || self.client_key.is_some() {
            *user = json!({});
        }
        set(
            user,
            json!({
                "token": self.token,
                "client-certificate-data": packed(&self.client_certificate),
                "client-key-data": packed(&self.client_key),
                "exec": exec,
            }),
        );
    }

    /// The flags that aim a suggested command at the same cluster.
    pub(crate) fn flags(&self) -> Vec<String> {
        let file = self
            .kubeconfig
            .first()
            .filter(|_| self.kubeconfig.len() == 1)
            .map(|path| format!("--kubeconfig={}", path.display()));
        file.into_iter().chain(self.context.iter().map(|context| format!("--context={context}"))).collect()
    }
}
