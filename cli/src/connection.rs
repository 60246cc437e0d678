//! Connects to the cluster, limits how long reads take, and handles signals.

use std::time::Duration;

use kube_unwind::{Cluster, Connection, Error, show_duration};

use crate::args::Global;
use crate::exit::Exit;
use crate::output::Output;

/// However short `--timeout` is, reads get this long.
const SHORTEST_READ: Duration = Duration::from_secs(15);

pub async fn connect(global: &Global, output: &Output) -> Result<Cluster, Error> {
    let cluster = with_timeout(global, Cluster::connect(&settings(global))).await?;
    tokio::spawn(handle_signals(cluster.clone(), output.clone()));
    Ok(cluster)
}

/// Returns `None` if there is no kubeconfig and this is not a pod.
pub async fn connect_if_configured(global: &Global, output: &Output) -> Result<Option<Cluster>, Error> {
    let cluster = with_timeout(global, Cluster::connect_if_configured(&settings(global))).await?;
    if let Some(cluster) = &cluster {
        tokio::spawn(handle_signals(cluster.clone(), output.clone()));
    }
    Ok(cluster)
}

/// Applies `--timeout` to a call that has no timeout of its own.
pub async fn with_timeout<T>(global: &Global, read: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    if global.timeout.is_zero() {
        return read.await;
    }

    let limit = global.timeout.max(SHORTEST_READ);
    match tokio::time::timeout(limit, read).await {
        Ok(result) => result,
        Err(_) => Err(Error::Failed(format!("the server has not answered in {}", show_duration(limit)))),
    }
}

fn settings(global: &Global) -> Connection {
    let mut connection = Connection::default();
    if let Some(path) = &global.kubeconfig {
        connection.kubeconfig.push(path.clone());
    }
    connection.context = global.context.clone().filter(|context| !context.is_empty());
    connection.namespace = global.namespace.clone().filter(|namespace| !namespace.is_empty());
    connection.impersonate.clone_from(&global.impersonate);
    connection.impersonate_groups.clone_from(&global.impersonate_groups);
    connection
}

/// The first signal lets the run clean up, and the second ends the process at once.
async fn handle_signals(cluster: Cluster, output: Output) {
    next_signal().await;

    // A run that is blocked on the user's answer would not notice an interruption.
    if !output.is_asking() {
        cluster.interrupt();
        next_signal().await;
        output.finish();
    }
    std::process::exit(Exit::Interrupted.code().into());
}

async fn next_signal() {
    #[cfg(unix)]
    if let Ok(mut terminate) = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate()) {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
        return;
    }

    // A failure to listen is not a signal.
    if tokio::signal::ctrl_c().await.is_err() {
        std::future::pending::<()>().await;
    }
}
