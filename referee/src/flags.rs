//! The command line.

use clap::Parser;

use crate::request::{NANOS_PER_MS, Nanos};

/// An OpenAI-compatible server whose capacity is known. It prints its URL.
#[derive(Parser)]
#[command(name = "referee", args_override_self = true, allow_negative_numbers = true)]
pub struct Flags {
    /// The port on 127.0.0.1, or 0 for any free one
    #[arg(long, default_value_t = 0)]
    pub port: u16,
    /// The time to the first token; a batching engine does not use it
    #[arg(long = "ttft-ms", value_name = "MS", default_value = "50", value_parser = milliseconds)]
    pub ttft: Nanos,
    /// The time between tokens, or the fixed cost of a batching engine's step
    #[arg(long = "itl-ms", value_name = "MS", default_value = "10", value_parser = milliseconds)]
    pub itl: Nanos,
    /// How many requests are served at once, or 0 for no limit
    #[arg(long, default_value_t = 0)]
    pub slots: usize,
    /// How many requests may wait before more get a 429, or -1 for no limit
    #[arg(long, default_value_t = -1)]
    max_queue: isize,
    /// Serves up to this many requests as a batching engine
    #[arg(long, default_value_t = 0)]
    pub batch: usize,
    /// What each running request adds to a batching engine's step
    #[arg(long = "per-seq-ms", value_name = "MS", default_value = "0", value_parser = milliseconds)]
    pub per_sequence: Nanos,
    /// What each newly admitted request adds to a batching engine's step
    #[arg(long = "prefill-ms", value_name = "MS", default_value = "0", value_parser = milliseconds)]
    pub prefill: Nanos,
    /// A delay before the queue, for authentication
    #[arg(long = "auth-ms", value_name = "MS", default_value = "0", value_parser = milliseconds)]
    pub auth: Nanos,
    /// A delay before the queue, for routing
    #[arg(long = "route-ms", value_name = "MS", default_value = "0", value_parser = milliseconds)]
    pub route: Nanos,
    /// With 1, each reply has a Server-Timing header
    #[arg(long, value_name = "0|1", default_value_t = 0)]
    pub server_timing: u8,
    /// Each piece of work varies evenly by up to this fraction, from 0 to 1
    #[arg(long, default_value = "0", value_parser = fraction)]
    pub jitter: f64,
    /// How much longer the very first piece of work takes
    #[arg(long = "cold-ms", value_name = "MS", default_value = "0", value_parser = milliseconds)]
    pub cold_start: Nanos,
}

impl Flags {
    /// How many requests the engine serves at once.
    pub fn max_running(&self) -> usize {
        match self.batch.max(self.slots) {
            0 => usize::MAX,
            limit => limit,
        }
    }

    /// How many requests may wait for a slot.
    pub fn max_queue(&self) -> usize {
        usize::try_from(self.max_queue).unwrap_or(usize::MAX)
    }
}

/// The longest time that a flag may give. It keeps sums of times far from overflow.
const MAX_MS: f64 = 3_600_000.0;

fn milliseconds(text: &str) -> Result<Nanos, String> {
    number_up_to(MAX_MS, text).map(|ms| (ms * NANOS_PER_MS) as Nanos)
}

fn fraction(text: &str) -> Result<f64, String> {
    number_up_to(1.0, text)
}

fn number_up_to(max: f64, text: &str) -> Result<f64, String> {
    let number = text.parse().ok().filter(|number| (0.0..=max).contains(number));
    number.ok_or(format!("expected a number from 0 to {max}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bad_flags_are_errors() {
        for flags in ["--slot 4", "--slots", "--slots -1", "--itl-ms nan", "--ttft-ms -5", "--jitter 2"] {
            assert!(Flags::try_parse_from(format!("referee {flags}").split(' ')).is_err(), "{flags}");
        }
    }
}
