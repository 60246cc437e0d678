//! Reads the `spec.backend` of a terraform-controller Configuration.

use hcl_edit::structure::{Block, Body};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{non_empty, read_fields};

/// A backend block has only a few settings. The HCL parser is recursive and could overflow the stack, so longer or
/// deeper text is not parsed.
const MAX_INLINE_BYTES: usize = 16 << 10;
const MAX_NESTING_MARKS: usize = 48;

/// The settings of an inline block that say where the state is.
const LOCATION_SETTINGS: [&str; 4] = ["secret_suffix", "namespace", "bucket", "key"];

#[derive(Debug, PartialEq)]
pub enum Backend {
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
    pub fn read(value: &Value) -> Option<Self> {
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
