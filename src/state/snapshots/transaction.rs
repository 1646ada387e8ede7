//! Carries out a plan in full or not at all, even if the process is killed.
//!
//! The intent is stored first. Each file's replacement and a copy of the file are put beside it, so that going forward
//! and going back are both renames, which need no space. Renaming the intent is the commit: recovery rolls back
//! before it, and finishes after it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::journal::{Entry, FORMAT, Journal};
use super::plan::{Plan, Step};
use super::version::Version;
use super::{Restored, SnapshotError, store};
use crate::platform;
use crate::state::{State, StateError, write_durably};

const INTENTS: &str = "snapshots/restores";
const LOCK: &str = "snapshots/restores.lock";
const PENDING: &str = "pending";
const COMMITTED: &str = "committed";

#[derive(Debug, Serialize, Deserialize)]
pub struct Intent {
    version: u32,
    id: String,
    origin: String,
    message: String,
    succession: Option<(String, String)>,
    #[serde(flatten)]
    plan: Plan,
}

/// A step, and the two files beside its own.
struct Swap<'a> {
    step: &'a Step,
    /// The snapshot, until it is put in place.
    new: PathBuf,
    /// The agent's version, until the commit.
    old: PathBuf,
}

impl State {
    /// Finishes or rolls back the restores of killed processes.
    pub fn recover_restores(&self) {
        // A killed process keeps the lock until the disk has answered its last write.
        if !intents(self).is_empty()
            && let Ok(_lock) = lock(self)
        {
            recover(self);
        }
    }
}

pub fn run(journal: &Journal, message: &str, succession: Option<(&str, &str)>) -> Result<Restored, SnapshotError> {
    let state = &journal.state;
    let _lock = lock(state)?;
    recover(state);
    let intent = Intent::new(journal, message, succession)?;
    if let Err(error) = intent.begin(state).and_then(|()| intent.swap()).and_then(|()| intent.commit(state)) {
        intent.roll_back(state).map_err(SnapshotError::HalfDone)?;
        return Err(error);
    }
    intent.finish(journal);
    let mut done = Restored::default();
    for Step { path, to, .. } in intent.plan.steps {
        if to == Version::Absent { &mut done.removed } else { &mut done.restored }.push(path);
    }
    Ok(done)
}

/// One restore runs at a time, in all processes.
pub fn lock(state: &State) -> Result<File, StateError> {
    state.folder(INTENTS)?;
    let path = state.path(LOCK);
    let file = platform::private_file().write(true).create(true).open(&path);
    file.and_then(|file| file.lock().map(|()| file)).map_err(StateError::at(&path))
}

fn intents(state: &State) -> Vec<PathBuf> {
    state.path(INTENTS).read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn recover(state: &State) {
    for path in intents(state) {
        let Some(phase) = path.extension() else {
            // The kill came while the intent was being written.
            fs::remove_file(path).ok();
            continue;
        };
        let intent = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice::<Intent>(&bytes).ok());
        let Some(intent) = intent.filter(|intent| intent.version == FORMAT) else { continue };
        let recovered = if phase == COMMITTED {
            intent.record_succession(state).map(|()| intent.finish(&state.journal(&intent.origin)))
        } else {
            intent.roll_back(state)
        };
        if let Err(error) = recovered {
            tracing::warn!(%error, "an interrupted rewind is left for the next start");
        }
    }
}

impl Intent {
    pub fn new(journal: &Journal, message: &str, succession: Option<(&str, &str)>) -> Result<Self, SnapshotError> {
        Ok(Self {
            version: FORMAT,
            id: uuid::Uuid::new_v4().simple().to_string(),
            origin: journal.origin.clone(),
            message: message.to_owned(),
            succession: succession.map(|(old, new)| (old.to_owned(), new.to_owned())),
            plan: journal.plan(message)?,
        })
    }

    pub fn begin(&self, state: &State) -> Result<(), SnapshotError> {
        let path = self.path(state, PENDING);
        write_durably(&path, &serde_json::to_vec(self).map_err(io::Error::from).map_err(StateError::at(&path))?)?;
        sync_folders([path.as_path()]);
        self.swaps().try_for_each(|swap| swap.prepare(state))?;
        self.sync_files();
        Ok(())
    }

    pub fn swap(&self) -> Result<(), SnapshotError> {
        self.swaps().try_for_each(|swap| swap.forward())?;
        self.sync_files();
        Ok(())
    }

    fn commit(&self, state: &State) -> Result<(), SnapshotError> {
        self.move_on(state, PENDING, COMMITTED)?;
        if let Err(error) = self.record_succession(state) {
            self.move_on(state, COMMITTED, PENDING).map_err(SnapshotError::HalfDone)?;
            return Err(error.into());
        }
        Ok(())
    }

    fn move_on(&self, state: &State, from: &str, to: &str) -> Result<(), StateError> {
        let path = self.path(state, to);
        fs::rename(self.path(state, from), &path).map_err(StateError::at(&path))?;
        sync_folders([path.as_path()]);
        Ok(())
    }

    fn record_succession(&self, state: &State) -> Result<(), StateError> {
        let Some((old, new)) = &self.succession else { return Ok(()) };
        state.update_record(old, |record| record.successor = Some(new.clone()))
    }

    fn finish(&self, journal: &Journal) {
        journal.append(&Entry::Undone { message: self.message.clone(), lines: self.plan.lines });
        self.swaps().for_each(|swap| swap.clean_up());
        // A folder sorts before those inside it.
        for folder in self.plan.folders.iter().rev() {
            fs::remove_dir(folder).ok();
        }
        fs::remove_file(self.path(&journal.state, COMMITTED)).ok();
    }

    fn roll_back(&self, state: &State) -> Result<(), StateError> {
        // One file that cannot go back does not keep the others from it.
        let failures: Vec<_> = self.swaps().filter_map(|swap| swap.back().err()).collect();
        self.sync_files();
        failures.into_iter().next().map_or(Ok(()), Err)?;
        fs::remove_file(self.path(state, PENDING)).ok();
        Ok(())
    }

    fn swaps(&self) -> impl Iterator<Item = Swap<'_>> {
        self.plan.steps.iter().enumerate().map(|(index, step)| {
            let beside = |kind| step.path.with_file_name(format!(".paseo-dsh-{}-{index}.{kind}", self.id));
            Swap { step, new: beside("new"), old: beside("old") }
        })
    }

    fn sync_files(&self) {
        sync_folders(self.plan.steps.iter().map(|step| step.path.as_path()));
    }

    fn path(&self, state: &State, phase: &str) -> PathBuf {
        state.path(INTENTS).join(format!("{}.{phase}", self.id))
    }
}

impl Swap<'_> {
    fn prepare(&self, state: &State) -> Result<(), SnapshotError> {
        let Step { path, to: Version::File { sha256, mode }, .. } = self.step else { return Ok(()) };
        let bytes = store::load(state, sha256).ok_or_else(|| SnapshotError::Missing(path.clone()))?;
        let prepare = || {
            create(&self.new, *mode, |file| file.write_all(&bytes))?;
            let mut current = File::open(path)?;
            let mode = platform::permission_bits(&current.metadata()?);
            create(&self.old, mode, |file| io::copy(&mut current, file).map(drop))
        };
        Ok(prepare().map_err(StateError::at(path))?)
    }

    fn forward(&self) -> Result<(), SnapshotError> {
        let Step { path, from, to } = self.step;
        // Preparing takes long enough for an editor to save.
        if Version::of(path) != *from {
            return Err(SnapshotError::Changed(vec![path.clone()]));
        }
        let moved = if *to == Version::Absent { fs::rename(path, &self.old) } else { fs::rename(&self.new, path) };
        Ok(moved.map_err(StateError::at(path))?)
    }

    fn back(&self) -> Result<(), StateError> {
        let Step { path, to, .. } = self.step;
        let went_forward = self.old.exists() && !self.new.exists();
        if went_forward && Version::of(path) == *to {
            fs::rename(&self.old, path).map_err(StateError::at(path))?;
        }
        self.clean_up();
        Ok(())
    }

    /// In this order, since `old` alone means that the step was taken.
    fn clean_up(&self) {
        fs::remove_file(&self.old).ok();
        fs::remove_file(&self.new).ok();
    }
}

/// The file is owner-only until it is whole.
fn create(path: &Path, mode: u32, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let mut file = platform::private_file().write(true).create_new(true).open(path)?;
    fill(&mut file)?;
    platform::set_permission_bits(path, mode)?;
    file.sync_all()
}

/// Makes the names of these files outlast a power cut, on systems that can sync a folder.
fn sync_folders<'a>(files: impl IntoIterator<Item = &'a Path>) {
    for folder in files.into_iter().filter_map(Path::parent).collect::<BTreeSet<_>>() {
        File::open(folder).and_then(|folder| folder.sync_all()).ok();
    }
}
