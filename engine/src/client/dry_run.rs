//! Asks the server what it would do with the removal of finalizers.

use http::Method;
use kube_unwind_plan::k8s::catalog::Resource;
use kube_unwind_plan::snapshot::read::{DryRunOutcome, FinalizerRemoval};
use kube_unwind_plan::util::json::Lookup;
use serde_json::json;

use super::call::METADATA;
use super::objects::{Address, MANAGER, MERGE_PATCH};
use super::{ApiClient, Call, Reply, Status};
use crate::error::Result;

impl ApiClient {
    /// `dryRun` is part of the literal path, so that no argument can turn this into a real write.
    pub(super) async fn dry_run_removal(
        &self,
        resource: &Resource,
        removal: &FinalizerRemoval,
    ) -> Result<DryRunOutcome> {
        let address = Address::new(resource, &removal.object);
        let path = format!("{}?dryRun=All&fieldManager={MANAGER}", address.path());
        let patch = json!({"metadata": {"resourceVersion": removal.version, "finalizers": removal.remaining}});

        let call = Call { accept: METADATA, content_type: MERGE_PATCH, ..Call::write(Method::PATCH, path, &patch) };
        Ok(outcome(&self.send_about(&address, call).await?))
    }
}

fn outcome(reply: &Reply) -> DryRunOutcome {
    if reply.is_success() {
        let finalizers = reply.json().texts("/metadata/finalizers").map(Into::into).collect();
        return DryRunOutcome::Admitted { finalizers };
    }

    // A denial can have any code, so only its message tells it from the caller's own lack of permissions.
    let message = reply.raw_message();
    let is_denied = message.contains("denied the request") || message.contains("denied request");
    if is_denied || matches!(reply.status, Status::Invalid | Status::WebhookFailed | Status::WebhookDenied) {
        return DryRunOutcome::Rejected { message: reply.message() };
    }
    DryRunOutcome::Inconclusive
}
