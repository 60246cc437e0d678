//! The user at the terminal, who confirms the plan and never its growth.

use std::sync::{Arc, Mutex};

use kube_unwind::{Event, ObjectRef, Observer, Plan};
use serde::Deserialize;

use super::stage::Stage;
use crate::objects::key;
use crate::scenario::Trigger;
use crate::server::Key;
use crate::trace::{Observed, Timed};

/// The events that the oracle judges, as a script would read them from the JSON output.
#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
enum Line {
    Gone {
        object: ObjectRef,
        uid: Option<String>,
    },
    Kept {
        object: ObjectRef,
    },
    #[serde(other)]
    Other,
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

    fn record(&self, what: Observed) {
        self.events.lock().expect("a panic ends the scenario").push(Timed { moment: self.stage.now(), what });
    }
}

impl Observer for Recorder {
    fn event(&self, event: &Event) {
        let line = serde_json::to_value(event).and_then(Line::deserialize).expect("events have their documented form");
        match line {
            Line::Gone { object, uid } => self.record(Observed::Gone { key: key_of(&object), uid }),
            Line::Kept { object } => self.record(Observed::Kept(key_of(&object))),
            Line::Other => {}
        }
    }

    fn confirm(&self, plan: &Plan) -> bool {
        self.record(Observed::Confirmed(plan.deletions().map(key_of).collect()));
        self.stage.reach(Trigger::AtPrompt);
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

fn key_of(object: &ObjectRef) -> Key {
    key(&object.kind.group, &object.kind.kind, object.ns(), &object.name)
}
