//! The handle that every operation starts from.

use std::sync::Arc;

use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::k8s::kinds::NAMESPACE;
use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::util::text::Commands;

use crate::client::ApiClient;
use crate::client::connection::Connection;
use crate::error::{Result, RunError};
use crate::public::error::Error;

/// A connection to one cluster. Clones share it.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) api: Arc<ApiClient>,
}

impl Cluster {
    /// Reads the settings and the credentials. It sends no request yet.
    pub async fn connect(connection: &Connection) -> Result<Self, Error> {
        let (config, context) = connection.resolve().await?;
        Ok(Self {
            api: Arc::new(ApiClient::new(config, context, Commands { connection_flags: connection.flags() }).await?),
        })
    }

    /// The namespace that targets and manifests are in unless they say otherwise.
    pub fn namespace(&self) -> &str {
        &self.api.config.default_namespace
    }

    /// The server's URL.
    pub fn server(&self) -> String {
        self.api.server()
    }

    /// The UID of `kube-system`, which tells this cluster from a later one at the same address. It is `None` if the
    /// caller may not read it.
    pub async fn identity(&self) -> Result<Option<String>, Error> {
        let id = ObjectRef::new(NAMESPACE, "", "kube-system");
        let read = self.api.observe(|view| Ok(view.get(&id, Depth::Metadata).ok().flatten()));
        Ok(self.until_interrupted(read).await?.map(|namespace| namespace.uid.0.to_string()))
    }

    /// Makes every run on this connection, now or later, end promptly with [`Error::Interrupted`].
    pub fn interrupt(&self) {
        self.api.interrupted.send_replace(true);
    }

    pub(crate) async fn until_interrupted<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut interrupted = self.api.interrupted.subscribe();
        tokio::select! {
            biased;
            _ = interrupted.wait_for(|interrupted| *interrupted) => Err(RunError::Interrupted),
            result = work => result,
        }
    }
}
