//! The two servers, behind one interface.

use std::io::{BufRead, BufReader};
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use http::{Request, Response};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};
use tokio::time::sleep;
use unwind_simulation::server::Server;
use unwind_testkit::{Lab, wait_until};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body};

pub trait ApiServer {
    fn send(&self, request: Request<Bytes>) -> Response<Bytes>;

    /// The events of a watch, up to the first deletion.
    fn watch(&self, request: Request<Bytes>) -> Vec<Value>;

    /// Lets the controllers work until the condition holds. `what` completes the sentence "wait until ...".
    fn wait_until(&self, what: &str, condition: &dyn Fn() -> bool);
}

pub struct Simulated {
    server: Server,
    runtime: Runtime,
}

impl Simulated {
    pub fn new(seed: u64) -> Self {
        let runtime = Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let server = runtime.block_on(async {
            let server = Server::new();
            server.start_controllers(seed);
            server
        });
        Self { server, runtime }
    }
}

impl ApiServer for Simulated {
    fn send(&self, request: Request<Bytes>) -> Response<Bytes> {
        self.runtime.block_on(async { self.server.handle(&request) })
    }

    fn watch(&self, request: Request<Bytes>) -> Vec<Value> {
        let lines: Vec<_> = self.runtime.block_on(async { self.server.watch(&request).into_body().collect().await });
        until_deletion(lines.iter().map(|line| serde_json::from_slice(line).unwrap()))
    }

    /// The controllers finish all their work first, so that a wrong step cannot hide by being late.
    fn wait_until(&self, what: &str, condition: &dyn Fn() -> bool) {
        self.runtime.block_on(async { sleep(Duration::from_secs(60)).await });
        assert!(condition(), "the simulation never reached the state in which {what}");
    }
}

pub struct Real<'l> {
    lab: &'l Lab,
    agent: Agent,
}

impl<'l> Real<'l> {
    pub fn new(lab: &'l Lab) -> Self {
        let authority = Certificate::from_pem(lab.authority().as_bytes()).unwrap();
        let tls = TlsConfig::builder().root_certs(RootCerts::new_with_certs(&[authority])).build();
        let config = Agent::config_builder().tls_config(tls).http_status_as_error(false).proxy(None).build();
        Self { lab, agent: config.into() }
    }

    fn open(&self, request: Request<Bytes>) -> Response<Body> {
        let mut request = request.map(Vec::from);
        *request.uri_mut() = format!("{}{}", self.lab.api.server, request.uri()).parse().unwrap();
        request.headers_mut().insert("authorization", format!("Bearer {}", self.lab.api.token).parse().unwrap());
        self.agent.run(request).expect("the control plane answers")
    }
}

impl ApiServer for Real<'_> {
    fn send(&self, request: Request<Bytes>) -> Response<Bytes> {
        self.open(request).map(|mut body| body.read_to_vec().unwrap().into())
    }

    fn watch(&self, request: Request<Bytes>) -> Vec<Value> {
        let lines = BufReader::new(self.open(request).into_body().into_reader()).lines();
        until_deletion(lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap()))
    }

    fn wait_until(&self, what: &str, condition: &dyn Fn() -> bool) {
        wait_until(what, condition);
    }
}

fn until_deletion(stream: impl Iterator<Item = Value>) -> Vec<Value> {
    let mut events = Vec::new();
    for event in stream {
        let is_deletion = event["type"] == "DELETED";
        events.push(event);
        if is_deletion {
            break;
        }
    }
    events
}
