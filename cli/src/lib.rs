//! The `unwind` and `kubectl-unwind` programs. This is not a library for others: use `kube-unwind` for that.

#![doc(hidden)]

mod args;
mod backups;
mod commands;
mod connection;
mod exit;
mod hints;
mod logging;
mod manual;
mod output;
mod requests;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};
use kube_unwind::Error;

use crate::args::Cli;
use crate::exit::Exit;
use crate::output::Output;

pub fn main(invoked_as: &'static str) -> ExitCode {
    let matches =
        Cli::command().bin_name(invoked_as).try_get_matches().unwrap_or_else(|error| hints::explain(error).exit());
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());

    logging::start(cli.global.verbose);
    let output = Output::start(&cli.global);

    let exit = match run(&cli, &output) {
        Ok(exit) => exit,
        Err(error) => {
            output.error(&error);
            Exit::of(&error)
        }
    };

    output.finish();
    exit.code().into()
}

fn run(cli: &Cli, output: &Output) -> Result<Exit, Error> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .map_err(|error| Error::Failed(format!("cannot start: {error}")))?;

    let result = runtime.block_on(commands::run(cli, output));

    // A credential plugin that hangs must not keep us from exiting.
    runtime.shutdown_background();
    result
}
