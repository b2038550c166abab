//! The marks of a crawl's URLs in memory, which are all of it that grows without a bound.

use std::io;

use super::{Key, Mark, Seen, Stage};
use crate::hash::{Map, map};

/// Small tables grow one at a time, so there are never two copies of the whole.
const SHARDS: u16 = 64;

/// A number that needs no padding beside it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C, packed)]
struct Packed<T>(T);

type Shard = Map<Packed<u64>, (Packed<u32>, Stage)>;

pub(super) struct MemorySeen(Box<[Shard]>);

impl MemorySeen {
    pub fn new(seed: u64) -> Self {
        Self((0..SHARDS).map(|_| map(seed)).collect())
    }

    /// The last shard gets twice as many keys as the first. With equal shares they would all double at
    /// once, and be half empty together.
    fn shard(&mut self, key: Key) -> &mut Shard {
        let least = SHARDS.pow(2);
        let square = least + (key.0 % u64::from(3 * least)) as u16;
        &mut self.0[usize::from(square.isqrt() - SHARDS)]
    }
}

impl Seen for MemorySeen {
    fn get(&mut self, key: Key) -> io::Result<Option<Mark>> {
        let mark = self.shard(key).get(&Packed(key.0));
        Ok(mark.map(|&(Packed(depth), stage)| Mark { depth, stage }))
    }

    fn set(&mut self, key: Key, Mark { depth, stage }: Mark) -> io::Result<()> {
        self.shard(key).insert(Packed(key.0), (Packed(depth), stage));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use xxhash_rust::xxh3::xxh3_64;

    use super::*;

    #[test]
    fn a_url_takes_under_25_bytes_at_every_size() {
        let mut seen = MemorySeen::new(1);
        let bucket = size_of::<(Packed<u64>, (Packed<u32>, Stage))>() + 1;
        for count in 1..=50_000_u32 {
            let key = Key(xxh3_64(&count.to_le_bytes()));
            seen.set(key, Mark { depth: count, stage: Stage::Done }).unwrap();
            if count >= 20_000 && count.is_multiple_of(1000) {
                let buckets = seen.0.iter().map(|shard| shard.capacity() * 8 / 7).sum::<usize>();
                assert!(buckets * bucket < 25 * count as usize, "{buckets} for {count}");
            }
        }
    }
}
