//! Makes requests of a list's entries.
//!
//! ```
//! use politeness_formats::{Options, list::List, requests::Requests};
//!
//! let list = r#"{"id": "a", "url": "example.org/search", "json": {"q": 1}, "max_tries": 5}"#;
//! let mut requests = Requests::new(&Options::default())?;
//! for entry in List::from_reader(list.as_bytes(), &Default::default())? {
//!     let wanted = requests.of_entry(&entry?).map_err(|refusal| refusal.1)?;
//!     assert_eq!(wanted.request.method, "POST");
//!     assert_eq!(wanted.request.url.as_str(), "https://example.org/search");
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[doc(hidden)]
mod json;
#[doc(hidden)]
mod line;
mod own_keys;
#[doc(hidden)]
mod reader;
mod screen;
mod sites;

use std::fs;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method};
pub use politeness::run::Refusal;
use politeness::{Credentials, Request, Settings, parse_header};
use serde::de::IgnoredAny;

use self::json::{encoded, form, words};
pub(crate) use self::json::{text_of, write_object};
#[doc(hidden)]
pub use self::own_keys::{Meaning, OwnKeys};
#[doc(hidden)]
pub use self::{json::Object, line::Line, reader::Lines, screen::Screen, sites::Sites};
use crate::Error;
use crate::list::{Entry, with_scheme};
use crate::options::{KeyError, Keys, LineOptions, Options, Patterns, values};
use crate::record::{Id, Label};

const FORM: &str = "application/x-www-form-urlencoded";
const JSON: &str = "application/json";
const MAX_REMEMBERED: usize = 256;

/// What a line asks for. Its `policy` is its own `expect` and `reject`, if it has either.
pub type Wanted = politeness::run::Wanted<Option<Patterns>>;

/// A request body, with the type that it has unless a header says otherwise.
#[derive(Clone)]
struct Body(Bytes, Option<&'static str>);

/// The options of a line, parsed.
#[derive(Clone)]
struct Own {
    settings: Arc<Settings>,
    user: Option<Credentials>,
    patterns: Option<Patterns>,
}

/// What the options say about every request, and the means to read what a line adds.
pub struct Requests {
    method: Option<Method>,
    body: Option<Body>,
    /// Whether `-H` gives the `Content-Type`.
    typed: bool,
    keys: Keys<LineOptions>,
    own_keys: OwnKeys,
    sites: Sites,
    /// Most lists repeat a few sets of options.
    parsed: HashMap<String, Own>,
}

impl Requests {
    /// Reads the body that `data` or `json` names, if any.
    ///
    /// # Errors
    /// If that cannot be read, or both are set.
    pub fn new(options: &Options) -> Result<Self, Error> {
        let fields = options.body.form.iter().map(|field| encoded([field]));
        let parts = options.body.data.iter().map(|part| text_or_file("--data", part));
        let parts: Vec<_> =
            parts.chain(fields.map(|it| Ok(it.into()))).collect::<Result<_, _>>()?;
        let body = match (&parts[..], &options.body.json) {
            ([], None) => None,
            ([], Some(json)) => {
                let json = text_or_file("--json", json)?;
                let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&json);
                serde_json::from_slice::<IgnoredAny>(json).map_err(|error| {
                    Error::Usage(format!("--json: not JSON ({error}); mend it, or use --data"))
                })?;
                Some(Body(Bytes::copy_from_slice(json), Some(JSON)))
            }
            (parts, None) => Some(Body(parts.join(&b'&').into(), Some(FORM))),
            (_, Some(_)) => {
                return Err(Error::usage("give --data and --form, or --json, not both"));
            }
        };
        Ok(Self {
            method: options.body.method.clone(),
            body,
            typed: options.door.host.request.header.iter().any(|given| given.name == CONTENT_TYPE),
            keys: Keys::new(),
            own_keys: OwnKeys::default(),
            sites: Sites::default(),
            parsed: HashMap::default(),
        })
    }

    /// The request that `entry` asks for.
    ///
    /// # Errors
    /// If it has a bad URL, key or value, which spoils no other entry.
    pub fn of_entry(&mut self, entry: &Entry) -> Result<Wanted, Refusal> {
        self.of(&Line::of(entry)?)
    }

    #[doc(hidden)]
    pub fn of(&mut self, line: &Line<'_>) -> Result<Wanted, Refusal> {
        let mut label = line.label();
        let made = match line.is_json {
            true => self.of_json(line.text, &mut label),
            false => {
                self.plain(line.text).map(|request| (request, line.path.map(PathBuf::from), None))
            }
        };
        match made {
            Ok((request, path, patterns)) => {
                label.method = request.method.clone();
                label.has_extras =
                    request.has_extras() || request.settings.is_some() || path.is_some();
                let Line { is_row, is_repeated, .. } = *line;
                Ok(Wanted { request, label, path, policy: patterns, is_row, is_repeated })
            }
            Err(reason) => Err(line.refusal(label, &reason)),
        }
    }

    /// Whether `line` is fit for a [glance](politeness::run::Reader::glance).
    fn is_bare_get(&mut self, line: &Line<'_>) -> bool {
        let adds_nothing = self.method.is_none() && self.body.is_none();
        let is_url = !line.is_json && line.path.is_none() && (line.is_row || line.id.is_none());
        adds_nothing && is_url && self.sites.parses_as_spelt(line.text)
    }

    fn bare(&mut self, address: &str) -> Result<Request, String> {
        let url =
            self.sites.parse(&with_scheme(address.trim())).map_err(|failure| failure.message)?;
        Ok(Request::new(Method::GET, url))
    }

    fn plain(&mut self, address: &str) -> Result<Request, String> {
        let mut request = self.bare(address)?;
        self.complete(&mut request, None, None)?;
        Ok(request)
    }

    fn of_json(
        &mut self,
        text: &str,
        label: &mut Label,
    ) -> Result<(Request, Option<PathBuf>, Option<Patterns>), String> {
        let mut object = Object::with_nulls(text)?;
        if let Some(id) = object.take("id").filter(|id| id.get() != "null") {
            label.id = Id::Json(id.get().replace('\r', " ").into());
        }
        let url = object.get("url");
        match self.own_keys.take(&mut object) {
            Ok(row) => label.row = row.map(Into::into),
            Err(reason) => {
                label.url = url.and_then(text_of).unwrap_or_default().into();
                return Err(reason);
            }
        }
        label.url = object.take_text("url")?.ok_or("there is no \"url\"; add one")?.into();
        if let Some(params) = object.take("params") {
            let params = form(params).map_err(|why| format!("params: {why}"))?;
            label.url = with_params(&label.url, &params);
        }
        let mut request = self.bare(&label.url)?;
        if let Some(headers) = object.take("headers").or_else(|| object.take("header")) {
            let headers = Object::parse(headers.get()).map_err(|why| format!("headers: {why}"))?;
            for (name, values) in headers.0 {
                request.spellings.note(&name);
                for value in words(values).map_err(|why| format!("headers: {why}"))? {
                    let (name, value) = parse_header(&name, &value).map_err(|bad| bad.message)?;
                    request.headers.try_append(name, value).map_err(|_| "too many headers")?;
                }
            }
        }
        let method = object.take_text("method")?.map(|method| values::method(&method));
        let method = method.transpose().map_err(|why| format!("method: {why}"))?;
        self.complete(&mut request, method, own_body(&mut object)?)?;
        let path = object.take_text("path")?.map(|path| PathBuf::from(&*path));
        if object.0.is_empty() {
            return Ok((request, path, None));
        }
        let own = self.own_options(&object)?;
        request.settings = Some(own.settings);
        request.credentials = own.user.map(Box::new);
        Ok((request, path, own.patterns))
    }

    /// Sets the method and the body: the line's own, or else the run's.
    fn complete(
        &self,
        request: &mut Request,
        method: Option<Method>,
        body: Option<Body>,
    ) -> Result<(), String> {
        let only_reads = matches!(method, Some(Method::GET | Method::HEAD));
        let body = body.or_else(|| self.body.clone().filter(|_| !only_reads));
        let implied = if body.is_some() { Method::POST } else { Method::GET };
        request.method = method.or_else(|| self.method.clone()).unwrap_or(implied);
        let Some(Body(bytes, content_type)) = body else { return Ok(()) };
        request.body = bytes;
        if let Some(content_type) = content_type.filter(|_| !self.typed) {
            let entry = request.headers.try_entry(CONTENT_TYPE).map_err(|_| "too many headers")?;
            entry.or_insert(HeaderValue::from_static(content_type));
        }
        Ok(())
    }

    fn own_options(&mut self, object: &Object<'_>) -> Result<Own, String> {
        let spelling: String =
            object.0.iter().flat_map(|(k, v)| [k, "\n", v.get(), "\n"]).collect();
        if let Some(own) = self.parsed.get(&spelling) {
            return Ok(own.clone());
        }
        let mut options = LineOptions::default();
        for (key, value) in &object.0 {
            let words = match self.keys.find(key) {
                Some(_) => words(value).map_err(KeyError::Invalid),
                None => Ok(Vec::new()),
            };
            let set = words.and_then(|words| self.keys.set(&mut options, key, &words));
            set.map_err(|error| format!("{key:.60}: {error}"))?;
        }
        let LineOptions { request, patterns } = options;
        let own = Own {
            settings: Arc::new(request.settings()),
            user: request.user,
            patterns: Some(patterns).filter(|own| !own.expect.is_empty() || !own.reject.is_empty()),
        };
        if self.parsed.len() == MAX_REMEMBERED {
            self.parsed.clear();
        }
        Ok(self.parsed.entry(spelling).or_insert(own).clone())
    }
}

/// `url` with more in its query.
fn with_params(url: &str, params: &str) -> String {
    let (page, fragment) = url.trim().split_at(url.trim().find('#').unwrap_or(url.trim().len()));
    let joint = match page.split_once('?') {
        _ if params.is_empty() => "",
        None => "?",
        Some((_, query)) if query.is_empty() || query.ends_with('&') => "",
        Some(_) => "&",
    };
    [page, joint, params, fragment].concat()
}

/// A list is data from anywhere, so `@` names no file in it.
fn own_body(object: &mut Object<'_>) -> Result<Option<Body>, String> {
    let body = |text: &str, content_type| Body(Bytes::copy_from_slice(text.as_ref()), content_type);
    let data = object.take("data").map(form).transpose().map_err(|why| format!("data: {why}"))?;
    let bodies = [
        object.take_text("body")?.map(|text| body(&text, None)),
        data.map(|text| body(&text, Some(FORM))),
        object.take("json").map(|json| body(json.get(), Some(JSON))),
    ];
    let mut given = bodies.into_iter().flatten();
    match (given.next(), given.next()) {
        (body, None) => Ok(body),
        _ => Err("give only one of \"body\", \"data\" and \"json\"".into()),
    }
}

fn text_or_file(option: &str, value: &str) -> Result<Vec<u8>, Error> {
    let Some(path) = value.strip_prefix('@') else { return Ok(value.into()) };
    let mut piped = Vec::new();
    let read = match path {
        "-" => io::stdin().read_to_end(&mut piped).map(|_| piped),
        _ => fs::read(path),
    };
    read.map_err(|error| Error::unusable(option, path.as_ref(), error))
}
