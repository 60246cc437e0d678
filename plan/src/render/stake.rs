//! An external resource in words.

use serde::Serialize;

use super::objects::Identified;
use super::wording::Wording;
use crate::external::OnDeletion;
use crate::model::external_kinds::Nature;
use crate::teardown::plan::Stake;
use crate::util::text::excerpt;

/// A disk or an external resource, and what the deletion of its object does to it.
#[derive(Clone, Debug, Serialize)]
pub struct WordedStake {
    /// A stable name for its sort, such as `disk`.
    pub code: &'static str,
    pub object: Identified,
    /// Its ID or address in the cloud.
    pub id: Option<String>,
    pub size: Option<String>,
    /// `false` if it is not known what the deletion does to it.
    pub certain: bool,
    pub message: String,
    #[serde(skip)]
    pub(super) nature: Nature,
}

impl WordedStake {
    pub(super) fn new(stake: &Stake, wording: &Wording) -> Self {
        let footprint = &stake.footprint;
        Self {
            code: footprint.nature.code(),
            object: Identified::new(&stake.object, &stake.uid),
            id: footprint.id.clone(),
            size: footprint.size.clone(),
            certain: footprint.on_deletion != OnDeletion::MayBeDestroyed,
            message: describe(stake, wording),
            nature: footprint.nature,
        }
    }
}

pub(super) fn noun(nature: Nature) -> &'static str {
    match nature {
        Nature::Cluster => "cluster",
        Nature::Database => "database",
        Nature::Disk => "disk",
        Nature::Snapshot => "snapshot",
        Nature::LoadBalancer => "load balancer",
        Nature::Node => "node",
        Nature::DnsRecord => "DNS record",
        Nature::Resource | Nature::Nothing => "external resource",
    }
}

/// As in "disk vol-0a1b (500Gi)".
pub(super) fn resource(nature: Nature, id: Option<&str>, size: Option<&str>) -> String {
    let mut text = noun(nature).to_owned();
    if let Some(id) = id {
        text += &format!(" {}", excerpt(id));
    }
    if let Some(size) = size {
        text += &format!(" ({})", excerpt(size));
    }
    text
}

/// As in "disk vol-0a1b (500Gi) of PersistentVolumeClaim db/data".
pub fn describe(stake: &Stake, wording: &Wording) -> String {
    let footprint = &stake.footprint;
    let resource = resource(footprint.nature, footprint.id.as_deref(), footprint.size.as_deref());
    match &stake.held_volume {
        Some(volume) => format!(
            "{resource} of {} is held, and costs money until you restore it or destroy it with `{}`",
            stake.object,
            wording.commands.on("unwind", "delete", volume, &[])
        ),
        None => format!("{resource} of {}", stake.object),
    }
}
