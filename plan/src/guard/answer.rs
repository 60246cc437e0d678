//! The answer to one DELETE.

use std::collections::BTreeSet;
use std::time::Duration;

use super::needs::Blockers;
use crate::installers::{self, HelmIntent};
use crate::k8s::kinds::CRD;
use crate::k8s::object::Object;
use crate::k8s::propagation::Propagation;
use crate::model::marks::Holder;
use crate::model::promise::{Promise, Requester};

/// client-go repeats a 429 ten times, and each occupies one of the deleter's workers.
const LONGEST_STALL: i64 = 120;
const LONGEST_PAUSE: i64 = 30;
/// A client comes back this much later than it was told to, at most.
const LATENESS: i64 = 2;

#[derive(Clone, Copy, Debug)]
pub struct Patience {
    /// A promise lapses after so long in which no blocker is terminating.
    pub lapse_after: Duration,
    pub longest_wait: Duration,
    /// No deletion passes while it has a blocker.
    pub is_strict: bool,
}

impl Patience {
    pub(super) fn is_over(&self, promise: &Promise, now: i64) -> bool {
        now.abs_diff(promise.made) >= self.longest_wait.as_secs()
    }
}

/// A DELETE, as admission sees it.
pub struct Attempt {
    pub object: Object,
    pub requester: Requester,
    pub propagation: Option<Propagation>,
    pub is_dry_run: bool,
    /// It has a grace period of zero, as `kubectl delete --force` and unwind send.
    pub is_forced: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Allow,
    /// The answer holds only once the promise is stored.
    PutOff(Delay, Box<Promise>),
}

/// What the requester is told.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delay {
    /// 404. Helm deletes custom resources last, and goes on to them only after a success. `--wait` still waits.
    AsIfGone,
    /// 429, after which a client asks again in so many seconds, and its user sees no error.
    Pause(i64),
    /// 409. The deleter goes on, and may come to the blockers.
    Refusal,
}

/// If this is `false`, the answer needs no read.
pub fn may_put_off(attempt: &Attempt, blockers: &Blockers) -> bool {
    // A controller that had to wait for its own blocker would never finish.
    let is_cleaning_up = blockers.controllers.contains(&attempt.requester.username);
    !(blockers.objects.is_empty()
        || attempt.is_dry_run
        || attempt.is_forced
        || attempt.object.terminating
        || is_cleaning_up)
}

/// `promises` are all that are stored. `now` is in Unix seconds.
pub fn answer(
    attempt: &Attempt,
    blockers: &Blockers,
    helm: &HelmIntent,
    promises: &[&Promise],
    patience: &Patience,
    now: i64,
) -> Answer {
    let object = &attempt.object;
    let Some(blocker) = blockers.live().chain(&blockers.objects).next().filter(|_| may_put_off(attempt, blockers))
    else {
        return Answer::Allow;
    };
    let earlier = promises.iter().find(|promise| promise.uid == object.uid);

    // The requester was told to ask again. Only force deletes a CRD, since that destroys what its objects stand for.
    let has_waited = earlier.is_some_and(|earlier| {
        earlier.lapsed.is_some_and(|lapsed| patience.is_over(earlier, lapsed) || !blockers.is_any_terminating())
    });
    if has_waited && *helm != HelmIntent::Drops && !patience.is_strict && !object.is(CRD) {
        return Answer::Allow;
    }

    let open = earlier.filter(|earlier| earlier.lapsed.is_none());
    let made = open.map_or(now, |open| open.made);
    // The objects of one operator are asked for one after the other, and share the time.
    let is_alike =
        |other: &&&Promise| other.lapsed.is_none() && blockers.objects.iter().any(|each| each.id == other.blocker);
    let stalled_for = now - promises.iter().filter(is_alike).map(|other| other.made).fold(made, i64::min);
    let is_deleted_in_the_end =
        !object.is(CRD) || blockers.live().all(|each| installers::are_installed_together(object, each));

    let is_control_plane = attempt.requester.is_control_plane();
    let delay = if *helm == HelmIntent::Drops && is_deleted_in_the_end && !is_control_plane {
        Delay::AsIfGone
    } else if blockers.are_leaving_with(&object.id) && stalled_for < LONGEST_STALL && !is_control_plane {
        Delay::Pause((1 + (now - made) * 2 / 3).clamp(1, LONGEST_PAUSE))
    } else {
        Delay::Refusal
    };

    let promise = Promise {
        object: object.id.clone(),
        uid: object.uid.clone(),
        propagation: attempt.propagation,
        requester: attempt.requester.clone(),
        holders: holders_of(object),
        record: if let HelmIntent::Wants(record) = helm { Some(record.clone()) } else { None },
        blocker: blocker.id.clone(),
        made,
        is_final: delay == Delay::AsIfGone || is_control_plane || open.is_some_and(|open| open.is_final),
        due_back: if let Delay::Pause(seconds) = delay { now + seconds + LATENESS } else { 0 },
        lapsed: None,
    };
    Answer::PutOff(delay, Box::new(promise))
}

pub(super) fn holders_of(object: &Object) -> BTreeSet<String> {
    installers::marking(object).iter().map(Holder::key).collect()
}
