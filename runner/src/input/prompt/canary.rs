//! The text of a canary: synthetic words with a code among them, and a question that asks for the code.

use loadline_shared::load::workload::{Codes, SALT_WORDS};
use loadline_shared::plan::endpoint::Api;

use super::PromptSources;

/// The tokens of the code's sentence and the question, if no tokenizer counts them. Tokenizers differ on digits.
const ADDED_TOKENS: u32 = 28;

/// One canary.
pub struct Canary {
    pub code: u64,
    /// The percentage of the turn's own words that come before the code.
    pub depth: u8,
    pub api: Api,
}

impl Canary {
    /// The prompt's text. The first `shared` of `words` are a prefix that other requests have too. The code and the
    /// question take the place of the last words, so that the prompt keeps its length.
    pub fn text(&self, words: &[u32], shared: usize, sources: &PromptSources) -> String {
        let sentence = format!("\n{}{}.\n", Codes::INTRODUCTION, self.code);
        // Without a chat template, a model continues its prompt and follows no instruction.
        let question = match self.api.has_messages() {
            true => "\n\nWhat is the secret code? Reply with the code only.",
            false => "\n\nWhat is the secret code?\nThe secret code is",
        };
        let added = sources
            .tokenizer
            .as_ref()
            .map_or(ADDED_TOKENS, |tokenizer| tokenizer.count(&sentence) + tokenizer.count(question));
        let start = shared.max(SALT_WORDS as usize).min(words.len());
        let end = words.len().saturating_sub(sources.vocabulary.words_in(added)).max(start);
        let (before, after) = words[..end].split_at(start + (end - start) * usize::from(self.depth) / 100);
        let spell = |words: &[u32]| sources.vocabulary.spell(words.iter().copied());
        [&spell(before), &sentence, &spell(after), question].concat()
    }
}
