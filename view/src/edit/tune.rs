//! From the fields of the pages of a tune to its plan and its ranking.

use loadline_shared::base::text::Invalid;
use loadline_shared::plan::tune::TunePlan;
use loadline_shared::plan::{ChosenSlo, Cost, Text};
use loadline_shared::tune::Tune;

use super::{GPUS, PRICE, cost, unless_blank};
use crate::protocol::{TuneChoices, TuneForm};

impl TuneForm {
    /// The `[tune]` table that the fields give. It has no command.
    pub fn plan(&self) -> Result<TunePlan, Invalid> {
        // The form begins with a line `NAME=` for each setting, which stays so if the candidates are listed instead.
        let has_values = |line: &&str| {
            line.split_once('=').map_or(unless_blank(line), |(_, values)| unless_blank(values)).is_some()
        };
        let lines = |text: &str| text.lines().filter(has_values).map(String::from).collect::<Vec<_>>();
        let mut plan = TunePlan::default();
        plan.set_candidates(&lines(&self.vary), &lines(&self.candidates))?;
        let flags = [(GPUS, &self.gpus), (PRICE, &self.cost_per_hour)].into_iter();
        plan.flags =
            flags.filter_map(|(name, text)| Some((name.into(), Text(unless_blank(text)?.into())))).collect();
        Ok(plan)
    }
}

impl TuneChoices {
    /// The objectives that replace those of the tune, if any were typed.
    pub fn chosen_slo(&self) -> Result<Option<ChosenSlo>, Invalid> {
        unless_blank(&self.slo).map(str::parse).transpose()
    }

    /// `tune` with the typed GPUs and prices in place of its own.
    pub fn priced(&self, mut tune: Tune) -> Result<Tune, Invalid> {
        let gpu_price = cost([(PRICE, &*self.gpu_price)])?.cost_per_hour;
        for (index, candidate) in tune.candidates.iter_mut().enumerate() {
            let server = self.servers.get(&index).cloned().unwrap_or_default();
            let typed = cost([(GPUS, &*server.gpus), (PRICE, &*server.cost_per_hour)])?;
            let gpus = typed.gpus.or(candidate.cost.gpus);
            let by_gpus = gpu_price.zip(gpus).map(|(price, gpus)| price.times(gpus.get() as f64));
            candidate.cost = typed.or(Cost { cost_per_hour: by_gpus, ..Cost::default() }).or(candidate.cost);
        }
        Ok(tune)
    }
}
