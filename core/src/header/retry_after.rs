//! `Retry-After`.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, header};

use super::{date, seconds};

/// The wait that a response names, in whole seconds; the longest, if it names several.
pub(crate) fn wait(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let read = |text: &str| match date::parse(text) {
        Some(until) => {
            Some(until.duration_since(date::server_now(headers, now)).unwrap_or_default())
        }
        // A proxy may have joined repeated headers with commas.
        None => text
            .split(',')
            .map(|part| seconds(part.trim()))
            .try_fold(Duration::ZERO, |most, wait| Some(most.max(wait?))),
    };
    let wait = headers
        .get_all(header::RETRY_AFTER)
        .iter()
        .filter_map(|value| read(value.to_str().ok()?))
        .max()?;
    Some(Duration::from_secs(wait.as_secs().saturating_add((wait.subsec_nanos() > 0).into())))
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    fn wait(lines: &[&str]) -> Option<u64> {
        super::wait(&crate::header::headers(lines), UNIX_EPOCH).map(|wait| wait.as_secs())
    }

    #[test]
    fn numbers_round_up_and_never_overflow() {
        assert_eq!(wait(&["retry-after: 0"]), Some(0));
        assert_eq!(wait(&["retry-after: 1.2"]), Some(2));
        assert_eq!(wait(&["retry-after: 3, 5", "retry-after: 4"]), Some(5));
        assert_eq!(wait(&["retry-after: 99999999999999999999999999"]), Some(u64::MAX));
    }

    #[test]
    fn junk_names_no_wait() {
        for junk in ["", "-1", "soon", "NaN", "inf", "1e3", "5, x"] {
            assert_eq!(wait(&[&format!("retry-after: {junk}")]), None, "{junk}");
        }
    }

    #[test]
    fn a_date_is_measured_by_the_servers_clock() {
        let date = "date: Sat, 02 Jan 2027 08:00:00 GMT";
        assert_eq!(wait(&[date, "retry-after: Sat, 02 Jan 2027 08:01:00 GMT"]), Some(60));
        assert_eq!(wait(&[date, "retry-after: Sat, 02 Jan 2027 07:00:00 GMT"]), Some(0));
        assert_eq!(wait(&["retry-after: Thu, 01 Jan 1970 00:00:07 GMT"]), Some(7));
    }
}
