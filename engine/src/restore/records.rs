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
pub async fn update(run: &Run<'_>, locks: &Locks, candidates: &[Arc<Candidate>], is_whole: bool) -> Result<()> {
    let find = || run.api.observe(|view| records::outdated(view, candidates, is_whole));
    let mut outdated = find().await?;
    // A release whose namespace has only just come back had no lock.
    let mut wanted: BTreeSet<_> = outdated.records.iter().map(|record| record::lock_of(&record.head.release)).collect();
    wanted.extend(outdated.journals.iter().map(journal::lock_of));
    if !locks.holds_all(&wanted) {
        locks.take(run, &wanted).await?;
        outdated = find().await?;
    }

    for record in &outdated.records {
        state::records::write(run.api, &record.encode()).await?;
    }
    for head in &outdated.journals {
        state::records::remove(run.api, head, &journal::encode(&Journal::default(), head, &[])).await?;
    }
    Ok(())
}
