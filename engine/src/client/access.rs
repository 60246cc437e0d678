//! Asks the server who the caller is, and what the caller may do.

use http::Method;
use kube_unwind_plan::k8s::catalog::Catalog;
use kube_unwind_plan::snapshot::read::{Access, Caller, Failure};
use kube_unwind_plan::util::json::Lookup;
use serde_json::{Value, json};

use super::{ApiClient, Call};
use crate::error::Result;
use crate::util::locked;

const ACCESS_REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
const SELF_REVIEWS: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";

impl ApiClient {
    /// An answer is remembered. A review that fails counts as a yes for now, because the server still checks the
    /// request itself. It is sent again the next time.
    pub(super) async fn is_allowed(&self, catalog: &Catalog, access: &Access) -> Result<bool> {
        if let Some(is_allowed) = locked(&self.permissions).get(access) {
            return Ok(*is_allowed);
        }

        let review = json!({"spec": {"resourceAttributes": resource_attributes(catalog, access)}});
        let reply = self.send(&Call::write(Method::POST, ACCESS_REVIEWS, &review)).await?;
        if !reply.is_success() {
            return Ok(true);
        }

        let is_allowed = reply.json().is_true("/status/allowed");
        locked(&self.permissions).insert(access.clone(), is_allowed);
        Ok(is_allowed)
    }

    /// Servers before 1.28 do not tell. The caller is then the impersonated user, or has an empty name.
    pub async fn caller(&self) -> Result<Result<Caller, Failure>> {
        let reply = self.send(&Call::write(Method::POST, SELF_REVIEWS, &json!({}))).await?;
        if reply.status.is_server_error() {
            return Ok(Err(Failure::Unavailable(reply.message().into())));
        }
        let review = reply.json();
        let user_info = review.at("/status/userInfo");

        let user = user_info.text("/username").or(self.config.impersonated_user.as_deref());
        let groups = user_info.texts("/groups").map(Into::into).collect();
        Ok(Ok(Caller { user: user.unwrap_or_default().to_owned(), groups }))
    }
}

fn resource_attributes(catalog: &Catalog, access: &Access) -> Value {
    match access {
        Access::Everything => json!({"verb": "*", "group": "*", "resource": "*"}),
        Access::To { verb, kind, namespace, name } => json!({
            "verb": verb.word(),
            "group": kind.group,
            "resource": catalog.get(kind).map(|resource| &resource.plural),
            "namespace": namespace,
            "name": name,
        }),
    }
}
