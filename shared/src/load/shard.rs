//! Divides a load among processes and threads, with no communication between them.

use super::step::Load;

/// One part of a load. Shard `rank` of `count` owns the users whose number is `rank` modulo `count`, one in every
/// `count` conversations, and that share of each limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shard {
    /// The number of this shard, from zero.
    pub rank: u64,
    /// The number of shards.
    pub count: u64,
}

impl Shard {
    /// The only shard of a run that is not distributed.
    pub const WHOLE: Self = Self { rank: 0, count: 1 };

    pub(crate) fn owns(self, number: u64) -> bool {
        number % self.count == self.rank
    }

    /// How many of the numbers below `total` this shard owns.
    pub fn share(self, total: u64) -> u64 {
        total.saturating_sub(self.rank).div_ceil(self.count)
    }

    /// This shard's part of `total` requests or tokens. In a closed `load` the part is in proportion to the shard's
    /// users, and so may be zero.
    pub fn part(self, total: u64, load: Load) -> u64 {
        match load.concurrency().filter(|&users| users > 0) {
            Some(users) => total / users * self.share(users) + self.share(total % users),
            None => self.share(total),
        }
    }

    /// The shard by which conversations are divided in `load`. If there are fewer users than shards, the conversations
    /// are divided only among the shards that have a user.
    pub fn in_load(self, load: Load) -> Self {
        let users = load.concurrency().filter(|&users| users > self.rank);
        Self { count: users.map_or(self.count, |users| users.min(self.count)), ..self }
    }

    /// The part of this shard's users that one of its `threads` looks after.
    pub fn thread(self, thread: u64, threads: u64) -> Self {
        Self { rank: self.rank + self.count * thread, count: self.count * threads }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_number_has_one_owner_and_the_shares_add_up() {
        let shards = [0, 1, 2].map(|rank| Shard { rank, count: 3 });
        for n in 0..50 {
            let threads = shards.iter().flat_map(|shard| (0..4).map(|thread| shard.thread(thread, 4)));
            assert_eq!(threads.filter(|thread| thread.owns(n)).count(), 1);
            assert_eq!(shards.iter().map(|shard| shard.share(n)).sum::<u64>(), n);
        }
        assert_eq!((0..8).filter(|&n| shards[1].owns(n)).collect::<Vec<_>>(), [1, 4, 7]);
    }
}
