//! The CRDs in the `crds/` folders of subcharts. Helm neither records nor marks them, so they are inferred.

use jiff::Timestamp;

use super::revision::{Revision, revision_number};
use crate::installers::marks::marks_on;
use crate::k8s::object::{LiveObject, Object};

/// Helm creates the CRDs, waits up to a minute for them, renders the chart, and then writes the first record.
const LONGEST_INSTALL_SECONDS: i64 = 120;
/// With nothing else that ties a CRD to a release, only a short gap counts.
const USUAL_INSTALL_SECONDS: i64 = 10;
/// A first record that is further from the time that it states was restored from a backup, or copied.
const CLOCK_SKEW_SECONDS: i64 = 300;

/// What shows that a release's install created a CRD. A later variant is stronger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    /// Helm created it just before the release's first record.
    Time,
    /// Helm created it during the install, and the release's manifests name its API group.
    TimeAndGroup,
}

/// The first install of a release that has subcharts.
pub struct Install<'r> {
    latest: &'r Revision,
    /// When its first record was written.
    pub recorded: Timestamp,
}

impl<'r> Install<'r> {
    /// `None` if the release has no subcharts, or if the time of its install is not known.
    pub fn of(latest: &'r Revision, records: &[LiveObject]) -> Option<Self> {
        let recorded = installed_at(latest, records).filter(|_| latest.has_subcharts)?;
        Some(Self { latest, recorded })
    }

    pub fn evidence_for(&self, crd: &Object) -> Option<Evidence> {
        if !is_from_crds_folder(crd) {
            return None;
        }
        let created: Timestamp = crd.created.parse().ok()?;
        let gap = self.recorded.as_second() - created.as_second();

        if (0..=LONGEST_INSTALL_SECONDS).contains(&gap) && self.latest.names_group_of(&crd.id) {
            return Some(Evidence::TimeAndGroup);
        }
        if (0..=USUAL_INSTALL_SECONDS).contains(&gap) {
            return Some(Evidence::Time);
        }
        None
    }
}

/// When a release's first record was written, if that is known.
fn installed_at(latest: &Revision, records: &[LiveObject]) -> Option<Timestamp> {
    // The server's clock stamped the CRDs, so it is preferred to the clock of whoever ran Helm.
    let stated = latest.first_deployed?;
    let recorded: Timestamp = match records.iter().find(|record| revision_number(record) == Some(1)) {
        Some(first) => first.created.parse().ok()?,
        None => stated,
    };
    ((recorded.as_second() - stated.as_second()).abs() <= CLOCK_SKEW_SECONDS).then_some(recorded)
}

/// Whether a CRD that a release lists came with its install.
#[derive(Clone, Copy, PartialEq)]
pub enum Provenance {
    Installed,
    /// The install was slow, or another one just before it brought the CRD.
    Unsure,
    Older,
}

pub fn provenance(crd: &Object, latest: &Revision, records: &[LiveObject]) -> Provenance {
    let (Some(installed), Ok(created)) = (installed_at(latest, records), crd.created.parse::<Timestamp>()) else {
        return Provenance::Installed;
    };

    // The program that ran Helm wrote both the records and the CRDs that it installed.
    let is_installer = |manager: &str| records.iter().any(|record| record.is_managed_by(manager)) || is_helm(manager);
    let is_by_installer = crd.managers.is_empty() || crd.managers.iter().any(|manager| is_installer(manager));
    let was_written_earlier = crd
        .crd_writes
        .iter()
        .any(|(manager, time)| !is_installer(manager) && time.parse().is_ok_and(|time: Timestamp| time <= installed));
    let gap = installed.as_second() - created.as_second();
    if gap > LONGEST_INSTALL_SECONDS || was_written_earlier || (gap >= 0 && !is_by_installer) {
        Provenance::Older
    } else if gap > USUAL_INSTALL_SECONDS {
        Provenance::Unsure
    } else {
        Provenance::Installed
    }
}

/// Helm's field manager is the name of the program that runs it.
fn is_helm(manager: &str) -> bool {
    matches!(manager, "helm" | "helm.exe") || manager.starts_with("terraform-provider-helm")
}

/// Helm marks the CRDs that come from templates, and annotates those that are hooks.
pub fn is_from_crds_folder(crd: &Object) -> bool {
    crd.managers.iter().any(|manager| is_helm(manager))
        && crd.owners.is_empty()
        && crd.annotations.get("helm.sh/hook").is_none()
        && marks_on(crd).is_empty()
}

/// Helm skips a CRD that exists, so a later release of the same chart or subchart uses it and leaves no trace.
pub fn may_ship_same_crds(ours: &Revision, other: &Revision) -> bool {
    let is_same_chart = !ours.chart.is_empty() && ours.chart == other.chart;
    let wraps = |outer: &Revision, inner: &Revision| outer.dependencies.iter().any(|part| part.name == inner.chart);
    // Subcharts without a repository are folders of their parent, and many unrelated ones are called `crds`. A published
    // one can come from several mirrors, so only its name counts.
    let shares_a_subchart = ours
        .dependencies
        .iter()
        .filter(|part| part.is_published())
        .any(|part| other.dependencies.iter().any(|theirs| theirs.is_published() && theirs.name == part.name));
    is_same_chart || wraps(other, ours) || wraps(ours, other) || shares_a_subchart
}
