//! The options, and the client that they describe.

use std::path::PathBuf;
use std::sync::Arc;

use politeness_mio::cookies::Jar;
use politeness_mio::formats;
use politeness_mio::formats::record::{Label, Record, Saved};
use politeness_mio::formats::requests::{Line, Lines};
use politeness_mio::formats::stores::LazyCache;
use politeness_mio::politeness::bytes::Bytes;
use politeness_mio::politeness::http::header::CONTENT_LENGTH;
use politeness_mio::politeness::http::{HeaderMap, HeaderName, HeaderValue, Method};
use politeness_mio::politeness::log::{self, Level};
use politeness_mio::politeness::run::{Reader, Wanted};
use politeness_mio::politeness::{Config, Delivery, Failure, FailureKind, Outcome, Trail};
use politeness_mio::{Console, RetryPolicy};
use pyo3::prelude::*;

use crate::bell::{Bell, INFO, WARNING};
use crate::call::Call;
use crate::ended::{Ended, Ending};
use crate::fault::{Fault, Result, detached, guarded};
use crate::process::{Owned, on_new_thread, prepare_for_forks};
use crate::run::Run;

#[pyclass(frozen, module = "politeness_http._native")]
pub struct Options(formats::Options);

/// A key, with a value for each use of its flag.
type Keys = Vec<(String, Vec<String>)>;

fn set_all(mut options: formats::Options, keys: Keys) -> Result<formats::Options> {
    keys.into_iter().try_for_each(|(key, values)| options.set(&key, values))?;
    Ok(options)
}

#[pymethods]
impl Options {
    #[new]
    fn new(
        defaults: Keys,
        file: Option<PathBuf>,
        keys: Keys,
        hosts: Vec<(String, Keys)>,
    ) -> PyResult<Self> {
        Ok(guarded(|| {
            let users =
                set_all(formats::Options::default(), defaults)?.under_users(file.as_deref())?;
            let mut options = set_all(users, keys)?;
            for (host, keys) in hosts {
                keys.into_iter()
                    .try_for_each(|(key, values)| options.set_for_host(&host, &key, values))?;
            }
            Ok(Self(options))
        })?)
    }

    #[getter]
    fn user_agent(&self) -> PyResult<Vec<u8>> {
        Ok(guarded(|| Ok(self.0.config()?.user_agent().as_bytes().to_vec()))?)
    }

    #[getter]
    fn names_proxy(&self) -> bool {
        self.0.names_proxy()
    }

    #[getter]
    fn most_per_host(&self) -> PyResult<usize> {
        let config = guarded(|| Ok(self.0.config()?))?;
        let limits = config.hosts.iter().map(|(_, host)| &host.limits).chain([&config.limits]);
        Ok(limits.filter_map(|limits| limits.per_host).max().map_or(1, usize::from))
    }
}

/// A copy of a session's cookies, for its successor in a forked child.
#[pyclass(frozen, module = "politeness_http._native")]
pub struct Cookies(Jar);

#[pyclass(frozen, module = "politeness_http._native")]
pub struct Session {
    session: Owned<Arc<politeness_mio::Session>>,
    reader: Owned<Lines>,
    options: formats::Options,
    config: Config,
    bell: Bell,
}

/// The level in Python's `logging` at which a record is shown, if it is.
fn python_level(record: &log::Record, options: &formats::Options) -> Option<u8> {
    match record.entry {
        _ if options.quiet() => None,
        log::Entry::Warning { .. } => Some(WARNING),
        _ if record.level >= Level::Notice => Some(INFO),
        _ => (options.door.run.verbose == Some(true) && record.level >= options.log_level())
            .then_some(INFO),
    }
}

struct Single(Outcome);

impl Ending for Single {
    fn outcome(&self) -> &Outcome {
        &self.0
    }

    fn write_record(&self, label: &Label, out: &mut Vec<u8>) {
        let with_body = self.0.response().is_some();
        Record { label, outcome: &self.0, saved: &Saved::default(), with_body }.write(&(), out);
    }
}

fn invalid(message: &str) -> Failure {
    Failure::new(FailureKind::InvalidRequest, message)
}

impl Session {
    fn session(&self) -> Result<Arc<politeness_mio::Session>> {
        self.session.with(|session| Ok(session.clone()))
    }

    /// The request that a list would make of this line of JSON.
    fn read(
        &self,
        line: &str,
        body: Option<&[u8]>,
    ) -> Result<Wanted<Option<Arc<dyn RetryPolicy>>>> {
        let mut entry = Vec::new();
        Line { is_json: true, text: line, ..Line::default() }.encode(&mut entry);
        let read = self.reader.with(|reader| Ok(reader.read(&entry)))?;
        let mut wanted = read.ok_or(invalid("not a request"))?.map_err(|refusal| refusal.1)?;
        if let Some(Ok(own)) =
            wanted.label.row.as_deref().map(formats::requests::Object::with_nulls)
        {
            let keys = Vec::from_iter(own.0.into_iter().map(|(key, _)| key)).join(", ");
            return Err(invalid(&format!("{keys}: there is no such option here; remove it")).into());
        }
        if let Some(body) = body {
            wanted.request.body = Bytes::copy_from_slice(body);
            wanted.label.has_extras |= !body.is_empty();
        }
        Ok(wanted)
    }
}

#[pymethods]
impl Session {
    #[new]
    fn new(
        py: Python<'_>,
        options: &Options,
        bell: &Bell,
        cookies: Option<&Cookies>,
        home: Option<&str>,
    ) -> PyResult<Self> {
        prepare_for_forks();
        let (options, bell) = (options.0.clone(), bell.clone());
        let open = || {
            let mut config = options.config()?;
            config.mirrors = options.mirrors();
            config.home = home.and_then(|origin| origin.parse().ok());
            config.defaults.error_body = Some(true);
            let (to, under) = (bell.clone(), options.clone());
            let show = Box::new(move |record: &log::Record| {
                if let Some(level) = python_level(record, &under) {
                    to.log(level, record.to_string());
                }
            });
            let console = Console { show, ..Console::default() };
            let cache = LazyCache::new(&options, &config, console.warn)?;
            let session =
                politeness_mio::Session::at(console, Some(cache), &options, config.clone())?;
            cookies.iter().for_each(|inherited| session.cookies.copy_from(&inherited.0));
            let reader = Owned::new(session.reader(&options, &config)?);
            Ok(Self { session: Owned::new(Arc::new(session)), reader, options, config, bell })
        };
        detached(py, || on_new_thread(open))
    }

    fn home(&self, py: Python<'_>) -> PyResult<Option<String>> {
        detached(py, || {
            let client = &self.session()?.client;
            Ok(client.inspect(|door, _| Some(door.home()?.origin().ascii_serialization())))
        })
    }

    fn cookies(&self) -> PyResult<Cookies> {
        let copy = Jar::default();
        copy.copy_from(&self.session()?.cookies);
        Ok(Cookies(copy))
    }

    fn send(
        &self,
        line: &str,
        body: Option<&[u8]>,
        deadline: Option<&str>,
        untrusted: bool,
        streams: bool,
    ) -> PyResult<Call> {
        Ok(guarded(|| {
            let Wanted { mut request, label, policy, .. } = self.read(line, body)?;
            let deadline = deadline.map(formats::options::values::time_limit).transpose();
            request.deadline = deadline.map_err(|why| invalid(&format!("deadline: {why}")))?;
            let request = if untrusted { request.untrusted() } else { request };
            let client = &self.session()?.client;
            let ended = |outcome| Ended { label, ending: Box::new(Single(outcome)) };
            Ok(match (streams, policy) {
                (false, None) => Call::sending(client.send_async(request), ended),
                (false, Some(policy)) => {
                    Call::sending(client.send_with_async(request, policy), ended)
                }
                (true, None) => Call::opening(client.stream_async(request), Trail::default()),
                (true, Some(_)) => {
                    return Err(Fault::usage("expect and reject need the whole body; use request"));
                }
            })
        })?)
    }

    fn relay(
        &self,
        line: &str,
        method: &str,
        headers: Vec<(Vec<u8>, Vec<u8>)>,
        body: &[u8],
        trail: Option<&str>,
        streams: bool,
    ) -> PyResult<Call> {
        Ok(guarded(|| {
            let mut request = self.read(line, Some(body))?.request;
            request.method = Method::try_from(method).map_err(|_| invalid("not a method"))?;
            request.headers = HeaderMap::new();
            for (spelling, value) in headers {
                let bad =
                    || invalid("a header's name is not one word, or its value has a line break");
                let name = HeaderName::from_bytes(&spelling).map_err(|_| bad())?;
                let value = HeaderValue::from_bytes(&value).map_err(|_| bad())?;
                request.headers.try_append(name, value).map_err(|_| invalid("too many headers"))?;
                request.spellings.note(&String::from_utf8_lossy(&spelling));
            }
            let declared = request.headers.get(CONTENT_LENGTH).and_then(|it| it.to_str().ok());
            if declared.and_then(|it| it.parse().ok()).is_some_and(|it: usize| it != body.len()) {
                let message = "its body is not as long as its Content-Length; \
                               one that is read from a file or an iterator can be sent only once";
                return Err(invalid(message).into());
            }
            request.delivery = if streams { Delivery::Stream } else { Delivery::Memory };
            let trail = trail.map(serde_json::from_str::<Trail>).transpose();
            let trail = trail
                .map_err(|_| invalid("its trail of redirects is damaged"))?
                .unwrap_or_default();
            Ok(Call::opening(self.session()?.client.forward(request.relayed(trail.clone())), trail))
        })?)
    }

    fn run(
        &self,
        py: Python<'_>,
        crawls: bool,
        keys: Keys,
        file: Option<PathBuf>,
        column: Option<&str>,
    ) -> PyResult<Run> {
        detached(py, || {
            if let Some((key, _)) =
                keys.iter().find(|(key, _)| formats::Options::is_for_session(key))
            {
                return Err(Fault::usage(format!(
                    "{key} holds for a whole client; give it to Client()"
                )));
            }
            let options = set_all(self.options.clone(), keys)?;
            let columns = options.columns(column);
            let open = |path: PathBuf| {
                let list = formats::list::List::open(&path, &columns);
                list.map_err(|error| {
                    Fault::usage(format!("cannot use {} as a list: {error}", path.display()))
                })
            };
            let list = file.map(open).transpose()?;
            Run::start(&*self.session()?, &options, &self.config, crawls, list, self.bell.clone())
        })
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        detached(py, || {
            self.reader.close();
            Ok(self.session.close().map_or(Ok(()), |session| session.save())?)
        })
    }
}
