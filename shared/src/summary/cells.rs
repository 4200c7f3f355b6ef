//! Compact columns that hold one figure for each request.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// A column. Many figures never vary within a run, and such a column keeps its value only once.
#[derive(Debug, Clone, PartialEq, Default)]
struct Cells<T> {
    rows: usize,
    /// A value for each row, or a single value for all of them.
    values: Vec<T>,
}

/// The serialized form of a column: its number of rows, and its values. The lowest bytes of all the values come first,
/// then the next bytes, and so on, because the high bytes then compress to almost nothing.
type Stored = (usize, ByteBuf);

impl<T: Copy + PartialEq> Cells<T> {
    fn get(&self, row: usize) -> Option<T> {
        self.values.get(row).or(self.values.first().filter(|_| row < self.rows)).copied()
    }

    fn push(&mut self, value: T) {
        if self.values != [value] {
            self.values.resize(self.rows, self.values.first().copied().unwrap_or(value));
            self.values.push(value);
        }
        self.rows += 1;
    }

    /// Appends `value` until the column has `row` rows.
    fn fill(&mut self, row: usize, value: T) {
        (self.rows..row).for_each(|_| self.push(value));
    }

    fn only(&self, rows: &[usize]) -> Self {
        let mut some = Self { rows: 0, values: Vec::new() };
        rows.iter().filter_map(|&row| self.get(row)).for_each(|value| some.push(value));
        some
    }

    fn stored<const WIDTH: usize>(&self, bytes: impl Fn(T) -> [u8; WIDTH] + Copy) -> Stored {
        let planes = (0..WIDTH).flat_map(|nth| self.values.iter().map(move |&value| bytes(value)[nth]));
        (self.rows, planes.collect::<Vec<u8>>().into())
    }

    fn restored<const WIDTH: usize>((rows, planes): Stored, value: impl Fn([u8; WIDTH]) -> T) -> Self {
        let count = planes.len() / WIDTH;
        let values = (0..count).map(|row| value(std::array::from_fn(|nth| planes[nth * count + row])));
        Self { rows, values: values.collect() }
    }
}

/// A column of optional times. Each takes 8 bytes, as nanoseconds, which is half the size of `Option<Duration>`.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Times(Cells<u64>);

impl Times {
    const MISSING: u64 = u64::MAX;

    pub fn push(&mut self, value: impl Into<Option<Duration>>) {
        self.0.push(value.into().map_or(Self::MISSING, |value| value.as_nanos() as u64));
    }

    /// Appends missing values until the column has `row` rows.
    pub(crate) fn skip_to(&mut self, row: usize) {
        self.0.fill(row, Self::MISSING);
    }

    #[inline]
    pub fn get(&self, row: usize) -> Option<Duration> {
        self.0.get(row).filter(|&nanos| nanos != Self::MISSING).map(Duration::from_nanos)
    }

    /// A column with only these `rows`, which must be in rising order.
    pub fn only(&self, rows: &[usize]) -> Self {
        Self(self.0.only(rows))
    }
}

/// Times are stored as microseconds + 1, with zero for a missing value. The run folder has the same precision.
impl From<Times> for Stored {
    fn from(Times(cells): Times) -> Self {
        cells.stored(|nanos| if nanos == Times::MISSING { 0 } else { nanos / 1000 + 1 }.to_le_bytes())
    }
}

impl From<Stored> for Times {
    fn from(stored: Stored) -> Self {
        Self(Cells::restored(stored, |bytes| {
            u64::from_le_bytes(bytes)
                .checked_sub(1)
                .map_or(Self::MISSING, |micros| micros.saturating_mul(1000))
        }))
    }
}

/// A column of optional counts. Each is kept as count + 1, with zero for a missing value.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Counts(Cells<u32>);

impl Counts {
    pub fn push(&mut self, count: impl Into<Option<u32>>) {
        self.0.push(count.into().map_or(0, |count| count.saturating_add(1)));
    }

    /// Appends missing values until the column has `row` rows.
    pub(crate) fn skip_to(&mut self, row: usize) {
        self.0.fill(row, 0);
    }

    #[inline]
    pub fn get(&self, row: usize) -> Option<u32> {
        self.0.get(row)?.checked_sub(1)
    }

    /// The one of `values` whose index the row holds.
    #[inline]
    pub fn one_of<T: Copy>(&self, row: usize, values: &[T]) -> Option<T> {
        values.get(self.get(row)? as usize).copied()
    }

    /// A column with only these `rows`, which must be in rising order.
    pub fn only(&self, rows: &[usize]) -> Self {
        Self(self.0.only(rows))
    }
}

impl From<Counts> for Stored {
    fn from(Counts(cells): Counts) -> Self {
        cells.stored(u32::to_le_bytes)
    }
}

impl From<Stored> for Counts {
    fn from(stored: Stored) -> Self {
        Self(Cells::restored(stored, u32::from_le_bytes))
    }
}

/// A column of optional texts, of which few are different. It may end before the last row.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Labels {
    distinct: Vec<String>,
    /// Each row's index in `distinct`.
    places: Counts,
}

impl Labels {
    /// The most texts that are told apart. Further ones are all called `OTHERS`.
    const MAX_DISTINCT: usize = 64;
    const OTHERS: &str = "(others)";

    /// Sets the text of `row`, which must follow all the rows that have one.
    pub fn set(&mut self, row: usize, text: &str) {
        let known = self.distinct.iter().position(|known| known == text);
        let place = known.unwrap_or(self.distinct.len().min(Self::MAX_DISTINCT));
        if place == self.distinct.len() {
            self.distinct.push(if place == Self::MAX_DISTINCT { Self::OTHERS } else { text }.into());
        }
        self.places.skip_to(row);
        self.places.push(place as u32);
    }

    pub fn get(&self, row: usize) -> Option<&str> {
        self.distinct.get(self.places.get(row)? as usize).map(String::as_str)
    }

    pub fn distinct(&self) -> &[String] {
        &self.distinct
    }

    /// A column with only these `rows`, which must be in rising order.
    pub fn only(&self, rows: &[usize]) -> Self {
        Self { distinct: self.distinct.clone(), places: self.places.only(rows) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn rows_read_back_as_they_were_written_wherever_they_begin_to_vary(
            runs in prop::collection::vec((prop::option::of(0..3u32), 0..4usize), 0..4),
        ) {
            let rows: Vec<Option<u32>> = runs.into_iter().flat_map(|(value, times)| vec![value; times]).collect();
            let mut counts = Counts::default();
            rows.iter().for_each(|&row| counts.push(row));
            let counts = Counts::from(Stored::from(counts));
            let read: Vec<Option<u32>> = (0..rows.len()).map(|row| counts.get(row)).collect();
            prop_assert_eq!((&read, counts.get(rows.len())), (&rows, None));
            prop_assert_eq!(counts.0.values.len() <= 1, rows.iter().all(|&row| row == rows[0]));
        }
    }
}
