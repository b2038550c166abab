//! Who may be saved in a file that a list names. A record that names a file must stay true, so the
//! file is one request's: within a run, and once it is saved, for all of its job.

use std::io;
use std::path::{Component, PathBuf};

use super::Reader;
use crate::Failure;
use crate::hash::{Map, map};
use crate::request::invalid;
use crate::run::work::Work;
use crate::run::{Key, Source, Wanted};

/// The folder that the paths of a list are in, from the root.
#[derive(Clone, Debug)]
pub enum Folder {
    /// The working folder, which may hold anything of the user's. A table's `path` column may never
    /// have been meant for us, so it replaces no file there.
    Working(PathBuf),
    /// One that the user has named for bodies.
    Named(PathBuf),
}

/// The owner of each file that this run has met, both by the start of their keys.
pub(super) struct Files(Map<u64, u64>);

/// A file, and the request that wants it.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    file: Key,
    owner: Key,
}

impl Default for Files {
    fn default() -> Self {
        Self(map(0))
    }
}

impl Files {
    /// Keeps the file of a request that this run may not make, unless another has it.
    pub fn reserve<S: Source, P>(&mut self, wanted: &Wanted<P>, work: &Work<S>) -> Option<Claim> {
        Claim::of(wanted, &work.options.folder).filter(|claim| self.grants(*claim))
    }

    /// Gives a request that is about to start the file that it names, if any, or says why not.
    pub fn claim<S: Source, R: Reader>(
        &mut self,
        wanted: &Wanted<R::Policy>,
        reader: &R,
        work: &Work<S>,
    ) -> io::Result<Result<Option<Claim>, Failure>> {
        let folder = &work.options.folder;
        let Some((path, claim)) = wanted.path.as_ref().zip(Claim::of(wanted, folder)) else {
            return Ok(Ok(None));
        };
        let noted = work.journal.lock().file(claim.file)?;
        let is_own = noted.starts_with(&claim.owner.0);
        let refusal = if noted.get(size_of::<Key>()).is_some() {
            (!is_own).then(|| {
                format!("the job has saved another request as {path:?}; name another file, or a new --job")
            })
        } else if !self.grants(claim) {
            Some(format!("another request is saved as {path:?}; rename one"))
        } else if is_own || !wanted.is_row || matches!(folder, Folder::Named(_)) {
            None
        } else if reader.finds(path) {
            Some(format!(
                "the column `path` names {path:?}, which exists; give --output-dir, or rename the column"
            ))
        } else {
            // A run that dies may leave the file of a request that is not done.
            work.journal.lock().note_file(claim.file, &claim.owner.0)?;
            None
        };
        Ok(refusal.map_or(Ok(Some(claim)), |message| Err(invalid(message))))
    }

    fn grants(&mut self, Claim { file, owner }: Claim) -> bool {
        let [file, owner] = [file, owner].map(|key| u128::from_le_bytes(key.0) as u64);
        *self.0.entry(file).or_insert(owner) == owner
    }
}

impl Claim {
    fn of<P>(wanted: &Wanted<P>, folder: &Folder) -> Option<Self> {
        let (path, Folder::Working(folder) | Folder::Named(folder)) =
            (wanted.path.as_ref()?, folder);
        let steps = path.strip_prefix(folder).unwrap_or(path).components();
        let steps = steps.filter(|step| *step != Component::CurDir);
        let steps = steps.map(|step| step.as_os_str().as_encoded_bytes());
        let file = Key::of([&b"file"[..]].into_iter().chain(steps));
        Some(Self { file, owner: Key::of_request(&wanted.request, "", &[]) })
    }

    /// The note of a file is its owner, and one more byte once it is saved.
    pub fn note_saved<S: Source>(self, work: &Work<S>) -> io::Result<()> {
        work.journal.lock().note_file(self.file, &[&self.owner.0[..], &[1]].concat())
    }
}
