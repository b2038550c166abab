//! The name by which a robots.txt addresses us.

use std::fmt;

/// A product token: letters, digits, `-` and `_`. Two are equal whatever their case.
#[derive(Clone, Debug, Eq)]
pub struct Agent(Box<str>);

impl Agent {
    /// The product token after `compatible;` or, without one, the first. `None` if the text starts with no token.
    pub fn from_user_agent(user_agent: &str) -> Option<Self> {
        const MARK: &str = "compatible;";
        let token_at = |start: usize| Self::named(leading_token(user_agent[start..].trim_start()));
        let after_mark =
            user_agent.to_ascii_lowercase().find(MARK).and_then(|at| token_at(at + MARK.len()));
        after_mark.or_else(|| token_at(0))
    }

    /// Exactly this name. `None` unless it is one whole token.
    pub fn named(name: &str) -> Option<Self> {
        (!name.is_empty() && leading_token(name) == name).then(|| Self(name.into()))
    }

    /// The name as it was given.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether the value of a `User-agent` line names us.
    pub(super) fn is_named_by(&self, value: &str) -> bool {
        leading_token(value).eq_ignore_ascii_case(&self.0)
    }
}

impl PartialEq for Agent {
    fn eq(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }
}

impl fmt::Display for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

fn leading_token(text: &str) -> &str {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_');
    &text[..end.unwrap_or(text.len())]
}
