//! The new content of a turn: its words with their prefix and salt, its list of texts, its images or its audio.

use loadline_shared::base::draw::{Key, Purpose};
use loadline_shared::load::workload::{Conversation, Origin, Prefix, Quantity, SALT_WORDS, Trace};
use loadline_shared::plan::endpoint::{Api, ApiInput};
use loadline_wire::prompt::{self, Medium, Prompt};
use serde_json::Value;

use super::vocabulary::draws;
use super::{Renderer, image, sound};

/// The text that a trace shares is divided every so many words, for an API that caches only whole blocks of a message.
const WORDS_IN_CACHE_BLOCK: usize = 2048;

impl Renderer {
    /// The prompt of a turn that repeats no earlier one.
    pub(super) fn first_prompt(&self, conversation: &Conversation) -> Prompt {
        if self.api.takes_audio() {
            self.sources.prompt(conversation).unwrap_or_else(|| self.synthetic_audio(conversation))
        } else if self.script.gathers_texts(conversation.class) {
            self.gathered_texts(conversation)
        } else {
            self.first_messages(conversation)
        }
    }

    fn synthetic_audio(&self, conversation: &Conversation) -> Prompt {
        let length = conversation.part().quantity.and_then(Quantity::audio).unwrap_or_default();
        let rng = self.media_key(conversation).rng(Purpose::Audio, 0);
        Prompt { upload: Some(sound::sound(length, rng)), ..Prompt::default() }
    }

    /// A list of texts, each of which is synthetic or a row of the dataset. A server takes each text by itself, so each
    /// has the shared prefix and a salt. Documents need no salt, because they follow their query.
    fn gathered_texts(&self, conversation: &Conversation) -> Prompt {
        let (vocabulary, &Conversation { class, index, key, .. }) = (&self.sources.vocabulary, conversation);
        let (part, has_query) = (conversation.part(), self.api.has_query());
        let texts = part.quantity.and_then(Quantity::items).unwrap_or(1) + u32::from(has_query);
        let mut unique_words = draws(key, Purpose::Text, index);
        let text = |(nth, length): (u64, u32)| {
            let (mut words, is_salted) = (self.prefix_words(conversation), nth == 0 || !has_query);
            let Origin::Rows { place } = part.origin else {
                words.extend(unique_words.by_ref().take(vocabulary.words_in(length)));
                if is_salted {
                    self.add_salt(&mut words, conversation, 0);
                }
                return prompt::message("user", vocabulary.spell(words.into_iter()));
            };
            let mut row = self.sources.datasets[class].prompt(self.script.row(class, place + nth), 0);
            if is_salted {
                self.add_salt_before_row(&mut words, conversation, self.script.pass_of(class, place + nth));
                self.put_in_front(&words, &mut row.messages[0]);
            }
            row.messages.swap_remove(0)
        };
        let messages = (0..texts.into()).zip(self.script.text_lengths(class, index)).map(text).collect();
        Prompt { messages, ..Prompt::default() }
    }

    /// The words of the conversation's shared prefix, if it has one.
    fn prefix_words(&self, Conversation { key, prefix, .. }: &Conversation) -> Vec<u32> {
        let words = |prefix: &Prefix| {
            draws(*key, Purpose::Prefix, !prefix.number).take(self.sources.vocabulary.words_in(prefix.tokens))
        };
        prefix.iter().flat_map(words).collect()
    }

    /// A dataset's row is sent unchanged, so its salt goes in front of it and changes with each `pass` through the
    /// file. The salt of the shared prefix in `words` stays the same.
    fn add_salt_before_row(&self, words: &mut Vec<u32>, conversation: &Conversation, pass: u64) {
        self.add_salt(words, conversation, 0);
        words.extend(self.salt_words(conversation, pass));
    }

    fn put_in_front(&self, words: &[u32], message: &mut Value) {
        if !words.is_empty() {
            prompt::prepend(message, &(self.sources.vocabulary.spell(words.iter().copied()) + "\n\n"));
        }
    }

    fn first_messages(&self, conversation: &Conversation) -> Prompt {
        let (pass, mut words) = (conversation.pass, self.prefix_words(conversation));
        let shared = words.len();
        let recorded = self.sources.prompt(conversation);
        let has_own_text = recorded.is_some();
        let mut request_prompt = if let Some(mut request_prompt) = recorded {
            self.add_salt_before_row(&mut words, conversation, pass);
            request_prompt.cache_marks.shared_ends = self.shared_ends(&words, shared, conversation);
            let texts = if self.api.input() == ApiInput::Texts { request_prompt.messages.len() } else { 1 };
            request_prompt.messages[..texts]
                .iter_mut()
                .for_each(|message| self.put_in_front(&words, message));
            request_prompt
        } else {
            words.extend(self.synthetic_words(conversation));
            self.add_salt(&mut words, conversation, pass);
            let mut request_prompt = self.synthetic_prompt(&words, shared, conversation);
            request_prompt.cache_marks.shared_ends = self.shared_ends(&words, shared, conversation);
            request_prompt
        };
        // The synthetic turns of a graph share only their blocks, which are marked already.
        request_prompt.cache_marks.is_conversation =
            conversation.parts.len() > 1 && (conversation.graph.is_none() || has_own_text);
        self.add_images(&mut request_prompt, conversation);
        request_prompt
    }

    /// The byte offsets at which other prompts may part from a text of these `words`: the end of the first
    /// `prefix_words`, or points within the blocks that a trace names.
    fn shared_ends(&self, words: &[u32], prefix_words: usize, conversation: &Conversation) -> Vec<usize> {
        let vocabulary = &self.sources.vocabulary;
        let in_blocks = self.blocks(conversation).len() * vocabulary.words_in(self.block_tokens());
        let within_blocks = (WORDS_IN_CACHE_BLOCK..=in_blocks.min(words.len())).step_by(WORDS_IN_CACHE_BLOCK);
        let ends = within_blocks.chain((prefix_words > 0).then_some(prefix_words));
        // Only the Messages API needs to be told what to cache.
        if self.api == Api::Messages { vocabulary.byte_offsets(words, ends) } else { Vec::new() }
    }

    /// The message that has `words`, of which the first `shared` are a shared prefix.
    pub(super) fn synthetic_prompt(
        &self,
        words: &[u32],
        shared: usize,
        conversation: &Conversation,
    ) -> Prompt {
        Prompt::of(match self.checking.canary(conversation) {
            Some(canary) => canary.text(words, shared, &self.sources),
            None => self.sources.vocabulary.spell(words.iter().copied()),
        })
    }

    pub(super) fn block_tokens(&self) -> u32 {
        self.sources.workload.trace().map_or(0, Trace::block_tokens)
    }

    /// The ids of the blocks that a trace gives for this turn.
    pub(super) fn blocks(&self, conversation: &Conversation) -> &[u64] {
        match (conversation.part().origin, self.sources.workload.trace()) {
            (Origin::Entry(entry), Some(trace)) => &trace.entries()[entry].blocks,
            _ => &[],
        }
    }

    fn salt_of(&self, conversation: &Conversation) -> Option<Key> {
        if conversation.is_reference { Some(self.reference_salt) } else { self.salt }
    }

    pub(super) fn salt_words(
        &self,
        conversation: &Conversation,
        pass: u64,
    ) -> impl Iterator<Item = u32> + use<> {
        self.salt_of(conversation)
            .into_iter()
            .flat_map(move |key| draws(key, Purpose::Salt, pass).take(SALT_WORDS as usize))
    }

    /// The salt for a text of `words` words. It replaces at most half of the text.
    pub(super) fn salt_within(
        &self,
        words: usize,
        conversation: &Conversation,
        pass: u64,
    ) -> impl Iterator<Item = u32> + use<> {
        self.salt_words(conversation, pass).take(words / 2)
    }

    /// Replaces the first words with the salt.
    fn add_salt(&self, words: &mut [u32], conversation: &Conversation, pass: u64) {
        let salt = self.salt_within(words.len(), conversation, pass);
        words.iter_mut().zip(salt).for_each(|(word, salt)| *word = salt);
    }

    /// The words of a synthetic turn, as indexes into the vocabulary. The prefix blocks that a trace shares between
    /// requests come first, and words that are unique to this turn fill the rest.
    pub(super) fn synthetic_words(&self, conversation: &Conversation) -> impl Iterator<Item = u32> {
        let (vocabulary, part) = (&self.sources.vocabulary, conversation.part());
        let blocks = self.blocks(conversation);
        let shared = blocks.iter().flat_map(|&block| {
            draws(self.blocks, Purpose::Prefix, block).take(vocabulary.words_in(self.block_tokens()))
        });
        let unique =
            draws(conversation.key.with(conversation.turn.into()), Purpose::Text, conversation.index);
        shared.chain(unique).take(vocabulary.words_in(part.new.input_tokens))
    }

    /// The key of a turn's synthetic images or audio. They are salted too, because servers keep them in a separate cache
    /// that the text's salt would not defeat.
    fn media_key(&self, conversation: &Conversation) -> Key {
        self.salt_of(conversation)
            .unwrap_or(conversation.key)
            .with(conversation.index)
            .with(conversation.turn.into())
    }

    /// Attaches the images of the current turn to the last user message.
    pub(super) fn add_images(&self, request_prompt: &mut Prompt, conversation: &Conversation) {
        let (class, key) = (&self.classes[conversation.class].class, self.media_key(conversation));
        if let Some(last) = request_prompt.messages.iter_mut().rfind(|message| message["role"] == "user") {
            for nth in 0..class.image_count() {
                let rng = key.rng(Purpose::Image, nth.into());
                prompt::attach(
                    last,
                    Medium::Image.part_at(image::image(class.image_size.unwrap_or_default(), rng)),
                );
            }
        }
    }
}
