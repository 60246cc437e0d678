//! The `unwind` and `kubectl-unwind` programs. This is no library: use `kube-unwind` for that.

#![doc(hidden)]

mod args;
mod commands;
mod manual;
mod output;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};
use kube_unwind::Error;

use crate::args::Cli;
use crate::output::Output;

const STUCK: u8 = 4;
const INTERRUPTED: u8 = 130;

/// The exit code, and its name in JSON.
fn classify(error: &Error) -> (u8, &'static str) {
    match error {
        Error::NotFound(_) => (1, "not-found"),
        Error::Input(_) => (2, "input"),
        Error::Refused(_) | Error::NotConfirmed => (3, "refused"),
        Error::Stuck { .. } => (STUCK, "stuck"),
        Error::Interrupted => (INTERRUPTED, "interrupted"),
        _ => (1, "failed"),
    }
}

pub fn main(invoked_as: &'static str) -> ExitCode {
    let matches = Cli::command().bin_name(invoked_as).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let output = Output::start(&cli.global);
    let result = match tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build() {
        Ok(runtime) => {
            let result = runtime.block_on(commands::run(&cli, &output));
            // A credential plugin that hangs must not keep us from exiting.
            runtime.shutdown_background();
            result
        }
        Err(error) => Err(Error::Failed(format!("cannot start: {error}"))),
    };
    let code = result.unwrap_or_else(|error| {
        let (code, kind) = classify(&error);
        output.error(&error, kind, code);
        code
    });
    output.finish();
    code.into()
}
