//! Reads manifests and rules from files, folders and standard input.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use kube_unwind_plan::installers::state;
use kube_unwind_plan::model::manifest::{self, MOST_INPUT_OBJECTS, Manifest, Place, Strictness};
use kube_unwind_plan::model::rules::Rules;
use kube_unwind_plan::model::target::Target;
use kube_unwind_plan::model::warning::Warning;
use kube_unwind_plan::util::encoding::{EncodingError, gunzip, unzstd};
use kube_unwind_plan::util::yaml::{self, Problem};
use tempfile::NamedTempFile;
use walkdir::{DirEntry, WalkDir};

use super::error::FileError;
use crate::error::Error;
use crate::util::blocking;

const MAX_FILE_MIB: u64 = 256;
const MAX_RULES_MIB: u64 = 1;
/// Opening a named pipe blocks until a program opens it for writing.
const WAIT_FOR_WRITER: Duration = Duration::from_secs(5);

/// Objects read from YAML or JSON, checked as far as they can be without a cluster.
#[derive(Clone, Debug, Default)]
pub struct Manifests {
    pub(crate) objects: Vec<Manifest>,
    pub(crate) warnings: Vec<Warning>,
    /// Input that turned out to be empty is not the same as no input.
    pub(crate) was_read: bool,
}

impl Manifests {
    /// Reads text, with `name` standing for its file in messages.
    pub fn parse(name: &str, text: &str) -> Result<Self, Error> {
        let file = TextFile::decode(name, text.into()).map_err(Error::with_default_wording)?;

        let mut manifests = Self { was_read: true, ..Self::default() };
        manifests.add_file(&file).map_err(Error::with_default_wording)?;
        Ok(manifests)
    }

    /// Reads files, folders (recursively, for `.yaml`, `.yml` and `.json`), and `-` for standard input.
    pub fn read(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self, Error> {
        let mut manifests = Self::default();
        for path in paths {
            manifests.was_read = true;
            manifests.add_path(path.as_ref()).map_err(Error::with_default_wording)?;
        }
        Ok(manifests)
    }

    fn add_path(&mut self, path: &Path) -> Result<(), FileError> {
        let is_folder = !is_stdin(path) && path.is_dir();
        let files = if is_folder { files_in(path)? } else { vec![path.to_owned()] };
        for file in files {
            self.add_file(&TextFile::read(&file, MAX_FILE_MIB)?)?;
        }
        Ok(())
    }

    fn add_file(&mut self, file: &TextFile) -> Result<(), FileError> {
        let name = file.name.as_str();
        let parsed =
            manifest::parse(name, &file.text, Strictness::Input).map_err(|problem| malformed(name, problem))?;

        self.objects.extend(parsed.manifests);
        for problem in parsed.warnings {
            let place = Place { file: name.into(), line: problem.line };
            self.warnings.push(Warning::OddManifest { place, problem: problem.message });
        }

        if self.objects.len() > MOST_INPUT_OBJECTS {
            return Err(FileError::TooManyObjects { file: name.to_owned(), limit: MOST_INPUT_OBJECTS });
        }
        Ok(())
    }
}

/// The built-in rules, extended by those in some files. A later file wins.
pub fn read_rules(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Rules, Error> {
    let mut rules = Rules::default();
    for path in paths {
        rules = extend_rules(&rules, path.as_ref()).map_err(Error::with_default_wording)?;
    }
    Ok(rules)
}

fn extend_rules(rules: &Rules, path: &Path) -> Result<Rules, FileError> {
    let file = TextFile::read(path, MAX_RULES_MIB)?;
    rules.extended(&file.text).map_err(|error| malformed(&file.name, error))
}

/// Fills in the targets that name a Pulumi stack or a Terraform state. A pipe can be read only once.
pub(crate) fn read_states(targets: &mut [Target]) -> Result<(), FileError> {
    for target in targets {
        let Target::State { file, state } = target else { continue };
        let path = Path::new(&*file.name);
        let unusable = |problem| FileError::State { file: file.to_string(), problem };

        let unpack = |unpack: fn(&[u8]) -> Result<Vec<u8>, EncodingError>| {
            let bytes = unpack(&read_bytes(path, MAX_FILE_MIB)?).map_err(|problem| unusable(problem.into()))?;
            TextFile::decode(&file.name, bytes)
        };
        let read = match path.extension().and_then(|extension| extension.to_str()) {
            Some("gz") => unpack(gunzip)?,
            Some("zst") => unpack(unzstd)?,
            _ => TextFile::read(path, MAX_FILE_MIB)?,
        };
        *state = Arc::new(state::parse(file, &read.text).map_err(unusable)?);
    }
    Ok(())
}

/// Reads a small file of settings as unwind reads any text: in UTF-8 or UTF-16, and with any line ends.
pub fn read_text(path: &Path) -> Result<String, Error> {
    Ok(TextFile::read_path(path, 1).map_err(Error::with_default_wording)?.text)
}

pub(crate) struct TextFile {
    /// What messages call the file.
    pub name: String,
    pub text: String,
}

impl TextFile {
    pub fn read(path: &Path, limit_mib: u64) -> Result<Self, FileError> {
        if is_stdin(path) {
            return Self::decode("standard input", read_within(io::stdin(), path, "standard input", limit_mib)?);
        }
        Self::read_path(path, limit_mib)
    }

    /// Here `-` is a file's name like any other.
    pub fn read_path(path: &Path, limit_mib: u64) -> Result<Self, FileError> {
        Self::decode(&path.display().to_string(), read_bytes(path, limit_mib)?)
    }

    fn decode(name: &str, bytes: Vec<u8>) -> Result<Self, FileError> {
        let text = yaml::decode(bytes).map_err(|problem| malformed(name, problem))?;
        Ok(Self { name: name.to_owned(), text })
    }
}

pub(crate) fn read_bytes(path: &Path, limit_mib: u64) -> Result<Vec<u8>, FileError> {
    let name = path.display().to_string();
    let file = open(path).map_err(|source| FileError::Unreadable { path: path.to_owned(), source })?;
    if file.metadata().is_ok_and(|metadata| metadata.len() > limit_mib << 20) {
        return Err(FileError::TooLarge { file: name, limit_mib });
    }
    read_within(file, path, &name, limit_mib)
}

/// A pipe has no length, so the limit is checked while reading too.
fn read_within(reader: impl Read, path: &Path, name: &str, limit_mib: u64) -> Result<Vec<u8>, FileError> {
    let limit = limit_mib << 20;
    let mut bytes = Vec::new();
    if let Err(source) = reader.take(limit + 1).read_to_end(&mut bytes) {
        return Err(FileError::Unreadable { path: path.to_owned(), source });
    }
    if bytes.len() as u64 > limit {
        return Err(FileError::TooLarge { file: name.to_owned(), limit_mib });
    }
    Ok(bytes)
}

/// Replaces a file whole or not at all. Only its owner can read the new one.
pub(crate) fn replace_file(path: &Path, content: &[u8]) -> Result<(), FileError> {
    let write = || {
        if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        let path = std::path::absolute(path)?;
        let mut file = NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        file.write_all(content)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(|source| FileError::Unwritable { path: path.to_owned(), source })
}

/// Opens a file that the user has named, which may be a pipe or a device.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    if path.metadata()?.is_file() {
        return File::open(path);
    }
    let path = path.to_owned();
    let opened = blocking::within(WAIT_FOR_WRITER, || false, || File::open(path));
    opened.unwrap_or_else(|| Err(io::Error::other("it is a pipe that no program writes to")))
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

fn malformed(file: &str, problem: Problem) -> FileError {
    FileError::Malformed { file: file.to_owned(), line: problem.line, problem: problem.message }
}

/// Hidden entries belong to editors and version control, or are a mounted ConfigMap's second copy of each file.
fn is_visible(entry: &DirEntry) -> bool {
    entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.')
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>, FileError> {
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_visible) {
        let entry = entry.map_err(|source| FileError::UnreadableFolder { path: folder.to_owned(), source })?;
        if !entry.file_type().is_file() {
            continue;
        }

        let name = entry.file_name().to_string_lossy().to_lowercase();
        let file = entry.path().display().to_string();
        if matches!(&*name, "kustomization.yaml" | "kustomization.yml" | "kustomization") {
            return Err(FileError::Kustomization { file });
        }
        if name == "chart.yaml" && entry.path().with_file_name("templates").is_dir() {
            return Err(FileError::HelmChart { file });
        }
        if [".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending)) {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}
