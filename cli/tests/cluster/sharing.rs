//! What several releases share is deleted with the last of them, whatever the timing.

use std::slice::from_ref;
use std::time::Duration;

use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::Lab;
use unwind_testkit::objects::{Build, RBAC, config_map, namespace, object, secret};

use crate::shared_state::{await_provisioned, configuration, state, terraform_controller};
use crate::{NS, joined, lab};

/// Runs commands side by side, kills some at seeded moments, and runs those again.
fn race(lab: &Lab, random: &mut fastrand::Rng, commands: &[String]) {
    let mut runs: Vec<_> = commands.iter().map(|words| lab.begin(words)).collect();

    let victims: Vec<_> = (0..runs.len()).filter(|_| random.bool()).collect();
    for index in victims {
        std::thread::sleep(Duration::from_millis(random.u64(..400)));
        runs[index].signal("KILL");
    }

    for (run, words) in runs.into_iter().zip(commands) {
        let mut outcome = run.finish();
        if outcome.code.is_none() {
            outcome = lab.unwind(words);
        }
        // A holder that has become the last needs a new approval to destroy the external resource.
        if outcome.stdout.contains("its external resource is kept for")
            && outcome.stderr.contains("not in the plan that was approved")
        {
            outcome = lab.unwind(words);
        }
        outcome.ok();
    }
}

/// What the releases in a race have in common.
#[derive(Clone, Copy, PartialEq)]
enum Shared {
    Objects,
    Component,
    TerraformState,
}

impl Shared {
    /// It must keep its UID while any of the releases is left, and be deleted with the last.
    fn witness(self) -> Value {
        match self {
            Self::Objects => config_map(NS, "common").shared(),
            Self::Component => secret(NS, "db"),
            Self::TerraformState => state(),
        }
    }

    fn apply_command(self, lab: &Lab, release: &str) -> String {
        let own = config_map(NS, release);
        match self {
            Self::Objects => {
                let cluster_wide = object(RBAC, "ClusterRole", "", "common").shared();
                format!("apply {release} -f {}", lab.file(&[self.witness(), cluster_wide, own]))
            }
            Self::Component => {
                format!("apply {release} -f {} --uses db={}", lab.file(&[own]), lab.file(&[self.witness()]))
            }
            Self::TerraformState => format!("apply {release} -f {}", lab.file(&[configuration(release)])),
        }
    }

    fn await_controller(self, lab: &Lab, releases: &[&str]) {
        if self == Self::TerraformState {
            await_provisioned(lab, releases);
        }
    }
}

fn delete_command(release: &str) -> String {
    format!("delete {release} --yes --ignore-not-found --timeout=90s")
}

/// `UNWIND_RACE_SEEDS=COUNT` runs more seeds.
#[rstest]
#[case::objects(Shared::Objects)]
#[case::components(Shared::Component)]
#[case::terraform_state(Shared::TerraformState)]
fn applies_and_deletes_race_safely(#[case] shared: Shared) {
    let lab = lab();
    if shared == Shared::TerraformState {
        terraform_controller(&lab, "v0.8.0");
    }
    let before = lab.census();
    let apply = |release| shared.apply_command(&lab, release);
    let seeds = std::env::var("UNWIND_RACE_SEEDS").map_or(2, |count| count.parse().unwrap());

    for seed in 0..seeds {
        eprintln!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);

        race(&lab, &mut random, &[apply("a"), apply("b"), apply("c")]);
        shared.await_controller(&lab, &["a", "b", "c"]);
        lab.live(&shared.witness());

        race(&lab, &mut random, &[delete_command("a"), apply("d"), delete_command("b"), apply("e")]);
        shared.await_controller(&lab, &["d", "e"]);
        lab.assert_intact(&[shared.witness()]);

        race(&lab, &mut random, &["c", "d", "e"].map(delete_command));
        lab.assert_as_before(&before);
    }
}

#[test]
fn holders_of_an_object_must_agree() {
    let lab = lab();
    let shop = namespace("shop").shared();
    let common = config_map("shop", "common").shared();
    let red = common.clone().with(json!({"data": {"colour": "red"}}));
    lab.apply("a", &[shop.clone(), common.clone()]).ok();

    lab.apply("b", &[config_map("shop", "common")]).exits(3);
    lab.apply("b", &[shop.clone(), red.clone()]).exits(3).says(".data.colour");
    lab.apply("b --force-conflicts", &[shop.clone(), red]).ok();
    lab.unwind("status a").ok().says("also held by release default/b");
    lab.delete("namespace/shop").exits(3).says("still held by");

    lab.apply("a --allow-empty", &[]).ok();
    lab.assert_intact(from_ref(&common));
    assert!(!lab.live(&common)["metadata"].to_string().contains("default/a"));

    lab.delete("b").ok();
    lab.assert_gone(&[shop]);
}

#[test]
fn components_nest_and_are_counted_by_name() {
    let lab = lab();
    let network = [config_map(NS, "network")];
    let database = [secret(NS, "db")];
    let network_file = lab.file(&network);
    let database_file = lab.file(&database);

    lab.apply("a --uses db", &[config_map(NS, "a")]).exits(1).says("release default/db does not exist");
    lab.apply(&format!("db --uses network={network_file}"), &database).ok();
    lab.await_all(&network);
    lab.apply(&format!("a --uses db={database_file}"), &[config_map(NS, "a")]).ok();
    lab.unwind("status db").ok().says("uses: network").says("used by: a");

    lab.apply(&format!("b --uses db={network_file}"), &[config_map(NS, "b")]).exits(3).says("differ");
    lab.apply("network --uses a", &network).exits(3).says("network uses a uses db uses network");
    lab.delete("db").exits(3).says("still used by release default/a");

    // The release `db` was applied by its own name, so it is not deleted with its last user.
    lab.delete("a").ok();
    lab.assert_intact(&joined(&network, &database));

    lab.apply("db", &database).ok();
    lab.assert_gone(&network);
    lab.unwind("list").ok().never_says("network");
}
