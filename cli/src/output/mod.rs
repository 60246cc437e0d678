//! Everything that reaches the terminal. Results go to standard output. Progress, warnings and errors do not.

mod live;
mod progress;
mod prompt;
mod results;
mod table;
mod wrap;

use std::io::IsTerminal;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use console::Term;
use jiff::Timestamp;
use kube_unwind::{ErrorKind, Event, ObjectRef, Observer, Plan, RestorePlan};
use serde_json::{Value, json};
use terminal_size::{Width, terminal_size};

use self::progress::{Progress, Style};
use self::prompt::{Question, Terminal};
use crate::args::{Format, Global};
use crate::exit::{Error, Exit};

/// Raised only when a field changes its meaning. New events and new fields may appear in any version.
const JSON_VERSION: u32 = 1;
const TICK: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Output(Arc<State>);

struct State {
    format: Format,
    is_dry_run: bool,
    shows_full_plan: bool,
    assumes_yes: bool,
    is_asking: AtomicBool,
    had_no_terminal: AtomicBool,
    progress: Mutex<Progress>,
    context: OnceLock<String>,
    /// Says which settings are not from the command line.
    settings: OnceLock<Vec<String>>,
}

fn progress_style(global: &Global) -> Style {
    if global.is_dry_run() {
        return Style::DryRunLines;
    }

    let is_terminal = std::io::stdout().is_terminal() && std::io::stderr().is_terminal();
    let can_redraw = is_terminal && std::env::var("TERM").is_ok_and(|name| name != "dumb");
    // Log lines and a summary that is redrawn would overwrite each other.
    let is_logging = global.verbose > 0;
    if global.output == Format::Text && can_redraw && !is_logging { Style::Live } else { Style::Lines }
}

impl Output {
    pub fn start(global: &Global) -> Self {
        let output = Self(Arc::new(State {
            format: global.output,
            is_dry_run: global.is_dry_run(),
            shows_full_plan: global.full,
            assumes_yes: global.yes,
            is_asking: AtomicBool::new(false),
            had_no_terminal: AtomicBool::new(false),
            context: OnceLock::new(),
            settings: OnceLock::new(),
            progress: Mutex::new(Progress::new(progress_style(global))),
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

    fn print_to_stderr(&self, text: &str) {
        self.progress()
            .print_to_stderr(&coloured(&wrap::for_stream(text, &Term::stderr()), console::Style::new().for_stderr()));
    }

    fn print_prose(&self, text: &str) {
        self.print(&wrap::for_stream(text, &Term::stdout()));
    }

    pub fn warn(&self, message: &str) {
        self.print_to_stderr(&format!("warning: {message}"));
    }

    /// A warning that is an event in JSON.
    pub fn note(&self, code: &str, message: &str) {
        if self.is_json() {
            self.print_event("warning", json!({"code": code, "message": message}))
        } else {
            self.warn(message)
        }
    }

    pub fn set_context(&self, context: &str) {
        self.0.context.get_or_init(|| context.to_owned());
    }

    pub fn settings(&self, lines: Vec<String>) {
        if self.is_json() && !lines.is_empty() {
            self.print_event("settings", json!({"message": lines.join("\n")}));
        } else {
            lines.iter().for_each(|line| self.print_to_stderr(line));
        }
        self.0.settings.get_or_init(|| lines);
    }

    /// Whoever reads it in a pull request has not seen the standard error.
    fn print_markdown(&self, text: &str) {
        self.print(text);
        for line in self.0.settings.get().into_iter().flatten() {
            self.print(&format!("\n    {line}"));
        }
    }

    fn print_event(&self, name: &str, mut fields: Value) {
        fields["event"] = name.into();
        self.print_json(fields);
    }

    fn print_json(&self, mut event: Value) {
        event["version"] = JSON_VERSION.into();
        if let Some(context) = self.0.context.get().filter(|_| event["context"].is_null()) {
            event["context"] = context.as_str().into();
        }
        event["time"] = format!("{:.3}", Timestamp::now()).into();
        // The library's reference to an object has no place for a UID.
        if let Some(uid) = event.get("uid").cloned() {
            event["object"]["uid"] = uid;
        }
        self.print(&event.to_string());
    }

    pub fn error(&self, error: &Error) {
        self.progress().end();

        let could_not_ask = error.kind() == ErrorKind::NotConfirmed && self.0.had_no_terminal.load(Ordering::Relaxed);
        let message = if could_not_ask {
            "there is no terminal to ask for confirmation, so nothing was changed. To continue, add --yes".to_owned()
        } else {
            error.to_string()
        };

        if self.is_json() {
            self.print_event("error", error_fields(error, &message));
        } else if error.kind() == ErrorKind::Refused {
            self.print_to_stderr(&format!("refused: {message}\n\nNothing was changed."));
        } else {
            self.print_to_stderr(&format!("error: {message}"));
        }
    }

    pub fn finish(&self) {
        self.progress().end();
    }

    fn plan_text(&self, plan: &Plan) -> String {
        plan.to_text_within(self.0.shows_full_plan, columns())
    }

    fn restore_text(&self, plan: &RestorePlan) -> String {
        plan.to_text_within(self.0.shows_full_plan, columns())
    }

    /// `text` is the plan, which is shown again if it has not reached the terminal.
    fn ask_about(&self, question: Question, text: impl FnOnce() -> String) -> bool {
        if self.0.assumes_yes {
            return true;
        }
        let Some(terminal) = Terminal::open() else {
            self.0.had_no_terminal.store(true, Ordering::Relaxed);
            return false;
        };

        let has_seen_plan = !self.is_json() && std::io::stdout().is_terminal();
        self.ask(terminal, question, if has_seen_plan { None } else { Some(text()) })
    }

    fn ask(&self, mut terminal: Terminal, question: Question, preamble: Option<String>) -> bool {
        // Holding the lock keeps other output away from the question.
        let mut progress = self.progress();

        if let Some(preamble) = preamble {
            progress.print_to_stderr(&preamble);
        }
        progress.flush();

        self.0.is_asking.store(true, Ordering::Relaxed);
        let is_confirmed = terminal.confirm(question);
        self.0.is_asking.store(false, Ordering::Relaxed);

        progress.restart_clock();
        is_confirmed
    }
}

/// `plain` is for the stream, and adds no colour unless that is a terminal that wants it.
fn coloured(text: &str, plain: console::Style) -> String {
    let (red, yellow) = (plain.clone().red().bold(), plain.yellow());
    let styles = [
        ("error:", &red),
        ("refused:", &red),
        ("warning:", &yellow),
        (Plan::DESTROYED, &red),
        (Plan::MAY_BE_DESTROYED, &yellow),
    ];
    let colour_line = |line: &str| {
        let styled = styles
            .iter()
            .find_map(|(start, style)| Some(format!("{}{}", style.apply_to(start), line.strip_prefix(start)?)));
        styled.unwrap_or_else(|| line.to_owned())
    };
    text.split('\n').map(colour_line).collect::<Vec<_>>().join("\n")
}

/// A plan limits its own width, so any large number serves where there is no terminal.
fn columns() -> usize {
    terminal_size().map_or(usize::MAX, |(Width(columns), _)| columns.into())
}

fn error_fields(error: &Error, message: &str) -> Value {
    let exit = Exit::of(error);
    let mut fields = json!({"kind": exit.kind(), "exit": exit.code(), "message": message});
    match error {
        Error::Library(error) if error.kind() == ErrorKind::Refused => fields["refusals"] = json!(error.refusals()),
        Error::Library(error) if error.kind() == ErrorKind::Stuck => fields["findings"] = json!(error.findings()),
        _ => {}
    }
    fields
}

impl Observer for Output {
    fn event(&self, event: &Event) {
        if self.is_json() {
            self.print_json(json!(event));
            return;
        }

        match event {
            Event::Plan { plan, .. } if self.0.format == Format::Mermaid => self.print(&plan.to_mermaid()),
            Event::Plan { plan, .. } if self.0.format == Format::Markdown => {
                self.print_markdown(&plan.to_markdown(self.0.shows_full_plan));
            }
            Event::Plan { plan, .. } => {
                self.print(&coloured(&self.plan_text(plan), console::Style::new()));
                self.progress().expect_deletions(plan.deletions().count());
            }
            Event::RestorePlan { plan, .. } => {
                self.print(&self.restore_text(plan));
                self.progress().expect_creations(plan.creations().count());
            }
            Event::BackedUp { path, .. } => self.print(&format!("The backup is saved in {path:?}.")),
            Event::Warning { message, .. } => self.warn(message),
            _ => self.progress().follow(event),
        }
    }

    fn confirm(&self, plan: &Plan) -> bool {
        let summary = plan.summary();
        let question =
            plan.emptied_context().map_or(Question::Continue(&summary), |context| Question::EmptyCluster { context });
        self.ask_about(question, || self.plan_text(plan))
    }

    /// `--yes` is no answer to this.
    fn confirm_data_loss(&self, plan: &Plan) -> bool {
        !self.0.assumes_yes
            && Terminal::open().is_some()
            && self.ask_about(Question::DestroyData(&plan.summary()), || self.plan_text(plan))
    }

    fn confirm_restore(&self, plan: &RestorePlan) -> bool {
        let summary = format!("Restore in {}", self.0.context.get().map_or("", String::as_str).escape_debug());
        self.ask_about(Question::Continue(&summary), || self.restore_text(plan))
    }

    /// `--yes` answers for the first plan only.
    fn confirm_growth(&self, plan: &Plan, newcomers: &[ObjectRef]) -> bool {
        if self.0.assumes_yes {
            return false;
        }
        let Some(terminal) = Terminal::open() else { return false };

        let mut preamble = self.plan_text(plan);
        preamble += "\n\nThe cluster has changed. These objects were not in the plan that you confirmed:";
        for object in newcomers {
            preamble += &format!("\n    {object}");
        }
        self.ask(terminal, Question::Continue(&plan.summary()), Some(preamble))
    }
}
