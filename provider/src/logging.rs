//! The log that `TF_LOG` turns on. Terraform copies the standard error of a provider into its own log.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::{self, format::FmtSpan};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::settings::variable;

pub fn start() {
    let Some(wanted) = variable("TF_LOG_PROVIDER").or_else(|| variable("TF_LOG")) else { return };
    let level = match wanted.to_lowercase().as_str() {
        "off" => return,
        "error" => Level::ERROR,
        "warn" => Level::WARN,
        "info" => Level::INFO,
        "debug" => Level::DEBUG,
        // Terraform also reads any other word as `trace`.
        _ => Level::TRACE,
    };

    // A dependency could log a header or a body, which may hold a credential or the value of a Secret.
    let own_crates = Targets::new().with_target("kube_unwind", level);
    // Reporting a failed write would panic if standard error is closed, and that must not end a teardown.
    let to_stderr =
        fmt::layer().with_writer(std::io::stderr).with_span_events(FmtSpan::CLOSE).log_internal_errors(false);
    tracing_subscriber::registry().with(own_crates).with(to_stderr).init();
}
