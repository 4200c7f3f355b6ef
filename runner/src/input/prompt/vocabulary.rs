//! The words of which synthetic text is made, chosen so that its length in tokens is known without
//! encoding it.

use loadline_shared::base::draw::{Key, Purpose};
use loadline_shared::base::text::Invalid;
use rand::Rng;

use crate::input::tokenizer::Tokenizer;

/// Short, common words. After a space each is one token in the usual vocabularies.
const WORDS: &str = include_str!("words.txt");
/// With fewer, two prompts would too often begin alike.
const FEWEST: usize = 16;
/// Where fewer of our words are one token, the tokenizer's own are added, up to `MOST`.
const ENOUGH: usize = 64;
const MOST: usize = 256;
/// The length of the text on which a tokenizer's words are tried.
const PROOF: usize = 4096;

#[derive(Debug, Clone)]
pub struct Lexicon {
    /// What may open a text, and what may follow, with the space before it.
    openers: Vec<String>,
    followers: Vec<String>,
    pub tokens_per_word: f64,
}

/// An endless series of words, each as a number that any lexicon can spell.
pub fn draws(key: Key, purpose: Purpose, index: u64) -> impl Iterator<Item = u32> + use<> {
    key.rng(purpose, index).random_iter()
}

impl Default for Lexicon {
    fn default() -> Self {
        let words = || WORDS.split_whitespace();
        Self {
            openers: words().map(Into::into).collect(),
            followers: words().map(|word| format!(" {word}")).collect(),
            tokens_per_word: 1.0,
        }
    }
}

impl Lexicon {
    /// Each of its words is one token, wherever it stands.
    pub fn exact(tokenizer: &Tokenizer) -> Result<Self, Invalid> {
        let is_exact = |lexicon: &Self| {
            let text = lexicon.spell(draws(Key::new(0), Purpose::Text, 0).take(PROOF));
            tokenizer.count(&text) as usize == PROOF
        };
        // To a tokenizer of single letters, a space is a token too.
        [" ", ""].into_iter().filter_map(|space| Self::chosen(tokenizer, space)).find(is_exact).ok_or_else(
            || {
                let cause =
                    format!("the tokenizer {} has too few words that are always one token", tokenizer.name);
                Invalid::new(cause, "Leave out --tokenizer, and the server’s own count is used")
            },
        )
    }

    fn chosen(tokenizer: &Tokenizer, space: &str) -> Option<Self> {
        // A word that it does not know may be one token too, but always the same one.
        let opens =
            |word: &str| matches!(tokenizer.encode(word)[..], [id] if tokenizer.decode(&[id]).trim() == word);
        let openers = words(tokenizer, opens)?;
        let follows = |word: &str| {
            let ids = tokenizer.encode(&[&openers[0], word, word].join(space));
            ids.len() == 3 && tokenizer.decode(&ids[2..]).trim() == word
        };
        let followers = words(tokenizer, follows)?.iter().map(|word| [space, word].concat()).collect();
        Some(Self { openers, followers, tokens_per_word: 1.0 })
    }

    /// How many different words it has.
    pub fn size(&self) -> u32 {
        self.followers.len() as u32
    }

    /// How many words make so many tokens.
    pub fn words_in(&self, tokens: u32) -> usize {
        ((f64::from(tokens) / self.tokens_per_word).round() as usize).max(usize::from(tokens > 0))
    }

    pub fn spell(&self, mut draws: impl Iterator<Item = u32>) -> String {
        let opener = draws.next().map(|draw| &*self.openers[draw as usize % self.openers.len()]);
        opener
            .into_iter()
            .chain(draws.map(|draw| &*self.followers[draw as usize % self.followers.len()]))
            .collect()
    }
}

/// Those that `fit`: ours, and if those are few the tokenizer's own.
fn words(tokenizer: &Tokenizer, fits: impl Fn(&str) -> bool) -> Option<Vec<String>> {
    let mut words: Vec<String> = WORDS.split_whitespace().filter(|word| fits(word)).map(Into::into).collect();
    if words.len() < ENOUGH {
        let own = tokenizer.vocabulary().map(|token| token.trim().to_owned());
        words.extend(
            own.filter(|word| !word.is_empty() && word.chars().all(char::is_alphanumeric) && fits(word))
                .take(MOST),
        );
        words.sort_unstable();
        words.dedup();
    }
    (words.len() >= FEWEST).then_some(words)
}
