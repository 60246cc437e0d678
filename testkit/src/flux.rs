//! A stand-in for a bootstrapped Flux: it restores what is deleted, and skips the clean-up of what is suspended.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use crate::api::{Api, is_terminating};
use crate::lab::Lab;
use crate::objects::*;
use crate::tools::Tool;

pub const KUSTOMIZE: &str = "kustomize.toolkit.fluxcd.io/v1";
pub const HELM: &str = "helm.toolkit.fluxcd.io/v2";
pub const FINALIZER: &str = "finalizers.fluxcd.io";
const HOME: &str = "flux-system";

/// An inventory entry, as Flux and Timoni write it.
pub fn entry(object: &Value) -> Value {
    let text = |value: &Value| value.as_str().unwrap_or("").to_owned();
    let version = text(&object["apiVersion"]);
    let (group, version) = version.split_once('/').unwrap_or(("", &version));
    let (namespace, name) =
        (text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]).replace(':', "__"));
    json!({"id": format!("{namespace}_{name}_{group}_{}", text(&object["kind"])), "v": version})
}

pub fn member_of(name: &str, object: &Value) -> Value {
    object
        .clone()
        .labelled("kustomize.toolkit.fluxcd.io/name", name)
        .labelled("kustomize.toolkit.fluxcd.io/namespace", HOME)
}

pub fn kustomization(name: &str, members: &[Value]) -> Value {
    let status = json!({"inventory": {"entries": members.iter().map(entry).collect::<Vec<_>>()}});
    object(KUSTOMIZE, "Kustomization", HOME, name)
        .held(FINALIZER)
        .with(json!({"spec": {"prune": true}, "status": status}))
}

fn reconcile(api: &Api, api_version: &str, kind: &str, mut restore: impl FnMut(&str), mut clean_up: impl FnMut(&str)) {
    for object in api.list(api_version, kind, "") {
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        match (is_terminating(&object), object["spec"]["suspend"] == true) {
            (false, false) => restore(name),
            (true, false) => clean_up(name),
            _ => {}
        }
        if is_terminating(&object) {
            api.set_finalizer(&object, FINALIZER, false);
        }
    }
}

/// Flux manages itself, installs an operator by HelmRelease in `infra`, and runs `apps`, which depends on that.
pub fn bootstrap(lab: &Lab) {
    let own = [
        [namespace(HOME), crd(KUSTOMIZE, "Kustomization"), crd(HELM, "HelmRelease")].as_slice(),
        &operator(HOME, "flux", "*"),
    ]
    .concat();
    let own = own.into_iter().map(|object| {
        object.labelled("app.kubernetes.io/part-of", "flux").labelled("app.kubernetes.io/instance", HOME)
    });
    let history =
        json!({"storageNamespace": "cloud", "history": [{"name": "cloud", "namespace": "cloud", "version": 1}]});
    let release = object(HELM, "HelmRelease", "cloud", "cloud")
        .held(FINALIZER)
        .with(json!({"spec": {"interval": "1m"}, "status": history}));
    let (infra, apps) = (
        vec![namespace("cloud"), release],
        vec![namespace("shop"), bucket("shop", "media"), stateful_set("shop", "db")],
    );
    let mut root: Vec<_> = own.collect();
    root.extend([
        kustomization("infra", &infra),
        kustomization("apps", &apps).with(json!({"spec": {"dependsOn": [{"name": "infra"}]}})),
    ]);
    root.push(kustomization(HOME, &[&root[..], &[kustomization(HOME, &[])]].concat()));
    let labelled = |(name, members): (&'static str, Vec<Value>)| {
        (name, members.iter().map(|member| member_of(name, member)).collect())
    };
    let git: BTreeMap<&str, Vec<Value>> = [(HOME, root), ("infra", infra), ("apps", apps)].map(labelled).into();
    lab.create(&git[HOME]);
    let chart = [[crd(CLOUD, "Bucket")].as_slice(), &operator("cloud", "buckets", CLOUD_GROUP)].concat();
    let chart: Vec<_> = chart
        .into_iter()
        .map(|o| {
            o.labelled("helm.toolkit.fluxcd.io/name", "cloud").labelled("helm.toolkit.fluxcd.io/namespace", "cloud")
        })
        .collect();
    let mut install = lab.command(Tool::Helm4.path(), &format!("install cloud {} -n cloud", lab.chart(&chart)));
    let mut uninstall = lab.command(Tool::Helm4.path(), "uninstall cloud -n cloud");
    lab.operate(HOME, "flux", move |api| {
        let restore = |name: &str| {
            git[name].iter().filter(|member| api.is_absent(member)).for_each(|member| _ = api.create(member))
        };
        reconcile(api, KUSTOMIZE, "Kustomization", restore, |name| {
            git[name].iter().for_each(|member| _ = api.delete(member))
        });
        let is_missing = || api.is_absent(&secret("cloud", "sh.helm.release.v1.cloud.v1"));
        reconcile(api, HELM, "HelmRelease", |_| _ = is_missing().then(|| install.output()), |_| _ = uninstall.output());
    });
    lab.operate("cloud", "buckets", lab.provisioner(CLOUD, "Bucket", Duration::from_millis(500), |_, _| true));
    lab.await_cloud(1);
    lab.live(&claim("shop", "data-db-0"));
}
