//! Every command knows the same relationships.

use std::collections::BTreeSet;

use kube_unwind_plan::graph::relationships::RELATIONSHIPS;
use kube_unwind_plan::inspect::{explain, leftovers, why};
use kube_unwind_plan::k8s::identity::Within;
use kube_unwind_plan::model::keep::KeepReason;
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::model::rules::Rules;
use kube_unwind_plan::render::explain::Explanation;
use kube_unwind_plan::render::wording::Wording;
use kube_unwind_plan::snapshot::read::DryRunOutcome;
use kube_unwind_plan::teardown::plan::Plan;
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{
    Build, CLEAN_UP, CLOUD, CLOUD_GROUP, RBAC, binding, bucket, claim, config_map, crd, deployment, namespace, object,
    operator, pod, secret, service, stateful_set, volume, webhook,
};

use crate::order::assert_rule;
use crate::plans::{
    assert_deletes, assert_documented, deleted, full_text, label_of, only_refusal, set, waiting_for, why_kept,
};
use crate::records::{self, kustomization};
use crate::world::written_by;
use crate::world::{NS, World, app, app_with_operator, cluster, id_of, live, request, terminating};

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const GATEWAY: &str = "gateway.networking.k8s.io/v1";

fn with_spec(api_version: &str, kind: &str, namespace: &str, name: &str, spec: Value) -> Value {
    object(api_version, kind, namespace, name).with(json!({"spec": spec}))
}

fn ingress(backends: &[&str]) -> Value {
    let paths: Vec<Value> = backends.iter().map(|name| json!({"backend": {"service": {"name": name}}})).collect();
    let spec = json!({"rules": [{"http": {"paths": paths}}], "tls": [{"secretName": "it"}]});
    with_spec("networking.k8s.io/v1", "Ingress", NS, "user", spec)
}

fn autoscaler(target: &str) -> Value {
    let spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": target}});
    with_spec("autoscaling/v2", "HorizontalPodAutoscaler", NS, "user", spec)
}

fn policy() -> Value {
    with_spec(
        ADMISSION,
        "ValidatingAdmissionPolicy",
        "",
        "it",
        json!({"paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}}),
    )
}

fn policy_binding(parameters: Value) -> Value {
    with_spec(
        ADMISSION,
        "ValidatingAdmissionPolicyBinding",
        "",
        "user",
        json!({"policyName": "it", "paramRef": parameters}),
    )
}

fn storage(kind: &str) -> Value {
    object("storage.k8s.io/v1", kind, "", "it")
}

fn using(pods: Value) -> Value {
    deployment(NS, "user").pods(pods)
}

fn explained(world: &World, target: &str, teardown: Option<&str>) -> Explanation {
    let (teardown, progress) = (teardown.map(request), Progress::default());
    let found = world
        .ask(|view| explain::explain(view, &request(target), teardown.as_ref().map(|request| (request, &progress))));
    Explanation::new(found.unwrap(), &Wording::default())
}

fn left_over(world: &World) -> BTreeSet<String> {
    let now = "2026-03-01T00:00:00Z".parse().unwrap();
    let report = world.ask(|view| leftovers::find(view, Within::Cluster, &Rules::default(), now)).unwrap();
    report.suspects.iter().map(|suspect| label_of(&suspect.object.id)).collect()
}

/// One pair of objects for each way of needing: the relationship's code, the user, and what it needs.
fn pairs() -> Vec<(&'static str, Value, Value)> {
    let role = object(RBAC, "Role", NS, "it");
    let class_secret = json!({"csi.storage.k8s.io/provisioner-secret-name": "it", "csi.storage.k8s.io/provisioner-secret-namespace": NS});
    let to_service = json!({"rules": [{"backendRefs": [{"name": "it", "namespace": NS}]}]});
    vec![
        ("pod", using(json!({"volumes": [{"secret": {"secretName": "it"}}]})), secret(NS, "it")),
        ("pod", using(json!({"volumes": [{"csi": {"driver": "it"}}]})), storage("CSIDriver")),
        (
            "pod",
            using(json!({"resourceClaims": [{"resourceClaimTemplateName": "it"}]})),
            object("resource.k8s.io/v1", "ResourceClaimTemplate", NS, "it"),
        ),
        (
            "pod",
            using(json!({"schedulingGroup": {"podGroupName": "it"}})),
            object("scheduling.k8s.io/v1alpha2", "PodGroup", NS, "it"),
        ),
        ("pod", using(json!({})), binding(NS, "it", &role, json!({"kind": "ServiceAccount", "name": "default"}))),
        ("pod", stateful_set(NS, "it"), service(NS, "it")),
        ("mount", using(json!({"volumes": [{"persistentVolumeClaim": {"claimName": "it"}}]})), claim(NS, "it")),
        ("pod", using(json!({"volumes": [{"azureFile": {"secretName": "it"}}]})), secret(NS, "it")),
        ("pod", using(json!({"volumes": [{"iscsi": {"secretRef": {"name": "it"}}}]})), secret(NS, "it")),
        (
            "pod",
            using(json!({"volumes": [{"ephemeral": {"volumeClaimTemplate": {"spec": {"storageClassName": "it"}}}}]})),
            storage("StorageClass"),
        ),
        (
            "pod",
            stateful_set(NS, "user")
                .with(json!({"spec": {"volumeClaimTemplates": [{"spec": {"storageClassName": "it"}}]}})),
            storage("StorageClass"),
        ),
        (
            "driver-secret",
            with_spec(
                "v1",
                "PersistentVolume",
                "",
                "user",
                json!({"azureFile": {"secretName": "it", "secretNamespace": NS}}),
            ),
            secret(NS, "it"),
        ),
        (
            "ingress",
            with_spec("networking.k8s.io/v1", "Ingress", NS, "user", json!({}))
                .noted("nginx.ingress.kubernetes.io/auth-secret", "it"),
            secret(NS, "it"),
        ),
        (
            "reference",
            with_spec(CLOUD, "Bucket", NS, "user", json!({"persistentVolumeClaim": {"claimName": "it"}})),
            claim(NS, "it"),
        ),
        ("reference", with_spec(CLOUD, "Bucket", NS, "user", json!({"existingSecret": "it"})), secret(NS, "it")),
        ("reference", with_spec(CLOUD, "Bucket", "team", "user", json!({"secretRef": "default/it"})), secret(NS, "it")),
        ("mount", stateful_set(NS, "user"), claim(NS, "data-user-0")),
        (
            "volume",
            claim(NS, "user").with(json!({"spec": {"volumeName": "it"}})),
            volume("it", &claim(NS, "user"), "Retain"),
        ),
        ("driver", storage("StorageClass").with(json!({"provisioner": "it"})), storage("CSIDriver")),
        ("driver-secret", storage("StorageClass").with(json!({"parameters": class_secret})), secret(NS, "it")),
        (
            "attributes",
            claim(NS, "user").with(json!({"spec": {"volumeAttributesClassName": "it"}})),
            storage("VolumeAttributesClass"),
        ),
        ("call", webhook("user", NS, "it", "CREATE"), service(NS, "it")),
        ("policy", policy_binding(Value::Null), policy()),
        ("parameters", policy_binding(json!({"name": "it", "namespace": NS})), config_map(NS, "it")),
        ("route", ingress(&["it"]), service(NS, "it")),
        ("route", with_spec(GATEWAY, "HTTPRoute", "team", "user", to_service), service(NS, "it")),
        ("ingress", ingress(&[]), secret(NS, "it")),
        (
            "alias",
            with_spec("v1", "Service", "team", "user", json!({"externalName": "it.default.svc.cluster.local"})),
            service(NS, "it"),
        ),
        ("autoscaler", autoscaler("it"), deployment(NS, "it").with(json!({"spec": {"replicas": 0}}))),
        (
            "account",
            object("v1", "ServiceAccount", NS, "user").with(json!({"imagePullSecrets": [{"name": "it"}]})),
            secret(NS, "it"),
        ),
        ("role", binding(NS, "user", &role, json!({"kind": "User", "name": "someone"})), role),
        (
            "class",
            with_spec(
                "networking.k8s.io/v1",
                "IngressClass",
                "",
                "user",
                json!({"parameters": {"kind": "Params", "name": "it"}}),
            ),
            object(CLOUD, "Params", "", "it"),
        ),
        (
            "reference",
            bucket("team", "user").with(json!({"spec": {"secretRef": {"name": "it", "namespace": NS}}})),
            secret(NS, "it"),
        ),
        (
            "reference",
            with_spec(
                GATEWAY,
                "Gateway",
                NS,
                "user",
                json!({"listeners": [{"tls": {"certificateRefs": [{"name": "it"}]}}]}),
            ),
            secret(NS, "it"),
        ),
    ]
}

#[test]
fn every_command_knows_every_relationship() {
    for (code, user, needed) in pairs() {
        let (user_id, needed_id) = (id_of(&user), id_of(&needed));
        let (user_label, needed_label) = (label_of(&user_id), label_of(&needed_id));
        let case = format!("{code}: {user_id} needs {needed_id}");
        let beside = |world: World| if code == "parameters" { world.with(&[policy()]) } else { world };

        let both = beside(app(&[user.clone(), needed.clone()]));
        assert!(waiting_for(&both.plan("app"), &user_label).contains(&needed_label), "the order, {case}");
        let kept = both.plan(&format!("app --keep={}", user_id.argument()));
        assert!(matches!(why_kept(&kept, &needed_label), KeepReason::NeededBy(_)), "keeping, {case}");

        let outside = beside(app(std::slice::from_ref(&needed)).with(std::slice::from_ref(&user)));
        let plan = outside.plan("app");
        let is_refused = plan.refusals.iter().any(|refusal| refusal.objects.contains(&user_id));
        assert!(is_refused || full_text(&plan).replace("\n    ", "").contains(&user_id.path()), "the checks, {case}");
        let users = explained(&outside, &needed_id.argument(), None).used_by;
        assert!(users.iter().any(|found| found.object == user_id && found.code == code), "explain, {case}");

        let left = beside(cluster(&[written_by(records::helm_member(needed), "helm")]));
        assert!(left_over(&left).contains(&needed_label), "{case}");
        assert!(!left_over(&left.with(&[user])).contains(&needed_label), "leftovers, {case}");
    }
}

#[test]
fn every_way_of_needing_has_a_pair() {
    let tested: BTreeSet<&str> = pairs().into_iter().map(|(code, ..)| code).collect();
    let needs = RELATIONSHIPS.iter().filter(|row| row.need.is_some()).map(|row| row.code);

    // A pod does not keep its Node, and a definition has a test of its own.
    assert_eq!(needs.filter(|code| !tested.contains(code)).collect::<Vec<_>>(), ["node", "definition"]);
}

#[test]
fn the_docs_have_the_table_of_relationships() {
    let mut table = String::from("| Edge | Code | Meaning |\n|---|---|---|\n");
    for row in RELATIONSHIPS {
        table +=
            &format!("| {} | `{}` | {} |\n", if row.need.is_some() { "Needs" } else { "Cascades" }, row.code, row.text);
    }
    table += "| Cascades | | An object, with its last owner, its namespace or its CRD |\n\
              | Lists | | An installation has what its [record and marks](installers.md) say |\n\
              | Finalizes | | A workload removes a finalizer if it may write the object, and its name, class, API group or installation fits |\n\
              | StandsFor | | An object has a [disk or an external resource](plans.md#what-cannot-be-undone) |\n";

    assert_documented("relationships.md", &table);
}

fn refusal_codes(plan: &Plan) -> Vec<&'static str> {
    plan.refusals.iter().map(|refusal| refusal.cause.code()).collect()
}

#[rstest]
#[case::denied(json!({"name": "it", "namespace": NS, "parameterNotFoundAction": "Deny"}), "configmap/it", true)]
#[case::allowed(json!({"name": "it", "namespace": NS, "parameterNotFoundAction": "Allow"}), "configmap/it", false)]
#[case::another_object(json!({"name": "it", "namespace": NS}), "configmap/other", false)]
#[case::of_each_namespace(json!({"name": "it"}), "configmap/team/it", true)]
#[case::with_that_namespace(json!({"name": "it"}), "namespace/team", false)]
#[case::one_of_the_selected(json!({"selector": {}, "namespace": NS}), "configmap/it", false)]
#[case::all_that_is_selected(json!({"selector": {}, "namespace": NS}), "configmap/it configmap/other", true)]
fn a_policys_parameters_are_refused_if_requests_would_fail(
    #[case] parameters: Value,
    #[case] words: &str,
    #[case] is_refused: bool,
) {
    let maps = [config_map(NS, "it"), config_map(NS, "other"), config_map("team", "it"), namespace("team")];

    let plan = cluster(&maps).with(&[policy(), policy_binding(parameters)]).plan(words);

    assert_eq!(refusal_codes(&plan), if is_refused { vec!["requests-would-fail"] } else { Vec::new() });
}

/// A finalized Challenge, its cluster-scoped issuer, and the Secret that this names in the operator's namespace.
fn challenge_issuer_and_keys() -> [Value; 3] {
    [
        with_spec(CLOUD, "Challenge", "team", "web", json!({"issuerRef": {"name": "acme"}})).held(CLEAN_UP),
        with_spec(CLOUD, "ClusterIssuer", "", "acme", json!({"keySecretRef": {"name": "keys"}})),
        secret(NS, "keys"),
    ]
}

#[test]
fn a_finalizer_needs_the_secret_of_its_cluster_scoped_issuer() {
    let world =
        cluster(&operator(NS, "op", CLOUD_GROUP)).with(&challenge_issuer_and_keys()).with(&[secret("team", "keys")]);

    assert_eq!(only_refusal(&world.plan("secret/keys")).objects, [id_of(&challenge_issuer_and_keys()[0])]);
    assert_deletes(&world.plan("secret/team/keys"), "Secret/keys");
    let together = world.plan("secret/keys clusterissuer/acme challenge/team/web");
    assert_eq!(waiting_for(&together, "Challenge/web"), set("ClusterIssuer/acme Secret/keys"));
}

#[rstest]
#[case::its_configuration("Provider", "providerRef", true)]
#[case::what_it_was_taken_from("Cluster", "clusterRef", false)]
fn a_finalizer_in_another_namespace_needs_only_its_configuration(
    #[case] kind: &str,
    #[case] field: &str,
    #[case] is_refused: bool,
) {
    let user = bucket("team", "logs").held(CLEAN_UP).with(json!({"spec": {field: {"name": "it", "namespace": NS}}}));

    let plan = app(&[object(CLOUD, kind, NS, "it")]).with(&[user]).plan("app");

    assert_eq!((plan.refusals.len(), plan.warnings.len()), if is_refused { (1, 0) } else { (0, 1) });
}

#[rstest]
#[case::somebodys("kubectl", "*", "", true)]
#[case::abandoned("kubectl", "*", "--abandon", false)]
#[case::not_included_by_all("kubectl", "*", "--include=all", true)]
#[case::its_own_note("op", "*", "", false)]
#[case::it_only_writes_them("kubectl", "buckets", "", false)]
fn an_operator_is_refused_while_others_have_its_resources(
    #[case] manager: &str,
    #[case] resources: &str,
    #[case] flags: &str,
    #[case] is_refused: bool,
) {
    let mut members = operator(NS, "op", CLOUD_GROUP);
    members[1]["rules"][0]["resources"] = json!([resources]);

    let plan = app(&members).with(&[written_by(bucket("team", "theirs"), manager)]).plan(&format!("app {flags}"));

    assert_eq!((refusal_codes(&plan) == ["loses-operator"], plan.warnings.len() == 1), (is_refused, !is_refused));
    assert!(!deleted(&plan).contains("Bucket/theirs"));
}

#[test]
fn a_conversion_webhook_is_needed_by_a_crd_outside_the_plan() {
    let conversion =
        json!({"spec": {"conversion": {"webhook": {"clientConfig": {"service": {"namespace": NS, "name": "it"}}}}}});
    let world = app(&[service(NS, "it")]).with(&[crd(CLOUD, "Bucket").with(conversion)]).serving(&bucket(NS, "any"));

    assert_eq!(world.plan("app").warnings[0].code(), "loses-service");
    assert_eq!(refusal_codes(&world.with(&[bucket("team", "logs")]).plan("app")), ["requests-would-fail"]);
}

#[test]
fn what_the_parts_of_a_kept_object_need_is_kept() {
    let mounting = |name: &str| deployment(NS, name).pods(json!({"volumes": [{"secret": {"secretName": name}}]}));
    let database = bucket(NS, "db").kept();
    let member = records::flux_member(&mounting("member"));
    let installer = kustomization(std::slice::from_ref(&member)).kept();
    let members = [database.clone(), installer, secret(NS, "child"), secret(NS, "member"), secret(NS, "unused")];

    let plan = app(&members).with(&[mounting("child").owned_by(&live(&database)), member]).plan("app");

    assert_deletes(&plan, "Secret/unused");
}

#[test]
fn what_an_operator_has_made_for_itself_is_deleted_after_it() {
    let mut members = operator("certs", "op", CLOUD_GROUP);
    members[1]["rules"][1]["verbs"] = json!(["create", "update"]);
    let world = app(&members).with(&[namespace("certs"), written_by(secret("certs", "ca"), "cainjector")]);

    assert_rule("own-writes", &world.plan("app namespace/certs"), "Deployment/op", "Secret/ca");
}

#[test]
fn the_pvcs_of_a_namespace_are_deleted_side_by_side() {
    let mut objects = vec![namespace("db")];
    for name in ["a", "b", "c"] {
        let pvc = claim("db", name).with(json!({"spec": {"volumeName": name}}));
        objects.extend([volume(name, &pvc, "Delete").held("external-provisioner.volume.kubernetes.io/finalizer"), pvc]);
    }

    let plan = cluster(&objects).plan("namespace/db");

    for name in ["a", "b", "c"] {
        assert_eq!(
            waiting_for(&plan, &format!("PersistentVolumeClaim/{name}")),
            set(&format!("PersistentVolume/{name} Namespace/db"))
        );
    }
}

#[rstest]
#[case::an_ingress(ingress(&["old"]), true)]
#[case::one_backend_is_left(ingress(&["old", "web"]), false)]
#[case::no_backend(ingress(&[]), false)]
#[case::a_redirect(ingress(&["old"]).noted("nginx.ingress.kubernetes.io/permanent-redirect", "https://example.com"), false)]
#[case::an_autoscaler(autoscaler("old"), true)]
#[case::an_autoscaler_with_a_target(autoscaler("web"), false)]
#[case::missing_parameters(policy_binding(json!({"name": "old", "namespace": NS})), true)]
fn a_reference_to_something_that_is_gone_is_a_leftover(#[case] user: Value, #[case] is_reported: bool) {
    let world = cluster(&[service(NS, "web"), deployment(NS, "web"), policy(), user.clone()]);

    assert_eq!(left_over(&world).contains(&label_of(&id_of(&user))), is_reported);
    assert_eq!(left_over(&world.forbidding("Service").forbidding("Deployment").forbidding("ConfigMap")), set(""));
}

fn findings(world: &World) -> Result<String, String> {
    let found = world.ask(|view| why::everything(view, Within::Cluster)).map_err(|error| error.to_string())?;
    Ok(format!("{:?}", found.iter().map(|finding| &finding.cause).collect::<Vec<_>>()))
}

#[test]
fn why_does_not_blame_a_workload_that_may_write_everything() {
    let mut applier = operator(NS, "applier", "*");
    applier[1]["rules"] = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);

    let found = findings(&cluster(&applier).with(&[terminating(bucket(NS, "logs").held(CLEAN_UP))])).unwrap();

    assert!(found.contains("ControllerMissing") && !found.contains("applier"), "{found}");
}

#[test]
fn why_names_the_webhook_that_changes_the_control_planes_update() {
    let stuck = terminating(pod(NS, "report").labelled("checked", "true").held("batch.kubernetes.io/job-tracking"));
    let injector = webhook("injector", NS, "it", "UPDATE").with(json!({"kind": "MutatingWebhookConfiguration"}));
    let world = cluster(&[stuck, injector, object("v1", "Service", NS, "it")]);

    let found = findings(&world.answering_dry_runs(DryRunOutcome::Rejected { message: "invalid".into() })).unwrap();

    assert!(found.contains("FinalizerRemovalRejected") && found.contains("injector"), "{found}");
}

#[test]
fn why_does_not_call_a_cluster_unstuck_that_it_could_not_read() {
    let world = cluster(&[secret(NS, "broken")]);

    assert_eq!(findings(&world.clone().forbidding("Secret")), Ok("[]".into()));
    assert_eq!(findings(&world.unavailable("Secret")), Err("cannot read the Secret objects: unavailable".into()));
}

#[test]
fn an_explanation() {
    let pvc =
        claim(NS, "uploads").held(CLEAN_UP).with(json!({"spec": {"volumeName": "disk", "storageClassName": "fast"}}));
    let user = using(json!({"volumes": [{"persistentVolumeClaim": {"claimName": "uploads"}}]}));
    let world = app_with_operator(CLOUD_GROUP, std::slice::from_ref(&pvc)).with(&[
        volume("disk", &pvc, "Delete"),
        user,
        storage("StorageClass"),
        bucket("team", "logs"),
    ]);

    let text = |target, teardown| explained(&world, target, teardown).to_text_within(false, 100);

    insta::assert_snapshot!(
        [text("persistentvolumeclaim/uploads", Some("app")), text("deployment/op", Some("app")), text("app", None)]
            .join("\n\n\n")
    );
}

#[test]
fn a_value_that_may_be_a_password_is_not_shown_as_a_name() {
    let world = cluster(&[with_spec(CLOUD, "Bucket", NS, "user", json!({"clientSecret": "hunter2"}))]);

    assert!(explained(&world, "bucket/user", None).needs.is_empty());
}

#[test]
fn a_route_with_one_backend_of_any_kind_is_no_leftover() {
    let backends = json!([{"name": "gone"}, {"kind": "Bucket", "name": "site"}]);
    let world = cluster(&[with_spec(GATEWAY, "HTTPRoute", NS, "user", json!({"rules": [{"backendRefs": backends}]}))]);

    assert_eq!(left_over(&world.clone().serving(&bucket(NS, "site"))), set("HTTPRoute/user"));
    assert_eq!(left_over(&world.with(&[bucket(NS, "site")])), set(""));
}
