//! The handle that every operation starts from.

use std::sync::Arc;

use kube_unwind_plan::k8s::identity::{ObjectRef, Uid, Within};
use kube_unwind_plan::k8s::kinds::NAMESPACE;
use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::model::error::Result as Planned;
use kube_unwind_plan::model::saved_plan::ClusterIdentity;
use kube_unwind_plan::render::commands::Commands;
use kube_unwind_plan::render::wording::Wording;
use kube_unwind_plan::snapshot::view::View;
use tracing::{Instrument, info, info_span};

use crate::client::connection::Connection;
use crate::client::{ApiClient, ClientError};
use crate::error::{Result, RunError};
use crate::public::error::Error;
use crate::public::vocabulary::{ForPlanner, Vocabulary};

/// A connection to one cluster. Clones share it.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) api: Arc<ApiClient>,
    pub(crate) wording: Wording,
}

impl Cluster {
    /// Reads the settings and the credentials. It sends no request yet.
    pub async fn connect(connection: &Connection) -> Result<Self, Error> {
        Self::open(connection).await.map_err(Error::with_default_wording)
    }

    /// Like [`Cluster::connect`], but returns `None` if there is no kubeconfig and this is not a pod.
    pub async fn connect_if_configured(connection: &Connection) -> Result<Option<Self>, Error> {
        match Self::open(connection).await {
            Ok(cluster) => Ok(Some(cluster)),
            Err(RunError::Client(ClientError::NoCluster)) => Ok(None),
            Err(error) => Err(Error::with_default_wording(error)),
        }
    }

    async fn open(connection: &Connection) -> Result<Self> {
        let (config, context) = connection.resolve().await?;
        let api = ApiClient::new(config, context).await?;
        let commands = Commands { connection_flags: connection.flags() };
        Ok(Self { api: Arc::new(api), wording: Wording { commands, ..Wording::default() } })
    }

    /// Makes hints name your program's options in place of the command line's flags.
    #[must_use]
    pub fn with_vocabulary(mut self, vocabulary: impl Vocabulary + 'static) -> Self {
        self.wording.vocabulary = Arc::new(ForPlanner(vocabulary));
        self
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
        let identity = self.operation("identity", self.read_identity()).await?;
        Ok(identity.uid.map(|uid| uid.0.to_string()))
    }

    pub(crate) async fn read_identity(&self) -> Result<ClusterIdentity> {
        let id = ObjectRef::cluster_scoped(NAMESPACE, "kube-system");
        let read_uid = |view: &View| match view.get(&id, Depth::Metadata) {
            Ok(Some(namespace)) => Ok(Some(namespace.uid.clone())),
            Ok(None) | Err(_) => Ok(None),
        };
        Ok(self.identity_with(self.ask(read_uid).await?))
    }

    pub(crate) fn identity_with(&self, uid: Option<Uid>) -> ClusterIdentity {
        ClusterIdentity { uid, server: self.server(), context: self.api.context.clone() }
    }

    /// Makes every run on this connection, now or later, end promptly with [`Error::Interrupted`].
    pub fn interrupt(&self) {
        self.api.interrupted.send_replace(true);
    }

    /// Does the work of one public method inside a `run` span, and words its error.
    pub(crate) async fn operation<T>(&self, name: &str, work: impl Future<Output = Result<T>>) -> Result<T, Error> {
        let span = info_span!("run", operation = name);
        info!(parent: &span, "started");

        match Box::pin(work).instrument(span.clone()).await {
            Ok(value) => Ok(value),
            Err(error) => {
                info!(parent: &span, code = error.code(), "ended with an error");
                let mut wording = self.wording.clone();
                name.clone_into(&mut wording.invocation.subcommand);
                Err(Error::worded(error, &wording))
            }
        }
    }

    /// Answers a question that changes nothing.
    pub(crate) async fn ask<T>(&self, question: impl Fn(&View) -> Planned<T>) -> Result<T> {
        self.until_interrupted(self.api.observe(question)).await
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

/// No namespace means the whole cluster, and so does an empty one.
pub fn within(namespace: Option<&str>) -> Within<'_> {
    match namespace {
        None | Some("") => Within::Cluster,
        Some(namespace) => Within::Namespace(namespace),
    }
}
