//! `terraform-provider-unwind` answers Terraform's plugin protocol, and reports the engine's events as diagnostics.

mod changes;
mod logging;
mod notices;
mod plugin;
mod protocol;
mod provider;
mod rules;
mod schema;
mod settings;
mod state;
mod teardown;
mod tls;
mod values;
mod vocabulary;

use std::process::ExitCode;

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    logging::start();

    match plugin::serve().await {
        // A credential plugin that hangs must not keep us from exiting.
        Ok(()) => std::process::exit(0),
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
