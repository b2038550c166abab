//! The core's hot paths, and its stores: `cargo bench -p politeness-benches`.

mod life;
mod parsing;
mod turns;

use criterion::Criterion;

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    life::by_number_of_sites(&mut criterion);
    life::cache_hit(&mut criterion);
    parsing::robots(&mut criterion);
    parsing::framing(&mut criterion);
    parsing::links(&mut criterion);
    turns::stores(&mut criterion);
    criterion.final_summary();
}
