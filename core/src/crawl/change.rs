//! How a page compares with the one that an earlier run had.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Write as _;

use http::StatusCode;
use imara_diff::{Algorithm, Diff, Hunk, InternedInput, Token};
use regex::Regex;
use serde::Serialize;
use url::Url;
use xxhash_rust::xxh3::xxh3_64;

use super::key::Keys;
use super::note::Version;
use super::{Page, Role};
use crate::Failure;

/// The unchanged lines on each side of a change in a diff.
const CONTEXT: u32 = 2;

/// How a page compares with an earlier run, by content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Change {
    /// That run did not have it.
    New,
    /// Its visible text or its links differ, or it has become a redirect. If that run kept no text of
    /// it, its body differs.
    Changed,
    /// Only other bytes of it differ, or what is to be ignored.
    Markup,
    /// Its body is the same, or the server answered 304.
    Unchanged,
    /// That run had it, and the server now answers 404 or 410.
    Gone,
}

/// Whether the server has said that there is no such page.
pub(super) fn is_gone(failure: &Failure) -> bool {
    matches!(failure.status(), Some(StatusCode::NOT_FOUND | StatusCode::GONE))
}

/// The terms of a comparison.
pub(super) struct Comparison<'a> {
    pub url: &'a Url,
    pub ignore: &'a [Regex],
    pub keys: &'a Keys,
}

impl Comparison<'_> {
    /// How `now` differs from `earlier`, with a unified diff if there is one to give.
    pub fn of(&self, earlier: Option<&Version>, now: &Version) -> (Change, Option<String>) {
        let Some(earlier) = earlier else { return (Change::New, None) };
        if earlier.content() == now.content() {
            return (Change::Unchanged, None);
        }
        let (Some(old), Some(new)) = (&earlier.shown, &now.shown) else {
            return (Change::Changed, None);
        };
        let diff = unified(&self.text(old), &self.text(new)).or_else(|| {
            let (old, mut new) = (self.links(earlier), self.links(now));
            // A link that is still there may be spelt anew, with another session.
            new.iter_mut()
                .for_each(|(key, link)| link.clone_from(old.get(key).unwrap_or(&link.clone())));
            let [old, new] = [old, new].map(|links| {
                let mut lines =
                    Vec::from_iter(links.into_values().map(|link| format!("<{link}>\n")));
                lines.sort_unstable();
                lines.concat()
            });
            unified(&old, &new)
        });
        (if diff.is_some() { Change::Changed } else { Change::Markup }, diff)
    }

    fn without_ignored(&self, line: &str) -> String {
        let patterns = self.ignore.iter();
        patterns.fold(line.to_owned(), |line, pattern| match pattern.replace_all(&line, "") {
            Cow::Borrowed(_) => line,
            // The space around it goes with it.
            Cow::Owned(rest) => Vec::from_iter(rest.split_whitespace()).join(" "),
        })
    }

    fn text(&self, shown: &str) -> String {
        let lines = shown.lines().map(|line| self.without_ignored(line));
        lines.filter(|line| !line.trim().is_empty()).map(|line| line + "\n").collect()
    }

    /// The links to other pages, by key. Those that are marked `nofollow` often have a fresh token.
    fn links(&self, version: &Version) -> BTreeMap<u64, String> {
        let page = Page { marked: Vec::new(), ..version.page() };
        let links =
            page.links(self.url).filter(|(role, link)| *role != Role::Asset && link != self.url);
        let key = |link: &str| {
            Url::parse(link).map_or(xxh3_64(link.as_bytes()), |it| self.keys.bare_key(&it).0)
        };
        let links = links.map(|(_, link)| self.without_ignored(link.as_str()));
        let links = links.filter(|link| !link.is_empty()).map(|link| (key(&link), link));
        let hrefs = page.links.iter().map(|(_, href)| href);
        let contacts = hrefs.filter(|href| href.starts_with("mailto:") || href.starts_with("tel:"));
        let contacts = contacts.map(|href| self.without_ignored(href));
        links.chain(contacts.map(|href| (xxh3_64(href.as_bytes()), href))).collect()
    }
}

/// The hunks of a unified diff, unless the texts are the same.
fn unified(old: &str, new: &str) -> Option<String> {
    if old == new {
        return None;
    }
    let input = InternedInput::new(old, new);
    let hunks = Vec::from_iter(Diff::compute(Algorithm::Myers, &input).hunks());
    let mut diff = String::new();
    let show = |diff: &mut String, sign: char, lines: &[Token], from: u32, to: u32| {
        for &line in &lines[from as usize..to as usize] {
            diff.push(sign);
            diff.push_str(input.interner[line]);
        }
    };
    for group in hunks.chunk_by(|a, b| b.before.start - a.before.end <= 2 * CONTEXT) {
        let (first, last) = (&group[0], &group[group.len() - 1]);
        let lead = first.before.start.min(CONTEXT);
        let tail = (input.before.len() as u32 - last.before.end).min(CONTEXT);
        let span = |start: u32, end: u32| match end + tail - (start - lead) {
            0 => format!("{start},0"),
            length => format!("{},{length}", start - lead + 1),
        };
        let (before, after) =
            (span(first.before.start, last.before.end), span(first.after.start, last.after.end));
        _ = writeln!(diff, "@@ -{before} +{after} @@");
        let mut at = first.before.start - lead;
        for Hunk { before, after } in group {
            show(&mut diff, ' ', &input.before, at, before.start);
            show(&mut diff, '-', &input.before, before.start, before.end);
            show(&mut diff, '+', &input.after, after.start, after.end);
            at = before.end;
        }
        show(&mut diff, ' ', &input.before, at, at + tail);
    }
    Some(diff)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diff_has_the_hunks_that_diff_u2_gives() {
        let lines = |text: &str| String::from_iter(text.chars().flat_map(|letter| [letter, '\n']));
        let diff = |old, new| unified(&lines(old), &lines(new)).unwrap().replace('\n', "|");
        assert_eq!(
            diff("abcdefghijk", "abcXefghijkl"),
            "@@ -2,5 +2,5 @@| b| c|-d|+X| e| f|@@ -10,2 +10,3 @@| j| k|+l|"
        );
        assert_eq!(diff("", "a"), "@@ -0,0 +1,1 @@|+a|");
    }
}
