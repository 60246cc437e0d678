//! One control plane with a stand-in kubelet, stand-in operators, and a folder to run commands in.

mod census;
mod commands;
mod kubelet;
mod objects;
mod stand_ins;
mod witness;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use serde_json::Value;

pub use self::census::Census;
pub(crate) use self::witness::Witness;
use crate::api::Api;
use crate::plane::{AUDIT_LOG, AuditLog, Plane};

/// The resources that stand-in operators have made outside the cluster, each as `Kind/name`.
pub type Cloud = Arc<Mutex<BTreeSet<String>>>;

pub struct Lab {
    /// The administrator's client.
    pub api: Api,
    pub cloud: Cloud,
    unwind: PathBuf,
    audit_log: AuditLog,
    /// The UID that each object is expected to keep, by the object's API path.
    known_uids: Mutex<HashMap<String, String>>,
    nodes: kubelet::Nodes,
    is_stopped: Arc<AtomicBool>,
    stand_ins: Mutex<Vec<JoinHandle<()>>>,
    files_written: AtomicUsize,
    /// It is taken when the lab is dropped. A lab on the real node has none.
    plane: Option<Plane>,
    folder: tempfile::TempDir,
}

impl Lab {
    /// `unwind` is the path of the program under test.
    pub fn start(unwind: impl Into<PathBuf>) -> Self {
        let plane = Plane::acquire();
        let mut lab = Self::attach(unwind.into(), &plane.api, plane.folder());
        lab.plane = Some(plane);

        let nodes = lab.nodes.clone();
        lab.every(move |api| kubelet::start_pending_pods(api, &nodes));
        lab
    }

    /// A lab with no stand-ins, for a control plane that runs already and has its files in `plane_folder`.
    pub(crate) fn attach(unwind: PathBuf, api: &Api, plane_folder: &Path) -> Self {
        let folder = tempfile::Builder::new().prefix("unwind-lab-").tempdir().expect("a temporary folder can be made");
        for name in ["kubeconfig", "serving.crt", "client.crt", "client.key"] {
            std::fs::copy(plane_folder.join(name), folder.path().join(name)).expect("the folder can be written");
        }

        Self {
            api: api.clone(),
            cloud: Cloud::default(),
            unwind,
            audit_log: AuditLog::from_now_on(plane_folder.join(AUDIT_LOG)),
            known_uids: Mutex::default(),
            nodes: kubelet::Nodes::default(),
            is_stopped: Arc::default(),
            stand_ins: Mutex::default(),
            files_written: AtomicUsize::new(0),
            plane: None,
            folder,
        }
    }

    fn plane(&self) -> &Plane {
        self.plane.as_ref().expect("the lab has a control plane of its own")
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The API server's certificate, in PEM.
    pub fn authority(&self) -> &str {
        &self.plane().authority
    }

    pub fn restart_server(&self) {
        self.plane().restart_server();
    }

    /// Ends the history that lists can read, as the API server does every five minutes.
    pub fn compact(&self) {
        self.plane().compact();
    }

    /// The audit log's entries for what unwind wrote or tried to write. Dry runs and its questions about its own
    /// permissions are left out.
    pub fn writes(&self) -> Vec<Value> {
        let log = self.audit_log.read();
        let mut entries = Vec::new();
        for line in log.lines() {
            let is_from_unwind = line.contains("\"userAgent\":\"unwind/");
            let changes_nothing = line.contains("selfsubject") || line.contains("dryRun=");
            if !is_from_unwind || changes_nothing {
                continue;
            }
            // The server may still be writing the last line.
            if let Ok(entry) = serde_json::from_str(line) {
                entries.push(entry);
            }
        }
        entries
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::Relaxed);

        let mut failures = 0;
        for stand_in in self.stand_ins.lock().unwrap().drain(..) {
            if stand_in.join().is_err() {
                failures += 1;
            }
        }
        // A second panic would abort the process and hide the first. And what a failed test has started may still run,
        // so its control plane is not handed on.
        if std::thread::panicking() {
            return;
        }
        assert_eq!(failures, 0, "a stand-in failed");
        if let Some(plane) = self.plane.take() {
            plane.release();
        }
    }
}
