//! Gives text to each turn of a conversation, and makes the request bodies.

mod canary;
mod carried_reply;
mod checking;
mod content;
mod image;
mod overlap;
mod sound;
mod sources;
mod vocabulary;

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use loadline_shared::base::draw::{Key, Purpose};
use loadline_shared::load::shard::Shard;
use loadline_shared::load::step::Traffic;
use loadline_shared::load::workload::{Conversation, History, Script};
use loadline_shared::log::check::RequestKind;
use loadline_shared::log::record::{ErrorKind, Failure};
use loadline_shared::plan::endpoint::Api;
use loadline_shared::plan::{Class, Plan, Salt};
use loadline_wire::prompt::{self, Prompt};
use loadline_wire::{BodyShape, tools};
use serde::{Deserialize, Serialize};

pub use self::carried_reply::CarriedReply;
use self::checking::Checking;
use self::overlap::Overlap;
pub use self::sources::PromptSources;
pub use self::vocabulary::Vocabulary;
use self::vocabulary::draws;
use crate::input::expectation::Expectation;

/// The key of the words that start every prompt of a run, which keep it from hitting a cache that an earlier run
/// filled. It is `None` if the user wants no salt.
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

    /// A different salt, for the `nth` of several senders that must not send the same prompts.
    pub fn with(self, nth: u64) -> Self {
        Self(self.0.map(|key| key.with(nth)))
    }
}

/// A request without its text. It has all that [`Renderer::render`] needs to make the body, in little memory.
#[derive(Debug, Clone)]
pub struct Draft {
    pub conversation: Conversation,
    /// The server's replies to the earlier turns that the prompt repeats. They are kept because no seed can reproduce
    /// them.
    replies: Vec<Arc<CarriedReply>>,
}

impl From<Conversation> for Draft {
    /// The draft of a turn that repeats no earlier one.
    fn from(conversation: Conversation) -> Self {
        Self { conversation, replies: Vec::new() }
    }
}

/// A request whose body is ready to be written.
#[derive(Clone)]
pub struct RenderedRequest {
    pub conversation: Conversation,
    pub body: Bytes,
    /// Why the request cannot be sent, if a file of its dataset could not be read.
    pub fault: Option<Box<Failure>>,
    /// What the reply is checked against, if it is checked.
    pub expectation: Option<Arc<Expectation>>,
    replies: Vec<Arc<CarriedReply>>,
    /// The messages in the body, if a later turn will repeat them and they have images. Text is made again for each
    /// turn, which takes about as long as a copy and halves the memory.
    request_prompt: Option<Arc<Prompt>>,
}

impl RenderedRequest {
    /// The approximate number of bytes that turning this into a [`Draft`] would free.
    pub fn text_size(&self) -> usize {
        let is_saved = self.expectation.as_ref().is_some_and(|expectation| expectation.prompt.is_some());
        self.body.len() * (1 + usize::from(self.request_prompt.is_some()) + usize::from(is_saved))
    }

    pub fn draft(&self) -> Draft {
        Draft { conversation: self.conversation.clone(), replies: self.replies.clone() }
    }
}

/// Makes the request bodies of one traffic.
pub struct Renderer {
    pub script: Script,
    sources: PromptSources,
    /// The key of the words that start every prompt, so that no earlier traffic is found in a cache.
    salt: Option<Key>,
    /// The key of the words that start a reference. It differs from one traffic to the next, and not from one run to the next.
    reference_salt: Key,
    /// The key of the text of a trace's blocks. A block has the same text in every class.
    blocks: Key,
    classes: Vec<ClassBodies>,
    checking: Checking,
    api: Api,
}

/// A class, and the bodies of its requests.
struct ClassBodies {
    class: Class,
    usual: BodyShape,
    of_canary: BodyShape,
}

/// The dataset prompts that have been sent so far, for estimating what a prefix cache could reuse.
#[derive(Default)]
struct SentPrompts {
    /// For each class with a dataset: the current pass through the file, and the prompts of that pass.
    passes: HashMap<usize, (u64, Overlap)>,
}

impl Renderer {
    pub fn new(plan: &Plan, sources: &PromptSources, salt: RunSalt, traffic: Traffic) -> Arc<Self> {
        let script = Script::new(&sources.workload, traffic).within(sources.workload_info.context_window);
        let bodies = |class: &Class| ClassBodies {
            class: class.clone(),
            usual: BodyShape::new(plan, class),
            of_canary: BodyShape::new(plan, class).for_canary(),
        };
        Arc::new(Self {
            checking: Checking::new(plan, script.clone()),
            script,
            sources: sources.clone(),
            salt: salt.0.map(|key| traffic.salt(key)),
            reference_salt: traffic.salt(Key::new(plan.seed)),
            blocks: Key::new(plan.seed).with(traffic.number.into()),
            classes: plan.classes.iter().map(bodies).collect(),
            api: plan.api(),
        })
    }

    /// The first turn of each conversation of `shard`, without its text. The sequence never ends.
    pub fn drafts(self: &Arc<Self>, shard: Shard) -> impl Iterator<Item = Draft> + Send + use<> {
        let (renderer, mut sent) = (self.clone(), SentPrompts::default());
        self.script.conversations(shard).map(move |mut conversation| {
            let settings = || {
                let of_row = renderer.sources.prompt(&conversation).unwrap_or_default();
                renderer.classes[conversation.class].usual.settings(&of_row)
            };
            conversation.is_reference = renderer.checking.is_reference(&conversation, settings);
            if !renderer.api.takes_audio() {
                renderer.count_first_turn(&mut conversation, &mut sent);
            }
            conversation.into()
        })
    }

    /// The first turn of each conversation of `shard`, with its body. The sequence never ends.
    pub fn first_turns(
        self: &Arc<Self>,
        shard: Shard,
    ) -> impl Iterator<Item = RenderedRequest> + Send + use<> {
        let renderer = self.clone();
        self.drafts(shard).map(move |draft| renderer.render(draft))
    }

    /// Makes the body of any turn. The same draft always gives the same body.
    pub fn render(&self, draft: Draft) -> RenderedRequest {
        let turn = draft.conversation.turn - draft.replies.len() as u32;
        let mut conversation = Conversation { turn, ..draft.conversation.clone() };
        let mut request_prompt = self.first_prompt(&conversation);
        for reply in &draft.replies {
            conversation.turn += 1;
            self.add_turn(&mut request_prompt, reply, &conversation);
        }
        self.prepared(draft, request_prompt)
    }

    /// The turn that follows `reply`, or `None` if the conversation is over.
    pub fn next_turn(&self, last: &RenderedRequest, reply: CarriedReply) -> Option<RenderedRequest> {
        let conversation = last.conversation.after(reply.size)?;
        if conversation.part().history == History::Included {
            return Some(self.render(conversation.into()));
        }
        let reply = Arc::new(reply);
        let draft =
            Draft { conversation, replies: last.replies.iter().cloned().chain([reply.clone()]).collect() };
        let Some(mut request_prompt) = last.request_prompt.as_deref().cloned() else {
            return Some(self.render(draft));
        };
        self.add_turn(&mut request_prompt, &reply, &draft.conversation);
        Some(self.prepared(draft, request_prompt))
    }

    /// Appends the `reply` to the previous turn, the results of its calls, and then the current turn of `conversation`.
    fn add_turn(&self, request_prompt: &mut Prompt, reply: &CarriedReply, conversation: &Conversation) {
        let (vocabulary, part) = (&self.sources.vocabulary, conversation.part());
        let mut calls = 0;
        if part.history == History::Live {
            calls = reply.size.calls;
            let mut words =
                draws(conversation.key.with(conversation.turn.into()), Purpose::ToolText, conversation.index);
            let length = vocabulary.words_in(part.result_tokens(calls));
            let result = |id| tools::result(id, vocabulary.spell(words.by_ref().take(length)).into());
            request_prompt.messages.extend(reply.message.iter().cloned().chain(reply.call_ids().map(result)));
        }
        if calls > 0 && part.is_replaced_by_results() {
            return;
        }
        let new = self.sources.prompt(conversation);
        let new = new.unwrap_or_else(|| {
            self.synthetic_prompt(&self.synthetic_words(conversation).collect::<Vec<u32>>(), 0, conversation)
        });
        // In a conversation that is made of several rows, each row may have a system prompt. Only the first is sent.
        request_prompt.messages.extend(new.messages.into_iter().skip_while(prompt::is_system));
        request_prompt.fields.extend(new.fields);
        self.add_images(request_prompt, conversation);
    }

    /// Random words in place of a reply, for a dry run.
    pub fn fake_reply(&self, to: &Conversation) -> CarriedReply {
        let (vocabulary, tokens) = (&self.sources.vocabulary, to.asked.output_tokens);
        let words =
            draws(to.key.with(to.turn.into()), Purpose::Salt, to.index).take(vocabulary.words_in(tokens));
        CarriedReply::of(format!(" {}", vocabulary.spell(words)), tokens)
    }

    /// Estimates how many tokens of a first turn a prefix cache could reuse. For a row of a dataset, it also adds the
    /// salt's length to the input length. In a synthetic prompt the salt replaces words, so the length stays.
    fn count_first_turn(&self, conversation: &mut Conversation, sent: &mut SentPrompts) {
        let Conversation { pass, prefix, index, .. } = *conversation;
        let (vocabulary, new_tokens) = (&self.sources.vocabulary, conversation.part().new.input_tokens);
        if let Some(request_prompt) = self.sources.prompt(conversation) {
            let salt = self.salt_words(conversation, pass).count() as u32;
            let shared_tokens =
                sent.share(conversation, if self.salt.is_some() { pass } else { 0 }, &request_prompt)
                    * f64::from(new_tokens);
            conversation.asked.input_tokens += salt;
            if index > 0 && (prefix.is_none() || conversation.reusable > 0) {
                conversation.reusable += salt + shared_tokens.round() as u32;
            }
        } else {
            let words = prefix.map_or(0, |prefix| vocabulary.words_in(prefix.tokens))
                + vocabulary.words_in(new_tokens);
            let salted = self.salt_within(words, conversation, pass).count() as u32;
            conversation.reusable = conversation.reusable.max(if index > 0 { salted } else { 0 });
            if self.salt.is_none() && pass > 0 {
                let in_named_blocks = self.blocks(conversation).len() as u32 * self.block_tokens();
                conversation.reusable = conversation.asked.input_tokens.min(in_named_blocks);
            }
        }
    }

    fn prepared(
        &self,
        Draft { conversation, replies }: Draft,
        mut request_prompt: Prompt,
    ) -> RenderedRequest {
        let ClassBodies { class, usual, of_canary } = &self.classes[conversation.class];
        let shape = if conversation.kind() == RequestKind::Canary {
            // The rows of a canary's earlier turns may have had a schema or tools.
            request_prompt.fields.clear();
            of_canary
        } else {
            usual
        };
        let expectation =
            self.checking.expectation(&conversation, &request_prompt, shape, &self.sources).map(Arc::new);
        let kept = (conversation.turns_left() > 0 && class.image_count() > 0)
            .then(|| Arc::new(request_prompt.clone()));
        let loaded =
            self.sources.datasets[conversation.class].load_media(&mut request_prompt, self.api.takes_audio());
        let fault = loaded.err().map(|error| {
            Box::new(Failure::new(
                ErrorKind::Client,
                format!("a file of the dataset can no longer be read: {error}"),
            ))
        });
        // Boxing frees the spare capacity.
        let body = shape.render(request_prompt, conversation.asked.output_tokens).into_boxed_slice().into();
        RenderedRequest { conversation, body, fault, expectation, replies, request_prompt: kept }
    }
}

impl SentPrompts {
    /// The fraction of a row's first turn that is a prefix of an earlier row with the same salt.
    fn share(&mut self, conversation: &Conversation, salt: u64, request_prompt: &Prompt) -> f64 {
        let (latest, overlap) = self.passes.entry(conversation.class).or_default();
        if std::mem::replace(latest, salt) != salt {
            *overlap = Overlap::default();
        }
        let tools = request_prompt.fields.get("tools").map(ToString::to_string).unwrap_or_default();
        overlap.share(
            conversation.prefix.map(|prefix| prefix.number),
            &(tools + &prompt::flattened(&request_prompt.messages)),
        )
    }
}
