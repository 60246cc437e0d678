//! Connects to the cluster, and applies `--timeout` and signals to every part of a command.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use kube_unwind::{Cluster, Connection, Operation, read_text, show_duration};
use tokio::sync::OnceCell;

use crate::args::Global;
use crate::exit::Error;
use crate::output::Output;
use crate::signals::Interruption;

/// However short `--timeout` is, reads from the cluster get this long.
const SHORTEST_READ: Duration = Duration::from_secs(15);
/// The same for reading files and for getting credentials.
const SHORTEST_START: Duration = Duration::from_secs(2);

pub struct Session {
    connection: Connection,
    snapshot: Option<PathBuf>,
    timeout: Duration,
    began: Instant,
    interruption: Interruption,
    output: Output,
    cluster: OnceCell<Cluster>,
}

impl Session {
    pub fn new(global: &Global, output: &Output, interruption: Interruption) -> Result<Self, Error> {
        Ok(Self {
            connection: settings(global)?,
            snapshot: global.snapshot.clone(),
            timeout: global.timeout(),
            began: Instant::now(),
            interruption,
            output: output.clone(),
            cluster: OnceCell::new(),
        })
    }

    /// A credential plugin runs only for the first call.
    pub async fn connect(&self) -> Result<Cluster, Error> {
        self.cluster.get_or_try_init(|| self.connect_anew()).await.cloned()
    }

    /// The targets that some words mean. Only the cluster can tell kubectl's `KIND NAME` from two releases.
    pub async fn targets(&self, words: &[String]) -> Result<Vec<String>, Error> {
        if words.len() < 2 || words.iter().any(|word| word.contains(['/', ':'])) {
            return Ok(words.to_vec());
        }
        self.read(self.connect().await?.targets_in(words)).await
    }

    /// Where a search of the cluster looks. `None` means everywhere.
    pub async fn search_area(&self, all_namespaces: bool) -> Result<Option<String>, Error> {
        if all_namespaces {
            return Ok(None);
        }
        if self.connection.namespace.is_some() {
            return Ok(self.connection.namespace.clone());
        }
        let cluster = self.connect().await?;
        if self.read(cluster.may_look_everywhere()).await? {
            return Ok(None);
        }
        self.output.note(
            "only-one-namespace",
            &format!("you may not look in every namespace, so this looks only in {}", cluster.namespace()),
        );
        Ok(Some(cluster.namespace().to_owned()))
    }

    async fn connect_anew(&self) -> Result<Cluster, Error> {
        let late = |limit| {
            Error::Failed(format!("timed out after {limit}, waiting for the kubeconfig or its credential plugin"))
        };
        let cluster = match (self.snapshot.clone(), self.connection.namespace.clone()) {
            (Some(file), namespace) => {
                self.read_input(move || Ok(Cluster::from_snapshot(&file, namespace.as_deref())?)).await?
            }
            (None, _) => self.limit(SHORTEST_START, late, Cluster::connect(&self.connection)).await?,
        };
        self.interruption.forward_to(&cluster);
        self.output.set_context(cluster.context());
        Ok(cluster)
    }

    /// For work that reads files or standard input, which may never end.
    pub async fn read_input<T: Send + 'static>(
        &self,
        read: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let work = async { tokio::task::spawn_blocking(read).await.map_err(|error| Error::Failed(error.to_string()))? };
        let late = |limit| Error::Input(format!("timed out after {limit}, reading a file or standard input"));
        self.limit(SHORTEST_START, late, work).await
    }

    /// For a call that changes nothing, and has no timeout of its own.
    pub async fn read<T>(&self, read: Operation<'_, T>) -> Result<T, Error> {
        self.limit(SHORTEST_READ, |limit| Error::Failed(format!("the server has not answered in {limit}")), read).await
    }

    /// What is left of `--timeout` for a run. It loses only whole seconds, because messages show it.
    pub fn time_left(&self) -> Duration {
        let spent = Duration::from_secs(self.began.elapsed().as_secs());
        // Zero would mean no limit.
        self.timeout.saturating_sub(spent).max(self.timeout.min(Duration::from_secs(1)))
    }

    async fn limit<T>(
        &self,
        shortest: Duration,
        late: impl FnOnce(String) -> Error,
        work: impl Future<Output = Result<T, impl Into<Error>>>,
    ) -> Result<T, Error> {
        tokio::select! {
            biased;
            () = self.interruption.happened() => Err(Error::Interrupted),
            result = work => result.map_err(Into::into),
            () = tokio::time::sleep(self.time_left().max(shortest)), if !self.timeout.is_zero() => {
                Err(late(show_duration(self.timeout.max(shortest))))
            }
        }
    }
}

pub fn settings(global: &Global) -> Result<Connection, Error> {
    let mut connection = Connection::default();
    if let Some(path) = &global.kubeconfig {
        connection.kubeconfig.push(path.clone());
    }
    connection.context = global.context.clone().filter(|context| !context.is_empty());
    connection.namespace = global.namespace.clone().filter(|namespace| !namespace.is_empty());
    connection.impersonate.clone_from(&global.impersonate);
    connection.impersonate_groups.clone_from(&global.impersonate_groups);

    let given = &global.credentials;
    let read = |path: &Option<PathBuf>| path.as_deref().map(read_text).transpose();
    connection.server.clone_from(&given.server);
    connection.token.clone_from(&given.token);
    connection.cluster_ca_certificate = read(&given.certificate_authority)?;
    connection.client_certificate = read(&given.client_certificate)?;
    connection.client_key = read(&given.client_key)?;
    connection.insecure = given.insecure_skip_tls_verify == Some(true);
    connection.tls_server_name.clone_from(&given.tls_server_name);
    Ok(connection)
}
