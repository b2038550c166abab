//! Many streams of bytes in one temporary file, each a chain of blocks. A block that has been read is used again.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use crate::os::Positioned;

/// Each block costs four bytes of memory, and each chain wastes half a block of disk.
const BLOCK: u64 = 1024;
const MAX_WRITE: usize = 256 << 10;

/// Bytes that were appended and not yet taken.
#[derive(Default)]
pub(super) struct Chain {
    len: u64,
    /// The position in the file of the first byte.
    start: u64,
    last_block: u32,
}

impl Chain {
    pub(super) fn len(&self) -> u64 {
        self.len
    }
}

pub(super) struct Disk {
    folder: PathBuf,
    file: Option<File>,
    has_failed: bool,
    /// For each block, the next of its chain or of the free blocks.
    next: Vec<u32>,
    /// Free blocks are used in the order in which they were freed, which tends to keep neighbours together.
    first_free: u32,
    last_free: u32,
    free: usize,
    /// Bytes for `pending_at`, gathered into one write.
    pending: Vec<u8>,
    pending_at: u64,
}

impl Disk {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            file: None,
            has_failed: false,
            next: Vec::new(),
            first_free: 0,
            last_free: 0,
            free: 0,
            pending: Vec::new(),
            pending_at: 0,
        }
    }

    /// Makes the file if there is none. Nothing is lost if this fails.
    pub(super) fn open(&mut self) -> io::Result<()> {
        if self.file.is_none() && !self.has_failed {
            self.file =
                Some(tempfile::tempfile_in(&self.folder).map_err(|error| self.explain(&error))?);
        }
        self.with_file(|_, _| Ok(()))
    }

    /// [`Disk::flush`] must come between this and [`Disk::take`].
    pub(super) fn append(&mut self, chain: &mut Chain, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let used = (chain.start + chain.len) % BLOCK;
            if used == 0 {
                let block = self.allocate();
                if chain.len == 0 {
                    chain.start = u64::from(block) * BLOCK;
                } else {
                    self.next[chain.last_block as usize] = block;
                }
                chain.last_block = block;
            }
            let part;
            (part, bytes) = bytes.split_at(bytes.len().min((BLOCK - used) as usize));
            self.write(u64::from(chain.last_block) * BLOCK + used, part)?;
            chain.len += part.len() as u64;
        }
        Ok(())
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.with_file(|file, disk| file.write_all_at(&disk.pending, disk.pending_at))?;
        self.pending.clear();
        Ok(())
    }

    /// Removes from a chain's front what one read gives: at least a byte, and at most `limit`.
    pub(super) fn take(&mut self, chain: &mut Chain, limit: usize) -> io::Result<Box<[u8]>> {
        let wanted = chain.len.min(limit as u64);
        let first = (chain.start / BLOCK) as u32;
        let mut last = first;
        let reach = |block: u32| (u64::from(block) + 1) * BLOCK - chain.start;
        while reach(last) < wanted && self.next[last as usize] == last + 1 {
            last += 1;
        }
        let count = wanted.min(reach(last));
        let ends_block = count == reach(last);
        let mut bytes = vec![0; count as usize];
        self.with_file(|file, _| file.read_exact_at(&mut bytes, chain.start))?;

        chain.len -= count;
        chain.start = match (chain.len, ends_block) {
            (0, _) => 0,
            (_, true) => u64::from(self.next[last as usize]) * BLOCK,
            (_, false) => chain.start + count,
        };
        (first..last + u32::from(ends_block || chain.len == 0))
            .for_each(|block| self.release(block));
        if self.free == self.next.len() {
            *self = Self::new(std::mem::take(&mut self.folder));
        }
        Ok(bytes.into())
    }

    fn write(&mut self, at: u64, bytes: &[u8]) -> io::Result<()> {
        // What follows the pending bytes in their block is the unused end of a chain, so it may be padded over.
        let end = self.pending_at + self.pending.len() as u64;
        let joins = at == end || at == end.next_multiple_of(BLOCK);
        if self.pending.is_empty() || self.pending.len() >= MAX_WRITE || !joins {
            self.flush()?;
            self.pending_at = at;
        }
        self.pending.resize((at - self.pending_at) as usize, 0);
        self.pending.extend_from_slice(bytes);
        Ok(())
    }

    fn allocate(&mut self) -> u32 {
        if self.free == 0 {
            self.next.push(0);
            return (self.next.len() - 1) as u32;
        }
        self.free -= 1;
        let block = self.first_free;
        self.first_free = self.next[block as usize];
        block
    }

    fn release(&mut self, block: u32) {
        if self.free == 0 {
            self.first_free = block;
        } else {
            self.next[self.last_free as usize] = block;
        }
        self.last_free = block;
        self.free += 1;
    }

    /// One failure closes the file for good, so that a half-written item is never read.
    fn with_file(&mut self, action: impl FnOnce(&File, &Self) -> io::Result<()>) -> io::Result<()> {
        let file =
            self.file.as_ref().ok_or_else(|| io::Error::other("an earlier write or read failed"));
        file.and_then(|file| action(file, self)).map_err(|error| {
            (self.file, self.has_failed) = (None, true);
            self.explain(&error)
        })
    }

    fn explain(&self, error: &io::Error) -> io::Error {
        let message = format!(
            "cannot keep waiting URLs in {}: {error}; check the disk, or set TMPDIR elsewhere",
            self.folder.display()
        );
        io::Error::new(error.kind(), message)
    }

    #[cfg(test)]
    pub(super) fn size(&self) -> u64 {
        self.file.as_ref().map_or(0, |file| file.metadata().unwrap().len())
    }
}
