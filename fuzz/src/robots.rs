//! robots.txt.

use politeness::robots::Rules;
use url::Url;

use crate::{config, first_line};

/// The first line is a path, and the rest a file. The quick and the explained decision agree, and
/// neither a byte-order mark nor a comment changes them. Returns whether the path is forbidden.
pub fn robots(data: &[u8]) -> bool {
    let (path, file) = first_line(data);
    let Ok(url) = Url::parse(&format!("http://a.test/{}", String::from_utf8_lossy(path))) else {
        return false;
    };
    let agent = config().robots_agent;
    let rules = Rules::parse(file, &agent);
    let decision = rules.explain(&url);
    assert_eq!(decision.allowed, rules.allows(&url));
    if let Some(line) = decision.line {
        assert!(!line.text.contains(char::is_control), "{:?} is unfit for a terminal", line.text);
    } else {
        assert!(decision.allowed, "forbidden by no line");
    }
    if file.first() != Some(&0xef) {
        let marked = Rules::parse(&[b"\xef\xbb\xbf# comment\n", file].concat(), &agent);
        assert_eq!(marked.allows(&url), decision.allowed);
        assert_eq!(marked.crawl_delay(), rules.crawl_delay());
        assert!(marked.sitemaps().eq(rules.sitemaps()));
        assert_eq!(marked.signals(&url).len(), rules.signals(&url).len());
    }
    !decision.allowed
}
