//! A stand-in for a bootstrapped Flux: it restores what is deleted, and skips the clean-up of what is suspended.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use crate::api::{Api, is_terminating, name_of, text};
use crate::lab::Lab;
use crate::objects::{
    Build, CLOUD, CLOUD_GROUP, bucket, claim, crd, deployment, namespace, object, operator, secret, stateful_set,
};
use crate::tools::Tool;

pub const KUSTOMIZE: &str = "kustomize.toolkit.fluxcd.io/v1";
pub const HELM: &str = "helm.toolkit.fluxcd.io/v2";
pub const FINALIZER: &str = "finalizers.fluxcd.io";
/// The name of Flux's namespace, and of the Kustomization that manages Flux itself.
const FLUX_SYSTEM: &str = "flux-system";

/// An inventory entry, as Flux and Timoni write it.
pub fn entry(object: &Value) -> Value {
    let api_version = text(object, "/apiVersion");
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let namespace = text(object, "/metadata/namespace");
    let name = name_of(object).replace(':', "__");
    let kind = text(object, "/kind");

    json!({"id": format!("{namespace}_{name}_{group}_{kind}"), "v": version})
}

/// The `inventory` field that lists some objects.
pub fn inventory(members: &[Value]) -> Value {
    let entries: Vec<_> = members.iter().map(entry).collect();
    json!({"entries": entries})
}

/// The object with the labels of a Kustomization.
pub fn member_of(name: &str, object: &Value) -> Value {
    object
        .clone()
        .labelled("kustomize.toolkit.fluxcd.io/name", name)
        .labelled("kustomize.toolkit.fluxcd.io/namespace", FLUX_SYSTEM)
}

pub fn kustomization(name: &str, members: &[Value]) -> Value {
    object(KUSTOMIZE, "Kustomization", FLUX_SYSTEM, name)
        .held(FINALIZER)
        .with(json!({"spec": {"prune": true}, "status": {"inventory": inventory(members)}}))
}

/// Starts a Flux with three Kustomizations, and waits until it has made everything.
///
/// - `flux-system` manages Flux itself and the other two.
/// - `infra` has the HelmRelease `cloud/cloud`, which installs an operator for Buckets.
/// - `apps` depends on `infra`, and has the Bucket `shop/media` and the StatefulSet `shop/db`.
pub fn bootstrap(lab: &Lab) {
    let repository = repository();
    lab.create(&repository[FLUX_SYSTEM]);

    let helm = Tool::Helm4.path();
    let mut flux = Flux {
        repository,
        install: lab.command(&helm, &format!("install cloud {} -n cloud", lab.chart(&operator_chart()))),
        uninstall: lab.command(&helm, "uninstall cloud -n cloud"),
    };
    lab.operate(FLUX_SYSTEM, "flux", move |api| {
        flux.reconcile_kustomizations(api);
        flux.reconcile_helm_releases(api);
    });
    lab.operate("cloud", "buckets", lab.provisioner(CLOUD, "Bucket", Duration::from_millis(500), |_, _| true));

    lab.await_cloud(1);
    lab.await_all(&[claim("shop", "data-db-0"), deployment("cloud", "buckets")]);
}

/// The members of each Kustomization, by its name.
type Repository = BTreeMap<&'static str, Vec<Value>>;

fn repository() -> Repository {
    let infra = vec![namespace("cloud"), helm_release()];
    let apps = vec![namespace("shop"), bucket("shop", "media"), stateful_set("shop", "db")];

    let mut root = flux_components();
    root.push(kustomization("infra", &infra));
    root.push(kustomization("apps", &apps).with(json!({"spec": {"dependsOn": [{"name": "infra"}]}})));
    // The root Kustomization lists itself.
    let mut listed = root.clone();
    listed.push(kustomization(FLUX_SYSTEM, &[]));
    root.push(kustomization(FLUX_SYSTEM, &listed));

    let mut repository = Repository::new();
    for (name, members) in [(FLUX_SYSTEM, root), ("infra", infra), ("apps", apps)] {
        repository.insert(name, members.iter().map(|member| member_of(name, member)).collect());
    }
    repository
}

fn flux_components() -> Vec<Value> {
    let mut components = vec![namespace(FLUX_SYSTEM), crd(KUSTOMIZE, "Kustomization"), crd(HELM, "HelmRelease")];
    components.extend(operator(FLUX_SYSTEM, "flux", "*"));

    let labels = json!({"app.kubernetes.io/part-of": "flux", "app.kubernetes.io/instance": FLUX_SYSTEM});
    with_labels(components, &labels)
}

fn helm_release() -> Value {
    let status =
        json!({"storageNamespace": "cloud", "history": [{"name": "cloud", "namespace": "cloud", "version": 1}]});
    object(HELM, "HelmRelease", "cloud", "cloud")
        .held(FINALIZER)
        .with(json!({"spec": {"interval": "1m"}, "status": status}))
}

fn operator_chart() -> Vec<Value> {
    let mut objects = vec![crd(CLOUD, "Bucket")];
    objects.extend(operator("cloud", "buckets", CLOUD_GROUP));

    let labels = json!({"helm.toolkit.fluxcd.io/name": "cloud", "helm.toolkit.fluxcd.io/namespace": "cloud"});
    with_labels(objects, &labels)
}

fn with_labels(objects: Vec<Value>, labels: &Value) -> Vec<Value> {
    objects.into_iter().map(|object| object.with(json!({"metadata": {"labels": labels}}))).collect()
}

struct Flux {
    repository: Repository,
    install: Command,
    uninstall: Command,
}

impl Flux {
    fn reconcile_kustomizations(&self, api: &Api) {
        for kustomization in api.list(KUSTOMIZE, "Kustomization", "") {
            if !is_suspended(&kustomization) {
                for member in &self.repository[name_of(&kustomization)] {
                    if is_terminating(&kustomization) {
                        api.delete(member);
                    } else if api.is_absent(member) {
                        api.create(member);
                    }
                }
            }
            finalize(api, &kustomization);
        }
    }

    /// If Helm fails, as it does before the namespace exists, the next pass tries again.
    fn reconcile_helm_releases(&mut self, api: &Api) {
        for release in api.list(HELM, "HelmRelease", "") {
            if !is_suspended(&release) {
                if is_terminating(&release) {
                    let _ = self.uninstall.output();
                } else if api.is_absent(&secret("cloud", "sh.helm.release.v1.cloud.v1")) {
                    let _ = self.install.output();
                }
            }
            finalize(api, &release);
        }
    }
}

fn is_suspended(object: &Value) -> bool {
    object["spec"]["suspend"] == true
}

/// Flux removes its finalizer even from a suspended object.
fn finalize(api: &Api, object: &Value) {
    if is_terminating(object) {
        api.remove_finalizer(object, FINALIZER);
    }
}
