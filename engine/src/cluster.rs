//! The handle that every operation starts from.

use std::sync::Arc;

use futures::future::BoxFuture;
use kube_unwind_plan::k8s::identity::{ObjectRef, Uid, Within};
use kube_unwind_plan::k8s::kinds::NAMESPACE;
use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::model::error::Result as Planned;
use kube_unwind_plan::model::saved_plan::ClusterIdentity;
use kube_unwind_plan::render::wording::{Commands, Vocabulary, Wording};
use kube_unwind_plan::snapshot::view::View;
use tracing::{Instrument, info, info_span};

use crate::client::ApiClient;
use crate::client::connection::Connection;
use crate::error::{Error, Result, RunError};

/// A call that is under way. It is boxed, so that its code is compiled once, and not again in each program.
pub type Operation<'a, T> = BoxFuture<'a, Result<T, Error>>;

/// A connection to one cluster. Clones share it.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) api: Arc<ApiClient>,
    pub(crate) wording: Wording,
}

impl Cluster {
    /// Reads the settings and the credentials. It sends no request yet.
    ///
    /// If there is no kubeconfig and this is not a pod, the error has the code `no-cluster`.
    pub fn connect(connection: &Connection) -> Operation<'_, Self> {
        Box::pin(async {
            let (config, context) = connection.resolve().await.map_err(Error::with_default_wording)?;
            let api = ApiClient::new(config, context).await.map_err(Error::with_default_wording)?;
            let commands = Commands { connection_flags: connection.flags() };
            Ok(Self { api: Arc::new(api), wording: Wording { commands, ..Wording::default() } })
        })
    }

    /// Makes hints name your program's options in place of the command line's flags.
    #[must_use]
    pub fn with_vocabulary(mut self, vocabulary: impl Vocabulary + 'static) -> Self {
        self.wording.vocabulary = Arc::new(vocabulary);
        self
    }

    /// The namespace that targets and manifests are in unless they say otherwise.
    pub fn namespace(&self) -> &str {
        &self.api.config.default_namespace
    }

    /// The name of the kubeconfig context.
    pub fn context(&self) -> &str {
        &self.api.context
    }

    /// The server's URL.
    pub fn server(&self) -> String {
        self.api.server()
    }

    /// The UID of `kube-system`, which tells this cluster from a later one at the same address. It is `None` if the
    /// caller may not read it.
    pub fn identity(&self) -> Operation<'_, Option<String>> {
        self.operation("identity", async { Ok(self.read_identity().await?.uid.map(|uid| uid.to_string())) })
    }

    pub(crate) async fn read_identity(&self) -> Result<ClusterIdentity> {
        let id = ObjectRef::cluster_scoped(NAMESPACE, "kube-system");
        let read_uid = |view: &View| match view.require(&id, Depth::Metadata) {
            Err(unreadable) if unreadable.failure.is_forbidden() => Ok(None),
            read => Ok(read?.map(|namespace| namespace.uid.clone())),
        };
        Ok(self.identity_with(self.ask(read_uid).await?))
    }

    pub(crate) fn identity_with(&self, uid: Option<Uid>) -> ClusterIdentity {
        ClusterIdentity { uid, server: self.server(), context: self.api.context.clone() }
    }

    /// Makes every run on this connection, now or later, end promptly with [`ErrorKind::Interrupted`](crate::ErrorKind).
    pub fn interrupt(&self) {
        self.api.interrupted.send_replace(true);
    }

    /// Does the work of one public method inside a `run` span, and words its error.
    pub(crate) fn operation<'a, T>(
        &self,
        name: &'static str,
        work: impl Future<Output = Result<T>> + Send + 'a,
    ) -> Operation<'a, T> {
        let mut wording = self.wording.clone();
        name.clone_into(&mut wording.invocation.subcommand);
        let work = Box::pin(work);
        let logged = async move {
            info!("started");
            let result = work.await.map_err(|error| Error::worded(error, &wording));
            result.inspect_err(|error| info!(code = error.code(), "ended with an error"))
        };
        Box::pin(logged.instrument(info_span!("run", operation = name)))
    }

    /// Answers a question that changes nothing.
    pub(crate) async fn ask<T: Send>(&self, question: impl Fn(&View) -> Planned<T> + Sync) -> Result<T> {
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
pub(crate) fn within(namespace: Option<&str>) -> Within<'_> {
    namespace.filter(|name| !name.is_empty()).into()
}
