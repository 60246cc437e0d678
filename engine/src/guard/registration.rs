//! Makes the API server call the webhook: its certificate, its configuration, and the check that both work.
//!
//! The guard makes its own certificate, because whatever else could issue one may be what is being deleted.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube_unwind_plan::k8s::identity::{GroupKind, Name, ObjectRef};
use kube_unwind_plan::k8s::kinds::{ADMISSION, NAMESPACE, SECRET, VALIDATING_WEBHOOK};
use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::model::policy::PROTECTED;
use kube_unwind_plan::store::promise::GUARD;
use kube_unwind_plan::util::digest::digest;
use kube_unwind_plan::util::encoding::{base64, unbase64};
use kube_unwind_plan::util::json::Lookup;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_rustls::TlsAcceptor;
use url::{Host, Url};

use super::senders::{PROBE_LABEL, Senders, secret_word};
use super::shared::{GuardError, Shared};
use crate::client::objects::{Address, Applying, Found, uid_of, version_of};
use crate::error::Result;
use crate::util::locked;

const DAY: Duration = Duration::from_secs(24 * 3600);
const VALID_DAYS: u32 = 365;
const RENEWED_AFTER_DAYS: u32 = 240;
const TICK: Duration = Duration::from_millis(200);
const PROBE_EVERY: Duration = Duration::from_secs(10);
const PROBE_AGAIN_AFTER: Duration = Duration::from_secs(1);
/// The API server takes no expression of more than 100,000 characters.
const LONGEST_CONDITION: usize = 90_000;
const CONFLICTS_TOLERATED: usize = 5;

/// What all replicas share, in the guard's Secret. If it cannot be read, a new one is made.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credentials {
    host: String,
    path: String,
    certificate: String,
    key: String,
    /// Other replicas serve this until they notice the new one.
    previous_certificate: String,
    /// In Unix seconds.
    renew_at: i64,
}

impl Credentials {
    fn new(host: &str, previous: Option<Self>, now: Timestamp) -> Result<Self, rcgen::Error> {
        let since_epoch = Duration::from_secs(now.as_second().unsigned_abs());
        let mut parameters = rcgen::CertificateParams::new([host.to_owned()])?;
        parameters.not_before = rcgen::date_time_ymd(1970, 1, 1) + since_epoch - DAY;
        parameters.not_after = parameters.not_before + DAY * VALID_DAYS;
        let key = rcgen::KeyPair::generate()?;

        let (path, previous_certificate) =
            previous.map_or_else(|| (format!("/{}", secret_word()), String::new()), |old| (old.path, old.certificate));
        Ok(Self {
            host: host.into(),
            path,
            certificate: parameters.self_signed(&key)?.pem(),
            key: key.serialize_pem(),
            previous_certificate,
            renew_at: (now + DAY * RENEWED_AFTER_DAYS).as_second(),
        })
    }
}

pub struct Identity {
    pub acceptor: TlsAcceptor,
    credentials: Credentials,
}

impl Identity {
    fn new(credentials: Credentials) -> Result<Self, Box<dyn std::error::Error>> {
        let certificate = CertificateDer::from_pem_slice(credentials.certificate.as_bytes())?;
        let mut config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate], PrivateKeyDer::from_pem_slice(credentials.key.as_bytes())?)?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Self { acceptor: Arc::new(config).into(), credentials })
    }

    /// It compares digests, so that the time that it takes tells nothing.
    pub fn is_own_path(&self, path: &str) -> bool {
        digest(path.as_bytes()) == digest(self.credentials.path.as_bytes())
    }
}

pub struct Registration {
    shared: Arc<Shared>,
    url: Option<Url>,
    /// The namespace owns what the guard makes outside it, so that nothing is left when it is deleted.
    owners: Value,
    pub identity: watch::Sender<Arc<Identity>>,
}

/// What the configuration was last made from.
#[derive(PartialEq)]
struct Inputs {
    needed: BTreeSet<Name>,
    promised: BTreeSet<Name>,
    certificate: Option<Name>,
}

impl Registration {
    pub async fn begin(shared: &Arc<Shared>) -> Result<Self> {
        let api = &shared.cluster.api;
        let is_plain =
            |url: &Url| url.scheme() == "https" && *url.as_str() == format!("{}/", url.origin().ascii_serialization());
        let parse = |text: &String| Url::parse(text).ok().filter(is_plain).ok_or(GuardError::BadUrl);
        let url = shared.settings.url.as_ref().map(parse).transpose()?;

        let name = shared.namespace();
        let Found::Present(namespace) =
            api.get(&Address::built_in(&ObjectRef::cluster_scoped(NAMESPACE, name)), Depth::Metadata).await?
        else {
            return Err(GuardError::NoNamespace(name.into()).into());
        };
        let owners = json!([{"apiVersion": "v1", "kind": "Namespace", "name": name, "uid": uid_of(&namespace)}]);

        let identity = watch::Sender::new(identity(shared, url.as_ref()).await?);
        let registration = Self { shared: shared.clone(), url, owners, identity };
        registration.install_policy().await?;
        Ok(registration)
    }

    /// The manifests have the policy too. A server before 1.30 has no such kind.
    async fn install_policy(&self) -> Result<()> {
        let api = &self.shared.cluster.api;
        let catalog = api.catalog().await?;
        for mut object in protection_policy() {
            let id =
                ObjectRef::cluster_scoped(GroupKind::new(ADMISSION, object.str("/kind")), object.str("/metadata/name"));
            let Some(resource) = catalog.get(&id.kind) else { continue };
            let address = Address::at(resource, "v1", &id);
            if let Found::Absent = api.get(&address, Depth::Metadata).await? {
                object["metadata"]["ownerReferences"] = self.owners.clone();
                let reply = api.create(&address, &object, false).await?;
                if !reply.is_success() && !reply.status.is_conflict() {
                    self.shared
                        .report_error(GuardError::CannotWrite { object: id, rejection: reply.rejection() }.into());
                }
            }
        }
        Ok(())
    }

    /// A webhook that fails open fails in silence. So this probes it, and writes the configuration again if that fails.
    pub async fn keep_current(self, senders: Arc<Senders>) {
        let shared = &self.shared;
        let mut pictures = shared.picture.subscribe();
        let mut written = None;
        let mut next_probe = Instant::now();
        loop {
            sleep(TICK).await;
            let is_due = Instant::now() >= next_probe;
            let is_quiet = !pictures.has_changed().unwrap_or(false) && locked(&shared.just_promised).is_empty();
            if !is_due && is_quiet {
                continue;
            }
            let Some(picture) = pictures.borrow_and_update().clone() else { continue };

            let inputs = Inputs {
                needed: picture.needs.names(),
                promised: shared.promised(&picture),
                certificate: picture.certificate.clone(),
            };
            let is_old = shared.cluster.api.timestamp().as_second() >= self.identity.borrow().credentials.renew_at;
            if written.as_ref() != Some(&inputs) || is_old {
                written = self.write(&inputs).await.map(|()| inputs).map_err(|error| shared.report_error(error)).ok();
            }

            if !is_due {
                continue;
            }
            if senders.probe().await {
                locked(&shared.health).reached_at = Some(Instant::now());
                next_probe = Instant::now() + PROBE_EVERY;
            } else {
                next_probe = Instant::now() + if written.take().is_some() { PROBE_AGAIN_AFTER } else { PROBE_EVERY };
            }
        }
    }

    async fn write(&self, inputs: &Inputs) -> Result<()> {
        let identity = identity(&self.shared, self.url.as_ref()).await?;
        let object = ObjectRef::cluster_scoped(VALIDATING_WEBHOOK, GUARD);
        let mut body = configuration();
        body["metadata"]["ownerReferences"] = self.owners.clone();
        body["webhooks"] = json!(self.webhooks(&identity.credentials, inputs));

        let options = Applying { force: true, dry_run: false };
        let reply = self.shared.cluster.api.apply(&Address::built_in(&object), &body, GUARD, options).await?;
        if !reply.is_success() {
            return Err(GuardError::CannotWrite { object, rejection: reply.rejection() }.into());
        }
        self.identity.send_replace(identity);
        Ok(())
    }

    fn webhooks(&self, credentials: &Credentials, inputs: &Inputs) -> Vec<Value> {
        let namespace = self.shared.namespace();
        // With one configuration for all, the API server also uses one pool of connections.
        let mut client = json!({"caBundle": base64([&*credentials.certificate, &credentials.previous_certificate].concat().as_bytes())});
        match &self.url {
            Some(url) => client["url"] = format!("{}{}", url.origin().ascii_serialization(), credentials.path).into(),
            None => client["service"] = json!({"namespace": namespace, "name": GUARD, "path": credentials.path}),
        }
        let namespaces = |operator: &str, values: &[&str]| json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": operator, "values": values}]});
        let webhook = |name: &str, operation: &str, groups: &[&str], resources: &[&str], seconds: u32| {
            json!({
                "name": format!("{name}.guard.unwind.dev"),
                "clientConfig": client,
                "rules": [{"operations": [operation], "apiGroups": groups, "apiVersions": ["*"], "resources": resources}],
                "namespaceSelector": namespaces("NotIn", &["kube-system", namespace]),
                "failurePolicy": "Ignore",
                "sideEffects": "NoneOnDryRun",
                "timeoutSeconds": seconds,
                "admissionReviewVersions": ["v1"],
            })
        };
        let only_if = |mut webhook: Value, expression: String| {
            webhook["matchConditions"] = json!([{"name": "matters", "expression": expression}]);
            webhook
        };

        // Other requests do not notice the guard, even if it hangs.
        let is_among = |names: &BTreeSet<Name>| {
            let listed = format!("oldObject.metadata.name in {}", json!(names));
            if listed.len() < LONGEST_CONDITION { listed } else { "true".into() }
        };
        let containers = ["namespaces", "customresourcedefinitions"];
        let is_plain =
            format!("request.resource.resource != 'pods' && !(request.resource.resource in {})", json!(containers));

        let mut probe = webhook("probe", "CREATE", &[""], &["configmaps"], 3);
        probe["namespaceSelector"] = namespaces("In", &[namespace]);
        probe["objectSelector"] = json!({"matchLabels": {PROBE_LABEL: "true"}});
        let mut webhooks = vec![
            probe,
            only_if(
                webhook("order", "DELETE", &["*"], &["*"], 3),
                format!("{is_plain} && {}", is_among(&inputs.needed)),
            ),
            webhook("containers", "DELETE", &["", "apiextensions.k8s.io"], &containers, 10),
        ];
        if !inputs.promised.is_empty() {
            webhooks.push(only_if(webhook("promised", "UPDATE", &["*"], &["*"], 3), is_among(&inputs.promised)));
        }
        if self.shared.settings.webhook.has_bin() {
            // Helm says so in its record before it deletes anything.
            let mut releases = webhook("releases", "UPDATE", &[""], &["secrets", "configmaps"], 10);
            releases["objectSelector"] = json!({"matchLabels": {"owner": "helm", "status": "uninstalling"}});
            webhooks.push(releases);
        }
        webhooks
    }
}

/// Reads the credentials, or makes them. Of replicas that do so at once, one wins.
async fn identity(shared: &Shared, url: Option<&Url>) -> Result<Arc<Identity>> {
    let api = &shared.cluster.api;
    let host = match url.and_then(Url::host) {
        Some(Host::Ipv6(address)) => address.to_string(),
        Some(host) => host.to_string(),
        None => format!("{GUARD}.{}.svc", shared.namespace()),
    };
    let address = Address::built_in(&ObjectRef::new(SECRET, shared.namespace(), GUARD));
    let unusable = |error: &dyn std::error::Error| GuardError::Certificate(error.to_string());

    let mut conflicts = 0;
    loop {
        let secret =
            if let Found::Present(secret) = api.get(&address, Depth::Full).await? { secret } else { Value::Null };
        let stored = unbase64(secret.str("/data/credentials"))
            .ok()
            .and_then(|json| serde_json::from_slice::<Credentials>(&json).ok());
        let now = api.timestamp();
        let credentials = match stored {
            Some(stored) if stored.host == host && now.as_second() < stored.renew_at => {
                return Ok(Arc::new(Identity::new(stored).map_err(|error| unusable(&*error))?));
            }
            previous => Credentials::new(&host, previous, now).map_err(|error| unusable(&error))?,
        };

        let data = json!({"credentials": base64(json!(credentials).to_string().as_bytes())});
        let body = json!({"metadata": {"name": GUARD, "resourceVersion": version_of(&secret)}, "data": data});
        let reply = if secret.is_null() {
            api.create(&address, &body, false).await?
        } else {
            api.merge(&address, &body).await?
        };
        conflicts += 1;
        if conflicts > CONFLICTS_TOLERATED || !(reply.is_success() || reply.status.is_conflict()) {
            return Err(GuardError::CannotWrite { object: address.id, rejection: reply.rejection() }.into());
        }
    }
}

/// The guard fills it in.
pub fn configuration() -> Value {
    json!({"apiVersion": format!("{ADMISSION}/v1"), "kind": "ValidatingWebhookConfiguration", "metadata": {"name": GUARD}})
}

/// The API server enforces it by itself, so it also holds while the guard is down.
pub fn protection_policy() -> [Value; 2] {
    let message = format!("unwind guard: it has the label {PROTECTED}=true. Remove that label in order to delete it");
    denying_deletion("unwind-protected", PROTECTED, json!(["*"]), json!({"expression": "false", "message": message}))
}

/// A policy and its binding, for the objects that have a label.
pub fn denying_deletion(name: &str, label: &str, groups: Value, validation: Value) -> [Value; 2] {
    let constraints = json!({
        "resourceRules": [{"apiGroups": groups, "apiVersions": ["*"], "operations": ["DELETE"], "resources": ["*"]}],
        "objectSelector": {"matchLabels": {label: "true"}},
    });
    let object = |kind: &str, spec: Value| json!({"apiVersion": format!("{ADMISSION}/v1"), "kind": kind, "metadata": {"name": name}, "spec": spec});
    [
        object(
            "ValidatingAdmissionPolicy",
            json!({"failurePolicy": "Fail", "matchConstraints": constraints, "validations": [validation]}),
        ),
        object("ValidatingAdmissionPolicyBinding", json!({"policyName": name, "validationActions": ["Deny"]})),
    ]
}
