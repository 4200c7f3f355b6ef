//! What a run sends: datasets, traces, tokenizers, and the prompts that are made from them.

pub mod digest;
pub mod expectation;
mod hub_client;
mod hub_settings;
pub mod prompt;
pub mod source;
pub mod tokenizer;
