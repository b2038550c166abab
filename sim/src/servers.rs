//! What the simulated origins answer. A page's path says how it behaves.
//!
//! | Path | Answer |
//! |---|---|
//! | `/go/STATUS/SCHEME/HOST/PATH` | A redirect to `SCHEME://HOST/PATH` |
//! | `/list/N/SCHEME/HOST/PATH` | A page whose `Link` names `SCHEME://HOST/PATH` as the next |
//! | `/list/last`, `/list/circle` | A page that names none, and one that names itself |
//! | `/list/overloaded` | An error object under a 200 |
//! | `/feed/…` | As `/list/…`, but JSON, with the next page at `/next` |
//! | `/items/COUNT/END/…` | Three numbers from `?page=`, `?at=` or `?after=` on. Past the last, it is `empty`, `gone` or `stuck`. |
//! | `/scroll/COUNT/…` | Three numbers and a new cursor, which as `?after=` gives the next three each time |
//! | `/auth/…` | A password challenge first |
//! | `/cookie/…` | A redirect to itself first, which sets a cookie |
//! | `/login/USER`, `/enter/USER`, `/leave` | A session cookie with a page; with a redirect; its removal |
//! | `/join/USER`, `/link?token=…-USER` | As `/login/USER`, at addresses that do not say so |
//! | `/mine/N` | A page that depends on that cookie, and says so in `Vary` if N is 1 |
//! | `/vary/…` | A page that depends on `Accept-Language`, and says so if its number is odd |
//! | `/file/…` | A longer page |
//! | `/gone/…`, `/failing/…`, `/challenge/…`, `/loop/…` | 404, 500, a bot challenge, a redirect loop |
//! | `/forbidden/…`, `/moved/…`, `/later/…` | 403; a redirect to the front page; 202 at first |
//! | `/gate`, `/sign-in` | Where a site sends those whom it has [shut out](crate::world::Shut) |
//! | one of [`Site::links`] | HTML: its URL on the second line, and its links |
//! | any other | A page, with validators and ranges |
//!
//! The last digit of a path gives a page or a 404 its `Cache-Control`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::IpAddr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use httpdate::fmt_http_date;
use url::{Position, Url};

use crate::jar::SESSION;
use crate::simulation::{Simulation, Target, epoch};
use crate::trace::{header, host, origin};
use crate::world::plan::{add_header, secret};
use crate::world::{Death, Quota, Ranges, RobotsFile, Shut, Site, Web, pick, ticks};
use crate::{Fault, Message, Reply, Seen};

/// The proxies that exist in every world.
pub const PROXIES: [(&str, [u8; 4]); 2] =
    [("gate1.test", [198, 51, 100, 1]), ("gate2.test", [198, 51, 100, 2])];

/// Query parameters that are named like keys but tell pages apart, each with a first value.
pub const IDS: [(&str, &str); 3] =
    [("taxonKey", "2"), ("sid", "7"), ("token", "Zx81kQpL0aa7TTm2cc")];

pub const ITEMS_A_PAGE: u32 = 3;
const QUOTA_SECONDS: u64 = 2;
/// What an overloaded API gives in the place of a page.
pub const ERROR_OBJECT: &[u8] = br#"{"error": {"code": 503, "message": "try again later"}}"#;

/// The `Accept` header that names request `id`.
pub fn mark(id: u64) -> String {
    format!("*/*;r={id}")
}

/// The request that `headers` are marked with.
pub fn marked(headers: &HeaderMap) -> Option<u64> {
    header(headers, "accept")?.strip_prefix("*/*;r=")?.parse().ok()
}

/// Every origin that a host serves.
pub fn origins_of(host: &str) -> Vec<String> {
    [("http", 80), ("http", 8080), ("https", 443)]
        .map(|(s, port)| format!("{s}://{host}:{port}"))
        .into()
}

/// The entity tag and the text of a page. No two pages, and no two stretches of one, are alike.
pub fn document(url: &Url, edition: u128, variant: &str) -> (HeaderValue, Bytes) {
    let query = url.query().map(fingerprint).unwrap_or_default();
    let name = format!("{}{}{query} {edition}{variant}", origin(url), url.path());
    let mut text = String::new();
    for line in 0..if url.path().contains("/file/") { 30 } else { 3 } {
        _ = writeln!(text, "{line} {name}");
    }
    let tag = format!("\"{}\"", name.replace(' ', "@"));
    (tag.parse().expect("a URL is a valid header value"), text.into())
}

/// Stands for text that may be secret.
fn fingerprint(text: &str) -> String {
    format!("#{:x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(text))
}

/// An answer, and the part of its document that goes on the wire.
pub struct Served {
    pub reply: Reply,
    pub payload: Bytes,
}

#[derive(Default)]
struct State {
    storm: Option<(Duration, u16)>,
    /// The number of the quota's period, and the requests in it.
    spent: (u64, u32),
    /// The pages asked for, and when its closure began.
    pages: u32,
    shut_since: Option<Duration>,
    /// The paths whose pages it has prepared.
    prepared: BTreeSet<String>,
    /// How far each of its scrolls has got, by cursor.
    scrolls: Vec<u32>,
}

pub struct Servers {
    pub web: Web,
    states: BTreeMap<String, State>,
}

impl Servers {
    pub fn new(web: Web) -> Self {
        Self { web, states: BTreeMap::new() }
    }

    pub fn lookup(&self, name: &str) -> Option<IpAddr> {
        let name = name.trim_end_matches('.');
        let proxy = || PROXIES.iter().find(|proxy| proxy.0 == name).map(|proxy| proxy.1.into());
        self.web.sites.get(name).map(|site| site.address).or_else(proxy)
    }

    /// Answers a request that has been received, and records the answer.
    pub fn serve(&mut self, sim: &mut Simulation, exchange: u64, message: &Message) -> Served {
        let name = host(&message.url);
        let mut reply = match self.web.sites.get(name) {
            Some(site) => {
                let state = self.states.entry(name.to_owned()).or_default();
                let date = epoch() + site.skew + sim.now;
                let mut headers = HeaderMap::new();
                add_header(&mut headers, "date", &fmt_http_date(date));
                let over_quota = quota(site, state, date, &mut headers);
                let mut reply = match storm(sim, host(&message.url), state) {
                    Some(status) => refusal(sim, status, date),
                    None if over_quota || site.death == Some(Death::Limits) => plain(429),
                    None => closed(sim.now, site, state, &message.url)
                        .unwrap_or_else(|| route(sim, &self.web, (site, state), message)),
                };
                if matches!(reply.status.as_u16(), 200 | 206 | 304 | 404)
                    && let Some(control) = cache_control(message.url.path())
                {
                    add_header(&mut headers, "cache-control", control);
                }
                reply.headers.extend(headers);
                reply
            }
            // A forward proxy that cannot find the host.
            None => plain(502),
        };
        if message.method == Method::HEAD {
            reply.body.clear();
        }
        let range = header(&reply.headers, "content-range");
        let start = range.and_then(|r| r.strip_prefix("bytes ")?.split('-').next()?.parse().ok());
        let payload = match reply.status.as_u16() {
            304 | 416 => Bytes::new(),
            _ => reply.body.slice(start.unwrap_or(0)..),
        };
        sim.see(Seen::Replied(exchange, reply.clone().into()));
        Served { reply, payload }
    }
}

fn cache_control(path: &str) -> Option<&'static str> {
    match path.chars().last()? {
        '0' => Some("max-age=5"),
        '1' => Some("max-age=2, stale-if-error=600"),
        '2' => Some("max-age=5, no-store"),
        _ => None,
    }
}

fn plain(status: u16) -> Reply {
    let status = StatusCode::from_u16(status).expect("a valid status");
    Reply { status, headers: HeaderMap::new(), body: Bytes::from_static(b"See the status.\n") }
}

fn with(mut reply: Reply, name: &'static str, value: &str) -> Reply {
    add_header(&mut reply.headers, name, value);
    reply
}

fn html(text: &'static str) -> Reply {
    with(Reply { body: text.into(), ..Reply::default() }, "content-type", "text/html")
}

/// The answer of a site that has shut us out, or does not have the page ready.
fn closed(now: Duration, site: &Site, state: &mut State, url: &Url) -> Option<Reply> {
    let path = url.path();
    if path.starts_with("/later/") && state.prepared.insert(path.to_owned()) {
        return Some(plain(202));
    }
    let hides_rules = |closure: &crate::world::Closure| closure.after == 0 && path == "/robots.txt";
    let closure =
        site.closure.filter(|closure| path.starts_with("/page/") || hides_rules(closure))?;
    state.pages += 1;
    if state.pages <= closure.after || now - *state.shut_since.get_or_insert(now) >= closure.lasts {
        return None;
    }
    Some(match closure.by {
        Shut::Forbidden => plain(403),
        Shut::Unauthorized => plain(401),
        Shut::Unavailable => plain(451),
        Shut::Challenge => with(plain(202), "x-amzn-waf-action", "challenge"),
        Shut::Puzzle => html(r#"<html><script id="anubis_challenge">{}</script>"#),
        Shut::Gate => with(plain(302), "location", "/gate"),
        Shut::SignIn => with(plain(302), "location", &format!("/sign-in?next={path}")),
        Shut::Down => plain(522),
    })
}

fn storm(sim: &mut Simulation, name: &str, state: &mut State) -> Option<u16> {
    if let Some((_, status)) = state.storm.filter(|(until, _)| sim.now < *until) {
        return Some(status);
    }
    let status = if sim.strikes(Fault::Storm429, Target::Host(name)) {
        pick(&mut sim.rng, &[429, 429, 429, 403, 200])
    } else if sim.strikes(Fault::Storm5xx, Target::Host(name)) {
        pick(&mut sim.rng, &[408, 500, 502, 503, 503, 504, 522])
    } else {
        return None;
    };
    let until = sim.now + ticks(&mut sim.rng, 0, 30);
    state.storm = Some((until.min(sim.weather.until), status));
    Some(status)
}

fn refusal(sim: &mut Simulation, status: u16, date: SystemTime) -> Reply {
    let wait = match sim.rng.u32(..24) {
        _ if status == 403 => "1".to_owned(),
        _ if status == 200 => {
            return with(with(plain(200), "mediawiki-api-error", "maxlag"), "retry-after", "1");
        }
        _ if !matches!(status, 429 | 503) => return plain(status),
        0..7 => return plain(status),
        7..11 => fmt_http_date(date + Duration::from_secs(sim.rng.u64(..3))),
        11 => pick(&mut sim.rng, &["6", "3000", "99999999999999999999"]).to_owned(),
        _ => pick(&mut sim.rng, &["0", "1", "1", "2", "0.5", "soon", "-1"]).to_owned(),
    };
    with(plain(status), "retry-after", &wait)
}

/// Counts a request, tells of the quota in `headers`, and says whether it is exceeded.
fn quota(site: &Site, state: &mut State, date: SystemTime, headers: &mut HeaderMap) -> bool {
    let Some((limit, style)) = site.quota else { return false };
    let second = date.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let period = second / QUOTA_SECONDS;
    state.spent = (period, if state.spent.0 == period { state.spent.1 + 1 } else { 1 });
    let (left, renewal) = (limit.saturating_sub(state.spent.1), (period + 1) * QUOTA_SECONDS);
    let wait = renewal - second;
    match style {
        Quota::Seconds | Quota::Epoch => {
            let reset = if matches!(style, Quota::Epoch) { renewal } else { wait };
            add_header(headers, "x-ratelimit-remaining", &left.to_string());
            add_header(headers, "x-ratelimit-reset", &reset.to_string());
        }
        Quota::Fields => {
            add_header(
                headers,
                "ratelimit",
                &format!("limit={limit}, remaining={left}, reset={wait}"),
            );
        }
        Quota::Item => add_header(headers, "ratelimit", &format!("\"day\";r={left};t={wait}")),
    }
    state.spent.1 > limit
}

fn route(
    sim: &mut Simulation,
    web: &Web,
    (site, state): (&Site, &mut State),
    message: &Message,
) -> Reply {
    let Message { url, headers, .. } = message;
    let edition = sim.now.as_millis() / site.edition.as_millis();
    let parts: Vec<_> = url.path().splitn(6, '/').skip(1).collect();
    match parts[..] {
        ["robots.txt"] => robots(web, host(url), url.scheme(), 0, edition),
        ["rules", owner, scheme, hop] => {
            robots(web, owner, scheme, hop.parse().unwrap_or(0), edition)
        }
        _ if site.broken => plain(500),
        ["list" | "feed", .., "overloaded"] => {
            let reply = Reply { body: ERROR_OBJECT.into(), ..Reply::default() };
            with(reply, "content-type", "application/json")
        }
        ["list" | "feed", ..] => paged(page(site, message, edition, ""), url),
        ["items", count, end, ..] => items(url, count.parse().unwrap_or(0), end),
        ["scroll", count, ..] => scroll(url, count.parse().unwrap_or(0), &mut state.scrolls),
        ["go", status, ..] if let Some(target) = onward(url) => {
            with(plain(status.parse().unwrap_or(302)), "location", target.as_str())
        }
        _ if let Some(links) = site.links.get(url.path()) => {
            let links: String = links.iter().map(|link| format!("<a href='{link}'></a>")).collect();
            Reply { body: format!("<html>\n{url}\n{links}").into(), ..Reply::default() }
        }
        ["gone", ..] => plain(404),
        ["forbidden", ..] => plain(403),
        ["moved", ..] => with(plain(301), "location", "/"),
        ["gate"] => html("<p>Ask for access."),
        ["sign-in"] => html("<form><input type=password></form>"),
        ["failing", ..] => plain(500),
        ["challenge", ..] => with(plain(403), "cf-mitigated", "challenge"),
        ["loop", ..] => with(plain(307), "location", url.path()),
        [way @ ("login" | "enter" | "join"), _] | [way @ "link"] => {
            let user = url.as_str().rsplit(['/', '-']).next().unwrap_or_default();
            let (terms, host) = (&mut sim.run.trace.terms, host(url));
            let value = secret(terms, &format!("session-{way}-{user}-{host}"), origins_of(host));
            let reply = match way {
                "enter" => with(plain(303), "location", "/mine/0"),
                _ => page(site, message, edition, ""),
            };
            with(reply, "set-cookie", &format!("{SESSION}={value}"))
        }
        ["leave"] => {
            with(with(plain(302), "location", "/mine/0"), "set-cookie", &format!("{SESSION}="))
        }
        ["mine", number] => {
            let user = cookie(headers, SESSION).map(fingerprint).unwrap_or_default();
            let reply = page(site, message, edition, &user);
            if number == "1" { with(reply, "vary", "Cookie") } else { reply }
        }
        ["cookie", ..] if cookie(headers, "visit").is_none() => {
            let (terms, host) = (&mut sim.run.trace.terms, host(url));
            let value = secret(terms, &format!("cookie-{host}"), origins_of(host));
            with(with(plain(307), "location", url.path()), "set-cookie", &format!("visit={value}"))
        }
        ["auth", ..] if !is_known_user(headers) => {
            let digest = "Digest realm=\"sim\", nonce=\"n\", qop=\"auth\"";
            let challenge = if site.digest { digest } else { "Basic realm=\"sim\"" };
            with(plain(401), "www-authenticate", challenge)
        }
        ["vary", ..] => {
            let language = header(headers, "accept-language").unwrap_or_default();
            let page = page(site, message, edition, language);
            let says_so = message.url.path().ends_with(['1', '3', '5', '7', '9']);
            if says_so { with(page, "vary", "accept-language") } else { page }
        }
        _ => page(site, message, edition, ""),
    }
}

/// The URL that ends a path like `/go/STATUS/SCHEME/HOST/PATH`.
pub fn onward(url: &Url) -> Option<Url> {
    let (scheme, rest) = url.path().splitn(4, '/').nth(3)?.split_once('/')?;
    let mut target: Url = format!("{scheme}://{rest}").parse().ok()?;
    // Servers repeat the query, key and all, when they point to themselves. Its ids move on.
    let moved = |pair: &str| match pair.split_once('=') {
        Some((name, _)) if IDS.iter().any(|id| id.0 == name) => format!("{pair}1"),
        _ => pair.to_owned(),
    };
    let query = url.query().filter(|_| origin(&target) == origin(url));
    target
        .set_query(query.map(|all| Vec::from_iter(all.split('&').map(moved)).join("&")).as_deref());
    Some(target)
}

fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let mut cookies = header(headers, "cookie")?.split("; ");
    cookies.find_map(|cookie| cookie.strip_prefix(name)?.strip_prefix('='))
}

/// Names the next page in `reply`: by its path alone, where that will do.
fn paged(reply: Reply, url: &Url) -> Reply {
    let next = onward(url).or_else(|| url.path().ends_with("/circle").then(|| url.clone()));
    let link = next.as_ref().map(|next| match next.origin() == url.origin() {
        true => &next[Position::BeforePath..],
        false => next.as_str(),
    });
    match link {
        _ if url.path().starts_with("/feed/") => {
            let text = String::from_utf8_lossy(&reply.body);
            Reply {
                body: serde_json::json!({"text": text, "next": link}).to_string().into(),
                ..reply
            }
        }
        Some(link) => with(reply, "link", &format!("</>; rel=first, <{link}>; rel=\"next\"")),
        None => reply,
    }
}

fn items(url: &Url, count: u32, end: &str) -> Reply {
    let asked = url.query_pairs().next().map_or(0, |(name, value)| {
        value.parse().unwrap_or(0) * if name == "page" { ITEMS_A_PAGE } else { 1 }
    });
    let first = match end {
        "gone" if asked >= count => return plain(404),
        "stuck" if asked >= count => (count - 1) / ITEMS_A_PAGE * ITEMS_A_PAGE,
        _ => asked,
    };
    let items = Vec::from_iter(first..count.min(first + ITEMS_A_PAGE));
    let next = Some(first + ITEMS_A_PAGE).filter(|next| *next < count);
    let body = serde_json::json!({"url": url.as_str(), "items": items, "next": next});
    Reply { body: body.to_string().into(), ..Reply::default() }
}

/// It moves on whether or not its answer arrives.
fn scroll(url: &Url, count: u32, scrolls: &mut Vec<u32>) -> Reply {
    let cursor = url.query_pairs().find_map(|(_, value)| value.parse().ok()).unwrap_or_else(|| {
        scrolls.push(0);
        scrolls.len()
    });
    let Some(place) = scrolls.get_mut(cursor.wrapping_sub(1)) else { return plain(404) };
    let first = std::mem::replace(place, count.min(*place + ITEMS_A_PAGE));
    let body = serde_json::json!({"items": Vec::from_iter(first..*place), "next": cursor});
    Reply { body: body.to_string().into(), ..Reply::default() }
}

fn is_known_user(headers: &HeaderMap) -> bool {
    let value = header(headers, "authorization").unwrap_or_default();
    let basic = value.strip_prefix("Basic ").and_then(|text| BASE64_STANDARD.decode(text).ok());
    let login = basic.as_deref().map_or(value.into(), String::from_utf8_lossy);
    login.contains("canary") && !login.contains("wrong")
}

fn robots(web: &Web, owner: &str, scheme: &str, hop: u32, edition: u128) -> Reply {
    let text = |text: &String| Reply { body: text.clone().into(), ..Reply::default() };
    match &web.sites[owner].robots[usize::from(scheme == "https")] {
        RobotsFile::Text(rules, hops, _) if hop == *hops => text(rules),
        RobotsFile::Text(_, _, via) => {
            let next = format!("http://{via}/rules/{owner}/{scheme}/{}", hop + 1);
            with(plain(302), "location", &next)
        }
        RobotsFile::Changing(texts) => text(&texts[edition as usize % texts.len()]),
        RobotsFile::Upgrade => with(plain(301), "location", &format!("https://{owner}/robots.txt")),
        RobotsFile::Status(status) => plain(*status),
    }
}

fn page(site: &Site, message: &Message, edition: u128, variant: &str) -> Reply {
    let (tag, body) = document(&message.url, edition, variant);
    let is_current = |name| message.headers.get(name) == Some(&tag);
    let start = header(&message.headers, "range")
        .filter(|_| message.method == Method::GET && is_current("if-range"))
        .and_then(|range| range.strip_prefix("bytes=")?.strip_suffix('-')?.parse::<usize>().ok());
    let length = body.len();
    let part = |start| {
        with(plain(206), "content-range", &format!("bytes {start}-{}/{length}", length - 1))
    };
    let mut reply = match (start, site.ranges) {
        _ if is_current("if-none-match") => plain(304),
        (None, _) | (_, Ranges::Ignored) => plain(200),
        (Some(start), _) if start >= length => {
            with(plain(416), "content-range", &format!("bytes */{length}"))
        }
        (Some(start), Ranges::Honoured) => part(start),
        (Some(start), Ranges::Shifted) => part(start.midpoint(length)),
    };
    reply.headers.insert("etag", tag);
    Reply { body, ..reply }
}
