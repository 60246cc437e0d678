//! Where terraform-controller and tofu-controller keep an object's state, which depends on how they are run.

use hcl_edit::structure::{Block, Body};
use serde_json::{Value, json};

use crate::k8s::identity::{ObjectRef, digest};
use crate::k8s::kinds::{CONFIG_MAP, DEPLOYMENT, JOB, SECRET};
use crate::k8s::object::{Depth, Object};
use crate::k8s::workload::Container;
use crate::snapshot::view::View;
use crate::util::json::Lookup;
use crate::util::text::printable;

pub const FINALIZER: &str = "configuration.finalizers.terraform-controller";
/// Before this, `deleteResource: false` still deletes the state, and in v0.7.5 it even destroys.
const FIRST_SAFE: semver::Version = semver::Version::new(0, 8, 0);
/// A backend block has a handful of settings. The parser recurses, so longer or deeper text is not read.
const LONGEST_INLINE: usize = 16 << 10;
const MOST_NESTING_MARKS: usize = 48;

#[derive(Default)]
pub struct StateLocation {
    pub name: String,
    pub secret: Option<ObjectRef>,
    pub doubt: Option<String>,
    pub hazard: Option<String>,
}

impl StateLocation {
    fn in_secret(namespace: &str, name: &str) -> Self {
        let secret = ObjectRef::new(SECRET, namespace, name);
        Self { name: secret.to_string(), secret: Some(secret), ..Self::default() }
    }

    /// Objects with equal settings are taken to share. The settings may hold credentials, so only a digest is kept.
    fn opaque(settings: &Value, why: &str) -> Self {
        Self {
            name: format!("settings {}", digest(settings.to_string().as_bytes())),
            doubt: Some(why.into()),
            ..Self::default()
        }
    }
}

/// Looks at each container that runs one of some images.
fn containers<T>(view: &View, images: &[&str], read: impl Fn(&Container) -> T) -> Vec<T> {
    let deployments = view.list(DEPLOYMENT, "", Depth::Full).unwrap_or_default();
    let all = deployments.iter().filter_map(|deployment| deployment.workload()).flat_map(|pods| &pods.containers);
    all.filter(|container| images.contains(&image_parts(&container.image).0)).map(read).collect()
}

/// The last part of the repository, and the tag.
fn image_parts(image: &str) -> (&str, &str) {
    let name = image.split('@').next().and_then(|named| named.rsplit('/').next()).unwrap_or_default();
    name.split_once(':').unwrap_or((name, "latest"))
}

fn variable<'c>(container: &'c Container, name: &str) -> Option<Option<&'c str>> {
    container.environment.iter().find(|(known, _)| **known == *name).map(|(_, value)| value.as_deref())
}

#[derive(Clone, PartialEq)]
struct Settings {
    /// None when it cannot be read; empty when it is not set.
    backend_namespace: Option<String>,
    names_by_uid: bool,
}

pub fn configuration(view: &View, object: &Object) -> StateLocation {
    let found = containers(view, &["terraform-controller"], |container| {
        let stated = variable(container, "TERRAFORM_BACKEND_NAMESPACE");
        let backend_namespace = stated.unwrap_or((!container.imports_environment).then_some("")).map(Into::into);
        let sets_namespace = |argument: &str| {
            argument.trim_start_matches('-').strip_prefix("controller-namespace").is_some_and(|rest| rest != "=")
        };
        let names_by_uid = container.arguments.iter().any(|argument| sets_namespace(argument));
        (Settings { backend_namespace, names_by_uid }, image_parts(&container.image).1.to_owned())
    });
    let is_safe =
        |tag: &str| semver::Version::parse(tag.trim_start_matches('v')).is_ok_and(|version| version >= FIRST_SAFE);
    let hazard = match found.iter().find(|(_, tag)| !is_safe(tag)) {
        Some((_, tag)) => Some(format!("terraform-controller {} is not known to be v0.8.0 or later", printable(tag))),
        None => found.is_empty().then(|| "the version of terraform-controller cannot be seen".to_owned()),
    };
    let agreed =
        found.first().map(|(settings, _)| settings).filter(|first| found.iter().all(|(other, _)| other == *first));
    StateLocation { hazard, ..locate(object, agreed) }
}

fn locate(object: &Object, settings: Option<&Settings>) -> StateLocation {
    let backend = object.body().at("/spec/backend");
    let (form, block) = match (backend.text("/inline"), backend.text("/backendType")) {
        (Some(inline), None) => inline_backend(inline).unwrap_or_default(),
        (None, Some(form)) => (form.to_owned(), backend[form].clone()),
        (Some(_), Some(_)) => Default::default(),
        (None, None) => {
            let by_uid = settings.is_some_and(|settings| settings.names_by_uid) && !object.uid.0.is_empty();
            let suffix = if by_uid { &object.uid.0 } else { backend.text("/secretSuffix").unwrap_or(&object.id.name) };
            return in_kubernetes(settings, None, object.id.ns(), suffix);
        }
    };
    match (&*form, block.text("/secret_suffix"), block.text("/bucket").zip(block.text("/key"))) {
        ("kubernetes", Some(suffix), _) => in_kubernetes(settings, block.text("/namespace"), "", suffix),
        ("s3", _, Some((bucket, key))) => {
            StateLocation { name: printable(&format!("s3://{bucket}/{key}")).into(), ..StateLocation::default() }
        }
        _ => StateLocation::opaque(backend, "spec.backend cannot be understood"),
    }
}

fn in_kubernetes(settings: Option<&Settings>, stated: Option<&str>, otherwise: &str, suffix: &str) -> StateLocation {
    let name = format!("tfstate-default-{suffix}");
    match stated.or_else(|| settings?.backend_namespace.as_deref()) {
        Some(namespace) => StateLocation::in_secret(if namespace.is_empty() { otherwise } else { namespace }, &name),
        None => {
            let doubt = Some("the controller's TERRAFORM_BACKEND_NAMESPACE cannot be read".into());
            StateLocation { name: format!("Secret {}", printable(&name)), doubt, ..StateLocation::default() }
        }
    }
}

fn inline_backend(text: &str) -> Option<(String, Value)> {
    let nesting =
        text.matches(['(', '[', '{', '!', '?']).count() + text.matches("--").count() + text.matches("- ").count();
    let body: Body =
        Some(text).filter(|_| text.len() <= LONGEST_INLINE && nesting <= MOST_NESTING_MARKS)?.parse().ok()?;
    let nested = body.get_blocks("terraform").flat_map(|block| block.body.get_blocks("backend"));
    let block: &Block = body.get_blocks("backend").chain(nested).next()?;
    // A setting that is not a plain string leaves the identity unknown.
    let literal = |key: &str| block.body.get_attribute(key).map_or(Some(""), |attribute| attribute.value.as_str());
    let settings = ["secret_suffix", "namespace", "bucket", "key"]
        .into_iter()
        .map(|key| Some((key.to_owned(), literal(key)?.into())));
    Some((block.labels.first()?.as_str().to_owned(), Value::Object(settings.collect::<Option<_>>()?)))
}

/// What the controller would have cleaned up, had it seen the deletion.
pub fn leftovers(configuration: &ObjectRef) -> Vec<ObjectRef> {
    let name = &configuration.name;
    let named = [
        (JOB, format!("{name}-apply")),
        (JOB, format!("{name}-destroy")),
        (SECRET, format!("variable-{name}")),
        (CONFIG_MAP, format!("tf-{name}")),
    ];
    named.iter().map(|(kind, name)| ObjectRef::new(*kind, configuration.ns(), name)).collect()
}

pub fn tofu(view: &View, object: &Object) -> StateLocation {
    let spec = &object.body()["spec"];
    let (config, workspace) = (&spec["backendConfig"], spec.text("/workspace").unwrap_or("default"));
    let disabled = containers(view, &["tofu-controller", "tf-controller"], |c| {
        variable(c, "DISABLE_TF_K8S_BACKEND") == Some(Some("1"))
    });
    let elsewhere = config.text("/customConfiguration").or(config.text("/configPath")).is_some()
        || !spec.items("/backendConfigsFrom").is_empty()
        || spec["cloud"].is_object();
    if elsewhere {
        let from = spec.items("/backendConfigsFrom").first().map(|_| object.id.ns());
        let settings = json!([config, spec["backendConfigsFrom"], from, spec["cloud"], workspace]);
        return StateLocation::opaque(&settings, "its backend is configured outside Kubernetes");
    }
    if config.is_true("/disable") || disabled.contains(&true) {
        let settings = json!([object.id.ns(), spec["sourceRef"], spec["path"], spec["vars"], workspace]);
        return StateLocation::opaque(&settings, "its backend is set in the Terraform source");
    }
    let suffix = if config.is_null() { &object.id.name } else { config.str("/secretSuffix") };
    StateLocation::in_secret(object.id.ns(), &format!("tfstate-{workspace}-{suffix}"))
}
