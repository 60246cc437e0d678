//! The user at the terminal, who confirms the plan and never its growth.

use std::sync::{Arc, Mutex};

use kube_unwind::{Event, Observer, Plan};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::stage::Stage;
use crate::objects::key;
use crate::scenario::Trigger;
use crate::trace::{Kept, Named, Observed, Review, Timed};

/// The events that the oracle judges, as a script would read them from the JSON output.
#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
enum Line {
    Plan {
        plan: Outline,
    },
    Gone {
        object: Object,
        uid: String,
    },
    Kept {
        object: Object,
        uid: String,
        code: String,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Outline {
    steps: Vec<Entry>,
    stays: Vec<Entry>,
    risks: Vec<Entry>,
    not_checked: Vec<IgnoredAny>,
}

#[derive(Deserialize)]
struct Entry {
    object: Object,
    /// A step's action, or the code of anything else.
    #[serde(alias = "action")]
    code: String,
}

#[derive(Deserialize)]
struct Object {
    group: String,
    kind: String,
    #[serde(default)]
    namespace: String,
    name: String,
    uid: Option<String>,
}

impl Object {
    fn named(self) -> Named {
        Named { key: key(&self.group, &self.kind, &self.namespace, &self.name), uid: self.uid }
    }
}

impl Outline {
    fn review(self) -> Review {
        let deletions = self.steps.into_iter().filter(|step| !matches!(step.code.as_str(), "run-hooks" | "let-go"));
        Review {
            deletions: deletions.map(|step| step.object.named()).collect(),
            kept: self.stays.into_iter().map(|kept| Kept { object: kept.object.named(), code: kept.code }).collect(),
            risks: self.risks.into_iter().map(|risk| risk.object.named()).collect(),
            has_gaps: !self.not_checked.is_empty(),
        }
    }
}

pub struct Recorder {
    stage: Arc<Stage>,
    events: Mutex<Vec<Timed<Observed>>>,
}

impl Recorder {
    pub fn new(stage: &Arc<Stage>) -> Self {
        Self { stage: stage.clone(), events: Mutex::default() }
    }

    pub fn into_events(self) -> Vec<Timed<Observed>> {
        self.events.into_inner().expect("a panic ends the scenario")
    }

    pub fn approve(&self) {
        self.record(Observed::Confirmed);
        self.stage.reach(Trigger::AtPrompt);
    }

    fn record(&self, what: Observed) {
        self.events.lock().expect("a panic ends the scenario").push(Timed { moment: self.stage.now(), what });
    }
}

impl Observer for Recorder {
    fn event(&self, event: &Event) {
        let line = serde_json::to_value(event).and_then(Line::deserialize).expect("events have their documented form");
        match line {
            Line::Plan { plan } => self.record(Observed::Shown(plan.review())),
            Line::Gone { object, uid } => self.record(Observed::Gone(Named { uid: Some(uid), ..object.named() })),
            Line::Kept { object, uid, code } => {
                self.record(Observed::Kept(Kept { object: Named { uid: Some(uid), ..object.named() }, code }));
            }
            Line::Other => {}
        }
    }

    fn confirm(&self, _: &Plan) -> bool {
        self.approve();
        true
    }
}

/// Follows the installation, which is not judged.
pub struct Silent;

impl Observer for Silent {
    fn event(&self, _: &Event) {}

    fn confirm(&self, _: &Plan) -> bool {
        false
    }
}
