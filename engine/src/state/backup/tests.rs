//! The archive gives back exactly what it was given, or nothing.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::model::backup::{BackupHeader, IndexEntry};
use kube_unwind_plan::store::backup as format;
use kube_unwind_plan::util::nesting;
use rstest::rstest;
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use super::archive::{ArchiveWriter, HEADER, INDEX, name_of};
use super::keys::{self, Keys};
use super::publish::publish;
use super::settings::{Backup, BackupKey, BackupPlace};
use super::{ArchiveProblem, folder, read};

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

    fn finish(&self, writer: ArchiveWriter, index: &[IndexEntry]) {
        writer.finish(index.iter()).unwrap().persist(self.path()).unwrap();
    }

    fn save_entry(&self, name: &str, text: &str) {
        let mut writer = self.begin();
        writer.add(name, text.len() as u64, text.as_bytes()).unwrap();
        self.finish(writer, &[entry()]);
    }

    fn check(&self) -> Result<(), ArchiveProblem> {
        read::check(&read::open(&self.path())?, &self.keys.identities, &[(entry().id, entry())].into())
    }

    fn save(&self, object: &Value) {
        let mut writer = self.begin();
        writer.add_object(&entry().id, object).unwrap();
        self.finish(writer, &[entry()]);
    }

    fn open(&self) -> Result<Vec<Value>, ArchiveProblem> {
        let contents = read::contents(&read::open(&self.path())?, &self.keys.identities)?;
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
    spec["fractions"] = (0..500).map(|_| random.f64() * 1e3).collect();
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
        shelf.finish(writer, &[entry()]);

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
    shelf.finish(writer, &[]);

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

fn nested(levels: usize) -> String {
    let spec = format!("{}1{}", r#"{"a":"#.repeat(levels), "}".repeat(levels));
    format!(r#"{{"apiVersion":"v1","kind":"Thing","metadata":{{"name":"a"}},"spec":{spec}}}"#)
}

#[test]
fn an_object_of_any_depth_comes_back_as_it_was() {
    let shelf = Shelf::new();
    for levels in [49, 50, 100, 126, 127, 200, 9990] {
        shelf.save(&nesting::parse(nested(levels).as_bytes()).unwrap());

        shelf.check().unwrap();
        assert!(nesting::to_text(&shelf.open().unwrap()[0]) == nested(levels), "{levels} levels");
    }
}

#[test]
fn a_deep_object_that_was_saved_as_yaml_opens() {
    let shelf = Shelf::new();
    let object: Value = serde_json::from_str(&nested(126)).unwrap();
    let levels: String = (1..=126).map(|level| format!("\n{}a:", " ".repeat(level))).collect();

    shelf.save_entry(
        &name_of(&entry().id),
        &format!("apiVersion: v1\nkind: Thing\nmetadata:\n  name: a\nspec:{levels} 1\n"),
    );

    assert_eq!(shelf.open().unwrap(), [object]);
}

#[rstest]
#[case::missing("objects/other.yaml", "a: b")]
#[case::not_yaml("objects/_cluster/Thing/a.yaml", "a: [")]
#[case::another_object("objects/_cluster/Thing/a.yaml", "apiVersion: v1\nkind: Thing\nmetadata: {name: b}")]
#[case::not_restorable("objects/_cluster/Thing/a.yaml", "apiVersion: v1\nkind: Thing\nmetadata: {name: a, labels: 1}")]
fn a_file_that_a_restore_could_not_use_does_not_pass_the_check(#[case] name: &str, #[case] text: &str) {
    let shelf = Shelf::new();
    shelf.save_entry(name, text);

    assert!(shelf.check().is_err());
}

#[test]
fn an_endless_header_or_name_and_tiny_values_are_refused() {
    let shelf = Shelf::new();
    for endless in ["-> X25519 AAAA\nAAAA\n", "A"] {
        fs::write(shelf.path(), format!("age-encryption.org/v1\n{}", endless.repeat(100_000))).unwrap();
        assert!(matches!(shelf.open(), Err(ArchiveProblem::LongHeader)));
    }

    let mut writer = shelf.begin();
    writer.add(&"a".repeat(100_000), 0, &b""[..]).unwrap();
    shelf.finish(writer, &[]);
    assert!(matches!(shelf.open(), Err(ArchiveProblem::Damaged)));

    shelf.save_entry("objects/a.yaml", &format!(r#"{{"spec":[{}0]}}"#, r#"{"a":0},"#.repeat(600_000)));
    assert!(matches!(shelf.open(), Err(ArchiveProblem::OverBudget(_))));
}

#[test]
fn runs_that_share_a_name_each_keep_their_latest_file() {
    let temporary = TempDir::new().unwrap();
    let place = temporary.path();
    let write_often = |run: usize| {
        let mut own = None;
        for version in 0..20 {
            let new = NamedTempFile::new_in(place).unwrap();
            fs::write(&new, format!("run {run}, version {version}")).unwrap();
            own = Some(publish(new, &place.join("ci.age"), own.as_ref()).unwrap().file);
        }
    };

    std::thread::scope(|scope| (0..4).for_each(|run| drop(scope.spawn(move || write_often(run)))));

    let contents: Vec<String> =
        folder::files(place).unwrap().iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    assert!((0..4).all(|run| contents.contains(&format!("run {run}, version 19"))), "{contents:?}");
}

#[test]
fn a_run_continues_its_file_under_the_name_that_another_gave_it() {
    let temporary = TempDir::new().unwrap();
    let (wanted, renamed) = (temporary.path().join("ci.age"), temporary.path().join("ci.1.age"));
    let write = |text: &str, own: Option<&File>| {
        let new = NamedTempFile::new_in(temporary.path()).unwrap();
        fs::write(&new, text).unwrap();
        publish(new, &wanted, own).unwrap()
    };

    let first = write("first", None);
    assert_eq!(write("second", None).renamed, std::slice::from_ref(&renamed));
    assert_eq!(write("first, and more", Some(&first.file)).path, renamed);

    assert_eq!([&wanted, &renamed].map(|path| fs::read_to_string(path).unwrap()), ["second", "first, and more"]);
    assert_eq!(folder::files(temporary.path()).unwrap().len(), 2);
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

#[test]
fn the_longest_name_fits_a_file_system() {
    let named = |last: char| name_of(&ObjectRef::new(("", "Thing"), "a", &format!("{}{last}", "x".repeat(252))));

    assert!(named('a').split('/').all(|part| part.len() <= 255));
    assert_ne!(named('a'), named('b'));
}
