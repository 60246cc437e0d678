//! Answers admission requests.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube_unwind_plan::guard::{self, Answer, Attempt, Delay};
use kube_unwind_plan::installers::{self, HelmIntent};
use kube_unwind_plan::k8s::identity::GroupKind;
use kube_unwind_plan::k8s::kinds::{CRD, NAMESPACE};
use kube_unwind_plan::k8s::object::{Depth, Object};
use kube_unwind_plan::k8s::propagation::Propagation;
use kube_unwind_plan::model::policy::PROTECTED;
use kube_unwind_plan::model::promise::{Promise, Requester};
use kube_unwind_plan::render;
use kube_unwind_plan::store::promise;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::bin::Bin;
use super::keeper;
use super::senders::{REACHED, Sender, Senders};
use super::shared::{GuardError, Picture, Shared};
use crate::error::Result;

/// The API server waits for 3 s, and for 10 s where the bin may need time.
const TIME_TO_ANSWER: Duration = Duration::from_millis(2500);
const TIME_TO_SEARCH: Duration = Duration::from_secs(2);
/// A deletion mostly follows that of its blockers at once, sooner than a watch shows that. So a few are read again.
const MOST_READ_AGAIN: usize = 16;

#[derive(Deserialize)]
struct Review<'a> {
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    uid: String,
    kind: GroupKind,
    operation: Operation,
    #[serde(default)]
    name: String,
    user_info: Requester,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
    options: Option<Options>,
    #[serde(default)]
    dry_run: bool,
}

impl Request<'_> {
    fn object(&self) -> Option<Object> {
        Object::parse(&self.kind, self.old_object?.get(), Depth::Metadata).ok()
    }
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "UPPERCASE")]
enum Operation {
    /// Of a probe.
    Create,
    /// Of an object whose deletion is promised, or of a Helm record to the status `uninstalling`.
    Update,
    Delete,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    grace_period_seconds: Option<i64>,
    propagation_policy: Option<String>,
    orphan_dependents: Option<bool>,
    preconditions: Option<IgnoredAny>,
}

struct Denial {
    code: u16,
    reason: &'static str,
    message: String,
    retry_after: Option<i64>,
}

impl Denial {
    fn new(delay: Delay, message: String) -> Self {
        let (code, reason, retry_after) = match delay {
            Delay::AsIfGone => (404, "NotFound", None),
            Delay::Pause(seconds) => (429, "TooManyRequests", Some(seconds)),
            Delay::Refusal => (409, "Conflict", None),
        };
        Self { code, reason, message, retry_after }
    }
}

pub struct Admission {
    shared: Arc<Shared>,
    pub senders: Arc<Senders>,
    bin: Bin,
}

impl Admission {
    pub fn new(shared: &Arc<Shared>) -> Self {
        Self { shared: shared.clone(), senders: Arc::new(Senders::new(shared)), bin: Bin::new(shared) }
    }

    /// `None` if the request is malformed.
    pub async fn review(&self, body: &[u8], sender: Sender) -> Option<Value> {
        let Review { mut request } = serde_json::from_slice(body).ok()?;
        let uid = std::mem::take(&mut request.uid);
        let denial = if request.operation == Operation::Create {
            self.senders.receive_probe(&request.name, sender).await;
            Some(Denial { code: 400, reason: REACHED, message: "this is only a probe".into(), retry_after: None })
        } else {
            let object = request.object()?;
            let denial = self.decide(request, object, sender).await.unwrap_or_else(|error| {
                self.shared.report_error(error);
                None
            });
            self.shared.count(denial.as_ref().map_or("Allowed", |denial| denial.reason));
            denial
        };

        let mut response = json!({"uid": uid, "allowed": denial.is_none()});
        if let Some(Denial { code, reason, message, retry_after }) = denial {
            // Nobody sees the message of an error that counts as a success.
            response["warnings"] = json!(Vec::from_iter((code == 404).then_some(&message)));
            response["status"] = json!({"code": code, "reason": reason, "message": message, "details": {"retryAfterSeconds": retry_after}});
        }
        Some(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
    }

    async fn decide(&self, request: Request<'_>, object: Object, sender: Sender) -> Result<Option<Denial>> {
        let options = request.options.unwrap_or_default();
        let stated = options.propagation_policy.and_then(|policy| policy.to_lowercase().parse().ok());
        let attempt = Attempt {
            object,
            requester: request.user_info,
            propagation: stated.or((options.orphan_dependents == Some(true)).then_some(Propagation::Orphan)),
            is_dry_run: request.dry_run,
            is_forced: options.grace_period_seconds == Some(0),
        };
        let object = &attempt.object;
        let picture = self.shared.picture().unwrap_or_default();
        let is_container =
            request.operation == Operation::Delete && (object.is(NAMESPACE) || object.is(CRD)) && !object.terminating;
        let is_update = request.operation == Operation::Update;
        if is_container {
            let search = self.shared.ask(|view| Ok(picture.needs.protected_in(view, &object.id)));
            if let Ok(Ok(Some(protected))) = timeout(TIME_TO_SEARCH, search).await {
                let message = format!("that would delete {protected}, which has the label {PROTECTED}");
                return Ok(Some(Denial { code: 403, reason: "Forbidden", message, retry_after: None }));
            }
        } else if !is_update {
            return self.in_time(&attempt, self.put_off(&attempt, &picture, sender)).await;
        }

        let stored = self
            .in_time(&attempt, self.shared.ask(|view| promise::of(view, self.shared.namespace(), &object.uid)))
            .await?;
        let open = stored.filter(|stored| stored.promise.lapsed.is_none());
        if let Some(open) = &open
            && is_update
            && guard::is_taken_back(&open.promise, &attempt.requester, attempt.is_dry_run)
        {
            self.in_time(&attempt, self.check(&attempt, sender, false)).await?;
            keeper::cancel(&self.shared, open).await?;
        }

        // Only unwind forces with a precondition. It has a backup of its own, or has made this one already.
        let is_unwinds = attempt.is_forced && options.preconditions.is_some();
        let is_uninstall =
            is_update && installers::recorded_in(object).is_some() && !installers::is_being_uninstalled(object);
        let is_binned = self.shared.settings.webhook.has_bin() && (is_uninstall || (is_container && !is_unwinds));
        // A namespace that is being emptied must not replace its whole copy.
        if is_binned && !attempt.is_dry_run && open.is_none() {
            self.in_time(&attempt, self.check(&attempt, sender, is_container)).await?;
            if !self.bin.has_saved(object, &attempt.requester).await {
                return Ok(Some(Denial::new(
                    Delay::Pause(2),
                    format!("{} is being saved in the recycle bin", object.id),
                )));
            }
        }

        if is_update {
            return Ok(None);
        }
        self.in_time(&attempt, self.put_off(&attempt, &picture, sender)).await
    }

    async fn in_time<T>(&self, attempt: &Attempt, work: impl Future<Output = Result<T>>) -> Result<T> {
        timeout(TIME_TO_ANSWER, work).await.map_err(|_| GuardError::TooSlow(attempt.object.id.clone()))?
    }

    /// Fails unless the request is real, and the deletion would be made without the guard.
    async fn check(&self, attempt: &Attempt, sender: Sender, is_deletion: bool) -> Result<()> {
        if !self.senders.is_api_server(sender).await {
            return Err(GuardError::UnknownSender(sender.host()).into());
        }
        let (api, object) = (&self.shared.cluster.api, &attempt.object);
        if let Some(address) = api.address(&object.id).await?.filter(|_| is_deletion) {
            // Webhooks are called at the same time, so another may be denying this very request.
            let reply = api.try_deletion_as(&attempt.requester, &address, &object.uid).await?;
            if !reply.is_success() {
                return Err(
                    GuardError::DryRunRejected { object: object.id.clone(), rejection: reply.rejection() }.into()
                );
            }
        }
        Ok(())
    }

    async fn put_off(&self, attempt: &Attempt, picture: &Picture, sender: Sender) -> Result<Option<Denial>> {
        let (shared, object) = (&self.shared, &attempt.object);
        let now = shared.cluster.api.timestamp();
        let open = picture
            .promises
            .iter()
            .map(|stored| &stored.promise)
            .find(|promise| promise.uid == object.uid && promise.lapsed.is_none());
        let asked = open.and_then(|promise| Timestamp::from_second(promise.made).ok()).unwrap_or(now);
        let watched = picture.needs.blockers(&object.id, asked);
        if !guard::may_put_off(attempt, &watched) {
            return Ok(None);
        }

        self.check(attempt, sender, true).await?;

        let (blockers, helm, earlier) = shared
            .ask(|view| {
                let blockers =
                    if watched.objects.len() > MOST_READ_AGAIN { watched.clone() } else { watched.refreshed(view) };
                let helm = installers::helm_intent(view, object).unwrap_or(HelmIntent::Unknown);
                Ok((blockers, helm, promise::of(view, shared.namespace(), &object.uid)?))
            })
            .await?;
        let others = picture.promises.iter().filter(|stored| stored.promise.uid != object.uid);
        let promises: Vec<&Promise> = earlier.iter().chain(others).map(|stored| &stored.promise).collect();

        let patience = shared.settings.webhook.patience();
        let Answer::PutOff(delay, promise) =
            guard::answer(attempt, &blockers, &helm, &promises, &patience, now.as_second())
        else {
            return Ok(None);
        };
        keeper::store(shared, &promise).await?;

        let message = render::guard::put_off(&promise, delay, &blockers, &patience);
        if earlier.is_none_or(|earlier| earlier.promise.lapsed.is_some()) {
            // The promise is stored, so nothing may delay the answer any more.
            let (shared, message) = (shared.clone(), message.clone());
            tokio::spawn(async move {
                shared.announce(&promise.object, &promise.uid, "Normal", "DeletionPutOff", &message).await
            });
        }
        Ok(Some(Denial::new(delay, message)))
    }
}

#[cfg(test)]
mod tests {
    use unwind_testkit::fuzz::{damaged, each_case, mutate};

    use super::*;

    fn named_in(text: &str) -> Option<String> {
        let Review { request } = serde_json::from_str(text).ok()?;
        Some(request.object()?.id.to_string())
    }

    #[test]
    fn a_mutated_request_is_read_or_rejected() {
        let metadata = json!({"name": "a", "namespace": "b", "uid": "u", "finalizers": ["f"], "labels": {"k": "v"}});
        let seed = json!({"request": {
            "uid": "1", "kind": {"group": "", "kind": "Secret"}, "operation": "DELETE", "userInfo": {"username": "ada"},
            "options": {"gracePeriodSeconds": 0}, "oldObject": {"metadata": metadata},
        }});
        assert_eq!(named_in(&seed.to_string()).unwrap(), "Secret b/a");
        each_case(1500, |random| {
            let texts = [damaged(random, seed.clone()).to_string(), mutate(random, &seed.to_string())];
            texts.iter().filter_map(|text| named_in(text)).collect()
        });
    }
}
