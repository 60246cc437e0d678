//! Answers the calls of the protocol.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use kube_unwind::{Cluster, Connection, Delete};
use serde_json::json;
use tokio::sync::watch;

use crate::changes::{Action, Changes};
use crate::protocol::{
    ApplyResponse, ChangeRequest, Diagnostic, Diagnostics, DynamicValue, ImportRequest, ImportResponse, Imported,
    PlanResponse, WithValue,
};
use crate::schema::PROTECTION;
use crate::teardown::{CANNOT_PREVIEW, Teardown};
use crate::values::{Attributes, unknown};
use crate::vocabulary::TeardownAttributes;
use crate::{notices, rules, settings, state};

const IDENTITY: [&str; 2] = ["cluster_id", "server"];

/// The apply gets one of these from the plan, also through a saved plan file. Terraform does not plan the destroy
/// that is half of a replacement, and gives that one what the plan of the creation has answered.
const RUNS_TEARDOWN: &[u8] = b"runs the teardown";
const DELETES_NOTHING: &[u8] = b"deletes nothing";

pub struct Provider {
    /// What is wrong with the settings matters only once the cluster is needed.
    connection: Mutex<Result<Connection, String>>,
    is_host_unknown: AtomicBool,
    changes: Mutex<Changes>,
    has_created: AtomicBool,
    stopped: watch::Sender<bool>,
}

impl Provider {
    pub fn new() -> Self {
        Self {
            connection: Mutex::new(Err("the provider is not configured".into())),
            is_host_unknown: AtomicBool::new(false),
            changes: Mutex::default(),
            has_created: AtomicBool::new(false),
            stopped: watch::Sender::new(false),
        }
    }

    fn connection(&self) -> MutexGuard<'_, Result<Connection, String>> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn configure(&self, request: &WithValue) -> Diagnostics {
        let decoded = Attributes::decode(request.value.as_ref());
        let is_host_unknown = decoded.as_ref().is_ok_and(|settings| settings.has_unknown("host"));
        self.is_host_unknown.store(is_host_unknown, Ordering::SeqCst);
        *self.connection() = decoded.and_then(|settings| settings::connection(&settings));
        Diagnostics::default()
    }

    pub fn stop(&self) {
        self.stopped.send_replace(true);
    }

    async fn connect(&self, namespace: &str) -> Result<Cluster, String> {
        let mut connection = self.connection().clone()?;
        connection.namespace = Some(namespace.into());

        let mut stopped = self.stopped.subscribe();
        let cluster = tokio::select! {
            connected = Cluster::connect(&connection) => connected.map_err(|error| error.to_string())?,
            _ = stopped.wait_for(|stopped| *stopped) => return Err("interrupted".into()),
        };

        tokio::spawn(interrupt_when_stopped(cluster.clone(), stopped));
        Ok(cluster.with_vocabulary(TeardownAttributes))
    }

    pub async fn plan(&self, request: &ChangeRequest) -> PlanResponse {
        self.try_plan(request).await.unwrap_or_else(|error| PlanResponse {
            state: request.next.clone(),
            private: Vec::new(),
            diagnostics: vec![error],
        })
    }

    async fn try_plan(&self, request: &ChangeRequest) -> Result<PlanResponse, Diagnostic> {
        let prior = Attributes::decode(request.prior.as_ref()).map_err(invalid)?;
        let mut next = Attributes::decode(request.next.as_ref()).map_err(invalid)?;

        let (private, diagnostics) = if !next.is_null() {
            (DELETES_NOTHING, self.plan_to_exist(request, &prior, &mut next)?)
        } else if prior.is_null() || self.has_created.load(Ordering::SeqCst) {
            // During an apply, Terraform plans to destroy only what `create_before_destroy` has just replaced.
            (DELETES_NOTHING, Vec::new())
        } else {
            (RUNS_TEARDOWN, self.plan_destroy(&prior).await?)
        };
        Ok(PlanResponse { state: next.encode(), private: private.into(), diagnostics })
    }

    /// Plans a creation or an update, and fills in the computed attributes.
    fn plan_to_exist(
        &self,
        request: &ChangeRequest,
        prior: &Attributes,
        next: &mut Attributes,
    ) -> Result<Vec<Diagnostic>, Diagnostic> {
        let action = if prior.is_null() { Action::Create } else { Action::Keep };
        self.add_change(action, &Teardown::of(next).map_err(invalid)?)?;

        for name in IDENTITY {
            next.set(name, if prior.is_null() { unknown() } else { prior.get(name).clone() });
        }
        // Terraform proposes the old value, so removing the line would otherwise leave the protection off.
        if Attributes::decode(request.config.as_ref()).map_err(invalid)?.get(PROTECTION).is_nil() {
            next.set(PROTECTION, true.into());
        }
        let rules = rules::to_store(prior, next).map_err(invalid)?;
        next.set(rules::STORED, rules);

        if !self.is_host_unknown.load(Ordering::SeqCst) {
            return Ok(Vec::new());
        }
        match action {
            Action::Create if request.private.is_empty() => Ok(Vec::new()),
            Action::Create => Err(notices::replaced_with_its_cluster()),
            _ => Ok(vec![notices::cluster_may_be_replaced()]),
        }
    }

    async fn plan_destroy(&self, prior: &Attributes) -> Result<Vec<Diagnostic>, Diagnostic> {
        check_protection(prior)?;
        let teardown = Teardown::to_run(prior).map_err(invalid)?;
        self.add_change(Action::Destroy, &teardown)?;

        Ok(match self.connect(&teardown.namespace).await {
            Ok(cluster) => teardown.preview(&cluster).await,
            Err(problem) => vec![Diagnostic::warning(CANNOT_PREVIEW, problem)],
        })
    }

    fn add_change(&self, action: Action, teardown: &Teardown) -> Result<(), Diagnostic> {
        let mut changes = self.changes.lock().unwrap_or_else(PoisonError::into_inner);
        changes.add(action, teardown.targets.clone()).map_err(|conflict| notices::conflict(&conflict))
    }

    pub async fn apply(&self, request: &ChangeRequest) -> ApplyResponse {
        let applied = self.try_apply(request).await;
        applied.unwrap_or_else(|error| ApplyResponse { state: request.prior.clone(), diagnostics: vec![error] })
    }

    async fn try_apply(&self, request: &ChangeRequest) -> Result<ApplyResponse, Diagnostic> {
        let prior = Attributes::decode(request.prior.as_ref()).map_err(cannot_continue)?;
        let next = Attributes::decode(request.next.as_ref()).map_err(cannot_continue)?;
        if !next.is_null() {
            return self.create_or_update(&prior, next).await.map_err(cannot_continue);
        }

        match request.private.as_slice() {
            RUNS_TEARDOWN => check_protection(&prior)?,
            DELETES_NOTHING => {
                return Ok(ApplyResponse { state: next.encode(), diagnostics: vec![notices::replaced()] });
            }
            _ => return Err(notices::not_planned()),
        }
        let teardown = Teardown::to_run(&prior).map_err(cannot_continue)?;
        let cluster = self.connect(&teardown.namespace).await.map_err(cannot_continue)?;
        let destroyed = teardown.destroy(&cluster).await;
        let state = if destroyed.is_done { next } else { prior };
        Ok(ApplyResponse { state: state.encode(), diagnostics: destroyed.diagnostics })
    }

    async fn create_or_update(&self, prior: &Attributes, mut next: Attributes) -> Result<ApplyResponse, String> {
        let teardown = Teardown::of(&next)?;
        let connection = self.connect(&teardown.namespace).await;
        if prior.is_null() {
            self.has_created.store(true, Ordering::SeqCst);
            let cluster = connection.as_ref().map_err(String::clone)?;
            let id = cluster.identity().await.map_err(|error| error.to_string())?;
            next.set("cluster_id", id.map_or(rmpv::Value::Nil, Into::into));
            next.set("server", cluster.server().into());
        }

        // An update must work without a cluster, so that `on_unreachable` can still be changed.
        let diagnostics = match &connection {
            Ok(cluster) => teardown.missing_targets(cluster).await,
            Err(_) => Vec::new(),
        };
        Ok(ApplyResponse { state: next.encode(), diagnostics })
    }

    pub async fn import(&self, request: &ImportRequest) -> ImportResponse {
        match self.imported_state(&request.id).await {
            Ok(state) => ImportResponse {
                resources: vec![Imported { type_name: request.type_name.clone(), state: Some(state) }],
                diagnostics: Vec::new(),
            },
            Err(problem) => ImportResponse {
                resources: Vec::new(),
                diagnostics: vec![Diagnostic::error("Cannot import unwind_teardown", problem)],
            },
        }
    }

    /// It is protected, so the next apply sets the other attributes before anything can be deleted.
    async fn imported_state(&self, id: &str) -> Result<DynamicValue, String> {
        let targets: Vec<&str> = id.split(',').map(str::trim).collect();
        let checked = Delete::new(targets.clone()).validate();
        checked.map_err(|error| format!("The ID is the targets, with commas between them: {error}"))?;

        let cluster = self.connect("default").await?;
        let cluster_id = cluster.identity().await.map_err(|error| error.to_string())?;
        let known = json!({"targets": targets, PROTECTION: true, "cluster_id": cluster_id, "server": cluster.server()});
        Ok(state::whole(&known))
    }
}

fn check_protection(state: &Attributes) -> Result<(), Diagnostic> {
    if state.get(PROTECTION).as_bool() == Some(false) { Ok(()) } else { Err(notices::protected()) }
}

fn invalid(problem: String) -> Diagnostic {
    Diagnostic::error("Invalid unwind_teardown", problem)
}

fn cannot_continue(problem: String) -> Diagnostic {
    Diagnostic::error("unwind cannot continue", problem)
}

async fn interrupt_when_stopped(cluster: Cluster, mut stopped: watch::Receiver<bool>) {
    // An error means that the provider was dropped, which also ends the run.
    let _ = stopped.wait_for(|stopped| *stopped).await;
    cluster.interrupt();
}

pub fn validate(request: &WithValue) -> Diagnostics {
    let config = Attributes::decode(request.value.as_ref());
    let checked = config.and_then(|config| Teardown::of(&config).and_then(|_| rules::validate(&config)));
    Diagnostics { diagnostics: checked.err().map(invalid).into_iter().collect() }
}
