//! What earlier uninstalls left behind.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube_unwind_plan::approval;
use kube_unwind_plan::inspect::leftovers::{self, Doubt, Report};
use kube_unwind_plan::model::options::{Include, Options};
use kube_unwind_plan::model::rules::Rules;
use kube_unwind_plan::model::saved_plan::LeftoverSearch;
use kube_unwind_plan::render::leftovers::{WordedLeftover, WordedReport};

use crate::cluster::{Cluster, Operation, within};
use crate::delete::{self, Deleter};
use crate::error::Result;
use crate::event::Observer;
use crate::input::saved_plan::SavedPlan;
use crate::run::{DEFAULT_TIMEOUT, Run};

/// An install creates its objects one by one, so a suspect that is younger than this is looked at again.
const SETTLING_TIME: Duration = Duration::from_secs(5);

/// The result of a search for leftovers.
#[derive(Clone)]
pub struct Leftovers {
    worded: WordedReport,
    report: Arc<Report>,
    search: LeftoverSearch,
    rules: Rules,
}

impl Leftovers {
    /// Those of one installation are together, and the worst come first.
    pub fn found(&self) -> &[WordedLeftover] {
        &self.worded.leftovers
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
    pub fn leftovers<'a>(&'a self, namespace: Option<&'a str>, rules: &'a Rules) -> Operation<'a, Leftovers> {
        self.operation("leftovers", async move {
            let report = self.settled_leftovers(namespace, rules).await?;
            let worded = WordedReport::new(&report, &report.leftovers(), self.api.timestamp(), &self.wording);
            let search = LeftoverSearch { namespace: namespace.map(Into::into) };
            Ok(Leftovers { worded, report: Arc::new(report), search, rules: rules.clone() })
        })
    }

    /// Shows the plan that deletes some leftovers, and returns its approval for a later run.
    ///
    /// Data, CRDs and kept objects are in it only with the matching [`Include`].
    pub fn save_leftovers_plan<'a>(
        &'a self,
        found: &'a Leftovers,
        include: &[Include],
        observer: &'a dyn Observer,
    ) -> Operation<'a, SavedPlan> {
        let options = Options { include: include.to_vec(), rules: found.rules.clone(), ..Options::default() };
        let request = leftovers::request_for(&found.report, options);
        self.operation("save-plan", async move {
            let run = Run::new(self, observer, DEFAULT_TIMEOUT);
            let plan =
                delete::preview(&Deleter::new(&run, None), &request, Some("Delete the leftovers".into())).await?;
            let mut saved = approval::save(&plan, &request, self.identity_with(plan.cluster.clone()));
            saved.leftovers = Some(found.search.clone());
            Ok(SavedPlan(Arc::new(saved)))
        })
    }

    async fn settled_leftovers(&self, namespace: Option<&str>, rules: &Rules) -> Result<Report> {
        let look = |now| self.ask(move |view| leftovers::find(view, within(namespace), rules, now));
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

        let uids = |report: &Report| -> HashSet<_> {
            report.suspects.iter().map(|suspect| suspect.object.uid.clone()).collect()
        };
        let mut seen = uids(&first);
        let mut second = look(self.api.timestamp()).await?;
        // An uninstall was still under way at the first look.
        if !uids(&second).is_subset(&seen) {
            seen = uids(&second);
            tokio::time::sleep(SETTLING_TIME).await;
            second = look(self.api.timestamp()).await?;
        }
        // A Lease that looks expired and yet is renewed shows that the clocks disagree. Then every Lease counts as held.
        let is_renewed = |(lock, version)| first.expired_locks.get(lock).is_some_and(|earlier| earlier != version);
        if second.expired_locks.iter().any(is_renewed) {
            second = look(Timestamp::UNIX_EPOCH).await?;
        }
        if !uids(&second).is_subset(&seen) {
            second.doubts.push(Doubt::TooNew);
        }
        second.suspects.retain(|suspect| seen.contains(&suspect.object.uid));
        Ok(second)
    }
}
