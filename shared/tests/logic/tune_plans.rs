//! From a `[tune]` table to the plan and the command of each candidate.

use loadline_shared::base::text::Invalid;
use loadline_shared::plan::tune::TunePlan;
use loadline_shared::plan::{PlanFile, Tuning};
use proptest::prelude::*;

fn tuning(serve: &str, vary: &[&str], keys: &str) -> Result<Tuning, Invalid> {
    let mut file = PlanFile::from_toml(keys)?;
    file.tune.serve = Some(serve.into());
    file.tune.set_candidates(&vary.iter().map(|&text| text.into()).collect::<Vec<String>>(), &[])?;
    Tuning::new(file, Vec::new())
}

fn words(serve: &str, vary: &str) -> Vec<Vec<String>> {
    let tuning = tuning(serve, &[vary], "").unwrap();
    (0..tuning.candidates.len()).map(|index| tuning.serve(index, 7).unwrap().words()).collect()
}

#[test]
fn listed_candidates_are_combined_with_the_grid_in_the_order_given() {
    let keys = "tune.candidates = [{ tp = 2, b = true }, { tp = 1, b = 0.5 }]";
    let tuning = tuning("s {port} {tp} {b} {a}", &["a = x, y"], keys).unwrap();
    let names: Vec<String> = tuning.candidates.iter().map(ToString::to_string).collect();
    assert_eq!(names, ["tp=2, b=true, a=x", "tp=2, b=true, a=y", "tp=1, b=0.5, a=x", "tp=1, b=0.5, a=y"]);
}

#[test]
fn an_empty_value_leaves_its_argument_out() {
    assert_eq!(words("s {port} '' {x}", "x=,--eager"), [vec!["s", "7", ""], vec!["s", "7", "", "--eager"]]);
}

#[test]
fn a_value_can_go_into_the_environment_and_can_hold_a_comma() {
    let command = tuning("DEVICES={x} s {port} A=1", &[r"x=0\,1"], "").unwrap().serve(0, 7).unwrap();
    assert_eq!((command.environment, command.program), (vec![("DEVICES".into(), "0,1".into())], "s".into()));
}

#[test]
fn json_and_shell_variables_are_no_placeholders() {
    assert_eq!(
        words(r#"s {port} '{"n": {x}}' ${HOME} {{.Id}}"#, "x=3")[0][2..],
        [r#"{"n": 3}"#, "${HOME}", "{{.Id}}"]
    );
}

#[test]
fn a_value_can_go_into_a_flag_and_labels_the_run() {
    let keys = "tune.flags = { gpus = '{tp}', header = \"X-A: {tp}\\nX-B: {request}\" }";
    let plan = tuning("s {port}", &["tp=1,4"], keys).unwrap().plan(1, 7).unwrap();
    assert_eq!(plan.cost.gpus.unwrap().get(), 4);
    assert_eq!(
        [&plan.target.headers["X-A"].0, &plan.target.headers["X-B"].0, &plan.labels["tp"].0],
        ["4", "{request}", "4"]
    );
    assert_eq!(plan.target.endpoint().unwrap().authority(), "127.0.0.1:7");
}

#[test]
fn a_faulty_tune_is_refused_with_its_cause() {
    let many = format!("x={}", (0..300).map(|n| n.to_string()).collect::<Vec<_>>().join(","));
    let cases = [
        ("s {port} {sqes}", "seqs=1", "", "{sqes} has no values"),
        ("s {port}", "x=1", "", "x has no effect"),
        ("s {x}", "x=1", "", "where the server will answer"),
        ("s {port} {x} > log", "x=1", "", "no shell"),
        ("s {port} '{x}", "x=1", "", "never closed"),
        ("s --port\u{a0}{port} {x}", "x=1", "", "no-break space"),
        ("A={x}{port}", "x=1", "", "no program"),
        ("s {port} {x}", "x=1,1", "", "same settings"),
        ("s {port} {x}", "x", "", "with its values"),
        ("s {port} {x}", "x= ", "", "with its values"),
        ("s {port}", "port=1", "", "allowed name"),
        ("s {port} {x}", &many, "", "more than 256"),
        ("s {port}", "x=1,oops", "tune.flags.gpus = '{x}'", "x=oops"),
        ("s {port} {x}", "x=1", "target.other_replicas = ['b:2']", "one server for each candidate"),
        ("s {port}", "x=1", "tune.flags.slo = 'ttft={x}s'", "can differ"),
        (
            "s {port} {x} {y}",
            "x=1",
            "tune.candidates = [{ y = 1 }, { z = 1 }]",
            "same settings as candidate 1",
        ),
    ];
    for (serve, vary, keys, cause) in cases {
        let refusal = tuning(serve, &[vary], keys).unwrap_err();
        assert!(refusal.cause.contains(cause), "{serve}: {refusal}");
    }
}

#[test]
fn no_other_command_takes_a_tune() {
    let file = PlanFile::from_toml("target.url = 'sim'\nload.rate = 1\ntune.serve = 's'").unwrap();
    assert!(file.resolve().unwrap_err().remedy.contains("loadline tune"));
}

#[test]
fn keys_stay_out_of_the_saved_plan_and_the_shown_command() {
    let serve = "HF_TOKEN=first-long-value s {port} --api-key pw2 --admin-key={key} --proxy http://me:pw3@host \
        'x --hf-token fifth-long-value' hf_aB3dE5gH7jK9mN1p --max-num-batched-tokens 2048 --tokenizer some/long-name";
    let keys = "target.headers.Authorization = 'Bearer sixth-long-value'";
    let tuning = tuning(serve, &["key=pw4"], keys).unwrap();
    let (saved, shown) = (tuning.without_secrets().to_toml().unwrap(), tuning.shown_command(0).unwrap());
    let all = format!("{saved}{shown}{}{:?}", tuning.shown_settings(0), tuning.plan(0, 7).unwrap().labels);
    for secret in ["long-value", "pw2", "pw3", "pw4", "hf_aB3"] {
        assert!(!all.contains(secret), "{secret} is in {all}");
    }
    assert!(shown.ends_with("--max-num-batched-tokens 2048 --tokenizer some/long-name"), "{shown}");
}

#[test]
fn a_saved_plan_gives_the_same_tune() {
    let first = tuning("A='a b' s --port={port} '{x} y'", &["x=2,1"], "tune.flags.gpus = '{x}'").unwrap();
    let saved = first.without_secrets().to_toml().unwrap();
    let second = Tuning::new(PlanFile::from_toml(&saved).unwrap(), Vec::new()).unwrap();
    assert_eq!((second.serve(1, 7), second.plan(1, 7)), (first.serve(1, 7), first.plan(1, 7)));
}

proptest! {
    #[test]
    fn a_value_stays_one_word(value in "[ -~]{1,20}") {
        let candidates = vec![loadline_shared::plan::tune::Settings::default().with("x", &value)];
        let tune = TunePlan { serve: Some("s {port} {x} end".into()), candidates, ..TunePlan::default() };
        let tuning = Tuning::new(PlanFile { tune, ..PlanFile::default() }, Vec::new()).unwrap();
        prop_assert_eq!(tuning.serve(0, 7).unwrap().arguments, ["7", &value, "end"]);
    }
}
