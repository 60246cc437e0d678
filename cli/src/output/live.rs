//! A few lines at the bottom of the terminal that are drawn again and again.

use std::io;

use console::{Term, truncate_str};

use super::wrap;

const SPINNER: [char; 4] = ['|', '/', '-', '\\'];

/// The cursor always rests at the start of an empty line below the text. The `^C` that a terminal echoes then fits on
/// that line. After a full line it would start a new one, and the first line of the text would never be erased.
pub struct LiveLines {
    terminal: Term,
    drawn: usize,
    frame: usize,
}

impl LiveLines {
    pub fn new() -> Self {
        Self { terminal: Term::buffered_stderr(), drawn: 0, frame: 0 }
    }

    pub fn draw(&mut self, text: &str) -> io::Result<()> {
        let (rows, columns) = self.terminal.size();
        let width = usize::from(columns).saturating_sub(1);
        self.frame = (self.frame + 1) % SPINNER.len();
        let text = wrap::to_width(&format!("{} {text}", SPINNER[self.frame]), width);

        self.erase()?;
        // A line that has scrolled off the screen could not be erased.
        for line in text.lines().take(usize::from(rows).saturating_sub(1)) {
            self.terminal.write_line(&truncate_str(line, width, "…"))?;
            self.drawn += 1;
        }
        self.terminal.flush()
    }

    pub fn clear(&mut self) -> io::Result<()> {
        self.erase()?;
        self.terminal.flush()
    }

    fn erase(&mut self) -> io::Result<()> {
        if self.drawn == 0 {
            return Ok(());
        }
        self.terminal.clear_line()?;
        self.terminal.clear_last_lines(std::mem::take(&mut self.drawn))
    }
}
