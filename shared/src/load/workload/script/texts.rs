//! Draws the requests that hold a list of texts: to be embedded, or a query and its documents.

use rand::Rng;

use super::{Pick, Script, quantile};
use crate::base::draw::Purpose;
use crate::load::workload::source::QUERY_TOKENS;
use crate::load::workload::{Origin, Part, Quantity, Turn};

impl Script {
    /// The number of a request's items, which leaves out any query.
    fn items_in(&self, pick: Pick) -> u32 {
        let source = &self.workload.sources[pick.class];
        let is_even = self.traffic.step.kind.evens_out_lengths();
        source.class.input_count(source.api).at(quantile(
            self.keys[pick.class],
            Purpose::Inputs,
            pick.nth,
            is_even,
        ))
    }

    /// The number of a request's texts, with any query.
    pub(super) fn texts_in(&self, pick: Pick) -> u32 {
        self.items_in(pick) + u32::from(self.workload.sources[pick.class].api.has_query())
    }

    /// Whether the requests of a class are lists whose texts each come from a row or a draw of their own.
    pub fn gathers_texts(&self, class: usize) -> bool {
        self.workload.sources[class].gathers_texts()
    }

    /// The length of each synthetic text in the conversation with this `index`, beginning with any query. The
    /// sequence never ends.
    pub fn text_lengths(&self, class: usize, index: u64) -> impl Iterator<Item = u32> + use<> {
        let source = &self.workload.sources[class];
        let (length, draws) =
            (source.class.input_length(), self.keys[class].rng(Purpose::InputLength, index));
        let query = source.api.has_query().then_some(QUERY_TOKENS);
        query.into_iter().chain(draws.random_iter().map(move |quantile| length.at(quantile)))
    }

    /// The number of times that a class has gone through its dataset before the row in this `place`.
    pub fn pass_of(&self, class: usize, place: u64) -> u64 {
        place.checked_div(self.workload.sources[class].rows.len() as u64).unwrap_or(0)
    }

    /// Completes `part` as a list of texts. Every text has the shared prefix, of which the conversation counts one.
    pub(super) fn of_texts(&self, part: Part, pick: Pick) -> Part {
        let (source, texts) = (&self.workload.sources[pick.class], self.texts_in(pick));
        let (origin, lengths): (Origin, Vec<u32>) = if source.rows.is_empty() {
            (Origin::Words, self.text_lengths(pick.class, pick.index).take(texts as usize).collect())
        } else {
            let length = |place: u64| source.rows[self.row(pick.class, place)][0].input_tokens;
            (Origin::Rows { place: pick.place }, (pick.place..).take(texts as usize).map(length).collect())
        };
        let later_prefixes = source.class.prefix_length().saturating_mul(texts - 1);
        let new = Turn {
            input_tokens: lengths.into_iter().fold(later_prefixes, u32::saturating_add),
            output_tokens: 1,
        };
        Part { new, quantity: Some(Quantity::Items(self.items_in(pick))), origin, ..part }
    }
}
