//! The marks by which an answer says that it is not the page: one table for heads, one for bodies.

use std::sync::LazyLock;
use std::time::Duration;

use http::{StatusCode, header};
use regex::bytes::Regex;

use crate::{Head, sign_in};

/// Each vendor of challenges, with the header that it documents and how its value starts.
/// DataDome's `x-datadome` is on ordinary pages too, so it counts only on a refusal.
const CHALLENGES: &[(&str, &str, &str, Option<StatusCode>)] = &[
    ("Cloudflare", "cf-mitigated", "challenge", None),
    ("AWS WAF", "x-amzn-waf-action", "challenge", None),
    ("AWS WAF", "x-amzn-waf-action", "captcha", None),
    ("Vercel", "x-vercel-mitigated", "challenge", None),
    ("DataDome", "x-dd-b", "", None),
    ("DataDome", "x-datadome", "protected", Some(StatusCode::FORBIDDEN)),
];

/// The vendor of the challenge that `head` announces.
pub(super) fn challenge(head: &Head) -> Option<&'static str> {
    // One pass over the names costs less than a look-up for each row.
    let mut own = head.headers.iter().filter(|(name, _)| {
        matches!(name.as_str().as_bytes(), [b'x', b'-', ..] | [b'c', b'f', b'-', ..])
    });
    own.find_map(|(name, value)| {
        let starts = |start: &str| {
            value
                .as_bytes()
                .get(..start.len())
                .is_some_and(|it| it.eq_ignore_ascii_case(start.as_bytes()))
        };
        let fits = |status: Option<StatusCode>| status.is_none_or(|status| status == head.status);
        CHALLENGES.iter().find(|row| name == row.1 && starts(row.2) && fits(row.3)).map(|row| row.0)
    })
}

/// The error by which MediaWiki says that it is too busy, which it does under 200.
pub(super) fn lag(headers: &http::HeaderMap) -> Option<&'static str> {
    static CODES: http::HeaderName = http::HeaderName::from_static("mediawiki-api-error");
    let codes = headers.get(&CODES)?.to_str().ok()?;
    ["maxlag", "ratelimited"]
        .into_iter()
        .find(|lag| codes.split(',').any(|code| code.trim() == *lag))
}

/// What a body gives away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mark {
    /// A challenge of this vendor.
    Challenge(&'static str),
    /// A limit on our rate, with the wait that the site's published rules name for it.
    RateLimit(Duration),
    PasswordField,
    /// A password field, under a title that says to sign in.
    SignInPage,
}

/// What a body is searched for, and how far.
#[derive(Debug)]
struct Search {
    pattern: Regex,
    within: usize,
}

impl Search {
    fn new(further: &str, within: usize) -> Self {
        // Quoted in a page's text, the tag would be escaped.
        let anubis = r#"<script id="anubis_(?:challenge|version)""#;
        Self {
            pattern: Regex::new(&format!("{anubis}{further}")).expect("a valid pattern"),
            within,
        }
    }
}

const GITHUB: &str = "exceeded a secondary rate limit";
const SEC: &str = "Request Rate Threshold Exceeded";
/// No mark is longer.
const OVERLAP: usize = 48;

static IN_PAGE: LazyLock<Search> = LazyLock::new(|| Search::new("", 16 << 10));
static IN_REFUSAL: LazyLock<Search> =
    LazyLock::new(|| Search::new(&format!("|{GITHUB}|{SEC}"), 16 << 10));
static IN_SIGN_IN: LazyLock<Search> =
    LazyLock::new(|| Search::new(r#"|(?i-u:\stype\s{0,3}=\s{0,3}["']?password)"#, 1 << 20));

static TITLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i-u)<title[^>]*>([^<]*)<").expect("a valid pattern"));

/// What is known of a page's title.
#[derive(Debug)]
enum Title {
    Immaterial,
    /// It has not ended in these first bytes of the page.
    Awaited(Vec<u8>),
    SaysSignIn,
}

/// Looks for a [`Mark`] in a body, however it is split.
#[derive(Debug)]
pub(super) struct Screen {
    search: &'static Search,
    read: usize,
    /// The last bytes that were read.
    tail: [u8; OVERLAP],
    title: Title,
}

impl Screen {
    /// A screen for the body of `head`, if it can have a mark. `is_sign_in` tells whether a
    /// password field would matter; if the request `is_signed_in`, the page's title may say so too.
    pub fn of(head: &Head, is_sign_in: impl FnOnce() -> bool, is_signed_in: bool) -> Option<Self> {
        let kind = head.headers.get(header::CONTENT_TYPE)?.as_bytes();
        let is_html = kind.get(..9).is_some_and(|kind| kind.eq_ignore_ascii_case(b"text/html"));
        let mut title = Title::Immaterial;
        let search = match head.status.as_u16() {
            403 => &IN_REFUSAL,
            206 | 300..400 | 404 | 410 => return None,
            _ if !is_html => return None,
            400.. => &IN_REFUSAL,
            _ if is_sign_in() => &IN_SIGN_IN,
            _ if is_signed_in => {
                title = Title::Awaited(Vec::new());
                &IN_PAGE
            }
            _ => &IN_PAGE,
        };
        Some(Self { search, read: 0, tail: [0; OVERLAP], title })
    }

    pub fn seeks_password(&self) -> bool {
        self.search.within > IN_PAGE.within
    }

    /// Whether it has read as far as a mark can be.
    pub fn is_done(&self) -> bool {
        self.read >= self.search.within
    }

    fn read_title(&mut self, more: &[u8]) {
        let Title::Awaited(start) = &mut self.title else { return };
        let more = &more[..more.len().min(IN_PAGE.within - start.len())];
        start.extend_from_slice(more);
        let Some(title) = more.contains(&b'<').then(|| TITLE.captures(start)).flatten() else {
            return;
        };
        if sign_in::is_title(&String::from_utf8_lossy(&title[1])) {
            (self.title, self.search) = (Title::SaysSignIn, &IN_SIGN_IN);
        } else {
            self.title = Title::Immaterial;
        }
    }

    /// Takes in more of the body.
    pub fn read(&mut self, more: &[u8]) -> Option<Mark> {
        self.read_title(more);
        let more = &more[..more.len().min(self.search.within - self.read)];
        let start = more.len().min(OVERLAP);
        let mut seam = [0; 2 * OVERLAP];
        seam[..OVERLAP].copy_from_slice(&self.tail);
        seam[OVERLAP..][..start].copy_from_slice(&more[..start]);
        let across = (self.read > 0).then(|| self.search.pattern.find(&seam)).flatten();
        self.tail.copy_from_slice(
            more.last_chunk::<OVERLAP>().map_or(&seam[start..][..OVERLAP], |last| last),
        );
        self.read += more.len();
        let found = across.or_else(|| self.search.pattern.find(more))?.as_bytes();
        self.read = self.search.within;
        Some(match found {
            [b'<', ..] => Mark::Challenge("Anubis"),
            _ if found == GITHUB.as_bytes() => Mark::RateLimit(Duration::from_secs(60)),
            _ if found == SEC.as_bytes() => Mark::RateLimit(Duration::from_secs(600)),
            _ if matches!(self.title, Title::SaysSignIn) => Mark::SignInPage,
            _ => Mark::PasswordField,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn head(status: u16, lines: &[&str]) -> Head {
        Head::new(status.try_into().unwrap(), crate::header::headers(lines), None)
    }

    fn mark(status: u16, body: &str, piece: usize) -> Option<Mark> {
        let mut screen =
            Screen::of(&head(status, &["content-type: text/html"]), || status == 201, true)?;
        body.as_bytes().chunks(piece).find_map(|piece| screen.read(piece))
    }

    #[test]
    fn a_challenge_is_known_by_its_vendors_header() {
        for (status, line, vendor) in [
            (403, "cf-mitigated: challenge", Some("Cloudflare")),
            (202, "x-amzn-waf-action: challenge", Some("AWS WAF")),
            (405, "x-amzn-waf-action: CAPTCHA", Some("AWS WAF")),
            (429, "x-vercel-mitigated: challenge", Some("Vercel")),
            (401, "x-dd-b: 1", Some("DataDome")),
            (403, "x-datadome: protected", Some("DataDome")),
            (200, "x-datadome: protected", None),
            (403, "cf-ray: 1", None),
        ] {
            assert_eq!(challenge(&head(status, &[line])), vendor, "{line}");
        }
    }

    #[test]
    fn a_mark_is_found_however_the_body_is_split() {
        let filler = "<p>text".repeat(20);
        for (status, text, found) in [
            (
                200,
                r#"<script id="anubis_challenge" type="application/json">"#,
                Some(Mark::Challenge("Anubis")),
            ),
            (200, r#"&lt;script id="anubis_challenge"&gt;"#, None),
            (
                403,
                "You have exceeded a secondary rate limit.",
                Some(Mark::RateLimit(Duration::from_secs(60))),
            ),
            (200, "You have exceeded a secondary rate limit.", None),
            (201, "<input TYPE = 'Password'>", Some(Mark::PasswordField)),
            (200, "<input type=password>", None),
            (200, "<TITLE>Wiki: Log in</TITLE><input type=password>", Some(Mark::SignInPage)),
            (200, "<title>Log in</title><p>Press the button.", None),
            (200, "<title>Owls</title><h2>Log in</h2><input type=password>", None),
        ] {
            for piece in [1, 7, 47, 48, 49, 150, 1000] {
                assert_eq!(
                    mark(status, &format!("{filler}{text}{filler}"), piece),
                    found,
                    "{text} {piece}"
                );
            }
        }
    }

    #[test]
    fn only_the_start_of_a_page_is_searched() {
        assert_eq!(
            mark(200, &(" ".repeat(16 << 10) + r#"<script id="anubis_version""#), 5000),
            None
        );
    }
}
