//! What no installation has, and what an installer in another cluster may have.

use kube_unwind_plan::inspect::unmanaged::{self, Found};
use kube_unwind_plan::k8s::identity::Within;
use kube_unwind_plan::k8s::kinds::SECRET;
use kube_unwind_plan::model::rules::Rules;
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{
    Build, bucket, claim, config_map, deployment, namespace, network_agent, pod, service, stateful_set, volume,
};

use crate::plans::{label_of, set};
use crate::records::{argo_application, flux_member, helm_member, helm_revision, kustomization, listed};
use crate::world::written_by;
use crate::world::{NS, World, app, cluster, live};

fn find(world: &World, within: Within) -> Found {
    world.ask(|view| unmanaged::find(view, &Rules::default(), within)).unwrap()
}

fn child(object: Value, owner: &Value) -> Value {
    let metadata = &live(owner)["metadata"];
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"]});
    object.with(json!({"metadata": {"ownerReferences": [reference]}}))
}

fn web() -> Value {
    deployment(NS, "web")
}

fn balancer() -> Value {
    service(NS, "public").with(json!({"spec": {"type": "LoadBalancer"}}))
}

fn disk() -> Value {
    claim(NS, "data-db-0")
}

#[rstest]
#[case::by_hand(cluster(&[web(), balancer(), service(NS, "inner"), config_map(NS, "a")]), "Deployment/web Service/public")]
#[case::installed(app(&[web(), balancer(), disk()]), "")]
#[case::a_workload_stands_for_its_pods(cluster(&[web(), child(pod(NS, "a"), &web()), pod(NS, "b")]), "Deployment/web Pod/b")]
#[case::an_installed_owner(app(&[bucket(NS, "b")]).with(&[child(web(), &bucket(NS, "b"))]), "")]
#[case::an_owner_by_hand(cluster(&[bucket(NS, "b"), child(web(), &bucket(NS, "b"))]), "Deployment/web")]
#[case::the_disk_of_an_installed_set(app(&[stateful_set(NS, "db")]).with(&[disk(), volume("pv", &disk(), "Delete")]), "")]
#[case::the_disk_of_no_set(cluster(&[disk(), volume("pv", &disk(), "Delete")]), "PersistentVolumeClaim/data-db-0")]
#[case::a_volume_with_no_claim(cluster(&[volume("pv", &disk(), "Retain")]), "PersistentVolume/pv")]
#[case::a_helm_member(cluster(&[helm_member(web()), helm_revision(1, "deployed", "a")]), "")]
#[case::left_by_helm(cluster(&[helm_member(web())]), "Deployment/web")]
#[case::of_a_hub(cluster(&[flux_member(&web())]), "")]
#[case::the_platform(cluster(&[deployment("kube-system", "metrics"), network_agent("net", "cni")]), "")]
fn these_are_unmanaged(#[case] world: World, #[case] expected: &str) {
    let found = find(&world, Within::Cluster);

    assert_eq!(
        set(&Vec::from_iter(found.objects.iter().map(|found| label_of(&found.object))).join(" ")),
        set(expected)
    );
    assert!(found.unreadable.is_empty());
}

#[test]
fn a_record_that_cannot_be_read_is_a_gap_and_no_evidence() {
    let world = cluster(&[helm_member(web()), balancer(), deployment("other", "api")]).forbidding("Secret");

    let found = find(&world, Within::Namespace(NS));

    assert_eq!(Vec::from_iter(found.objects.iter().map(|found| label_of(&found.object))), ["Service/public"]);
    assert_eq!(Vec::from_iter(found.unreadable), [SECRET.into()]);
}

fn tracked() -> Value {
    web().noted("argocd.argoproj.io/tracking-id", "shop:apps/Deployment:default/web")
}

#[rstest]
#[case::flux(&[written_by(flux_member(&web()), "kustomize-controller")], true)]
#[case::argo(&[written_by(tracked(), "argocd-controller")], true)]
#[case::argo_by_label(&[written_by(web().labelled("app.kubernetes.io/instance", "shop"), "argocd-controller")], true)]
#[case::a_copied_mark(&[written_by(tracked(), "kubectl")], false)]
#[case::left_by_an_argo_here(&[written_by(tracked(), "argocd-controller"), argo_application(listed(&[]))], false)]
#[case::pruned_by_a_flux_here(&[written_by(flux_member(&web()), "kustomize-controller"), kustomization(&[]), namespace(NS)], false)]
#[case::left_by_helm(&[written_by(helm_member(web()), "helm")], false)]
fn what_a_hub_manages_may_come_back(#[case] objects: &[Value], #[case] is_warned: bool) {
    let plan = cluster(objects).plan("deployment/web");

    assert!(plan.refusals.is_empty(), "{:?}", plan.refusals);
    assert_eq!(plan.warnings.iter().any(|warning| warning.code() == "managed-from-elsewhere"), is_warned);
}
