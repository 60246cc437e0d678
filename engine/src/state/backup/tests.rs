//! The archive gives back exactly what it was given, or nothing.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use kube_unwind_plan::model::backup::{BackupHeader, IndexEntry};
use kube_unwind_plan::store::backup as format;
use rstest::rstest;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::archive::{ArchiveWriter, HEADER, INDEX};
use super::keys::{self, Keys};
use super::{ArchiveProblem, folder, read};
use crate::public::backup::{Backup, BackupKey, BackupPlace};

const AWKWARD: [&str; 34] = [
    "",
    " ",
    "yes",
    "No",
    "on",
    "~",
    "null",
    "0777",
    "0x1f",
    "1_000",
    "1e3",
    "12:30",
    "2026-01-01",
    "<<",
    "=",
    "a: b",
    "# c",
    "- d",
    "'",
    "\"",
    "\\",
    "\n",
    "\r\n",
    "\t",
    "---",
    "\n---\n",
    "%YAML",
    "\0",
    "\u{7f}",
    "\u{85}",
    "\u{2028}",
    "\u{feff}",
    "\u{ffff}",
    "é😀",
];

struct Shelf {
    folder: TempDir,
    keys: Keys,
}

impl Shelf {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let mut backup = Backup::new(BackupPlace::Folder(folder.path().into()));
        backup.key = Some(BackupKey::MadeOnFirstUse(folder.path().join("key")));
        Self { keys: Keys::for_writing(&backup).unwrap(), folder }
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("backup.age")
    }

    fn begin(&self) -> ArchiveWriter {
        let cluster = json!({"uid": "u", "server": "s", "context": "c"});
        let header = json!({
            "kind": "unwind.dev/Backup", "format": 1, "cluster": cluster, "title": "t", "time": "now", "teardown": "d",
        });
        let header: BackupHeader = format::decode_header(&header).unwrap();
        ArchiveWriter::begin(&self.path(), &self.keys, &header).unwrap()
    }

    fn save(&self, object: &Value) {
        let mut writer = self.begin();
        writer.add_object(&entry().id, object).unwrap();
        writer.finish([entry()].iter(), &self.path()).unwrap();
    }

    fn open(&self) -> Result<Vec<Value>, ArchiveProblem> {
        let contents = read::contents(&self.path(), &self.keys.identities)?;
        Ok(contents.objects.values().map(|saved| saved.body()).collect())
    }
}

fn entry() -> IndexEntry {
    let entry = json!({"group": "", "kind": "Thing", "name": "a", "uid": "u", "version": "1", "installation": "i"});
    format::decode_entry(&entry).unwrap()
}

fn thing(spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Thing", "metadata": {"name": "a"}, "spec": spec})
}

#[test]
fn every_string_and_number_comes_back_as_it_was() {
    let shelf = Shelf::new();
    let mut random = fastrand::Rng::with_seed(1);
    let mut spec = json!({"numbers": [0, -1, i64::MAX, 0.5, 1.5e300, 1e-7], "empty": [{}, [], null, [[]]]});
    spec["k".repeat(2000)] = "word ".repeat(100).into();
    for length in (0..3000).map(|case| 1 + case % 3) {
        let text: String = (0..length).map(|_| AWKWARD[random.usize(..AWKWARD.len())]).collect();
        spec[&text] = json!([text, {&text: text}]);
    }

    shelf.save(&thing(spec.clone()));

    let opened = &shelf.open().unwrap()[0]["spec"];
    for (key, value) in spec.as_object().unwrap() {
        assert_eq!(opened[key], *value, "{key:?}");
    }
}

#[test]
fn a_file_that_is_cut_or_changed_anywhere_gives_nothing() {
    let shelf = Shelf::new();
    shelf.save(&thing("x".repeat(100_000).into()));
    let whole = fs::read(shelf.path()).unwrap();
    assert!(shelf.open().is_ok());

    for position in (0..whole.len()).step_by(4999).chain([whole.len() - 1]) {
        let mut changed = whole.clone();
        changed[position] ^= 1;
        for damaged in [&whole[..position], &changed] {
            fs::write(shelf.path(), damaged).unwrap();
            assert!(shelf.open().is_err(), "at {position}");
        }
    }
}

/// Whoever has the public key can encrypt anything, so the encryption does not protect the parsers.
#[test]
fn no_mutated_entry_causes_a_panic_or_a_control_character_in_a_message() {
    let shelf = Shelf::new();
    let seed = "apiVersion: v1\nkind: Thing\nmetadata: {name: a, namespace: b}\nformat: 1\n";
    let cases = std::env::var("UNWIND_FUZZ_CASES").map_or(50, |cases| cases.parse().unwrap());
    for case in 0..cases {
        let mut random = fastrand::Rng::with_seed(case);
        let mut bytes = seed.as_bytes().to_vec();
        for _ in 0..random.usize(1..4) {
            bytes.insert(random.usize(..bytes.len()), random.choice(*b"\x1b\xff\0/.:[{&*\n-\"").unwrap());
        }
        let mut writer = shelf.begin();
        let name = random.choice([HEADER, INDEX, "objects/b/Thing/a.yaml", "other.yaml"]).unwrap();
        writer.add(name, bytes.len() as u64, &bytes[..]).unwrap();
        writer.finish([entry()].iter(), &shelf.path()).unwrap();

        let message = shelf.open().err().map_or(String::new(), |problem| problem.to_string());
        assert!(!message.contains(char::is_control), "case {case}: {message:?}");
    }
}

#[test]
fn another_key_and_a_newer_format_are_named_as_the_cause() {
    let shelf = Shelf::new();
    let newer = "kind: unwind.dev/Backup\nformat: 2\n";
    let mut writer = shelf.begin();
    writer.add(HEADER, newer.len() as u64, newer.as_bytes()).unwrap();
    writer.finish([].iter(), &shelf.path()).unwrap();

    assert!(shelf.open().unwrap_err().to_string().contains("format 2"));
    assert!(matches!(read::header(&shelf.path(), &Shelf::new().keys.identities), Err(ArchiveProblem::WrongKey)));
}

#[rstest]
#[case::path_in_name(json!({"metadata": {"name": "../secrets/a"}}))]
#[case::path_in_namespace(json!({"metadata": {"name": "a", "namespace": ".."}}))]
#[case::path_in_version(json!({"apiVersion": "apps/.."}))]
fn an_identity_that_would_change_a_url_is_refused(#[case] fields: Value) {
    let shelf = Shelf::new();
    let mut object = thing(json!({}));
    kube_unwind_plan::util::json::merge(&mut object, &fields);

    shelf.save(&object);

    assert!(shelf.open().unwrap_err().to_string().contains("no valid kind or name"));
}

#[test]
fn a_key_that_an_editor_has_saved_still_opens_its_backups() {
    let shelf = Shelf::new();
    shelf.save(&thing(json!({})));
    let key = shelf.folder.path().join("key");

    fs::write(&key, format!("\u{feff}{} \r\n\r\n", fs::read_to_string(&key).unwrap().replace('\n', " \r\n"))).unwrap();

    assert!(read::header(&shelf.path(), &keys::identities(&key).unwrap()).is_ok());
}

fn create_with_age(path: &Path, days: u64) {
    File::create(path).unwrap().set_modified(SystemTime::now() - Duration::from_secs(days * 24 * 3600)).unwrap();
}

#[test]
fn only_our_own_old_backups_expire() {
    let temporary = TempDir::new().unwrap();
    let place = temporary.path();
    let old = folder::new_path(place, jiff::Timestamp::UNIX_EPOCH, "0123456789");
    let recent = folder::new_path(place, jiff::Timestamp::UNIX_EPOCH, "abcdef0123");
    let others =
        ["keep-this.age", "unwind-notes.age", "unwind-before-upgrade-01234567.age"].map(|name| place.join(name));
    create_with_age(&old, 31);
    create_with_age(&recent, 29);
    for path in &others {
        create_with_age(path, 400);
    }

    folder::expire(place).unwrap();

    assert!(!old.exists());
    assert!(recent.exists() && others.iter().all(|path| path.exists()));
}
