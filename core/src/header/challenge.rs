//! `WWW-Authenticate` (RFC 9110, section 11.6.1), read as bytes: a realm may be in any charset.

use http::{HeaderMap, header};

/// One scheme that a server offers, with its parameters.
#[derive(Debug)]
pub(crate) struct Offer<'a> {
    scheme: &'a [u8],
    parameters: Vec<(&'a [u8], Vec<u8>)>,
}

impl<'a> Offer<'a> {
    /// The offers that can be read, and whether they are all there is.
    pub fn all(headers: &'a HeaderMap) -> (Vec<Self>, bool) {
        let (mut offers, mut whole) = (Vec::new(), true);
        for value in headers.get_all(header::WWW_AUTHENTICATE) {
            whole &= read(value.as_bytes(), &mut offers).is_some();
        }
        (offers, whole)
    }

    /// The credentials in a request's `Authorization`, which have the same form.
    pub fn taken_up(headers: &'a HeaderMap) -> Option<Self> {
        let mut offers = Vec::new();
        read(headers.get(header::AUTHORIZATION)?.as_bytes(), &mut offers)?;
        offers.into_iter().next()
    }

    pub fn is(&self, scheme: &str) -> bool {
        self.scheme.eq_ignore_ascii_case(scheme.as_bytes())
    }

    /// The value of a parameter, without its quotes and escapes.
    pub fn get(&self, name: &str) -> Option<&[u8]> {
        let mut parameters = self.parameters.iter();
        parameters.find(|(key, _)| key.eq_ignore_ascii_case(name.as_bytes())).map(|it| &*it.1)
    }
}

/// A word before `=` names a parameter, and any other word a scheme. That also reads the servers that
/// leave out commas or quotes.
fn read<'a>(mut rest: &'a [u8], offers: &mut Vec<Offer<'a>>) -> Option<()> {
    loop {
        take(&mut rest, |byte| b", \t".contains(&byte));
        if rest.is_empty() {
            return Some(());
        }
        let word = take(&mut rest, |byte| !b", \t=\"".contains(&byte));
        match rest.trim_ascii_start().strip_prefix(b"=") {
            _ if word.is_empty() => return None,
            None => offers.push(Offer { scheme: word, parameters: Vec::new() }),
            Some(after) => {
                rest = after.trim_ascii_start();
                let value = value(&mut rest)?;
                offers.last_mut()?.parameters.push((word, value));
            }
        }
    }
}

fn value(rest: &mut &[u8]) -> Option<Vec<u8>> {
    let Some(quoted) = rest.strip_prefix(b"\"") else {
        return Some(take(rest, |byte| !b", \t".contains(&byte)).to_vec());
    };
    let (mut bytes, mut value) = (quoted.iter(), Vec::new());
    loop {
        match *bytes.next()? {
            b'"' => break,
            b'\\' => value.push(*bytes.next()?),
            byte => value.push(byte),
        }
    }
    *rest = bytes.as_slice();
    Some(value)
}

fn take<'a>(rest: &mut &'a [u8], wanted: impl Fn(u8) -> bool) -> &'a [u8] {
    let taken;
    (taken, *rest) = rest.split_at(rest.iter().take_while(|&&byte| wanted(byte)).count());
    taken
}
