//! A client that has a snapshot and no server.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{Request, Response};
use kube_unwind_plan::offline::Recording;

use super::transport::{BodyStream, Transport, TransportError, TransportErrorKind};
use super::{ApiClient, ClientConfig, ClientError};

impl ApiClient {
    pub fn offline(recording: Recording, namespace: Option<&str>) -> Self {
        let place = recording.place().clone();
        let default_namespace = namespace.unwrap_or(&place.namespace).to_owned();
        let config = ClientConfig {
            server: place.server,
            default_namespace,
            impersonated_user: None,
            seed: 0,
            started_at: recording.time,
        };
        Self { recording: Some(recording), ..Self::with_transport(Arc::new(NoServer), config, place.context) }
    }
}

struct NoServer;

fn no_server<T>() -> BoxFuture<'static, Result<T, TransportError>> {
    Box::pin(async {
        Err(TransportError { kind: TransportErrorKind::Other, detail: "there is only a snapshot".into() })
    })
}

impl Transport for NoServer {
    fn send(&self, _: Request<Bytes>) -> BoxFuture<'_, Result<Response<Bytes>, TransportError>> {
        no_server()
    }

    fn open(&self, _: Request<Bytes>) -> BoxFuture<'_, Result<Response<BodyStream>, TransportError>> {
        no_server()
    }

    fn has_renewable_credentials(&self) -> bool {
        false
    }

    fn renew_credentials(&self) -> BoxFuture<'_, Result<(), ClientError>> {
        Box::pin(async { Err(ClientError::OnlyASnapshot) })
    }
}
