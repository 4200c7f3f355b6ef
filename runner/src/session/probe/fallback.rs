//! The request fields that a server may refuse, and how to do without each.

use loadline_shared::log::record::{ErrorKind, Failure};
use loadline_shared::plan::endpoint::Api;
use loadline_shared::plan::{Plan, Target};
use loadline_wire::BodyShape;

/// A change to the plan that removes one field from the requests.
pub struct Fallback {
    /// The field that is removed from the body.
    pub field: &'static str,
    /// The words by which a refusal asks for this fallback.
    words: &'static [&'static str],
    apply: fn(&mut Target),
    pub note: &'static str,
}

const MAX_COMPLETION_TOKENS: Fallback = Fallback {
    field: "max_tokens",
    words: &["max_completion_tokens"],
    apply: |target| target.use_max_completion_tokens = true,
    note: "The server wants max_completion_tokens in place of max_tokens.",
};

const TEXTS: Fallback = Fallback {
    field: "documents",
    words: &["texts"],
    apply: |target| target.use_texts = true,
    note: "The server wants texts in place of documents, as TEI does.",
};

/// The fallbacks for optional fields. They are also tried on a server that does not say what it refuses.
const OPTIONAL_FIELDS: [Fallback; 2] = [
    Fallback {
        field: "ignore_eos",
        words: &["ignore_eos"],
        apply: |target| target.ignore_eos = false,
        note: "The server refuses ignore_eos, so its replies may be shorter than asked.",
    },
    Fallback {
        field: "stream_options",
        words: &["stream_options", "include_usage"],
        apply: |target| target.stream_options = false,
        note: "The server refuses stream_options, so it may not count its tokens.",
    },
];

/// A refusal with one of these words is about the lengths or the model's name, which no fallback can fix.
const OTHER_CAUSES: [&str; 4] = ["too long", "context", "tokens", "not found"];

impl Fallback {
    /// The fallback that may fix the refusal of a request of this class.
    pub fn for_refusal(refusal: &Failure, plan: &Plan, class: usize) -> Option<&'static Self> {
        let shape = BodyShape::new(plan, &plan.classes[class]);
        let renamed = match plan.api() {
            Api::Chat if shape.has(MAX_COMPLETION_TOKENS.field) => Some(&MAX_COMPLETION_TOKENS),
            Api::Rerank if !plan.target.use_texts => Some(&TEXTS),
            _ => None,
        };
        let mut extras = OPTIONAL_FIELDS.iter().filter(|extra| shape.has(extra.field));
        match renamed.into_iter().chain(extras.clone()).find(|fallback| fallback.is_named_in(refusal)) {
            Some(named) => matches!(refusal.kind, ErrorKind::Http | ErrorKind::Stream).then_some(named),
            None => extras
                .next()
                .filter(|_| matches!(refusal.status, Some(400 | 422)) && !mentions(refusal, &OTHER_CAUSES)),
        }
    }

    pub fn is_named_in(&self, refusal: &Failure) -> bool {
        mentions(refusal, self.words)
    }
}

/// The plan `asked`, with the fallbacks applied.
pub fn with_fallbacks(asked: &Plan, fallbacks: &[&Fallback]) -> Plan {
    let mut plan = asked.clone();
    fallbacks.iter().for_each(|fallback| (fallback.apply)(&mut plan.target));
    plan
}

fn mentions(refusal: &Failure, words: &[&str]) -> bool {
    words.iter().any(|word| refusal.message.to_lowercase().contains(word))
}
