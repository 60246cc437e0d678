//! Everything that reaches the terminal. Results go to standard output; progress, warnings and errors do not.

mod progress;
mod results;

use std::io::{BufRead, BufReader, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use kube_unwind::{Error, Event, Observer, Plan};
use serde_json::{Value, json};

use self::progress::Progress;
use crate::args::{Format, Global};

/// Raised only when a field changes its meaning. New events and new fields may appear in any version.
const JSON_VERSION: u32 = 1;
const TICK: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Output(Arc<Shared>);

struct Shared {
    format: Format,
    is_dry_run: bool,
    is_full: bool,
    is_confirmed: bool,
    is_asking: AtomicBool,
    had_no_terminal: AtomicBool,
    progress: Mutex<Progress>,
}

impl Output {
    pub fn start(global: &Global) -> Self {
        let is_live = global.output == Format::Text
            && !global.is_dry_run()
            && std::io::stdout().is_terminal()
            && std::io::stderr().is_terminal();
        let output = Self(Arc::new(Shared {
            format: global.output,
            is_dry_run: global.is_dry_run(),
            is_full: global.full,
            is_confirmed: global.yes,
            is_asking: AtomicBool::new(false),
            had_no_terminal: AtomicBool::new(false),
            progress: Mutex::new(Progress::new(is_live && std::env::var("TERM").is_ok_and(|name| name != "dumb"))),
        }));
        let ticking = output.clone();
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(TICK);
                ticking.progress().tick();
            }
        });
        output
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.0.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_json(&self) -> bool {
        self.0.format == Format::Json
    }

    pub fn is_asking(&self) -> bool {
        self.0.is_asking.load(Ordering::Relaxed)
    }

    pub fn print(&self, text: &str) {
        self.progress().print(text);
    }

    pub fn warn(&self, message: &str) {
        self.progress().remark(&format!("warning: {message}"));
    }

    fn json(&self, event: &str, mut fields: Value) {
        (fields["version"], fields["event"]) = (JSON_VERSION.into(), event.into());
        self.print(&fields.to_string());
    }

    pub fn error(&self, error: &Error, kind: &str, code: u8) {
        self.progress().end();
        let message = match error {
            Error::NotConfirmed if self.0.had_no_terminal.load(Ordering::Relaxed) => {
                "there is no terminal to ask on, so nothing was changed; add --yes to go on".to_owned()
            }
            _ => error.to_string(),
        };
        let mut fields = json!({"kind": kind, "exit": code, "message": message});
        match error {
            Error::Refused(refusals) => fields["refusals"] = json!(refusals),
            Error::Stuck { findings, .. } => fields["findings"] = json!(findings),
            _ => {}
        }
        match error {
            _ if self.is_json() => self.json("error", fields),
            Error::Refused(_) => self.progress().remark(&format!("refused: {message}\n\nNothing was changed.")),
            _ => self.progress().remark(&format!("error: {message}")),
        }
    }

    pub fn finish(&self) {
        self.progress().end();
    }

    /// With manifests on standard input, the answer has to come from the terminal itself.
    fn ask(&self, plan: &Plan) -> Option<bool> {
        let reads_manifests = std::env::args().any(|word| word == "-" || word.ends_with("=-") || word == "-f-");
        let mut terminal: Box<dyn BufRead> = match std::io::stdin() {
            _ if !std::io::stderr().is_terminal() => return None,
            stdin if stdin.is_terminal() => Box::new(stdin.lock()),
            _ => Box::new(BufReader::new(std::fs::File::open("/dev/tty").ok().filter(|_| reads_manifests)?)),
        };
        let mut progress = self.progress();
        if self.is_json() || !std::io::stdout().is_terminal() {
            progress.remark(&plan.to_text(self.0.is_full));
        }
        progress.clear();
        self.0.is_asking.store(true, Ordering::Relaxed);
        let mut answer = String::new();
        let read = write!(std::io::stderr(), "Go on? [y/N] ").and_then(|()| terminal.read_line(&mut answer));
        self.0.is_asking.store(false, Ordering::Relaxed);
        progress.restart_clock();
        Some(read.is_ok() && matches!(&*answer.trim().to_lowercase(), "y" | "yes"))
    }
}

impl Observer for Output {
    fn event(&self, event: &Event) {
        match event {
            _ if self.is_json() => {
                let fields = json!(event);
                let name = fields["event"].as_str().unwrap_or_default().to_owned();
                self.json(&name, fields);
            }
            Event::Plan { plan, .. } if self.0.format == Format::Mermaid => self.print(&plan.to_mermaid()),
            Event::Plan { plan, .. } => {
                self.print(&plan.to_text(self.0.is_full));
                self.progress().expect(plan.deletions().count());
            }
            Event::Warning { message, .. } => self.warn(message),
            _ => self.progress().follow(event, self.0.is_dry_run),
        }
    }

    fn confirm(&self, plan: &Plan) -> bool {
        self.0.is_confirmed
            || self.ask(plan).unwrap_or_else(|| {
                self.0.had_no_terminal.store(true, Ordering::Relaxed);
                false
            })
    }
}
