use std::collections::{BTreeMap, BTreeSet};
use std::env::temp_dir;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

impl Backlog {
    /// Hands every item to `each` with its site, in each site's order, and leaves the backlog empty.
    fn drain(&mut self, mut each: impl FnMut(&str, &[u8])) -> io::Result<()> {
        let mut item = Vec::new();
        let mut queued: Vec<_> = self.by_name.iter().copied().collect();
        queued.sort_unstable();
        let mut queued = queued.into_iter();
        while let Some(id) =
            queued.next().map_or_else(|| self.next_ready_id(), |id| Ok(Some(id)))?
        {
            let site = self.sites[id as usize].name.clone();
            while self.pop(&site, &mut item)? {
                each(&site, &item);
            }
        }
        Ok(())
    }
}

#[test]
fn the_file_is_reused_and_given_back() {
    let mut backlog = Backlog::with_limits(temp_dir(), 8 << 10, 10);
    let mut item = Vec::new();
    for round in 0..50_000 {
        backlog.push("a", &[7; 100]).unwrap();
        assert!(round < 1000 || backlog.pop("a", &mut item).unwrap());
    }
    assert!((50_000..150_000).contains(&backlog.queues.file_size()));
    backlog.drain(|_, item| assert_eq!(item, [7; 100])).unwrap();
    assert_eq!((backlog.total(), backlog.queues.file_size()), (0, 0));
}

#[test]
fn a_missing_folder_is_named_and_loses_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let mut backlog = Backlog::with_limits(folder.path().join("missing"), 100, 10);
    backlog.push("a", &[1; 30]).unwrap();
    assert!(backlog.push("b", &[2; 30]).unwrap_err().to_string().contains("missing"));
    let mut left = Vec::new();
    backlog.drain(|site, item| left.push((site.to_owned(), item.to_vec()))).unwrap();
    assert_eq!(left, [("a".to_owned(), vec![1; 30])]);
}

#[derive(Clone, Debug)]
enum Step {
    Push { site: u8, size: usize },
    Pop { site: u8 },
    Listen,
}

fn step() -> impl Strategy<Value = Step> {
    let size = prop_oneof![0..80usize, Just(1020), 0..3000usize];
    prop_oneof![
        5 => (0..8u8, size).prop_map(|(site, size)| Step::Push { site, size }),
        5 => (0..8u8).prop_map(|site| Step::Pop { site }),
        1 => Just(Step::Listen),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), cases: 128, ..ProptestConfig::default() })]

    #[test]
    fn it_behaves_like_a_queue_for_each_site(
        steps in prop::collection::vec(step(), 0..500),
        memory in 0..20_000usize,
        max_sites in 1..10usize,
    ) {
        let mut backlog = Backlog::with_limits(temp_dir(), memory, max_sites);
        let mut model = BTreeMap::<String, VecDeque<Vec<u8>>>::new();
        let mut announced = BTreeSet::new();
        let mut item = Vec::new();
        for (serial, step) in steps.into_iter().enumerate() {
            match step {
                Step::Push { site, size } => {
                    let item: Vec<_> = (0..size).map(|at| (serial + at % 251) as u8).collect();
                    backlog.push(&site.to_string(), &item)?;
                    model.entry(site.to_string()).or_default().push_back(item);
                }
                Step::Pop { site } => {
                    let site = site.to_string();
                    let has_any = backlog.len(&site) > 0;
                    prop_assert_eq!(backlog.pop(&site, &mut item)?, has_any);
                    if has_any {
                        prop_assert_eq!(&model.get_mut(&site).unwrap().pop_front().unwrap(), &item);
                    }
                    if backlog.len(&site) == 0 {
                        announced.remove(&site);
                    }
                }
                Step::Listen => {
                    while let Some(site) = backlog.next_ready()? {
                        prop_assert!(announced.insert(site.to_owned()));
                    }
                    let with_work = model.iter().filter(|(_, items)| !items.is_empty()).count();
                    prop_assert_eq!(announced.len(), with_work.min(max_sites));
                    prop_assert!(announced.iter().all(|site| backlog.len(site) > 0));
                }
            }
            prop_assert_eq!(backlog.total(), model.values().map(|items| items.len() as u64).sum::<u64>());
            prop_assert!(backlog.sites.len() <= max_sites + 1);
        }
        backlog.drain(|site, item| assert_eq!(model.get_mut(site).unwrap().pop_front().unwrap(), item))?;
        prop_assert!(model.values().all(VecDeque::is_empty));
    }
}
