//! Turns arguments into the library's requests, and checks them before any cluster is needed.

use std::path::{Path, PathBuf};

use kube_unwind::{Apply, Component, Delete, Manifests, MergeCheck, Rules, SavedPlan, Selector, Webhook};

use crate::args::{ApplyArgs, DeleteArgs, DiffArgs, ExplainArgs, Format, Global, GuardArgs, InputArgs};
use crate::exit::Error;

/// The value of one `--uses NAME[=PATH]`.
struct Uses<'a> {
    name: &'a str,
    path: Option<&'a Path>,
}

impl<'a> Uses<'a> {
    fn parse(text: &'a str) -> Self {
        match text.split_once('=') {
            Some((name, path)) => Self { name, path: Some(Path::new(path)) },
            None => Self { name: text, path: None },
        }
    }

    fn read(&self) -> Result<Component, Error> {
        let manifests = match self.path {
            Some(path) => Some(Manifests::read([path])?),
            None => None,
        };
        Ok(Component::new(self.name, manifests))
    }
}

/// The part of an apply that `diff` has too.
pub fn input(args: &InputArgs, rules: Rules) -> Result<Apply, Error> {
    let uses: Vec<Uses> = args.uses.iter().map(|text| Uses::parse(text)).collect();

    let mut paths: Vec<&Path> = args.files.iter().chain(&args.steps).map(PathBuf::as_path).collect();
    paths.extend(uses.iter().filter_map(|component| component.path));
    if paths.iter().filter(|path| **path == Path::new("-")).count() > 1 {
        return Err(Error::Input("standard input can be read only once".into()));
    }

    let mut apply = Apply::new(&args.name, Manifests::read(&args.files)?);
    for path in &args.steps {
        apply.steps.push(Manifests::read([path])?);
    }
    for component in &uses {
        apply.uses.push(component.read()?);
    }
    apply.adopt = args.adopt;
    apply.allow_empty = args.allow_empty;
    apply.rules = rules;

    apply.validate()?;
    Ok(apply)
}

pub fn apply(args: &ApplyArgs, global: &Global, rules: Rules) -> Result<Apply, Error> {
    let mut apply = input(&args.input, rules)?;
    apply.force_conflicts = args.force_conflicts;
    apply.replace = args.replace;
    apply.no_wait = args.no_wait || args.wait == Some(false);
    apply.include.clone_from(&args.scope.include);
    apply.keep.clone_from(&args.scope.keep);
    apply.abandon = args.scope.abandon;
    apply.protect_data = args.scope.protect_data == Some(true);
    apply.hold_volumes = args.scope.hold_volumes == Some(true);
    apply.destroy_data = args.destroy_data;
    apply.dry_run = global.is_dry_run();
    Ok(apply)
}

pub fn delete(args: &DeleteArgs, targets: Vec<String>, global: &Global, rules: Rules) -> Result<Delete, Error> {
    if args.save_plan.is_some() && !global.is_dry_run() {
        return Err(Error::Input("--save-plan saves a plan for later, so it needs --dry-run".into()));
    }

    if args.targets.iter().any(|target| target == "cluster:") {
        return Err(Error::Input("name the context that is in use, as in cluster:CONTEXT".into()));
    }

    // It would look like a limit, and be none.
    let empties_cluster = args.targets.iter().any(|target| target.starts_with("cluster:"));
    if global.namespace.is_some() && (empties_cluster || args.plan.is_some()) {
        let what = if empties_cluster {
            "cluster:CONTEXT empties every namespace"
        } else {
            "a saved plan has its own namespaces"
        };
        return Err(Error::Input(format!("{what}, so -n cannot be used with it")));
    }

    let mut delete = Delete::new(targets);
    if !args.selector.is_empty() || args.all {
        // A second -l must narrow the first, and never replace it. All means all but unwind's own records.
        let mut selector = Selector::new(if args.all { "!unwind.dev/record".into() } else { args.selector.join(",") });
        selector.older_than = args.older_than;
        selector.all_namespaces = args.all_namespaces;
        selector.max = args.max;
        delete.selector = Some(selector);
    }
    if !args.files.is_empty() {
        delete.manifests = Some(Manifests::read(&args.files)?);
    }
    delete.include.clone_from(&args.scope.include);
    delete.keep.clone_from(&args.scope.keep);
    delete.abandon = args.scope.abandon;
    delete.protect_data = args.scope.protect_data == Some(true);
    delete.hold_volumes = args.scope.hold_volumes == Some(true);
    delete.plan = args.plan.as_ref().map(SavedPlan::read).transpose()?;
    delete.cascade = args.cascade;
    delete.no_wait = args.no_wait || args.wait == Some(false);
    delete.no_hooks = args.no_hooks;
    delete.remove_finalizers.clone_from(&args.remove_finalizers);
    delete.ignore_not_found = args.ignore_not_found;
    delete.dry_run = global.is_dry_run();
    delete.rules = rules;

    delete.validate()?;
    Ok(delete)
}

/// The teardown that `explain --in` asks about.
pub fn explained_teardown(args: &ExplainArgs, rules: &Rules) -> Option<Delete> {
    let mut delete = Delete::new(&args.teardown);
    delete.include.clone_from(&args.include);
    delete.keep.clone_from(&args.keep);
    delete.rules = rules.clone();
    (!args.teardown.is_empty()).then_some(delete)
}

pub fn webhook(args: &GuardArgs) -> Webhook {
    let mut webhook = Webhook::default();
    webhook.lapse_after = args.lapse_after.unwrap_or(webhook.lapse_after);
    webhook.longest_wait = args.longest_wait.unwrap_or(webhook.longest_wait);
    webhook.strict = args.strict;
    webhook.recipients.clone_from(&args.recipients);
    webhook.hold_volumes = args.hold_volumes;
    webhook
}

/// `None` if the differences of an apply are wanted. Those need a cluster, and a release of unwind's own.
pub fn merge_check(args: &DiffArgs, global: &Global, rules: Rules) -> Result<Option<MergeCheck>, Error> {
    let input = &args.input;
    if !input.name.contains(['/', ':']) && global.snapshot.is_none() && global.output != Format::Markdown {
        return Ok(None);
    }
    let mut check = MergeCheck::new(input.name.parse()?, Manifests::read(input.files.iter().chain(&input.steps))?);
    check.allow_empty = input.allow_empty;
    check.protect_data = args.protect_data == Some(true);
    check.rules = rules;
    Ok(Some(check))
}
