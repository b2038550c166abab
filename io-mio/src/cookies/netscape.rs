//! The cookie file: a line for each cookie, with domain, sub-domains, path, secure, expiry, name and value between tabs.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use cookie_store::{CookieDomain, CookieExpiration, RawCookie};
use url::Url;

use super::{Cookie, Jar, is_plain};

const HTTP_ONLY: &str = "#HttpOnly_";
/// The end of the year 9999, past which dates cannot be held.
const LAST_SECOND: u64 = 253_402_300_799;

impl Jar {
    /// The cookies in a Netscape file; none if it does not exist. A line that is no cookie is an error, since saving
    /// would otherwise overwrite a file that is something else.
    pub fn load(path: &Path) -> io::Result<Self> {
        let jar = Self::default();
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(jar),
            other => other.map_err(|error| naming("read", path, &error))?,
        };
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        for (number, line) in (1..).zip(text.lines().map(str::trim_start)) {
            if line.is_empty() || line.starts_with('#') && !line.starts_with(HTTP_ONLY) {
                continue;
            }
            let Some(cookie) = parse(line) else {
                let message = format!(
                    "line {number} is not seven fields between tabs; export it in the Netscape format"
                );
                return Err(naming(
                    "read",
                    path,
                    &io::Error::new(io::ErrorKind::InvalidData, message),
                ));
            };
            jar.state().shelves.pin(cookie);
        }
        Ok(jar)
    }

    /// Replaces the file in one step, readable by its owner only. Session cookies are saved too, as curl does.
    pub fn save(&self, path: &Path) -> io::Result<()> {
        let mut lines: Vec<_> = self
            .state()
            .shelves
            .all()
            .map(|cookie| (String::from(&cookie.domain), line(cookie)))
            .collect();
        lines.sort_by(|a, b| a.0.cmp(&b.0));
        let text = lines
            .iter()
            .fold("# Netscape HTTP Cookie File\n\n".to_owned(), |text, (_, line)| text + line);
        replace(path, text.as_bytes()).map_err(|error| naming("save", path, &error))
    }
}

fn parse(line: &str) -> Option<Cookie> {
    let (line, http_only) = line.strip_prefix(HTTP_ONLY).map_or((line, false), |line| (line, true));
    let mut fields = line.splitn(7, '\t');
    let [domain, sub_domains, path, secure, expiry, name] = [(); 6].map(|()| fields.next());
    let value = fields.next().unwrap_or_default().trim_end();
    let flag = |field: &str| field.to_ascii_lowercase().parse::<bool>().ok();

    let host = domain?.trim_start_matches('.');
    // curl writes an IPv6 address bare, and wget adds a port that is not the usual one.
    let url = Url::parse(&format!("https://{host}/"))
        .or_else(|_| Url::parse(&format!("https://[{host}]/")))
        .ok()?;
    let raw =
        RawCookie::build((name?, value)).path(path?).secure(flag(secure?)?).http_only(http_only);
    let mut cookie =
        cookie_store::Cookie::try_from_raw_cookie(&raw.build(), &url).ok()?.into_owned();
    if flag(sub_domains?)? {
        cookie.domain = CookieDomain::Suffix(url.host_str()?.to_owned());
    }
    // Python leaves a session cookie's expiry empty, and some browser add-ons write fractions.
    let seconds = if expiry?.is_empty() { 0 } else { expiry?.parse::<f64>().ok()? as u64 };
    if seconds > 0 {
        cookie.expires = CookieExpiration::AtUtc(
            (SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.min(LAST_SECOND))).into(),
        );
    }
    is_plain(&cookie).then_some(cookie)
}

fn line(cookie: &Cookie) -> String {
    let flag = |is_set| if is_set { "TRUE" } else { "FALSE" };
    let sub_domains = matches!(cookie.domain, CookieDomain::Suffix(_));
    let expiry = match cookie.expires {
        CookieExpiration::AtUtc(time) => time.unix_timestamp(),
        CookieExpiration::SessionEnd => 0,
    };
    format!(
        "{}{}{}\t{}\t{}\t{}\t{expiry}\t{}\t{}\n",
        if cookie.http_only() == Some(true) { HTTP_ONLY } else { "" },
        if sub_domains { "." } else { "" },
        String::from(&cookie.domain).trim_matches(['[', ']']),
        flag(sub_domains),
        &*cookie.path,
        flag(cookie.secure() == Some(true)),
        cookie.name(),
        cookie.value(),
    )
}

fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    if path.exists() && !path.is_file() {
        return fs::write(path, content);
    }
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    file.as_file().sync_data()?;
    file.persist(&path)?;
    Ok(())
}

fn naming(verb: &str, path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(
        error.kind(),
        format!("cannot {verb} the cookie jar {}: {error}", path.display()),
    )
}
