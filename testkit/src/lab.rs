//! One control plane with a stand-in kubelet, stand-in operators, and a folder to run commands in.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::api::{Api, is_terminating, label};
use crate::objects::CLEAN_UP;
use crate::plane::{self, Plane};
use crate::process::{Outcome, Running};
use crate::tools::Tool;

const PATIENCE: Duration = Duration::from_secs(90);
const BEAT: Duration = Duration::from_millis(100);

#[track_caller]
pub fn until<T>(what: &str, mut holds: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = holds() {
            return value;
        }
        assert!(began.elapsed() < PATIENCE, "waited in vain until {what}");
        std::thread::sleep(BEAT / 2);
    }
}

/// What operators have made outside the cluster.
pub type Cloud = Arc<Mutex<BTreeSet<String>>>;

pub struct Lab {
    pub api: Api,
    pub cloud: Cloud,
    unwind: PathBuf,
    stopped: Arc<AtomicBool>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    files: AtomicUsize,
    plane: Plane,
    folder: tempfile::TempDir,
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::Relaxed);
        let threads = std::mem::take(&mut *self.threads.lock().unwrap());
        let failures = threads.into_iter().filter_map(|thread| thread.join().err()).count();
        assert!(failures == 0 || std::thread::panicking(), "a stand-in failed");
    }
}

impl Lab {
    pub fn start(unwind: impl Into<PathBuf>) -> Self {
        let folder = tempfile::Builder::new().prefix("unwind-lab-").tempdir().expect("a temporary folder can be made");
        let plane = Plane::start(folder.path());
        let (cloud, stopped, threads, files) = Default::default();
        let lab = Self { api: plane.api.clone(), cloud, unwind: unwind.into(), stopped, threads, files, plane, folder };
        lab.every(run_pods);
        lab
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn authority(&self) -> &str {
        &self.plane.authority
    }

    pub fn restart_server(&self) {
        self.plane.restart_server();
    }

    /// Calls a function ten times a second, as the administrator, until the lab ends.
    pub fn every(&self, mut beat: impl FnMut(&Api) + Send + 'static) {
        let (api, stopped) = (self.api.clone(), self.stopped.clone());
        self.threads.lock().unwrap().push(std::thread::spawn(move || {
            while !stopped.load(Ordering::Relaxed) {
                beat(&api);
                std::thread::sleep(BEAT);
            }
        }));
    }

    /// Reconciles only while a pod labelled `app` lives, and only with the rights of that pod's account.
    pub fn operate(&self, namespace: &str, app: &str, mut reconcile: impl FnMut(&Api) + Send + 'static) {
        let (namespace, query, mut identities) =
            (namespace.to_owned(), format!("labelSelector=app%3D{app}"), HashMap::new());
        self.every(move |api| {
            let Some(pod) = api.select("v1", "Pod", &namespace, &query).into_iter().find(|pod| !is_terminating(pod))
            else {
                return;
            };
            let identity: &mut Option<Api> = identities.entry(pod["metadata"]["uid"].to_string()).or_default();
            if identity.is_none() {
                *identity = api.as_account(&namespace, pod["spec"]["serviceAccountName"].as_str().unwrap_or("default"));
            }
            identity.iter().for_each(&mut reconcile);
        });
    }

    /// A reconciler that makes a cloud resource for each object. Removing one takes a while, and only works while
    /// `can_clean` holds.
    pub fn provisioner<F>(
        &self,
        api_version: &'static str,
        kind: &'static str,
        takes: Duration,
        can_clean: F,
    ) -> impl FnMut(&Api) + Send + use<F>
    where
        F: Fn(&Api, &Value) -> bool + Send,
    {
        let (cloud, mut began) = (self.cloud.clone(), HashMap::new());
        move |api| {
            for object in api.list(api_version, kind, "") {
                if !is_terminating(&object) {
                    cloud.lock().unwrap().extend(api.set_finalizer(&object, CLEAN_UP, true).then(|| label(&object)));
                } else if began.entry(object["metadata"]["uid"].to_string()).or_insert_with(Instant::now).elapsed()
                    >= takes
                    && can_clean(api, &object)
                {
                    cloud.lock().unwrap().remove(&label(&object));
                    api.set_finalizer(&object, CLEAN_UP, false);
                }
            }
        }
    }

    #[track_caller]
    pub fn await_cloud(&self, resources: usize) {
        until("the operators have run", || (self.cloud.lock().unwrap().len() >= resources).then_some(()));
    }

    /// Creates objects as somebody else would, and returns the last.
    #[track_caller]
    pub fn create(&self, objects: &[Value]) -> Value {
        let mut last = Value::Null;
        for object in objects {
            let began = Instant::now();
            last = loop {
                match self.api.apply(object) {
                    Ok(made) => break made,
                    Err(status) => assert!(began.elapsed() < PATIENCE / 4, "cannot create {}: {status}", label(object)),
                }
                std::thread::sleep(BEAT);
            };
        }
        last
    }

    #[track_caller]
    pub fn live(&self, object: &Value) -> Value {
        until(&format!("{} exists", label(object)), || self.api.get(object))
    }

    #[track_caller]
    pub fn await_terminating(&self, object: &Value) {
        until(&format!("{} is terminating", label(object)), || self.api.get(object).filter(is_terminating));
    }

    pub fn clear_finalizers(&self, object: &Value) {
        self.api.patch(object, json!({"metadata": {"finalizers": null}}));
    }

    #[track_caller]
    pub fn assert_gone(&self, objects: &[Value]) {
        let left: Vec<_> = objects.iter().filter(|object| !self.api.is_absent(object)).map(label).collect();
        assert!(left.is_empty(), "left behind: {left:?}");
    }

    #[track_caller]
    pub fn assert_intact(&self, objects: &[Value]) {
        let lost: Vec<_> = objects
            .iter()
            .filter(|object| self.api.get(object).is_none_or(|live| is_terminating(&live)))
            .map(label)
            .collect();
        assert!(lost.is_empty(), "wrongly deleted: {lost:?}");
    }

    /// Every object in the cluster but Events, Leases and the control plane's own bookkeeping.
    pub fn census(&self) -> BTreeSet<String> {
        let get = |path: &str| self.api.call("GET", path, "application/json", None).1;
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let groups = list(&get("/apis")["groups"])
            .into_iter()
            .filter_map(|group| Some(format!("/apis/{}", group["preferredVersion"]["groupVersion"].as_str()?)));
        let mut found = BTreeSet::new();
        for root in groups.chain(["/api/v1".into()]) {
            for resource in list(&get(&root)["resources"]) {
                let name = resource["name"].as_str().unwrap_or_default();
                let can_linger = list(&resource["verbs"]).contains(&"deletecollection".into()) || name == "namespaces";
                if can_linger && !["events", "leases", "ipaddresses", "apiservices"].contains(&name) {
                    let items = list(&get(&format!("{root}/{name}"))["items"]);
                    found.extend(
                        items.iter().map(|item| {
                            format!("{name} {} {}", item["metadata"]["namespace"], item["metadata"]["name"])
                        }),
                    );
                }
            }
        }
        found
    }

    #[track_caller]
    pub fn assert_as_before(&self, before: &BTreeSet<String>) {
        let now = self.census();
        let (left, lost): (Vec<_>, Vec<_>) = (now.difference(before).collect(), before.difference(&now).collect());
        assert!(left.is_empty() && lost.is_empty(), "left behind: {left:?}\nwrongly deleted: {lost:?}");
        assert_eq!(*self.cloud.lock().unwrap(), BTreeSet::new(), "leaked outside the cluster");
    }

    /// The audit log's entries for what unwind wrote or tried to, without questions about its own rights and dry runs.
    pub fn writes(&self) -> Vec<Value> {
        let log = std::fs::read_to_string(self.folder().join("audit.log")).expect("there is an audit log");
        let entries = log.lines().filter(|line| {
            line.contains("\"userAgent\":\"unwind/") && !line.contains("selfsubject") && !line.contains("dryRun=")
        });
        entries.filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// Writes a file in the lab's folder, and returns its name there.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.folder().join(name);
        std::fs::create_dir_all(path.parent().expect("it is in the folder")).expect("a folder can be made");
        std::fs::write(path, contents).expect("the folder can be written");
        name.into()
    }

    fn unique(&self, ending: &str) -> String {
        format!("file-{}.{ending}", self.files.fetch_add(1, Ordering::Relaxed))
    }

    pub fn file(&self, objects: &[Value]) -> String {
        self.write(
            &self.unique("yaml"),
            objects.iter().map(|object| format!("---\n# {}\n{object}\n", label(object))).collect::<String>(),
        )
    }

    pub fn kubeconfig(&self, server: &str, user: Value) -> String {
        self.write(&self.unique("kubeconfig"), plane::kubeconfig(server, &self.folder().join("serving.crt"), user))
    }

    /// A command that runs in the lab's folder and can see no kubeconfig but the lab's.
    pub fn command(&self, program: impl AsRef<OsStr>, words: &str) -> Command {
        let mut command = Command::new(program);
        command.args(words.split_whitespace()).current_dir(self.folder()).stdin(Stdio::null()).env_clear();
        command
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .env("HOME", self.folder())
            .env("KUBECONFIG", self.folder().join("kubeconfig"));
        command
    }

    pub fn spawn(&self, command: &mut Command) -> Running {
        Running::start(command, self.folder().join(self.unique("log")))
    }

    pub fn unwind_command(&self, words: &str) -> Command {
        self.command(&self.unwind, words)
    }

    pub fn begin(&self, words: &str) -> Running {
        self.spawn(&mut self.unwind_command(words))
    }

    pub fn unwind(&self, words: &str) -> Outcome {
        self.begin(words).finish()
    }

    pub fn tool(&self, tool: Tool, words: &str) -> Outcome {
        self.spawn(&mut self.command(tool.path(), words)).finish()
    }

    /// `words` is the release's name and any flags.
    pub fn apply(&self, words: &str, objects: &[Value]) -> Outcome {
        self.unwind(&format!("apply --yes --timeout=90s -f {} {words}", self.file(objects)))
    }

    pub fn delete(&self, words: &str) -> Outcome {
        self.unwind(&format!("delete --yes --timeout=90s {words}"))
    }

    /// Writes a chart, with the CRDs in `crds/`, and returns its folder.
    pub fn chart(&self, objects: &[Value]) -> String {
        let folder = self.unique("chart");
        self.write(&format!("{folder}/Chart.yaml"), "apiVersion: v2\nname: lab\nversion: 1.0.0\n");
        for (number, object) in objects.iter().enumerate() {
            let part = if object["kind"] == "CustomResourceDefinition" { "crds" } else { "templates" };
            self.write(&format!("{folder}/{part}/{number}.yaml"), format!("# {}\n{object:#}\n", label(object)));
        }
        folder
    }
}

/// Pods become ready, and those that run once succeed. One whose image is called `failing` fails.
fn run_pods(api: &Api) {
    for pod in api.select("v1", "Pod", "", "fieldSelector=status.phase%3DPending") {
        let is_failing = pod["spec"]["containers"][0]["image"].as_str().is_some_and(|image| image.contains("failing"));
        let status = match (pod["spec"]["restartPolicy"] == "Always", is_failing) {
            (true, false) => json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}),
            (true, true) => json!({"phase": "Running", "containerStatuses": [{
                "name": "main", "image": "failing", "imageID": "", "ready": false, "restartCount": 5,
                "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            }]}),
            (false, _) => json!({"phase": if is_failing { "Failed" } else { "Succeeded" }}),
        };
        api.set_status(&pod, status);
    }
}
