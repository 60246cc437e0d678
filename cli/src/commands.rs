//! Turns each command into a call to the library, and hands the result to the output.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::CommandFactory;
use kube_unwind::{
    Apply, Cluster, Component, Connection, Delete, Error, Guard, GuardInstallation, Manifests, Rules, read_rules,
};

use crate::args::{ApplyArgs, Cli, Command, DeleteArgs, Format, Global, GuardArgs, InputArgs};
use crate::output::Output;
use crate::{INTERRUPTED, STUCK, manual};

/// However short `--timeout` is, reads get this long.
const SHORTEST_READ: Duration = Duration::from_secs(15);

pub async fn run(cli: &Cli, output: &Output) -> Result<u8, Error> {
    let global = &cli.global;
    if global.output == Format::Mermaid && !(matches!(cli.command, Command::Delete(_)) && global.is_dry_run()) {
        return Err(Error::Input("-o mermaid draws a plan, so it needs `delete --dry-run`".into()));
    }
    let rules = read_rules(&global.rules)?;
    let inspected = |targets: &[String]| {
        let mut delete = Delete::new(targets);
        delete.rules = rules.clone();
        delete.validate().map(|()| delete)
    };
    match &cli.command {
        Command::Apply(args) => {
            let apply = apply(args, global, rules)?;
            output.applied(&connect(global, output).await?.apply(&apply, output).await?);
        }
        Command::Delete(args) => {
            let delete = delete(args, global, rules)?;
            output.deleted(&connect(global, output).await?.delete(&delete, output).await?);
        }
        Command::Why { targets, all_namespaces } => {
            let target = (!targets.is_empty()).then(|| inspected(targets)).transpose()?;
            let cluster = connect(global, output).await?;
            let findings = match &target {
                Some(target) => in_time(global, cluster.why(target)).await?,
                None => in_time(global, cluster.stuck(global.namespace.as_deref().filter(|_| !all_namespaces))).await?,
            };
            output.findings(&findings);
            return Ok(if findings.is_empty() { 0 } else { STUCK });
        }
        Command::List { all_namespaces } => {
            let cluster = connect(global, output).await?;
            let namespace = (!all_namespaces).then(|| cluster.namespace());
            output.listing(&in_time(global, cluster.list(namespace)).await?, namespace);
        }
        Command::Status { targets } => {
            let target = inspected(targets)?;
            output.status(&in_time(global, connect(global, output).await?.status(&target)).await?);
        }
        Command::Diff(args) => {
            let apply = input(args, rules)?;
            output.differences(&in_time(global, connect(global, output).await?.diff(&apply)).await?);
        }
        Command::Guard(args) => guard(args, global, rules, output).await?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "unwind", &mut script);
            output.print(String::from_utf8_lossy(&script).trim_end());
        }
        Command::Manual { folder: Some(folder) } => manual::write_pages(folder)?,
        Command::Manual { folder: None } => output.print(manual::reference().trim_end()),
    }
    Ok(0)
}

async fn in_time<T>(global: &Global, read: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    if global.timeout.is_zero() {
        return read.await;
    }
    let limit = global.timeout.max(SHORTEST_READ);
    let late = |_| Error::Failed(format!("the server has not answered in {}", kube_unwind::show_duration(limit)));
    tokio::time::timeout(limit, read).await.map_err(late)?
}

fn connection(global: &Global) -> Connection {
    let mut connection = Connection::default();
    connection.kubeconfig = global.kubeconfig.iter().cloned().collect();
    connection.context = global.context.clone().filter(|context| !context.is_empty());
    connection.namespace = global.namespace.clone().filter(|namespace| !namespace.is_empty());
    connection.impersonate.clone_from(&global.impersonate);
    connection.impersonate_groups.clone_from(&global.impersonate_groups);
    connection
}

/// From here on, a first signal ends the run tidily and a second ends it at once.
async fn connect(global: &Global, output: &Output) -> Result<Cluster, Error> {
    let cluster = in_time(global, Cluster::connect(&connection(global))).await?;
    let (interruptible, output) = (cluster.clone(), output.clone());
    tokio::spawn(async move {
        signal().await;
        if !output.is_asking() {
            interruptible.interrupt();
            signal().await;
        }
        std::process::exit(INTERRUPTED.into());
    });
    Ok(cluster)
}

async fn signal() {
    #[cfg(unix)]
    if let Ok(mut terminate) = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate()) {
        return tokio::select! { _ = terminate.recv() => (), _ = tokio::signal::ctrl_c() => () };
    }
    if tokio::signal::ctrl_c().await.is_err() {
        std::future::pending().await
    }
}

fn input(args: &InputArgs, rules: Rules) -> Result<Apply, Error> {
    let uses: Vec<_> = args
        .uses
        .iter()
        .map(|text| text.split_once('=').map_or((&**text, None), |(name, path)| (name, Some(path))))
        .collect();
    let paths = args
        .files
        .iter()
        .chain(&args.steps)
        .map(PathBuf::as_path)
        .chain(uses.iter().filter_map(|(_, path)| path.map(Path::new)));
    if paths.filter(|path| *path == Path::new("-")).count() > 1 {
        return Err(Error::Input("standard input can be read only once".into()));
    }
    let mut apply = Apply::new(&args.name, Manifests::read(&args.files)?);
    apply.steps = args.steps.iter().map(|path| Manifests::read([path])).collect::<Result<_, _>>()?;
    for (name, path) in uses {
        apply.uses.push(Component::new(name, path.map(|path| Manifests::read([path])).transpose()?));
    }
    (apply.adopt, apply.allow_empty, apply.rules) = (args.adopt, args.allow_empty, rules);
    apply.validate().map(|()| apply)
}

fn apply(args: &ApplyArgs, global: &Global, rules: Rules) -> Result<Apply, Error> {
    let mut apply = input(&args.input, rules)?;
    (apply.force_conflicts, apply.replace, apply.no_wait) = (args.force_conflicts, args.replace, args.no_wait);
    (apply.include, apply.keep, apply.abandon) =
        (args.scope.include.clone(), args.scope.keep.clone(), args.scope.abandon);
    (apply.dry_run, apply.timeout) = (global.is_dry_run(), global.timeout);
    Ok(apply)
}

fn delete(args: &DeleteArgs, global: &Global, rules: Rules) -> Result<Delete, Error> {
    let mut delete = Delete::new(&args.targets);
    delete.manifests = (!args.files.is_empty()).then(|| Manifests::read(&args.files)).transpose()?;
    (delete.include, delete.keep, delete.abandon) =
        (args.scope.include.clone(), args.scope.keep.clone(), args.scope.abandon);
    (delete.cascade, delete.no_wait, delete.no_hooks) = (args.cascade, args.no_wait, args.no_hooks);
    (delete.remove_finalizers, delete.ignore_not_found) = (args.remove_finalizers.clone(), args.ignore_not_found);
    (delete.dry_run, delete.timeout, delete.rules) = (global.is_dry_run(), global.timeout, rules);
    delete.validate().map(|()| delete)
}

async fn guard(args: &GuardArgs, global: &Global, rules: Rules, output: &Output) -> Result<(), Error> {
    if !args.manifests {
        let mut guard = Guard::default();
        (guard.rules, guard.health_address, guard.dry_run) = (rules, args.health_address, global.is_dry_run());
        return connect(global, output).await?.guard(&guard, output).await;
    }
    let mut installation = GuardInstallation::default();
    installation.rules = rules;
    installation.namespace = global.namespace.clone().unwrap_or(installation.namespace);
    installation.image = args.image.clone().unwrap_or(installation.image);
    let with_cluster = async { installation.to_yaml(Some(&connect(global, output).await?)).await };
    let yaml = match with_cluster.await {
        Err(error @ (Error::Failed(_) | Error::Unreachable(_))) => {
            output.warn(&format!("these rights leave out the rules that match groups by pattern: {error}"));
            installation.to_yaml(None).await?
        }
        result => result?,
    };
    output.print(yaml.trim_end());
    Ok(())
}
