//! `loadline compare`: compares runs, and gates on a regression.

use std::path::PathBuf;

use clap::Args;
use loadline_shared::base::units::{Count, Demand, Margin, Price};
use loadline_shared::plan::ChosenSlo;
use loadline_shared::report::compare::{Costs, Figure, Finding, Rules};
use loadline_view::{export, json, words};

use super::exit::Exit;
use crate::error::{Category, Error, Result};
use crate::modes::compare::{self, Base};
use crate::store::page;
use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  loadline compare results/A results/B --demand 300 --cost-per-hour 12 --export html > comparison.html
  loadline compare history results/NEW --max-regression 5% --gate ttft.p95";

/// Set runs beside a base, with the interval of each difference, and gate on a regression
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Compare {
    /// A run's folder, or a folder of earlier runs, whose spread then counts as noise
    base: PathBuf,
    /// The runs to set beside it
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<PathBuf>,
    /// Exit 3 if a figure is worse by more than both this and the noise, such as 5%, or if errors rise
    #[arg(long, value_name = "PERCENT")]
    max_regression: Option<Margin>,
    /// Gate on these alone, and on errors: capacity, slo_load, cost, throughput, ttft, tpot, e2el, or one statistic such as ttft.p95
    #[arg(long, value_name = "METRIC", value_delimiter = ',', requires = "max_regression")]
    gate: Vec<Figure>,
    /// The objectives under which all the runs are judged [default: the base's]
    #[arg(long, value_name = "OBJECTIVES")]
    slo: Vec<ChosenSlo>,
    /// Requests a second to serve within the SLO, for each sweep's replicas [default: each run's own]
    #[arg(long, value_name = "RATE", help_heading = "Sizing")]
    demand: Option<Demand>,
    /// The GPUs of a server: once for all, or once for each, the base's first
    #[arg(long, value_name = "N", help_heading = "Sizing")]
    gpus: Vec<Count>,
    /// What a whole server costs an hour, likewise
    #[arg(long, value_name = "PRICE", help_heading = "Sizing")]
    cost_per_hour: Vec<Price>,
    /// Print it as html or markdown, alone on stdout
    #[arg(long, value_name = "FORMAT", value_parser = ["html", "markdown"], ignore_case = true, conflicts_with = "json")]
    export: Option<String>,
    /// Print it as JSON, alone on stdout
    #[arg(long)]
    json: bool,
}

impl Compare {
    pub fn execute(self) -> Result<Exit> {
        let rules = Rules { max_regression: self.max_regression, gates: self.gate };
        let costs = Costs { gpus: self.gpus, cost_per_hour: self.cost_per_hour, demand: self.demand };
        let comparison = compare::compare(
            Base::at(self.base),
            &self.runs,
            ChosenSlo::together(&self.slo),
            &costs,
            &rules,
        )?;
        let text = match self.export.map(|format| format.to_lowercase()).as_deref() {
            Some("html") => page::comparison(&comparison, &terminal::comparison(&comparison)),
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
                "the workloads differ, so they cannot be gated",
                "Repeat the base’s with `loadline run --plan BASE/plan.toml`, or leave out --max-regression",
            )),
        }
    }
}
