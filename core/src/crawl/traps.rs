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
/// The cost of a suspect link on a page that repeats another exactly.
const FULL_COST: u64 = 200;
const TEXT_SLOTS: usize = 1 << 16;

/// Fingerprints of what a page says outside its tags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Text {
    exact: u64,
    /// Without the words that have a digit in them, or look like part of a URL.
    words: u64,
}

impl Text {
    pub fn of(body: &[u8]) -> Self {
        let (mut text, mut rest) =
            (Self { exact: xxh3_64(b"exact"), words: xxh3_64(b"words") }, body);
        while !rest.is_empty() {
            let (run, tag) = rest.split_at(memchr::memchr(b'<', rest).unwrap_or(rest.len()));
            for word in run.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()) {
                text.exact = xxh3_64_with_seed(word, text.exact);
                if !word.iter().any(|byte| matches!(byte, b'/'..=b'9' | b'=')) {
                    text.words = xxh3_64_with_seed(word, text.words);
                }
            }
            rest = memchr::memchr(b'>', tag).map_or(&[], |end| &tag[end + 1..]);
        }
        text
    }
}

/// A page whose links are being judged. Its text is looked at only if one of them is suspect.
pub(super) struct Source<'a> {
    url: &'a Url,
    body: Option<&'a [u8]>,
    pub text: Option<Text>,
    novelty: Option<Novelty>,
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
        Self { url, body, text, novelty: None, paid_for_depth: false }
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
    parts: Map<u64, Part>,
    /// Recent texts. A trap repeats itself often, so it does not matter that some are pushed out.
    texts: Box<[u64]>,
}

impl Traps {
    pub fn new(limit: u32, seed: u64) -> Self {
        let texts = vec![0; TEXT_SLOTS].into();
        Self { allowance: u64::from(limit) * FULL_COST, parts: map(seed), texts }
    }

    /// Judges a link that is new to the crawl.
    pub fn check(&mut self, source: &mut Source<'_>, link: &Url, depth: u32) -> Result<(), Skip> {
        let segments = || link.path().split('/').skip(1);
        let length = segments().count();
        if length > MAX_REPEATS && repeats(segments().collect()) {
            return Err(Skip::Repeats);
        }
        let plain = link.query().is_none() && length < LONG_PATH && !segments().any(is_token);
        if plain && depth <= SHALLOW {
            return Ok(());
        }
        let name = part_of(source.url);
        let part = self.parts.entry(name).or_default();
        // A wide site pays for each level, and not for each page on it.
        let deeper = depth > SHALLOW && (depth > part.deepest || link.query().is_some());
        let suspect = deeper && !source.paid_for_depth || !plain && !part.is_numbered(link);
        if plain && !suspect {
            return Ok(());
        }
        let novelty = *source.novelty.get_or_insert_with(|| {
            source.text = source.text.or_else(|| source.body.map(Text::of));
            let mut is_old = |text: u64| {
                let text = text ^ name;
                std::mem::replace(&mut self.texts[text as usize % TEXT_SLOTS], text) == text
            };
            match source.text.map(|text| (is_old(text.exact), is_old(text.words))) {
                Some((true, _)) => Novelty::Nothing,
                Some((_, true)) => Novelty::Numbers,
                _ => Novelty::Words,
            }
        });
        let cost = match (novelty, suspect) {
            (Novelty::Nothing, true) => FULL_COST,
            (Novelty::Numbers, true) => FULL_COST / 4,
            (Novelty::Nothing, false) => FULL_COST / 50,
            (Novelty::Numbers, false) | (Novelty::Words, _) => 0,
        };
        if part.spent + cost > self.allowance {
            return Err(Skip::Variants);
        }
        part.spent += cost;
        part.deepest = part.deepest.max(depth);
        source.paid_for_depth = true;
        Ok(())
    }
}

impl Part {
    /// Whether `url` is one of a series such as `?id=1`, `?id=2`.
    fn is_numbered(&mut self, url: &Url) -> bool {
        let target = url[Position::BeforePath..].bytes();
        let mut pairs = url.query().unwrap_or_default().split('&');
        if target.clone().filter(u8::is_ascii_digit).count() > SERIAL_DIGITS
            || pairs.any(|pair| pair.split('=').next().is_some_and(may_name_session))
        {
            return false;
        }
        let pattern = xxh3_64(&target.filter(|byte| !byte.is_ascii_digit()).collect::<Vec<_>>());
        if !self.patterns.contains(&pattern) && self.patterns.len() < FREE_PATTERNS {
            self.patterns.push(pattern);
        }
        self.patterns.contains(&pattern)
    }
}

fn part_of(url: &Url) -> u64 {
    let first = url.path().split('/').nth(1).unwrap_or_default();
    let first = if first.contains(|c: char| c.is_ascii_digit()) { "0" } else { first };
    xxh3_64_with_seed(first.as_bytes(), xxh3_64(crate::site_name(url).as_bytes()))
}

fn repeats(mut segments: Vec<&str>) -> bool {
    segments.sort_unstable();
    segments.chunk_by(|a, b| a == b).any(|same| same.len() > MAX_REPEATS)
}
