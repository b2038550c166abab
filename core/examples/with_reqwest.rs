//! The door over tokio and reqwest, with all sites side by side. For https, turn on one of
//! reqwest's TLS features.
//!
//! `cargo run -p politeness-examples --example reqwest -- "name (contact)" URL...`

use std::error::Error;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::time::{Duration, Instant, SystemTime};

use politeness::*;
use tokio::sync::mpsc::{Sender, channel};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let config = Config::new(&arguments.next().unwrap_or_default())?;
    fetch(config, arguments, io::stdout()).await
}

/// Fetches `urls`, and writes a line for each.
pub async fn fetch(
    config: Config,
    urls: impl IntoIterator<Item = String>,
    mut out: impl Write,
) -> Result<(), Box<dyn Error>> {
    // One permit is one request, so the client may neither follow redirects nor try again.
    let client = reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .pool_max_idle_per_host(0)
        .no_proxy()
        .build()?;
    let (wall, start) = (SystemTime::now(), Instant::now());
    let now = || Now::since(wall, start.elapsed());
    let mut door = Politeness::new(config, RandomState::new().hash_one(0));
    for (id, url) in (0..).zip(urls) {
        door.handle(now(), Event::Wanted(RequestId(id), Request::get(&url)?))?;
    }
    let (events, mut inbox) = channel(64);
    loop {
        match door.poll(now()) {
            Action::Send(permit, request) => {
                tokio::spawn(send(client.clone(), permit, request, events.clone()));
            }
            Action::Report(_, Report::Finished(_, outcome)) => match outcome.result {
                Ok(response) => writeln!(out, "{}: {} bytes", outcome.url, response.length)?,
                Err(failure) => writeln!(out, "{}: {failure}", outcome.url)?,
            },
            Action::Log(record) => eprintln!("{record}"),
            Action::Sleep { reason: Wait::Idle, .. } => return Ok(()),
            Action::Sleep { until, .. } => {
                let wait = until.map_or(Duration::MAX, |until| until - now().mono);
                if let Ok(Some(event)) = tokio::time::timeout(wait, inbox.recv()).await {
                    door.handle(now(), event)?;
                }
            }
            // A sender may ignore orders, and the cache is off.
            _ => {}
        }
    }
}

/// Makes one try, and reports its steps.
async fn send(client: reqwest::Client, permit: Permit, request: Outgoing, events: Sender<Event>) {
    let id = permit.spend();
    let report = |step| async { _ = events.send(Event::Step(id, step)).await };
    let exchange = async {
        let mut response = client
            .request(request.method, request.url.as_str())
            .headers((*request.headers).clone())
            .body(request.body)
            .timeout(request.timeouts.total)
            .send()
            .await?;
        let (status, headers) = (response.status(), response.headers().clone());
        let peer = response.remote_addr().map(|address| address.ip());
        report(Step::Head(Head { status, headers, peer })).await;
        while let Some(bytes) = response.chunk().await? {
            report(Step::Body(bytes)).await;
        }
        Ok(Step::End)
    };
    report(exchange.await.unwrap_or_else(failed)).await;
}

fn failed(error: reqwest::Error) -> Step {
    let cause = match &error {
        error if error.is_timeout() => Cause::Timeout,
        error if error.is_connect() => Cause::Connect,
        _ => Cause::Cut,
    };
    // The URL may hold a secret.
    let (sent, detail) = (!error.is_connect(), error.without_url().to_string());
    Step::Failed(Fault { cause, detail, sent })
}
