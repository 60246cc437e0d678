//! What earlier uninstalls left behind.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube_unwind_plan::approval;
use kube_unwind_plan::inspect::leftovers::{self, Doubt, Report, Suspect};
use kube_unwind_plan::model::options::Options;
use kube_unwind_plan::model::saved_plan::LeftoverSearch;
use kube_unwind_plan::render::leftovers::WordedReport;
use serde::Serialize;

use crate::error::Result;
use crate::public::cluster::{Cluster, within};
use crate::public::error::Error;
use crate::public::event::Observer;
use crate::public::identity::ObjectRef;
use crate::public::options::Include;
use crate::public::rules::Rules;
use crate::public::saved_plan::SavedPlan;
use crate::run::{DEFAULT_TIMEOUT, Run};

/// An install creates its objects one by one, so a suspect that is younger than this is looked at again.
const SETTLING_TIME: Duration = Duration::from_secs(5);

/// Objects that one installation left, with the same evidence.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Leftover {
    /// A stable name for the sort of evidence.
    pub code: &'static str,
    /// `breaks`, `costs` or `clutter`.
    pub severity: &'static str,
    /// The installation that left them, as in `helm:shop/web`. Otherwise `unwind` or `unknown`.
    pub source: String,
    /// What shows that they are left over, in sentences.
    pub evidence: String,
    /// When the oldest of them was created, in RFC 3339.
    pub created: String,
    /// They are never empty.
    pub objects: Vec<LeftoverObject>,
    /// The shell command that removes them. It is empty if not all that could use them was checked.
    pub command: String,
}

/// One object of a [`Leftover`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct LeftoverObject {
    #[serde(flatten)]
    pub id: ObjectRef,
    pub uid: String,
}

/// The result of a search for leftovers.
#[derive(Clone)]
pub struct Leftovers {
    found: Vec<Leftover>,
    worded: WordedReport,
    report: Arc<Report>,
    search: LeftoverSearch,
    rules: Rules,
}

impl Leftovers {
    /// Those of one installation are together, and the worst come first.
    pub fn found(&self) -> &[Leftover] {
        &self.found
    }

    /// What may hide more leftovers, in words.
    pub fn not_checked(&self) -> &[String] {
        &self.worded.not_checked
    }

    /// Unless `full` is set, long lists are cut.
    pub fn to_text_within(&self, full: bool, columns: usize) -> String {
        self.worded.to_text(full, columns)
    }

    /// Unless `full` is set, long lists are cut.
    pub fn to_markdown(&self, full: bool) -> String {
        self.worded.to_markdown(full)
    }
}

impl Cluster {
    /// Finds what earlier uninstalls left, in one namespace or in the whole cluster. It changes nothing.
    pub async fn leftovers(&self, namespace: Option<&str>, rules: &Rules) -> Result<Leftovers, Error> {
        let report = self.operation("leftovers", self.settled_leftovers(namespace, rules)).await?;
        let groups = report.leftovers();
        let worded = WordedReport::new(&report, &groups, self.api.timestamp(), &self.wording);

        let mut found = Vec::new();
        for (group, words) in groups.iter().zip(worded.leftovers.iter().cloned()) {
            let identify = |suspect: &Suspect| LeftoverObject {
                id: (&suspect.object.id).into(),
                uid: suspect.object.uid.0.to_string(),
            };
            found.push(Leftover {
                code: words.code,
                severity: words.severity,
                source: words.source,
                evidence: words.evidence,
                created: words.created,
                objects: group.suspects.iter().map(identify).collect(),
                command: words.command,
            });
        }
        let search = LeftoverSearch { namespace: namespace.map(Into::into) };
        Ok(Leftovers { found, worded, report: Arc::new(report), search, rules: rules.clone() })
    }

    /// Shows the plan that deletes some leftovers, and returns its approval for a later run.
    ///
    /// Data, CRDs and kept objects are in it only with the matching [`Include`].
    pub async fn save_leftovers_plan(
        &self,
        found: &Leftovers,
        include: &[Include],
        observer: &dyn Observer,
    ) -> Result<SavedPlan, Error> {
        let include = include.iter().map(Into::into).collect();
        let options = Options { include, rules: found.rules.for_planner().clone(), ..Options::default() };
        let request = leftovers::request_for(&found.report, options);
        let work = async {
            let plan = crate::delete::preview(&Run::new(self, observer, DEFAULT_TIMEOUT), &request).await?;
            let mut saved = approval::save(&plan, &request, self.identity_with(plan.cluster.clone()));
            saved.leftovers = Some(found.search.clone());
            Ok(SavedPlan(Arc::new(saved)))
        };
        self.operation("save-plan", work).await
    }

    async fn settled_leftovers(&self, namespace: Option<&str>, rules: &Rules) -> Result<Report> {
        let look = |now| self.ask(move |view| leftovers::find(view, within(namespace), rules.for_planner(), now));
        let began = self.api.timestamp();
        let first = look(began).await?;

        let created = first.suspects.iter().filter_map(|suspect| suspect.object.created.parse::<Timestamp>().ok());
        let youngest = if first.expired_locks.is_empty() { created.max() } else { Some(self.api.timestamp()) };
        let Some(settled) = youngest.map(|youngest| youngest + SETTLING_TIME).filter(|time| *time > began) else {
            return Ok(first);
        };
        // The server's clock may be far ahead of ours.
        let wait = Duration::try_from(settled.duration_since(self.api.timestamp())).unwrap_or_default();
        tokio::time::sleep(wait.min(SETTLING_TIME)).await;

        let seen: HashSet<_> = first.suspects.iter().map(|suspect| &suspect.object.uid).collect();
        let mut second = look(self.api.timestamp()).await?;
        // A Lease that looks expired and yet is renewed shows that the clocks disagree. Then every Lease counts as held.
        let is_renewed = |(lock, version)| first.expired_locks.get(lock).is_some_and(|earlier| earlier != version);
        if second.expired_locks.iter().any(is_renewed) {
            second = look(Timestamp::UNIX_EPOCH).await?;
        }
        if second.suspects.iter().any(|suspect| !seen.contains(&suspect.object.uid)) {
            second.doubts.push(Doubt::TooNew);
        }
        second.suspects.retain(|suspect| seen.contains(&suspect.object.uid));
        Ok(second)
    }
}
