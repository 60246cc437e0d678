//! Answers the calls of the protocol.

use std::sync::{Mutex, PoisonError};

use kube_unwind::{Cluster, Connection};
use serde_json::{Map, Value};
use tokio::sync::watch;

use crate::protocol::*;
use crate::teardown::Teardown;
use crate::values::{Attributes, unknown};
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

    pub fn configure(&self, request: &WithValue) -> Diagnostics {
        let connection =
            Attributes::decode(request.value.as_ref()).and_then(|settings| settings::connection(&settings));
        *self.connection.lock().unwrap_or_else(PoisonError::into_inner) = connection;
        Diagnostics::default()
    }

    pub fn stop(&self) {
        self.stopped.send_replace(true);
    }

    async fn connect(&self, teardown: &Teardown) -> Result<Cluster, String> {
        let mut connection = self.connection.lock().unwrap_or_else(PoisonError::into_inner).clone()?;
        connection.namespace = Some(teardown.namespace.clone());
        let mut stopped = self.stopped.subscribe();
        let cluster = tokio::select! {
            connected = Cluster::connect(&connection) => connected.map_err(|error| error.to_string())?,
            _ = stopped.wait_for(|stopped| *stopped) => return Err("interrupted".into()),
        };
        let interruptible = cluster.clone();
        tokio::spawn(async move {
            _ = stopped.wait_for(|stopped| *stopped).await;
            interruptible.interrupt();
        });
        Ok(cluster)
    }

    pub async fn plan(&self, request: &ChangeRequest) -> PlanResponse {
        let planned = async {
            let (prior, mut next) =
                (Attributes::decode(request.prior.as_ref())?, Attributes::decode(request.next.as_ref())?);
            if !next.is_null() {
                Teardown::of(&next)?;
                COMPUTED
                    .iter()
                    .for_each(|name| next.set(name, if prior.is_null() { unknown() } else { prior.get(name).clone() }));
                return Ok((next.encode(), Vec::new()));
            }
            if prior.is_null() {
                return Ok((next.encode(), Vec::new()));
            }
            let teardown = Teardown::of(&prior)?;
            Ok((
                next.encode(),
                match self.connect(&teardown).await {
                    Ok(cluster) => teardown.preview(&cluster).await,
                    Err(why) => vec![Diagnostic::warning("unwind cannot preview this teardown", why)],
                },
            ))
        };
        let (state, diagnostics) =
            planned.await.unwrap_or_else(|why: String| (request.next.clone(), vec![Diagnostic::error(INVALID, why)]));
        PlanResponse { state, diagnostics }
    }

    pub async fn apply(&self, request: &ChangeRequest) -> ApplyResponse {
        let applied = async {
            let (prior, mut next) =
                (Attributes::decode(request.prior.as_ref())?, Attributes::decode(request.next.as_ref())?);
            if next.is_null() {
                let teardown = Teardown::of(&prior)?;
                let (is_done, diagnostics) = teardown.destroy(&self.connect(&teardown).await?).await;
                return Ok((if is_done { next } else { prior }, diagnostics));
            }
            let teardown = Teardown::of(&next)?;
            if prior.is_null() {
                let cluster = self.connect(&teardown).await?;
                let id = cluster.identity().await.map_err(|error| error.to_string())?;
                next.set("cluster_id", id.map_or(rmpv::Value::Nil, Into::into));
                next.set("server", cluster.server().into());
            }
            Ok::<_, String>((next, Vec::new()))
        };
        match applied.await {
            Ok((state, diagnostics)) => ApplyResponse { state: state.encode(), diagnostics },
            Err(why) => ApplyResponse {
                state: request.prior.clone(),
                diagnostics: vec![Diagnostic::error("unwind cannot go on", why)],
            },
        }
    }
}

pub fn validate(request: &WithValue) -> Diagnostics {
    let checked = Attributes::decode(request.value.as_ref()).and_then(|config| Teardown::of(&config));
    Diagnostics { diagnostics: checked.err().map(|why| Diagnostic::error(INVALID, why)).into_iter().collect() }
}

/// Attributes that are newer than the state become null.
pub fn upgrade(request: &UpgradeRequest) -> StateResponse {
    let stored = request.state.as_ref().and_then(|state| serde_json::from_slice::<Value>(&state.json).ok());
    let Some(stored) = stored.filter(|_| request.version <= schema::STATE_VERSION) else {
        let why = format!(
            "It is of version {}, and this provider reads up to {}. Upgrade the provider.",
            request.version,
            schema::STATE_VERSION
        );
        return StateResponse {
            state: None,
            diagnostics: vec![Diagnostic::error("Cannot read the state of unwind_teardown", why)],
        };
    };
    let attributes = schema::teardown().attributes.into_iter().map(|attribute| attribute.name);
    let current: Map<_, _> = attributes.map(|name| (name.clone(), stored[name].clone())).collect();
    StateResponse {
        state: Some(DynamicValue { msgpack: Vec::new(), json: Value::from(current).to_string().into() }),
        diagnostics: Vec::new(),
    }
}
