//! The `unwind_teardown` resource.

use std::sync::{Mutex, PoisonError};

use kube_unwind::{Cluster, Delete, Error, Event, Observer, Plan, parse_duration, read_rules};

use crate::protocol::Diagnostic;
use crate::values::Attributes;

const APPLY_FIRST: &str = "The flags above are this resource's attributes, where it has them: include and keep. \
    A destroy uses the values in the state, so apply such a change before you destroy again.";

pub struct Teardown {
    delete: Delete,
    pub namespace: String,
    forgets: bool,
    cluster_id: Option<String>,
    server: Option<String>,
}

impl Teardown {
    /// Values that are not known yet are left out, and checked once they are.
    pub fn of(state: &Attributes) -> Result<Self, String> {
        let mut delete = Delete::new(state.texts("targets"));
        let within = |name: &'static str| move |problem: String| format!("{name}: {problem}");
        let words =
            |name| state.texts(name).iter().flat_map(|list| list.split(',')).map(str::to_owned).collect::<Vec<_>>();
        delete.include =
            words("include").iter().map(|word| word.parse()).collect::<Result<_, _>>().map_err(within("include"))?;
        delete.keep =
            words("keep").iter().map(|word| word.parse()).collect::<Result<_, _>>().map_err(within("keep"))?;
        delete.timeout = state
            .text("timeout")
            .map_or(Ok(delete.timeout), |text| parse_duration(&text))
            .map_err(within("timeout"))?;
        delete.rules = read_rules(state.texts("rules")).map_err(|error| format!("rules: {error}"))?;
        if !delete.targets.is_empty() || !state.has_unknown("targets") {
            delete.validate().map_err(|error| format!("targets: {error}"))?;
        }
        let forgets = match state.text("on_unreachable").as_deref() {
            None | Some("fail") => false,
            Some("forget") => true,
            Some(_) => return Err("on_unreachable: expected \"fail\" or \"forget\"".into()),
        };
        let namespace = state.text("namespace").unwrap_or("default".into());
        Ok(Self { delete, namespace, forgets, cluster_id: state.text("cluster_id"), server: state.text("server") })
    }

    async fn check_identity(&self, cluster: &Cluster) -> Result<(), Error> {
        let (id, server) = (cluster.identity().await?, cluster.server());
        let is_same =
            if self.cluster_id.is_some() { id == self.cluster_id } else { self.server.as_ref() == Some(&server) };
        if is_same {
            return Ok(());
        }
        let shown = |id: &Option<String>| id.as_ref().map_or("unreadable".into(), |id| id.escape_default().to_string());
        Err(Error::Failed(format!(
            "This resource was created against another cluster, so nothing was changed.\n  then: {}, kube-system UID {}\n  now:  {server}, kube-system UID {}\n\
             Point the provider at that cluster. If it is gone, remove this resource from the state.",
            self.server.as_deref().unwrap_or_default().escape_default(),
            shown(&self.cluster_id),
            shown(&id),
        )))
    }

    /// A target that is gone already is done, but it may also be misspelt, so that is worth a warning.
    async fn run(&self, cluster: &Cluster, dry_run: bool, notes: &Notes) -> Result<(), Error> {
        let mut delete = self.delete.clone();
        delete.dry_run = dry_run;
        match cluster.delete(&delete, notes).await {
            Err(Error::NotFound(message)) => {
                notes.add(Diagnostic::warning("A target does not exist", message));
                delete.ignore_not_found = true;
                cluster.delete(&delete, notes).await.map(drop)
            }
            result => result.map(|report| {
                let unproven = report.pending.iter().chain(&report.unverified);
                unproven.for_each(|object| {
                    notes.add(Diagnostic::warning("A deletion was accepted but not awaited", object))
                });
            }),
        }
    }

    pub async fn preview(&self, cluster: &Cluster) -> Vec<Diagnostic> {
        let notes = Notes { shows_plan: true, diagnostics: Mutex::default() };
        let previewed = async {
            self.check_identity(cluster).await?;
            self.run(cluster, true, &notes).await
        };
        match previewed.await {
            Ok(()) => {}
            Err(error @ Error::Refused(_)) => {
                notes.add(Diagnostic::warning("unwind would refuse this teardown", format!("{error}\n\n{APPLY_FIRST}")))
            }
            Err(error) => notes.add(Diagnostic::warning("unwind cannot preview this teardown", error)),
        }
        notes.into_diagnostics()
    }

    /// Tells whether the resource may leave the state.
    pub async fn destroy(&self, cluster: &Cluster) -> (bool, Vec<Diagnostic>) {
        let notes = Notes { shows_plan: false, diagnostics: Mutex::default() };
        let result = match self.check_identity(cluster).await {
            // Only a cluster that is silent from the start counts as gone; one that falls silent halfway may come back.
            Err(error @ Error::Unreachable(_)) if self.forgets => {
                return (
                    true,
                    vec![Diagnostic::warning("The cluster is unreachable, so its teardown is forgotten", error)],
                );
            }
            Err(error @ Error::Unreachable(_)) => Err(Error::Failed(format!(
                "{error}\nIf the cluster is gone for good, apply on_unreachable = \"forget\" and destroy again."
            ))),
            Err(error) => Err(error),
            Ok(()) => self.run(cluster, false, &notes).await,
        };
        match &result {
            Ok(()) => {}
            Err(error @ Error::Refused(_)) => notes.add(Diagnostic::error(
                "unwind refused this teardown, and changed nothing",
                format!("{error}\n\n{APPLY_FIRST}"),
            )),
            Err(error @ Error::Stuck { .. }) => {
                notes.add(Diagnostic::error("The teardown is stuck; destroy again to resume it", error))
            }
            Err(error) => notes.add(Diagnostic::error("The teardown did not finish", error)),
        }
        (result.is_ok(), notes.into_diagnostics())
    }
}

/// Terraform has asked already, so every plan is confirmed.
struct Notes {
    shows_plan: bool,
    diagnostics: Mutex<Vec<Diagnostic>>,
}

impl Notes {
    fn add(&self, diagnostic: Diagnostic) {
        self.diagnostics.lock().unwrap_or_else(PoisonError::into_inner).push(diagnostic);
    }

    fn into_diagnostics(self) -> Vec<Diagnostic> {
        self.diagnostics.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Observer for Notes {
    fn event(&self, event: &Event) {
        match event {
            Event::Plan { plan, .. } if self.shows_plan => {
                self.add(Diagnostic::warning("Destroying this resource runs this teardown", plan.to_text(false)))
            }
            Event::Warning { message, .. } => self.add(Diagnostic::warning("unwind", message)),
            // Terraform shows a provider's standard error with TF_LOG=debug.
            Event::Waiting { object, reason, .. } => eprintln!("{object} waits: {reason}"),
            Event::Gone { object, .. } => eprintln!("{object} gone"),
            _ => {}
        }
    }

    fn confirm(&self, _: &Plan) -> bool {
        true
    }
}
