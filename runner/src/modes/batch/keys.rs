//! Keeps a provider's API key from being sent to the other servers of a batch.

use loadline_shared::base::text::{Invalid, excerpt};
use loadline_shared::load::billing::provider_and_other;
use loadline_shared::plan::endpoint::{Address, Endpoint};
use loadline_shared::plan::{EngineTarget, Plan};

use crate::session::grants::ByEngine;

const MAX_NAME_CHARS: usize = 60;

/// Refuses a batch in which the key for all engines would go both to a known provider and to another server. Only one
/// of the two can have issued the key.
pub fn check_sharing(plan: &Plan, keys: &ByEngine<String>) -> Result<(), Invalid> {
    let Some(shared) = &keys.all else { return Ok(()) };
    let sharing = plan.engines().iter().filter(|engine| keys.of(&engine.name) == Some(shared));
    let (names, endpoints): (Vec<&str>, Vec<&Endpoint>) = sharing
        .filter_map(|engine| match &engine.target {
            EngineTarget::Server(Address::Server(endpoint)) => Some((&*engine.name, endpoint)),
            _ => None,
        })
        .unzip();
    match provider_and_other(&endpoints) {
        None => Ok(()),
        Some((provider, other)) => Err(Invalid::new(
            format!(
                "one API key would go both to {provider} and to the engine {}",
                excerpt(names[other], MAX_NAME_CHARS)
            ),
            "Give each engine that needs a key its own, with --api-key-env NAME=VARIABLE",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(first: &str, second: &str) -> Plan {
        let engines =
            format!("engine = [{{name = 'a', target = '{first}'}}, {{name = 'b', target = '{second}'}}]");
        Plan::unchecked(loadline_shared::plan::PlanFile::from_toml(&engines).unwrap())
    }

    const PROVIDER: &str = "https://api.openai.com";

    #[test]
    fn a_key_for_all_may_not_go_to_a_provider_and_to_another_server() {
        let keys = ByEngine::for_all(Some("key".into()));
        for (first, second, is_allowed) in [
            (PROVIDER, "https://api.anthropic.com", false),
            ("gpu-1:8000", PROVIDER, false),
            (PROVIDER, PROVIDER, true),
            ("gpu-1:8000", "gpu-2:8000", true),
        ] {
            assert_eq!(
                check_sharing(&plan(first, second), &keys).is_ok(),
                is_allowed,
                "{first} and {second}"
            );
        }
    }

    #[test]
    fn a_provider_with_its_own_key_may_be_compared_with_any_server() {
        let plan = plan(PROVIDER, "gpu-1:8000");
        let keys = ByEngine::read(&["a=own".into(), "shared".into()], &plan, |key| Ok(key.into())).unwrap();
        assert_eq!(check_sharing(&plan, &keys), Ok(()));
    }
}
