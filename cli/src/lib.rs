//! The `unwind` and `kubectl-unwind` programs. This is not a library for others: use `kube-unwind` for that.

#![doc(hidden)]

mod args;
mod backups;
mod commands;
mod completion;
mod connection;
mod exit;
mod hints;
mod logging;
mod manual;
mod output;
mod requests;
mod settings;
mod signals;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};

use crate::args::Cli;
use crate::connection::Session;
use crate::exit::{Error, Exit};
use crate::output::Output;
use crate::signals::Interruption;

pub fn main(invoked_as: &'static str) -> ExitCode {
    completion::answer_the_shell();
    let matches =
        Cli::command().bin_name(invoked_as).try_get_matches().unwrap_or_else(|error| hints::explain(error).exit());
    let mut cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let settings = settings::fill_in(&mut cli);
    // A thread that reads input may outlive this function.
    let cli: &'static Cli = Box::leak(Box::new(cli));

    logging::start(cli.global.verbose);
    let output = Output::start(&cli.global);

    let exit = match settings.map(|lines| output.settings(lines)).and_then(|()| run(cli, &output)) {
        Ok(exit) => exit,
        Err(error) => {
            output.error(&error);
            Exit::of(&error)
        }
    };

    output.finish();
    exit.code().into()
}

fn run(cli: &'static Cli, output: &Output) -> Result<Exit, Error> {
    let cannot_start = |error| Error::Failed(format!("cannot start: {error}"));
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().map_err(cannot_start)?;

    let result = runtime.block_on(async {
        let session = Session::new(&cli.global, output, Interruption::listen(output.clone()).map_err(cannot_start)?)?;
        commands::run(cli, &session, output).await
    });

    // A read that hangs must not keep us from exiting.
    runtime.shutdown_background();
    result
}
