//! One spelling for rules and URLs, and wildcard matching on it.
//!
//! Unreserved characters are plain and delimiters stay as they were written, since `/` and `%2F` differ. Everything
//! else is percent-encoded in upper case. So are a literal `*` and `$`, which leaves the plain ones to the rules.

use std::borrow::Cow;

use memchr::memmem;
use percent_encoding::percent_encode_byte;

/// The normal form of a URL's path and query.
pub(super) fn of_target(target: &str) -> Cow<'_, str> {
    let bytes = target.as_bytes();
    let mut normal = String::new();
    let (mut copied, mut at) = (0, 0);
    while let Some(plain) = bytes[at..].iter().position(|&byte| !PLAIN[usize::from(byte)]) {
        let start = at + plain;
        let (byte, length) =
            escaped_byte(&bytes[start..]).map_or((bytes[start], 1), |byte| (byte, 3));
        at = start + length;
        let mut buffer = [0; 4];
        let spelling = if is_unreserved(byte) {
            char::from(byte).encode_utf8(&mut buffer)
        } else {
            percent_encode_byte(byte)
        };
        if spelling.as_bytes() != &bytes[start..at] {
            normal.extend(bytes[copied..start].iter().copied().map(char::from));
            normal.push_str(spelling);
            copied = at;
        }
    }
    if copied == 0 { Cow::Borrowed(target) } else { Cow::Owned(normal + &target[copied..]) }
}

/// The normal form of a rule's value, with its wildcards and its final `$`.
pub(super) fn of_rule(value: &str) -> String {
    let (body, anchor) = value.strip_suffix('$').map_or((value, ""), |body| (body, "$"));
    body.split('*').map(of_target).collect::<Vec<_>>().join("*") + anchor
}

/// Whether `pattern` matches the start of `target` or, if it ends in `$`, all of it.
///
/// Taking the earliest place for each piece between wildcards is never wrong, so nothing is tried twice.
pub(super) fn matches(pattern: &str, target: &str) -> bool {
    let (pattern, anchored) =
        pattern.strip_suffix('$').map_or((pattern, false), |body| (body, true));
    let mut pieces = pattern.as_bytes().split(|&byte| byte == b'*');
    let Some(mut rest) = target.as_bytes().strip_prefix(pieces.next().unwrap_or_default()) else {
        return false;
    };
    if anchored {
        let Some(last) = pieces.next_back() else { return rest.is_empty() };
        let Some(middle) = rest.strip_suffix(last) else { return false };
        rest = middle;
    }
    pieces
        .all(|piece| memmem::find(rest, piece).map(|at| rest = &rest[at + piece.len()..]).is_some())
}

/// The byte that `text` starts with as `%XX`.
pub(super) fn escaped_byte(text: &[u8]) -> Option<u8> {
    let &[b'%', high, low, ..] = text else { return None };
    u8::try_from(char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?).ok()
}

const fn is_unreserved(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'_' | b'~')
}

/// The bytes that stand for themselves. `'` is not one, because URLs encode it in a query but not in a path.
static PLAIN: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0u8;
    while byte < 128 {
        table[byte as usize] = is_unreserved(byte)
            || matches!(
                byte,
                b':' | b'/'
                    | b'?'
                    | b'['
                    | b']'
                    | b'@'
                    | b'!'
                    | b'&'
                    | b'('
                    | b')'
                    | b'+'
                    | b','
                    | b';'
                    | b'='
            );
        byte += 1;
    }
    table
};
