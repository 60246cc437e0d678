//! How the guard runs.

use std::net::SocketAddr;
use std::time::Duration;

use kube_unwind_plan::guard::Patience;
use kube_unwind_plan::model::rules::Rules;

/// How the guard runs. The fields mean what the flags of `unwind guard` do.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Guard {
    /// The kinds to guard.
    pub rules: Rules,
    /// Where to serve `/healthz` and `/metrics`.
    pub health_address: Option<SocketAddr>,
    /// Where to serve the webhook. Without it, the guard only protects shared external resources.
    pub listen: Option<SocketAddr>,
    /// Where the API server reaches the webhook. Without it, that is the Service `unwind-guard`.
    pub url: Option<String>,
    /// What the webhook does.
    pub webhook: Webhook,
    /// Reports what it would change about shared external resources, and ends.
    pub dry_run: bool,
}

/// What the guard does about other people's deletions.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Webhook {
    /// A deletion that was put off lapses after so long in which nothing that it waits for is being deleted.
    pub lapse_after: Duration,
    /// It lapses after so long in any case.
    pub longest_wait: Duration,
    /// A second request does not pass either.
    pub strict: bool,
    /// The age public keys of the recycle bin. Without one, there is no bin.
    pub recipients: Vec<String>,
    /// How long the disks of what is in the bin are held.
    pub hold_volumes: Option<Duration>,
}

impl Default for Webhook {
    fn default() -> Self {
        Self {
            lapse_after: Duration::from_secs(30),
            longest_wait: Duration::from_secs(3600),
            strict: false,
            recipients: Vec::new(),
            hold_volumes: None,
        }
    }
}

impl Webhook {
    pub(super) fn patience(&self) -> Patience {
        Patience { lapse_after: self.lapse_after, longest_wait: self.longest_wait, is_strict: self.strict }
    }

    pub(super) fn has_bin(&self) -> bool {
        !self.recipients.is_empty()
    }
}
