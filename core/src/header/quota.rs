//! Quota headers: `RateLimit` in its draft forms, and the `X-RateLimit-*` family.

use std::cmp::Reverse;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::HeaderMap;

use super::{date, seconds};

/// A reset from here up is a Unix time (2001 or later), not a wait of 31 years.
const EPOCH_SECONDS: Duration = Duration::from_secs(1_000_000_000);

/// What a server says is left of a quota.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Quota {
    pub remaining: u32,
    /// The time until it is renewed.
    pub reset: Duration,
}

/// The quota that binds: the one with least left, and of those the last to be renewed.
pub(crate) fn read(headers: &HeaderMap, now: SystemTime) -> Option<Quota> {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    let quota = |remaining: &str, reset: &str| {
        // An overdrawn quota has nothing left, and a fraction is no whole request.
        let remaining =
            remaining.trim().parse::<f64>().ok().filter(|number| number.is_finite())? as u32;
        Some(Quota { remaining, reset: time_until(reset.trim(), headers, now)? })
    };
    let mut quotas = Vec::new();
    for (name, value) in headers {
        let name = name.as_str();
        if !name.starts_with("rate") && !name.starts_with("x-rate") {
            continue;
        }
        let Ok(value) = value.to_str() else { continue };
        if let Some(family) = name.strip_suffix("remaining") {
            let reset =
                text(&format!("{family}reset-after")).or_else(|| text(&format!("{family}reset")));
            quotas.extend(reset.and_then(|reset| quota(value, reset)));
        } else if name == "ratelimit" {
            let dictionary = || quota(parameter(value, "remaining")?, parameter(value, "reset")?);
            let policy = |item| quota(parameter(item, "r")?, parameter(item, "t")?);
            quotas.extend(dictionary().into_iter().chain(value.split(',').filter_map(policy)));
        }
    }
    quotas.into_iter().min_by_key(|quota| (quota.remaining, Reverse(quota.reset)))
}

fn parameter<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut pairs = text.split([',', ';']).filter_map(|pair| pair.split_once('='));
    pairs.find(|(key, _)| key.trim().eq_ignore_ascii_case(name)).map(|(_, value)| value)
}

/// Reads a reset that is a wait, a Unix time in seconds or milliseconds, or a date.
fn time_until(reset: &str, headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let at = match seconds(reset) {
        Some(wait) if wait < EPOCH_SECONDS => return Some(wait),
        Some(since) if since < EPOCH_SECONDS * 1000 => UNIX_EPOCH.checked_add(since)?,
        Some(millis) => UNIX_EPOCH.checked_add(millis / 1000)?,
        None => date::parse(reset)?,
    };
    Some(at.duration_since(date::server_now(headers, now)).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    fn quota(lines: &[&str]) -> Option<(u32, f64)> {
        let lines = [lines, &["date: Sat, 02 Jan 2027 08:00:00 GMT"]].concat();
        let quota = super::read(&crate::header::headers(&lines), std::time::UNIX_EPOCH)?;
        Some((quota.remaining, quota.reset.as_secs_f64()))
    }

    #[test]
    fn every_form_is_read() {
        for lines in [
            &[r#"RateLimit: "default";r=2;t=30"#][..],
            &["RateLimit: limit=10, remaining=2, reset=30"],
            &["RateLimit-Remaining: 2", "RateLimit-Reset: 30"],
            &["X-RateLimit-Remaining: 2.0", "X-RateLimit-Reset: 1798876830"],
            &["X-Rate-Limit-Remaining: 2", "X-Rate-Limit-Reset: 1798876830000"],
            &["X-RateLimit-Remaining: 2", "X-RateLimit-Reset: 2027-01-02T08:00:30Z"],
            &["X-RateLimit-Remaining: 2", "X-RateLimit-Reset: 1", "X-RateLimit-Reset-After: 30"],
        ] {
            assert_eq!(quota(lines), Some((2, 30.0)), "{lines:?}");
        }
    }

    #[test]
    fn the_tightest_policy_binds() {
        assert_eq!(
            quota(&[r#"RateLimit: "a";r=0;t=1, "b";r=0;t=60, "c";r=9;t=900"#]),
            Some((0, 60.0))
        );
        assert_eq!(quota(&["X-RateLimit-Remaining: -3", "X-RateLimit-Reset: 5"]), Some((0, 5.0)));
    }

    #[test]
    fn junk_is_no_quota() {
        assert_eq!(quota(&["X-RateLimit-Remaining: 0"]), None);
        assert_eq!(quota(&["X-RateLimit-Remaining: NaN", "X-RateLimit-Reset: 5"]), None);
    }
}
