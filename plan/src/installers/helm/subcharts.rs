//! The CRDs in the `crds/` folders of subcharts. Helm neither records nor marks them, so they are inferred.

use jiff::Timestamp;

use super::revision::{Revision, revision_number};
use crate::installers::marks::marks_on;
use crate::k8s::object::{LiveObject, Object};

/// With nothing else that ties a CRD to a release, only a short gap is proof.
const USUAL_INSTALL_SECONDS: i64 = 10;
/// Helm creates the CRDs, waits up to a minute for them, renders the chart, and then writes the first record.
const LONGEST_INSTALL_SECONDS: i64 = 120;
/// An install may have been held up, and a restore creates the CRDs long before the records.
const DOUBTFUL_SECONDS: i64 = 900;
/// A first record that is this much newer than the time that it states was restored from a backup, or copied.
const CLOCK_SKEW_SECONDS: i64 = 300;

/// What shows that a release's install created a CRD. A later variant is stronger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    /// Helm created it some minutes earlier. That is enough to name it, and not to delete it.
    Doubtful,
    /// Helm created it just before the release's first record.
    Time,
    /// Helm created it during the install, and the release names its API group, or it names a subchart.
    TimeAndName,
}

/// Whether a CRD that a release lists came with its install.
#[derive(Clone, Copy, PartialEq)]
pub enum Provenance {
    Installed,
    /// The install was slow, or another one just before it brought the CRD.
    Unsure,
    Older,
}

/// The first install of a release. Its times are in seconds.
pub struct Install<'r> {
    latest: &'r Revision,
    records: &'r [LiveObject],
    /// When its first record was written, by the server's clock, which also stamped the CRDs.
    pub recorded: i64,
    /// When it was by the clock of whoever ran Helm. Only this time survives a restore.
    stated: i64,
}

impl<'r> Install<'r> {
    /// `None` if the time of the install is not known.
    pub fn of(latest: &'r Revision, records: &'r [LiveObject]) -> Option<Self> {
        let stated = latest.first_deployed?.as_second();
        let recorded = match records.iter().find(|record| revision_number(record) == Some(1)) {
            Some(first) => seconds(&first.created)?,
            None => stated,
        };
        Some(Self { latest, records, recorded, stated })
    }

    /// When it took place, by the better of the two clocks.
    fn time(&self) -> i64 {
        if self.recorded - self.stated > CLOCK_SKEW_SECONDS { self.stated } else { self.recorded }
    }

    /// How long before the install a CRD was created. `None` if it was created later.
    fn gap_after(&self, crd: &Object) -> Option<i64> {
        let created = first_created(crd).filter(|created| *created <= self.recorded)?;
        [self.time(), self.stated].into_iter().map(|time| time - created).filter(|gap| *gap >= 0).min()
    }

    /// For a CRD that no record lists.
    pub fn evidence_for(&self, crd: &Object) -> Option<Evidence> {
        if !self.latest.has_subcharts || !is_from_crds_folder(crd) {
            return None;
        }
        // If a restore has not kept the CRD's times, it can only be compared with the restored record.
        let is_near = (0..=DOUBTFUL_SECONDS).contains(&(self.recorded - first_created(crd)?));
        match self.gap_after(crd) {
            Some(..=LONGEST_INSTALL_SECONDS) if self.latest.is_tied_to(&crd.id) => Some(Evidence::TimeAndName),
            Some(..=USUAL_INSTALL_SECONDS) => Some(Evidence::Time),
            Some(..=DOUBTFUL_SECONDS) => Some(Evidence::Doubtful),
            _ => is_near.then_some(Evidence::Doubtful),
        }
    }

    /// Whether one of these records, of any releases, was written after the CRD and before this install.
    pub fn follows_another(&self, crd: &Object, records: &[LiveObject]) -> bool {
        let between = first_created(crd).unwrap_or(self.recorded)..=self.recorded;
        let mut others = records.iter().filter(|record| self.records.iter().all(|own| own.uid != record.uid));
        others.any(|record| seconds(&record.created).is_some_and(|time| between.contains(&time)))
    }

    pub fn provenance(&self, crd: &Object) -> Provenance {
        let Some(gap) = self.gap_after(crd) else { return Provenance::Installed };

        // The program that ran Helm wrote both the records and the CRDs that it installed.
        let is_installer =
            |manager: &str| self.records.iter().any(|record| record.is_managed_by(manager)) || is_helm(manager);
        let is_by_installer = crd.managers.is_empty() || crd.managers.iter().any(|manager| is_installer(manager));
        let mut by_others = crd.crd_writes.iter().filter(|(manager, _)| !is_installer(manager));
        let was_written_earlier = by_others.any(|(_, time)| seconds(time).is_some_and(|time| time <= self.time()));
        if gap > LONGEST_INSTALL_SECONDS || was_written_earlier || !is_by_installer {
            Provenance::Older
        } else if gap > USUAL_INSTALL_SECONDS {
            Provenance::Unsure
        } else {
            Provenance::Installed
        }
    }
}

fn seconds(time: &str) -> Option<i64> {
    time.parse().ok().map(Timestamp::as_second)
}

/// A restored CRD is a new object, but its managed fields have the times of the first.
fn first_created(crd: &Object) -> Option<i64> {
    crd.crd_writes.iter().map(|(_, time)| time).chain([&crd.created]).filter_map(|time| seconds(time)).min()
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
