//! Threads that play operators.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::Lab;
use crate::api::{Api, is_terminating, label, uid_of};
use crate::objects::CLEAN_UP;
use crate::wait::wait_until;

const RECONCILE_INTERVAL: Duration = Duration::from_millis(100);
/// While nothing is written, a stand-in only has to notice that time has passed.
const IDLE_INTERVAL: Duration = Duration::from_millis(500);

impl Lab {
    /// Calls a function as the administrator until the lab ends: soon after each write, and at least twice a second.
    pub fn every(&self, mut reconcile: impl FnMut(&Api) + Send + 'static) {
        let api = self.api.clone();
        let audit_log = self.audit_log.clone();
        let is_stopped = self.is_stopped.clone();
        let stand_in = std::thread::spawn(move || {
            let mut seen = None;
            let mut last_call = Instant::now();
            while !is_stopped.load(Ordering::Relaxed) {
                let written = Some(audit_log.end());
                if written != seen || last_call.elapsed() >= IDLE_INTERVAL {
                    seen = written;
                    last_call = Instant::now();
                    reconcile(&api);
                }
                std::thread::sleep(RECONCILE_INTERVAL);
            }
        });
        self.stand_ins.lock().unwrap().push(stand_in);
    }

    /// Reconciles only while a pod labelled `app` is alive, and only with the permissions of that pod's ServiceAccount.
    pub fn operate(&self, namespace: &str, app: &str, mut reconcile: impl FnMut(&Api) + Send + 'static) {
        let namespace = namespace.to_owned();
        let query = format!("labelSelector=app%3D{app}");
        // As in a real cluster, a pod keeps its token even if its ServiceAccount is deleted and made again.
        let mut clients_by_pod: HashMap<String, Api> = HashMap::new();

        self.every(move |api| {
            let pods = api.select("v1", "Pod", &namespace, &query);
            let Some(pod) = pods.iter().find(|pod| !is_terminating(pod)) else {
                return;
            };

            if !clients_by_pod.contains_key(uid_of(pod)) {
                let service_account = pod["spec"]["serviceAccountName"].as_str().unwrap_or("default");
                let Some(client) = api.as_service_account(&namespace, service_account) else {
                    return;
                };
                clients_by_pod.insert(uid_of(pod).to_owned(), client);
            }
            reconcile(&clients_by_pod[uid_of(pod)]);
        });
    }

    /// A reconciler that makes a cloud resource for each object of a kind. Removing one takes `clean_up_time`, and
    /// works only while `can_clean_up` is true.
    pub fn provisioner<F>(
        &self,
        api_version: &'static str,
        kind: &'static str,
        clean_up_time: Duration,
        can_clean_up: F,
    ) -> impl FnMut(&Api) + Send + use<F>
    where
        F: Fn(&Api, &Value) -> bool + Send,
    {
        let cloud = self.cloud.clone();
        let mut terminating_since: HashMap<String, Instant> = HashMap::new();

        move |api| {
            for object in api.list(api_version, kind, "") {
                if !is_terminating(&object) {
                    if api.add_finalizer(&object, CLEAN_UP).is_some() {
                        cloud.lock().unwrap().insert(label(&object));
                    }
                    continue;
                }

                let since = terminating_since.entry(uid_of(&object).to_owned()).or_insert_with(Instant::now);
                if since.elapsed() >= clean_up_time && can_clean_up(api, &object) {
                    cloud.lock().unwrap().remove(&label(&object));
                    api.remove_finalizer(&object, CLEAN_UP);
                }
            }
        }
    }

    /// Waits until the operators have made at least this many cloud resources.
    #[track_caller]
    pub fn await_cloud(&self, resources: usize) {
        wait_until("the operators have run", || self.cloud.lock().unwrap().len() >= resources);
    }

    pub fn is_cloud_empty(&self) -> bool {
        self.cloud.lock().unwrap().is_empty()
    }
}
