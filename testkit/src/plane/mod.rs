//! etcd, kube-apiserver and kube-controller-manager on loopback.
//!
//! Starting an API server costs more than most tests do, so a test hands its control plane on to the next one. That one
//! finds etcd as it was at the start, and a new controller manager, which has no caches or queues from before.

mod audit_log;
mod etcd;

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub use self::audit_log::AuditLog;
use self::etcd::{Contents, Etcd};
use crate::api::{Api, items, text};
use crate::client_certificate;
use crate::objects::object;
use crate::process::{Daemon, TemporaryFolder};
use crate::tools::{Tool, kubernetes_version};

const STARTUP_PATIENCE: Duration = Duration::from_secs(120);
const RESET_PATIENCE: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const SERVER_LOG: &str = "server.log";
const CONTROLLERS_LOG: &str = "controllers.log";
pub(crate) const AUDIT_LOG: &str = "audit.log";

/// The control planes that no test is using. Their controllers are stopped.
static IDLE: Mutex<Vec<Plane>> = Mutex::new(Vec::new());

pub struct Plane {
    pub api: Api,
    /// The API server's certificate, in PEM.
    pub authority: String,
    server_flags: Vec<String>,
    first_contents: Contents,
    first_groups: Vec<String>,
    // These are dropped in this order, so that none logs the loss of the one below it.
    controllers: Option<Daemon>,
    server: Mutex<Option<Daemon>>,
    etcd: Etcd,
    folder: TemporaryFolder,
}

impl Plane {
    /// A control plane that has only Kubernetes' own objects, and that nobody else is using.
    pub fn acquire() -> Self {
        let used = IDLE.lock().unwrap().pop();
        used.and_then(Self::reset).unwrap_or_else(Self::start)
    }

    /// Hands the control plane on. Nothing may send it requests any more.
    pub fn release(mut self) {
        self.controllers = None;
        IDLE.lock().unwrap().push(self);
    }

    fn start() -> Self {
        let folder = TemporaryFolder::new("unwind-plane-");
        let etcd = Etcd::start(folder.path());
        let port = free_port();
        let authority = write_keys(folder.path(), &["127.0.0.1"]);
        let api = Api::new(&format!("https://127.0.0.1:{port}"), &authority, &random_token());
        write_configuration(folder.path(), &api);

        let mut plane = Self {
            api,
            authority,
            server_flags: [server_flags(folder.path(), &etcd.url, port), loopback_flags()].concat(),
            first_contents: Contents::new(),
            first_groups: Vec::new(),
            controllers: None,
            server: Mutex::new(None),
            etcd,
            folder,
        };
        plane.restart_server();
        plane.start_controllers();

        plane.first_groups = plane.served_groups();
        plane.first_contents = plane.etcd.contents().expect("etcd can be read");
        // The next controller manager makes these again, which shows that it has started.
        plane.first_contents.retain(|key, _| !is_default_object(key));
        plane
    }

    /// Returns `None` if something of the last test might remain.
    fn reset(mut self) -> Option<Self> {
        // The server drops a deleted webhook or policy some time later, and nothing shows when it has.
        if self.etcd.contents()?.keys().any(|key| is_admission_control(key)) {
            return None;
        }

        // The server reacts to the changes, so it takes another look to know that they have lasted.
        let began = Instant::now();
        while self.etcd.restore(&self.first_contents)? > 0 || self.served_groups() != self.first_groups {
            if began.elapsed() > RESET_PATIENCE {
                return None;
            }
            std::thread::sleep(POLL_INTERVAL);
        }

        self.start_controllers();
        Some(self)
    }

    fn served_groups(&self) -> Vec<String> {
        let discovery = self.api.get_path("/apis").body;
        items(&discovery, "groups").iter().map(|group| text(group, "/name").to_owned()).collect()
    }

    /// The folder with its credentials and logs.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Kills the API server, if it runs, and starts it again.
    pub fn compact(&self) {
        self.etcd.compact().expect("etcd can be compacted");
    }

    pub fn restart_server(&self) {
        let mut server = self.server.lock().unwrap();
        // The old server must free its port first.
        *server = None;
        let log = self.folder.path().join(SERVER_LOG);
        *server = Some(Daemon::start(&Tool::ApiServer.path(), &self.server_flags, &log));
        self.await_startup(SERVER_LOG, || self.api.get_path("/readyz").is_success());
    }

    /// The controllers' first objects must exist before a test takes a census.
    fn start_controllers(&mut self) {
        let flags = controller_flags(self.folder.path());
        let log = self.folder.path().join(CONTROLLERS_LOG);
        self.controllers = Some(Daemon::start(&Tool::ControllerManager.path(), &flags, &log));

        for namespace in ["default", "kube-system", "kube-public", "kube-node-lease"] {
            let service_account = object("v1", "ServiceAccount", namespace, "default");
            self.await_startup(CONTROLLERS_LOG, || self.api.get(&service_account).is_some());

            if !is_before_1_22() {
                let root_certificate = object("v1", "ConfigMap", namespace, "kube-root-ca.crt");
                self.await_startup(CONTROLLERS_LOG, || self.api.get(&root_certificate).is_some());
            }
        }
    }

    fn await_startup(&self, log: &str, is_up: impl Fn() -> bool) {
        let began = Instant::now();
        while !is_up() {
            if began.elapsed() > STARTUP_PATIENCE {
                let log = fs::read_to_string(self.folder.path().join(log)).unwrap_or_default();
                let newest_first: Vec<_> = log.lines().rev().take(15).collect();
                panic!("the control plane does not start:\n{}", newest_first.join("\n"));
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}

/// What the controllers put into every namespace. The only Secrets are the tokens that they made before 1.24.
fn is_default_object(key: &str) -> bool {
    key.starts_with("/registry/serviceaccounts/")
        || key.starts_with("/registry/secrets/")
        || key.ends_with("/kube-root-ca.crt")
}

fn is_admission_control(key: &str) -> bool {
    key.starts_with("/registry/validating") || key.starts_with("/registry/mutating")
}

/// Before 1.22 the servers open ports without authentication, and namespaces may get no root certificate.
fn is_before_1_22() -> bool {
    kubernetes_version().as_str() < "1.22"
}

/// The port is below the range that the kernel hands out, so no connection takes it before its server does.
pub fn free_port() -> u16 {
    static GIVEN_OUT: Mutex<Vec<u16>> = Mutex::new(Vec::new());

    let mut given_out = GIVEN_OUT.lock().unwrap();
    loop {
        let port = fastrand::u16(12_000..32_000);
        if !given_out.contains(&port) && TcpListener::bind(("127.0.0.1", port)).is_ok() {
            given_out.push(port);
            return port;
        }
    }
}

/// Other users of the machine can reach the port, so the token comes from a secure source: a new key.
pub(crate) fn random_token() -> String {
    let key = rcgen::KeyPair::generate().expect("a key can be made");
    key.public_key_raw()[1..17].iter().map(|byte| format!("{byte:02x}")).collect()
}

fn write(folder: &Path, name: &str, contents: &str) {
    fs::write(folder.join(name), contents).expect("the folder can be written");
}

/// Returns the API server's certificate, which is valid for the hosts.
pub(crate) fn write_keys(folder: &Path, hosts: &[&str]) -> String {
    let hosts: Vec<String> = hosts.iter().map(ToString::to_string).collect();
    let serving = rcgen::generate_simple_self_signed(hosts).expect("a certificate can be made");
    write(folder, "serving.crt", &serving.cert.pem());
    write(folder, "serving.key", &serving.signing_key.serialize_pem());

    let service_accounts = rcgen::KeyPair::generate().expect("a key can be made");
    write(folder, "accounts.key", &service_accounts.serialize_pem());
    write(folder, "accounts.pub", &service_accounts.public_key_pem());

    let client = client_certificate::version_1("admin", "system:masters");
    write(folder, "client.crt", &client.certificate);
    write(folder, "client.key", &client.key);

    serving.cert.pem()
}

pub(crate) fn write_configuration(folder: &Path, api: &Api) {
    let token = &api.token;
    write(folder, "tokens.csv", &format!("{token},admin,admin,system:masters\n"));
    write(folder, "kubeconfig", &kubeconfig(&api.server, &folder.join("serving.crt"), json!({"token": token})));

    let audit_policy = json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "None", "users": ["system:apiserver"]},
            {"level": "Request", "verbs": ["delete"]},
            {"level": "Metadata", "verbs": ["create", "update", "patch"]},
        ],
    });
    write(folder, "audit.json", &audit_policy.to_string());
}

/// With these, Services and the API server have addresses on loopback only.
fn loopback_flags() -> Vec<String> {
    vec![
        "--bind-address=127.0.0.1".into(),
        "--advertise-address=127.0.0.1".into(),
        "--endpoint-reconciler-type=none".into(),
        "--service-cluster-ip-range=127.96.0.0/16".into(),
    ]
}

pub(crate) fn server_flags(folder: &Path, etcd_url: &str, port: u16) -> Vec<String> {
    let folder = folder.display();
    let mut flags = vec![
        format!("--etcd-servers={etcd_url}"),
        // History ends only when a test says so.
        "--etcd-compaction-interval=0".into(),
        format!("--secure-port={port}"),
        format!("--tls-cert-file={folder}/serving.crt"),
        format!("--tls-private-key-file={folder}/serving.key"),
        format!("--cert-dir={folder}"),
        format!("--token-auth-file={folder}/tokens.csv"),
        format!("--client-ca-file={folder}/client.crt"),
        "--authorization-mode=RBAC".into(),
        "--service-account-issuer=https://unwind.test".into(),
        format!("--service-account-key-file={folder}/accounts.pub"),
        format!("--service-account-signing-key-file={folder}/accounts.key"),
        format!("--audit-policy-file={folder}/audit.json"),
        format!("--audit-log-path={folder}/{AUDIT_LOG}"),
        "--audit-log-maxsize=4096".into(),
        "--allow-privileged".into(),
    ];
    if is_before_1_22() {
        flags.push("--insecure-port=0".into());
    }
    flags
}

pub(crate) fn controller_flags(folder: &Path) -> Vec<String> {
    let folder = folder.display();
    let mut flags = vec![
        format!("--kubeconfig={folder}/kubeconfig"),
        "--leader-elect=false".into(),
        "--secure-port=0".into(),
        format!("--root-ca-file={folder}/serving.crt"),
        format!("--service-account-private-key-file={folder}/accounts.key"),
    ];
    if is_before_1_22() {
        flags.push("--port=0".into());
    }
    flags
}

pub fn kubeconfig(server: &str, authority: &Path, user: Value) -> String {
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "lab",
        "clusters": [{"name": "lab", "cluster": {"server": server, "certificate-authority": authority}}],
        "users": [{"name": "lab", "user": user}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
    });
    kubeconfig.to_string()
}
