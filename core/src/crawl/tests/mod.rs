//! A crawl against a web that is a function, with the order of answers left to chance.

mod changes;
mod depth;
mod marks;
mod scope;
mod split;
mod traps;

use std::sync::Mutex;
use std::time::{Duration, UNIX_EPOCH};

use http::{HeaderMap, StatusCode, header};

use super::*;
use crate::{FailureKind, Response};

type Reply = http::Response<String>;
type Notebook = Arc<Mutex<BTreeMap<Key, Note>>>;

fn url(path: &str) -> Url {
    Url::parse("http://a.test/").unwrap().join(path).unwrap()
}

fn short(url: &Url) -> String {
    url.as_str().trim_start_matches("http://a.test").trim_start_matches("http:").to_owned()
}

fn page(text: &str, links: impl IntoIterator<Item = impl fmt::Display>) -> Reply {
    let links: String = links.into_iter().map(|link| format!("<a href='{link}'></a>")).collect();
    Reply::new(format!("<html>{text}{links}"))
}

/// A page with these links, which have spaces between them.
fn links(links: &str) -> Reply {
    page("", links.split_whitespace())
}

fn status(code: u16) -> Reply {
    http::Response::builder().status(code).body(String::new()).unwrap()
}

fn redirect(target: &str) -> Reply {
    with(status(302), header::LOCATION, target)
}

fn with(mut reply: Reply, name: header::HeaderName, value: &str) -> Reply {
    reply.headers_mut().insert(name, value.parse().unwrap());
    reply
}

struct Run {
    crawl: Crawl,
    random: fastrand::Rng,
    robots: &'static str,
    /// The number of documents after which the crawl is dropped.
    killed_at: usize,
    /// Whether answers come in the order of their requests.
    in_order: bool,
    /// Whether the user has typed a password.
    was_prompted: bool,
    hits: Vec<String>,
    documents: Vec<Document>,
}

impl Run {
    fn new(options: Options) -> Self {
        Self::with(options, Stores::in_memory(1), 1)
    }

    fn with(options: Options, stores: Stores, seed: u64) -> Self {
        let mut config = Config::new("survey").unwrap();
        config.mirrors.insert("www.m.test".into(), "m.test".into());
        Self {
            crawl: Crawl::new(options, &config, stores, seed),
            random: fastrand::Rng::with_seed(seed),
            robots: "",
            killed_at: usize::MAX,
            in_order: false,
            was_prompted: false,
            hits: Vec::new(),
            documents: Vec::new(),
        }
    }

    fn crawl(mut self, starts: &str, mut web: impl FnMut(&str, &HeaderMap) -> Reply) -> Self {
        for start in starts.split_whitespace() {
            self.crawl.add(url(start)).unwrap();
        }
        let rules = Arc::new(Rules::parse(self.robots.as_bytes(), &self.crawl.config.robots_agent));
        let mut open = Vec::new();
        while self.documents.len() < self.killed_at {
            match self.crawl.poll(Moment::START).unwrap() {
                Task::Fetch(id, request) => open.push((id, request)),
                Task::Rules(id, _) => self.crawl.rules(id, Ok(rules.clone())),
                Task::Deliver(document) => self.documents.push(document),
                Task::HandOver(handover) => panic!("{handover:?} from a crawl that is not split"),
                Task::Done => break,
                Task::Wait => {
                    let (id, mut request) = match self.in_order {
                        true => open.remove(0),
                        false => open.swap_remove(self.random.usize(..open.len())),
                    };
                    if !rules.allows(&request.url) {
                        self.end(id, request, Err(Failure::new(FailureKind::Robots, "")));
                        continue;
                    }
                    self.hits.push(short(&request.url));
                    assert!(self.hits.len() < 300_000, "the crawl does not end");
                    let (head, body) = web(&short(&request.url), &request.headers).into_parts();
                    let location = head.headers.get(header::LOCATION);
                    let target = location.map(|to| request.url.join(to.to_str().unwrap()).unwrap());
                    if let Some(target) = target.map(Arc::new)
                        && self.crawl.redirect(id, &target).unwrap()
                    {
                        request.url = target;
                        open.push((id, request));
                        continue;
                    }
                    let mut response =
                        Response::new(request.url.clone(), head.status, head.headers, body.into());
                    response.follows_prompt = self.was_prompted;
                    let failed = response.status >= StatusCode::BAD_REQUEST;
                    self.end(
                        id,
                        request,
                        if failed {
                            Err(Failure::new(crate::FailureKind::Http, "failed").with(response))
                        } else {
                            Ok(response)
                        },
                    );
                }
            }
        }
        self
    }

    fn end(&mut self, id: RequestId, request: Request, result: Result<Response, Failure>) {
        let (url, started, elapsed) = (request.url, UNIX_EPOCH, Duration::ZERO);
        let outcome = Outcome {
            result,
            url,
            tries: 1,
            started,
            pause: elapsed,
            elapsed,
            may_have_acted: false,
            may_have_lost_answer: false,
        };
        self.crawl.finished(id, outcome);
    }

    /// What the servers were asked for, sorted.
    fn asked(&self) -> String {
        let mut hits = self.hits.clone();
        hits.sort();
        hits.join(" ")
    }

    fn by_url<T>(&self, field: impl Fn(&Document) -> T) -> BTreeMap<String, T> {
        self.documents.iter().map(|document| (short(&document.url), field(document))).collect()
    }

    fn skipped(&self) -> Vec<(Skip, u64)> {
        self.crawl.summary().skipped.into_iter().collect()
    }
}

fn noting(notes: &Notebook, earlier: Option<&Notebook>) -> Stores {
    let earlier = earlier.map(|notes| Box::new(notes.lock().unwrap().clone()) as _);
    Stores { notes: Some(Box::new(notes.clone())), earlier, ..Stores::in_memory(1) }
}
