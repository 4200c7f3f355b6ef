//! Learning from the server's usage what a word is in tokens, and what its template adds.

use std::ops::RangeInclusive;

use loadline_shared::load::workload::Turn;
use loadline_shared::log::briefing::Basis;
use loadline_shared::log::record::Record;
use loadline_shared::plan::Plan;
use loadline_wire::BodyShape;
use loadline_wire::prompt::Prompt;

use super::Probe;
use crate::input::prompt::PromptSources;

/// A count that is over by no more than this has only special tokens in it.
const SPECIAL_TOKENS: u32 = 2;
/// Outside of this, the server's counts are not of the prompt.
const PLAUSIBLE: RangeInclusive<f64> = 0.25..=8.0;

impl Probe<'_> {
    /// `trials` are by class. A server that gives no count leaves `sources` as it is.
    pub async fn calibrate(
        &mut self,
        plan: &Plan,
        sources: &mut PromptSources,
        trials: &[Record],
    ) -> Option<()> {
        let is_plain = |class: &usize| {
            plan.classes[*class].data.is_none()
                && plan.classes[*class].image_count() == 0
                && !sources.briefing.trace_has_text
        };
        let plain = (0..trials.len()).find(is_plain);
        let (class, counted) = (plain.unwrap_or(0), trials[plain.unwrap_or(0)].input_tokens?);
        let added = plain.and_then(|class| counted.checked_sub(trials[class].planned_input_tokens));
        let lengths = &mut sources.briefing.lengths;
        if lengths.basis == Basis::Tokenizer || !plan.makes_text() {
            // Only a prompt of known length shows the template, and one word is one token.
            lengths.template_tokens = match plain {
                Some(_) => added,
                None => self.count(plan, class, sources.vocabulary.spell(0..1), 1).await?.checked_sub(1),
            };
            return Some(());
        }
        let (per_word, template) = match added.filter(|&added| added <= SPECIAL_TOKENS) {
            Some(added) => (1.0, added),
            None => {
                // The template is in both counts, and every word once in their difference.
                let words = sources.vocabulary.size();
                let short = self.count(plan, class, sources.vocabulary.spell(0..1), 1).await?;
                let long = self.count(plan, class, sources.vocabulary.spell(0..=words), words + 1).await?;
                let per_word = f64::from(long.checked_sub(short)?) / f64::from(words);
                (per_word, short.saturating_sub(per_word.round() as u32))
            }
        };
        PLAUSIBLE.contains(&per_word).then(|| {
            (lengths.basis, lengths.tokens_per_word, lengths.template_tokens) =
                (Basis::Calibrated, Some(per_word), Some(template));
            sources.vocabulary.tokens_per_word = per_word;
        })
    }

    /// The server's count of a prompt of so many words.
    async fn count(&mut self, plan: &Plan, class: usize, text: String, words: u32) -> Option<u32> {
        let shape = BodyShape::new(plan, &plan.classes[class]);
        let output_tokens = shape.min_output_tokens();
        let body = shape.render(Prompt::of(text), output_tokens);
        self.send(body.into(), class, Turn { input_tokens: words, output_tokens })
            .await
            .ok()?
            .ok()?
            .input_tokens
    }
}
