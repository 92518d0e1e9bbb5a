//! A map that forgets what has not been put in lately, so that it stays small with no search.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

use super::Timestamp;

/// An entry stays until this many newer ones have come, or for this long at least.
const GENERATION: usize = 10_000;
const LIFETIME: Duration = Duration::from_secs(6 * 3600);

#[derive(Debug)]
pub struct Recent<K, V> {
    generations: [HashMap<K, V>; 2],
    turned_at: Timestamp,
}

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self { generations: Default::default(), turned_at: Timestamp::default() }
    }
}

impl<K: Eq + Hash, V> Recent<K, V> {
    pub fn put(&mut self, now: Timestamp, key: K, value: V) {
        if self.generations[0].len() >= GENERATION || now - self.turned_at >= LIFETIME {
            self.generations = [HashMap::new(), std::mem::take(&mut self.generations[0])];
            self.turned_at = now;
        }
        self.generations[1].remove(&key);
        self.generations[0].insert(key, value);
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.generations.iter().find_map(|generation| generation.get(key))
    }

    pub fn take(&mut self, key: &K) -> Option<V> {
        self.generations.iter_mut().find_map(|generation| generation.remove(key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_keys_leaves_only_the_latest() {
        let mut recent = Recent::default();
        (0..5 * GENERATION).for_each(|key| recent.put(Timestamp::default(), key, ()));
        let kept: Vec<_> = (0..5 * GENERATION).filter(|key| recent.get(key).is_some()).collect();
        assert_eq!((kept[0], kept.len()), (3 * GENERATION, 2 * GENERATION));
    }
}
