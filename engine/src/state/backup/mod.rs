//! Saves the objects of a teardown before it touches them.
//!
//! An encrypted file cannot be appended to. When objects join the plan or change, the file is written again, read
//! back and then renamed, so that a kill at any point leaves a whole backup.

mod archive;
pub mod defaults;
mod error;
pub mod folder;
pub mod keys;
mod place;
mod publish;
pub mod read;
pub mod settings;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use kube_unwind_plan::k8s::identity::{ObjectRef, Uid};
use kube_unwind_plan::model::backup::BackupHeader;
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::model::warning::Warning;
use kube_unwind_plan::teardown::backup::{self, Wanted};
use kube_unwind_plan::teardown::plan::{Node, Plan};
use kube_unwind_plan::util::digest::digest;

use self::archive::{ArchiveReader, ArchiveWriter, EARLIER, OBJECTS, Reading};
pub use self::error::{ArchiveProblem, BackupError};
use self::keys::Keys;
use self::place::{Existing, Place, Teardown};
use self::read::Index;
use crate::client::objects::{Found, uid_of};
use crate::error::{Result, RunError};
use crate::event::Event;
use crate::run::{Run, Subject};
use crate::state::backup::settings::{Backup, BackupPlace};

/// The backup of one run.
pub struct Saver {
    settings: Backup,
    /// The keys that a probe has read. A key that comes through a pipe can be read only once.
    keys: Option<Keys>,
    file: Option<OpenBackup>,
}

struct OpenBackup {
    chosen_path: PathBuf,
    /// Where the file was last written. Another run may have taken the chosen path.
    path: PathBuf,
    keys: Keys,
    header: BackupHeader,
    existing: Existing,
    is_announced: bool,
}

impl Saver {
    pub fn new(settings: Backup) -> Self {
        Self { settings, keys: None, file: None }
    }

    /// Fails if the plan needs a backup, and that plainly cannot be written.
    pub fn check(&mut self, run: &Run<'_>, plan: &Plan, progress: &Progress) -> Result<()> {
        let is_checked = self.keys.is_some() || self.has_begun();
        if is_checked || !plan.refusals.is_empty() || !needs_backup(plan, &backup::wanted(plan, progress)) {
            return Ok(());
        }
        Place::of(&self.settings.place)
            .and_then(|place| place::probe(&place))
            .map_err(|error| not_saved(error.into()))?;
        self.keys = Some(self.take_keys(run).map_err(not_saved)?);
        Ok(())
    }

    fn take_keys(&mut self, run: &Run<'_>) -> Result<Keys> {
        let settings = self.settings.clone();
        match self.keys.take() {
            Some(keys) => Ok(keys),
            None => Ok(run.read_files("the backup key", move || Keys::for_writing(&settings))??),
        }
    }

    pub fn has_begun(&self) -> bool {
        self.file.is_some()
    }

    pub fn path(&self) -> Option<&Path> {
        self.file.as_ref().filter(|file| file.is_announced).map(|file| &*file.path)
    }

    /// Saves those objects of the plan that the backup lacks, or that have changed.
    pub async fn save(&mut self, run: &Run<'_>, subject: &Subject<'_>, plan: &Plan, progress: &Progress) -> Result<()> {
        let wanted = backup::wanted(plan, progress);
        let is_needed = needs_backup(plan, &wanted);
        match self.try_to_save(run, subject, plan, progress, wanted).await {
            Err(error) if !is_needed => {
                let error: BackupError = error.into_cause()?;
                tracing::info!(%error, "no backup was saved of a plan that loses no object");
                Ok(())
            }
            result => result.map_err(not_saved),
        }
    }

    async fn try_to_save(
        &mut self,
        run: &Run<'_>,
        subject: &Subject<'_>,
        plan: &Plan,
        progress: &Progress,
        wanted: Vec<Wanted<'_>>,
    ) -> Result<()> {
        if wanted.is_empty() && !progress.is_under_way() {
            return Ok(());
        }
        let place = Place::of(&self.settings.place)?;
        let file = match self.file.take() {
            Some(file) => file,
            None => OpenBackup::new(run, &place, self.take_keys(run)?, subject, plan, progress, &wanted)?,
        };
        let file = self.file.insert(file);

        file.add(run, wanted).await?;
        if !file.is_announced
            && let Existing::Readable(_, index) = &file.existing
        {
            file.is_announced = true;
            run.emit(Event::BackedUp { path: file.path.display().to_string(), objects: index.len() });
            if let Place::Folder(folder) = &place
                && let Err(error) = folder::expire(folder)
            {
                tracing::info!(%error, "old backups were not deleted");
            }
        }
        Ok(())
    }
}

/// A plan that only edits kept objects, or deletes what the cluster makes again, loses nothing.
fn needs_backup(plan: &Plan, wanted: &[Wanted]) -> bool {
    !wanted.is_empty() && (plan.nodes.iter().any(Node::is_deletion) || !plan.releases.deleted.is_empty())
}

fn not_saved(error: RunError) -> RunError {
    match error.into_cause() {
        Ok(cause) => BackupError::NotSaved(Box::new(cause)).into(),
        Err(other) => other,
    }
}

/// What a plan has to say about a backup that may not outlast the run by much.
pub fn warning_about(settings: &Backup) -> Option<Warning> {
    if !matches!(settings.place, BackupPlace::DefaultFolder) || !defaults::is_home_temporary() {
        return None;
    }
    let key = match &settings.key {
        Some(key) => Some(key.path().to_owned()),
        None if settings.uses_default_key() => Some(defaults::key().ok()?),
        None => None,
    };
    let folder = defaults::folder().ok()?.display().to_string();
    Some(Warning::BackupInTemporaryHome { folder, key: key.map(|path| path.display().to_string()) })
}

impl OpenBackup {
    fn new(
        run: &Run,
        place: &Place,
        keys: Keys,
        subject: &Subject,
        plan: &Plan,
        progress: &Progress,
        wanted: &[Wanted],
    ) -> Result<Self> {
        let cluster = run.cluster.identity_with(plan.cluster.clone());
        let mut lines: Vec<String> = subject.request.keys().into_iter().map(|key| key.0).collect();
        lines.sort();
        lines.push(cluster.uid.as_ref().map_or_else(|| cluster.server.clone(), Uid::to_string));
        let teardown = digest(lines.join("\n").as_bytes());

        let uids: HashSet<&Uid> = wanted.iter().map(|wanted| &wanted.entry.uid).collect();
        let known = Teardown {
            digest: &teardown,
            is_resumed: !progress.stored_in.is_empty() || plan.releases.is_resumed,
            is_prune: subject.request.prune.is_some(),
            has: &|uid| uids.contains(uid) || progress.journal.lineage.contains_key(uid),
        };
        let chosen = place::choose(place, &known, &keys.identities, run.api.timestamp())?;

        Ok(Self {
            chosen_path: chosen.path.clone(),
            path: chosen.path,
            existing: chosen.existing,
            header: BackupHeader { cluster, title: subject.title_of(plan), time: String::new(), teardown },
            keys,
            is_announced: false,
        })
    }

    fn lacks(&self, wanted: &Wanted) -> bool {
        let entry = &wanted.entry;
        let saved = if let Existing::Readable(_, index) = &self.existing { index.get(&entry.id) } else { None };
        saved.is_none_or(|saved| entry.supersedes(saved))
    }

    async fn add(&mut self, run: &Run<'_>, mut wanted: Vec<Wanted<'_>>) -> Result<()> {
        wanted.retain(|wanted| self.lacks(wanted));
        if wanted.is_empty() {
            return Ok(());
        }
        let by_id: HashMap<&ObjectRef, &Wanted> = wanted.iter().map(|wanted| (&wanted.entry.id, wanted)).collect();

        self.header.time = format!("{:.3}", run.api.timestamp());
        let path = self.path.clone();
        let unwritable = BackupError::unwritable(&path);
        let mut writer = ArchiveWriter::begin(&path, &self.keys, &self.header).map_err(&unwritable)?;

        let mut added = Index::new();
        let mut save = |id: &ObjectRef, found: Found| {
            let wanted = by_id[id];
            match found {
                // An object that was replaced since the plan is not deleted under this plan.
                Found::Present(live) if uid_of(&live) == wanted.entry.uid || uid_of(&live).0.is_empty() => {
                    writer.add_object(id, &live).map_err(&unwritable)?;
                    added.insert(id.clone(), wanted.completed(&live));
                }
                Found::Unknown(reply) if !reply.status.is_not_found() => {
                    return Err(
                        BackupError::ObjectUnreadable { object: id.clone(), rejection: reply.rejection() }.into()
                    );
                }
                _ => {}
            }
            Ok(())
        };
        run.api.read_whole(wanted.iter().map(|wanted| &wanted.entry.id).collect(), &mut save).await?;

        if !added.is_empty() {
            self.replace_file(run, writer, added).map_err(unwritable)?;
        }
        Ok(())
    }

    /// Completes a new file that has the added objects with what the old one has.
    fn replace_file(&mut self, run: &Run, mut writer: ArchiveWriter, added: Index) -> io::Result<()> {
        let mut index = Index::new();
        let mut superseded = None;
        match &self.existing {
            Existing::Nothing => {}
            Existing::Readable(file, saved) => {
                self.copy_all_but(&added, file, &mut writer)?;
                index.clone_from(saved);
                superseded = Some(file);
            }
            // It is also kept, because it may be another teardown's after all.
            Existing::Sealed(file) => writer.add(EARLIER, file.metadata()?.len(), read::from_start(file)?)?,
        }
        index.extend(added.iter().map(|(id, entry)| (id.clone(), entry.clone())));

        let new = writer.finish(index.values())?;
        read::check(new.as_file(), &self.keys.identities, &added)
            .map_err(|problem| io::Error::other(format!("it does not read back whole: {problem}")))?;

        let published = publish::publish(new, &self.chosen_path, superseded)?;
        for path in published.renamed {
            run.warn(Warning::BackupRenamed { path: path.display().to_string() });
        }
        self.path = published.path;
        self.existing = Existing::Readable(published.file, index);
        Ok(())
    }

    fn copy_all_but(&self, replaced: &Index, old: &File, writer: &mut ArchiveWriter) -> io::Result<()> {
        let replaced: HashSet<String> = replaced.keys().map(archive::name_of).collect();
        let reader = ArchiveReader::open(read::from_start(old)?, &self.keys.identities)?;
        reader.for_each(|entry| {
            if entry.name == EARLIER || (entry.name.starts_with(OBJECTS) && !replaced.contains(&entry.name)) {
                writer.add(&entry.name, entry.size, entry.content)?;
            }
            Ok(Reading::Continue)
        })
    }
}

impl From<ArchiveProblem> for io::Error {
    fn from(problem: ArchiveProblem) -> Self {
        Self::other(problem)
    }
}
