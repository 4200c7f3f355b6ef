//! A queue that several threads fill, and that still gives its items in the order of their numbers.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crossbeam_queue::ArrayQueue;

/// A queue of items that are numbered from zero. Adding an item takes a lock, and taking one does not.
pub struct OrderedQueue<T> {
    in_order: ArrayQueue<T>,
    early: Mutex<EarlyItems<T>>,
}

/// The items that wait for an item with a lower number.
struct EarlyItems<T> {
    next_number: usize,
    by_number: BTreeMap<usize, T>,
}

impl<T> OrderedQueue<T> {
    pub fn new(capacity: usize) -> Self {
        let early = EarlyItems { next_number: 0, by_number: BTreeMap::new() };
        Self { in_order: ArrayQueue::new(capacity), early: Mutex::new(early) }
    }

    /// Adds the item with this `number`. The caller must not let the queue hold more than its capacity.
    pub fn insert(&self, number: usize, item: T) {
        let EarlyItems { next_number, by_number } = &mut *self.early.lock().expect("no thread has panicked");
        by_number.insert(number, item);
        while let Some(item) = by_number.remove(next_number) {
            assert!(self.in_order.push(item).is_ok(), "the caller keeps the queue within its capacity");
            *next_number += 1;
        }
    }

    /// Takes the item with the next number, or returns `None` if that item has not been added yet.
    pub fn pop(&self) -> Option<T> {
        self.in_order.pop()
    }

    /// The number of items that can be taken now.
    pub fn available(&self) -> usize {
        self.in_order.len()
    }

    pub fn capacity(&self) -> usize {
        self.in_order.capacity()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn items_come_out_in_order_however_they_are_added(
            numbers in Just((0..20usize).collect::<Vec<_>>()).prop_shuffle()
        ) {
            let (queue, mut taken) = (OrderedQueue::new(20), Vec::new());
            for &number in &numbers {
                queue.insert(number, number);
                taken.extend(std::iter::from_fn(|| queue.pop()));
            }
            prop_assert_eq!(taken, (0..20).collect::<Vec<_>>());
        }
    }
}
