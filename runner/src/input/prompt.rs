//! The text of each turn, and the request bodies made of it.

mod image;
mod overlap;
mod sources;
mod vocabulary;

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use loadline_shared::base::draw::{Key, Purpose};
use loadline_shared::load::shard::Shard;
use loadline_shared::load::step::Traffic;
use loadline_shared::load::workload::{Conversation, Origin, SALT_WORDS, Script, Trace};
use loadline_shared::log::record::Record;
use loadline_shared::plan::{Class, Plan, Salt};
use loadline_wire::prompt::{self, Prompt};
use loadline_wire::{BodyShape, ReplyText};
use serde::{Deserialize, Serialize};

use self::overlap::Overlap;
pub use self::sources::Material;
pub use self::vocabulary::Lexicon;
use self::vocabulary::draws;

/// The salt of one run; `None` if the user wants none.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct RunSalt(Option<Key>);

impl RunSalt {
    pub fn new(plan: &Plan) -> Self {
        Self(match &plan.salt {
            None => Some(Key::new(rand::random())),
            Some(Salt::Text(text)) => Some(Key::new(0).with_text(text)),
            Some(Salt::None) => None,
        })
    }

    /// Another, for the `nth` of several who must not send the same.
    pub fn with(self, nth: u64) -> Self {
        Self(self.0.map(|key| key.with(nth)))
    }
}

/// A request without its text: all that [`Renderer::render`] needs to make its body.
#[derive(Debug, Clone)]
pub struct Draft {
    pub conversation: Conversation,
    /// The server's replies to the earlier turns, which no seed can give again.
    replies: Vec<Arc<str>>,
}

/// A conversation whose next request is ready to be written.
#[derive(Debug, Clone)]
pub struct Prepared {
    pub conversation: Conversation,
    pub body: Bytes,
    replies: Vec<Arc<str>>,
    /// What the body says, if a later turn will say it again.
    said: Option<Arc<Prompt>>,
}

impl Prepared {
    /// About the memory that its [`Draft`] would not take.
    pub fn text_size(&self) -> usize {
        self.body.len() * (1 + usize::from(self.said.is_some()))
    }

    pub fn draft(&self) -> Draft {
        Draft { conversation: self.conversation.clone(), replies: self.replies.clone() }
    }
}

/// A reply as the next turn carries it.
pub struct Carried {
    text: String,
    tokens: u32,
}

impl Carried {
    /// Its answer, as a chat client would send it. One that was cut off while it reasoned has only that.
    pub fn new(ReplyText { answer, reasoning }: ReplyText, record: &Record) -> Self {
        let tokens = record.useful_tokens();
        if answer.trim().is_empty() {
            // Some servers refuse a message without text.
            return match reasoning.trim() {
                "" => Self { text: "…".into(), tokens: 1 },
                _ => Self { text: reasoning, tokens },
            };
        }
        let by_length = u64::from(tokens) * reasoning.len() as u64 / (reasoning.len() + answer.len()) as u64;
        let reasoned = record.reasoning_tokens.filter(|&tokens| tokens > 0).unwrap_or(by_length as u32);
        Self { text: answer, tokens: tokens.saturating_sub(reasoned) }
    }
}

/// Makes the requests of one traffic.
pub struct Renderer {
    pub script: Script,
    material: Material,
    /// Keys the words that open every prompt, so that nothing sent earlier is found in a cache.
    salt: Option<Key>,
    /// Keys the text of a trace's blocks, which is the same in every class.
    blocks: Key,
    classes: Vec<(Class, BodyShape)>,
}

/// What the openings so far have in common with the next.
#[derive(Default)]
struct Earlier {
    /// For each class with a dataset, the number of its latest salt and the prompts under that.
    passes: HashMap<usize, (u64, Overlap)>,
}

impl Renderer {
    pub fn new(plan: &Plan, material: &Material, salt: RunSalt, traffic: Traffic) -> Arc<Self> {
        Arc::new(Self {
            script: Script::new(&material.workload, traffic),
            material: material.clone(),
            salt: salt.0.map(|key| traffic.salt(key)),
            blocks: Key::new(plan.seed).with(traffic.number.into()),
            classes: plan.classes.iter().map(|class| (class.clone(), BodyShape::new(plan, class))).collect(),
        })
    }

    /// The first turn of each of the endless conversations that `shard` owns, without its text.
    pub fn drafts(self: &Arc<Self>, shard: Shard) -> impl Iterator<Item = Draft> + Send + use<> {
        let (renderer, mut earlier) = (self.clone(), Earlier::default());
        self.script.conversations(shard).map(move |mut conversation| {
            renderer.count_opening(&mut conversation, &mut earlier);
            Draft { conversation, replies: Vec::new() }
        })
    }

    /// The same as [`drafts`](Self::drafts), with their text.
    pub fn openings(self: &Arc<Self>, shard: Shard) -> impl Iterator<Item = Prepared> + Send + use<> {
        let renderer = self.clone();
        self.drafts(shard).map(move |draft| renderer.render(draft))
    }

    /// Makes the body of any turn. A draft gives the same body each time.
    pub fn render(&self, draft: Draft) -> Prepared {
        let mut conversation = Conversation { turn: 0, ..draft.conversation.clone() };
        let mut said = self.opening(&conversation);
        for reply in &draft.replies {
            conversation.turn += 1;
            self.add_turn(&mut said, reply, &conversation);
        }
        self.prepared(draft, said)
    }

    /// The turn that follows `reply`, unless that was to the last.
    pub fn next_turn(&self, last: &Prepared, reply: Carried) -> Option<Prepared> {
        let conversation = last.conversation.after(reply.tokens)?;
        let mut said = last.said.as_deref()?.clone();
        self.add_turn(&mut said, &reply.text, &conversation);
        let replies = last.replies.iter().cloned().chain([reply.text.into()]).collect();
        Some(self.prepared(Draft { conversation, replies }, said))
    }

    /// Adds the `reply` to the turn before, and then the present turn of `conversation`.
    fn add_turn(&self, said: &mut Prompt, reply: &str, conversation: &Conversation) {
        said.messages.push(prompt::message("assistant", reply.into()));
        let new = self.material.prompt(conversation);
        let new =
            new.unwrap_or_else(|| Prompt::of(self.material.lexicon.spell(self.own_words(conversation))));
        // Where a conversation is made of several rows, each may have a system prompt. It is sent once.
        said.messages.extend(new.messages.into_iter().skip_while(prompt::is_system));
        said.fields.extend(new.fields);
        self.add_images(said, conversation);
    }

    /// What stands for a reply that is not really asked for.
    pub fn stand_in(&self, to: &Conversation) -> Carried {
        let (lexicon, tokens) = (&self.material.lexicon, to.asked.output_tokens);
        let words =
            draws(to.key.with(to.turn.into()), Purpose::Salt, to.index).take(lexicon.words_in(tokens));
        Carried { text: format!(" {}", lexicon.spell(words)), tokens }
    }

    /// Adds to the lengths of a first turn what its salt adds, and what earlier prompts began with.
    fn count_opening(&self, conversation: &mut Conversation, earlier: &mut Earlier) {
        let Conversation { pass, prefix, index, .. } = *conversation;
        let (lexicon, new_tokens) = (&self.material.lexicon, conversation.part().new.input_tokens);
        if let Some(said) = self.material.prompt(conversation) {
            let salt = self.salt_words(pass).count() as u32;
            let known = earlier.share(conversation, if self.salt.is_some() { pass } else { 0 }, &said)
                * f64::from(new_tokens);
            conversation.asked.input_tokens += salt;
            if index > 0 && (prefix.is_none() || conversation.reusable > 0) {
                conversation.reusable += salt + known.round() as u32;
            }
        } else {
            let words =
                prefix.map_or(0, |prefix| lexicon.words_in(prefix.tokens)) + lexicon.words_in(new_tokens);
            let salted = self.salt_within(words, pass).count() as u32;
            conversation.reusable = conversation.reusable.max(if index > 0 { salted } else { 0 });
            if self.salt.is_none() && pass > 0 {
                let named = self.blocks(conversation).len() as u32 * self.block_tokens();
                conversation.reusable = conversation.asked.input_tokens.min(named);
            }
        }
    }

    /// What the first turn of a conversation says.
    fn opening(&self, conversation: &Conversation) -> Prompt {
        let (lexicon, Conversation { key, pass, prefix, .. }) = (&self.material.lexicon, conversation);
        let mut words: Vec<u32> = prefix
            .iter()
            .flat_map(|prefix| {
                draws(*key, Purpose::Prefix, !prefix.number).take(lexicon.words_in(prefix.tokens))
            })
            .collect();
        let mut said = if let Some(mut said) = self.material.prompt(conversation) {
            // A row is sent as it is, so its salt is added. That is new for each pass, and a prefix's is not.
            self.add_salt(&mut words, 0);
            words.extend(self.salt_words(*pass));
            if !words.is_empty() {
                prompt::prepend(&mut said.messages[0], &(lexicon.spell(words.into_iter()) + "\n\n"));
            }
            said
        } else {
            words.extend(self.own_words(conversation));
            self.add_salt(&mut words, *pass);
            Prompt::of(lexicon.spell(words.into_iter()))
        };
        self.add_images(&mut said, conversation);
        said
    }

    fn block_tokens(&self) -> u32 {
        self.material.workload.trace().map_or(0, Trace::block_tokens)
    }

    /// Those that a trace names.
    fn blocks(&self, conversation: &Conversation) -> &[u64] {
        match (conversation.part().origin, self.material.workload.trace()) {
            (Origin::Entry(entry), Some(trace)) => &trace.entries()[entry].blocks,
            _ => &[],
        }
    }

    fn salt_words(&self, pass: u64) -> impl Iterator<Item = u32> {
        self.salt.into_iter().flat_map(move |key| draws(key, Purpose::Salt, pass).take(SALT_WORDS as usize))
    }

    /// The salt of a text of so many `words`, which keeps at least half of its own.
    fn salt_within(&self, words: usize, pass: u64) -> impl Iterator<Item = u32> {
        self.salt_words(pass).take(words / 2)
    }

    /// Puts the salt in place of the first words.
    fn add_salt(&self, words: &mut [u32], pass: u64) {
        let salt = self.salt_within(words.len(), pass);
        words.iter_mut().zip(salt).for_each(|(word, salt)| *word = salt);
    }

    /// What a synthetic turn adds: the blocks that a trace names, and then words of its own.
    fn own_words(&self, conversation: &Conversation) -> impl Iterator<Item = u32> {
        let (lexicon, part) = (&self.material.lexicon, conversation.part());
        let blocks = self.blocks(conversation);
        let shared = blocks.iter().flat_map(|&block| {
            draws(self.blocks, Purpose::Prefix, block).take(lexicon.words_in(self.block_tokens()))
        });
        let own = draws(conversation.key.with(conversation.turn.into()), Purpose::Text, conversation.index);
        shared.chain(own).take(lexicon.words_in(part.new.input_tokens))
    }

    /// Adds the images of the present turn of `conversation`, which is the last of `said`.
    fn add_images(&self, said: &mut Prompt, conversation: &Conversation) {
        let (class, _) = &self.classes[conversation.class];
        // Servers keep images in a cache of their own, which the salt in the text would not get past.
        let key =
            self.salt.unwrap_or(conversation.key).with(conversation.index).with(conversation.turn.into());
        if let Some(last) = said.messages.iter_mut().rfind(|message| message["role"] == "user") {
            for nth in 0..class.image_count() {
                let rng = key.rng(Purpose::Image, nth.into());
                prompt::attach(last, image::image(class.image_size.unwrap_or_default(), rng));
            }
        }
    }

    fn prepared(&self, Draft { conversation, replies }: Draft, said: Prompt) -> Prepared {
        let (_, shape) = &self.classes[conversation.class];
        let kept = (conversation.turns_left() > 0).then(|| Arc::new(said.clone()));
        // Boxed, it gives back the room that it did not grow into.
        let body =
            shape.render(said, conversation.asked.output_tokens).into_bytes().into_boxed_slice().into();
        Prepared { conversation, body, replies, said: kept }
    }
}

impl Earlier {
    /// The share of a row's first turn that an earlier row began with.
    fn share(&mut self, conversation: &Conversation, salt: u64, said: &Prompt) -> f64 {
        let (latest, overlap) = self.passes.entry(conversation.class).or_default();
        if std::mem::replace(latest, salt) != salt {
            *overlap = Overlap::default();
        }
        let tools = said.fields.get("tools").map(ToString::to_string).unwrap_or_default();
        overlap.share(
            conversation.prefix.map(|prefix| prefix.number),
            &(tools + &prompt::flattened(&said.messages)),
        )
    }
}
