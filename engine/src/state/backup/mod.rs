//! Saves the objects of a teardown before it touches them.
//!
//! An encrypted file cannot be appended to. When objects join the plan or change, the file is written again, read
//! back and then renamed, so that a kill at any point leaves a whole backup.

mod archive;
pub mod bin;
pub mod defaults;
mod error;
pub mod folder;
pub mod keys;
pub mod listing;
mod place;
mod publish;
pub mod read;
pub mod settings;
pub mod store;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use kube_unwind_plan::k8s::identity::{ObjectRef, Uid};
use kube_unwind_plan::model::backup::{BackupHeader, BackupNote, IndexEntry};
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::model::rules::Rules;
use kube_unwind_plan::model::saved_plan::ClusterIdentity;
use kube_unwind_plan::model::warning::Warning;
use kube_unwind_plan::store::backup::encode_note;
use kube_unwind_plan::teardown::backup::{self, Wanted};
use kube_unwind_plan::teardown::plan::{Node, Plan};
use kube_unwind_plan::util::digest::digest;
use tempfile::TempDir;

use self::archive::{ArchiveReader, ArchiveWriter, EARLIER, Reading};
pub use self::error::{ArchiveProblem, BackupError};
use self::keys::Keys;
use self::place::{Existing, Place, Teardown};
use self::read::{Contents, Index};
use self::settings::Backup;
use crate::client::objects::{Found, uid_of};
use crate::error::{Result, RunError};
use crate::event::Event;
use crate::run::{Run, Subject};

/// One is enough to keep a restore from reporting success, and a header has to stay small.
const MOST_LACKING: usize = 100;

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
    /// For a store, its address and the temporary folder in which the file is written.
    store: Option<(PathBuf, TempDir)>,
    /// The file that says where the backup is, if that is not in the user's folder.
    note: Option<PathBuf>,
    /// The folder whose old files are deleted.
    expiring: Option<PathBuf>,
    /// Objects are read as they were at this revision.
    revision: Option<u64>,
    keys: Keys,
    header: BackupHeader,
    existing: Existing,
    /// The existing file stays, since the new one does not have all of it.
    keeps_existing: bool,
    /// Whether the file has a name that we have made up.
    is_in_folder: bool,
    is_announced: bool,
}

impl Saver {
    pub fn new(settings: Backup) -> Self {
        Self { settings, keys: None, file: None }
    }

    /// Fails if the plan needs a backup, and that plainly cannot be written.
    pub fn check(&mut self, run: &Run<'_>, plan: &Plan, progress: &Progress) -> Result<()> {
        let is_checked = self.keys.is_some() || self.has_begun();
        if is_checked
            || !plan.refusals.is_empty()
            || !needs_backup(plan, &backup::wanted(plan, progress, &Rules::default()))
        {
            return Ok(());
        }
        let place = Place::of(&self.settings.place).map_err(|error| not_saved(error.into()))?;
        run.read_files("the place of the backup", move || place::probe(&place))?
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

    pub fn path(&self) -> Option<PathBuf> {
        self.file.as_ref().filter(|file| file.is_announced).map(OpenBackup::place)
    }

    /// Saves what another tool deletes: as it was at a revision, or else as it is.
    pub async fn save_entries(
        &mut self,
        run: &Run<'_>,
        title: &str,
        revision: Option<u64>,
        entries: Vec<IndexEntry>,
    ) -> Result<()> {
        let file = match self.file.take() {
            Some(file) => file,
            None => {
                let cluster = run.cluster.read_identity().await?;
                let teardown = digest(format!("{title} {revision:?}").as_bytes());
                let known = Teardown {
                    digest: &teardown,
                    is_resumed: false,
                    is_prune: false,
                    has: &|_| false,
                    may_continue: false,
                    wanted: &[],
                };
                self.open(run, &known, cluster, title.into())?
            }
        };
        let file = self.file.insert(file);
        file.revision = revision;
        file.add(run, entries.into_iter().map(Wanted::deleted).collect()).await
    }

    /// All that has been saved, if anything has.
    pub fn contents(&self) -> Result<Option<Contents>> {
        let Some(file @ OpenBackup { existing: Existing::Readable(saved, _), .. }) = &self.file else {
            return Ok(None);
        };
        let contents = read::from_start(saved).and_then(|_| read::contents(saved, &file.keys.identities));
        Ok(Some(contents.map_err(BackupError::unusable(&file.place()))?))
    }

    /// Saves those objects of the plan that the backup lacks, or that have changed.
    pub async fn save(&mut self, run: &Run<'_>, subject: &Subject<'_>, plan: &Plan, progress: &Progress) -> Result<()> {
        let wanted = backup::wanted(plan, progress, &subject.request.options.rules);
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
        let file = match self.file.take() {
            Some(file) => file,
            None => self.open_for(run, subject, plan, progress, &wanted)?,
        };
        self.file.insert(file).add(run, wanted).await
    }

    fn open_for(
        &mut self,
        run: &Run,
        subject: &Subject,
        plan: &Plan,
        progress: &Progress,
        wanted: &[Wanted],
    ) -> Result<OpenBackup> {
        let cluster = run.cluster.identity_with(plan.cluster.clone());
        let mut lines: Vec<String> = subject.request.keys().into_iter().map(|key| key.0).collect();
        lines.sort();
        lines.push(cluster.uid.as_ref().map_or_else(|| cluster.server.clone(), Uid::to_string));
        let teardown = digest(lines.join("\n").as_bytes());

        let is_resumed = !progress.stored_in.is_empty() || plan.releases.is_resumed;
        let is_prune = subject.request.prune.is_some();
        let signs = backup::signs_of_earlier_run(plan, progress, is_resumed || is_prune);
        let may_continue = is_resumed || !signs.is_empty();
        let known =
            Teardown { digest: &teardown, is_resumed, is_prune, has: &|uid| signs.contains(uid), may_continue, wanted };
        let mut file = self.open(run, &known, cluster, subject.title_of(plan))?;
        if matches!(file.existing, Existing::Nothing) || file.keeps_existing {
            let deleted = backup::deleted_earlier(plan, progress).into_iter();
            file.header.lacks = deleted.filter(|id| file.saved(id).is_none()).take(MOST_LACKING).collect();
            if !file.header.lacks.is_empty() && !wanted.is_empty() {
                run.warn(Warning::BackupIncomplete(file.header.lacks.clone()));
            }
        }
        Ok(file)
    }

    fn open(&mut self, run: &Run, teardown: &Teardown, cluster: ClusterIdentity, title: String) -> Result<OpenBackup> {
        let keys = self.take_keys(run)?;
        let mut place = Place::of(&self.settings.place)?;
        let mut store = None;
        if let Place::Store(address) = &mut place {
            let (remote, count) = (address.clone(), if teardown.may_continue { place::MOST_EXAMINED } else { 0 });
            let copies = run.read_files("the store of backups", move || store::fetch_latest(&remote, count))?;
            let copies = copies.map_err(BackupError::unwritable(address))?;
            store = Some((std::mem::replace(address, copies.path().to_owned()), copies));
        }

        let now = run.api.timestamp();
        let noted_in = self.settings.noted_in.as_deref();
        let chosen = place::choose(&place, noted_in, teardown, &keys.identities, now)?;
        let mut header =
            BackupHeader { cluster, title, time: String::new(), teardown: teardown.digest.into(), lacks: Vec::new() };
        if let Some(earlier) = chosen.header {
            let is_new = earlier.teardown != header.teardown && !earlier.title.contains(&header.title);
            let title = if is_new { format!("{}, and then: {}", earlier.title, header.title) } else { earlier.title };
            header = BackupHeader { title, teardown: earlier.teardown, lacks: earlier.lacks, ..header };
        }
        let note = noted_in.filter(|folder| *folder != folder::parent_of(&chosen.path));

        Ok(OpenBackup {
            is_in_folder: !matches!(place, Place::File(_)),
            note: note.map(|folder| folder::new_path(folder, now, teardown.digest).with_extension(folder::NOTE)),
            expiring: if let Place::Folder(folder) = place { Some(folder) } else { noted_in.map(Path::to_owned) },
            chosen_path: chosen.path.clone(),
            path: chosen.path,
            existing: chosen.existing,
            keeps_existing: chosen.is_partly_taken,
            store,
            revision: None,
            header,
            keys,
            is_announced: false,
        })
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
    if settings.is_in_named_place() || !defaults::is_home_temporary() {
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
    /// Its file, or its address in a store.
    fn place(&self) -> PathBuf {
        self.store.as_ref().map_or(self.path.clone(), |(address, _)| store::join(address, &self.path))
    }

    fn saved(&self, id: &ObjectRef) -> Option<&IndexEntry> {
        if let Existing::Readable(_, index) = &self.existing { index.get(id) } else { None }
    }

    async fn add(&mut self, run: &Run<'_>, mut wanted: Vec<Wanted<'_>>) -> Result<()> {
        wanted.retain(|wanted| self.saved(&wanted.entry.id).is_none_or(|saved| wanted.entry.supersedes(saved)));
        // A backup that is continued is written once more even if it lacks nothing, so that it is the latest.
        let is_taken_up = !self.is_announced && matches!(self.existing, Existing::Readable(..));
        if wanted.is_empty() && !is_taken_up {
            return Ok(());
        }
        let by_id: HashMap<&ObjectRef, &Wanted> = wanted.iter().map(|wanted| (&wanted.entry.id, wanted)).collect();

        self.header.time = format!("{:.3}", run.api.timestamp());
        let place = self.place();
        let unwritable = BackupError::unwritable(&place);
        let mut writer = ArchiveWriter::begin(&self.path, &self.keys, &self.header).map_err(&unwritable)?;

        let mut added = Index::new();
        let mut save = |id: &ObjectRef, found: Found| {
            let wanted = by_id[id];
            match found {
                // An object that was replaced since the plan is not deleted under this plan.
                Found::Present(live) if uid_of(&live) == wanted.entry.uid || uid_of(&live).0.is_empty() => {
                    writer.add_object(id, &live).map_err(&unwritable)?;
                    added.insert(id.clone(), wanted.completed(&live));
                }
                // What is being deleted already may have taken its kind along.
                Found::Unknown(reply) if !(reply.status.is_not_found() && wanted.entry.is_touched) => {
                    return Err(
                        BackupError::ObjectUnreadable { object: id.clone(), rejection: reply.rejection() }.into()
                    );
                }
                _ => {}
            }
            Ok(())
        };
        let ids = wanted.iter().map(|wanted| &wanted.entry.id).collect();
        match self.revision {
            Some(revision) => run.api.read_whole_at(revision, ids, &mut save).await?,
            None => run.api.read_whole(ids, &mut save).await?,
        }
        if added.is_empty() && !is_taken_up {
            return Ok(());
        }

        // The object that had the name before may have had the only password to a disk.
        self.keeps_existing |=
            added.values().any(|entry| self.saved(&entry.id).is_some_and(|saved| saved.uid != entry.uid));
        if self.keeps_existing && self.is_in_folder {
            self.chosen_path =
                folder::new_path(folder::parent_of(&self.path), run.api.timestamp(), &self.header.teardown);
            self.is_announced = false;
        }
        self.replace_file(run, writer, added).map_err(&unwritable)?;
        if self.store.is_some() {
            let (address, file) = (self.place(), self.path.clone());
            run.read_files("the store of backups", move || store::upload(&address, &file))?.map_err(unwritable)?;
        }
        self.announce(run);
        Ok(())
    }

    /// Whatever fails here, the backup is saved.
    fn announce(&mut self, run: &Run) {
        let Existing::Readable(_, index) = &self.existing else { return };
        if let Some(path) = &self.note
            && let Err(error) = self.write_note(path, index)
        {
            tracing::info!(%error, "no note of the backup was written");
        }
        if std::mem::replace(&mut self.is_announced, true) {
            return;
        }

        run.emit(Event::BackedUp { path: self.place().display().to_string(), objects: index.len() });
        let (folder, address) = (self.expiring.clone(), self.store.as_ref().map(|(address, _)| address.clone()));
        let expire = move || {
            folder.map_or(Ok(()), |folder| folder::expire(&folder))?;
            address.map_or(Ok(()), |address| store::expire(&address))
        };
        if let Ok(Err(error)) = run.read_files("the old backups", expire) {
            tracing::info!(%error, "old backups were not deleted");
        }
    }

    fn write_note(&self, path: &Path, index: &Index) -> io::Result<()> {
        let place = if self.store.is_some() { self.place() } else { std::path::absolute(&self.path)? };
        let note = BackupNote {
            backup: self.header.clone(),
            place: place.display().to_string(),
            namespaces: read::namespaces(index),
        };
        folder::create_private(folder::parent_of(path))?;
        let file = archive::temporary_file_for(path)?;
        serde_json::to_writer(&file, &encode_note(&note))?;
        Ok(file.persist(path).map(drop)?)
    }

    /// Completes a new file that has the added objects with what the old one has.
    fn replace_file(&mut self, run: &Run, mut writer: ArchiveWriter, added: Index) -> io::Result<()> {
        let mut index = Index::new();
        let mut superseded = None;
        match &self.existing {
            Existing::Nothing => {}
            Existing::Readable(file, saved) => {
                self.copy(saved.keys().filter(|id| !added.contains_key(id)), file, &mut writer)?;
                index.clone_from(saved);
                superseded = (!self.keeps_existing).then_some(file);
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
        self.keeps_existing = false;
        self.existing = Existing::Readable(published.file, index);
        Ok(())
    }

    fn copy<'i>(
        &self,
        ids: impl Iterator<Item = &'i ObjectRef>,
        old: &File,
        writer: &mut ArchiveWriter,
    ) -> io::Result<()> {
        let names: HashSet<String> = ids.map(archive::name_of).collect();
        let reader = ArchiveReader::open(read::from_start(old)?, &self.keys.identities)?;
        reader.for_each(|entry| {
            if entry.name == EARLIER || names.contains(&entry.name) {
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
