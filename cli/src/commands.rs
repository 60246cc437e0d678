//! Turns each command into a call to the library, and hands the result to the output.

use std::path::Path;
use std::time::Duration;

use clap::CommandFactory;
use kube_unwind::{
    Effect, ErrorKind, Guard, GuardInstallation, Report, Restore, Rules, SavedPlan, Target, Undelete,
    default_backup_folder, is_backup_folder, list_backups, read_rules,
};
use tokio::time::timeout;

use crate::args::{Cli, Command, DiffArgs, Format, Global, GuardArgs, LeftoversArgs, RestoreArgs};
use crate::connection::Session;
use crate::exit::{Error, Exit};
use crate::output::Output;
use crate::{backups, completion, manual, requests};

const TIME_FOR_THE_BIN: Duration = Duration::from_secs(5);

pub async fn run(cli: &'static Cli, session: &Session, output: &Output) -> Result<Exit, Error> {
    let global = &cli.global;
    let only_plans = matches!(cli.command, Command::Delete(_)) && global.is_dry_run();
    let is_report =
        matches!(cli.command, Command::Leftovers(_) | Command::Diff(_)) && global.output == Format::Markdown;
    if matches!(global.output, Format::Markdown | Format::Mermaid) && !only_plans && !is_report {
        return Err(Error::Input(
            "-o mermaid needs `delete --dry-run`, and -o markdown needs that, `diff` or `leftovers`".into(),
        ));
    }
    if global.snapshot.is_some() {
        check_snapshot_use(cli)?;
    }
    let rules = session.read_input(|| Ok(read_rules(&global.rules)?)).await?;

    match &cli.command {
        Command::Apply(args) => {
            let mut apply = session.read_input(|| requests::apply(args, global, rules)).await?;
            apply.backup = backups::settings(&args.backup)?;
            let cluster = session.connect().await?;
            apply.timeout = session.time_left();
            output.applied(&cluster.apply(&apply, output).await?);
        }
        Command::Delete(args) => {
            let targets = if args.all || !args.selector.is_empty() {
                args.targets.clone()
            } else {
                session.targets(&args.targets).await?
            };
            let mut delete = session.read_input(|| requests::delete(args, targets, global, rules)).await?;
            delete.backup = backups::settings(&args.backup)?;
            let cluster = session.connect().await?;
            delete.timeout = session.time_left();
            match &args.save_plan {
                Some(path) => {
                    write_plan(cluster.save_plan(&delete, output).await.map_err(Error::from), path, output)?;
                    output.deleted(&Report::default());
                    output.saved_plan(path);
                }
                None => output.deleted(&cluster.delete(&delete, output).await?),
            }
        }
        Command::Restore(args) => restore(args, global, rules, session, output).await?,
        Command::Undelete(args) => {
            let mut undelete = Undelete::new(args.target.parse()?);
            let needs_backup =
                || Error::Input("undelete restores from the backup that it saves, so it takes no --no-backup".into());
            undelete.backup = backups::settings(&args.backup)?.ok_or_else(needs_backup)?;
            undelete.no_wait = args.no_wait;
            undelete.dry_run = global.is_dry_run();
            undelete.rules = rules;
            let cluster = session.connect().await?;
            undelete.timeout = session.time_left();
            output.restored(&cluster.undelete(&undelete, output).await?);
        }
        Command::Backups { place, positional_place, key } => {
            backups(place.as_deref().or(positional_place.as_deref()), key.as_deref(), session, output).await?;
        }
        Command::Leftovers(args) => return leftovers(args, &rules, session, output).await,
        Command::Why { targets, all_namespaces } => {
            let targets =
                session.targets(targets).await?.iter().map(|text| text.parse()).collect::<Result<Vec<Target>, _>>()?;
            let cluster = session.connect().await?;
            let findings = if targets.is_empty() {
                let namespace = session.search_area(*all_namespaces).await?;
                session.read(cluster.stuck(namespace.as_deref())).await?
            } else {
                session.read(cluster.why(&targets, &rules)).await?
            };
            output.findings(&findings);
            if findings.iter().any(|finding| finding.stuck) {
                return Ok(Exit::Stuck);
            }
        }
        Command::List { all_namespaces, unmanaged } => {
            let cluster = session.connect().await?;
            let namespace = if *all_namespaces { None } else { Some(cluster.namespace()) };
            if *unmanaged {
                output.unmanaged(&session.read(cluster.unmanaged(namespace, &rules)).await?, namespace);
            } else {
                output.listing(&session.read(cluster.list(namespace)).await?, namespace);
            }
        }
        Command::Snapshot { .. } if global.is_dry_run() => {
            return Err(Error::Input("snapshot changes nothing in the cluster, and takes no --dry-run".into()));
        }
        Command::Snapshot { file } => {
            let cluster = session.connect().await?;
            output.saved_snapshot(&session.read(cluster.snapshot(file, &rules)).await?, file);
        }
        Command::Explain(args) => {
            let target = args.target.parse()?;
            let teardown = requests::explained_teardown(args, &rules);
            let cluster = session.connect().await?;
            output.explanation(&session.read(cluster.explain(&target, teardown.as_ref(), &rules)).await?);
        }
        Command::Status { targets } => {
            let [target] = &session.targets(targets).await?[..] else {
                return Err(Error::Input("status accepts only one target; write an object as KIND/NAME".into()));
            };
            let target = target.parse()?;
            let cluster = session.connect().await?;
            output.status(&session.read(cluster.status(&target, &rules)).await?);
        }
        Command::Diff(args) => return diff(args, global, rules, session, output).await,
        Command::Version => output.print(Cli::command().render_version().trim_end()),
        Command::Guard(args) if args.manifests => {
            output.print(guard_manifests(args, global, rules, session, output).await?.trim_end());
        }
        Command::Guard(args) => run_guard(args, global, rules, session, output).await?,
        Command::Completions { shell } => output.print(completion::script(*shell).trim_end()),
        Command::Manual { folder: Some(folder) } => manual::write_pages(folder)?,
        Command::Manual { folder: None } => output.print(manual::reference().trim_end()),
    }
    Ok(Exit::Done)
}

fn check_snapshot_use(Cli { command, global }: &Cli) -> Result<(), Error> {
    if global.context.is_some() || global.impersonate.is_some() || !global.impersonate_groups.is_empty() {
        return Err(Error::Input("a snapshot has its own context and user, so leave out --context and --as".into()));
    }
    let needs_cluster = match command {
        Command::Delete(_) => !global.is_dry_run(),
        Command::Apply(_)
        | Command::Restore(_)
        | Command::Undelete(_)
        | Command::Guard(_)
        | Command::Snapshot { .. } => true,
        _ => false,
    };
    if needs_cluster {
        return Err(Error::Input(
            "this needs a cluster; --snapshot works for questions and for `delete --dry-run`".into(),
        ));
    }
    Ok(())
}

fn write_plan(plan: Result<SavedPlan, Error>, path: &Path, output: &Output) -> Result<(), Error> {
    let written = plan.and_then(|plan| Ok(plan.write(path)?));
    if written.is_err() && path.is_file() {
        output.warn(&format!("{path:?} was not replaced, and still has an earlier plan"));
    }
    written
}

async fn diff(
    args: &'static DiffArgs,
    global: &'static Global,
    rules: Rules,
    session: &Session,
    output: &Output,
) -> Result<Exit, Error> {
    let differs = |is_different| if args.exit_code && is_different { Exit::Differs } else { Exit::Done };
    let own_rules = rules.clone();
    if let Some(check) = session.read_input(move || requests::merge_check(args, global, own_rules)).await? {
        let (merge, refusal) = session.read(session.connect().await?.check_merge(&check)).await?;
        output.merge(&merge);
        if let Some(refusal) = refusal {
            return Err(refusal.into());
        }
        output.end_search();
        return Ok(differs(!merge.pruned.is_empty() || !merge.destructive_updates.is_empty()));
    }

    let mut apply = session.read_input(|| requests::input(&args.input, rules)).await?;
    apply.force_conflicts = args.force_conflicts;
    apply.protect_data = args.protect_data == Some(true);
    let differences = session.read(session.connect().await?.diff(&apply, output)).await?;
    output.differences(&differences);
    let is_refused = apply.protect_data && differences.iter().any(|difference| difference.effect == Effect::Fail);
    Ok(if is_refused { Exit::Refused } else { differs(!differences.is_empty()) })
}

async fn leftovers(args: &LeftoversArgs, rules: &Rules, session: &Session, output: &Output) -> Result<Exit, Error> {
    let namespace = session.search_area(args.all_namespaces).await?;
    let cluster = session.connect().await?;
    let leftovers = session.read(cluster.leftovers(namespace.as_deref(), rules)).await?;
    output.leftovers(&leftovers);

    if let Some(path) = &args.save_plan {
        let plan = session.read(cluster.save_leftovers_plan(&leftovers, &args.include, output)).await;
        write_plan(plan, path, output)?;
        output.saved_plan(path);
    }
    if args.exit_code && leftovers.found().is_empty() && !leftovers.not_checked().is_empty() {
        return Err(Error::Failed("the search was not complete, so there may be leftovers".into()));
    }
    output.end_search();
    Ok(if args.exit_code && !leftovers.found().is_empty() { Exit::Differs } else { Exit::Done })
}

async fn backups(place: Option<&Path>, key: Option<&Path>, session: &Session, output: &Output) -> Result<(), Error> {
    let key = backups::key(key)?;
    let folder = place.map_or_else(default_backup_folder, |place| Ok(place.to_owned()))?;
    let in_bin = async { session.read(session.connect().await?.binned_backups(place, &key)).await };
    if folder.starts_with("bin:") {
        output.backups(&in_bin.await?, &folder);
        return Ok(());
    }

    let (listed, opener) = (folder.clone(), key.clone());
    let mut found = session.read_input(move || Ok(list_backups(listed, opener)?)).await?;
    // The backups of this machine are listed even if the cluster is gone.
    if place.is_none()
        && let Ok(Ok(binned)) = timeout(TIME_FOR_THE_BIN, in_bin).await
    {
        found.extend(binned);
        found.sort_by(|a, b| a.saved.cmp(&b.saved));
    }
    output.backups(&found, &folder);
    Ok(())
}

async fn restore(
    args: &RestoreArgs,
    global: &Global,
    rules: Rules,
    session: &Session,
    output: &Output,
) -> Result<(), Error> {
    let key = backups::key(args.key.as_deref())?;
    let cluster = session.connect().await?;
    let named = args.backup.as_ref().or(args.backup_flag.as_ref());
    let mut backup = match named {
        Some(name) => backups::locate(name),
        None => default_backup_folder()?,
    };
    if named.is_none() || is_backup_folder(&backup) {
        backup = session.read(cluster.latest_backup(&backup, &key, global.namespace.as_deref())).await?;
    }

    let mut restore = Restore::new(backup, key);
    restore.only.clone_from(&args.only);
    restore.other_cluster = args.other_cluster;
    restore.no_wait = args.no_wait;
    restore.dry_run = global.is_dry_run();
    restore.timeout = session.time_left();
    restore.rules = rules;
    output.restored(&cluster.restore(&restore, output).await?);
    Ok(())
}

async fn run_guard(
    args: &GuardArgs,
    global: &Global,
    rules: Rules,
    session: &Session,
    output: &Output,
) -> Result<(), Error> {
    let mut guard = Guard::default();
    guard.rules = rules;
    guard.health_address = args.health_address;
    guard.listen = args.listen;
    guard.url.clone_from(&args.url);
    guard.webhook = requests::webhook(args);
    guard.dry_run = global.is_dry_run();

    let cluster = session.connect().await?;
    Ok(cluster.guard(&guard, output).await?)
}

/// This works without a cluster. But a cluster that answers and rejects us is an error.
async fn guard_manifests(
    args: &GuardArgs,
    global: &Global,
    rules: Rules,
    session: &Session,
    output: &Output,
) -> Result<String, Error> {
    let mut installation = GuardInstallation::default();
    installation.rules = rules;
    installation.webhook = requests::webhook(args);
    if let Some(namespace) = &global.namespace {
        installation.namespace.clone_from(namespace);
    }
    if let Some(image) = &args.image {
        installation.image.clone_from(image);
    }

    let reason = match session.connect().await {
        Ok(cluster) => match session.read(installation.to_yaml(Some(&cluster))).await {
            Err(error) if error.kind() == ErrorKind::Unreachable => error.to_string(),
            result => return result,
        },
        Err(Error::Library(error)) if error.code() == "no-cluster" => {
            "there is no kubeconfig, so unwind cannot read the cluster's API groups".to_owned()
        }
        Err(error) => return Err(error),
    };
    output.warn(&format!("these permissions do not cover the rules that match API groups by pattern: {reason}"));
    Ok(installation.to_yaml(None).await?)
}
