//! From the choices on a Compare page to the comparison.

use loadline_shared::base::text::Invalid;
use loadline_shared::plan::slo::Slo;
use loadline_shared::plan::{ChosenSlo, Cost};
use loadline_shared::report::compare::{Comparison, Lineup, Profile, Rules};

use super::{DEMAND, GPUS, PRICE, cost, gates, max_regression, unless_blank};
use crate::protocol::{Entry, Pairing, ServerCost};

/// The name of each class of a workload, with its SLO.
pub type Classes = Vec<(String, Option<Slo>)>;

/// The part that a run has in a comparison.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The run is the base, or a part of it.
    Base,
    /// The run is compared with the base.
    Run,
}

impl Pairing {
    /// The choices under which `lineup` gives the same comparison as under `costs` and `rules`.
    pub fn of(lineup: &Lineup, costs: &[Cost], rules: &Rules) -> Self {
        fn text(value: Option<impl ToString>) -> String {
            value.map(|value| value.to_string()).unwrap_or_default()
        }
        let names = |runs: &[Profile]| runs.iter().map(|run| run.member.name.clone()).collect();
        let mut pairing = Self {
            base: names(&lineup.base),
            runs: names(&lineup.runs),
            max_regression: text(rules.max_regression.map(|margin| format!("{margin}%"))),
            gate: rules.gates.iter().map(ToString::to_string).collect::<Vec<_>>().join(","),
            demand: text(costs.first().and_then(|cost| cost.demand)),
            ..Self::default()
        };
        for (name, cost) in pairing.shown(lineup).into_iter().zip(costs) {
            pairing.set_server(
                name,
                ServerCost { gpus: text(cost.gpus), cost_per_hour: text(cost.cost_per_hour) },
            );
        }
        pairing
    }

    /// The name of the run that stands for the base, and then the names of the other runs.
    pub fn shown(&self, lineup: &Lineup) -> Vec<String> {
        let base = lineup.latest_base().and_then(|index| self.base.get(index));
        base.into_iter().chain(&self.runs).cloned().collect()
    }

    /// The part that the run `name` has, if it is chosen.
    pub fn role(&self, name: &str) -> Option<Role> {
        let has = |side: &[String]| side.iter().any(|listed| listed == name);
        has(&self.base).then_some(Role::Base).or(has(&self.runs).then_some(Role::Run))
    }

    /// Gives the run `name` a part in place of any other, or takes it out of the comparison.
    pub fn choose(&mut self, name: &str, role: Option<Role>) {
        self.base.retain(|listed| listed != name);
        self.runs.retain(|listed| listed != name);
        match role {
            Some(Role::Base) => self.base.push(name.into()),
            Some(Role::Run) => self.runs.push(name.into()),
            None => {}
        }
    }

    /// What was typed for the server of the run `name`.
    pub fn server(&self, name: &str) -> ServerCost {
        self.servers.get(name).cloned().unwrap_or_default()
    }

    /// Replaces what was typed for the server of the run `name`.
    pub fn set_server(&mut self, name: String, server: ServerCost) {
        match server == ServerCost::default() {
            true => self.servers.remove(&name),
            false => self.servers.insert(name, server),
        };
    }

    /// Only the choices that the runs must be read again for: the runs themselves, and the objectives.
    pub fn selection(&self) -> Self {
        Self { base: self.base.clone(), runs: self.runs.clone(), slo: self.slo.clone(), ..Self::default() }
    }

    /// The objectives that replace those of the runs, if any were typed.
    pub fn chosen_slo(&self) -> Result<Option<ChosenSlo>, Invalid> {
        unless_blank(&self.slo).map(str::parse).transpose()
    }

    /// The rules of the gate.
    pub fn rules(&self) -> Result<Rules, Invalid> {
        Ok(Rules { max_regression: max_regression(&self.max_regression)?, gates: gates(&self.gate)? })
    }

    /// The cost that was typed for the base of `lineup`, and then for each other run.
    pub fn costs(&self, lineup: &Lineup) -> Result<Vec<Cost>, Invalid> {
        let of_run = |name: &String| {
            let server = self.server(name);
            cost([(GPUS, &*server.gpus), (PRICE, &*server.cost_per_hour), (DEMAND, &*self.demand)])
        };
        self.shown(lineup).iter().map(of_run).collect()
    }

    /// Compares the runs of `lineup`, which must be the chosen runs in the chosen order.
    pub fn compare(&self, lineup: &Lineup) -> Result<Comparison, Invalid> {
        lineup.compare(&self.costs(lineup)?, &self.rules()?)
    }
}

/// The objectives of all classes, as `--slo` takes them.
pub fn chosen_slo(classes: &Classes) -> String {
    let choice = |(name, slo): &(String, Option<Slo>)| {
        let slo = slo.as_ref().map_or("none".into(), Slo::brief);
        if classes.len() > 1 { format!("{name}:{slo}") } else { slo }
    };
    classes.iter().map(choice).collect::<Vec<_>>().join("|")
}

/// Whether each word of `filter` occurs, in any letter case, in what the list of runs shows of `entry`.
pub fn is_match(entry: &Entry, filter: &str) -> bool {
    let Entry { name, title, workload, when, labels, .. } = entry;
    let shown = format!("{name} {title} {workload} {when} {}", labels.join(" ")).to_lowercase();
    filter.to_lowercase().split_whitespace().all(|word| shown.contains(word))
}
