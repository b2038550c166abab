//! Text as a cell of a sheet.

use std::borrow::Cow;

use serde_json::value::RawValue;

use crate::requests::text_of;

/// A value as text: nothing for `null`, and JSON for an array or an object.
pub(super) fn of_json(value: &RawValue) -> Cow<'_, str> {
    match value.get() {
        "null" => "".into(),
        // R takes no other spelling.
        "true" => "TRUE".into(),
        "false" => "FALSE".into(),
        json => text_of(value).unwrap_or(json.into()),
    }
}

/// `text` with an apostrophe in front if a spreadsheet would take it for a formula. A negative number is none.
pub fn inert(text: &str) -> Cow<'_, str> {
    const SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    // R and pandas cut a cell or a row at a zero byte.
    if text.contains('\0') {
        return inert(&text.replace('\0', "\u{FFFD}")).into_owned().into();
    }
    let is_blank = |c: char| c.is_whitespace() || c.is_control() || c == '\u{FEFF}';
    let is_number = || {
        let digits =
            text.strip_prefix('-').filter(|it| it.starts_with(|c: char| c.is_ascii_digit()));
        digits.is_some_and(|digits| digits.replacen(',', ".", 1).parse::<f64>().is_ok())
    };
    match text.trim_start_matches(is_blank).starts_with(SIGNS) || text.starts_with(['\t', '\r']) {
        true if !is_number() => format!("'{text}").into(),
        _ => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_could_be_a_formula_is_changed() {
        for text in ["=1+1", "+49 30", "-2+3", "-inf", "@SUM(A1)", " \n=A1", "\tx", "＝A1", "-"] {
            assert_eq!(inert(text), format!("'{text}"));
        }
        for text in ["007", "-5", "-1.5e-3", "-1,5", "a=b", "", "'x"] {
            assert_eq!(inert(text), text);
        }
    }
}
