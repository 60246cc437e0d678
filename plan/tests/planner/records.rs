//! Builders for other installers' records and marks. Each installation is called `app`.

use kube_unwind_plan::util::encoding::{base64, gzip};
use serde_json::{Value, json};
use unwind_testkit::flux;
use unwind_testkit::objects::{Build, config_map, object};

use crate::world::NS;

pub fn helm_record(revision: u32, status: &str, packed: &[u8]) -> Value {
    let labels = json!({"owner": "helm", "name": "app", "status": status, "version": revision.to_string()});
    let data = json!({"release": base64(base64(packed).as_bytes())});
    object("v1", "Secret", NS, &format!("v{revision}"))
        .with(json!({"type": "helm.sh/release.v1", "metadata": {"labels": labels}, "data": data}))
}

pub fn helm_release(status: &str, manifest: &str) -> Value {
    let info = json!({"status": status, "deleted": ""});
    json!({"name": "app", "namespace": NS, "info": info, "manifest": manifest, "chart": {"files": null}})
}

/// A revision whose only member is a ConfigMap.
pub fn helm_revision(number: u32, status: &str, member: &str) -> Value {
    let release = helm_release(status, &config_map("", member).to_string());
    helm_record(number, status, &gzip(release.to_string().as_bytes()))
}

pub fn helm_member(member: Value) -> Value {
    member
        .labelled("app.kubernetes.io/managed-by", "Helm")
        .noted("meta.helm.sh/release-name", "app")
        .noted("meta.helm.sh/release-namespace", NS)
}

pub fn timoni_record(inventory: Value) -> Value {
    let data = json!({"instance": base64(json!({"inventory": inventory}).to_string().as_bytes())});
    object("v1", "Secret", NS, "timoni.app").with(json!({"type": "timoni.sh/instance", "data": data}))
}

pub fn kapp_record(spec: &Value) -> Value {
    let data = json!({"spec": spec.to_string()});
    object("v1", "ConfigMap", NS, "app").labelled("kapp.k14s.io/is-app", "").with(json!({"data": data}))
}

/// A KubeVela Application, and its ResourceTracker with this spec.
pub fn vela_application(tracker_spec: Value) -> [Value; 2] {
    let tracker = vela_member(object("core.oam.dev/v1beta1", "ResourceTracker", "", "app-default"));
    [object("core.oam.dev/v1beta1", "Application", NS, "app"), tracker.with(json!({"spec": tracker_spec}))]
}

pub fn vela_member(member: Value) -> Value {
    member.labelled("app.oam.dev/name", "app").labelled("app.oam.dev/namespace", NS)
}

pub fn kustomization(members: &[Value]) -> Value {
    flux::kustomization("app", members).with(json!({"metadata": {"namespace": NS}}))
}

pub fn flux_member(member: &Value) -> Value {
    flux::member_of("app", member).labelled("kustomize.toolkit.fluxcd.io/namespace", NS)
}

/// The HelmRelease that made the Helm release `app`.
pub fn flux_helm_release() -> Value {
    object("helm.toolkit.fluxcd.io/v2", "HelmRelease", NS, "app")
        .with(json!({"status": {"history": [{"name": "app"}]}}))
}

pub fn argo_application(resources: Value) -> Value {
    object("argoproj.io/v1alpha1", "Application", NS, "app")
        .with(json!({"spec": {"destination": {"name": "in-cluster"}}, "status": {"resources": resources}}))
}

/// ConfigMaps, as Argo CD, KubeVela and kpt list them.
pub fn listed(names: &[&str]) -> Value {
    names.iter().map(|name| json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": NS, "name": name})).collect()
}

/// The one record of a release that has these members, and these hooks for one event.
pub fn helm_with_hooks(members: &[Value], event: &str, hooks: &[Value]) -> Value {
    let manifest: String = members.iter().map(|member| format!("---\n{member}\n")).collect();
    let hooks: Vec<Value> = hooks.iter().map(|hook| json!({"manifest": hook.to_string(), "events": [event]})).collect();
    helm_record(1, "deployed", helm_release("deployed", &manifest).with(json!({"hooks": hooks})).to_string().as_bytes())
}
