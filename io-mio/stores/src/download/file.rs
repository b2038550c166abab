//! Writes a body beside its target, and renames it into place once it is whole.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use http::HeaderValue;
use politeness::{Delivery, Partial, Sink};

use super::part::Part;
use super::{Fingerprint, Unsynced};

/// A body gets its note at this size or when it breaks off, so that most pages never need one.
const WORTH_A_NOTE: u64 = 32 << 10;
/// How many writers may fetch one request to one path at a time.
const MAX_RIVALS: usize = 1000;

/// Where one request's body goes. Each try calls `begin`, `write`, and then `commit` or `abort`. Dropping it aborts.
///
/// Errors name the file. A file is open only during a try, except for a device or a pipe.
pub struct FileSink {
    target: PathBuf,
    kind: Kind,
}

enum Kind {
    Regular(Download),
    /// A device or a pipe, which is written in place and cannot take bytes back.
    Direct {
        file: Option<File>,
        written: u64,
    },
}

struct Download {
    request: Fingerprint,
    /// Those of the file that will be replaced.
    permissions: Option<Permissions>,
    part: Part,
    current: Option<Try>,
}

struct Try {
    file: File,
    length: u64,
    validator: Option<HeaderValue>,
    has_note: bool,
    expected: Option<u64>,
    /// The length at which the disk is next looked at.
    next_look: u64,
}

impl FileSink {
    /// Looks at `target` but changes nothing. A symbolic link is followed, and a folder is refused.
    pub fn new(target: &Path, request: Fingerprint) -> io::Result<Self> {
        let found = fs::metadata(target).ok();
        let names_folder =
            target.file_name().is_none() || target.as_os_str().as_encoded_bytes().ends_with(b"/");
        if names_folder || found.as_ref().is_some_and(fs::Metadata::is_dir) {
            return Err(naming(
                target,
                &io::Error::new(io::ErrorKind::IsADirectory, "it is a folder; name a file in it"),
            ));
        }
        let is_link = found.is_some() && target.is_symlink();
        // `/dev/stdout` may lead to a regular file, which is not ours to replace.
        let is_descriptor = is_link && (target.starts_with("/dev") || target.starts_with("/proc"));
        if is_descriptor || found.as_ref().is_some_and(|found| !found.is_file()) {
            return Ok(Self {
                target: target.to_owned(),
                kind: Kind::Direct { file: None, written: 0 },
            });
        }
        let target = if is_link {
            target.canonicalize().map_err(|error| naming(target, &error))?
        } else {
            target.to_owned()
        };
        let part = Part::of(&target, request, 0);
        let download = Download {
            request,
            permissions: found.map(|found| found.permissions()),
            part,
            current: None,
        };
        Ok(Self { target, kind: Kind::Regular(download) })
    }

    /// False for a device or a pipe, whose request needs [`Delivery::Stream`].
    pub fn can_start_over(&self) -> bool {
        matches!(self.kind, Kind::Regular(_))
    }

    /// What an earlier run left of the same request to the same target.
    pub fn partial(&self) -> Option<Partial> {
        let Kind::Regular(download) = &self.kind else { return None };
        download.part.partial()
    }

    /// How its request's body must be delivered; see [`Delivery::File`] for `cacheable`.
    pub fn delivery(&self, cacheable: bool) -> Delivery {
        if self.can_start_over() {
            Delivery::File { partial: self.partial().map(Box::new), cacheable }
        } else {
            Delivery::Stream
        }
    }

    /// Takes any step of a body. Returns whether that is now whole, and waits for its [`commit`](Self::commit).
    pub fn step(&mut self, step: Sink) -> io::Result<bool> {
        match step {
            Sink::Begin { offset, validator } => self.begin(offset, validator)?,
            Sink::Expect(length) => self.expect(length)?,
            Sink::Data(bytes) => self.write(&bytes)?,
            Sink::Commit => return Ok(true),
            Sink::Abort => self.abort()?,
            _ => {}
        }
        Ok(false)
    }

    /// Keeps the first `offset` bytes and drops the rest. With a `validator`, what follows can be gone on from later.
    ///
    /// Fails with [`io::ErrorKind::Interrupted`] if those bytes are no longer there, because another writer
    /// has finished or restarted the same download. Asking again from the start puts that right.
    pub fn begin(&mut self, offset: u64, validator: Option<HeaderValue>) -> io::Result<()> {
        let result = match &mut self.kind {
            Kind::Regular(download) => {
                download.abort().and_then(|()| download.begin(&self.target, offset, validator))
            }
            Kind::Direct { written, .. } if *written != offset => {
                Err(io::Error::other("it cannot take back what it has had"))
            }
            Kind::Direct { file: Some(_), .. } => Ok(()),
            Kind::Direct { file, .. } => {
                File::options().append(true).open(&self.target).map(|opened| *file = Some(opened))
            }
        };
        self.named(result)
    }

    /// Says how long the body that has begun is to be in all.
    ///
    /// If that will not fit on the disk, the try is aborted, and the error holds a [`Failure`](politeness::Failure).
    pub fn expect(&mut self, length: u64) -> io::Result<()> {
        let Kind::Regular(download) = &mut self.kind else { return Ok(()) };
        let Some(current) = &mut download.current else { return Ok(()) };
        (current.expected, current.next_look) = (Some(length), length.saturating_add(1));
        download.check_room()
    }

    /// Adds the body's next bytes.
    ///
    /// A body of unknown length that is about to fill the disk is deleted, and the error holds a
    /// [`Failure`](politeness::Failure).
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        if let Kind::Regular(download) = &mut self.kind
            && let Some(current) = download.current.as_mut().filter(|it| it.length >= it.next_look)
        {
            current.next_look = current.length + Sink::LARGE;
            download.check_room()?;
        }
        let result = match &mut self.kind {
            Kind::Regular(download) => download.write(bytes),
            Kind::Direct { file, written } => {
                *written += bytes.len() as u64;
                file.as_mut().ok_or_else(not_begun).and_then(|file| file.write_all(bytes))
            }
        };
        self.named(result)
    }

    /// Has the body that is being written end up at `target`, which must be on the same file system.
    /// Its part keeps its name, so a download is found again before its answer is known.
    pub fn retarget(&mut self, target: &Path) -> io::Result<()> {
        let Kind::Regular(download) = &self.kind else { return Ok(()) };
        let other = Self::new(target, download.request)?;
        let Kind::Regular(replaced) = &other.kind else {
            let error = io::Error::new(io::ErrorKind::AlreadyExists, "it is not a regular file");
            return Err(naming(target, &error));
        };
        if let (Some(current), Some(permissions)) = (&download.current, &replaced.permissions) {
            let _ = current.file.set_permissions(crate::os::successor(permissions));
        }
        self.target = other.target;
        Ok(())
    }

    /// Gives the body its final name. If `durable`, both are on the disk when this returns.
    pub fn commit(&mut self, durable: bool) -> io::Result<()> {
        let result = match &mut self.kind {
            Kind::Regular(download) => download.commit(&self.target, durable),
            Kind::Direct { file, .. } => file.take().map(drop).ok_or_else(not_begun),
        };
        self.named(result)
    }

    /// Gives the body its final name, and leaves it to `unsynced` to put both on the disk.
    pub fn commit_among(&mut self, unsynced: &Unsynced) -> io::Result<()> {
        self.commit(false)?;
        if self.can_start_over() { self.named(unsynced.add(&self.target)) } else { Ok(()) }
    }

    /// Ends a try that broke off. Its bytes stay only if it had a validator.
    pub fn abort(&mut self) -> io::Result<()> {
        let Kind::Regular(download) = &mut self.kind else { return Ok(()) };
        let result = download.abort();
        self.named(result)
    }

    fn named(&self, result: io::Result<()>) -> io::Result<()> {
        result.map_err(|error| naming(&self.target, &error))
    }
}

impl Download {
    fn begin(
        &mut self,
        target: &Path,
        offset: u64,
        validator: Option<HeaderValue>,
    ) -> io::Result<()> {
        let (file, length) = if offset == 0 {
            self.start_over(target)?
        } else {
            self.go_on(offset, validator.as_ref())?
        };
        if length > offset {
            file.set_len(offset)?;
        }
        if let Some(permissions) = &self.permissions {
            // Not every file system has permissions.
            let _ = file.set_permissions(crate::os::successor(permissions));
        }
        self.current = Some(Try {
            file,
            length: offset,
            validator,
            has_note: offset > 0,
            expected: None,
            next_look: offset + Sink::LARGE,
        });
        Ok(())
    }

    fn start_over(&mut self, target: &Path) -> io::Result<(File, u64)> {
        for rival in 0..MAX_RIVALS {
            self.part = Part::of(target, self.request, rival);
            if let Some(locked) = self.part.lock()? {
                // First, so that an old note never vouches for new bytes.
                self.part.remove_note()?;
                return Ok(locked);
            }
        }
        Err(io::Error::new(
            io::ErrorKind::ResourceBusy,
            "too many are saving the same request there at once",
        ))
    }

    fn go_on(&self, offset: u64, validator: Option<&HeaderValue>) -> io::Result<(File, u64)> {
        let fits = || {
            self.part
                .partial()
                .is_some_and(|kept| kept.length >= offset && Some(&kept.validator) == validator)
        };
        // Asked before locking, which would make a missing file, and again when nobody can change the answer.
        let locked = if fits() { self.part.lock()?.filter(|_| fits()) } else { None };
        locked.ok_or_else(|| {
            io::Error::new(
                io::ErrorKind::Interrupted,
                "another download has taken its start; ask for it again",
            )
        })
    }

    fn check_room(&mut self) -> io::Result<()> {
        let current = self.current.as_mut().ok_or_else(not_begun)?;
        let Some(free) = crate::os::free_space(&current.file) else { return Ok(()) };
        let Err(failure) = Sink::check_room(current.length, current.expected, free) else {
            return Ok(());
        };
        // The start of a file of known length is worth keeping until there is room for the rest.
        if current.expected.is_none_or(|whole| whole < current.length) {
            current.validator = None;
        }
        self.abort()?;
        Err(io::Error::new(io::ErrorKind::StorageFull, failure))
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let current = self.current.as_mut().ok_or_else(not_begun)?;
        if let Err(error) = current.file.write_all(bytes) {
            // With a gap in it, this try must never be committed.
            let _ = self.abort();
            return Err(error);
        }
        current.length += bytes.len() as u64;
        if current.length >= WORTH_A_NOTE { current.note(&self.part) } else { Ok(()) }
    }

    fn commit(&mut self, target: &Path, durable: bool) -> io::Result<()> {
        let current = self.current.as_mut().ok_or_else(not_begun)?;
        if durable {
            current.file.sync_data()?;
        }
        // The lock covers the note only while the part has its name.
        if std::mem::take(&mut current.has_note) {
            self.part.remove_note()?;
        }
        fs::rename(&self.part.path, target)?;
        self.current = None;
        if durable {
            File::open(target.with_file_name("."))?.sync_all()?;
        }
        Ok(())
    }

    fn abort(&mut self) -> io::Result<()> {
        match self.current.take() {
            Some(mut current) if current.validator.is_some() && current.length > 0 => {
                current.note(&self.part)
            }
            Some(_locked) => {
                self.part.remove_note().and_then(|()| fs::remove_file(&self.part.path))
            }
            None => Ok(()),
        }
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        // At worst a stray part stays, which the same request will reuse.
        let _ = self.abort();
    }
}

impl Try {
    fn note(&mut self, part: &Part) -> io::Result<()> {
        if let (Some(validator), false) = (&self.validator, self.has_note) {
            part.write_note(validator)?;
            self.has_note = true;
        }
        Ok(())
    }
}

fn not_begun() -> io::Error {
    io::Error::other("no download has begun")
}

fn naming(target: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot save to {}: {error}", target.display()))
}
