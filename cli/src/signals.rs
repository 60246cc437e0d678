//! Handles SIGINT and SIGTERM from the start of a command. The first process of a container would ignore them otherwise.

use std::io;
use std::time::Duration;

use kube_unwind::Cluster;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::exit::Exit;
use crate::output::Output;

/// How long a run may take to release its locks.
const CLEAN_UP: Duration = Duration::from_secs(20);
/// Output blocks if nobody reads it.
const LAST_OUTPUT: Duration = Duration::from_millis(500);

/// Whether a signal has come.
#[derive(Clone)]
pub struct Interruption(watch::Receiver<bool>);

impl Interruption {
    /// The first signal lets the run clean up, and the second ends the process at once.
    pub fn listen(output: Output) -> io::Result<Self> {
        let mut signals = Signals::new()?;
        let (sender, receiver) = watch::channel(false);
        tokio::spawn(async move {
            signals.next().await;

            // A run that is blocked on the user's answer would not notice an interruption.
            if !output.is_asking() {
                sender.send_replace(true);
                let _ = timeout(CLEAN_UP, signals.next()).await;
                let _ = timeout(LAST_OUTPUT, tokio::task::spawn_blocking(move || output.finish())).await;
            }
            std::process::exit(Exit::Interrupted.code().into());
        });
        Ok(Self(receiver))
    }

    pub async fn happened(&self) {
        // The sender lasts as long as the process.
        let _ = self.0.clone().wait_for(|happened| *happened).await;
    }

    pub fn forward_to(&self, cluster: &Cluster) {
        let (interruption, cluster) = (self.clone(), cluster.clone());
        tokio::spawn(async move {
            interruption.happened().await;
            cluster.interrupt();
        });
    }
}

#[cfg(unix)]
struct Signals {
    interrupt: tokio::signal::unix::Signal,
    terminate: tokio::signal::unix::Signal,
}

#[cfg(unix)]
impl Signals {
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, terminate: signal(SignalKind::terminate())? })
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
