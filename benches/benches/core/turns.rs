//! Turns in each shared store. A turn is two calls: one to take it, one to give it back with news.

use std::time::Duration;

use criterion::{BenchmarkId, Criterion, Throughput};
use politeness::share::{Call, Facts, TurnStore};
use politeness_mio::share::{LocalTurns, RedisTurns};
use politeness_tests::{Redis, Stage};

const SITES: usize = 10_000;

pub fn stores(criterion: &mut Criterion) {
    let stage = Stage::new();
    store(criterion, "local", &mut LocalTurns::open(&stage.path("state")).unwrap());
    if let Some(redis) = Redis::start(&stage, "--appendonly yes") {
        store(criterion, "redis", &mut RedisTurns::open(redis.url().parse().unwrap()).unwrap());
    }
}

fn store(criterion: &mut Criterion, name: &str, store: &mut dyn TurnStore) {
    let facts =
        Facts { answered: Some(Duration::ZERO), sent: Some(Duration::ZERO), ..Facts::default() };
    let call = |site| Call { site: format!("site{site}.example").into(), ..Call::default() };
    let takes: Vec<_> = (0..SITES).map(|site| Call { wants_turn: true, ..call(site) }).collect();
    let gives: Vec<_> =
        (0..SITES).map(|site| Call { facts: facts.clone(), ..call(site) }).collect();
    let mut group = criterion.benchmark_group(format!("turns/{name}"));
    for together in [1, 100] {
        let mut batches = takes.chunks(together).zip(gives.chunks(together)).cycle();
        group.throughput(Throughput::Elements(together as u64));
        group.bench_function(BenchmarkId::new("together", together), |timer| {
            timer.iter(|| {
                batches.next().map(|(take, give)| {
                    (store.exchange(take).unwrap(), store.exchange(give).unwrap())
                })
            });
        });
    }
}
