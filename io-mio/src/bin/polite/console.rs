//! Standard error, and the escaping that keeps outside text from steering a terminal.

use std::fmt::{self, Display, Write as _};
use std::io::{self, Write as _};

/// Writes one line to standard error. If that is closed, the work goes on.
pub fn say(message: impl Display) {
    let _ = io::stderr().write_all(format!("polite: {}\n", escaped(message)).as_bytes());
}

/// `text` on one line, with control characters and changes of writing direction spelt out.
pub fn escaped(text: impl Display) -> impl Display {
    fmt::from_fn(move |f| {
        text.to_string().chars().try_for_each(|c| match c {
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => c.escape_default().fmt(f),
            _ if c.is_control() => c.escape_default().fmt(f),
            _ => f.write_char(c),
        })
    })
}

/// `1 request`, `2 requests`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `12 bytes`, `3.4 MB`.
pub fn size(bytes: u64) -> String {
    match (bytes.max(1).ilog10() / 3).min(4) {
        0 => counted(bytes, "byte"),
        power => {
            let unit = ["kB", "MB", "GB", "TB"][power as usize - 1];
            format!("{:.1} {unit}", bytes as f64 / 1000f64.powi(power as i32))
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn control_characters_are_spelt_out() {
        let shown = super::escaped("é\x1b[2J\r\n\u{9b}\u{202e}").to_string();
        assert_eq!(shown, r"é\u{1b}[2J\r\n\u{9b}\u{202e}");
    }
}
