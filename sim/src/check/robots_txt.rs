//! RFC 9309 read in the slowest, plainest way, as a second opinion.

use std::time::Duration;

/// The lines of a robots.txt that apply to one agent.
#[derive(Clone, Debug, Default)]
pub struct RobotsTxt {
    /// Whether each pattern allows, and its bytes.
    rules: Vec<(bool, Vec<u8>)>,
    pub delay: Duration,
}

impl RobotsTxt {
    pub fn read(file: &[u8], agent: &str) -> Self {
        Self::groups_of(file, agent).or_else(|| Self::groups_of(file, "*")).unwrap_or_default()
    }

    fn groups_of(file: &[u8], agent: &str) -> Option<Self> {
        let mut found: Option<Self> = None;
        let (mut ours, mut has_rules) = (false, false);
        for line in String::from_utf8_lossy(file).trim_start_matches('\u{feff}').split(['\r', '\n'])
        {
            let line = line.split('#').next().unwrap_or_default();
            let Some((key, value)) = line.split_once(':') else { continue };
            let (key, value) = (key.trim().to_ascii_lowercase(), value.trim());
            if key == "user-agent" {
                ours = (ours && !has_rules) || name(value).eq_ignore_ascii_case(agent);
                has_rules = false;
            }
            has_rules |= key == "allow" || key == "disallow";
            if !ours {
                continue;
            }
            let group = found.get_or_insert_default();
            match key.as_str() {
                "allow" | "disallow" if !value.is_empty() => {
                    group.rules.push((key == "allow", unescape(value)));
                }
                "crawl-delay" => {
                    let delay =
                        value.parse().ok().and_then(|s| Duration::try_from_secs_f64(s).ok());
                    group.delay = group.delay.max(delay.unwrap_or_default());
                }
                _ => {}
            }
        }
        found
    }

    /// The longest matching pattern decides, and Allow wins a tie.
    pub fn allows(&self, path_and_query: &str) -> bool {
        let path = unescape(path_and_query);
        let matching = self.rules.iter().filter(|(_, pattern)| matches(pattern, &path));
        path == b"/robots.txt"
            || matching.map(|(allow, pattern)| (pattern.len(), *allow)).max().is_none_or(|m| m.1)
    }
}

fn name(value: &str) -> &str {
    let is_part = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    if value == "*" { value } else { value.split(|c| !is_part(c)).next().unwrap_or_default() }
}

fn matches(pattern: &[u8], path: &[u8]) -> bool {
    match pattern {
        [] => true,
        [b'$'] => path.is_empty(),
        [b'*', rest @ ..] => (0..=path.len()).any(|skip| matches(rest, &path[skip..])),
        [first, rest @ ..] => path.first() == Some(first) && matches(rest, &path[1..]),
    }
}

/// Decodes every escape but those of reserved characters, which mean something else when bare.
fn unescape(text: &str) -> Vec<u8> {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        match piece.get(..2).and_then(|hex| u8::from_str_radix(hex, 16).ok()) {
            Some(byte) if b":/?#[]@!$&'()*+,;=%".contains(&byte) => {
                bytes.extend(format!("%{byte:02X}{}", &piece[2..]).bytes());
            }
            Some(byte) => bytes.extend([byte].into_iter().chain(piece[2..].bytes())),
            None => bytes.extend([b'%'].into_iter().chain(piece.bytes())),
        }
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_groups_are_joined_and_the_longest_rule_wins() {
        let file = b"User-agent: *\nDisallow: /\nUser-agent: a\nUser-agent: Bot/2\nDisallow: /p\n\
            Allow: /p/open\nUser-agent: bot-two\nDisallow: /two\nUser-agent: bot\nCrawl-delay: 1.5\n\
            Disallow: /*.pdf$ # papers\nDisallow: /%7Eme\nDisallow: /a%2fb";
        let rules = RobotsTxt::read(file, "bot");
        for path in ["/", "/p/open/1", "/two", "/a.pdf?x", "/a/b"] {
            assert!(rules.allows(path), "{path}");
        }
        for path in ["/p/1", "/v1.2/a.pdf", "/~me", "/a%2Fb"] {
            assert!(!rules.allows(path), "{path}");
        }
        assert_eq!(rules.delay, Duration::from_millis(1500));
        assert!(!RobotsTxt::read(file, "other").allows("/two"));
    }
}
