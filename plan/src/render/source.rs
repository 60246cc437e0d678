//! What a plan deletes, in the words of its title.

use crate::installers;
use crate::model::target::Source;
use crate::teardown::plan::Plan;
use crate::util::text::{join_truncated, printable};

const MOST_NAMED: usize = 5;

pub fn title(plan: &Plan) -> String {
    format!("Delete {}", deleted_by(plan))
}

/// Names the targets, and then the components that are deleted with them.
pub fn deleted_by(plan: &Plan) -> String {
    if plan.empties_cluster() {
        return Source::Cluster.to_string();
    }
    let mut sources = plan.sources.clone();
    for release in &plan.releases.deleted {
        let source = Source::Release(release.clone());
        if !sources.contains(&source) {
            sources.push(source);
        }
    }

    let names: Vec<String> = sources.iter().map(describe).collect();
    match &names[..] {
        [] => "nothing".into(),
        [first @ .., last] if (1..MOST_NAMED).contains(&first.len()) => format!("{} and {last}", first.join(", ")),
        _ => join_truncated(names, MOST_NAMED),
    }
}

pub fn describe(source: &Source) -> String {
    let Source::Named(installation) = source else { return source.to_string() };
    let Some(noun) = installers::noun_for(installation) else { return source.to_string() };
    match &installation.namespace {
        Some(namespace) => format!("{noun} {}/{}", printable(namespace), printable(&installation.name)),
        None => format!("{noun} {}", printable(&installation.name)),
    }
}
