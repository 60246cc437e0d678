//! The servers that run outside pods, and their configuration.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::BUSYBOX;
use super::debian::Unpacked;
use super::host::{make_folder, write};
use super::network::{API_PORT, BRIDGE, DNS_ADDRESS, NODE_ADDRESS, POD_RANGE, SERVICE_RANGE};
use super::sandbox::Sandbox;
use crate::api::Api;
use crate::plane;
use crate::tools::Tool;

pub(super) const CONTAINERD_SOCKET: &str = "containerd.sock";
pub(super) const STATIC_PODS: &str = "static-pods";
/// The administrator's kubeconfig for programs in the node. The one named `kubeconfig` is for those outside.
pub(super) const INNER_KUBECONFIG: &str = "inner.kubeconfig";

/// Puts the programs that are started by name on the node's PATH.
pub(super) fn link_programs(sandbox: &Sandbox, debian: &Unpacked) {
    let mut programs = vec![Tool::Runc.install()];
    for name in ["busybox", "containerd-shim-runc-v2", "ctr"] {
        programs.push(debian.program(name));
    }
    for program in programs {
        let link = sandbox.folder.join("bin").join(program.file_name().expect("a program has a name"));
        symlink(program, link).expect("a link can be made");
    }
}

pub(super) fn start_containerd(sandbox: &Sandbox, debian: &Unpacked) {
    let network = json!({
        "cniVersion": "1.0.0",
        "name": "node",
        "plugins": [{
            "type": "bridge",
            "bridge": BRIDGE,
            "isDefaultGateway": true,
            "hairpinMode": true,
            "ipam": {"type": "host-local", "ranges": [[{"subnet": POD_RANGE, "gateway": NODE_ADDRESS}]]},
        }],
    });
    write(&sandbox.folder.join("cni/node.conflist"), network);

    let folder = sandbox.folder.display();
    let plugin = Tool::CniPlugin.install();
    let plugins = plugin.parent().expect("a program is in a folder").display();
    let settings = format!(
        r#"
        version = 2
        grpc.address = "{folder}/{CONTAINERD_SOCKET}"

        [plugins."io.containerd.internal.v1.opt"]
        path = "{folder}/opt"

        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{BUSYBOX}"
        cni = {{ bin_dir = "{plugins}", conf_dir = "{folder}/cni" }}
        # Root in a container may not lower the score, and a profile would be loaded for the whole host.
        restrict_oom_score_adj = true
        disable_apparmor = true
        "#
    );
    write(&sandbox.folder.join("containerd.toml"), settings);
    sandbox.start_daemon(&debian.program("containerd"), &[format!("--config={folder}/containerd.toml")]);
}

pub(super) fn start_api_server(sandbox: &Sandbox, api: &Api) {
    plane::write_configuration(&sandbox.folder, api);
    let server = format!("https://{NODE_ADDRESS}:{API_PORT}");
    let kubeconfig = plane::kubeconfig(&server, &sandbox.folder.join("serving.crt"), json!({"token": api.token}));
    write(&sandbox.folder.join(INNER_KUBECONFIG), kubeconfig);

    sandbox.start_daemon(&Tool::Etcd.install(), &["--data-dir=/var/lib/etcd".into(), "--unsafe-no-fsync".into()]);

    let folder = sandbox.folder.display();
    let mut flags = plane::server_flags(&sandbox.folder, "http://127.0.0.1:2379", API_PORT);
    flags.extend([
        format!("--advertise-address={NODE_ADDRESS}"),
        format!("--service-cluster-ip-range={SERVICE_RANGE}"),
        // These are for `kubectl logs` and `kubectl exec`.
        format!("--kubelet-client-certificate={folder}/client.crt"),
        format!("--kubelet-client-key={folder}/client.key"),
        "--kubelet-preferred-address-types=InternalIP".into(),
    ]);
    sandbox.start_daemon(&Tool::ApiServer.install(), &flags);
}

pub(super) fn start_controllers(sandbox: &Sandbox) {
    let mut flags = plane::controller_flags(&sandbox.folder);
    flags.retain(|flag| !flag.starts_with("--kubeconfig="));
    flags.push(kubeconfig_flag(sandbox));
    flags.push("--flex-volume-plugin-dir=/var/lib/volume-plugins".into());
    sandbox.start_daemon(&Tool::ControllerManager.install(), &flags);

    let flags = [kubeconfig_flag(sandbox), "--leader-elect=false".into(), "--secure-port=0".into()];
    sandbox.start_daemon(&Tool::Scheduler.install(), &flags);
}

pub(super) fn start_kubelet(sandbox: &Sandbox) {
    let folder = sandbox.folder.display();
    let settings = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": format!("unix://{folder}/{CONTAINERD_SOCKET}"),
        "authentication": {"x509": {"clientCAFile": format!("{folder}/client.crt")}},
        "staticPodPath": format!("{folder}/{STATIC_PODS}"),
        "volumePluginDir": "/var/lib/volume-plugins",
        "clusterDomain": "cluster.local",
        "clusterDNS": [DNS_ADDRESS],
        "resolvConf": format!("{folder}/resolv.conf"),
        // The host's swap and the state of its disk must not stop pods or remove images, which nothing could pull again.
        "failSwapOn": false,
        "evictionHard": {"memory.available": "1Mi"},
        "imageGCHighThresholdPercent": 100,
        // Only kube-proxy's image has iptables.
        "makeIPTablesUtilChains": false,
    });
    write(&sandbox.folder.join("kubelet.json"), settings);
    write(&sandbox.folder.join("resolv.conf"), format!("nameserver {NODE_ADDRESS}\n"));
    make_folder(&sandbox.folder.join(STATIC_PODS));

    let flags = [
        kubeconfig_flag(sandbox),
        format!("--config={folder}/kubelet.json"),
        format!("--node-ip={NODE_ADDRESS}"),
        "--oom-score-adj=0".into(),
    ];
    sandbox.start_daemon(&Tool::Kubelet.install(), &flags);
}

pub(super) fn kubeconfig_flag(sandbox: &Sandbox) -> String {
    format!("--kubeconfig={}", sandbox.folder.join(INNER_KUBECONFIG).display())
}
