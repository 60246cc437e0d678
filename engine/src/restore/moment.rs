//! Finds the last revision of the cluster before the deletion of a target began.
//!
//! Nothing says when that was, and the target did not exist for ever before it. So the search goes back in steps that
//! grow by a seventh, and then halves the last step. It finds whatever existed for a seventh of the time since its deletion.

use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::model::target::Target;
use kube_unwind_plan::restore::undelete::{self, Presence};
use kube_unwind_plan::util::text::{join_truncated, printable};

use crate::client::{ClientError, Rejection};
use crate::error::{Cause, ErrorKind, Result};
use crate::run::Run;

const STEP_GROWTH: u64 = 7;
/// Each costs a read of the whole target. Past this many, members are being deleted in bulk.
const MOST_MOMENTS: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum UndeleteError {
    #[error(
        "it is too late for {0}: the API server keeps about 5 to 10 minutes of history, and no longer has a time at which \
         that existed. If the name is right, only a backup can bring it back"
    )]
    TooLate(String),
    #[error("{0} has never existed in this cluster; check its name and its namespace")]
    NeverExisted(String),
    #[error("{0} exists, and the API server's history shows no deletion of it")]
    NotDeleted(String),
    #[error("you may not list what {target} was, and only a list can read the past: {rejection}")]
    Forbidden { target: String, rejection: Rejection },
    #[error("cannot read the history of {target}: {}", printable(.cause))]
    NoHistory { target: String, cause: String },
    #[error(
        "what was deleted of {0} is back, but its record still says that it is uninstalled. For Helm, run `helm rollback`"
    )]
    StillUninstalled(String),
    #[error("all that could be read is back, but not all could be:\n  {}", .0.join("\n  "))]
    Incomplete(Vec<String>),
}

impl Cause for UndeleteError {
    fn code(&self) -> &'static str {
        match self {
            Self::TooLate(_) => "too-late",
            Self::NeverExisted(_) => "never-existed",
            Self::NotDeleted(_) => "not-deleted",
            Self::Forbidden { .. } => "forbidden",
            Self::NoHistory { .. } => "no-history",
            Self::StillUninstalled(_) | Self::Incomplete(_) => "not-restored",
        }
    }

    fn kind(&self) -> ErrorKind {
        match self {
            Self::TooLate(_) | Self::NeverExisted(_) | Self::NotDeleted(_) => ErrorKind::NotFound,
            _ => ErrorKind::Failed,
        }
    }
}

/// What a revision has of the target.
#[derive(Debug, PartialEq)]
enum Sight<P> {
    Expired,
    Absent,
    Present(P),
}

pub struct Moments {
    /// The last at which the target's deletion had not begun. Then, for members that were missing by that time, the last that had them.
    pub revisions: Vec<u64>,
    /// The members that are missing at all of them.
    pub missing: Vec<ObjectRef>,
}

pub async fn find(run: &Run<'_>, target: &Target) -> Result<Moments> {
    let name = target.to_string();
    let now = revision(run, target).await?;
    let live = run.api.observe(|view| undelete::presence(view, target)).await?;

    // Somebody may have created another under its name since.
    let is_earlier = |found: &Presence| live.as_ref().is_none_or(|live| !live.is_same_as(found));
    match (last_present(now, |revision| look(run, target, revision, &is_earlier)).await?, &live) {
        ((moment, Sight::Present(last)), _) => with_earlier_members(run, target, moment, &last).await,
        (_, Some(live)) => match with_earlier_members(run, target, now, live).await? {
            moments if moments.revisions.len() > 1 => Ok(moments),
            _ if live.missing.is_empty() => Err(UndeleteError::NotDeleted(name).into()),
            _ => Err(UndeleteError::TooLate(join_truncated(&live.missing, 3)).into()),
        },
        ((_, Sight::Expired), None) => Err(UndeleteError::TooLate(name).into()),
        ((_, Sight::Absent), None) => Err(UndeleteError::NeverExisted(name).into()),
    }
}

/// Members may be deleted before their record is. This looks back for as long as the record was the same.
async fn with_earlier_members(run: &Run<'_>, target: &Target, moment: u64, last: &Presence) -> Result<Moments> {
    let is_same_record = |found: &Presence| found.has_same_records(last);
    let (mut best_at, mut best) = (moment, last.clone());
    let mut distance = 1;
    while best.may_lack_members()
        && distance < moment
        && let Sight::Present(found) = look(run, target, moment - distance, &is_same_record).await?
    {
        if found.members > best.members {
            (best_at, best) = (moment - distance, found);
        }
        distance += distance / STEP_GROWTH + 1;
    }

    // A member may have been edited after another was deleted, so each is taken from just before its own deletion.
    let mut revisions = vec![moment];
    let (mut from, mut members) = (best_at, best.members);
    while from < moment && revisions.len() <= MOST_MOMENTS {
        let has_as_many = |found: &Presence| found.members >= members;
        let (earlier, _) =
            narrow((from, Sight::Absent), moment, |revision| look(run, target, revision, &has_as_many)).await?;
        revisions.insert(1, earlier);
        match look(run, target, earlier + 1, &is_same_record).await? {
            Sight::Present(found) if found.members > last.members => (from, members) = (earlier + 1, found.members),
            _ => break,
        }
    }
    let missing = best.missing.iter().filter(|id| last.missing.contains(id)).cloned().collect();
    Ok(Moments { revisions, missing })
}

async fn revision(run: &Run<'_>, target: &Target) -> Result<u64> {
    let witness = run.api.observe(|view| undelete::witness(view, target)).await?;
    let target = target.to_string();
    let revision = match run.api.address(&witness).await? {
        Some(address) => run.api.revision(&address).await?,
        None => Ok(None),
    };
    match revision {
        Ok(Some(revision)) => Ok(revision),
        Ok(None) => Err(UndeleteError::NoHistory { target, cause: "its API server keeps none".into() }.into()),
        Err(reply) if reply.status.is_forbidden() => {
            Err(UndeleteError::Forbidden { target, rejection: reply.rejection() }.into())
        }
        Err(reply) => Err(UndeleteError::NoHistory { target, cause: reply.message() }.into()),
    }
}

async fn look(
    run: &Run<'_>,
    target: &Target,
    revision: u64,
    counts: &(dyn Fn(&Presence) -> bool + Sync),
) -> Result<Sight<Presence>> {
    let mut past = run.api.no_reads_at(revision).await?;
    match run.api.answer(&mut past, |view| undelete::presence(view, target)).await {
        Err(error) if matches!(error.cause(), Some(ClientError::HistoryExpired)) => Ok(Sight::Expired),
        found => Ok(found?.filter(counts).map_or(Sight::Absent, Sight::Present)),
    }
}

/// The last revision before `now` at which the target was not absent, or else the first revision.
async fn last_present<P, F: Future<Output = Result<Sight<P>>>>(
    now: u64,
    look: impl Fn(u64) -> F,
) -> Result<(u64, Sight<P>)> {
    let mut absent_at = now;
    let mut distance = 1;
    loop {
        let revision = now.saturating_sub(distance).max(1);
        match look(revision).await? {
            Sight::Absent if revision == 1 => return Ok((revision, Sight::Absent)),
            Sight::Absent => absent_at = revision,
            sight => return narrow((revision, sight), absent_at, look).await,
        }
        distance += distance / STEP_GROWTH + 1;
    }
}

/// Moves `found` up to the revision before the target is absent.
async fn narrow<P, F: Future<Output = Result<Sight<P>>>>(
    mut found: (u64, Sight<P>),
    mut absent_at: u64,
    look: impl Fn(u64) -> F,
) -> Result<(u64, Sight<P>)> {
    while found.0 + 1 < absent_at {
        let middle = found.0.midpoint(absent_at);
        match look(middle).await? {
            Sight::Absent => absent_at = middle,
            sight => found = (middle, sight),
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::ops::Range;

    use futures::FutureExt;
    use rstest::rstest;

    use super::*;

    /// Ten minutes at 500 writes a second.
    const NOW: u64 = 1_300_000;
    const OLDEST: u64 = 1_000_000;

    #[rstest]
    #[case::a_moment_ago(OLDEST, vec![1..NOW], Sight::Present(NOW - 1))]
    #[case::two_minutes_ago(OLDEST, vec![1..1_240_000], Sight::Present(1_239_999))]
    #[case::as_history_ends(OLDEST, vec![1..OLDEST + 1], Sight::Present(OLDEST))]
    #[case::after_a_short_life(OLDEST, vec![1_230_000..1_240_000], Sight::Present(1_239_999))]
    #[case::twice(OLDEST, vec![1..1_100_000, 1_280_000..1_290_000], Sight::Present(1_289_999))]
    #[case::too_long_ago(OLDEST, vec![1..OLDEST], Sight::Expired)]
    #[case::never(0, vec![], Sight::Absent)]
    fn the_last_moment_takes_few_requests(
        #[case] oldest: u64,
        #[case] lives: Vec<Range<u64>>,
        #[case] expected: Sight<u64>,
    ) {
        let requests = Cell::new(0);
        let look = |revision: u64| {
            requests.set(requests.get() + 1);
            let exists = lives.iter().any(|life| life.contains(&revision));
            let sight = if exists { Sight::Present(revision) } else { Sight::Absent };
            std::future::ready(Ok(if revision < oldest { Sight::Expired } else { sight }))
        };

        let (_, sight) = last_present(NOW, look).now_or_never().unwrap().unwrap();

        assert_eq!(sight, expected);
        assert!(requests.get() <= 6 * NOW.ilog2(), "{} requests", requests.get());
    }
}
