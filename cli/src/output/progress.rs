//! Progress: a live summary on a terminal, and a line for each event anywhere else.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use kube_unwind::{Change, Event, ObjectRef, show_duration};

/// Shorter waits are not worth a line.
const NOTABLE_WAIT: Duration = Duration::from_secs(2);
const SHOWN_WAITS: usize = 6;

struct Wait {
    reason: String,
    since: Instant,
    is_told: bool,
}

pub struct Progress {
    is_live: bool,
    bar: Option<ProgressBar>,
    /// Written out at each tick, since a write for each of many thousand lines would slow the run.
    unwritten: String,
    waits: HashMap<ObjectRef, Wait>,
    /// What is being counted, how many are done, and of how many.
    tally: Option<(&'static str, usize, usize)>,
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
        Change::Used => "used as found",
        _ => "updated",
    }
}

impl Progress {
    pub fn new(is_live: bool) -> Self {
        let (unwritten, waits, changes) = Default::default();
        Self { is_live, bar: None, unwritten, waits, tally: None, changes, began: Instant::now() }
    }

    pub fn restart_clock(&mut self) {
        self.began = Instant::now();
    }

    pub fn expect(&mut self, deletions: usize) {
        self.tally = Some(("gone", 0, deletions));
    }

    pub fn follow(&mut self, event: &Event, is_dry_run: bool) {
        let (object, line) = match event {
            Event::Applying { objects, .. } => return self.tally = Some(("applied", 0, *objects)),
            Event::Waiting { object, reason, .. } => {
                let wait = self.waits.entry(object.clone()).or_insert(Wait {
                    reason: String::new(),
                    since: Instant::now(),
                    is_told: false,
                });
                wait.is_told &= wait.reason == *reason;
                return wait.reason.clone_from(reason);
            }
            Event::Applied { object, change, .. } => {
                *self.changes.entry(verb(*change)).or_default() += 1;
                self.count("applied");
                (
                    object,
                    (!self.is_live)
                        .then(|| format!("{object} {}{}", verb(*change), if is_dry_run { " (dry run)" } else { "" })),
                )
            }
            Event::Gone { object, .. } => {
                self.count("gone");
                (object, (!self.is_live).then(|| format!("{object} gone")))
            }
            Event::Suspended { object, .. } => (object, Some(format!("{object} stopped"))),
            Event::LetGo { object, .. } => (object, (!self.is_live).then(|| format!("{object} let go"))),
            Event::HookRan { object, .. } => (object, Some(format!("hook {object} ran"))),
            Event::Guarded { object, message, .. } => (object, Some(format!("{object}: {message}"))),
            Event::Ready { object, .. } | Event::Proceeding { object, .. } => (object, None),
            _ => return,
        };
        self.waits.remove(object);
        line.iter().for_each(|line| self.print(line));
    }

    fn count(&mut self, what: &'static str) {
        let (done, total) =
            self.tally.filter(|(counted, ..)| *counted == what).map_or((0, 0), |(_, done, total)| (done, total));
        self.tally = Some((what, done + 1, total.max(done + 1)));
    }

    pub fn print(&mut self, text: &str) {
        self.unwritten.push_str(text);
        self.unwritten.push('\n');
    }

    /// Writes to standard error.
    pub fn remark(&mut self, text: &str) {
        self.clear();
        _ = writeln!(std::io::stderr(), "{text}");
    }

    /// Takes the live summary off the screen, and writes out what is due. A closed pipe must not stop a teardown.
    pub fn clear(&mut self) {
        self.bar.take().iter().for_each(ProgressBar::finish_and_clear);
        let mut stdout = std::io::stdout();
        _ = stdout.write_all(std::mem::take(&mut self.unwritten).as_bytes()).and_then(|()| stdout.flush());
    }

    pub fn end(&mut self) {
        self.tally = None;
        self.waits.clear();
        self.clear();
    }

    pub fn tick(&mut self) {
        if !self.unwritten.is_empty() {
            self.clear();
        }
        if self.is_live { self.draw() } else { self.tell_waits() }
    }

    fn tell_waits(&mut self) {
        let due = self.waits.iter_mut().filter(|(_, wait)| !wait.is_told && wait.since.elapsed() > NOTABLE_WAIT);
        let mut lines = Vec::new();
        for (object, wait) in due {
            wait.is_told = true;
            lines.push(format!("{object} waits: {}", wait.reason));
        }
        lines.sort();
        lines.iter().for_each(|line| self.remark(line));
    }

    fn draw(&mut self) {
        if self.tally.is_none() && self.waits.is_empty() {
            return;
        }
        let elapsed = |since: Instant| show_duration(Duration::from_secs(since.elapsed().as_secs()));
        let tally = self.tally.map(|(what, done, total)| format!("{done} of {total} {what}, ")).unwrap_or_default();
        let mut waits: Vec<_> = self.waits.iter().collect();
        waits.sort_by_key(|(object, wait)| (wait.since, *object));
        let mut lines = vec![format!("{tally}{}", elapsed(self.began))];
        lines.extend(
            waits
                .iter()
                .take(SHOWN_WAITS)
                .map(|(object, wait)| format!("  {object} waits ({}): {}", elapsed(wait.since), wait.reason)),
        );
        lines.extend((waits.len() > SHOWN_WAITS).then(|| format!("  and {} more", waits.len() - SHOWN_WAITS)));
        let bar =
            self.bar.get_or_insert_with(|| ProgressBar::new_spinner().with_style(ProgressStyle::default_spinner()));
        bar.set_message(lines.join("\n"));
        bar.tick();
    }
}
