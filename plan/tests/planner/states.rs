//! Pulumi stacks and Terraform states as inventories.

use std::sync::Arc;

use kube_unwind_plan::approval;
use kube_unwind_plan::installers::state;
use kube_unwind_plan::model::error::Error;
use kube_unwind_plan::model::keep::{KeepReason, NotOurs};
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::model::request::Request;
use kube_unwind_plan::model::saved_plan::ClusterIdentity;
use kube_unwind_plan::model::target::Target;
use kube_unwind_plan::store::saved_plan;
use kube_unwind_plan::teardown::plan::Plan;
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::fuzz;
use unwind_testkit::objects::{Build, config_map, secret};

use crate::order::assert_rule;
use crate::plans::{assert_deletes, why_kept};
use crate::records::{helm_member, helm_revision};
use crate::world::{NS, World, cluster, live, request, written_by};

const FORMAT_3: &str = include_str!("../fixtures/saved-plan-format-3.json");

fn read(tool: &str, text: &str) -> Result<Request, String> {
    let mut request = request(&format!("{tool}:file.json"));
    let Target::State { file, state } = &mut request.targets[0] else { panic!("it is no state") };
    *state = Arc::new(state::parse(file, text).map_err(|problem| problem.to_string())?);
    Ok(request)
}

fn plan(world: &World, tool: &str, file: &Value) -> Result<Plan, Error> {
    Ok(world.propose(&read(tool, &file.to_string()).unwrap(), &Progress::default())?.into_plan())
}

fn stack(resources: &[Value]) -> Value {
    json!({"version": 3, "deployment": {"resources": resources}})
}

fn entry(name: &str) -> Value {
    json!({"urn": name, "custom": true, "type": "kubernetes:core/v1:ConfigMap", "id": format!("{NS}/{name}"), "outputs": live(&config_map(NS, name))})
}

fn two() -> World {
    cluster(&[config_map(NS, "own"), config_map(NS, "it")])
}

#[rstest]
#[case::owned(json!({}), "ConfigMap/it")]
#[case::retained(json!({"retainOnDelete": true}), "")]
#[case::protected(json!({"protect": true}), "")]
#[case::read(json!({"external": true}), "")]
#[case::patched(json!({"type": "kubernetes:core/v1:ConfigMapPatch"}), "")]
#[case::a_component(json!({"custom": false}), "")]
#[case::replaced(json!({"outputs": {"metadata": {"uid": "another"}}}), "")]
#[case::a_secret_uid(json!({"outputs": {"metadata": {"uid": null, "ciphertext": "x"}}}), "")]
fn a_stack_has_only_what_pulumi_would_delete(#[case] fields: Value, #[case] deleted: &str) {
    let plan = plan(&two(), "pulumi", &stack(&[entry("own"), entry("it").with(fields)])).unwrap();

    assert_deletes(&plan, &format!("ConfigMap/own {deleted}"));
}

#[test]
fn dependencies_hold_through_resources_outside_the_cluster() {
    let role = json!({"urn": "role", "custom": true, "type": "aws:iam:Role", "dependencies": ["own"], "outputs": {"metadata": 3}});
    let file = stack(&[entry("own"), role, entry("it").with(json!({"propertyDependencies": {"data": ["role"]}}))]);

    assert_rule("state", &plan(&two(), "pulumi", &file).unwrap(), "ConfigMap/it", "ConfigMap/own");
}

#[test]
fn what_another_installer_has_taken_over_is_kept() {
    let world = cluster(&[config_map(NS, "own"), written_by(helm_member(config_map(NS, "it")), "helm")]);

    assert_deletes(&plan(&world, "pulumi", &stack(&[entry("own"), entry("it")])).unwrap(), "ConfigMap/own");
}

#[test]
fn a_file_of_another_cluster_is_an_error() {
    let file = stack(&[entry("own").with(json!({"outputs": {"metadata": {"uid": "another"}}}))]);

    assert_eq!(plan(&two(), "pulumi", &file).unwrap_err().code(), "state-of-other-cluster");
    assert_eq!(plan(&cluster(&[]), "pulumi", &file).unwrap_err().code(), "not-found");
}

fn stored(kind: &str, attributes: Value) -> Value {
    json!({"mode": "managed", "type": kind, "name": "it", "provider": "kubernetes", "instances": [{"attributes": attributes}]})
}

fn typed(kind: &str, name: &str) -> Value {
    stored(kind, json!({"metadata": [live(&config_map(NS, name))["metadata"]]}))
}

fn terraform(resource: Value) -> Value {
    json!({"version": 4, "lineage": "one", "resources": [typed("kubernetes_config_map", "own").with(json!({"name": "own"})), resource]})
}

fn manifest() -> Value {
    stored("kubernetes_manifest", json!({"object": {"value": config_map(NS, "it"), "type": []}}))
}

fn by_kubectl(apply_only: bool) -> Value {
    let uid = &live(&config_map(NS, "it"))["metadata"]["uid"];
    stored(
        "kubectl_manifest",
        json!({"api_version": "v1", "kind": "ConfigMap", "name": "it", "uid": uid, "apply_only": apply_only}),
    )
}

#[rstest]
#[case::typed(typed("kubernetes_config_map_v1", "it"), "x", "ConfigMap/it")]
#[case::data(typed("kubernetes_config_map_v1", "it").with(json!({"mode": "data"})), "x", "")]
#[case::only_its_data(typed("kubernetes_config_map_v1_data", "it"), "x", "")]
#[case::a_manifest_that_it_wrote(manifest(), "Terraform", "ConfigMap/it")]
#[case::a_manifest_of_that_name(manifest(), "kubectl-create", "")]
#[case::kubectl(by_kubectl(false), "x", "ConfigMap/it")]
#[case::apply_only(by_kubectl(true), "x", "")]
fn a_state_has_only_what_terraform_would_delete(#[case] resource: Value, #[case] manager: &str, #[case] deleted: &str) {
    let world = cluster(&[config_map(NS, "own"), written_by(config_map(NS, "it"), manager)]);

    assert_deletes(&plan(&world, "terraform", &terraform(resource)).unwrap(), &format!("ConfigMap/own {deleted}"));
}

#[test]
fn the_uids_of_one_provider_are_no_evidence_for_another() {
    let world = cluster(&[config_map(NS, "own"), written_by(config_map(NS, "it"), "Terraform")]);
    let file = terraform(manifest().with(json!({"provider": "kubernetes.staging"})));

    assert_deletes(&plan(&world, "terraform", &file).unwrap(), "ConfigMap/own");
}

#[test]
fn a_field_manager_is_no_evidence_where_no_uid_is_found() {
    let world = cluster(&[written_by(config_map(NS, "it"), "Terraform")]);
    let plan = plan(&world, "terraform", &terraform(manifest())).unwrap();

    assert_eq!(why_kept(&plan, "ConfigMap/it"), KeepReason::NotOurs(NotOurs::Unproven));
    assert_eq!(plan.refusals.len(), 1);
}

#[rstest]
#[case::the_same_revision(json!({"revision": 1}), "ConfigMap/it Secret/v1")]
#[case::another_revision(json!({"revision": 2}), "")]
#[case::another_chart(json!({"revision": 1, "chart": "another"}), "")]
fn a_helm_release_is_known_by_its_revision(#[case] metadata: Value, #[case] deleted: &str) {
    let world =
        cluster(&[config_map(NS, "own"), helm_revision(1, "deployed", "it"), helm_member(config_map(NS, "it"))]);
    let release = stored("helm_release", json!({"name": "app", "namespace": NS, "metadata": [metadata]}));

    assert_deletes(&plan(&world, "terraform", &terraform(release)).unwrap(), &format!("ConfigMap/own {deleted}"));
}

#[test]
fn a_protected_release_keeps_the_namespace_of_its_stack() {
    let namespace = unwind_testkit::objects::namespace(NS);
    let world = cluster(&[helm_revision(1, "deployed", "it"), helm_member(config_map(NS, "it"))]);
    let release = json!({"urn": "app", "custom": true, "type": "kubernetes:helm.sh/v3:Release", "id": format!("{NS}/app"), "protect": true});
    let place = json!({"urn": NS, "custom": true, "type": "kubernetes:core/v1:Namespace", "id": NS, "outputs": live(&namespace)});
    let mut request = read("pulumi", &stack(&[place, release]).to_string()).unwrap();
    request.options = crate::world::request("app --include=dependents").options;

    let plan = world.propose(&request, &Progress::default()).unwrap().into_plan();

    assert_deletes(&plan, "");
    assert_eq!(plan.refusals, []);
}

#[test]
fn any_entry_of_an_object_may_keep_it() {
    let file = stack(&[entry("own"), entry("it"), entry("it").with(json!({"protect": true}))]);

    assert_deletes(&plan(&two(), "pulumi", &file).unwrap(), "ConfigMap/own");
}

#[test]
fn a_file_that_asks_for_something_else_does_not_continue_a_teardown() {
    let keys = |resources: &[Value]| read("pulumi", &stack(resources).to_string()).unwrap().keys();

    assert_ne!(keys(&[entry("own"), entry("it")]), keys(&[entry("own")]));
    assert_ne!(keys(&[entry("own")]), keys(&[entry("own").with(json!({"protect": true}))]));
}

#[test]
fn an_object_of_an_interrupted_update_is_named() {
    let pending =
        json!({"type": "creating", "resource": entry("it").with(json!({"id": "", "inputs": config_map(NS, "it")}))});
    let file = stack(&[entry("own")]).with(json!({"deployment": {"pending_operations": [pending]}}));

    assert_eq!(
        why_kept(&plan(&two(), "pulumi", &file).unwrap(), "ConfigMap/it"),
        KeepReason::NotOurs(NotOurs::Unproven)
    );
}

#[test]
fn the_shown_form_has_modules_and_dependencies() {
    let shown = |name: &str, depends_on: &[&str]| {
        let values = &typed("", name)["instances"][0]["attributes"];
        json!({"mode": "managed", "type": "kubernetes_config_map", "name": name, "values": values, "depends_on": depends_on})
    };
    let module = json!({"address": "module.base[\"a\"]", "resources": [shown("own", &[])]});
    let root =
        json!({"resources": [shown("it", &["module.base.kubernetes_config_map.own"])], "child_modules": [module]});
    let plan = plan(&two(), "terraform", &json!({"format_version": "1.0", "values": {"root_module": root}})).unwrap();

    assert_rule("state", &plan, "ConfigMap/it", "ConfigMap/own");
}

#[rstest]
#[case::encrypted("terraform", r#"{"serial": 1, "lineage": "a", "encrypted_data": "opensesame"}"#, "encrypted")]
#[case::newer("terraform", r#"{"version": 5, "resources": []}"#, "version 5")]
#[case::a_stack("terraform", r#"{"version": 3, "deployment": {}}"#, "terraform state pull")]
#[case::wrong_type("terraform", r#"{"version": "opensesame"}"#, "unexpected shape")]
#[case::cut_short("pulumi", r#"{"version": 3, "deployment": {"resources": [{"id": "opensesame"#, "malformed")]
#[case::a_new_feature("pulumi", r#"{"version": 4, "features": ["later"], "deployment": {}}"#, "feature \"later\"")]
#[case::a_state("pulumi", r#"{"version": 4, "resources": []}"#, "pulumi stack export")]
fn a_bad_file_is_named_for_what_it_is(#[case] tool: &str, #[case] text: &str, #[case] expected: &str) {
    let problem = read(tool, text).unwrap_err();

    assert!(problem.contains(expected) && !problem.contains("opensesame"), "{problem}");
}

#[test]
fn format_3_has_the_identities_of_a_stack_and_none_of_its_values() {
    let password = entry("keys").with(
        json!({"type": "kubernetes:core/v1:Secret", "outputs": live(&secret(NS, "keys")), "dependencies": ["own"]}),
    );
    let request = read("pulumi", &stack(&[entry("own"), password]).to_string()).unwrap();
    let world = two().with(&[secret(NS, "keys")]);
    let identity =
        ClusterIdentity { uid: Some("cluster".into()), server: "https://a.test".into(), context: "a".into() };
    let text = saved_plan::encode(&approval::save(
        &world.propose(&request, &Progress::default()).unwrap(),
        &request,
        identity,
    ));
    assert!(!text.contains("opensesame"));

    let plan = world.propose(&saved_plan::decode(FORMAT_3).unwrap().request, &Progress::default()).unwrap();

    assert_deletes(&plan, "ConfigMap/own Secret/keys");
    assert_rule("state", &plan, "Secret/keys", "ConfigMap/own");
}

#[rstest]
#[case::pulumi("pulumi", stack(&[entry("own"), entry("it").with(json!({"dependencies": ["own"], "parent": "own"}))]))]
#[case::typed("terraform", terraform(typed("kubernetes_config_map_v1", "it")))]
#[case::a_manifest("terraform", terraform(manifest()))]
#[case::kubectl("terraform", terraform(by_kubectl(false)))]
fn a_mutated_file_is_planned_from_or_refused(#[case] tool: &str, #[case] file: Value) {
    fuzz::each_case(200, |random| {
        let texts = [fuzz::damaged(random, file.clone()).to_string(), fuzz::mutate(random, &file.to_string())];
        let shown = |text: String| match read(tool, &text).map(|request| two().propose(&request, &Progress::default()))
        {
            Ok(Ok(plan)) => crate::plans::full_text(&plan),
            Ok(Err(error)) => error.to_string(),
            Err(message) => message,
        };
        texts.map(shown).concat()
    });
}
