//! The API server's log of writes.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;

#[derive(Clone)]
pub struct AuditLog {
    path: PathBuf,
    /// What comes before this offset belongs to earlier tests.
    start: u64,
}

impl AuditLog {
    pub fn from_now_on(path: PathBuf) -> Self {
        let whole = Self { path, start: 0 };
        Self { start: whole.end(), ..whole }
    }

    /// It grows with every write, so it shows whether there was one at the cost of no request.
    pub fn end(&self) -> u64 {
        fs::metadata(&self.path).expect("there is an audit log").len()
    }

    pub fn read(&self) -> String {
        let mut file = File::open(&self.path).expect("there is an audit log");
        file.seek(SeekFrom::Start(self.start)).expect("the audit log is a file");

        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).expect("the audit log can be read");
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
