//! The output in the docs comes from the program.
//!
//! A `console` block after `<!-- checked: NAME -->` has commands that start with `$ `, each followed by its output. If
//! that output starts with `...`, only the last lines are shown. `INSTA_UPDATE=always` rewrites the blocks.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs};

use regex::Regex;
use serde_json::json;
use unwind_testkit::objects::{
    Build, CLOUD, bucket, claim, crd, deployment, namespace, secret, service, stateful_set, volume, webhook,
};
use unwind_testkit::tools::Tool;
use unwind_testkit::{Lab, wait_until};

use crate::{bucket_operator, lab};

const PROMPT: &str = "$ ";
const OMITTED: &str = "...";
/// What differs from run to run, and what the docs show instead.
const REPLACEMENTS: &[(&str, &str)] = &[
    (r"127\.0\.0\.1:\d+", "127.0.0.1:6443"),
    (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "00000000-0000-0000-0000-000000000000"),
    (r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z", "2026-01-01T12:00:00Z"),
    (r"/\S*/unwind-\d{8}T\S*\.age", "~/.local/state/unwind/backups/unwind-20260101T120000.000Z-0a1b2c3d.age"),
    (r"\b(in|for|after) (\d+m ?)?\d+(\.\d+)? ?m?s\b", "$1 2s"),
    (r"\d+s old", "5s old"),
];

/// Two tests may rewrite blocks of the same page.
static PAGES: Mutex<()> = Mutex::new(());

#[test]
fn the_plans_of_the_postgres_chart_are_current() {
    let lab = lab_with_examples();
    install_postgres(&lab);

    check(&lab, "README.md", "postgres");
    check(&lab, "docs/plans.md", "keep-the-disk");
    check(&lab, "docs/plans.md", "protect-data");
    check(&lab, "docs/how-to/review-a-teardown-in-ci.md", "save");
    check(&lab, "docs/how-to/review-a-teardown-in-ci.md", "run");

    lab.assert_gone(&[stateful_set("db", "postgres")]);
    lab.assert_intact(&[claim("db", "postgres-data")]);
}

#[test]
fn the_page_on_backups_is_current() {
    let lab = lab_with_examples();
    install_postgres(&lab);

    check(&lab, "docs/backups.md", "round-trip");

    assert_eq!(lab.live(&claim("db", "postgres-data"))["spec"]["volumeName"], "pv-postgres");
}

#[test]
fn the_page_on_leftovers_is_current() {
    let lab = lab_with_examples();
    let kept = secret("default", "password").noted("helm.sh/resource-policy", "keep");
    let chart = lab.chart(&[crd(CLOUD, "Bucket"), kept, stateful_set("default", "db")]);
    lab.tool(Tool::Helm4, &format!("install shop {chart}")).ok();
    lab.await_all(&[claim("default", "data-db-0")]);
    lab.tool(Tool::Helm4, "uninstall shop --wait --cascade=foreground").ok();
    lab.create(&[webhook("policy", "default", "policy", "CREATE")]);

    check(&lab, "docs/leftovers.md", "leftovers");
}

#[test]
fn the_tutorial_is_current() {
    let lab = lab_with_examples();

    check(&lab, "docs/tutorial.md", "apply");
    lab.await_running_pods("shop", 1);
    check(&lab, "docs/tutorial.md", "prune");
    check(&lab, "docs/tutorial.md", "plan");
    check(&lab, "docs/tutorial.md", "stuck");
    check(&lab, "docs/tutorial.md", "finish");

    lab.assert_gone(&[namespace("shop")]);
}

#[test]
fn the_pages_about_an_operator_are_current() {
    let lab = lab_with_examples();
    lab.create(&[namespace("ops"), namespace("shop"), namespace("media")]);
    let chart = lab.chart(&bucket_operator(&lab, "ops"));
    lab.tool(Tool::Helm4, &format!("install buckets {chart} -n ops")).ok();
    lab.create(&[bucket("shop", "logs"), bucket("media", "photos")]);
    lab.await_cloud(2);

    lab.tool(Tool::Kubectl, "scale deployment/buckets --replicas=0 -n ops").ok();
    lab.await_running_pods("ops", 0);
    lab.api.delete(&namespace("shop")).expect("the namespace exists");
    lab.await_terminating(&bucket("shop", "logs"));
    check(&lab, "docs/how-to/fix-a-stuck-namespace.md", "why");
    check(&lab, "docs/how-to/fix-a-stuck-namespace.md", "fix");
    lab.await_gone(&namespace("shop"));

    check(&lab, "docs/how-to/remove-an-operator.md", "refused");
    check(&lab, "docs/how-to/remove-an-operator.md", "plan");
    check(&lab, "docs/how-to/remove-an-operator.md", "delete");

    lab.assert_gone(&[deployment("ops", "buckets"), crd(CLOUD, "Bucket")]);
    assert!(lab.is_cloud_empty());
}

/// Installs the example chart, and gives it the disk and the load balancer that a cloud would.
fn install_postgres(lab: &Lab) {
    let pvc = claim("db", "postgres-data");
    let disk = json!({"spec": {"capacity": {"storage": "500Gi"}, "csi": {"volumeHandle": "vol-0a1b2c"}}});
    lab.create(&[namespace("db"), volume("pv-postgres", &pvc, "Delete").with(disk)]);
    lab.tool(Tool::Helm4, "install postgres examples/postgres -n db").ok();

    let status = json!({"loadBalancer": {"ingress": [{"hostname": "db.lb.example.com"}]}});
    lab.api.set_status(&service("db", "postgres"), status).expect("the chart has a Service");
    wait_until("the PVC is bound", || lab.live(&pvc)["status"]["phase"] == "Bound");
    lab.await_running_pods("db", 1);
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// In this lab, the commands of the docs work as they are written.
fn lab_with_examples() -> Lab {
    let lab = lab();
    let programs = lab.folder().join("bin");

    fs::create_dir(&programs).unwrap();
    symlink(env!("CARGO_BIN_EXE_unwind"), programs.join("unwind")).unwrap();
    symlink(Tool::Kubectl.path(), programs.join("kubectl")).unwrap();
    symlink(repository().join("examples"), lab.folder().join("examples")).unwrap();
    lab
}

/// Runs the commands of one block of a page, and compares their output with the block.
#[track_caller]
fn check(lab: &Lab, page: &str, name: &str) {
    let path = repository().join(page);
    let documented = Page::read(&path, name).block;

    let mut actual = String::new();
    for example in examples_in(&documented) {
        actual += &example.run(lab);
    }

    if env::var("INSTA_UPDATE").as_deref() == Ok("always") {
        let _lock = PAGES.lock().unwrap();
        let current = Page::read(&path, name);
        fs::write(&path, [current.before, actual, current.after].concat()).unwrap();
        return;
    }
    assert!(
        actual == documented,
        "the block {name} of {page} is out of date; INSTA_UPDATE=always rewrites it\n\
         --- documented\n{documented}--- actual\n{actual}"
    );
}

/// A page that is split around the lines of one block.
struct Page {
    before: String,
    block: String,
    after: String,
}

impl Page {
    #[track_caller]
    fn read(path: &Path, name: &str) -> Self {
        let text = fs::read_to_string(path).unwrap();
        let opening = format!("<!-- checked: {name} -->\n```console\n");
        let position = text.find(&opening).unwrap_or_else(|| panic!("{} has no block {name}", path.display()));

        let start = position + opening.len();
        let length = text[start..].find("\n```\n").expect("the block has an end") + 1;
        let (block, after) = text[start..].split_at(length);
        Self { before: text[..start].to_owned(), block: block.to_owned(), after: after.to_owned() }
    }
}

/// One command of a block, and the output that the page shows for it.
struct Example<'a> {
    command: &'a str,
    output: Vec<&'a str>,
}

fn examples_in(block: &str) -> Vec<Example<'_>> {
    let mut examples: Vec<Example> = Vec::new();
    for line in block.lines() {
        match line.strip_prefix(PROMPT) {
            Some(command) => examples.push(Example { command, output: Vec::new() }),
            None => examples.last_mut().expect("a block starts with a command").output.push(line),
        }
    }
    examples
}

impl Example<'_> {
    /// Returns the command and its output, as the page should show them.
    fn run(&self, lab: &Lab) -> String {
        let mut shell = lab.command("/bin/sh", "-c");
        shell.arg(format!("exec {} 2>&1", self.command)).env("PATH", lab.folder().join("bin"));
        let outcome = lab.spawn(&mut shell).finish();

        let mut output = normalise(&outcome.stdout);
        let code = outcome.code.expect("no signal ends the command");
        if code != 0 {
            output += &format!("# The exit code is {code}.\n");
        }

        let mut lines: Vec<&str> = output.lines().map(str::trim_end).collect();
        if let Some((&OMITTED, shown)) = self.output.split_first() {
            // The line with an exit code is never left out.
            lines.drain(..lines.len().saturating_sub(shown.len().max(usize::from(code != 0))));
            lines.insert(0, OMITTED);
        }

        let mut text = format!("{PROMPT}{}\n", self.command);
        for line in lines {
            text += line;
            text += "\n";
        }
        text
    }
}

fn normalise(output: &str) -> String {
    let mut text = output.to_owned();
    for (pattern, replacement) in REPLACEMENTS {
        text = Regex::new(pattern).unwrap().replace_all(&text, *replacement).into_owned();
    }
    text
}
