//! The flags that say what is sent.

use clap::Args;
use loadline_shared::base::text::{List, whole};
use loadline_shared::base::units::Count;
use loadline_shared::plan::length::Length;
use loadline_shared::plan::{Class, ExtraBody, ImageSize, Plan, Preset, Salt, Think};

use super::flags::set;
use crate::error::{Error, Result};

#[derive(Debug, Args)]
#[command(next_help_heading = "Workload")]
pub struct Workload {
    #[command(flatten)]
    source: Source,
    /// A trace, whose requests `run` replays and `sweep` sends at its own rates: Azure's, Mooncake's,
    /// BurstGPT's, Bailian's or a run's requests.jsonl
    #[arg(long, value_name = "FILE", conflicts_with_all = ["workload", "data", "input_tokens", "output_tokens"])]
    trace: Option<String>,
    /// Makes lengths exact: a tokenizer.json, its folder, or a name on the Hugging Face hub
    #[arg(long, value_name = "NAME|PATH")]
    tokenizer: Option<String>,
    /// Fields to merge into each request and into the plan's, such as {"temperature":0}; null removes one
    #[arg(long, value_name = "JSON")]
    extra_body: Option<String>,
    /// Fixes arrivals, lengths and text [default: 0]
    #[arg(long, value_name = "N", value_parser = whole::<u64>)]
    seed: Option<u64>,
    /// Fixes the words that open each prompt, which keep it out of caches [default: new for each run]
    #[arg(long, value_name = "TEXT|none")]
    salt: Option<Salt>,
}

/// These describe one class.
#[derive(Debug, Default, PartialEq, Args)]
struct Source {
    /// Typical lengths: chat, code, rag, summary or agent
    #[arg(long, value_name = "NAME", conflicts_with = "data")]
    workload: Option<Preset>,
    /// New tokens in each prompt: 512, uniform 32..96 or normal 512~64; a batch takes several, 128,1024 [default: 256]
    #[arg(long, value_name = "LENGTH", conflicts_with = "data")]
    input_tokens: Option<List<Length>>,
    /// Reply length, likewise [default: 128, or 16 on sim]
    #[arg(long, value_name = "LENGTH")]
    output_tokens: Option<Length>,
    /// Your own prompts or conversations: JSON Lines, JSON, CSV, TSV, Parquet or plain text; may be gzipped
    #[arg(long, value_name = "FILE")]
    data: Option<String>,
    /// The field or column of --data that holds the prompt [default: prompt, text, messages and the like]
    #[arg(long, value_name = "NAME")]
    prompt_field: Option<String>,
    /// Send the rows of --data in random order
    #[arg(long)]
    shuffle: bool,
    /// Requests in a conversation, each with the earlier replies: 4 or 2..6 [default: 1, or the file's]
    #[arg(long, value_name = "LENGTH")]
    turns: Option<Length>,
    /// The wait after each reply: 2s or 1s..5s
    #[arg(long, value_name = "TIME")]
    think: Option<Think>,
    /// The length of a text that opens many conversations, as a system prompt does
    #[arg(long, value_name = "N", value_parser = whole::<u32>)]
    prefix_tokens: Option<u32>,
    /// How many such texts there are [default: 1]
    #[arg(long, value_name = "N")]
    prefixes: Option<Count>,
    /// Synthetic images in each turn
    #[arg(long, value_name = "N", value_parser = whole::<u32>)]
    images: Option<u32>,
    /// Their size in pixels [default: 512x512]
    #[arg(long, value_name = "WxH")]
    image_size: Option<ImageSize>,
}

impl Workload {
    pub fn apply(&self, plan: &mut Plan) -> Result<()> {
        if plan.classes.len() > 1 && self.source != Source::default() {
            let cause = "a flag gives lengths, data or turns, and the plan has several classes";
            return Err(Error::bad_input(cause, "Set its key in the plan, under the class that it is for"));
        }
        // The text is parsed here, since clap would repeat a key in it in its error.
        let extra_body: Option<ExtraBody> = self.extra_body.as_deref().map(str::parse).transpose()?;
        for class in &mut plan.classes {
            if self.trace.is_some() {
                class.forget_source();
                class.turns = None;
            }
            self.source.apply(class);
            if let Some(extra_body) = &extra_body {
                class.extra_body.get_or_insert_default().merge(extra_body);
            }
        }
        if let Some(List(lengths)) = &self.source.input_tokens {
            plan.set_input_lengths(lengths)?;
        }
        set(&mut plan.load.trace, self.trace.clone());
        set(&mut plan.target.tokenizer, self.tokenizer.clone());
        set(&mut plan.seed, self.seed);
        set(&mut plan.salt, self.salt.clone());
        Ok(())
    }

    pub fn has_trace(&self) -> bool {
        self.trace.is_some()
    }
}

impl Source {
    /// A source of prompts takes the place of the plan's.
    fn apply(&self, class: &mut Class) {
        if self.workload.is_some() {
            class.forget_source();
        }
        if self.data.is_some() {
            (class.workload, class.input_tokens) = (None, None);
        }
        if self.input_tokens.is_some() {
            (class.data, class.prompt_field, class.shuffle) = (None, None, false);
        }
        set(&mut class.workload, self.workload);
        set(&mut class.output_tokens, self.output_tokens);
        set(&mut class.data, self.data.clone());
        set(&mut class.prompt_field, self.prompt_field.clone());
        class.shuffle |= self.shuffle;
        set(&mut class.turns, self.turns);
        set(&mut class.think, self.think);
        set(&mut class.prefix_tokens, self.prefix_tokens);
        set(&mut class.prefixes, self.prefixes);
        set(&mut class.images, self.images);
        set(&mut class.image_size, self.image_size);
    }
}
