//! Guesses at what belongs to signing in: an address, a title, and a request that carries a password.

use url::Url;

use crate::secret::words;

/// Whether `url` is named like a place to sign in: `/accounts/login/`, `/users/sign_in`,
/// `?do=login` or `sso.example.org`, but not `/blogin` or `/authors`.
pub(crate) fn is_address(url: &Url) -> bool {
    const NAMES: &[&str] = &[
        "login",
        "logon",
        "signin",
        "signon",
        "userlogin",
        "sso",
        "saml",
        "oauth",
        "auth",
        "authorize",
        "authenticate",
        "authentication",
        "anmelden",
        "anmeldung",
        "connexion",
        "sessionnew",
        "sessionsnew",
        "securitycheck",
        "idp",
    ];
    let first_label = url.domain().and_then(|host| host.split('.').next());
    let values = url.query().into_iter().flat_map(|query| query.split('&'));
    let actions = values.filter_map(|pair| pair.split_once('=')).filter_map(|(name, value)| {
        matches!(name, "do" | "action" | "mode" | "title" | "page" | "view").then_some(value)
    });
    first_label.into_iter().chain([url.path()]).chain(actions).any(|text| {
        let mut before = "";
        words(text).any(|word| {
            let before = std::mem::replace(&mut before, word);
            NAMES.iter().any(|name| {
                name.eq_ignore_ascii_case(word)
                    || name.len() == before.len() + word.len()
                        && name[..before.len()].eq_ignore_ascii_case(before)
                        && name[before.len()..].eq_ignore_ascii_case(word)
            })
        })
    })
}

/// Whether a page's title has a part that only says to sign in: `Forum - Login` or `Sign in to Wiki`,
/// but neither `How to make a login form` nor `Login & security`.
pub(crate) fn is_title(title: &str) -> bool {
    const NAMES: &[&str] =
        &["login", "logon", "signin", "signon", "anmelden", "connexion", "iniciarsesión"];
    // Any other entity in a title is a dash, a dot or an arrow.
    let title = title.to_lowercase().replace("&amp;", "and").replace("& ", "and ");
    let parts = title.split(['|', ':', '&', ';', '·', '•', '»', '«', '›', '‹', '–', '—']);
    parts.flat_map(|part| part.split(" - ")).any(|part| {
        let words = part.split(|c: char| !c.is_alphanumeric()).take_while(|word| *word != "to");
        let is_filler =
            |word: &&str| ["please", "user", "member", "page", "required"].contains(word);
        NAMES.contains(&&*String::from_iter(words.filter(|word| !is_filler(word))))
    })
}

/// Whether a part of `url`'s path looks like a token that was made for one user.
pub(crate) fn has_token_in_path(url: &Url) -> bool {
    url.path().split('/').any(|part| {
        part.len() >= 16
            && part.split(['-', '_', '.']).any(|run| {
                run.len() >= 8
                    && run.contains(|c: char| c.is_ascii_digit())
                    && run.contains(|c: char| c.is_ascii_alphabetic())
            })
    })
}

/// Whether a request's body has a field that is named like a password.
pub(crate) fn carries_password(body: &[u8]) -> bool {
    has_field(body, &["password", "passwd", "passwort", "passcode", "pass", "pwd", "pw"])
}

/// Whether it has one that is a password on some sites, and on others the number of a parcel.
pub(crate) fn carries_pin(body: &[u8]) -> bool {
    has_field(body, &["pin", "otp"])
}

/// Looks in a form, in JSON or in a multipart form. A login is short, so a long body is not searched.
fn has_field(body: &[u8], names: &[&str]) -> bool {
    let text = String::from_utf8_lossy(if body.len() > 16 << 10 { &[] } else { body });
    let is_name_end = |(at, _): &(usize, &str)| !text[..*at].ends_with(char::is_whitespace);
    let ends = text
        .match_indices('=')
        .filter(is_name_end)
        .chain(text.match_indices("\":"))
        .chain(text.match_indices("\"\r\n"));
    ends.map(|(at, _)| &text[..at]).any(|before| {
        let name = before.rsplit(['&', '"', '=', ' ', '\n']).next().unwrap_or_default();
        let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy();
        words(&name)
            .last()
            .is_some_and(|word| names.iter().any(|known| known.eq_ignore_ascii_case(word)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sign_in_addresses_are_known_by_whole_words() {
        let is = |text: &&str| is_address(&Url::parse(&format!("http://{text}")).unwrap());
        let places = "a.test/accounts/login/?next=/x a.test/users/sign_in a.test/wp-login.php \
            a.test/doku.php?id=a&do=login a.test/w/index.php?title=Special:UserLogin sso.a.test/ \
            a.test/session/new";
        assert_eq!(places.split(' ').find(|text| !is(text)), None);
        let pages =
            "a.test/blogin a.test/authors a.test/news/ a.test/search?q=login a.test/design/in";
        assert_eq!(pages.split(' ').find(is), None);
    }

    #[test]
    fn a_sign_in_title_has_a_part_that_says_nothing_else() {
        let titles = ["Forum - Login", "Log In &lsaquo; Blog", "Sign in to Wiki", "\n Login Page"];
        assert_eq!(titles.into_iter().find(|title| !is_title(title)), None);
        let others =
            ["How to make a login form", "Login &amp; security", "Login fails | Forum", ""];
        assert_eq!(others.into_iter().find(|title| is_title(title)), None);
    }

    #[test]
    fn a_token_in_a_path_is_long_and_mixes_letters_with_digits() {
        let has =
            |path: &str| has_token_in_path(&Url::parse(&format!("http://a.test{path}")).unwrap());
        assert!(has("/m/Zx81kQp0aLm2vB7c") && has("/50c9509d-22c7-4a22-a47d-8c48425ef4a7/go"));
        assert!(!has("/2024/the-10-best-walks-of-2024.html") && !has("/item/12345678901234567"));
    }

    #[test]
    fn a_password_is_known_by_the_name_of_its_field() {
        let logins =
            ["u=me&user%5Bpassword%5D=x", r#"{"j_password": "x"}"#, "name=\"pwd\"\r\n\r\nx"];
        assert_eq!(logins.iter().find(|body| !carries_password(body.as_bytes())), None);
        let queries = ["q=password", r#"{"q": "pass", "passes": 1}"#, "pass_type=1&compass=n", ""];
        assert_eq!(queries.iter().find(|body| carries_password(body.as_bytes())), None);
    }
}
