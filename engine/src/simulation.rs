//! What the project's own simulation needs in order to run the engine without a network. It is not a stable API.

use std::sync::Arc;

use kube_unwind_plan::render::wording::Wording;

use crate::client::ApiClient;
pub use crate::client::transport::{BodyStream, Transport, TransportError, TransportErrorKind};
pub use crate::client::{ClientConfig, ClientError};
use crate::cluster::Cluster;

/// A cluster that is reached through `transport`.
pub fn cluster(transport: Arc<dyn Transport>, config: ClientConfig) -> Cluster {
    let api = ApiClient::with_transport(transport, config, "simulation".into());
    Cluster { api: Arc::new(api), wording: Wording::default() }
}
