//! kube-proxy and CoreDNS. kubeadm installs them, so that their objects are those of an ordinary cluster.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::daemons::kubeconfig_flag;
use super::debian::Unpacked;
use super::host::{run, write};
use super::image::Image;
use super::network::{API_PORT, NODE_ADDRESS, POD_RANGE, SERVICE_RANGE};
use super::sandbox::Sandbox;
use crate::api::Api;
use crate::objects::{Build, object};
use crate::tools::Tool;

const REPOSITORY: &str = "unwind.test";
const DNS_TAG: &str = "1";
/// kubeadm's own Corefile has options that conda-forge's CoreDNS is too old for, and needs a name server outside.
const COREFILE: &str = ". {\n    kubernetes cluster.local\n    health\n    ready\n    errors\n}\n";

fn version() -> String {
    let version = run(Command::new(Tool::Kubeadm.install()).args(["version", "--output=short"]));
    version.split(['+', '-']).next().unwrap_or_default().trim().to_owned()
}

pub(super) fn images(debian: &Unpacked) -> [Image; 2] {
    let mut proxy = Image::new(&format!("{REPOSITORY}/kube-proxy:{}", version()))
        .program(&Tool::KubeProxy.install())
        .variable("XTABLES_LIBDIR", "/xtables");
    for name in ["iptables", "iptables-restore", "iptables-save"] {
        proxy = proxy.file(&format!("/bin/{name}"), &debian.program("xtables-nft-multi"));
    }
    for extension in fs::read_dir(debian.libraries().join("xtables")).expect("iptables has extensions").flatten() {
        proxy = proxy.file(&format!("/xtables/{}", extension.file_name().display()), &extension.path());
    }

    [proxy, Image::new(&format!("{REPOSITORY}/coredns:{DNS_TAG}")).program(&Tool::CoreDns.install())]
}

/// The controllers must not run yet, or they would start pods from the objects as kubeadm makes them.
pub(super) fn install(sandbox: &Sandbox, api: &Api) {
    let settings = sandbox.folder.join("kubeadm.yaml");
    write(&settings, kubeadm_settings().map(|document| format!("---\n{document}\n")).concat());
    let mut kubeadm = sandbox.command(Tool::Kubeadm.install());
    run(kubeadm.args(["init", "phase", "addon", "all", &kubeconfig_flag(sandbox), "--config"]).arg(settings));

    let corefile = object("v1", "ConfigMap", "kube-system", "coredns");
    api.patch(&corefile, json!({"data": {"Corefile": COREFILE}})).expect("kubeadm makes a Corefile");
    let dns = object("apps/v1", "Deployment", "kube-system", "coredns");
    api.patch(&dns, json!({"spec": {"replicas": 1}})).expect("kubeadm makes CoreDNS");

    // The host may have no /lib/modules, and kube-proxy is not to load any.
    let proxy =
        api.get(&object("apps/v1", "DaemonSet", "kube-system", "kube-proxy")).expect("kubeadm makes kube-proxy");
    let mut volumes = proxy["spec"]["template"]["spec"]["volumes"].clone();
    for volume in volumes.as_array_mut().expect("kube-proxy has volumes") {
        if volume["hostPath"]["path"] == "/lib/modules" {
            volume["hostPath"]["path"] = "/var/lib/modules".into();
        }
    }
    api.patch(&proxy, json!({}).pods(json!({"volumes": volumes}))).expect("kube-proxy can be changed");
}

fn kubeadm_settings() -> [Value; 3] {
    let kubeadm = json!({"apiVersion": "kubeadm.k8s.io/v1beta4"});
    [
        kubeadm.clone().with(json!({
            "kind": "InitConfiguration",
            "localAPIEndpoint": {"advertiseAddress": NODE_ADDRESS, "bindPort": API_PORT},
        })),
        kubeadm.with(json!({
            "kind": "ClusterConfiguration",
            "kubernetesVersion": version(),
            "imageRepository": REPOSITORY,
            "dns": {"imageTag": DNS_TAG},
            "networking": {"podSubnet": POD_RANGE, "serviceSubnet": SERVICE_RANGE},
        })),
        json!({
            "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
            "kind": "KubeProxyConfiguration",
            // Replies then pass the node's rules, even if the kernel does not filter what crosses a bridge.
            "iptables": {"masqueradeAll": true},
            // Any other value would resize the host's table.
            "conntrack": {"maxPerCore": 0},
        }),
    ]
}
