//! Answers the calls of the protocol.

use std::sync::{Mutex, MutexGuard, PoisonError};

use kube_unwind::{Cluster, Connection};
use serde_json::{Map, Value};
use tokio::sync::watch;

use crate::protocol::{
    ApplyResponse, ChangeRequest, Diagnostic, Diagnostics, DynamicValue, PlanResponse, StateResponse, UpgradeRequest,
    WithValue,
};
use crate::teardown::{CANNOT_PREVIEW, Teardown};
use crate::values::{Attributes, unknown};
use crate::vocabulary::TeardownAttributes;
use crate::{schema, settings};

const COMPUTED: [&str; 2] = ["cluster_id", "server"];
const INVALID: &str = "Invalid unwind_teardown";

pub struct Provider {
    /// What is wrong with the settings matters only once the cluster is needed.
    connection: Mutex<Result<Connection, String>>,
    stopped: watch::Sender<bool>,
}

impl Provider {
    pub fn new() -> Self {
        Self {
            connection: Mutex::new(Err("the provider is not configured".into())),
            stopped: watch::Sender::new(false),
        }
    }

    fn connection(&self) -> MutexGuard<'_, Result<Connection, String>> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn configure(&self, request: &WithValue) -> Diagnostics {
        let decoded = Attributes::decode(request.value.as_ref());
        *self.connection() = decoded.and_then(|settings| settings::connection(&settings));
        Diagnostics::default()
    }

    pub fn stop(&self) {
        self.stopped.send_replace(true);
    }

    async fn connect(&self, teardown: &Teardown) -> Result<Cluster, String> {
        let mut connection = self.connection().clone()?;
        connection.namespace = Some(teardown.namespace.clone());

        let mut stopped = self.stopped.subscribe();
        let cluster = tokio::select! {
            connected = Cluster::connect(&connection) => connected.map_err(|error| error.to_string())?,
            _ = stopped.wait_for(|stopped| *stopped) => return Err("interrupted".into()),
        };

        tokio::spawn(interrupt_when_stopped(cluster.clone(), stopped));
        Ok(cluster.with_vocabulary(TeardownAttributes))
    }

    pub async fn plan(&self, request: &ChangeRequest) -> PlanResponse {
        match self.try_plan(request).await {
            Ok(response) => response,
            Err(problem) => {
                PlanResponse { state: request.next.clone(), diagnostics: vec![Diagnostic::error(INVALID, problem)] }
            }
        }
    }

    async fn try_plan(&self, request: &ChangeRequest) -> Result<PlanResponse, String> {
        let prior = Attributes::decode(request.prior.as_ref())?;
        let mut next = Attributes::decode(request.next.as_ref())?;

        let mut diagnostics = Vec::new();
        if !next.is_null() {
            Teardown::of(&next)?;
            for name in COMPUTED {
                let value = if prior.is_null() { unknown() } else { prior.get(name).clone() };
                next.set(name, value);
            }
        } else if !prior.is_null() {
            diagnostics = self.preview(&Teardown::of(&prior)?).await;
        }
        Ok(PlanResponse { state: next.encode(), diagnostics })
    }

    async fn preview(&self, teardown: &Teardown) -> Vec<Diagnostic> {
        match self.connect(teardown).await {
            Ok(cluster) => teardown.preview(&cluster).await,
            Err(problem) => vec![Diagnostic::warning(CANNOT_PREVIEW, problem)],
        }
    }

    pub async fn apply(&self, request: &ChangeRequest) -> ApplyResponse {
        match self.try_apply(request).await {
            Ok(response) => response,
            Err(problem) => ApplyResponse {
                state: request.prior.clone(),
                diagnostics: vec![Diagnostic::error("unwind cannot continue", problem)],
            },
        }
    }

    async fn try_apply(&self, request: &ChangeRequest) -> Result<ApplyResponse, String> {
        let prior = Attributes::decode(request.prior.as_ref())?;
        let mut next = Attributes::decode(request.next.as_ref())?;

        if next.is_null() {
            let teardown = Teardown::of(&prior)?;
            let cluster = self.connect(&teardown).await?;
            let destroyed = teardown.destroy(&cluster).await;
            let state = if destroyed.is_done { next } else { prior };
            return Ok(ApplyResponse { state: state.encode(), diagnostics: destroyed.diagnostics });
        }

        let teardown = Teardown::of(&next)?;
        let connection = self.connect(&teardown).await;
        if prior.is_null() {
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
}

async fn interrupt_when_stopped(cluster: Cluster, mut stopped: watch::Receiver<bool>) {
    // An error means that the provider was dropped, which also ends the run.
    let _ = stopped.wait_for(|stopped| *stopped).await;
    cluster.interrupt();
}

pub fn validate(request: &WithValue) -> Diagnostics {
    match Attributes::decode(request.value.as_ref()).and_then(|config| Teardown::of(&config)) {
        Ok(_) => Diagnostics::default(),
        Err(problem) => Diagnostics { diagnostics: vec![Diagnostic::error(INVALID, problem)] },
    }
}

/// Attributes that are newer than the state become null.
pub fn upgrade(request: &UpgradeRequest) -> StateResponse {
    let Some(stored) = stored_state(request) else {
        let problem = format!(
            "It is of version {}, and this provider reads up to {}. Upgrade the provider.",
            request.version,
            schema::STATE_VERSION
        );
        let diagnostic = Diagnostic::error("Cannot read the state of unwind_teardown", problem);
        return StateResponse { state: None, diagnostics: vec![diagnostic] };
    };

    let mut current = Map::new();
    for attribute in schema::teardown().attributes {
        let value = stored[&attribute.name].clone();
        current.insert(attribute.name, value);
    }

    let state = DynamicValue { msgpack: Vec::new(), json: Value::from(current).to_string().into() };
    StateResponse { state: Some(state), diagnostics: Vec::new() }
}

/// Returns `None` if this version cannot read the state.
fn stored_state(request: &UpgradeRequest) -> Option<Value> {
    if request.version > schema::STATE_VERSION {
        return None;
    }
    serde_json::from_slice(&request.state.as_ref()?.json).ok()
}
