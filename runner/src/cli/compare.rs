//! `loadline compare`: compares runs, and gates on a regression.

use std::path::PathBuf;

use clap::Args;
use loadline_shared::base::units::{Count, Demand, Margin, Price};
use loadline_shared::plan::ChosenSlo;
use loadline_shared::report::compare::{Costs, Figure, Finding, Rules};
use loadline_view::protocol::Pairing;
use loadline_view::{export, json, words};

use super::exit::Exit;
use crate::error::{Category, Error, Result};
use crate::modes::compare::{self, Base};
use crate::store::page;
use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  loadline compare results/A results/B --demand 300 --cost-per-hour '$12' --export html > comparison.html
  loadline compare history results/NEW --max-regression 5% --gate ttft.p95";

/// Compare runs with a base, and optionally fail on a regression
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Compare {
    /// The folder of one run, or a folder of earlier runs to allow for variation between runs
    base: PathBuf,
    /// The folders of the runs to compare with the base
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<PathBuf>,
    /// Exit with status 3 if a figure is clearly worse by more than this, such as 5%, if errors rise, or if the replies get worse
    #[arg(long, value_name = "PERCENT")]
    max_regression: Option<Margin>,
    /// Check only these figures: capacity, slo_load, cost, throughput, ttft, tpot, ttfa, e2el, underruns, word_error_rate, correct, agreement, or one statistic such as ttft.p95. Errors and the text of replies are always checked
    #[arg(long, value_name = "METRIC", value_delimiter = ',', requires = "max_regression")]
    gate: Vec<Figure>,
    /// The objectives to judge all the runs by [default: the base's]
    #[arg(long, value_name = "OBJECTIVES")]
    slo: Vec<ChosenSlo>,
    /// The requests per second to serve; shows the replicas that each server needs [default: each run's own]
    #[arg(long, value_name = "RATE", help_heading = "Sizing")]
    demand: Option<Demand>,
    /// The number of GPUs in a server. Give it once for all runs, or once for each run with the base first
    #[arg(long, value_name = "N", help_heading = "Sizing")]
    gpus: Vec<Count>,
    /// The price of a whole server per hour, such as '$12' (in quotes). Give it once for all runs, or once for each
    #[arg(long, value_name = "PRICE", help_heading = "Sizing")]
    cost_per_hour: Vec<Price>,
    /// Print only the comparison, as html or markdown
    #[arg(long, value_name = "FORMAT", value_parser = ["html", "markdown"], ignore_case = true, conflicts_with = "json")]
    export: Option<String>,
    /// Print only the comparison, as JSON
    #[arg(long)]
    json: bool,
}

impl Compare {
    pub fn execute(self) -> Result<Exit> {
        let rules = Rules { max_regression: self.max_regression, gates: self.gate };
        let costs = Costs { gpus: self.gpus, cost_per_hour: self.cost_per_hour, demand: self.demand };
        costs.check(self.runs.len())?;
        let compared = compare::read(Base::at(self.base), &self.runs, ChosenSlo::together(&self.slo))?;
        let lineup = &compared.lineup;
        compare::refuse_unused_costs(lineup, &costs)?;
        let costs = costs.of_each(self.runs.len());
        let comparison = lineup.compare(&costs, &rules)?;
        let text = match self.export.map(|format| format.to_lowercase()).as_deref() {
            Some("html") => page::comparison(
                lineup,
                &Pairing::of(lineup, &costs, &rules),
                &compared.snapshots()?,
                terminal::comparison,
            )?,
            Some(_) => export::comparison_markdown(&comparison),
            None if self.json => json::comparison(&comparison),
            None => terminal::comparison(&comparison),
        };
        terminal::print(text.trim_end())?;
        match comparison.finding {
            _ if !comparison.is_gate => Ok(Exit::Done),
            Finding::NoRegression => Ok(Exit::Done),
            Finding::Regression => Ok(Exit::MissedObjectives),
            Finding::CouldNotJudge => {
                let problem = words::compare::obstacle(&comparison).expect("such a finding has its obstacle");
                Err(Error { category: Category::CouldNotMeasure, problem }.at("the gate cannot judge"))
            }
            Finding::DifferentWorkloads => Err(Error::bad_input(
                "the workloads differ, so the runs cannot be checked for a regression",
                "Repeat the base’s workload with `loadline run --plan BASE/plan.toml`, or leave out --max-regression",
            )),
        }
    }
}
