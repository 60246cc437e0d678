//! Progress: a live summary on a terminal, and a line for each event anywhere else.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::time::{Duration, Instant};

use kube_unwind::{Change, Event, ObjectRef, show_duration};

use super::live::LiveLines;

/// Shorter waits are not worth a line.
const NOTABLE_WAIT: Duration = Duration::from_secs(2);
const SHOWN_WAITS: usize = 6;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// A summary that is redrawn in place.
    Live,
    Lines,
    DryRunLines,
}

struct Wait {
    reason: String,
    since: Instant,
    is_reported: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Activity {
    Applying,
    Deleting,
}

/// How far the current activity has come.
struct Tally {
    activity: Activity,
    done: usize,
    total: usize,
}

pub struct Progress {
    style: Style,
    live: LiveLines,
    /// This is written at each tick, because a write for each of many thousand lines would slow the run.
    unwritten: String,
    waits: HashMap<ObjectRef, Wait>,
    tally: Option<Tally>,
    /// The number of applied objects, by the word for their change.
    pub changes: BTreeMap<&'static str, usize>,
    pub began: Instant,
}

fn verb(change: Change) -> &'static str {
    match change {
        Change::Created => "created",
        Change::Unchanged => "unchanged",
        Change::Adopted => "adopted",
        Change::Joined => "joined",
        Change::Replaced => "replaced",
        Change::Used => "used as it is",
        _ => "updated",
    }
}

fn whole_seconds_since(start: Instant) -> String {
    show_duration(Duration::from_secs(start.elapsed().as_secs()))
}

impl Progress {
    pub fn new(style: Style) -> Self {
        Self {
            style,
            live: LiveLines::new(),
            unwritten: String::new(),
            waits: HashMap::new(),
            tally: None,
            changes: BTreeMap::new(),
            began: Instant::now(),
        }
    }

    pub fn restart_clock(&mut self) {
        self.began = Instant::now();
    }

    pub fn expect_deletions(&mut self, total: usize) {
        self.tally = Some(Tally { activity: Activity::Deleting, done: 0, total });
    }

    pub fn expect_creations(&mut self, total: usize) {
        self.tally = Some(Tally { activity: Activity::Applying, done: 0, total });
    }

    pub fn follow(&mut self, event: &Event) {
        match event {
            Event::Applying { objects, .. } => self.expect_creations(*objects),
            Event::Waiting { object, reason, .. } => self.note_wait(object, reason),
            Event::Applied { object, change, .. } => {
                *self.changes.entry(verb(*change)).or_default() += 1;
                self.count_one(Activity::Applying);

                let suffix = if self.style == Style::DryRunLines { " (dry run)" } else { "" };
                self.report_routine(object, &format!("{object} {}{suffix}", verb(*change)));
            }
            Event::Gone { object, .. } => {
                self.count_one(Activity::Deleting);
                self.report_routine(object, &format!("{object} deleted"));
            }
            Event::Kept { object, reason, .. } => {
                self.report(object, &format!("{object} was not deleted, because {reason}"))
            }
            Event::Skipped { object, reason, .. } => self.report(object, &format!("{object} skipped: {reason}")),
            Event::LetGo { object, .. } => self.report_routine(object, &format!("{object} kept")),
            Event::Suspended { object, .. } => self.report(object, &format!("{object} suspended")),
            Event::HookRan { object, .. } => self.report(object, &format!("hook {object} ran")),
            Event::Guarded { object, message, .. } => self.report(object, &format!("{object}: {message}")),
            Event::Ready { object, .. } | Event::Proceeding { object, .. } => {
                self.waits.remove(object);
            }
            _ => {}
        }
    }

    fn note_wait(&mut self, object: &ObjectRef, reason: &str) {
        let Some(wait) = self.waits.get_mut(object) else {
            let wait = Wait { reason: reason.to_owned(), since: Instant::now(), is_reported: false };
            self.waits.insert(object.clone(), wait);
            return;
        };

        if wait.reason != reason {
            wait.reason = reason.to_owned();
            wait.is_reported = false;
        }
    }

    /// Ends the object's wait, and prints a line.
    fn report(&mut self, object: &ObjectRef, line: &str) {
        self.waits.remove(object);
        self.print(line);
    }

    /// Ends the object's wait, and prints a line unless the live summary stands in for it.
    fn report_routine(&mut self, object: &ObjectRef, line: &str) {
        self.waits.remove(object);
        if self.style != Style::Live {
            self.print(line);
        }
    }

    fn count_one(&mut self, activity: Activity) {
        match &mut self.tally {
            Some(tally) if tally.activity == activity => {
                tally.done += 1;
                tally.total = tally.total.max(tally.done);
            }
            _ => self.tally = Some(Tally { activity, done: 1, total: 1 }),
        }
    }

    pub fn print(&mut self, text: &str) {
        self.unwritten.push_str(text);
        self.unwritten.push('\n');
    }

    pub fn print_to_stderr(&mut self, text: &str) {
        self.flush();
        let _ = writeln!(std::io::stderr(), "{text}");
    }

    /// Removes the live summary from the screen, and writes the buffered lines.
    pub fn flush(&mut self) {
        // A closed pipe must not end a teardown, so errors are ignored.
        let _ = self.live.clear();
        let mut stdout = std::io::stdout();
        let _ = stdout.write_all(self.unwritten.as_bytes());
        let _ = stdout.flush();
        self.unwritten.clear();
    }

    pub fn end(&mut self) {
        self.tally = None;
        self.waits.clear();
        self.flush();
    }

    pub fn tick(&mut self) {
        if !self.unwritten.is_empty() {
            self.flush();
        }

        if self.style == Style::Live {
            self.draw();
        } else {
            self.report_long_waits();
        }
    }

    fn report_long_waits(&mut self) {
        let mut lines = Vec::new();
        for (object, wait) in &mut self.waits {
            if !wait.is_reported && wait.since.elapsed() > NOTABLE_WAIT {
                wait.is_reported = true;
                lines.push(format!("{object} waits: {}", wait.reason));
            }
        }

        lines.sort();
        for line in lines {
            self.print_to_stderr(&line);
        }
    }

    fn draw(&mut self) {
        if self.tally.is_none() && self.waits.is_empty() {
            return;
        }

        let summary = self.summary();
        // A terminal that has closed must not end a teardown.
        let _ = self.live.draw(&summary);
    }

    fn summary(&self) -> String {
        let mut summary = match self.tally {
            Some(Tally { activity: Activity::Applying, done, total }) => format!("{done} of {total} applied, "),
            Some(Tally { activity: Activity::Deleting, done, total }) => format!("{done} of {total} deleted, "),
            None => String::new(),
        };
        summary += &whole_seconds_since(self.began);

        let mut waits: Vec<_> = self.waits.iter().collect();
        waits.sort_by_key(|(object, wait)| (wait.since, *object));
        for (object, wait) in waits.iter().take(SHOWN_WAITS) {
            summary += &format!("\n  {object} waits ({}): {}", whole_seconds_since(wait.since), wait.reason);
        }
        if waits.len() > SHOWN_WAITS {
            summary += &format!("\n  and {} more", waits.len() - SHOWN_WAITS);
        }
        summary
    }
}
