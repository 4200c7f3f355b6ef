//! `loadline sim`: serves a simulated LLM.

use std::time::Duration;

use clap::Args;
use loadline_shared::base::text::whole;
use loadline_shared::base::units::Count;
use loadline_shared::plan::no_effect;
use loadline_sim::engine::{Gpu, Model, Quirks, Speed};

use super::exit::Exit;
use crate::error::{Error, Result};
use crate::{sim, terminal};

const EXAMPLES: &str = "\
Examples:
  loadline sim --port 8000 --slots 8 --ttft-ms 100 --itl-ms 20
  loadline sim --batch 64 --itl-ms 10 --per-seq-ms 0.5 --max-queue 32
  loadline sim --gpu --kv-tokens 60000 --replicas 2";

/// Serve a simulated LLM on loopback, to try loadline without a GPU
///
/// Without engine flags, this is the server that the target `sim` stands for.
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Sim {
    /// The port [default: any free one]; the URL is printed first
    #[arg(long, value_parser = whole::<u16>)]
    port: Option<u16>,
    /// Get canaries wrong while more than this many requests are in flight, as a server with a batching bug might
    #[arg(long, value_name = "N", value_parser = whole::<usize>)]
    wrong_above: Option<usize>,
    #[command(flatten)]
    engine: Option<Engine>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Engine")]
struct Engine {
    /// Time to the first token [default: 50]
    #[arg(long, value_name = "MS", value_parser = millis, conflicts_with = "batch")]
    ttft_ms: Option<Duration>,
    /// Time between tokens. With --batch, the fixed time of each decode step [default: 10]
    #[arg(long, value_name = "MS", value_parser = millis)]
    itl_ms: Option<Duration>,
    /// Requests served at once; the rest queue [default: no limit]
    #[arg(long, value_name = "N", conflicts_with = "batch")]
    slots: Option<Count>,
    /// Answer 429 when this many are waiting [default: no limit]
    #[arg(long, value_name = "N", value_parser = whole::<usize>)]
    max_queue: Option<usize>,
    /// Batch up to this many requests. Each decode step gives every one of them a token
    #[arg(long, value_name = "N")]
    batch: Option<Count>,
    /// The time that each running request adds to a decode step [default: 0]
    #[arg(long, value_name = "MS", value_parser = millis, requires = "batch")]
    per_seq_ms: Option<Duration>,
    /// The time that each new request adds to a decode step [default: 0]
    #[arg(long, value_name = "MS", value_parser = millis, requires = "batch")]
    prefill_ms: Option<Duration>,
    /// The time that each prompt token takes [default: 0, or 0.025 with --gpu]
    #[arg(long, value_name = "MS", value_parser = millis)]
    prompt_token_ms: Option<Duration>,
    /// Behave like a GPU server, with chunked prefill. --batch then defaults to 256, and --itl-ms to 6
    #[arg(long, conflicts_with_all = ["ttft_ms", "slots", "per_seq_ms", "prefill_ms"])]
    gpu: bool,
    /// With --gpu, the most tokens in one decode step [default: 2048]
    #[arg(long, value_name = "N", value_parser = tokens, requires = "gpu")]
    batch_tokens: Option<u32>,
    /// With --gpu, the size of the KV cache. When it is full, the newest request is preempted [default: no limit]
    #[arg(long, value_name = "N", value_parser = tokens, requires = "gpu")]
    kv_tokens: Option<u32>,
    /// With --gpu, the replicas that get requests in turn. The other flags describe each one [default: 1]
    #[arg(long, value_name = "N", value_parser = replicas, requires = "gpu")]
    replicas: Option<usize>,
    /// Vary every time at random, by up to this fraction [default: 0]
    #[arg(long, value_name = "0..1", value_parser = fraction)]
    jitter: Option<f64>,
    /// Make the first request this much slower, as a cold start does [default: 0]
    #[arg(long, value_name = "MS", value_parser = millis)]
    cold_ms: Option<Duration>,
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value| (0.0..=1.0).contains(value)).ok_or("give a fraction from 0 to 1")
}

fn tokens(text: &str) -> Result<u32, &'static str> {
    whole(text)
        .ok()
        .filter(|tokens| (16..=1_000_000_000).contains(tokens))
        .ok_or("give a number of tokens from 16 to 1000000000")
}

fn replicas(text: &str) -> Result<usize, &'static str> {
    whole(text).ok().filter(|replicas| (1..=64).contains(replicas)).ok_or("give a number from 1 to 64")
}

fn millis(text: &str) -> Result<Duration, &'static str> {
    match text.parse::<f64>() {
        Ok(ms @ 0.0..=3_600_000.0) => Ok(Duration::from_secs_f64(ms / 1e3)),
        _ => Err("give milliseconds without a unit, from 0 to 3600000"),
    }
}

impl Engine {
    fn model(self) -> Model {
        let itl = self.itl_ms.unwrap_or(Duration::from_millis(10));
        let speed = match self.batch {
            _ if self.gpu => Speed::Gpu(Gpu {
                weights: self.itl_ms.unwrap_or(Gpu::LARGE.weights),
                token_budget: self.batch_tokens.unwrap_or(Gpu::LARGE.token_budget),
                kv_tokens: self.kv_tokens,
                replicas: self.replicas.unwrap_or(Gpu::LARGE.replicas),
                ..Gpu::LARGE
            }),
            None => Speed::Independent { ttft: self.ttft_ms.unwrap_or(Duration::from_millis(50)), itl },
            Some(_) => Speed::Batched {
                itl,
                per_sequence: self.per_seq_ms.unwrap_or_default(),
                prefill: self.prefill_ms.unwrap_or_default(),
            },
        };
        let (jitter, cold) = (self.jitter.unwrap_or_default(), self.cold_ms.unwrap_or_default());
        let defaults = if self.gpu { Model::GPU } else { Model::new(None, speed) };
        Model {
            slots: self.batch.or(self.slots).map(|count| count.get() as usize).or(defaults.slots),
            max_queue: self.max_queue,
            speed,
            per_prompt_token: self.prompt_token_ms.unwrap_or(defaults.per_prompt_token),
            quirks: Quirks { jitter, cold, ..Quirks::NONE },
        }
    }
}

impl Sim {
    pub fn execute(self) -> Result<Exit> {
        let model = self.engine.map_or(Model::DEMO, Engine::model);
        if model.max_queue.is_some() && model.slots.is_none() {
            return Err(no_effect("max-queue", "without --slots or --batch, since nothing waits").into());
        }
        let server = sim::start(model, self.port.unwrap_or(0), self.wrong_above)?;
        terminal::print(&format!("http://{}", server.address))?;
        let _ = server.thread.join();
        Err(Error::could_not_measure("the simulated server stopped", "Start it again"))
    }
}
