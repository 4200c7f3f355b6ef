//! What a server may refuse in a request, and how to do without.

use loadline_shared::log::record::{ErrorKind, Failure};
use loadline_shared::plan::endpoint::Api;
use loadline_shared::plan::{Plan, Target};
use loadline_wire::BodyShape;

pub struct Concession {
    /// The field that it takes out of the body.
    pub field: &'static str,
    /// What a server that wants it says.
    words: &'static [&'static str],
    make: fn(&mut Target),
    pub note: &'static str,
}

const NEW_LIMIT: Concession = Concession {
    field: "max_tokens",
    words: &["max_completion_tokens"],
    make: |target| target.use_max_completion_tokens = true,
    note: "The server wants max_completion_tokens in place of max_tokens.",
};

/// These are also tried on a server that does not say what it refuses.
const EXTRAS: [Concession; 2] = [
    Concession {
        field: "ignore_eos",
        words: &["ignore_eos"],
        make: |target| target.ignore_eos = false,
        note: "The server refuses ignore_eos, so its replies may be shorter than asked.",
    },
    Concession {
        field: "stream_options",
        words: &["stream_options", "include_usage"],
        make: |target| target.stream_options = false,
        note: "The server refuses stream_options, so it may not count its tokens.",
    },
];

/// A refusal with one of these is about the lengths or the model's name, which no concession mends.
const OTHER_CAUSES: [&str; 4] = ["too long", "context", "tokens", "not found"];

impl Concession {
    /// The one that may mend the refusal of a request of this class.
    pub fn answering(refusal: &Failure, plan: &Plan, class: usize) -> Option<&'static Self> {
        let shape = BodyShape::new(plan, &plan.classes[class]);
        let limit = (plan.api() == Api::Chat && shape.has(NEW_LIMIT.field)).then_some(&NEW_LIMIT);
        let mut extras = EXTRAS.iter().filter(|extra| shape.has(extra.field));
        match limit.into_iter().chain(extras.clone()).find(|concession| concession.is_named_in(refusal)) {
            Some(named) => matches!(refusal.kind, ErrorKind::Http | ErrorKind::Stream).then_some(named),
            None => extras
                .next()
                .filter(|_| matches!(refusal.status, Some(400 | 422)) && !says(refusal, &OTHER_CAUSES)),
        }
    }

    pub fn is_named_in(&self, refusal: &Failure) -> bool {
        says(refusal, self.words)
    }
}

pub fn with(asked: &Plan, concessions: &[&Concession]) -> Plan {
    let mut plan = asked.clone();
    concessions.iter().for_each(|concession| (concession.make)(&mut plan.target));
    plan
}

fn says(refusal: &Failure, words: &[&str]) -> bool {
    words.iter().any(|word| refusal.message.to_lowercase().contains(word))
}
