//! The figures of a step that another tool measured.

use super::Figures;
use crate::log::import::{Given, Source};

impl Source {
    /// A record must have a lag and a due time, which here were never measured.
    pub(crate) fn amend(&self, mut own: Figures, given: Option<&Given>) -> Figures {
        (own.lag_ms, own.delay_ms) = (None, own.delay_ms.filter(|_| self.has_delays));
        // A tool that does not time a failure saves it as ending when it began.
        own.shed_ms.take_if(|shed| shed.p50 == 0.0);
        if let Some(given) = given {
            (own.requests, own.achieved_rps, own.output_tps) =
                (given.requests, given.achieved_rps, given.output_tps);
            (own.ttft_ms, own.answer_ms, own.e2el_ms) = (given.ttft_ms, given.answer_ms, given.e2el_ms);
            (own.tpot_ms, own.itl_ms) = (given.tpot_ms, given.itl_ms);
            (own.input_tokens, own.output_tokens) = (given.input_tokens, given.output_tokens);
        }
        own
    }
}
