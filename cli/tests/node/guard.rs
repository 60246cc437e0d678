//! The guard's own image and chart.

use std::path::Path;

use serde_json::{Value, json};
use unwind_testkit::objects::{Build, CLEAN_UP, crd, object, operator};
use unwind_testkit::tools::Tool;
use unwind_testkit::wait_until;

use crate::{IDLE, NODE, lab, running, shell};

const UNWIND: &str = env!("CARGO_BIN_EXE_unwind");
const IMAGE: &str = "unwind.test/guard:1";
const GROUP: &str = "guarded.unwind.test";

#[test]
#[ignore = "needs root: cargo test --test node -- --ignored"]
fn the_chart_installs_a_guard_that_orders_an_uninstall_and_leaves_nothing() {
    let lab = lab("guarded");
    let package = |script: &str, words: &str| {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../packaging").join(script);
        lab.spawn(&mut lab.command(script, &format!("{words} {UNWIND}"))).finish().ok()
    };
    package("image", &format!("{IMAGE} image.tar"));
    package("chart", "guard");
    NODE.import_archive(&lab.folder().join("image.tar"));

    let values = format!("--set image={IMAGE} --set args[0]=--lapse-after=5m");
    lab.tool(Tool::Helm4, &format!("install guard ./guard -n guard --create-namespace --wait {values}")).ok();

    let api_version = format!("{GROUP}/v1");
    let [account, role, binding, workload] = operator("guarded", "widgets", GROUP);
    let workload = workload.pods(running(shell(IDLE)));
    let widget = object(&api_version, "Widget", "guarded", "one").held(CLEAN_UP);
    let members = [crd(&api_version, "Widget"), account, role, binding, workload.clone(), widget.clone()];
    lab.tool(Tool::Helm4, &format!("install app -n guarded {}", lab.chart(&members))).ok();
    let configuration = object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", "unwind-guard");
    wait_until("the guard has seen it", || lab.live(&configuration).to_string().contains(r#"\"widgets\""#));

    let workload = lab.live(&workload);
    lab.tool(Tool::Helm4, "uninstall app -n guarded").ok();
    lab.assert_intact(std::slice::from_ref(&workload));
    lab.api.patch(&widget, json!({"metadata": {"finalizers": null}})).unwrap();
    lab.await_gone(&workload);

    lab.tool(Tool::Helm4, "uninstall guard -n guard --wait").ok();
    wait_until("its pods have stopped", || lab.api.list("v1", "Pod", "guard") == Vec::<Value>::new());
    assert!(lab.api.is_absent(&configuration));
}
