//! `client-racer fetch_all|send_async LIST CA`: fetches a list with the library's `Client`, obeying
//! robots.txt, with no pause.

use std::collections::BTreeMap;
use std::error::Error;
use std::io::{BufRead, BufReader};
use std::time::Duration;
use std::{env, fs};

use politeness::{Config, Failure, Request};
use politeness_mio::Client;
use tokio::task::JoinSet;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, method, list, ca] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("give fetch_all or send_async, a list and a CA file".into());
    };
    let mut config = Config::new("racer")?;
    config.defaults.pause = Some(Duration::ZERO);
    let client = Client::builder(config).ca_certificates(fs::read(ca)?).build()?;
    if method == "send_async" {
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        return Ok(runtime.block_on(by_site(&client, fs::read_to_string(list)?.leak()))?);
    }
    let lines = BufReader::new(fs::File::open(list)?).lines();
    for (_, outcome) in client.fetch_all(lines.map_while(|line| Request::get(&line.ok()?).ok())) {
        outcome.result?;
    }
    Ok(())
}

/// One task for each site takes its URLs in turn, as in the racer on reqwest.
async fn by_site(client: &Client, list: &'static str) -> Result<(), Failure> {
    let mut sites = BTreeMap::<_, Vec<_>>::new();
    for url in list.lines() {
        sites.entry(url.split('/').nth(2)).or_default().push(url);
    }
    let mut tasks = JoinSet::new();
    for urls in sites.into_values() {
        let client = client.clone();
        tasks.spawn(async move {
            for url in urls {
                client.send_async(Request::get(url)?).await.result?;
            }
            Ok(())
        });
    }
    tasks.join_all().await.into_iter().collect()
}
