//! Answers to a Digest challenge (RFC 7616, and RFC 2069 where it has no `qop`). The server's values
//! are hashed and sent back as the bytes that they came as.

use md5::Md5;
use sha2::{Sha256, Sha512_256};

use super::challenge::Offer;
use crate::Credentials;

#[derive(Clone, Copy, Debug)]
enum Hash {
    Md5,
    Sha256,
    Sha512_256,
}

impl Hash {
    /// In hex, of `parts` between colons.
    fn of(self, parts: &[&[u8]]) -> Vec<u8> {
        fn hash<H: sha2::Digest>(input: &[u8]) -> Vec<u8> {
            H::digest(input).iter().flat_map(|byte| format!("{byte:02x}").into_bytes()).collect()
        }
        let input = parts.join(&b':');
        match self {
            Self::Md5 => hash::<Md5>(&input),
            Self::Sha256 => hash::<Sha256>(&input),
            Self::Sha512_256 => hash::<Sha512_256>(&input),
        }
    }
}

/// A challenge that can be answered, and how often it has been.
#[derive(Debug)]
pub(crate) struct Digest {
    realm: Vec<u8>,
    nonce: Vec<u8>,
    opaque: Option<Vec<u8>>,
    /// As the server spells it.
    algorithm: Vec<u8>,
    hash: Hash,
    is_session: bool,
    qop: Option<&'static str>,
    hashes_user: bool,
    /// The last answer was refused only because its nonce had expired.
    pub is_stale: bool,
    count: u32,
}

/// The request that an answer vouches for.
pub(crate) struct Signed<'a> {
    pub method: &'a str,
    pub target: &'a str,
    pub body: &'a [u8],
}

impl Digest {
    pub fn new(offer: &Offer<'_>) -> Option<Self> {
        let algorithm = offer.get("algorithm").unwrap_or(b"MD5");
        let lower = algorithm.to_ascii_lowercase();
        let session = lower.strip_suffix(b"-sess");
        let hash = match session.unwrap_or(&lower) {
            b"md5" => Hash::Md5,
            b"sha-256" => Hash::Sha256,
            b"sha-512-256" => Hash::Sha512_256,
            _ => return None,
        };
        // Servers that offer `auth-int` beside `auth` often cannot check it.
        let choose = |offered: &[u8]| {
            ["auth", "auth-int"].into_iter().find(|qop| {
                let mut offered = offered.split(|&byte| byte == b',');
                offered.any(|word| word.trim_ascii().eq_ignore_ascii_case(qop.as_bytes()))
            })
        };
        let is_true = |name| offer.get(name).is_some_and(|it| it.eq_ignore_ascii_case(b"true"));
        offer.is("digest").then_some(Self {
            realm: offer.get("realm")?.to_vec(),
            nonce: offer.get("nonce")?.to_vec(),
            opaque: offer.get("opaque").map(<[u8]>::to_vec),
            algorithm: algorithm.to_vec(),
            hash,
            is_session: session.is_some(),
            qop: match offer.get("qop") {
                Some(offered) => Some(choose(offered)?),
                None => None,
            },
            hashes_user: is_true("userhash"),
            is_stale: is_true("stale"),
            count: 0,
        })
    }

    /// The value of `Authorization`. `cnonce` is a new random word.
    pub fn answer(&mut self, login: &Credentials, request: &Signed<'_>, cnonce: &str) -> Vec<u8> {
        self.count = self.count.wrapping_add(1);
        let Self { realm, nonce, hash, .. } = &*self;
        let (user, cnonce) = (login.user.as_bytes(), cnonce.as_bytes());
        let (method, target) = (request.method.as_bytes(), request.target.as_bytes());
        let count = format!("{:08x}", self.count).into_bytes();

        let mut secret = hash.of(&[user, realm, login.password.as_bytes()]);
        if self.is_session {
            secret = hash.of(&[&secret, nonce, cnonce]);
        }
        let signed = match self.qop {
            Some("auth-int") => hash.of(&[method, target, &hash.of(&[request.body])]),
            _ => hash.of(&[method, target]),
        };
        let response = match self.qop {
            Some(qop) => hash.of(&[&secret, nonce, &count, cnonce, qop.as_bytes(), &signed]),
            None => hash.of(&[&secret, nonce, &signed]),
        };

        // A name outside ASCII goes as it is, as from curl: Apache does not read `username*`.
        let user = if self.hashes_user { hash.of(&[user, realm]) } else { user.to_vec() };
        let mut fields = vec![
            quoted("username", &user),
            quoted("realm", realm),
            quoted("uri", target),
            quoted("nonce", nonce),
            quoted("response", &response),
            bare("algorithm", &self.algorithm),
        ];
        if let Some(qop) = self.qop {
            fields.extend([bare("qop", qop.as_bytes()), bare("nc", &count)]);
        }
        fields.extend((self.qop.is_some() || self.is_session).then(|| quoted("cnonce", cnonce)));
        fields.extend(self.opaque.as_ref().map(|opaque| quoted("opaque", opaque)));
        fields.extend(self.hashes_user.then(|| bare("userhash", b"true")));
        [b"Digest ", &*fields.join(&b", "[..])].concat()
    }
}

/// The target that the Digest among a request's `headers` vouches for.
pub(crate) fn signed_target(headers: &http::HeaderMap) -> Option<String> {
    let digest = Offer::taken_up(headers).filter(|it| it.is("digest"))?;
    String::from_utf8(digest.get("uri")?.to_vec()).ok()
}

fn bare(name: &str, value: &[u8]) -> Vec<u8> {
    [name.as_bytes(), b"=", value].concat()
}

fn quoted(name: &str, value: &[u8]) -> Vec<u8> {
    let mut field = bare(name, b"\"");
    for &byte in value {
        field.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
        field.push(byte);
    }
    field.push(b'"');
    field
}

#[cfg(test)]
mod tests {
    use http::{HeaderMap, header};

    use super::*;

    fn answer(challenge: &str, password: &str, cnonce: &str) -> String {
        let headers =
            HeaderMap::from_iter([(header::WWW_AUTHENTICATE, challenge.parse().unwrap())]);
        let mut digest = Digest::new(&Offer::all(&headers).0[0]).unwrap();
        let login = Credentials { user: "Mufasa".into(), password: password.into() };
        let request = Signed { method: "GET", target: "/dir/index.html", body: b"" };
        String::from_utf8(digest.answer(&login, &request, cnonce)).unwrap()
    }

    #[test]
    fn the_examples_of_rfc_7616_come_out() {
        for (algorithm, response) in [
            ("MD5", "8ca523f5e9506fed4657c9700eebdbec"),
            ("SHA-256", "753927fa0e85d155564e2e272a28d1802ca10daf4496794697cf8db5856cb6c1"),
        ] {
            let challenge = format!(
                "Digest realm=\"http-auth@example.org\", qop=\"auth, auth-int\", algorithm={algorithm}, \
                 nonce=\"7ypf/xlj9XXwfDPEoM4URrv/xwf94BcCAzFZH4GiTo0v\""
            );
            let cnonce = "f2/wE4q74E6zIJEtWaHKaf5wv/H5QzzpXusqGemxURZJ";
            let answer = answer(&challenge, "Circle of Life", cnonce);
            assert!(answer.contains(&format!("response=\"{response}\"")), "{answer}");
        }
    }

    #[test]
    fn the_servers_values_go_back_as_they_came() {
        let answer =
            answer(r#"digest realm = "a \"b\", c" nonce=ab/c==,opaque="",algorithm="md5""#, "", "");
        for field in [r#"realm="a \"b\", c", "#, r#"nonce="ab/c==""#, r#"opaque="""#, "=md5"] {
            assert!(answer.contains(field), "{answer}");
        }
        assert!(!answer.contains("qop") && !answer.contains("cnonce"), "{answer}");
    }
}
