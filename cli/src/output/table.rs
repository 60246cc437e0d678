//! Text in aligned columns.

use std::fmt;

#[derive(Default)]
pub struct Table {
    columns: Vec<Vec<String>>,
}

impl Table {
    /// Every column must have the same number of cells.
    pub fn add_column(&mut self, heading: &str, cells: impl Iterator<Item = String>) {
        let mut column = vec![heading.to_owned()];
        column.extend(cells);
        self.columns.push(column);
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = vec![String::new(); self.columns.first().map_or(0, Vec::len)];
        for column in &self.columns {
            let width = column.iter().map(|cell| cell.chars().count()).max().unwrap_or(0);
            for (line, cell) in lines.iter_mut().zip(column) {
                line.push_str(&format!("{cell:width$}   "));
            }
        }

        let lines: Vec<&str> = lines.iter().map(|line| line.trim_end()).collect();
        f.write_str(&lines.join("\n"))
    }
}
