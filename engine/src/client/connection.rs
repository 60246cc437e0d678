//! Finds the cluster and the credentials as kubectl does, and never falls back from one that was named to another.

use std::path::PathBuf;
use std::time::Duration;

use kube::Config;
use kube_unwind_plan::k8s::identity::is_dns_label;
use kube_unwind_plan::util::text::printable;

use super::{ClientError, kubeconfig};
use crate::error::Error;
use crate::error::Result;
use crate::input::error::InputError;
use crate::util::blocking;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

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
    /// Like `host`, but the rest still comes from the usual kubeconfig, as with kubectl's `--server`.
    pub server: Option<String>,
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

impl Connection {
    /// The names of the kubeconfig's contexts, and the one that is in use. It blocks while it reads the files.
    pub fn contexts(&self) -> Result<(Vec<String>, Option<String>), Error> {
        let files = kubeconfig::read(self).map_err(Error::with_default_wording)?.unwrap_or_default();
        Ok((
            files.contexts.into_iter().map(|named| named.name).collect(),
            self.context.clone().or(files.current_context),
        ))
    }

    /// The client's settings, and the name of the context.
    pub(crate) async fn resolve(&self) -> Result<(Config, String)> {
        self.validate()?;

        // kube reads the files in an async function that blocks, and a file may be a pipe that never ends.
        let (connection, runtime) = (self.clone(), tokio::runtime::Handle::current());
        blocking::off_runtime(move || runtime.block_on(connection.read_files())).await
    }

    async fn read_files(&self) -> Result<(Config, String)> {
        let files = kubeconfig::read(self)?;
        if files.is_none() && self.host.is_none() && self.server.is_none() && self.context.is_none() {
            // In a pod, a KUBECONFIG that a failed step never wrote must not aim the run at the pod's own cluster.
            if let Some(listed) = std::env::var_os("KUBECONFIG").filter(|listed| !listed.is_empty()) {
                return Err(ClientError::NoKubeconfig(printable(&listed.to_string_lossy()).into_owned()).into());
            }
            let config = Config::incluster().map_err(|_| ClientError::NoCluster)?;
            return Ok((self.adjust(config), "in-cluster".to_owned()));
        }

        let files = files.unwrap_or_default();
        let context = self.context.as_deref().or(files.current_context.as_deref());
        let config = kubeconfig::load(self, &files, context).await?;
        Ok((self.adjust(config), context.unwrap_or("(none)").to_owned()))
    }

    fn validate(&self) -> Result<(), InputError> {
        if let Some(namespace) = &self.namespace
            && !is_dns_label(namespace)
        {
            return Err(InputError::InvalidNamespace { name: namespace.clone() });
        }
        if self.impersonate.is_none() && !self.impersonate_groups.is_empty() {
            return Err(InputError::GroupsWithoutUser);
        }
        Ok(())
    }

    /// Applies the settings that hold both for a kubeconfig and inside a pod.
    fn adjust(&self, mut config: Config) -> Config {
        if let Some(namespace) = &self.namespace {
            config.default_namespace.clone_from(namespace);
        }
        if config.default_namespace.is_empty() {
            config.default_namespace = "default".into();
        }

        if self.impersonate.is_some() {
            config.auth_info.impersonate.clone_from(&self.impersonate);
            config.auth_info.impersonate_groups = Some(self.impersonate_groups.clone());
        }

        // On the same machine, compression costs more time than it saves.
        if matches!(config.cluster_url.host(), Some("127.0.0.1" | "localhost" | "[::1]")) {
            config.disable_compression = true;
        }
        // The engine has its own retry policy.
        config.default_retry = false;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        config
    }

    /// The flags that aim a suggested command at the same cluster.
    pub(crate) fn flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        // kubectl's flag takes only one file.
        if let [path] = &self.kubeconfig[..] {
            flags.push(format!("--kubeconfig={}", path.display()));
        }
        if let Some(context) = &self.context {
            flags.push(format!("--context={context}"));
        }
        flags.extend(self.server.as_ref().filter(|url| !url.contains('@')).map(|url| format!("--server={url}")));
        flags
    }
}
