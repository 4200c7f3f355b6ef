//! The plan that a result page offers for repeating its run.

use loadline_shared::base::text::Invalid;
use loadline_shared::plan::Plan;
use loadline_shared::plan::budget::Ceilings;

use crate::words::sentence;

/// A plan that loadline would accept, made from a run's plan with the edits of its page.
#[derive(Debug, Clone, PartialEq)]
pub struct Reproduction {
    /// The plan, or why there is none.
    pub plan: Result<Plan, Invalid>,
    /// What the user must know before running the plan.
    pub notes: Vec<String>,
}

impl Reproduction {
    /// Takes out of `plan` what its edited objectives leave no room or no use for.
    pub fn new(plan: &Plan) -> Self {
        let (mut file, mut notes) = (plan.to_file(), Vec::new());
        let has_several_classes = file.classes.len() > 1;
        for class in &mut file.classes {
            if let Err(invalid) = class.budget.ceilings().check(class.slo.as_ref()) {
                let invalid = if has_several_classes { invalid.in_class(&class.name) } else { invalid };
                notes.push(format!(
                    "The latency budget’s ceilings are left out. {}",
                    sentence(&invalid.cause)
                ));
                class.budget.set_ceilings(Ceilings::default());
            }
        }
        // A plan file may keep `by` where it has no effect, but the flag is refused.
        if file.drop_unused().iter().any(|unused| unused.flag == "by") {
            file.load.by = None;
        }
        // So is `--insecure` where no server has HTTPS.
        file.target.insecure &= has_https_url(plan);
        let files: Vec<&str> = file.files_mut().map(|name| name.as_str()).collect();
        if !files.is_empty() {
            notes.push(format!("Run it in the folder that has {}, or add the path.", files.join(" and ")));
        }
        let mut as_run = file.clone();
        as_run.remove_inferred();
        let plan = as_run.resolve().map(|_| Plan::unchecked(file));
        Self { plan: plan.map_err(|invalid| invalid.at("this run cannot be repeated as it is")), notes }
    }
}

/// Whether the plan reaches its target, an engine or a source of metrics over HTTPS.
pub fn has_https_url(plan: &Plan) -> bool {
    let engines = plan.engines().iter().map(|engine| engine.target.to_string());
    let metrics = plan.target.metrics_urls().iter().map(ToString::to_string);
    let mut urls = plan
        .target
        .url
        .iter()
        .chain(&plan.target.other_replicas)
        .map(ToString::to_string)
        .chain(engines)
        .chain(metrics);
    urls.any(|url| url.to_lowercase().starts_with("https:"))
}

#[cfg(test)]
mod tests {
    use loadline_shared::plan::{ChosenSlo, PlanFile};

    use super::*;
    use crate::form;

    fn offered(toml: &str, slo: &str) -> Reproduction {
        let plan = PlanFile::from_toml(&format!("target.url = 'sim'\n{toml}")).unwrap().resolve().unwrap();
        Reproduction::new(&slo.parse::<ChosenSlo>().unwrap().applied_to(&plan))
    }

    #[test]
    fn ceilings_are_offered_only_while_they_fit_the_ttft_objective() {
        let toml = "load.rate = 5\n[[class]]\nslo = 'ttft=1s'\nbudget = 'auth=100ms'";
        for (slo, fits) in [("ttft=200ms", true), ("ttft=50ms", false), ("tpot=1s", false), ("none", false)] {
            let Reproduction { plan, notes } = offered(toml, slo);
            assert_eq!((!plan.unwrap().budgets().is_empty(), notes.is_empty()), (fits, fits), "{slo}");
        }
    }

    #[test]
    fn insecure_is_not_offered_without_https() {
        assert!(!offered("target.insecure = true\nload.rate = 5", "none").plan.unwrap().target.insecure);
    }

    #[test]
    fn flags_that_need_an_objective_go_with_the_last_objective() {
        let toml = "load = { kind = 'sweep', steps = 0, duration = '5s', by = 'concurrency' }\n[[class]]\nslo = 'ttft=1s'";
        let has_flags = |slo: &str| {
            let command = form::command(&offered(toml, slo).plan.unwrap());
            ["--steps", "--duration", "--by"].map(|flag| command.contains(flag))
        };
        assert_eq!([has_flags("ttft=2s"), has_flags("none")], [[true; 3], [true, false, false]]);
    }
}
