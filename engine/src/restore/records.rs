//! Makes what unwind stores in the cluster agree with a restore.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube_unwind_plan::model::progress::Journal;
use kube_unwind_plan::restore::{Candidate, records};
use kube_unwind_plan::store::{journal, record};

use crate::error::Result;
use crate::run::Run;
use crate::state;
use crate::state::lease::Locks;

/// Gives the records of releases the new UIDs, and ends a teardown that the restore has undone.
pub async fn update(run: &Run<'_>, candidates: &[Arc<Candidate>]) -> Result<()> {
    let outdated = run.api.observe(|view| records::outdated(view, candidates)).await?;
    let mut wanted: BTreeSet<_> = outdated.records.iter().map(|record| record::lock_of(&record.head.release)).collect();
    wanted.extend(outdated.journals.iter().map(journal::lock_of));
    if wanted.is_empty() {
        return Ok(());
    }

    let locks = Locks::new(run.api);
    let update = async {
        locks.take(run, &wanted).await?;
        let outdated = run.api.observe(|view| records::outdated(view, candidates)).await?;
        for record in &outdated.records {
            state::records::write(run.api, &record.encode()).await?;
        }
        for head in &outdated.journals {
            state::records::remove(run.api, head, &journal::encode(&Journal::default(), head, &[])).await?;
        }
        Ok(())
    };
    let result = locks.guarding(Box::pin(update)).await;
    locks.release().await;
    result
}
