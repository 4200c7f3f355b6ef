//! The words of synthetic text. They are chosen so that a text's length in tokens is known without encoding it.

use loadline_shared::base::draw::{Key, Purpose};
use loadline_shared::base::text::Invalid;
use rand::Rng;

use crate::input::tokenizer::Tokenizer;

/// Short, common words. After a space, each is one token in the usual tokenizers.
const WORDS: &str = include_str!("words.txt");
/// With fewer words than this, two prompts would too often have the same prefix.
const MIN_WORDS: usize = 16;
/// If fewer than this many built-in words are single tokens, words from the tokenizer are added.
const ENOUGH_WORDS: usize = 64;
/// The limit on the words that are added from the tokenizer.
const MAX_ADDED_WORDS: usize = 256;
/// The length, in words, of the text on which a vocabulary is verified.
const TEST_TEXT_WORDS: usize = 4096;

/// The words that synthetic text is made of.
#[derive(Debug, Clone)]
pub struct Vocabulary {
    /// The words that may start a text.
    first_words: Vec<String>,
    /// The words that may follow another, each with its leading space.
    later_words: Vec<String>,
    /// 1.0, unless the probe has measured another ratio.
    pub tokens_per_word: f64,
}

/// An endless random sequence of words. Each is a number, which any vocabulary can spell.
pub fn draws(key: Key, purpose: Purpose, index: u64) -> impl Iterator<Item = u32> + use<> {
    key.rng(purpose, index).random_iter()
}

impl Default for Vocabulary {
    fn default() -> Self {
        let words = || WORDS.split_whitespace();
        Self {
            first_words: words().map(Into::into).collect(),
            later_words: words().map(|word| format!(" {word}")).collect(),
            tokens_per_word: 1.0,
        }
    }
}

impl Vocabulary {
    /// A vocabulary in which each word is exactly one token of `tokenizer`, wherever it stands.
    pub fn exact(tokenizer: &Tokenizer) -> Result<Self, Invalid> {
        let is_exact = |vocabulary: &Self| {
            let text = vocabulary.spell(draws(Key::new(0), Purpose::Text, 0).take(TEST_TEXT_WORDS));
            tokenizer.count(&text) as usize == TEST_TEXT_WORDS
        };
        // Words are also tried without spaces, because a tokenizer of single characters counts a space as a token.
        let mut candidates =
            [" ", ""].into_iter().filter_map(|space| Self::single_token_words(tokenizer, space));
        candidates.find(is_exact).ok_or_else(|| {
            let cause =
                format!("the tokenizer {} has too few words that are always one token", tokenizer.name);
            Invalid::new(cause, "Leave out --tokenizer to use the server’s own token counts")
        })
    }

    /// The words that are single tokens when they are joined by `space`, or `None` if there are too few.
    fn single_token_words(tokenizer: &Tokenizer, space: &str) -> Option<Self> {
        // The round trip excludes unknown words, which may also be one token, but all the same one.
        let works_first =
            |word: &str| matches!(tokenizer.encode(word)[..], [id] if tokenizer.decode(&[id]).trim() == word);
        let first_words = words(tokenizer, works_first)?;
        let works_later = |word: &str| {
            let ids = tokenizer.encode(&[&first_words[0], word, word].join(space));
            ids.len() == 3 && tokenizer.decode(&ids[2..]).trim() == word
        };
        let later_words = words(tokenizer, works_later)?.iter().map(|word| [space, word].concat()).collect();
        Some(Self { first_words, later_words, tokens_per_word: 1.0 })
    }

    /// The number of different words.
    pub fn size(&self) -> u32 {
        self.later_words.len() as u32
    }

    /// The number of words that make `tokens` tokens.
    pub fn words_in(&self, tokens: u32) -> usize {
        ((f64::from(tokens) / self.tokens_per_word).round() as usize).max(usize::from(tokens > 0))
    }

    /// The length in bytes of the text of the first so many `words`, for each of the rising `counts`.
    pub fn byte_offsets(&self, words: &[u32], counts: impl Iterator<Item = usize>) -> Vec<usize> {
        let (mut counted, mut bytes) = (0, 0);
        let offset = |count: usize| {
            bytes += (counted..count).map(|nth| self.word(nth, words[nth]).len()).sum::<usize>();
            counted = count;
            bytes
        };
        counts.map(offset).collect()
    }

    /// The word that `draw` stands for at this `position` in a text.
    #[inline]
    fn word(&self, position: usize, draw: u32) -> &str {
        let words = if position == 0 { &self.first_words } else { &self.later_words };
        &words[draw as usize % words.len()]
    }

    /// The text of a sequence of word numbers.
    pub fn spell(&self, draws: impl Iterator<Item = u32>) -> String {
        draws.enumerate().map(|(position, draw)| self.word(position, draw)).collect()
    }
}

/// The built-in words that satisfy `fits`, with more from the tokenizer if those are few.
fn words(tokenizer: &Tokenizer, fits: impl Fn(&str) -> bool) -> Option<Vec<String>> {
    let mut words: Vec<String> = WORDS.split_whitespace().filter(|word| fits(word)).map(Into::into).collect();
    if words.len() < ENOUGH_WORDS {
        let tokens = tokenizer.vocabulary().map(|token| token.trim().to_owned());
        let usable =
            tokens.filter(|word| !word.is_empty() && word.chars().all(char::is_alphanumeric) && fits(word));
        words.extend(usable.take(MAX_ADDED_WORDS));
        words.sort_unstable();
        words.dedup();
    }
    (words.len() >= MIN_WORDS).then_some(words)
}
