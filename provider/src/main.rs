//! `terraform-provider-unwind`: the plugin protocol in, the engine's events out as diagnostics.

mod plugin;
mod protocol;
mod provider;
mod schema;
mod settings;
mod teardown;
mod values;

use std::process::ExitCode;

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    match plugin::serve().await {
        // A credential plugin that hangs must not keep us from exiting.
        Ok(()) => std::process::exit(0),
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
