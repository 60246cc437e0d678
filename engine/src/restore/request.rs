//! The request to restore a backup.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use kube_unwind_plan::model::backup::BackupHeader;
use kube_unwind_plan::model::options::Pattern;
use kube_unwind_plan::model::rules::Rules;
use kube_unwind_plan::restore::Candidate;
use kube_unwind_plan::util::budget::Budget;

use crate::cluster::{Cluster, Operation};
use crate::error::Result;
use crate::event::{Observer, Report};
use crate::run::{DEFAULT_TIMEOUT, Run};
use crate::state::backup::bin;
use crate::state::backup::read::Contents;
use crate::state::backup::{BackupError, keys, read, store};

/// What to restore, and how. The fields mean what the flags of `unwind restore` do.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Restore {
    /// A file, or its address in a store or in the guard's recycle bin.
    pub backup: PathBuf,
    /// A file with an age identity that opens the backup.
    pub key: PathBuf,
    pub only: Vec<Pattern>,
    pub other_cluster: bool,
    pub no_wait: bool,
    pub dry_run: bool,
    /// Zero means no limit.
    pub timeout: Duration,
    pub rules: Rules,
}

impl Restore {
    /// A restore of one backup, with the command line's defaults.
    pub fn new(backup: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self {
            backup: backup.into(),
            key: key.into(),
            only: Vec::new(),
            other_cluster: false,
            no_wait: false,
            dry_run: false,
            timeout: DEFAULT_TIMEOUT,
            rules: Rules::default(),
        }
    }
}

pub(super) struct Opened {
    pub header: BackupHeader,
    pub candidates: Vec<Arc<Candidate>>,
}

impl Opened {
    pub fn of(contents: Contents, path: &Path) -> Result<Self, BackupError> {
        let mut budget = Budget::for_objects();
        let mut candidates = Vec::new();
        for saved in contents.objects.into_values() {
            candidates.push(Arc::new(read::candidate(saved, &mut budget).map_err(BackupError::unusable(path))?));
        }
        Ok(Self { header: contents.header, candidates })
    }
}

/// `file` is the backup, or a copy of it.
fn open(run: &Run, request: &Restore, file: &Path) -> Result<Opened> {
    let (file, path, key) = (file.to_owned(), request.backup.clone(), request.key.clone());
    if store::is_address(&file) && store::parse(&file).is_none() {
        return Err(BackupError::BadAddress.into());
    }
    let read = move || {
        // A backup that is missing is the better message, if the key is missing too.
        let file = read::open(&file).map_err(BackupError::unusable(&path))?;
        let contents = read::contents(&file, &keys::identities(&key)?).map_err(BackupError::unusable(&path))?;
        Opened::of(contents, &path)
    };
    Ok(run.read_files("the backup and its key", read)??)
}

impl Cluster {
    /// Plans a restore, has it confirmed with [`Observer::confirm_restore`], and creates the objects. It never
    /// overwrites one, so it can be run again.
    pub fn restore<'a>(&'a self, request: &'a Restore, observer: &'a dyn Observer) -> Operation<'a, Report> {
        let work = async move {
            let run = Run::new(self, observer, request.timeout).dry_if(request.dry_run);
            let mut file = request.backup.clone();
            let mut copies = None;
            if let Some(namespace) = bin::namespace_in(&request.backup) {
                let fetched = copies.insert(run.bounded(bin::fetch(self, namespace)).await?);
                file = fetched.folder.path().join(request.backup.file_name().unwrap_or_default());
            }
            let opened = open(&run, request, &file)?;
            // A pipe can be read only once.
            let can_reopen = (request.backup.is_file() || store::is_address(&request.backup)) && request.key.is_file();
            let reopen = || can_reopen.then(|| open(&run, request, &file)).transpose();
            super::run(&run, request, opened, &reopen).await
        };
        self.operation("restore", work)
    }
}
