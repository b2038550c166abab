//! Reads a file's lines and keeps those that are meant for us.

use std::time::Duration;

use percent_encoding::percent_encode_byte;
use robotstxt::{RobotsParseHandler, parse_robotstxt};

use super::index::Rule;
use super::{Agent, MAX_SIZE, Signal, pattern};

pub(super) const SIGNAL_NAMES: [&str; 2] = ["content-signal", "content-usage"];

/// All the groups for one name, merged.
#[derive(Default)]
pub(super) struct Group {
    pub(super) rules: Vec<Rule<String>>,
    pub(super) crawl_delay: Option<Duration>,
    pub(super) signals: Vec<Signal>,
}

/// The group that `agent` must obey, and the file's sitemaps.
pub(super) fn read(file: &[u8], agent: &Agent) -> (Group, Vec<Box<str>>) {
    let mut reader = Reader {
        agent,
        ours: None,
        everyones: Group::default(),
        sitemaps: Vec::new(),
        // A rule above the first group binds nobody. A delay or terms there can only be meant for all.
        rules_for: Audience { named: Named::Others, closed: true },
        delay_for: Audience { named: Named::Everyone, closed: true },
        signals_for: Audience { named: Named::Everyone, closed: true },
    };
    parse_robotstxt(&for_parser(within_limit(file)), &mut reader);
    (reader.ours.unwrap_or(reader.everyones), reader.sitemaps)
}

/// Half a rule says something else than the whole, so a cut line goes altogether.
fn within_limit(file: &[u8]) -> &[u8] {
    match file.get(..=MAX_SIZE) {
        Some(head) => &head[..memchr::memrchr2(b'\n', b'\r', head).unwrap_or(0)],
        None => file,
    }
}

/// The parser loses a first line that has a byte-order mark, can panic on text that is not ASCII, and drops what
/// follows a stray `%`. It is shown none of these.
fn for_parser(file: &[u8]) -> String {
    let mark = file.iter().zip(b"\xEF\xBB\xBF").take_while(|(byte, mark)| byte == mark).count();
    let mut text = String::with_capacity(file.len());
    for (at, &byte) in file.iter().enumerate().skip(mark) {
        if !byte.is_ascii() || byte == b'%' && pattern::escaped_byte(&file[at..]).is_none() {
            text.push_str(percent_encode_byte(byte));
        } else {
            text.push(char::from(byte));
        }
    }
    text
}

/// How closely a run of `User-agent` lines names us.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Named {
    Others,
    Everyone,
    Us,
}

/// Whom the next line of some kind addresses.
///
/// Only a rule ends a group. But in a file that lists one agent after another, each with only a `Crawl-delay`, every
/// delay is meant for the names just above it, so each kind of line has its own audience.
struct Audience {
    named: Named,
    /// The next `User-agent` line starts a new audience.
    closed: bool,
}

impl Audience {
    fn add(&mut self, named: Named) {
        self.named = if self.closed { named } else { self.named.max(named) };
        self.closed = false;
    }

    fn address(&mut self) -> Named {
        self.closed = true;
        self.named
    }
}

struct Reader<'a> {
    agent: &'a Agent,
    ours: Option<Group>,
    everyones: Group,
    sitemaps: Vec<Box<str>>,
    rules_for: Audience,
    delay_for: Audience,
    signals_for: Audience,
}

impl Reader<'_> {
    fn group(&mut self, named: Named) -> Option<&mut Group> {
        match named {
            Named::Others => None,
            Named::Everyone => Some(&mut self.everyones),
            Named::Us => self.ours.as_mut(),
        }
    }

    fn rule(&mut self, line: u32, value: &str, allow: bool) {
        let named = self.rules_for.address();
        self.delay_for.closed = true;
        self.signals_for.closed = true;
        if let Some(group) = self.group(named)
            && value.starts_with(['/', '*'])
        {
            group.rules.push(Rule { pattern: pattern::of_rule(value), allow, line });
        }
    }
}

impl RobotsParseHandler for Reader<'_> {
    fn handle_robots_start(&mut self) {}

    fn handle_robots_end(&mut self) {}

    fn handle_user_agent(&mut self, _line: u32, value: &str) {
        let named = if self.agent.is_named_by(value) {
            self.ours.get_or_insert_default();
            Named::Us
        } else if value.split_ascii_whitespace().next() == Some("*") {
            Named::Everyone
        } else {
            Named::Others
        };
        for audience in [&mut self.rules_for, &mut self.delay_for, &mut self.signals_for] {
            audience.add(named);
        }
    }

    fn handle_allow(&mut self, line: u32, value: &str) {
        self.rule(line, value, true);
    }

    fn handle_disallow(&mut self, line: u32, value: &str) {
        self.rule(line, value, false);
    }

    fn handle_sitemap(&mut self, _line: u32, value: &str) {
        if !value.is_empty() {
            self.sitemaps.push(value.into());
        }
    }

    fn handle_unknown_action(&mut self, _line: u32, key: &str, value: &str) {
        if ["crawl-delay", "crawl delay", "crawldelay"]
            .iter()
            .any(|name| key.eq_ignore_ascii_case(name))
        {
            let named = self.delay_for.address();
            if let Some(group) = self.group(named) {
                group.crawl_delay = group.crawl_delay.max(seconds(value));
            }
        } else if let Some(name) =
            SIGNAL_NAMES.into_iter().find(|name| key.eq_ignore_ascii_case(name))
        {
            let named = self.signals_for.address();
            if let Some(group) = self.group(named) {
                group.signals.extend(signal(name, value));
            }
        }
    }
}

/// A number of seconds, with or without the unit's name.
fn seconds(value: &str) -> Option<Duration> {
    let number = ["seconds", "second", "sec", "s"]
        .iter()
        .find_map(|unit| value.strip_suffix(unit))
        .unwrap_or(value);
    let number = number.trim_end();
    let is_numeral = number.starts_with(|c: char| c.is_ascii_digit() || c == '.');
    let seconds = number.parse().ok().filter(|_| is_numeral)?;
    Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

/// Terms, with or without a path in front.
fn signal(name: &'static str, value: &str) -> Option<Signal> {
    let (path, terms) =
        if value.starts_with('/') { value.split_once([' ', '\t'])? } else { ("", value) };
    let terms = terms.trim_start();
    (!terms.is_empty()).then(|| Signal {
        name,
        value: terms.into(),
        pattern: pattern::of_rule(path).into(),
    })
}
