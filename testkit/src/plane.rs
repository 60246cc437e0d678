//! etcd, kube-apiserver and kube-controller-manager on loopback.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::api::Api;
use crate::objects::object;
use crate::process::Daemon;
use crate::tools::{self, Tool};

const STARTUP: Duration = Duration::from_secs(120);

pub struct Plane {
    pub api: Api,
    pub authority: String,
    // Dropped in this order, so that none logs the loss of the one below it.
    controllers: Option<Daemon>,
    server: Mutex<Option<Daemon>>,
    _etcd: Daemon,
    server_flags: Vec<String>,
    folder: PathBuf,
}

/// Below the range from which the kernel hands out ports, so that no connection takes one before its server does.
pub fn free_port() -> u16 {
    static GIVEN: Mutex<Vec<u16>> = Mutex::new(Vec::new());
    let mut given = GIVEN.lock().unwrap();
    let is_free = |port: &u16| !given.contains(port) && TcpListener::bind(("127.0.0.1", *port)).is_ok();
    let port = std::iter::repeat_with(|| fastrand::u16(12_000..32_000)).find(is_free).expect("the search is endless");
    given.push(port);
    port
}

fn flags(text: &str, folder: &Path) -> Vec<String> {
    text.split_whitespace().map(|flag| flag.replace("@", &folder.display().to_string())).collect()
}

impl Plane {
    pub fn start(folder: &Path) -> Self {
        let (client, peer, port) = (free_port(), free_port(), free_port());
        let serving = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).expect("a certificate can be made");
        let accounts = rcgen::KeyPair::generate().expect("a key can be made");
        let token: String = rcgen::KeyPair::generate().expect("a key can be made").public_key_raw()[1..17]
            .iter()
            .map(|b| format!("{b:02x}"))
            .collect();
        let api = Api::new(&format!("https://127.0.0.1:{port}"), &serving.cert.pem(), &token);
        let audit = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [
            {"level": "None", "users": ["system:apiserver"]},
            {"level": "Request", "verbs": ["delete"]},
            {"level": "Metadata", "verbs": ["create", "update", "patch"]},
        ]});
        for (name, text) in [
            ("serving.crt", serving.cert.pem()),
            ("serving.key", serving.signing_key.serialize_pem()),
            ("accounts.key", accounts.serialize_pem()),
            ("accounts.pub", accounts.public_key_pem()),
            ("tokens.csv", format!("{token},admin,admin,system:masters\n")),
            ("audit.json", audit.to_string()),
            ("kubeconfig", kubeconfig(&api.server, &folder.join("serving.crt"), json!({"token": token}))),
        ] {
            fs::write(folder.join(name), text).expect("the folder can be written");
        }
        let etcd = format!(
            "--data-dir=@/etcd --unsafe-no-fsync --listen-peer-urls=http://127.0.0.1:{peer}
             --listen-client-urls=http://127.0.0.1:{client} --advertise-client-urls=http://127.0.0.1:{client}"
        );
        // Before 1.22 the servers open ports without authentication, and namespaces may get no root certificate.
        let is_ancient = tools::kubernetes().as_str() < "1.22";
        let closed = |flag: &'static str| if is_ancient { flag } else { "" };
        let server = format!(
            "--etcd-servers=http://127.0.0.1:{client} --bind-address=127.0.0.1 --advertise-address=127.0.0.1
             --secure-port={port} --tls-cert-file=@/serving.crt --tls-private-key-file=@/serving.key --cert-dir=@
             --token-auth-file=@/tokens.csv --authorization-mode=RBAC --endpoint-reconciler-type=none
             --service-account-issuer=https://unwind.test --service-account-key-file=@/accounts.pub
             --service-account-signing-key-file=@/accounts.key --service-cluster-ip-range=127.96.0.0/16
             --audit-policy-file=@/audit.json --audit-log-path=@/audit.log --audit-log-maxsize=4096 --allow-privileged
             {}",
            closed("--insecure-port=0")
        );
        let mut plane = Self {
            api,
            authority: serving.cert.pem(),
            controllers: None,
            server: Mutex::new(None),
            _etcd: Daemon::start(&Tool::Etcd.path(), &flags(&etcd, folder), &folder.join("etcd.log")),
            server_flags: flags(&server, folder),
            folder: folder.into(),
        };
        plane.restart_server();
        let controllers = format!(
            "--kubeconfig=@/kubeconfig --leader-elect=false --secure-port=0 --root-ca-file=@/serving.crt
            --service-account-private-key-file=@/accounts.key {}",
            closed("--port=0")
        );
        plane.controllers = Some(Daemon::start(
            &Tool::ControllerManager.path(),
            &flags(&controllers, folder),
            &folder.join("controllers.log"),
        ));
        // Its first objects must be there before a test notes what the cluster holds.
        let first = [("ServiceAccount", "default")]
            .into_iter()
            .chain((!is_ancient).then_some(("ConfigMap", "kube-root-ca.crt")));
        for namespace in ["default", "kube-system", "kube-public", "kube-node-lease"] {
            for (kind, name) in first.clone() {
                plane.await_start("controllers.log", || plane.api.get(&object("v1", kind, namespace, name)).is_some());
            }
        }
        plane
    }

    /// Kills the API server, if it runs, and starts it again.
    pub fn restart_server(&self) {
        let mut server = self.server.lock().unwrap();
        *server = None;
        *server = Some(Daemon::start(&Tool::ApiServer.path(), &self.server_flags, &self.folder.join("server.log")));
        self.await_start("server.log", || self.api.call("GET", "/readyz", "application/json", None).0 == 200);
    }

    fn await_start(&self, log: &str, is_up: impl Fn() -> bool) {
        let began = Instant::now();
        while !is_up() {
            if began.elapsed() > STARTUP {
                let log = fs::read_to_string(self.folder.join(log)).unwrap_or_default();
                panic!(
                    "the control plane does not start:\n{}",
                    log.lines().rev().take(15).collect::<Vec<_>>().join("\n")
                );
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

pub fn kubeconfig(server: &str, authority: &Path, user: serde_json::Value) -> String {
    json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "lab",
        "clusters": [{"name": "lab", "cluster": {"server": server, "certificate-authority": authority}}],
        "users": [{"name": "lab", "user": user}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
    })
    .to_string()
}
