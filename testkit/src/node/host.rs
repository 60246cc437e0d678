//! Files and commands that must not fail.

use std::fs;
use std::path::Path;
use std::process::Command;

/// Runs a command to its end, and returns its standard output.
#[track_caller]
pub(super) fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{command:?} failed:\n{stdout}{}", String::from_utf8_lossy(&output.stderr));
    stdout
}

#[track_caller]
pub(super) fn make_folder(path: &Path) {
    fs::create_dir_all(path).unwrap_or_else(|error| panic!("cannot make {}: {error}", path.display()));
}

/// Writes a file, and makes the folders above it.
#[track_caller]
pub(super) fn write(path: &Path, contents: impl ToString) {
    make_folder(path.parent().expect("a file is in a folder"));
    fs::write(path, contents.to_string()).unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
}

/// Copies a file, and makes the folders above the copy.
#[track_caller]
pub(super) fn copy(from: &Path, to: &Path) {
    make_folder(to.parent().expect("a file is in a folder"));
    fs::copy(from, to).unwrap_or_else(|error| panic!("cannot copy {}: {error}", from.display()));
}
