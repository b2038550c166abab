//! Knows a link that was dealt with before by its text, without parsing it as a URL.

use url::{Position, Url};
use xxhash_rust::xxh3::xxh3_64_with_seed as hash;

use super::Role;

const SLOTS: usize = 1 << 17;
/// The bits of a slot that hold the least depth at which its link was met.
const DEPTH: u64 = SLOTS as u64 - 1;

/// A table of fixed size, in which a newer link may push out an older one.
pub(super) struct Memo(Box<[u64]>);

/// Stands for what a link resolves to: equal prints mean equal URLs, but not the other way round.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Print(u64);

impl Memo {
    pub fn new() -> Self {
        Self(vec![0; SLOTS].into())
    }

    #[inline]
    pub fn has(&self, link: Print, depth: u32) -> bool {
        let slot = self.0[(link.0 & DEPTH) as usize];
        slot & !DEPTH == link.0 & !DEPTH && slot & DEPTH <= u64::from(depth)
    }

    pub fn insert(&mut self, link: Print, depth: u32) {
        if u64::from(depth) <= DEPTH {
            self.0[(link.0 & DEPTH) as usize] = link.0 & !DEPTH | u64::from(depth);
        }
    }
}

/// The parts of a base URL that different kinds of link depend on, hashed.
pub(super) struct Base {
    nothing: u64,
    origin: u64,
    /// From the root down to the base's own folder.
    folders: Vec<u64>,
    all: u64,
}

impl Base {
    /// `seed` stands for all else that decides what becomes of a link.
    pub fn new(url: &Url, seed: u64) -> Self {
        let origin = hash(url[..Position::BeforePath].as_bytes(), seed);
        // `url` will not climb above what looks like a drive letter, so such a path is left whole.
        let path = if url.path().contains([':', '|']) { "" } else { url.path() };
        let folders = path.split_inclusive('/').filter(|part| part.ends_with('/'));
        let folders = folders.scan(origin, |above, folder| {
            *above = hash(folder.as_bytes(), *above);
            Some(*above)
        });
        let all = hash(url.as_str().as_bytes(), !seed);
        Self { nothing: seed, origin, folders: folders.collect(), all }
    }

    #[inline]
    pub fn print(&self, role: Role, href: &str) -> Print {
        let (mut rest, mut up) = (href.as_bytes(), 0);
        while let Some(below) = rest.strip_prefix(b"../") {
            (rest, up) = (below, up + 1);
        }
        let (seed, text) = match rest {
            [b'/', ..] if up == 0 => (self.origin, rest),
            _ if up == 0 && (rest.starts_with(b"https://") || rest.starts_with(b"http://")) => {
                (self.nothing, rest)
            }
            [first, ..]
                if first.is_ascii_alphanumeric() && memchr::memchr(b':', rest).is_none() =>
            {
                let folder = self.folders.get(self.folders.len().saturating_sub(up + 1));
                folder.map_or((self.all, href.as_bytes()), |&folder| (folder, rest))
            }
            _ => (self.all, href.as_bytes()),
        };
        // Seeds that differ by little make short texts collide.
        Print(hash(text, seed.rotate_left(role as u32)))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn links_with_one_print_resolve_to_one_url() {
        let bases = "http://a/ http://a/p http://a/p?q http://a/x/ http://a/x/p http://a/x/y/ \
            http://a/x//p http://b/x/p https://a/x/p http://u@a/x/p http://a/x/C:/p";
        let pieces = ["", "../", "./", "/", "x/", "p", "?q", "http:", "http://", " ", "\\", "%2e"];
        let (mut urls, mut links) = (BTreeMap::new(), 0);
        for url in bases.split(' ').map(|base| Url::parse(base).unwrap()) {
            let base = Base::new(&url, 1);
            for n in 0..pieces.len().pow(3) {
                let href = [1, 12, 144].map(|place| pieces[n / place % 12]).concat();
                let target = url.join(&href).ok();
                let earlier = urls.entry(base.print(Role::Page, &href).0).or_insert(target.clone());
                assert_eq!(*earlier, target, "{href:?} on {url}");
                links += 1;
            }
        }
        assert!(urls.len() < links * 3 / 4);
    }
}
