//! Making single objects, and checking what became of them.
//!
//! A name does not show that an object survived, because a controller may have made it again. So the lab remembers the
//! UID of each object that it creates, applies or waits for.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Lab;
use crate::api::{is_terminating, label, path_of, uid_of};
use crate::wait::{PATIENCE, until, wait_until};

const RETRY_INTERVAL: Duration = Duration::from_millis(100);

impl Lab {
    /// Creates objects as somebody other than unwind would, and returns the last.
    #[track_caller]
    pub fn create(&self, objects: &[Value]) -> Value {
        let mut last = Value::Null;
        for object in objects {
            last = self.create_one(object);
        }
        last
    }

    /// It tries again, because a new CRD or namespace takes a moment to become usable.
    #[track_caller]
    pub fn create_one(&self, object: &Value) -> Value {
        let began = Instant::now();
        loop {
            match self.api.apply(object) {
                Ok(live) => {
                    self.known_uids.lock().unwrap().insert(path_of(object), uid_of(&live).to_owned());
                    return live;
                }
                Err(status) => assert!(began.elapsed() < PATIENCE / 4, "cannot create {}: {status}", label(object)),
            }
            std::thread::sleep(RETRY_INTERVAL);
        }
    }

    /// Waits until the object exists, and returns it.
    #[track_caller]
    pub fn live(&self, object: &Value) -> Value {
        let live = until(&format!("{} exists", label(object)), || self.api.get(object));
        self.remember_first_uid(&live);
        live
    }

    /// Waits until the objects exist, so that [`Lab::assert_intact`] knows their UIDs.
    #[track_caller]
    pub fn await_all(&self, objects: &[Value]) {
        for object in objects {
            self.live(object);
        }
    }

    /// A later UID does not replace the first, or looking at an object would hide that it was made again.
    pub(super) fn remember_first_uid(&self, live: &Value) {
        self.known_uids.lock().unwrap().entry(path_of(live)).or_insert_with(|| uid_of(live).to_owned());
    }

    #[track_caller]
    pub fn await_terminating(&self, object: &Value) {
        wait_until(&format!("{} is terminating", label(object)), || {
            self.api.get(object).is_some_and(|live| is_terminating(&live))
        });
    }

    #[track_caller]
    pub fn await_gone(&self, object: &Value) {
        wait_until(&format!("{} is gone", label(object)), || self.api.is_absent(object));
    }

    pub fn clear_finalizers(&self, object: &Value) {
        self.api.patch(object, json!({"metadata": {"finalizers": null}}));
    }

    /// Asserts that the objects do not exist. After this their names may be used for new objects.
    #[track_caller]
    pub fn assert_gone(&self, objects: &[Value]) {
        let left: Vec<_> = objects.iter().filter(|object| !self.api.is_absent(object)).map(label).collect();
        assert!(left.is_empty(), "left behind: {left:?}");

        for object in objects {
            self.known_uids.lock().unwrap().remove(&path_of(object));
        }
    }

    /// Asserts that the objects exist, are not terminating, and have the UIDs with which the lab first saw them.
    #[track_caller]
    pub fn assert_intact(&self, objects: &[Value]) {
        let problems: Vec<_> = objects.iter().filter_map(|object| self.why_not_intact(object)).collect();
        assert!(problems.is_empty(), "not intact: {problems:#?}");
    }

    fn why_not_intact(&self, object: &Value) -> Option<String> {
        let name = label(object);
        let Some(live) = self.api.get(object) else {
            return Some(format!("{name} was deleted"));
        };
        if is_terminating(&live) {
            return Some(format!("{name} is terminating"));
        }

        match self.known_uids.lock().unwrap().get(&path_of(object)) {
            Some(uid) if uid == uid_of(&live) => None,
            Some(_) => Some(format!("{name} was deleted and made again")),
            None => Some(format!("the UID of {name} is not known; call Lab::live before the command under test")),
        }
    }
}
