//! What a snapshot keeps of an object. It is an allowlist: any string that is not named here is hidden.
//!
//! Structure, numbers and booleans are kept. Equal strings get equal stand-ins, so that objects can still be compared.

use std::hash::{BuildHasher, RandomState};

use foldhash::HashSet;
use serde_json::{Map, Value, json};

use crate::external::{self, TERRAFORM_PROVIDER};
use crate::installers::{self, TRACKER};
use crate::k8s::identity::{GroupKind, Name, ObjectRef};
use crate::k8s::image::Image;
use crate::k8s::kinds::{API_SERVICE, CONFIG_MAP, CONTROLLER_REVISION, CRD, NAMESPACE, PV, SECRET};
use crate::k8s::object::Object;
use crate::model::manifest::Manifest;
use crate::model::rules::{Rule, Rules};
use crate::store::secrets;
use crate::util::decode;
use crate::util::encoding::{base64, gunzip, unbase64};
use crate::util::json::{Lookup, combine, setting, within};
use crate::util::text::matches_pattern;

/// In any object, a name is kept under these keys. A pattern may start or end with `*`.
const NAME_KEYS: [&str; 15] = [
    "apiVersion",
    "kind",
    "apiGroup",
    "group",
    "namespace",
    "name",
    "uid",
    "driver",
    "*Name",
    "*Namespace",
    "*-name",
    "*-namespace",
    "*Time",
    "*Timestamp",
    "resourceVersion",
];
/// In Kubernetes' own kinds, the server or the schema decides what is under these keys.
const BUILT_IN_KEYS: [&str; 22] = [
    "type",
    "status",
    "phase",
    "reason",
    "image",
    "finalizers",
    "provisioner",
    "controller",
    "scope",
    "plural",
    "apiGroups",
    "resources",
    "resourceNames",
    "verbs",
    "operations",
    "serviceAccount",
    "storage",
    "whenDeleted",
    "parameterNotFoundAction",
    "holderIdentity",
    "*Policy",
    "*Revision",
];
/// Below these keys are a chart's values or the like, where even a `name` may be anything.
const PAYLOAD_KEYS: [&str; 9] =
    ["values", "valuesObject", "helm", "variable", "vars", "properties", "raw", "data", "stringData"];
/// The annotations that are marks or policies. Others may hold a copy of a manifest.
const ANNOTATIONS: [&str; 28] = [
    "*.services.k8s.aws/deletion-policy",
    "serviceoperator.azure.com/reconcile-policy",
    "unwind.dev/*",
    "holders.unwind.dev/*",
    "helm.sh/*",
    "meta.helm.sh/*",
    "argocd.argoproj.io/tracking-id",
    "argocd.argoproj.io/installation-id",
    "argocd.argoproj.io/sync-*",
    "argocd.argoproj.io/hook*",
    "kustomize.toolkit.fluxcd.io/*",
    "fluxcd.controlplane.io/*",
    "action.timoni.sh/*",
    "kapp.k14s.io/identity",
    "kapp.k14s.io/change-*",
    "kapp.k14s.io/delete-strategy",
    "applyset.kubernetes.io/*",
    "cli-utils.sigs.k8s.io/*",
    "client.lifecycle.config.k8s.io/*",
    "config.k8s.io/owning-inventory",
    "config.kubernetes.io/depends-on",
    "app.oam.dev/shared-by",
    "pulumi.com/deletionPropagationPolicy",
    "pulumi.com/timeoutSeconds",
    "kubernetes.io/service-account.*",
    "pv.kubernetes.io/*",
    "volume.kubernetes.io/*",
    "deployment.kubernetes.io/*",
];
/// Fields that are kept whole, by API group. A pointer passes through lists.
const FIELDS: [(&str, &[&str]); 10] = [
    (
        "*",
        &[
            "/metadata/labels",
            "/metadata/finalizers",
            "/metadata/ownerReferences",
            "/metadata/managedFields/manager",
            "/metadata/managedFields/subresource",
            "/metadata/managedFields/time",
            "/spec/deletionPolicy",
            "/status/phase",
            "/status/reason",
            "/status/conditions/type",
            "/status/conditions/status",
            "/status/conditions/reason",
        ],
    ),
    ("", &["/type", "/spec/selector"]),
    ("rbac.authorization.k8s.io", &["/subjects"]),
    ("*.fluxcd.io", &["/spec/uninstall", "/status/inventory", "/status/helmChart"]),
    ("fluxcd.controlplane.io", &["/status/inventory"]),
    (
        "argoproj.io",
        &[
            "/spec/project",
            "/spec/destination",
            "/spec/strategy",
            "/spec/syncPolicy/syncOptions",
            "/spec/syncPolicy/applicationsSync",
            "/status/sync/status",
            "/status/operationState/phase",
        ],
    ),
    (
        "core.oam.dev",
        &[
            "/spec/components/type",
            "/spec/policies/type",
            "/spec/policies/properties/rules",
            "/spec/managedResources/cluster",
            "/spec/managedResources/component",
            "/spec/managedResources/trait",
            "/status/status",
        ],
    ),
    ("infra.contrib.fluxcd.io", &["/spec/workspace", "/spec/backendConfig/secretSuffix"]),
    ("snapshot.storage.k8s.io", &["/status/restoreSize"]),
    ("storage.k8s.io", &["/spec/attacher"]),
];
/// The flags and variables that say where an installer or Terraform acts, in containers with these images.
const SETTINGS: [(&str, &str); 4] = [
    ("*", "--watch-all-namespaces"),
    ("terraform-controller", "--controller-namespace"),
    ("terraform-controller", "TERRAFORM_BACKEND_NAMESPACE"),
    ("*-controller", "DISABLE_TF_K8S_BACKEND"),
];
/// The parts of a host's path that show a network agent or a CSI plugin.
const HOST_PATH_PARTS: [&str; 3] = ["cni", "xtables.lock", "plugins_registry"];

pub(super) struct Redactor {
    pub rules: Rules,
    /// The names of all objects and API groups. Any field that has one may be a reference.
    pub names: HashSet<Name>,
    pub managers: HashSet<Name>,
    /// The key of the stand-ins. It is not saved, so a guess at a hidden string cannot be checked.
    pub key: RandomState,
}

/// Where a value is in its object.
#[derive(Clone, Copy)]
struct Position<'a> {
    kind: &'a GroupKind,
    key: &'a str,
    /// The fields below that are kept whole, in the shape of the object.
    kept: &'a Value,
    is_payload: bool,
}

impl Redactor {
    /// `object` was parsed in full from the same JSON as `body`.
    pub fn object(&self, object: &Object, mut body: Value) -> Value {
        let kind = &object.id.kind;
        let mut kept = self.kept_fields(object);
        if matches!(kind.parts(), SECRET | CONFIG_MAP | CONTROLLER_REVISION | CRD)
            && let Some(fields) = body.as_object_mut()
        {
            fields.retain(|key, _| matches!(key.as_str(), "metadata" | "type"));
            // A parsed CRD has no schemas.
            if object.is(CRD) {
                for part in ["spec", "status"] {
                    fields.insert(part.into(), object.body_or_null()[part].clone());
                }
            }
        }
        if object.is(TRACKER) {
            let compression = body.at("/spec/compression");
            if let Ok(mut resources) =
                installers::unpack_tracker::<Map<String, Value>>(compression.str("/type"), compression.str("/data"))
            {
                // Packed, the manifests had no fields that could be taken for references.
                for resource in &mut resources {
                    resource.remove("raw");
                }
                body["spec"] = json!({"managedResources": resources});
            }
        }
        if &*kind.group == TERRAFORM_PROVIDER.0
            && let Some(backend) = body.pointer_mut("/spec/backend")
            && let Some(location) = external::backend_location(backend)
        {
            *backend = location;
            combine(&mut kept, &json!({"spec": {"backend": true}}));
        }

        self.hide(&mut body, Position { kind, key: "", kept: &kept, is_payload: false });
        for (key, text) in self.record_data(object) {
            body["data"][key] =
                if object.is(SECRET) { base64(&text).into() } else { String::from_utf8_lossy(&text).into() };
        }
        body
    }

    fn kept_fields(&self, object: &Object) -> Value {
        let rule = self.rules.find(object);
        let of_group = FIELDS.iter().filter(|(group, _)| matches_pattern(group, &object.id.kind.group));
        let of_rules =
            self.rules.products().field_pointers(object).chain(rule.into_iter().flat_map(Rule::field_pointers));

        let mut kept = rule.map_or(json!({}), Rule::shape);
        for pointer in of_group.flat_map(|(_, pointers)| pointers.iter().copied()).chain(of_rules.map(String::as_str)) {
            let keys = pointer.split('/').filter(|key| *key != "*" && key.parse::<usize>().is_err());
            combine(&mut kept, &setting(&keys.collect::<Vec<_>>().join("/"), true.into()));
        }
        kept
    }

    fn hide(&self, value: &mut Value, at: Position) {
        let is_labels = !at.is_payload && matches!(at.key, "labels" | "matchLabels" | "matchExpressions");
        match value {
            _ if !at.kept.is_null() && !at.kept.is_object() => {}
            _ if is_labels && !at.kind.is_custom() => {}
            Value::String(text) if !self.is_kept(text, at) => *text = self.stand_in(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide(item, at)),
            Value::Object(fields) if at.key == "fieldsV1" => keep_field_names(fields, 3),
            Value::Object(fields) => {
                let is_container = !at.kind.is_custom() && at.key.to_lowercase().ends_with("containers");
                let settings = if is_container { self.take_settings(fields) } else { Map::new() };
                for (key, field) in fields.iter_mut() {
                    let is_mark = at.key == "annotations" && is_among(&ANNOTATIONS, key);
                    if at.key == "hostPath" && key == "path" {
                        let parts = field.str("").split('/').filter(|part| HOST_PATH_PARTS.contains(part));
                        *field = parts.collect::<Vec<_>>().join("/").into();
                    } else if at.is_payload || !is_mark {
                        let is_payload = at.is_payload || PAYLOAD_KEYS.contains(&key.as_str());
                        self.hide(field, Position { key, kept: &at.kept[key], is_payload, ..at });
                    }
                }
                fields.extend(settings);
            }
            _ => {}
        }
    }

    fn is_kept(&self, text: &str, at: Position) -> bool {
        let is_word =
            text.len() <= 512 && (at.key == "uid" || !text.contains([' ', '\n', '=', '?'])) && !text.contains("://");
        let is_built_in = !at.kind.is_custom();
        let has_known_key = is_among(&NAME_KEYS, at.key) || (is_built_in && is_among(&BUILT_IN_KEYS, at.key));
        // A message about a pod can quote its spec or its log.
        let is_servers_message = at.key == "message" && matches!(at.kind.parts(), NAMESPACE | API_SERVICE | CRD | PV);
        matches!(text, "" | "true" | "false")
            || (has_known_key && is_word && !at.is_payload)
            || is_servers_message
            || text.splitn(2, '/').all(|part| self.names.contains(part))
    }

    fn stand_in(&self, text: &str) -> String {
        format!("hidden-{:012x}", self.key.hash_one(text) >> 16)
    }

    /// Takes a container's command, arguments and variables out, and returns them with only the settings that are read.
    fn take_settings(&self, container: &mut Map<String, Value>) -> Map<String, Value> {
        let image = container.get("image").and_then(Value::as_str).unwrap_or("");
        let built_in = SETTINGS.iter().filter(|(pattern, _)| matches_pattern(pattern, Image::parse(image).name));
        let mut read: Vec<String> = built_in.map(|(_, name)| name.to_string()).collect();
        read.extend(self.rules.products().pollers().iter().flat_map(|poller| poller.settings_in(image)));

        let mut taken: Map<String, Value> =
            ["args", "command", "env"].iter().filter_map(|key| container.remove_entry(*key)).collect();
        let mut is_first = true;
        let mut follows_flag = false;
        for key in ["command", "args"] {
            for argument in taken.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten() {
                let text = argument.str("");
                // The first is the program, which a field manager may be named after.
                let program = text.rsplit('/').next().filter(|name| is_first && self.managers.contains(*name));
                let mut words = Vec::from_iter(program);
                for word in text.split(' ') {
                    let is_flag =
                        word.starts_with("--") && read.iter().any(|flag| word.split('=').next() == Some(flag));
                    if is_flag || (follows_flag && !word.starts_with('-')) {
                        words.push(word);
                        read.extend(word.split_once("$(").map(|(_, name)| name.trim_end_matches(')').to_owned()));
                    }
                    follows_flag = is_flag && !word.contains('=');
                }
                *argument = if words.is_empty() { "hidden".into() } else { words.join(" ").into() };
                is_first = false;
            }
        }
        for variable in taken.get_mut("env").and_then(Value::as_array_mut).into_iter().flatten() {
            if variable.get("value").is_some() && !read.iter().any(|name| variable["name"] == *name) {
                variable["value"] = "hidden".into();
            }
        }
        taken
    }

    /// The data of a Secret or ConfigMap that is an installer's record, with only the members and policies in it.
    fn record_data(&self, object: &Object) -> Vec<(String, Vec<u8>)> {
        let body = object.body_or_null();
        let has_label = |selector| object.labels.match_query(selector);
        let mut kept = Vec::new();
        for (key, text) in body.pairs("/data").filter(|_| object.is(SECRET) || object.is(CONFIG_MAP)) {
            let value = || if object.is(SECRET) { unbase64(text).unwrap_or_default() } else { text.into() };
            // A record that is damaged has to stay so.
            let fields = |shape: Value| match decode::from_slice(&value()) {
                Ok(record @ Value::Object(_)) => within(&record, &shape).to_string().into(),
                _ => b"damaged".to_vec(),
            };
            let data = match key {
                "format" | "shards" | "body" if body["type"] == secrets::SECRET_TYPE => {
                    gunzip(&value()).unwrap_or_else(|_| value())
                }
                "release" if has_label("owner=helm") => {
                    let outline = installers::helm_outline(
                        object,
                        |member| self.member(member),
                        |word| self.names.contains(word),
                    );
                    base64(outline.map_or("damaged".into(), |release| release.to_string()).as_bytes()).into()
                }
                "instance" | "pending" if body["type"] == "timoni.sh/instance" && !text.is_empty() => {
                    fields(json!({"apiVersion": 0, "inventory": 0}))
                }
                "spec" if has_label("kapp.k14s.io/is-app") => {
                    fields(json!({"labelKey": 0, "labelValue": 0, "usedGKs": 0, "lastChange": {"namespaces": 0}}))
                }
                "application.instanceLabelKey" | "application.resourceTrackingMethod" | "installationID"
                    if &*object.id.name == "argocd-cm" =>
                {
                    value()
                }
                "name" if has_label("argocd.argoproj.io/secret-type=cluster") => value(),
                "server"
                    if has_label("argocd.argoproj.io/secret-type=cluster")
                        && installers::is_local_server(&String::from_utf8_lossy(&value())) =>
                {
                    value()
                }
                _ if installers::of_object(object).is_some() => Vec::new(),
                _ => continue,
            };
            kept.push((key.to_owned(), data));
        }
        kept
    }

    /// An object that a Helm release lists, as a member or as a hook.
    fn member(&self, manifest: &Manifest) -> Value {
        let ObjectRef { kind, namespace, name } = &manifest.id;
        let labels: Map<String, Value> = manifest.labels.iter().map(|(key, text)| (key.into(), text.into())).collect();
        let marks = manifest.annotations.iter().filter(|(key, _)| is_among(&ANNOTATIONS, key));
        let marks: Map<String, Value> = marks.map(|(key, text)| (key.into(), text.into())).collect();
        let metadata = json!({"namespace": namespace, "name": name, "labels": labels, "annotations": marks});
        json!({"apiVersion": manifest.api_version, "kind": kind.kind, "metadata": metadata})
    }
}

fn is_among(patterns: &[&str], text: &str) -> bool {
    patterns.iter().any(|pattern| matches_pattern(pattern, text))
}

/// The keys of managed fields can hold values. Only the names of the upper fields, and the finalizers, are read.
fn keep_field_names(fields: &mut Map<String, Value>, levels: usize) {
    fields.retain(|key, _| levels > 0 && key.starts_with("f:"));
    for (key, inner) in fields {
        if let Some(inner) = inner.as_object_mut().filter(|_| key != "f:finalizers") {
            keep_field_names(inner, levels - 1);
        }
    }
}
