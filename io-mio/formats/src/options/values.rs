//! Reads the values of options. Errors give the form that is wanted and never repeat the value,
//! which may be a secret.

use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, HeaderValue, Method, StatusCode};
use jiff::{Span, SpanRelativeTo};
use politeness::robots::Agent;
use politeness::signing::AgentForm;
use politeness::transport::Pin;
use politeness::{Credentials, Proxy, cache, parse_header, parse_site_name};
use regex::Regex;

type Parsed<T> = Result<T, String>;

const LONGEST_TIME: Duration = Duration::from_secs(100 * 365 * 86_400);

/// Seconds, or a time with units.
pub fn time(text: &str) -> Parsed<Duration> {
    let with_units = || {
        let span: Span = text.trim().parse().ok()?;
        span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
    };
    match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => with_units(),
    }
    .filter(|time| *time <= LONGEST_TIME)
    .ok_or_else(|| "give a time from 0 to 100 years, such as 0.5, 250ms, 2m or 7d".into())
}

/// A time in which something must get done.
pub fn time_limit(text: &str) -> Parsed<Duration> {
    match time(text)? {
        Duration::ZERO => Err("nothing can be done in no time; give a long one, such as 1d".into()),
        limit => Ok(limit),
    }
}

/// Bytes, or a number with a decimal (`MB`) or binary (`MiB`) unit.
pub fn size(text: &str) -> Parsed<u64> {
    let lower = text.trim().to_ascii_lowercase();
    let number = lower.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = lower[number.len()..].trim_end_matches('b');
    let (prefix, base) = unit.strip_suffix('i').map_or((unit, 1000f64), |prefix| (prefix, 1024.0));
    let power = ["", "k", "m", "g", "t"].iter().zip(0..).find(|(known, _)| **known == prefix);
    power
        .zip(number.trim().parse::<f64>().ok())
        .map(|((_, power), number)| number * base.powi(power))
        .filter(|bytes| *bytes == 0.0 || (1.0..u64::MAX as f64).contains(bytes))
        .map(|bytes| bytes.round() as u64)
        .ok_or_else(|| "give a size such as 4096, 500kB, 5MB or 2GiB, or 0 for no limit".into())
}

/// A whole number, which may be 0.
pub fn number(text: &str) -> Parsed<u32> {
    text.trim().parse().map_err(|_| format!("give a whole number from 0 to {}", u32::MAX))
}

/// A whole number above 0.
pub fn count(text: &str) -> Parsed<NonZeroU32> {
    text.trim().parse().map_err(|_| format!("give a whole number from 1 to {}", u32::MAX))
}

/// The name of one parameter of a URL.
pub fn parameter(text: &str) -> Parsed<String> {
    let name =
        Some(text.trim()).filter(|name| !name.is_empty() && !name.contains(['=', '&', '?', ',']));
    name.map(str::to_owned).ok_or("give one parameter's name alone, such as k for ?k=1".into())
}

/// A number of requests in flight.
pub fn slots(text: &str) -> Parsed<NonZeroUsize> {
    count(text).map(|count| count.try_into().unwrap_or(NonZeroUsize::MAX))
}

/// One `--rate`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RateLimit {
    /// `none`, which lifts a more general rate.
    Lifted,
    Of {
        count: NonZeroU32,
        period: Duration,
        burst: Option<NonZeroU32>,
    },
}

/// `10/1s`, `10/s`, `1000/1h burst 50` or `none`.
pub fn rate(text: &str) -> Parsed<RateLimit> {
    let read = || {
        let (rate, burst) = text.split_once("burst").map_or((text, None), |(a, b)| (a, Some(b)));
        let (requests, period) = rate.split_once('/')?;
        let one = if period.trim().starts_with(char::is_alphabetic) { "1" } else { "" };
        Some(RateLimit::Of {
            count: count(requests).ok()?,
            period: time_limit(&format!("{one}{period}")).ok()?,
            burst: burst.map(count).transpose().ok()?,
        })
    };
    read().or((text.trim() == "none").then_some(RateLimit::Lifted)).ok_or_else(|| {
        "give whole requests for each time, both above 0, such as 10/1s, 1/5s or 1000/1h".into()
    })
}

/// Statuses and ranges of them, such as `429,500-504`, or `none`.
pub fn statuses(text: &str) -> Parsed<Arc<[StatusCode]>> {
    let range = |item: &str| {
        let (low, high) = item.split_once('-').unwrap_or((item, item));
        let (low, high) = (low.parse::<u16>().ok()?, high.parse().ok()?);
        (200 <= low && low <= high && high <= 599).then_some(low..=high)
    };
    let items = text.split([',', ' ']).filter(|item| !["", "none"].contains(item));
    let ranges: Option<Vec<_>> = items.map(range).collect();
    let ranges = ranges.ok_or("give statuses from 200 to 599, such as 429,500-504, or none")?;
    Ok(ranges.into_iter().flatten().filter_map(|code| StatusCode::from_u16(code).ok()).collect())
}

pub fn agent_form(text: &str) -> Parsed<AgentForm> {
    match text.trim().to_ascii_lowercase().as_str() {
        "dictionary" => Ok(AgentForm::Dictionary),
        "string" => Ok(AgentForm::String),
        _ => Err("give dictionary or string".into()),
    }
}

pub fn cache_mode(text: &str) -> Parsed<cache::Mode> {
    serde_json::from_value(text.trim().to_ascii_lowercase().into())
        .map_err(|_| "give one of off, fresh, use, refresh, revalidate and only".into())
}

/// A method, in any case.
pub fn method(text: &str) -> Parsed<Method> {
    Method::from_bytes(text.trim().to_ascii_uppercase().as_bytes())
        .map_err(|_| "give a method such as GET, HEAD or POST".into())
}

/// A header that the user gave.
#[derive(Clone, Debug)]
pub struct Header {
    pub name: HeaderName,
    /// The name as it was written.
    pub spelling: String,
    pub value: HeaderValue,
}

/// `Name: value`.
pub fn header(text: &str) -> Parsed<Header> {
    let (spelling, value) = text.split_once(':').ok_or("write a header as 'Name: value'")?;
    let (name, value) = parse_header(spelling, value).map_err(|failure| failure.message)?;
    Ok(Header { name, spelling: spelling.to_owned(), value })
}

/// `NAME:PASSWORD`.
pub fn login(text: &str) -> Parsed<Credentials> {
    let (user, password) = text
        .split_once(':')
        .ok_or("write it as NAME:PASSWORD, or leave it out to be asked on the terminal")?;
    Ok(Credentials { user: user.into(), password: password.into() })
}

/// One `--proxy`; `None` is the direct way, written as an empty value.
#[derive(Clone, Debug)]
pub struct Via(pub Option<Proxy>);

pub fn proxy(text: &str) -> Parsed<Via> {
    let named = Some(text).filter(|text| !text.trim().is_empty());
    named.map(str::parse::<Proxy>).transpose().map(Via).map_err(|error| error.to_string())
}

pub fn resolve(text: &str) -> Parsed<Pin> {
    let read = || {
        let (host, rest) = text.split_once(':')?;
        let (port, addresses) = rest.split_once(':')?;
        let address = |text: &str| text.trim_matches(['[', ']', ' ']).parse().ok();
        Some(Pin {
            host: parse_site_name(host).ok()?,
            port: port.parse().ok()?,
            addresses: addresses.split(',').map(address).collect::<Option<_>>()?,
        })
    };
    read().ok_or_else(|| "write it as HOST:PORT:ADDRESS, such as example.org:443:192.0.2.1".into())
}

/// A name for robots.txt. A whole User-Agent stands for the name in it.
pub fn agent(text: &str) -> Parsed<Agent> {
    Agent::from_user_agent(text)
        .ok_or_else(|| "give a name of ASCII letters, digits, - and _, such as my-project".into())
}

pub fn pattern(text: &str) -> Parsed<Regex> {
    Regex::new(text).map_err(|error| {
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("not a regular expression ({cause}); put \\ before a sign that is meant literally")
    })
}

/// A JSON Pointer (RFC 6901).
pub fn pointer(text: &str) -> Parsed<String> {
    let pointer = text.starts_with('/').then(|| text.to_owned());
    pointer.ok_or_else(|| "give a JSON Pointer, which starts with /, such as /links/next".into())
}

/// A pointer that may name the whole document.
pub fn items(text: &str) -> Parsed<String> {
    if matches!(text, "" | "/") { Ok(String::new()) } else { pointer(text) }
}

pub fn field(text: &str) -> Parsed<(String, String)> {
    let field = text.split_once('=').filter(|(name, _)| !name.is_empty());
    field.map(|(name, value)| (name.into(), value.into())).ok_or_else(|| "give NAME=VALUE".into())
}

pub fn shared(text: &str) -> Result<super::Shared, &'static str> {
    match text.trim().to_ascii_lowercase().as_str() {
        "local" => Ok(super::Shared::Local),
        "off" => Ok(super::Shared::Off),
        _ => text
            .parse()
            .map(super::Shared::Redis)
            .map_err(|_| "give local, off, or a URL like redis://host:6379"),
    }
}

/// A job's folder, or its URL in Redis.
pub fn job(text: &str) -> Parsed<super::JobPlace> {
    if !text.contains("://") {
        return Ok(super::JobPlace::Folder(text.into()));
    }
    text.parse().map(|job| super::JobPlace::Redis(Box::new(job))).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_seconds_or_have_units() {
        let millis = ["0", "0.5", "250ms", " 2m ", "1.5s", "1h30m", "2d", "3 min"]
            .map(|text| time(text).unwrap().as_millis());
        assert_eq!(millis, [0, 500, 250, 120_000, 1500, 5_400_000, 172_800_000, 180_000]);
        for bad in ["", "-1", "-1s", "NaN", "inf", "1e30", "1,5", "2x", "1mo", "s"] {
            assert!(time(bad).is_err(), "{bad}");
        }
        assert!(time_limit("0").is_err());
    }

    #[test]
    fn sizes_are_decimal_unless_they_say_otherwise() {
        let bytes = ["0", "12", "12B", "5MB", "1.5 k", "2GiB"].map(|text| size(text).unwrap());
        assert_eq!(bytes, [0, 12, 12, 5_000_000, 1500, 2 << 30]);
        for bad in ["", "-1", "NaN", "inf", "0.2", "5XB", "99999999TB", "MB"] {
            assert!(size(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn rates_need_a_count_and_a_period() {
        let of = |requests, seconds, burst| RateLimit::Of {
            count: NonZeroU32::new(requests).unwrap(),
            period: Duration::from_secs(seconds),
            burst: NonZeroU32::new(burst),
        };
        assert_eq!(rate("10/s"), Ok(of(10, 1, 0)));
        assert_eq!(rate("3 / 2"), Ok(of(3, 2, 0)));
        assert_eq!(rate("1000/hour burst 50"), Ok(of(1000, 3600, 50)));
        for bad in ["10", "0/1s", "5/0s", "-1/s", "0.5/s", "5/", "5/s burst 0"] {
            assert!(rate(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn statuses_take_ranges() {
        assert_eq!(*statuses("429, 502-504").unwrap(), [429, 502, 503, 504]);
        assert!(statuses("none").unwrap().is_empty());
        assert!(["42", "504-502", "soon"].iter().all(|bad| statuses(bad).is_err()));
    }
}
