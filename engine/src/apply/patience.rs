//! How long a write is sent again while the server is not ready for it.

use std::time::Duration;

use kube_unwind_plan::k8s::identity::ObjectRef;
use tokio::time::{Instant, sleep};

use crate::client::Status;
use crate::error::Result;
use crate::run::Run;

/// How long the server may take to serve a new kind everywhere, or to give a new namespace its default ServiceAccount.
const CATCH_UP: Duration = Duration::from_secs(15);
/// The user is told about a write that has failed this many times.
const NOTABLE_FAILURES: u32 = 3;
const LONGEST_BACKOFF_STEP: u32 = 5;

pub struct Patience<'a> {
    run: &'a Run<'a>,
    id: &'a ObjectRef,
    /// The object's own.
    timeout: Option<Duration>,
    began: Instant,
    failures: u32,
}

impl<'a> Patience<'a> {
    pub fn new(run: &'a Run<'a>, id: &'a ObjectRef, timeout: Option<Duration>) -> Self {
        Self { run, id, timeout, began: Instant::now(), failures: 0 }
    }

    pub fn limit(&self) -> Instant {
        self.run.limit(self.began, self.timeout)
    }

    pub fn may_pass(&self, status: Status) -> bool {
        let is_early =
            status.is_not_found() || matches!(status, Status::MethodNotAllowed | Status::ServiceAccountMissing);
        // The object was deleted or changed while the server handled the request.
        let is_raced = matches!(status, Status::PreconditionConflict | Status::AlreadyExists);
        let may_catch_up = (is_early || is_raced) && self.began.elapsed() < CATCH_UP;
        status.is_unavailable() || may_catch_up
    }

    /// Waits before the next attempt. Returns an error if the time has run out.
    pub async fn wait(&mut self, message: String) -> Result<()> {
        if Instant::now() >= self.limit() {
            return Err(self.run.stuck(format!("the API server still does not accept {}: {message}", self.id)));
        }
        self.failures += 1;
        if self.failures == NOTABLE_FAILURES {
            self.run.waiting(self.id, message);
        }
        sleep(self.run.api.backoff(self.failures.min(LONGEST_BACKOFF_STEP))).await;
        Ok(())
    }
}
