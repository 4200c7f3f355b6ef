use clap::Args;
use loadline_shared::base::text::Invalid;
use loadline_shared::plan::Plan;
use loadline_shared::plan::budget::ChosenCeilings;
use loadline_shared::plan::slo::ChosenSlo;

#[derive(Debug, Args)]
pub struct Objectives {
    /// Latency objectives, such as ttft=450ms,tpot=40ms,e2el.p95=10s, at p99 unless named; or a preset,
    /// such as mlperf:llama2-70b-interactive. After CLASS: they are that class's alone; may be repeated
    #[arg(long, value_name = "OBJECTIVES", help_heading = "Objectives")]
    slo: Vec<ChosenSlo>,
    /// Ceilings within the TTFT objective, such as auth=100ms,route=100ms,queue=200ms; execution gets the
    /// rest. After CLASS: they are that class's alone; may be repeated
    #[arg(long, value_name = "CEILINGS", help_heading = "Objectives")]
    budget: Vec<ChosenCeilings>,
    /// Who answers for a stage, and what to do if it runs out: 'queue=Serving|Shed load with 429'; may be repeated
    #[arg(long, value_name = "STAGE=OWNER|ACTION", help_heading = "Objectives")]
    budget_note: Vec<String>,
}

impl Objectives {
    pub fn slo(&self) -> Option<ChosenSlo> {
        ChosenSlo::together(&self.slo)
    }

    /// `plan`, with these in place of its own.
    pub fn over(&self, plan: &Plan) -> Result<Plan, Invalid> {
        let (slo, ceilings) = (self.slo().unwrap_or_default(), ChosenCeilings::together(&self.budget));
        slo.check(plan)?;
        let mut plan = slo.applied_to(plan);
        if let Some(ceilings) = ceilings {
            ceilings.check(&plan)?;
            plan = ceilings.applied_to(&plan);
            plan.check_budgets()?;
        }
        for class in &mut plan.classes {
            self.budget_note.iter().try_for_each(|note| class.budget.add_note(note))?;
        }
        Ok(plan)
    }
}
