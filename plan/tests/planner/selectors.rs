//! Choosing targets by label and age.

use std::time::Duration;

use kube_unwind_plan::k8s::selector::Selector;
use kube_unwind_plan::model::request::{Among, Selection};
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, config_map, namespace};

use crate::plans::assert_deletes;
use crate::world::{World, cluster};
use kube_unwind_plan::model::release::ReleaseId;

const DAY: Duration = Duration::from_secs(86_400);

fn created(object: Value, day: u8) -> Value {
    object.with(json!({"metadata": {"creationTimestamp": format!("2026-01-{day:02}T00:00:00Z")}}))
}

fn selected(selector: &str, older_than: Option<Duration>) -> String {
    let world = cluster(&[
        created(namespace("a").labelled("env", "preview").labelled("pr", "7"), 1),
        created(namespace("b").labelled("env", "preview").labelled("pr", "12"), 9),
        namespace("c").labelled("env", "prod"),
        created(namespace("d"), 1),
    ]);
    let among = Among::parse("namespace").unwrap();
    let selection =
        Selection { among, selector: selector.parse().unwrap(), older_than, made_at: None, namespace: None };
    let targets = world.ask(|view| selection.targets(view, "2026-01-10T00:00:00Z".parse().unwrap())).unwrap();
    targets.iter().map(|target| target.to_string().chars().last().unwrap()).collect()
}

#[rstest]
#[case("env=preview", "ab")]
#[case("env==preview, pr=7", "a")]
#[case("env!=preview", "cd")]
#[case("env in (prod, preview),pr notin (7)", "bc")]
#[case("pr", "ab")]
#[case("!env", "d")]
#[case("pr>10", "b")]
#[case("pr<10", "a")]
fn the_syntax_of_kubernetes(#[case] selector: &str, #[case] expected: &str) {
    assert_eq!(selected(selector, None), expected);
}

#[test]
fn an_object_of_unknown_age_is_too_young() {
    assert_eq!(selected("env", Some(3 * DAY)), "a");
}

#[rstest]
fn a_malformed_selector_is_an_error(
    #[values(
        "",
        " ",
        ",",
        "a=b,",
        "=b",
        "a in b",
        "a in (b",
        "a=b c",
        "!",
        "!a=b",
        "a>b",
        "a=b=c",
        "a!=",
        "a notin (,)"
    )]
    text: &str,
) {
    assert!(text.parse::<Selector>().is_err());
}

#[test]
fn include_namespace_adds_a_namespace_only_if_nothing_else_is_in_it() {
    let world =
        World::default().release(ReleaseId::new("shop", "app"), &[config_map("shop", "a")]).with(&[namespace("shop")]);
    let words = "unwind:shop/app --include=namespace";

    assert_deletes(&world.plan(words), "ConfigMap/a Namespace/shop Secret/unwind.release.app");
    let shared = world.with(&[config_map("shop", "other")]);
    assert_deletes(&shared.plan(words), "ConfigMap/a");
    assert_deletes(&shared.plan(&format!("{words} --include=all")), "ConfigMap/a");
    assert_deletes(&shared.plan(&format!("{words} --include=all --include=dependents=secret/x")), "ConfigMap/a");
}

#[test]
fn include_releases_also_deletes_members_outside_the_namespace() {
    let members = [config_map("shop", "a"), config_map("elsewhere", "b")];
    let world = World::default().release(ReleaseId::new("shop", "app"), &members).with(&[namespace("shop")]);

    assert_deletes(
        &world.plan("namespace/shop --include=releases"),
        "ConfigMap/a ConfigMap/b Namespace/shop Secret/unwind.release.app",
    );
}
