//! Whole tunes in virtual time. A server takes no time to start.

use std::time::Duration;

use loadline_shared::plan::tune::Settings;
use loadline_shared::plan::{PlanFile, SHOWN_PORT, Tuning};
use loadline_shared::report::ranking::SweepResult;
use loadline_shared::tune::{Sweep, Tune, race};

use super::cases::{self, Case};
use super::{Server, gpu, play_without_records};
use crate::engine::{Gpu, Model};

/// Makes a tune. `vary` holds the keys of `[tune.vary]`. The other `keys` and `class` are as for [`plan`](super::plan).
/// Panics if the tune is invalid.
pub fn tuning(vary: &str, keys: &str, class: &str) -> Tuning {
    let text = format!("{keys}\n[tune.vary]\n{vary}\n[[class]]\n{class}").replace(';', "\n");
    let mut file = PlanFile::from_toml(&text).unwrap();
    let words: String =
        file.tune.all_candidates().unwrap()[0].iter().map(|(name, _)| format!(" {{{name}}}")).collect();
    file.tune.serve = Some(format!("server {{port}}{words}"));
    Tuning::new(file, Vec::new()).unwrap()
}

/// Runs a tune to its end. `server_for` gives the server of some settings, in the sweep that follows those of the tune so
/// far. Each server gets randomness of its own.
pub fn play(tuning: &Tuning, server_for: impl Fn(&Settings, &Tune) -> Server) -> Tune {
    let mut tune = Tune::new(tuning, Duration::ZERO, Vec::new()).unwrap();
    while let Some(assignment) = race::next(&tune) {
        let mut file = tuning.plan_file(assignment.candidate, SHOWN_PORT).unwrap();
        assignment.shorten(&mut file);
        file.drop_unused();
        let number = tune.sweeps().count() as u64;
        let server = Server {
            cutoff: assignment.cutoff,
            seed: Some(file.seed << 16 | number),
            ..server_for(&tuning.candidates[assignment.candidate], &tune)
        };
        let run = play_without_records(&file.resolve().unwrap(), server);
        tune.candidates[assignment.candidate].sweeps.push(Sweep {
            run: number.to_string(),
            purpose: assignment.purpose,
            time: run.time,
            result: SweepResult::of(&run.report),
            headline: String::new(),
            warnings: Vec::new(),
        });
    }
    tune
}

/// The value of a setting that is a number. Panics if there is none.
pub fn number(settings: &Settings, name: &str) -> f64 {
    settings.get(name).and_then(|value| value.parse().ok()).expect("the setting is a number")
}

/// A grid of 24 candidates: tensor parallelism, the cap on sequences, and the token budget of a pass.
pub fn grid(seed: u64) -> Tuning {
    let Case { input, output, slo, .. } = cases::named(GRID_CASE);
    tuning(
        "tp = [1, 2]; seqs = [32, 64, 128, 256]; tokens = [512, 1024, 2048]",
        &format!("seed = {seed}; tune.flags.gpus = '{{tp}}'"),
        &format!("input_tokens = '{input}'; output_tokens = '{output}'; slo = '{slo}'"),
    )
}

/// The case whose workload, objectives and jitter the [`grid`] has.
const GRID_CASE: &str = "Scheduled ahead";
/// What tensor parallelism over two GPUs leaves of the time of each part of a pass.
const SPLIT_TIME: f64 = 0.58;

/// The server and the workload of one candidate of the [`grid`].
pub fn grid_case(settings: &Settings) -> Case {
    let case = cases::named(GRID_CASE);
    let faster = |time: Duration| time.mul_f64(SPLIT_TIME.powf(number(settings, "tp").log2()));
    let speed = Gpu {
        weights: faster(Gpu::LARGE.weights),
        per_thousand_cached: faster(Gpu::LARGE.per_thousand_cached),
        token_budget: number(settings, "tokens") as u32,
        ..Gpu::LARGE
    };
    let model = Model {
        per_prompt_token: faster(Model::GPU.per_prompt_token),
        quirks: case.server.model.quirks,
        ..gpu(number(settings, "seqs") as usize, speed)
    };
    Case { server: model.into(), ..case }
}
