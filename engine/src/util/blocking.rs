//! Waits for work that may block for ever, as opening or reading a pipe can.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(20);

/// Returns `None` once the limit has passed or `is_cancelled` says so. The work's thread is then left behind.
pub fn within<T: Send + 'static>(
    limit: Duration,
    is_cancelled: impl Fn() -> bool,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let began = Instant::now();
    let (sender, receiver) = mpsc::channel();
    let thread = std::thread::spawn(move || drop(sender.send(work())));
    loop {
        match receiver.recv_timeout(POLL) {
            Ok(result) => return Some(result),
            Err(RecvTimeoutError::Timeout) if began.elapsed() < limit && !is_cancelled() => {}
            Err(RecvTimeoutError::Timeout) => return None,
            Err(RecvTimeoutError::Disconnected) => std::panic::resume_unwind(thread.join().err()?),
        }
    }
}

/// Does the work away from the runtime's threads, so that the caller can stop waiting by dropping the future.
pub async fn off_runtime<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
