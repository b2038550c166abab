//! What the caller wants.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use url::Url;

use crate::secret::debug::hiding;
use crate::{Credentials, Failure, FailureKind, Reach, Settings, Spellings, Trail, Upload};

/// The longest URL, in bytes.
pub const MAX_URL: usize = 65_536;

/// The caller's name for a request. Each may be used once; counting up keeps that check small.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub struct RequestId(pub u64);

/// The requests that one consumer reads, which can be paused and stopped together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Flow(pub u64);

/// A request as the caller wants it. The door adds identity, cookies and the rest for each hop.
///
/// ```
/// use std::time::Duration;
///
/// use politeness::Request;
///
/// let search = Request::get("https://example.org/search")?
///     .query("q", "tea & cake")
///     .header("Accept", "application/json")?
///     .deadline(Duration::from_secs(60));
/// assert_eq!(search.url.query(), Some("q=tea+%26+cake"));
/// # Ok::<(), politeness::Failure>(())
/// ```
#[derive(Clone)]
#[non_exhaustive]
pub struct Request {
    /// The method.
    pub method: Method,
    /// The URL. A user and password in it become `credentials`.
    pub url: Arc<Url>,
    /// Headers that win over the run's and the host's.
    pub headers: HeaderMap,
    /// The capitals of the names in `headers`.
    pub spellings: Spellings,
    /// The body; empty for none.
    pub body: Bytes,
    /// Settings that win over the run's and the host's.
    pub settings: Option<Arc<Settings>>,
    /// The answer to a password challenge from the URL's origin.
    pub credentials: Option<Box<Credentials>>,
    /// The page that led here, from which each hop's `Referer` is made.
    pub referrer: Option<Arc<Url>>,
    /// For a URL that a server supplied, the [`reach`](crate::Response::reach) of its response.
    pub reach: Reach,
    /// Whether it goes without the secret headers, passwords and cookies that the door holds, and
    /// leaves the jar alone. Set it when a page asks for a URL that is not of the [`same_site`].
    pub anonymous: bool,
    /// Where the body goes.
    pub delivery: Delivery,
    /// The questions that the caller wants to be asked.
    pub asks: Asks,
    /// Whether it goes before those that wait for its site, since work under way depends on it. It
    /// still waits for the site's turn.
    pub urgent: bool,
    /// Who reads the result.
    pub flow: Flow,
    /// How long after it is handed in it is stopped, as by [`FlowControl::Stop`](crate::FlowControl).
    pub stop_after: Option<Duration>,
    /// How long after it is handed in it must have ended, waits of every kind included. It then fails as
    /// [`FailureKind::Deadline`], or sooner if its next try would come too late.
    pub deadline: Option<Duration>,
    /// Whether a robots.txt that is fetched for it goes into the cache with it. With this, in mode
    /// `only`, [`Event::WantedRules`](crate::Event) for the file's own URL gets the cached rules.
    pub cache_rules: bool,
    /// Whether it ends as stopped if the cache fails to store its response, as it must where
    /// success is noted for good. Otherwise it ends with the response and a warning.
    pub must_store: bool,
    /// Whether each of its tries ends in a [`Report::Tried`](crate::Report::Tried), whatever the
    /// level of the log.
    pub reports_tries: bool,
    /// The [upload](Self::upload) that takes the place of `body`.
    pub(crate) upload: Option<Upload>,
    /// The way here, if it is [relayed](Self::relayed).
    pub(crate) trail: Option<Box<Trail>>,
    /// A rendered page needs it. A passing fault of its own says nothing about that page's URL.
    pub(crate) is_part: bool,
    /// Whether a streamed body that is cut may go on in another try.
    pub(crate) resumes: bool,
    /// It moves a cursor on the server, and so is not safe to repeat, whatever its method and settings.
    pub(crate) scrolls: bool,
}

hiding!(Request { url, headers, body, referrer; method, settings, reach, delivery, asks, flow });

/// Where the body of a successful response goes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delivery {
    /// Into [`Response::body`](crate::Response::body).
    #[default]
    Memory,
    /// Nowhere: it is read and counted.
    Discard,
    /// To a [`Sink`](crate::Sink) that cannot take bytes back, such as a pipe. No byte is repeated:
    /// a cut body goes on where it stopped, or the request fails.
    Stream,
    /// To a [`Sink`](crate::Sink) that can start over, such as a file.
    File {
        /// What an earlier run left of this download.
        partial: Option<Box<Partial>>,
        /// Whether the cache may keep a copy.
        cacheable: bool,
    },
}

/// The start of a body, from which a download can go on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partial {
    /// How many bytes there are.
    pub length: u64,
    /// What [`Sink::Begin`](crate::Sink::Begin) gave for them.
    pub validator: HeaderValue,
}

/// Which [`Question`](crate::Question)s a request raises. Each one raised must be answered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Asks {
    /// [`Question::Judge`](crate::Question::Judge). The body is then held in memory.
    pub judge: bool,
    /// [`Question::Recover`](crate::Question::Recover).
    pub recover: bool,
    /// [`Question::Credentials`](crate::Question::Credentials).
    pub credentials: bool,
    /// [`Question::Follow`](crate::Question::Follow).
    pub follow: bool,
    /// [`Question::AboutToAct`](crate::Question::AboutToAct).
    pub about_to_act: bool,
    /// No question, but a [`Sink::Exchange`](crate::Sink::Exchange) for each complete exchange
    /// and each answer of the cache. Unless the headers say otherwise, only the content codings
    /// that readers of archives know are asked for: gzip and deflate.
    pub exchanges: bool,
}

impl Request {
    /// A request with no headers, body or settings of its own.
    pub fn new(method: Method, url: impl Into<Arc<Url>>) -> Self {
        Self {
            method,
            url: url.into(),
            headers: HeaderMap::new(),
            spellings: Spellings::default(),
            body: Bytes::new(),
            settings: None,
            credentials: None,
            referrer: None,
            reach: Reach::Anywhere,
            anonymous: false,
            delivery: Delivery::Memory,
            asks: Asks::default(),
            urgent: false,
            flow: Flow::default(),
            stop_after: None,
            deadline: None,
            cache_rules: false,
            must_store: false,
            reports_tries: false,
            upload: None,
            trail: None,
            is_part: false,
            resumes: true,
            scrolls: false,
        }
    }

    /// A GET request.
    ///
    /// # Errors
    /// As [`parse_url`].
    pub fn get(url: &str) -> Result<Self, Failure> {
        Ok(Self::new(Method::GET, parse_url(url)?))
    }

    /// A POST request.
    ///
    /// # Errors
    /// As [`parse_url`].
    pub fn post(url: &str, body: impl Into<Bytes>) -> Result<Self, Failure> {
        Ok(Self { body: body.into(), ..Self::new(Method::POST, parse_url(url)?) })
    }

    /// Adds a header, whose name is sent as it is spelt here.
    ///
    /// # Errors
    /// As [`parse_header`], or if there are too many.
    pub fn header(mut self, name: &str, value: &str) -> Result<Self, Failure> {
        self.spellings.note(name);
        let (name, value) = parse_header(name, value)?;
        self.headers.try_append(name, value).map_err(|_| invalid("too many headers"))?;
        Ok(self)
    }

    /// Adds a parameter to the query, and encodes it.
    #[must_use]
    pub fn query(mut self, name: &str, value: &str) -> Self {
        Arc::make_mut(&mut self.url).query_pairs_mut().append_pair(name, value);
        self
    }

    /// Sets the [`body`](field@Self::body).
    #[must_use]
    pub fn body(self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Sets the [`credentials`](field@Self::credentials).
    #[must_use]
    pub fn credentials(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        let credentials = Credentials { user: user.into(), password: password.into() };
        Self { credentials: Some(credentials.into()), ..self }
    }

    /// Sets the [`referrer`](field@Self::referrer).
    #[must_use]
    pub fn referrer(self, page: impl Into<Arc<Url>>) -> Self {
        Self { referrer: Some(page.into()), ..self }
    }

    /// Sets the [`deadline`](field@Self::deadline).
    #[must_use]
    pub fn deadline(self, time: Duration) -> Self {
        Self { deadline: Some(time), ..self }
    }

    /// Sets the [`delivery`](field@Self::delivery).
    #[must_use]
    pub fn delivery(self, delivery: Delivery) -> Self {
        Self { delivery, ..self }
    }

    /// Sets the [`flow`](field@Self::flow).
    #[must_use]
    pub fn flow(self, flow: Flow) -> Self {
        Self { flow, ..self }
    }

    /// Makes it [`urgent`](field@Self::urgent).
    #[must_use]
    pub fn urgent(self) -> Self {
        Self { urgent: true, ..self }
    }

    /// Marks the URL as a stranger's. It reaches no private address, on any hop or through the
    /// cache, and gets none of the door's secret headers, passwords and cookies.
    #[must_use]
    pub fn untrusted(self) -> Self {
        Self { reach: Reach::PublicOnly, anonymous: true, ..self }
    }

    /// Whether it sends more than its method and URL: a body, headers or a password of its own.
    pub fn has_extras(&self) -> bool {
        !self.body.is_empty()
            || self.upload.is_some()
            || !self.headers.is_empty()
            || self.credentials.is_some()
    }

    /// Gives the request settings of its own.
    #[must_use]
    pub fn with(mut self, settings: impl Into<Arc<Settings>>) -> Self {
        self.settings = Some(settings.into());
        self
    }
}

impl<B: Into<Bytes>> TryFrom<http::Request<B>> for Request {
    type Error = Failure;

    fn try_from(request: http::Request<B>) -> Result<Self, Failure> {
        let (parts, body) = request.into_parts();
        let url = parse_url(&parts.uri.to_string())?;
        Ok(Self { headers: parts.headers, body: body.into(), ..Self::new(parts.method, url) })
    }
}

/// Reads an `http` or `https` URL.
///
/// # Errors
/// [`FailureKind::InvalidRequest`], if it is malformed, has another scheme or is over [`MAX_URL`].
pub fn parse_url(text: &str) -> Result<Url, Failure> {
    let text = text.trim();
    // `url` would drop these silently, and so fetch some other page.
    if memchr::memchr3(b'\t', b'\r', b'\n', text.as_bytes()).is_some() {
        return Err(invalid("the URL has a tab or a line break in it"));
    }
    let url = Url::parse(text).map_err(|error| match error {
        url::ParseError::RelativeUrlWithoutBase => {
            invalid("not a URL: it must start with http:// or https://")
        }
        other => invalid(format!("not a URL: {other}")),
    })?;
    check_url(&url)?;
    Ok(url)
}

/// Reads a header, without the spaces around its name and value.
///
/// # Errors
/// [`FailureKind::InvalidRequest`], if the name is no token or the value has a control character.
pub fn parse_header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), Failure> {
    let name = HeaderName::try_from(name.trim()).map_err(|_| {
        invalid("a header's name must be one word of ASCII letters, digits and dashes")
    })?;
    let value = HeaderValue::from_bytes(value.trim_matches([' ', '\t']).as_bytes())
        .map_err(|_| invalid(format!("the {name} header has a line break or control character")))?;
    Ok((name, value))
}

/// Whether two URLs have one owner as browsers see it: the same address or registered domain.
pub fn same_site(a: &Url, b: &Url) -> bool {
    fn owner(url: &Url) -> &str {
        let name = crate::site_name(url);
        url.domain().and_then(|_| psl::domain_str(name)).unwrap_or(name)
    }
    owner(a) == owner(b)
}

pub(crate) fn check_url(url: &Url) -> Result<(), Failure> {
    match url.scheme() {
        _ if url.as_str().len() > MAX_URL => {
            Err(invalid(format!("the URL is over {MAX_URL} bytes")))
        }
        "http" | "https" if crate::site_name(url).is_empty() => Err(invalid("the URL has no host")),
        "http" | "https" => Ok(()),
        other => Err(invalid(format!("only http and https URLs can be fetched, not {other:.20}:"))),
    }
}

pub(crate) fn invalid(message: impl Into<String>) -> Failure {
    Failure::new(FailureKind::InvalidRequest, message)
}
