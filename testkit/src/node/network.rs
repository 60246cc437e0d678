//! The node's network, which has no route out, and the one way into it.

use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::AsFd;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::host::run;
use super::sandbox::Sandbox;

pub(super) const NODE_NAME: &str = "node";
pub(super) const BRIDGE: &str = "pods";
/// It is the bridge's address, and so the pods' gateway too.
pub(super) const NODE_ADDRESS: &str = "10.42.0.1";
pub(super) const POD_RANGE: &str = "10.42.0.0/24";
pub(super) const SERVICE_RANGE: &str = "10.43.0.0/16";
pub(super) const API_SERVICE_ADDRESS: &str = "10.43.0.1";
/// kubeadm gives CoreDNS the tenth address of the range.
pub(super) const DNS_ADDRESS: &str = "10.43.0.10";
pub(super) const API_PORT: u16 = 6443;

pub(super) fn set_up(sandbox: &Sandbox) {
    let steps = [
        format!("hostname {NODE_NAME}"),
        "ip link set lo up".into(),
        format!("ip link add {BRIDGE} type bridge"),
        // Otherwise the bridge's MAC address changes as pods come and go, and the others lose their gateway.
        format!("ip link set {BRIDGE} address 02:00:0a:2a:00:01"),
        format!("ip link set {BRIDGE} up"),
        format!("ip address add {NODE_ADDRESS}/24 dev {BRIDGE}"),
        // A packet to a Service needs some route before kube-proxy's rules see it.
        format!("ip route add {SERVICE_RANGE} dev {BRIDGE}"),
    ];
    for step in steps {
        run(sandbox.command("busybox").args(step.split(' ')));
    }
}

/// Relays a port on the host's loopback to the API server for as long as this process runs, and returns its URL.
pub(super) fn expose_api_server(sandbox: &Sandbox) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a port is free");
    let url = format!("https://{}", listener.local_addr().expect("it is bound"));

    let network = sandbox.network_namespace();
    std::thread::spawn(move || {
        // Only this thread moves. The listener stays in the network in which it was made.
        move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network)).expect("root can enter it");
        for client in listener.incoming().flatten() {
            // Until the server is up this fails, and the client sees its connection close.
            let _ = relay(client);
        }
    });
    url
}

fn relay(client: TcpStream) -> io::Result<()> {
    let server = TcpStream::connect(("127.0.0.1", API_PORT))?;
    for (mut from, mut to) in [(client.try_clone()?, server.try_clone()?), (server, client)] {
        to.set_nodelay(true)?;
        std::thread::spawn(move || {
            let _ = io::copy(&mut from, &mut to);
            to.shutdown(Shutdown::Write)
        });
    }
    Ok(())
}

/// This takes a pod that runs, CoreDNS, and kube-proxy's rules.
pub(super) fn resolves_services(sandbox: &Sandbox) -> bool {
    let question = ["nslookup", "-type=a", "kubernetes.default.svc.cluster.local", DNS_ADDRESS];
    sandbox.command("timeout").args(["1", "busybox"]).args(question).output().is_ok_and(|reply| reply.status.success())
}
