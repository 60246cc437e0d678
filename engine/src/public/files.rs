//! Reads manifests and rules from files, folders and standard input.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use kube_unwind_plan::external::Rules;
use kube_unwind_plan::model::manifest::{self, Manifest, Strictness};
use kube_unwind_plan::util::text::printable;
use kube_unwind_plan::util::yaml::{self, Problem};
use walkdir::WalkDir;

use crate::error::{Result, RunError};
use crate::public::error::Error;
use crate::public::input_error::FileError;

const MAX_FILE_MIB: u64 = 256;
const MAX_RULES_MIB: u64 = 1;
const MAX_OBJECTS: usize = 200_000;

/// Objects read from YAML or JSON, checked as far as they can be without a cluster.
#[derive(Clone, Debug, Default)]
pub struct Manifests {
    pub(crate) objects: Vec<Manifest>,
    pub(crate) warnings: Vec<String>,
    /// Input that turned out empty is not the same as none.
    pub(crate) was_read: bool,
}

fn malformed(file: &str, problem: Problem) -> FileError {
    FileError::Malformed { file: file.to_owned(), line: problem.line, problem: problem.message }
}

fn unreadable(path: &Path, source: std::io::Error) -> FileError {
    FileError::Unreadable { path: path.to_owned(), source }
}

fn read_text(path: &Path, most_mib: u64) -> Result<(String, String)> {
    let is_stdin = path == Path::new("-");
    let name = if is_stdin { "standard input".to_owned() } else { path.display().to_string() };
    let too_large = || RunError::from(FileError::TooLarge { file: name.clone(), limit_mib: most_mib });
    let source: Box<dyn Read> = if is_stdin {
        Box::new(std::io::stdin())
    } else {
        Box::new(File::open(path).map_err(|e| unreadable(path, e))?)
    };
    if !is_stdin && path.metadata().is_ok_and(|file| file.len() > most_mib << 20) {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    source.take((most_mib << 20) + 1).read_to_end(&mut bytes).map_err(|error| unreadable(path, error))?;
    if bytes.len() as u64 > most_mib << 20 {
        return Err(too_large());
    }
    let text = yaml::decode(bytes).map_err(|problem| malformed(&name, problem))?;
    Ok((name, text))
}

impl Manifests {
    /// Reads text, with `name` standing for its file in messages.
    pub fn parse(name: &str, text: &str) -> Result<Self, Error> {
        let mut manifests = Self::default();
        let text = yaml::decode(text.into()).map_err(|problem| RunError::from(malformed(name, problem)))?;
        manifests.add(name, &text)?;
        Ok(manifests)
    }

    /// Reads files, folders (recursively, for `.yaml`, `.yml` and `.json`), and `-` for standard input.
    pub fn read(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self, Error> {
        let mut manifests = Self::default();
        for path in paths {
            let path = path.as_ref();
            manifests.was_read = true;
            let files = if path.is_dir() && path != Path::new("-") { files_in(path)? } else { vec![path.to_owned()] };
            for file in files {
                let (name, text) = read_text(&file, MAX_FILE_MIB)?;
                manifests.add(&name, &text)?;
            }
        }
        Ok(manifests)
    }

    fn add(&mut self, name: &str, text: &str) -> Result<()> {
        let parsed = manifest::parse(name, text, Strictness::Input).map_err(|problem| malformed(name, problem))?;
        self.was_read = true;
        self.objects.extend(parsed.manifests);
        for warning in parsed.warnings {
            self.warnings.push(format!("{}:{}: {}", printable(name), warning.line, warning.message));
        }
        if self.objects.len() > MAX_OBJECTS {
            return Err(FileError::TooManyObjects { file: name.to_owned(), limit: MAX_OBJECTS }.into());
        }
        Ok(())
    }
}

fn files_in(folder: &Path) -> Result<Vec<std::path::PathBuf>> {
    // Hidden entries are editors' and version control's, and a mounted ConfigMap's second copy of each file.
    let is_visible =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.');
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_visible) {
        let entry = entry.map_err(|source| FileError::UnreadableFolder { path: folder.to_owned(), source })?;
        if !entry.file_type().is_file() {
            continue;
        }

        let name = entry.file_name().to_string_lossy().to_lowercase();
        let file = entry.path().display().to_string();
        if matches!(&*name, "kustomization.yaml" | "kustomization.yml" | "kustomization") {
            return Err(FileError::Kustomization { file }.into());
        }
        if name == "chart.yaml" && entry.path().with_file_name("templates").is_dir() {
            return Err(FileError::HelmChart { file }.into());
        }
        if [".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending)) {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

/// The built-in backend rules, extended by those in some files. A later file wins.
pub fn read_rules(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Rules, Error> {
    let mut rules = Rules::default();
    for path in paths {
        let (name, text) = read_text(path.as_ref(), MAX_RULES_MIB)?;
        rules = rules.extended(&text).map_err(|problem| RunError::from(malformed(&name, problem)))?;
    }
    Ok(rules)
}
