use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request};
use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::k8s::kinds::{CONFIG_MAP, LEASE};
use kube_unwind_plan::render::Outline as Plan;
use rstest::rstest;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use super::Locks;
use super::object::LEASE_DURATION;
use crate::client::ApiClient;
use crate::client::objects::Address;
use crate::client::scripted::{Scripted, ScriptedTransport};
use crate::client::transport::TransportErrorKind;
use crate::cluster::Cluster;
use crate::error::{Error, Result, RunError};
use crate::event::{Event, Observer};
use crate::run::Run;
use crate::util::locked;

/// How many writes the guarded work makes, with a second between them.
const WRITES: usize = 30;

/// A server with room for one Lease.
#[derive(Default)]
struct Server {
    lease: Option<Value>,
    version: u32,
    is_down: bool,
    /// Answers every request about the Lease, if it is set.
    lease_fault: Option<fn() -> Scripted>,
    /// Answers every create of the Lease, if it is set.
    create_fault: Option<fn() -> Scripted>,
    loses_next_reply: bool,
    lease_requests: usize,
    lease_written_at: Option<Instant>,
    /// How old the Lease was at each write of the work.
    writes: Vec<Duration>,
}

impl Server {
    fn answer(&mut self, request: &Request<Bytes>) -> Scripted {
        if self.is_down {
            return Scripted::Fail(TransportErrorKind::Refused);
        }
        if !request.uri().path().contains("/leases") {
            if request.method() != Method::GET {
                self.writes.push(self.lease_written_at.unwrap().elapsed());
            }
            return Scripted::ok(json!({}));
        }

        self.lease_requests += 1;
        if let Some(fault) = self.lease_fault {
            return fault();
        }
        let answer = self.answer_about_lease(request);
        if std::mem::take(&mut self.loses_next_reply) { Scripted::Hang } else { answer }
    }

    fn answer_about_lease(&mut self, request: &Request<Bytes>) -> Scripted {
        let body: Value = serde_json::from_slice(request.body()).unwrap_or_default();
        if request.method() == Method::POST {
            return self.create(request, &body);
        }

        let Some(lease) = self.lease.clone() else { return Scripted::absent("leases") };
        let version = &lease["metadata"]["resourceVersion"];
        match *request.method() {
            Method::GET => Scripted::ok(lease),
            Method::PATCH if body["metadata"]["resourceVersion"] == *version => Scripted::ok(self.store(&body["spec"])),
            Method::DELETE if body["preconditions"]["resourceVersion"] == *version => {
                self.lease = None;
                Scripted::ok(json!({}))
            }
            _ => Scripted::failure(409, "the object has been modified"),
        }
    }

    fn create(&mut self, request: &Request<Bytes>, body: &Value) -> Scripted {
        if let Some(fault) = self.create_fault {
            return fault();
        }
        if self.lease.is_some() {
            return Scripted::Reply(409, json!({"reason": "AlreadyExists"}));
        }
        if request.uri().query().unwrap().contains("dryRun") {
            return Scripted::Reply(201, body.clone());
        }
        Scripted::Reply(201, self.store(&body["spec"]))
    }

    fn store(&mut self, spec: &Value) -> Value {
        self.version += 1;
        let lease = json!({"metadata": {"uid": "lease", "resourceVersion": self.version.to_string()}, "spec": spec});
        self.lease = Some(lease.clone());
        self.lease_written_at = Some(Instant::now());
        lease
    }

    fn give_to_another_run(&mut self) {
        self.store(&json!({"holderIdentity": "elsewhere/1/1", "leaseDurationSeconds": 10}));
    }

    fn holder(&self) -> Option<&str> {
        self.lease.as_ref()?["spec"]["holderIdentity"].as_str()
    }
}

fn code_of(error: RunError) -> &'static str {
    Error::with_default_wording(error).code()
}

struct Silent;

impl Observer for Silent {
    fn event(&self, _: &Event) {}

    fn confirm(&self, _: &Plan) -> bool {
        true
    }
}

struct Scene {
    server: Arc<Mutex<Server>>,
    api: Arc<ApiClient>,
    start: Instant,
}

impl Scene {
    fn new() -> Self {
        let server = Arc::new(Mutex::new(Server::default()));
        let shared = server.clone();
        let api = ScriptedTransport::new(move |request| locked(&shared).answer(request)).client(1);
        Self { server, api, start: Instant::now() }
    }

    /// Changes the server half a second after the given second, which is between two requests.
    fn at(&self, second: u64, change: impl FnOnce(&mut Server) + Send + 'static) {
        let server = self.server.clone();
        let when = self.start + Duration::from_millis(second * 1000 + 500);
        tokio::spawn(async move {
            sleep_until(when).await;
            change(&mut locked(&server));
        });
    }

    async fn lock(&self) -> Result<Locks> {
        let cluster = Cluster { api: self.api.clone(), wording: Default::default() };
        let run = Run::new(&cluster, &Silent, Duration::from_secs(300));
        let locks = Locks::new(&self.api);
        locks.take(&run, &[ObjectRef::new(LEASE, "shop", "unwind.lock")].into()).await?;
        Ok(locks)
    }

    async fn write(&self) -> Result<()> {
        let address = Address::built_in(&ObjectRef::new(CONFIG_MAP, "shop", "a"));
        self.api.merge(&address, &json!({})).await?;
        Ok(())
    }

    async fn keep_writing(&self) -> Result<()> {
        for _ in 0..WRITES {
            self.write().await?;
            sleep(Duration::from_secs(1)).await;
        }
        Ok(())
    }

    /// Locks, writes and releases. An error is returned as its code.
    async fn work(&self) -> Result<(), &'static str> {
        let locks = self.lock().await.unwrap();
        let result = locks.guarding(self.keep_writing()).await;
        locks.release().await;
        result.map_err(code_of)
    }

    fn writes(&self) -> usize {
        locked(&self.server).writes.len()
    }

    fn assert_no_write_with_an_expired_lease(&self) {
        let oldest = locked(&self.server).writes.iter().copied().max().unwrap();
        assert!(oldest < LEASE_DURATION, "a write was made {oldest:?} after the last renewal");
    }
}

fn unavailable() -> Scripted {
    Scripted::failure(503, "unavailable")
}

#[tokio::test(start_paused = true)]
async fn a_free_lease_takes_one_request_to_acquire_and_one_to_release() {
    let scene = Scene::new();

    scene.lock().await.unwrap().release().await;

    let server = locked(&scene.server);
    assert_eq!(server.lease_requests, 2);
    assert_eq!(server.lease, None);
}

#[tokio::test(start_paused = true)]
async fn renewals_keep_long_work_going_without_delay() {
    let scene = Scene::new();

    assert_eq!(scene.work().await, Ok(()));

    assert_eq!(scene.start.elapsed().as_secs(), WRITES as u64);
    scene.assert_no_write_with_an_expired_lease();
}

#[rstest]
#[case::acquisition(None)]
#[case::renewal(Some(3))]
#[tokio::test(start_paused = true)]
async fn a_lost_reply_does_not_lose_the_lock(#[case] second: Option<u64>) {
    let scene = Scene::new();
    match second {
        Some(second) => scene.at(second, |server| server.loses_next_reply = true),
        None => locked(&scene.server).loses_next_reply = true,
    }

    assert_eq!(scene.work().await, Ok(()));

    assert!(scene.start.elapsed() < Duration::from_secs(WRITES as u64) + LEASE_DURATION);
    assert_eq!(locked(&scene.server).lease, None);
}

#[rstest]
#[case::errors(unavailable)]
#[case::stalls(|| Scripted::Hang)]
#[case::not_served(|| Scripted::failure(404, "no such resource"))]
#[tokio::test(start_paused = true)]
async fn writes_wait_while_renewals_fail(#[case] fault: fn() -> Scripted) {
    let scene = Scene::new();
    scene.at(3, move |server| server.lease_fault = Some(fault));
    scene.at(60, |server| server.lease_fault = None);

    assert_eq!(scene.work().await, Ok(()));

    assert_eq!(scene.writes(), WRITES);
    scene.assert_no_write_with_an_expired_lease();
}

#[tokio::test(start_paused = true)]
async fn writes_do_not_wait_for_ever() {
    let scene = Scene::new();
    scene.at(3, |server| server.lease_fault = Some(unavailable));

    assert_eq!(scene.work().await, Err("lease-not-renewed"));

    scene.assert_no_write_with_an_expired_lease();
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_the_server_is_survived() {
    let scene = Scene::new();
    scene.at(3, |server| server.is_down = true);
    scene.at(93, |server| server.is_down = false);

    assert_eq!(scene.work().await, Ok(()));

    assert_eq!(scene.writes(), WRITES);
    scene.assert_no_write_with_an_expired_lease();
}

#[tokio::test(start_paused = true)]
async fn a_server_that_stays_down_is_unreachable() {
    let scene = Scene::new();
    scene.at(3, |server| server.is_down = true);

    assert_eq!(scene.work().await, Err("unreachable"));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_written_after_an_outage_in_which_another_run_took_over() {
    let scene = Scene::new();
    scene.at(3, |server| server.is_down = true);
    scene.at(40, |server| {
        server.is_down = false;
        server.give_to_another_run();
        server.writes.clear();
        // The work can reach the server before the renewer learns of the new holder.
        server.lease_fault = Some(unavailable);
    });
    scene.at(50, |server| server.lease_fault = None);

    assert_eq!(scene.work().await, Err("lease-taken-over"));

    assert_eq!(scene.writes(), 0);
    assert_eq!(locked(&scene.server).holder(), Some("elsewhere/1/1"));
}

#[tokio::test(start_paused = true)]
async fn a_deleted_lease_ends_the_work_at_the_next_renewal() {
    let scene = Scene::new();
    scene.at(3, |server| server.lease = None);

    assert_eq!(scene.work().await, Err("lease-deleted"));

    assert_eq!(scene.start.elapsed(), Duration::from_secs(4));
    assert_eq!(locked(&scene.server).lease, None);
}

#[rstest]
#[case::terminating(|| Scripted::failure(403, "namespace shop is being terminated"))]
#[case::absent(|| Scripted::absent("namespaces"))]
#[tokio::test(start_paused = true)]
async fn work_outlives_the_namespace_of_its_lease(#[case] create: fn() -> Scripted) {
    let scene = Scene::new();
    scene.at(3, move |server| {
        server.lease = None;
        server.create_fault = Some(create);
    });

    assert_eq!(scene.work().await, Ok(()));

    assert_eq!(scene.writes(), WRITES);
}

#[rstest]
#[case::role_deleted(|| Scripted::failure(403, "cannot patch leases"))]
#[case::service_account_deleted(|| Scripted::failure(401, "Unauthorized"))]
#[case::webhook_down(|| Scripted::failure(500, "failed calling webhook"))]
#[tokio::test(start_paused = true)]
async fn work_outlives_its_access_to_the_lease(#[case] fault: fn() -> Scripted) {
    let scene = Scene::new();
    scene.at(3, move |server| server.lease_fault = Some(fault));

    assert_eq!(scene.work().await, Ok(()));

    assert_eq!(scene.writes(), WRITES);
}

#[tokio::test(start_paused = true)]
async fn an_overdue_lease_holds_back_nested_work_but_not_other_work() {
    let scene = Scene::new();
    let outer = scene.lock().await.unwrap();
    locked(&scene.server).lease_fault = Some(unavailable);
    sleep(LEASE_DURATION).await;
    let inner = Locks::new(&scene.api);

    let (nested, other) = tokio::join!(outer.guarding(inner.guarding(scene.write())), scene.write());

    assert_eq!(code_of(nested.unwrap_err()), "lease-not-renewed");
    other.unwrap();
    assert_eq!(scene.writes(), 1);
}

#[rstest]
#[case::shorter(json!({"holderIdentity": "elsewhere/1/1", "leaseDurationSeconds": 3}), 3)]
#[case::longer(json!({"holderIdentity": "elsewhere/1/1", "leaseDurationSeconds": 60}), 60)]
#[case::not_stated(json!({"holderIdentity": "elsewhere/1/1"}), 10)]
#[case::no_holder(json!({"leaseDurationSeconds": 60}), 0)]
#[tokio::test(start_paused = true)]
async fn a_lease_expires_after_its_holders_own_duration(#[case] spec: Value, #[case] seconds: u64) {
    let scene = Scene::new();
    locked(&scene.server).store(&spec);

    let locks = scene.lock().await.unwrap();

    assert_eq!(scene.start.elapsed().as_secs(), seconds);
    assert_eq!(locked(&scene.server).holder(), Some(&*locks.shared.holder));
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_is_being_renewed_is_never_taken() {
    let scene = Scene::new();
    let first = scene.lock().await.unwrap();

    let second = scene.lock().await;

    assert_eq!(second.err().map(code_of), Some("stuck"));
    assert_eq!(locked(&scene.server).holder(), Some(&*first.shared.holder));
}
