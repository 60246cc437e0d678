//! Completion in a shell, with names from the kubeconfig and from the cluster.

use std::env;
use std::time::Duration;

use clap::{Arg, Command, CommandFactory};
use clap_complete::env::Shells;
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate, Shell};
use kube_unwind::{Cluster, Connection};

use crate::args::Cli;

const VARIABLE: &str = "UNWIND_COMPLETE";
/// A shell that hangs is worse than one that offers nothing.
const PATIENCE: Duration = Duration::from_secs(2);

/// If a shell is asking, this answers it and ends the program.
pub fn answer_the_shell() {
    CompleteEnv::with_factory(command).var(VARIABLE).complete();
}

pub fn script(shell: Shell) -> String {
    let mut script = Vec::new();
    if let Some(completer) = Shells::builtins().completer(&shell.to_string()) {
        completer
            .write_registration(VARIABLE, "unwind", "unwind", "unwind", &mut script)
            .expect("a Vec takes any write");
    }
    String::from_utf8_lossy(&script).into_owned()
}

fn command() -> Command {
    let offering = |names: fn() -> Option<Vec<String>>| {
        ArgValueCandidates::new(move || names().unwrap_or_default().into_iter().map(CompletionCandidate::new).collect())
    };
    let with_names = |arg: Arg| match arg.get_id().as_str() {
        "namespace" => arg.add(offering(|| ask(async |cluster| cluster.namespaces().await.ok()))),
        "context" => arg.add(offering(|| Some(connection().contexts().ok()?.0))),
        "target" | "targets" | "name" => arg.add(offering(installations)),
        _ => arg,
    };
    Cli::command().mut_args(with_names).mut_subcommands(|command| command.mut_args(with_names))
}

fn installations() -> Option<Vec<String>> {
    let listing = ask(async |cluster| cluster.list(Some(cluster.namespace())).await.ok())?;
    let targets = listing.installations.into_iter().map(|found| found.target);

    // bash makes a word of each colon, and completes only what follows it.
    let words: Vec<String> = env::args().collect();
    let prefix = match &words[..] {
        [.., prefix, colon] if colon == ":" => {
            return Some(after(prefix, targets).map(|name| format!(":{name}")).collect());
        }
        [.., prefix, colon, _] if colon == ":" => prefix,
        _ => return Some(targets.collect()),
    };
    Some(after(prefix, targets).collect())
}

fn after(prefix: &str, targets: impl Iterator<Item = String>) -> impl Iterator<Item = String> {
    targets.filter_map(move |target| Some(target.strip_prefix(prefix)?.strip_prefix(':')?.to_owned()))
}

/// The line is not complete, so the parser cannot read it.
fn connection() -> Connection {
    let words: Vec<String> = env::args()
        .flat_map(|word| word.splitn(2, '=').map(str::to_owned).collect::<Vec<_>>())
        .filter(|word| !word.is_empty())
        .collect();
    let finished = &words[..words.len() - usize::from(env::args().next_back().is_some_and(|word| !word.is_empty()))];
    let value_of =
        |flags: &[&str]| finished.windows(2).rfind(|pair| flags.contains(&&*pair[0])).map(|pair| pair[1].clone());

    let mut connection = Connection::default();
    connection.kubeconfig.extend(value_of(&["--kubeconfig"]).map(Into::into));
    connection.context = value_of(&["--context"]);
    connection.namespace = value_of(&["-n", "--namespace"]);
    connection
}

fn ask<T>(question: impl AsyncFnOnce(Cluster) -> Option<T>) -> Option<T> {
    let runtime = tokio::runtime::Runtime::new().ok()?;
    let asking = async { question(Cluster::connect(&connection()).await.ok()?).await };
    let answer = runtime.block_on(async { tokio::time::timeout(PATIENCE, asking).await });
    runtime.shutdown_background();
    answer.ok()?
}
