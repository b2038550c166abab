//! Hash maps with a seeded hasher. They are for look-up only: `clippy.toml` forbids iterating them.

pub(crate) use foldhash::fast::FixedState as Seeded;

pub(crate) type Map<K, V> = std::collections::HashMap<K, V, Seeded>;

/// An empty map. The seed keeps a server from choosing keys that collide.
pub(crate) fn map<K, V>(seed: u64) -> Map<K, V> {
    Map::with_hasher(Seeded::with_seed(seed))
}
