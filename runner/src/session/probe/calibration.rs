//! Learns from the server's usage how many tokens a word is, and how many tokens the chat template adds.

use std::ops::RangeInclusive;

use loadline_shared::load::workload::Turn;
use loadline_shared::log::record::Record;
use loadline_shared::log::workload_info::Basis;
use loadline_shared::plan::Plan;
use loadline_wire::BodyShape;
use loadline_wire::prompt::Prompt;

use super::Probe;
use crate::input::prompt::PromptSources;

/// If the server's count exceeds the planned count by no more than this, the excess is only special tokens.
const MAX_SPECIAL_TOKENS: u32 = 2;
/// The plausible range of tokens for each word. Outside it, the server's counts are not counts of the prompt.
const PLAUSIBLE_TOKENS_PER_WORD: RangeInclusive<f64> = 0.25..=8.0;

impl Probe<'_> {
    /// Updates the lengths in `sources`. `trials` has a record for each class. If the server gives no usable count,
    /// nothing changes.
    pub async fn calibrate(
        &mut self,
        plan: &Plan,
        sources: &mut PromptSources,
        trials: &[Record],
    ) -> Option<()> {
        if plan.api().takes_audio() {
            return None;
        }
        let is_plain = |class: &usize| {
            // Each text of a list gets special tokens of its own.
            trials[*class].items.is_none_or(|items| items == 1 && !plan.api().has_query())
                && plan.classes[*class].data.is_none()
                && plan.classes[*class].image_count() == 0
                && !sources.workload_info.trace_has_text
        };
        let plain = (0..trials.len()).find(is_plain);
        let (class, counted) = (plain.unwrap_or(0), trials[plain.unwrap_or(0)].input_tokens?);
        let added = plain.and_then(|class| counted.checked_sub(trials[class].planned_input_tokens));
        let lengths = &mut sources.workload_info.lengths;
        if lengths.basis == Basis::Tokenizer || !plan.makes_text() {
            // The template can be measured only with a prompt of known length. Without one, a single word is sent,
            // which is one token.
            lengths.template_tokens = match plain {
                Some(_) => added,
                None => self.count(plan, class, sources.vocabulary.spell(0..1), 1).await?.checked_sub(1),
            };
            return Some(());
        }
        let (per_word, template) = match added.filter(|&added| added <= MAX_SPECIAL_TOKENS) {
            Some(added) => (1.0, added),
            None => {
                // tokens for each word = (long - short) / words. The template is in both counts, so it cancels out.
                let words = sources.vocabulary.size();
                let short = self.count(plan, class, sources.vocabulary.spell(0..1), 1).await?;
                let long = self.count(plan, class, sources.vocabulary.spell(0..=words), words + 1).await?;
                let per_word = f64::from(long.checked_sub(short)?) / f64::from(words);
                (per_word, short.saturating_sub(per_word.round() as u32))
            }
        };
        PLAUSIBLE_TOKENS_PER_WORD.contains(&per_word).then(|| {
            (lengths.basis, lengths.tokens_per_word, lengths.template_tokens) =
                (Basis::Calibrated, Some(per_word), Some(template));
            sources.vocabulary.tokens_per_word = per_word;
        })
    }

    /// The server's count of the tokens in `text`, which has `words` words.
    async fn count(&mut self, plan: &Plan, class: usize, text: String, words: u32) -> Option<u32> {
        let shape = BodyShape::new(plan, &plan.classes[class]);
        let output_tokens = shape.min_output_tokens();
        // A query of one word counts as a part of the template, since a reranker reads it with each document.
        let query = plan.api().has_query().then(|| text.split(' ').next().unwrap_or_default().to_owned());
        let body = shape.render(Prompt::of_texts(query.into_iter().chain([text])), output_tokens);
        self.send(body.into(), class, Turn { input_tokens: words, output_tokens }, None)
            .await
            .ok()?
            .ok()?
            .input_tokens
    }
}
