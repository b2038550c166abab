//! `client-racer LIST CA`: fetches a list with the library's `Client`, obeying robots.txt, with no pause.

use std::error::Error;
use std::io::{BufRead, BufReader};
use std::time::Duration;
use std::{env, fs};

use politeness::{Config, Request};
use politeness_mio::Client;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, list, ca] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("give a list and a CA file".into());
    };
    let mut config = Config::new("racer")?;
    config.defaults.pause = Some(Duration::ZERO);
    let client = Client::builder(config).ca_certificates(fs::read(ca)?).build()?;
    let lines = BufReader::new(fs::File::open(list)?).lines();
    for (_, outcome) in client.fetch_all(lines.map_while(|line| Request::get(&line.ok()?).ok())) {
        outcome.result?;
    }
    Ok(())
}
