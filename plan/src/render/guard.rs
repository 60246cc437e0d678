//! What the guard tells a deleter, and writes into Events.

use crate::guard::{Blockers, Delay, Patience};
use crate::k8s::kinds::CRD;
use crate::model::promise::Promise;
use crate::util::duration;
use crate::util::text::{join_truncated, printable};

pub fn put_off(promise: &Promise, delay: Delay, blockers: &Blockers, patience: &Patience) -> String {
    let names = join_truncated(
        blockers.live().chain(blockers.objects.iter().filter(|each| each.terminating)).map(|each| &each.id),
        3,
    );
    let lapse = duration::show(patience.lapse_after);
    let next = match delay {
        Delay::AsIfGone | Delay::Pause(_) => "It is deleted once that is gone".to_owned(),
        Delay::Refusal if blockers.are_leaving_with(&promise.object) => "It is deleted once that is gone".to_owned(),
        Delay::Refusal if promise.object.is(CRD) || patience.is_strict => {
            format!("It is deleted if you delete that within {lapse}")
        }
        Delay::Refusal => {
            format!("It is deleted if you delete that within {lapse}, or if you ask again after that time")
        }
    };
    format!(
        "{} is still needed in order to finalize {names}. {next}. To delete it now, use kubectl delete --force",
        promise.object
    )
}

pub fn waiting(promise: &Promise) -> String {
    format!(
        "the guard has put off its deletion by {}, until {} is gone",
        printable(&promise.requester.username),
        promise.blocker
    )
}
