//! Where terraform-controller and tofu-controller keep an object's state. That depends on the object's spec and on how
//! the controller is run. In this module, "backend" has Terraform's meaning: the place that stores the state.

use hcl_edit::structure::{Block, Body};
use semver::Version;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value, json};

use crate::k8s::identity::{ObjectRef, Within};
use crate::k8s::image::Image;
use crate::k8s::kinds::{CONFIG_MAP, DEPLOYMENT, JOB, KnownKind, SECRET};
use crate::k8s::object::{Depth, Object};
use crate::k8s::workload::{Container, VariableValue};
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;
use crate::util::digest::digest;
use crate::util::json::Lookup;
use crate::util::text::printable;

pub const FINALIZER: &str = "configuration.finalizers.terraform-controller";
pub const PROVIDER: KnownKind = ("terraform.core.oam.dev", "Provider");
/// Earlier versions of terraform-controller delete the state even with `deleteResource: false`, and v0.7.5 also
/// destroys the external resource.
const FIRST_SAFE_VERSION: Version = Version::new(0, 8, 0);

#[derive(Default)]
pub struct StateLocation {
    /// Objects with the same name share their state. The name is stored in journals and determines the name of a Lease,
    /// so its spelling must never change.
    pub name: String,
    /// The Secret that holds the state, if it is in the cluster.
    pub secret: Option<ObjectRef>,
    /// Why `name` may not show correctly which objects share the state.
    pub doubt: Option<String>,
    /// Why the rule's patch must not be used.
    pub hazard: Option<String>,
}

impl StateLocation {
    fn in_secret(namespace: &str, name: &str) -> Self {
        Self {
            name: stored_secret_name(namespace, name),
            secret: Some(ObjectRef::new(SECRET, namespace, name)),
            ..Self::default()
        }
    }

    fn in_s3(bucket: &str, key: &str) -> Self {
        Self { name: format!("s3://{}/{}", printable(bucket), printable(key)), ..Self::default() }
    }

    /// A location that cannot be worked out. Objects with equal settings are assumed to share their state. The settings
    /// may contain credentials, so only their digest is kept.
    fn unknown(settings: &Value, doubt: &str) -> Self {
        let json = serde_json::to_vec(settings).expect("a JSON value can be written as JSON");
        Self { name: format!("settings {}", digest(&json)), doubt: Some(doubt.into()), ..Self::default() }
    }
}

/// "Secret NAMESPACE/NAME", or "Secret NAME" if the namespace is empty. This is spelled out on purpose: it is stored, so
/// it must not follow a change in how an `ObjectRef` is displayed.
fn stored_secret_name(namespace: &str, name: &str) -> String {
    if namespace.is_empty() {
        return format!("Secret {}", printable(name));
    }
    format!("Secret {}/{}", printable(namespace), printable(name))
}

/// Reads a part of a spec. A missing part has its default. Returns `None` if it or one of its fields has the wrong type.
fn read_fields<T: DeserializeOwned + Default>(value: &Value) -> Option<T> {
    match value {
        Value::Null => Some(T::default()),
        Value::Object(_) => T::deserialize(value).ok(),
        // Serde would also fill a struct from a list.
        _ => None,
    }
}

/// Both controllers treat an empty string as a field that is not set.
fn non_empty(field: Option<String>) -> Option<String> {
    field.filter(|text| !text.is_empty())
}

/// Calls `read` for each container of a Deployment that runs an image with one of these names.
fn read_containers<T>(view: &View, image_names: &[&str], read: impl Fn(&Container) -> T) -> Vec<T> {
    let mut found = Vec::new();
    for deployment in view.best_effort(Check::ExternalResources).list(DEPLOYMENT, Within::Cluster, Depth::Full) {
        let Some(workload) = deployment.workload() else {
            continue;
        };
        for container in &workload.containers {
            if image_names.contains(&Image::parse(&container.image).name) {
                found.push(read(container));
            }
        }
    }
    found
}

/// The value of an environment variable. It is empty if the variable is not set, and `None` if the value comes, or may
/// come, from a ConfigMap, a Secret or another indirect source.
fn variable<'c>(container: &'c Container, name: &str) -> Option<&'c str> {
    match container.variable(name) {
        VariableValue::Literal(value) => Some(value),
        VariableValue::FromAnotherObject => None,
        VariableValue::NotListed if container.imports_environment => None,
        VariableValue::NotListed => Some(""),
    }
}

/// One container that runs terraform-controller.
struct Controller {
    tag: String,
    settings: ControllerSettings,
    /// The value of `--controller-namespace`, if it is set and can be read.
    job_namespace: Option<String>,
}

#[derive(PartialEq)]
struct ControllerSettings {
    /// The namespace for all state. It is empty if it is not set, and `None` if it cannot be read.
    backend_namespace: Option<String>,
    /// With `--controller-namespace`, the default state Secret is named after the Configuration's UID.
    names_state_by_uid: bool,
}

impl Controller {
    fn read(container: &Container) -> Self {
        let flag = controller_namespace_flag(container);
        let job_namespace = flag.and_then(|value| expand(container, value));

        let settings = ControllerSettings {
            backend_namespace: variable(container, "TERRAFORM_BACKEND_NAMESPACE").map(str::to_owned),
            names_state_by_uid: flag.is_some() && job_namespace != Some(""),
        };
        Self {
            tag: Image::parse(&container.image).tag.to_owned(),
            settings,
            job_namespace: non_empty(job_namespace.map(str::to_owned)),
        }
    }

    fn is_safe_version(&self) -> bool {
        Version::parse(self.tag.trim_start_matches('v')).is_ok_and(|version| version >= FIRST_SAFE_VERSION)
    }
}

/// The value of the last `--controller-namespace`, as it is written.
fn controller_namespace_flag(container: &Container) -> Option<&str> {
    let mut value = None;
    // A shell's script has several words in one argument.
    let mut words = container.arguments.iter().flat_map(|argument| argument.split(' '));
    while let Some(word) = words.next() {
        if word == "--controller-namespace" {
            value = words.next();
        } else if let Some(text) = word.strip_prefix("--controller-namespace=") {
            value = Some(text);
        }
    }
    value
}

/// Replaces `$(NAME)` with that variable's value, as the kubelet does. Returns `None` if the result is not known.
fn expand<'c>(container: &'c Container, text: &'c str) -> Option<&'c str> {
    match text.strip_prefix("$(").and_then(|rest| rest.strip_suffix(')')) {
        Some(name) => variable(container, name),
        None if text.contains(['$', '"', '\'']) => None,
        None => Some(text),
    }
}

/// Where terraform-controller keeps the state of a Configuration.
pub fn configuration(view: &View, object: &Object, body: &Value) -> StateLocation {
    let controllers = read_containers(view, &["terraform-controller"], Controller::read);

    let mut location = locate_configuration(object, body, common_settings(&controllers));
    location.hazard = version_hazard(&controllers);
    location
}

/// Returns `None` if no controller can be seen, or if their settings differ.
fn common_settings(controllers: &[Controller]) -> Option<&ControllerSettings> {
    let (first, others) = controllers.split_first()?;
    if others.iter().any(|other| other.settings != first.settings) {
        return None;
    }
    Some(&first.settings)
}

fn version_hazard(controllers: &[Controller]) -> Option<String> {
    if controllers.is_empty() {
        return Some("the version of terraform-controller cannot be seen".to_owned());
    }

    let controller = controllers.iter().find(|controller| !controller.is_safe_version())?;
    Some(format!("terraform-controller {} is not known to be v0.8.0 or later", printable(&controller.tag)))
}

fn locate_configuration(object: &Object, body: &Value, settings: Option<&ControllerSettings>) -> StateLocation {
    let backend = body.at("/spec/backend");
    let backend_namespace = settings.and_then(|settings| settings.backend_namespace.as_deref());

    match Backend::read(backend) {
        Some(Backend::Default { secret_suffix }) => {
            let uid = &*object.uid.0;
            let is_named_by_uid = settings.is_some_and(|settings| settings.names_state_by_uid) && !uid.is_empty();
            let suffix = if is_named_by_uid { uid } else { secret_suffix.as_deref().unwrap_or(&object.id.name) };

            match backend_namespace {
                Some("") => configuration_secret(Some(object.id.ns()), suffix),
                namespace => configuration_secret(namespace, suffix),
            }
        }
        Some(Backend::Kubernetes { secret_suffix, namespace }) => {
            configuration_secret(namespace.as_deref().or(backend_namespace), &secret_suffix)
        }
        Some(Backend::S3 { bucket, key }) => StateLocation::in_s3(&bucket, &key),
        None => StateLocation::unknown(backend, "spec.backend cannot be understood"),
    }
}

/// The state Secret of a Configuration. The namespace is `None` if it is not known.
fn configuration_secret(namespace: Option<&str>, suffix: &str) -> StateLocation {
    let name = format!("tfstate-default-{suffix}");
    match namespace {
        Some(namespace) => StateLocation::in_secret(namespace, &name),
        None => StateLocation {
            name: stored_secret_name("", &name),
            doubt: Some("the controller's TERRAFORM_BACKEND_NAMESPACE cannot be read".into()),
            ..StateLocation::default()
        },
    }
}

/// A Configuration's Provider, and the Secret from which that takes its credentials.
pub fn credentials(view: &View, configuration: &Object) -> Vec<ObjectRef> {
    let body = configuration.body_or_null();
    if body.is_true("/spec/inlineCredentials") {
        return Vec::new();
    }

    let namespace = body.text("/spec/providerRef/namespace").unwrap_or("default");
    let id = ObjectRef::new(PROVIDER, namespace, body.text("/spec/providerRef/name").unwrap_or("default"));
    let Some(provider) = view.best_effort(Check::Hint).get(&id, Depth::Full) else {
        return vec![id];
    };

    let secret = provider.body_or_null().at("/spec/credentials/secretRef");
    match secret.text("/name") {
        Some(name) => vec![id, ObjectRef::new(SECRET, secret.text("/namespace").unwrap_or(namespace), name)],
        None => vec![id],
    }
}

/// The objects that terraform-controller deletes with a Configuration. They remain if its finalizer is removed.
pub fn leftovers(view: &View, configuration: &Object) -> Vec<ObjectRef> {
    let mut found = jobs_and_inputs(configuration.id.ns(), &configuration.id.name);
    for controller in read_containers(view, &["terraform-controller"], Controller::read) {
        if let Some(namespace) = &controller.job_namespace {
            found.extend(jobs_and_inputs(namespace, &configuration.uid.0));
        }
    }
    found
}

fn jobs_and_inputs(namespace: &str, name: &str) -> Vec<ObjectRef> {
    vec![
        ObjectRef::new(JOB, namespace, &format!("{name}-apply")),
        ObjectRef::new(JOB, namespace, &format!("{name}-destroy")),
        ObjectRef::new(SECRET, namespace, &format!("variable-{name}")),
        ObjectRef::new(CONFIG_MAP, namespace, &format!("tf-{name}")),
    ]
}

/// The fields of a Terraform object's spec that decide where its state is.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct TerraformSpec {
    workspace: Option<String>,
    backend_configs_from: Option<Vec<IgnoredAny>>,
    cloud: Option<Map<String, Value>>,
}

/// A Terraform object's `spec.backendConfig`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct BackendConfig {
    disable: Option<bool>,
    secret_suffix: Option<String>,
    custom_configuration: Option<String>,
    config_path: Option<String>,
}

/// Where tofu-controller keeps the state of a Terraform object.
pub fn tofu(view: &View, object: &Object, body: &Value) -> StateLocation {
    let disabled = read_containers(view, &["tofu-controller", "tf-controller"], |container| {
        variable(container, "DISABLE_TF_K8S_BACKEND") == Some("1")
    });

    // The digests cover the fields as they are written, including those that the structs do not read.
    let namespace = object.id.ns();
    let raw = &body["spec"];
    let raw_config = &raw["backendConfig"];
    let (Some(spec), Some(config)) = (read_fields::<TerraformSpec>(raw), read_fields::<BackendConfig>(raw_config))
    else {
        return StateLocation::unknown(&backend_settings(namespace, raw), "its backend settings cannot be understood");
    };

    let is_outside_kubernetes = non_empty(config.custom_configuration).is_some()
        || non_empty(config.config_path).is_some()
        || spec.backend_configs_from.is_some_and(|sources| !sources.is_empty())
        || spec.cloud.is_some();
    if is_outside_kubernetes {
        let settings = backend_settings(namespace, raw);
        return StateLocation::unknown(&settings, "its backend is configured outside Kubernetes");
    }

    let workspace = non_empty(spec.workspace).unwrap_or_else(|| "default".to_owned());
    // The controller's variable only removes the default. An explicit `backendConfig` still counts.
    if config.disable == Some(true) || (raw_config.is_null() && disabled.contains(&true)) {
        let settings = json!([namespace, raw["sourceRef"], raw["path"], raw["vars"], workspace]);
        return StateLocation::unknown(&settings, "its backend is set in the Terraform source");
    }

    // The object's name is the suffix only if there is no `backendConfig` at all.
    let suffix = if raw_config.is_null() { &object.id.name } else { config.secret_suffix.as_deref().unwrap_or("") };
    StateLocation::in_secret(namespace, &format!("tfstate-{workspace}-{suffix}"))
}

/// Everything in a Terraform object's spec that configures a backend. The digest of this list is stored.
fn backend_settings(namespace: &str, spec: &Value) -> Value {
    // `backendConfigsFrom` names objects in the same namespace, so it means something else in each namespace.
    let sources_namespace = if spec.items("/backendConfigsFrom").is_empty() { None } else { Some(namespace) };
    let workspace = spec.text("/workspace").unwrap_or("default");

    json!([spec["backendConfig"], spec["backendConfigsFrom"], sources_namespace, spec["cloud"], workspace])
}

/// A backend block has only a few settings. The HCL parser is recursive and could overflow the stack, so longer or
/// deeper text is not parsed.
const MAX_INLINE_BYTES: usize = 16 << 10;
const MAX_NESTING_MARKS: usize = 48;

/// The settings of an inline block that say where the state is.
const LOCATION_SETTINGS: [&str; 4] = ["secret_suffix", "namespace", "bucket", "key"];

/// The `spec.backend` of a terraform-controller Configuration.
#[derive(Debug, PartialEq)]
enum Backend {
    /// The Configuration chooses no backend, so the controller uses a Secret.
    Default {
        secret_suffix: Option<String>,
    },
    Kubernetes {
        secret_suffix: String,
        namespace: Option<String>,
    },
    S3 {
        bucket: String,
        key: String,
    },
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct BackendSpec {
    secret_suffix: Option<String>,
    /// A backend block in HCL.
    inline: Option<String>,
    /// The name of the field next to this one that has the settings.
    backend_type: Option<String>,
}

#[derive(Default, Deserialize)]
struct KubernetesSettings {
    secret_suffix: Option<String>,
    namespace: Option<String>,
}

#[derive(Default, Deserialize)]
struct S3Settings {
    bucket: Option<String>,
    key: Option<String>,
}

impl Backend {
    /// Returns `None` if the value does not say for sure where the state is.
    fn read(value: &Value) -> Option<Self> {
        let spec: BackendSpec = read_fields(value)?;

        match (non_empty(spec.inline), non_empty(spec.backend_type)) {
            (None, None) => Some(Self::Default { secret_suffix: non_empty(spec.secret_suffix) }),
            (None, Some(backend_type)) => Self::from_settings(&backend_type, &value[&backend_type]),
            (Some(inline), None) => Self::from_hcl(&inline),
            (Some(_), Some(_)) => None,
        }
    }

    fn from_settings(backend_type: &str, settings: &Value) -> Option<Self> {
        match backend_type {
            "kubernetes" => {
                let settings: KubernetesSettings = read_fields(settings)?;
                let secret_suffix = non_empty(settings.secret_suffix)?;
                Some(Self::Kubernetes { secret_suffix, namespace: non_empty(settings.namespace) })
            }
            "s3" => {
                let settings: S3Settings = read_fields(settings)?;
                Some(Self::S3 { bucket: non_empty(settings.bucket)?, key: non_empty(settings.key)? })
            }
            _ => None,
        }
    }

    fn from_hcl(text: &str) -> Option<Self> {
        if text.len() > MAX_INLINE_BYTES || count_nesting_marks(text) > MAX_NESTING_MARKS {
            return None;
        }

        let body: Body = text.parse().ok()?;
        let block = find_backend_block(&body)?;
        let backend_type = block.labels.first()?.as_str();

        let mut settings = Map::new();
        for key in LOCATION_SETTINGS {
            if let Some(attribute) = block.body.get_attribute(key) {
                // A setting that is not a plain string leaves the location unknown.
                let literal = attribute.value.as_str()?;
                settings.insert(key.to_owned(), literal.into());
            }
        }
        Self::from_settings(backend_type, &Value::Object(settings))
    }
}

/// A Configuration's `spec.backend` with only the settings that say where the state is, if those are understood.
pub(crate) fn backend_location(backend: &Value) -> Option<Value> {
    Some(match Backend::read(backend)? {
        Backend::Default { secret_suffix } => json!({"secretSuffix": secret_suffix}),
        Backend::Kubernetes { secret_suffix, namespace } => {
            json!({"backendType": "kubernetes", "kubernetes": {"secret_suffix": secret_suffix, "namespace": namespace}})
        }
        Backend::S3 { bucket, key } => json!({"backendType": "s3", "s3": {"bucket": bucket, "key": key}}),
    })
}

/// Counts the brackets and operators that can make the parser go one level deeper.
fn count_nesting_marks(text: &str) -> usize {
    text.matches(['(', '[', '{', '!', '?']).count() + text.matches("--").count() + text.matches("- ").count()
}

/// The first `backend` block at the top level, or else the first one inside a `terraform` block.
fn find_backend_block(body: &Body) -> Option<&Block> {
    if let Some(block) = body.get_blocks("backend").next() {
        return Some(block);
    }
    body.get_blocks("terraform").find_map(|terraform| terraform.body.get_blocks("backend").next())
}

#[cfg(test)]
mod tests;
