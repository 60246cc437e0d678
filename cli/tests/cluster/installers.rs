//! Argo CD, KubeVela and Timoni as stand-ins, and the real kubectl's ApplySet.

use std::slice::from_ref;

use serde_json::{Value, json};
use unwind_testkit::objects::{Build, HOLD, RBAC, bucket, config_map, crd, deployment, object, secret, service};
use unwind_testkit::tools::Tool;
use unwind_testkit::{Api, Lab, flux, is_terminating, name_of, uid_of};

use crate::{NS, bucket_operator, deletions, joined, lab};

const ARGO: &str = "argoproj.io/v1alpha1";
const ARGO_TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";
const VELA: &str = "core.oam.dev/v1beta1";

/// A stand-in for the controller of one Application. It restores the members, hangs while it is suspended, and at the
/// Application's deletion deletes the members that still have its mark.
struct Controller {
    application: Value,
    members: Vec<Value>,
    can_run: fn(&Api, &Value) -> bool,
    is_marked: fn(member: &Value, application_name: &str) -> bool,
}

impl Controller {
    fn start(self, lab: &Lab) {
        lab.every(move |api| self.reconcile(api));
    }

    fn reconcile(&self, api: &Api) {
        let Some(application) = api.get(&self.application) else { return };
        if !(self.can_run)(api, &application) {
            return;
        }

        if !is_terminating(&application) {
            for member in self.members.iter().filter(|member| api.is_absent(member)) {
                api.create(member);
            }
            return;
        }

        for member in self.members.iter().filter_map(|member| api.get(member)) {
            if (self.is_marked)(&member, name_of(&application)) {
                api.delete(&member);
            }
        }
        api.remove_finalizer(&application, HOLD);
    }
}

/// The entries by which Argo CD and KubeVela list members.
fn references(members: &[Value]) -> Vec<Value> {
    let mut references = Vec::new();
    for member in members {
        let name = name_of(member);
        references
            .push(json!({"apiVersion": member["apiVersion"], "kind": member["kind"], "namespace": NS, "name": name}));
    }
    references
}

fn argo_application(name: &str, members: &[Value]) -> Value {
    let spec = json!({"project": "team", "destination": {"name": "in-cluster"}, "syncPolicy": {"automated": {}}});
    let status = json!({"resources": references(members)});
    object(ARGO, "Application", NS, name).held(HOLD).with(json!({"spec": spec, "status": status}))
}

fn tracked_by(application: &Value, member: &Value) -> Value {
    let group = member["apiVersion"].as_str().unwrap().split_once('/').map_or("", |(group, _)| group);
    let kind = member["kind"].as_str().unwrap();
    let id = format!("{}:{group}/{kind}:{NS}/{}", name_of(application), name_of(member));
    member.clone().noted(ARGO_TRACKING_ID, &id)
}

/// Argo CD can do nothing for an Application whose project is deleted.
fn argo_can_run(api: &Api, application: &Value) -> bool {
    let is_suspended = application["metadata"]["annotations"]["argocd.argoproj.io/skip-reconcile"] == "true";
    let has_project = api.list(ARGO, "AppProject", NS).iter().any(|project| !is_terminating(project));
    has_project && !is_suspended
}

fn start_argo(lab: &Lab, application: &Value, members: &[Value]) {
    let controller = Controller {
        application: application.clone(),
        members: members.iter().map(|member| tracked_by(application, member)).collect(),
        can_run: argo_can_run,
        is_marked: |member, _| member["metadata"]["annotations"][ARGO_TRACKING_ID].is_string(),
    };
    controller.start(lab);
}

fn in_wave(name: &str, wave: &str) -> Value {
    config_map(NS, name).noted("argocd.argoproj.io/sync-wave", wave)
}

#[test]
fn argo_applications_are_deleted_by_waves_and_kept_members_are_unmarked() {
    let lab = lab();
    let early = in_wave("early", "-1");
    let late = in_wave("late", "1");
    let kept = in_wave("kept", "0").noted("argocd.argoproj.io/sync-options", "Delete=false");
    let members = [early.clone(), late.clone(), kept.clone()];
    let child = argo_application("child", &members);

    lab.create(&[crd(ARGO, "Application"), crd(ARGO, "ApplicationSet"), crd(ARGO, "AppProject")]);
    let set = lab.create(&[object(ARGO, "AppProject", NS, "team"), object(ARGO, "ApplicationSet", NS, "set")]);
    let parent = lab.create(&[argo_application("parent", from_ref(&child)).owned_by(&set)]);
    start_argo(&lab, &parent, from_ref(&child));
    start_argo(&lab, &child, &members);
    lab.await_all(&members);

    lab.delete("application/child").exits(3).says("Application default/parent would create these objects again");
    lab.delete("application/parent").exits(3).says("ApplicationSet default/set would create these objects again");
    lab.delete("applicationset/set appproject/team").ok();

    assert_eq!(deletions(&lab), ["set", "late", "early", "child", "parent", "team"]);
    lab.assert_gone(&[parent, child, early, late]);
    lab.assert_intact(&[kept]);
}

fn owned_by_vela(object: Value, application: &str) -> Value {
    object.labelled("app.oam.dev/name", application).labelled("app.oam.dev/namespace", NS)
}

/// Installs an Application that has a ConfigMap of its own, and shares another object.
fn install_vela_application(lab: &Lab, name: &str, shared: &Value) {
    let members = [owned_by_vela(config_map(NS, name), name), shared.clone()];
    let application = lab.create(&[object(VELA, "Application", NS, name).held(HOLD)]);
    let tracker = owned_by_vela(object(VELA, "ResourceTracker", "", name), name)
        .labelled("app.oam.dev/uid", uid_of(&application))
        .with(json!({"spec": {"managedResources": references(&members)}}));
    lab.create(&members);
    lab.create(&[tracker]);

    let controller = Controller {
        application,
        members: vec![shared.clone()],
        can_run: |_, application| application["metadata"]["labels"]["controller.core.oam.dev/pause"] != "true",
        is_marked: |member, name| member["metadata"]["labels"]["app.oam.dev/name"] == name,
    };
    controller.start(lab);
}

#[test]
fn a_kubevela_resource_is_deleted_with_its_last_sharer() {
    let lab = lab();
    lab.create(&[crd(VELA, "Application"), crd(VELA, "ResourceTracker").with(json!({"spec": {"scope": "Cluster"}}))]);
    let before = lab.census();
    let common = owned_by_vela(config_map(NS, "common"), "a").noted("app.oam.dev/shared-by", "default/a,b");
    install_vela_application(&lab, "a", &common);
    install_vela_application(&lab, "b", &common);

    lab.delete("application/a").ok().says("still held by kubevela:default/b");
    lab.assert_intact(from_ref(&common));
    assert_eq!(lab.live(&common)["metadata"]["labels"]["app.oam.dev/name"], "b");

    lab.delete("application/b").ok();
    lab.assert_as_before(&before);

    // The real controller rejects a tracker that has the UID of another Application.
    lab.unwind("restore --yes").ok();
    assert_eq!(
        lab.live(&object(VELA, "ResourceTracker", "", "b"))["metadata"]["labels"]["app.oam.dev/uid"],
        Value::Null
    );
}

/// Installs an instance with one ConfigMap, which has the instance's name.
fn install_timoni_instance(lab: &Lab, bundle: &str, namespace: &str, name: &str) {
    let member = config_map(namespace, name)
        .labelled("instance.timoni.sh/name", name)
        .labelled("instance.timoni.sh/namespace", namespace);
    let instance = json!({"apiVersion": "timoni.sh/v1alpha1", "inventory": flux::inventory(from_ref(&member))});
    let record = object("v1", "Secret", namespace, &format!("timoni.{name}"))
        .labelled("app.kubernetes.io/created-by", "timoni")
        .labelled("app.kubernetes.io/component", "instance")
        .labelled("bundle.timoni.sh/name", bundle)
        .with(json!({"type": "timoni.sh/instance", "stringData": {"instance": instance.to_string()}}));

    lab.create(&[member, record]);
}

#[test]
fn a_timoni_bundle_is_deleted_in_all_namespaces_from_its_last_instance_to_its_first() {
    let lab = lab();
    install_timoni_instance(&lab, "other", NS, "bystander");
    let before = lab.census();
    install_timoni_instance(&lab, "stack", NS, "db");
    install_timoni_instance(&lab, "stack", "kube-public", "web");
    install_timoni_instance(&lab, "stack", NS, "ingress");

    lab.unwind("list").ok().says("timoni-bundle:stack");
    lab.delete("timoni-bundle:stack").ok();

    let mut members = deletions(&lab);
    members.retain(|name| !name.starts_with("timoni."));
    assert_eq!(members, ["ingress", "web", "db"]);
    lab.assert_as_before(&before);
}

#[test]
fn an_applyset_of_the_real_kubectl_is_deleted_with_its_parent() {
    let lab = lab();
    lab.create(&[config_map(NS, "bystander")]);
    let before = lab.census();
    let file = lab.file(&[deployment(NS, "web"), service(NS, "web"), object(RBAC, "ClusterRole", "", "reader")]);
    let mut kubectl = lab.command(Tool::Kubectl.path(), &format!("apply -n default --prune --applyset=app -f {file}"));
    lab.spawn(kubectl.env("KUBECTL_APPLYSET", "true")).finish().ok();

    lab.unwind("list").ok().says("applyset:app");
    lab.delete("applyset:app").ok();

    lab.assert_as_before(&before);
}

#[test]
fn a_terraform_state_is_read_once_from_a_pipe_and_its_secrets_stay_there() {
    let lab = lab();
    let own = lab.create(&[secret(NS, "own")]);
    let attributes = json!({"metadata": [own["metadata"]], "data": {"password": "opensesame"}});
    let resource = json!({"mode": "managed", "type": "kubernetes_secret_v1", "name": "own", "instances": [{"attributes": attributes}]});
    let file = lab.write("state.json", json!({"version": 4, "lineage": "one", "resources": [resource]}).to_string());

    let input = std::fs::File::open(lab.folder().join(&file)).unwrap();
    lab.spawn(lab.unwind_command("delete terraform:- --yes").stdin(input)).finish().ok().never_says("opensesame");
    lab.assert_gone(&[own]);

    lab.create(&[secret(NS, "own")]);
    lab.delete(&format!("terraform:{file}")).exits(2).says("another cluster");
}

#[test]
fn what_an_operator_leaves_is_named_after_a_while() {
    let lab = lab();
    let members = joined(&bucket_operator(&lab, NS), &[bucket(NS, "logs")]);
    let writer = json!({"rules": [{"apiGroups": ["cloud.unwind.test", ""], "resources": ["*"], "verbs": ["*"]}]});
    let members: Vec<Value> = members
        .into_iter()
        .map(|member| if member["kind"] == "ClusterRole" { member.with(writer.clone()) } else { member })
        .collect();
    lab.apply("app", &members).ok();
    let made = lab.file(&[config_map(NS, "made").labelled("bucket", "logs")]);
    lab.tool(Tool::Kubectl, &format!("create -f {made} --field-manager=buckets")).ok();

    lab.delete("app").ok().says("ConfigMap default/made was not deleted, because it was made for Bucket default/logs");

    assert!(lab.api.get(&config_map(NS, "made")).is_some());
}
