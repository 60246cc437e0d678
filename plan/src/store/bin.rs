//! How the recycle bin is kept: each backup's file, as it is, in Secrets of the guard's namespace.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::secrets::{SHARD_BYTES, StoredSecret};
use crate::k8s::identity::{ObjectRef, Within};
use crate::k8s::kinds::SECRET;
use crate::k8s::object::{Depth, LiveObject};
use crate::k8s::secret::Secret;
use crate::snapshot::read::Unreadable;
use crate::snapshot::view::View;
use crate::util::digest::digest;
use crate::util::encoding::base64;

/// The bin is in etcd, which every part of the cluster depends on.
pub const MOST_BYTES: usize = 50 << 20;
pub const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

/// The label whose value is the format.
const FORMAT: &str = "unwind.dev/bin";
const SELECTOR: &str = "unwind.dev/bin=1";
const FILE: &str = "unwind.dev/file";
const BYTES: &str = "unwind.dev/bytes";

/// One backup. Its parts are in their order, and some are missing if writing or dropping it was cut short.
#[derive(Clone)]
pub struct Binned {
    /// It begins with the time, so names sort by age.
    pub file: String,
    pub bytes: usize,
    pub parts: Vec<LiveObject>,
}

impl Binned {
    /// `None` if a part is missing, or was not read whole.
    pub fn content(&self) -> Option<Vec<u8>> {
        let mut content = Vec::new();
        for part in &self.parts {
            content.extend(Secret::of(part).ok()?.value("part").ok()??);
        }
        (content.len() == self.bytes).then_some(content)
    }
}

pub fn encode(namespace: &str, file: &str, content: &[u8]) -> Vec<StoredSecret> {
    let mut parts = Vec::new();
    for (number, part) in content.chunks(SHARD_BYTES).enumerate() {
        let id = ObjectRef::new(SECRET, namespace, &format!("unwind.bin.{}.{number:03}", digest(file.as_bytes())));
        let annotations = json!({FILE: file, BYTES: content.len().to_string()});
        let body = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": id.name, "namespace": namespace, "labels": {FORMAT: "1"}, "annotations": annotations},
            "data": {"part": base64(part)},
        });
        parts.push(StoredSecret { id, body });
    }
    parts
}

/// The oldest comes first.
pub fn read(view: &View, namespace: &str, depth: Depth) -> Result<Vec<Binned>, Unreadable> {
    let mut by_file = BTreeMap::new();
    for part in view.require_selected(SECRET, Within::Namespace(namespace), SELECTOR, depth)? {
        let file = part.annotations.get(FILE).unwrap_or_default().to_owned();
        let bytes = part.annotations.get(BYTES).and_then(|bytes| bytes.parse().ok()).unwrap_or_default();
        by_file.entry(file.clone()).or_insert(Binned { file, bytes, parts: Vec::new() }).parts.push(part);
    }
    Ok(by_file.into_values().collect())
}

/// The backups that are too old, or for which newer ones leave no room.
pub fn surplus(all: &[Binned], now: Timestamp) -> Vec<&Binned> {
    let mut bytes = 0_usize;
    let mut surplus = Vec::new();
    for binned in all.iter().rev() {
        bytes = bytes.saturating_add(binned.bytes);
        let is_old = |part: &LiveObject| part.created.parse().is_ok_and(|created: Timestamp| created < now - KEPT_FOR);
        if bytes > MOST_BYTES || binned.parts.iter().any(is_old) {
            surplus.push(binned);
        }
    }
    surplus
}
