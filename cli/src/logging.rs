//! The log that `-v` turns on.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::{self, format::FmtSpan};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// `verbosity` is the number of times that `-v` was given.
pub fn start(verbosity: u8) {
    let level = match verbosity {
        0 => return,
        1 => Level::INFO,
        2 => Level::DEBUG,
        _ => Level::TRACE,
    };

    // A dependency could log a header or a body, which may hold a credential or the value of a Secret.
    let own_crates = Targets::new().with_target("kube_unwind", level);
    // Reporting a failed write would panic if standard error is closed, and that must not end a teardown.
    let to_stderr =
        fmt::layer().with_writer(std::io::stderr).with_span_events(FmtSpan::CLOSE).log_internal_errors(false);
    tracing_subscriber::registry().with(own_crates).with(to_stderr).init();
}
