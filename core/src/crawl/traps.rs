//! Telling an endless site from a large one.
//!
//! No count of URLs can: `?id=200000` may be a real page. What gives a trap away is that it keeps
//! making links without saying anything new. So a link that could be one of an endless family costs
//! something if the page that it is on repeats the text of an earlier page, and each part of a site
//! has only so much to spend. Pages with words of their own spend nothing.

use serde::{Deserialize, Serialize};
use url::{Position, Url};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::Skip;
use super::key::{is_token, may_name_session};
use crate::hash::{Map, map};

/// The depth at which a crawl ends whatever the pages say, unless it has a depth limit of its own.
pub const MAX_DEPTH: u32 = 100_000;
/// The most times that one segment may occur in a path.
pub const MAX_REPEATS: usize = 6;
/// Past this depth, each step further is suspect.
const SHALLOW: u32 = 50;
/// A path with this many segments is suspect.
const LONG_PATH: usize = 5;
/// How many patterns of numbered URLs each part of a site gets for nothing.
const FREE_PATTERNS: usize = 32;
/// The digits in a URL that is numbered, rather than made up.
const SERIAL_DIGITS: usize = 7;
/// How many parts of a site have an allowance of their own. The others share one.
const OWN_PARTS: usize = 32;
/// The cost of a suspect link on a page that repeats another exactly.
const FULL_COST: u64 = 400;
/// The endings of files that lead to no pages.
const FILES: &str = "7z avif bin bz2 csv deb doc docx gif grb grib2 gz h5 hdf iso jpeg jpg json \
    mp3 mp4 nc parquet pdf png rpm svg tar tgz tif tiff webp woff2 xls xlsx xz zip zst";
const TEXT_SLOTS: usize = 1 << 16;

/// Fingerprints of what a page says outside its tags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Text {
    exact: u64,
    /// Without the words that have a digit in them, or look like part of a URL. The URLs in a
    /// sitemap are what it has to say, so they stay.
    words: u64,
}

impl Text {
    pub fn of(body: &[u8]) -> Self {
        let (mut text, mut rest) =
            (Self { exact: xxh3_64(b"exact"), words: xxh3_64(b"words") }, body);
        let mut is_listed = !body.contains(&b'<');
        while !rest.is_empty() {
            let (run, tag) = rest.split_at(memchr::memchr(b'<', rest).unwrap_or(rest.len()));
            for word in run.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()) {
                text.exact = xxh3_64_with_seed(word, text.exact);
                if is_listed || !word.iter().any(|byte| matches!(byte, b'/'..=b'9' | b'=')) {
                    text.words = xxh3_64_with_seed(word, text.words);
                }
            }
            let (tag, after) =
                tag.split_at(memchr::memchr(b'>', tag).map_or(tag.len(), |at| at + 1));
            (is_listed, rest) = (tag.ends_with(b"loc>"), after);
        }
        text
    }
}

/// A page whose links are being judged. Its text is looked at only if one of them may cost something.
pub(super) struct Source<'a> {
    url: &'a Url,
    body: Option<&'a [u8]>,
    pub text: Option<Text>,
    /// Its place in [`Traps::parts`], and what it says.
    standing: Option<(usize, Novelty)>,
    paid_for_depth: bool,
}

/// What a page says that earlier ones did not.
#[derive(Clone, Copy)]
enum Novelty {
    Nothing,
    Numbers,
    Words,
}

impl<'a> Source<'a> {
    pub fn new(url: &'a Url, body: Option<&'a [u8]>, text: Option<Text>) -> Self {
        Self { url, body, text, standing: None, paid_for_depth: false }
    }
}

/// The pages of a site whose paths start alike.
#[derive(Default)]
struct Part {
    spent: u64,
    deepest: u32,
    patterns: Vec<u64>,
}

pub(super) struct Traps {
    allowance: u64,
    /// How many more short paths pass without a look at any text. Most crawls end before.
    unexamined: u64,
    /// The names of each site's parts, with their places in `parts`.
    sites: Map<u64, Vec<(u64, usize)>>,
    parts: Vec<Part>,
    /// Recent texts. A trap repeats itself often, so it does not matter that some are pushed out.
    texts: Box<[u64]>,
}

impl Traps {
    pub fn new(limit: u32, seed: u64) -> Self {
        Self {
            allowance: u64::from(limit) * FULL_COST,
            unexamined: u64::from(limit) * 4,
            sites: map(seed),
            parts: Vec::new(),
            texts: vec![0; TEXT_SLOTS].into(),
        }
    }

    /// Judges a link that is new to the crawl.
    pub fn check(&mut self, source: &mut Source<'_>, link: &Url, depth: u32) -> Result<(), Skip> {
        let segments = || link.path().split('/').skip(1);
        let length = segments().count();
        if length > MAX_REPEATS && repeats(segments().collect()) {
            return Err(Skip::Repeats);
        }
        let plain = link.query().is_none() && length < LONG_PATH && !segments().any(is_token);
        if plain && depth <= SHALLOW && self.unexamined > 0 {
            self.unexamined -= 1;
            return Ok(());
        }
        let (place, novelty) = source.standing.unwrap_or_else(|| self.examine(source));
        source.standing = Some((place, novelty));
        let by_text = |nothing, numbers| match novelty {
            Novelty::Nothing => nothing,
            Novelty::Numbers => numbers,
            Novelty::Words => 0,
        };
        let part = &mut self.parts[place];
        let cost = if matches!(novelty, Novelty::Words) || is_file(link) {
            0
        } else if depth > SHALLOW && depth > part.deepest && !source.paid_for_depth {
            // A wide site pays this for each level, and not for each page on it.
            FULL_COST
        } else {
            let pattern = pattern_of(link);
            if !((plain || is_serial(link)) && part.has_series(pattern)) {
                by_text(FULL_COST, FULL_COST / 4)
            } else if depth > SHALLOW {
                FULL_COST / 10
            } else if plain {
                1
            } else if pattern == pattern_of(source.url) {
                // A list leads to items, and ends. A counter leads to more of its own kind.
                by_text(FULL_COST / 4, 1)
            } else {
                by_text(FULL_COST / 50, 1)
            }
        };
        if part.spent + cost > self.allowance {
            return Err(Skip::Variants);
        }
        part.spent += cost;
        if cost > 0 {
            (part.deepest, source.paid_for_depth) = (part.deepest.max(depth), true);
        }
        Ok(())
    }

    fn examine(&mut self, source: &mut Source<'_>) -> (usize, Novelty) {
        let place = self.part_of(source.url);
        source.text = source.text.or_else(|| source.body.map(Text::of));
        let mut is_old = |text: u64| {
            let text = text ^ place as u64;
            std::mem::replace(&mut self.texts[text as usize % TEXT_SLOTS], text) == text
        };
        let novelty = match source.text.map(|text| (is_old(text.exact), is_old(text.words))) {
            Some((true, _)) => Novelty::Nothing,
            Some((_, true)) => Novelty::Numbers,
            _ => Novelty::Words,
        };
        (place, novelty)
    }

    fn part_of(&mut self, url: &Url) -> usize {
        let first = url.path().split('/').nth(1).unwrap_or_default();
        let first = if first.contains(|c: char| c.is_ascii_digit()) { "0" } else { first };
        let named = self.sites.entry(xxh3_64(crate::site_name(url).as_bytes())).or_default();
        let name = xxh3_64(first.as_bytes());
        // The one past the last is for all the rest, or a trap could make up parts too.
        let known = named.iter().find(|part| part.0 == name).or(named.get(OWN_PARTS));
        known.map(|part| part.1).unwrap_or_else(|| {
            named.push((name, self.parts.len()));
            self.parts.push(Part::default());
            self.parts.len() - 1
        })
    }
}

impl Part {
    /// Whether URLs of this pattern count as a series, such as `?id=1`, `?id=2`.
    fn has_series(&mut self, pattern: u64) -> bool {
        if !self.patterns.contains(&pattern) && self.patterns.len() < FREE_PATTERNS {
            self.patterns.push(pattern);
        }
        self.patterns.contains(&pattern)
    }
}

/// A fingerprint of the path and query without their digits.
fn pattern_of(url: &Url) -> u64 {
    let pieces = url[Position::BeforePath..].as_bytes().split(u8::is_ascii_digit);
    pieces.filter(|piece| !piece.is_empty()).fold(0, |hash, piece| xxh3_64_with_seed(piece, hash))
}

/// Whether the numbers in `url` may count pages, and not days or visits.
fn is_serial(url: &Url) -> bool {
    let mut pairs = url.query().unwrap_or_default().split('&');
    url[Position::BeforePath..].bytes().filter(u8::is_ascii_digit).count() <= SERIAL_DIGITS
        && !pairs.any(|pair| pair.split('=').next().is_some_and(may_name_session))
}

/// Whether `url` names a download, as those in a server's listing of a folder do.
fn is_file(url: &Url) -> bool {
    let is_known = |ending: &str| FILES.split(' ').any(|known| ending.eq_ignore_ascii_case(known));
    url.query().is_none() && url.path().rsplit_once('.').is_some_and(|(_, end)| is_known(end))
}

fn repeats(mut segments: Vec<&str>) -> bool {
    segments.sort_unstable();
    segments.chunk_by(|a, b| a == b).any(|same| same.len() > MAX_REPEATS)
}
