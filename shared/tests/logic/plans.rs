//! Plan files: reading and saving them, their defaults, and the keys that have no effect.

use loadline_shared::plan::{Effort, Plan, PlanFile, RunKind};

const FULL: &str = r#"
format = 1
seed = 7
salt = "nightly"
labels = { tp = 4, precision = "fp8" }

[target]
url = "gpu-07:8000/v1/completions?key=hunter2&api-version=1"
model = "example/chat-32b"
headers = { x-session-id = "{conversation}", Authorization = "Bearer hunter3" }
timeout = "10m"

[load]
rate = [5, 10.5, inf]
arrival = "gamma:0.5"
requests = 100

[limits]
max_time = "30m"
max_total_tokens = 50_000_000

[[class]]
name = "chat"
weight = 4
input_tokens = "128..896"
output_tokens = 64
slo = "ttft=1200ms,tpot=40ms"
extra_body = { priority = 10 }
"#;

fn read(text: &str) -> Result<Plan, String> {
    PlanFile::from_toml(text).and_then(PlanFile::resolve).map_err(|error| error.to_string())
}

fn effort(plan: &Plan) -> Effort {
    let RunKind::Sweep(sweep) = &plan.kind else { panic!("the plan is not a sweep") };
    sweep.effort
}

#[test]
fn each_kind_of_run_keeps_its_keys_in_the_saved_plan() {
    for keys in [
        "target.url = 'h:1'\n[load]\nkind = 'sweep'\nsteps = 3\nby = 'rate'\npeak = 'ramp'\neffort = 'quick'\n\
         doubling = '3s'\nshortfall = '10%'\ntrace = 'a'\narrival = 'constant'\nduration = '2s'\nwarmup = '1s'",
        "target.url = 'h:1'\nload = { rate = [1, 2], arrival = 'gamma:2', requests = 5, warmup = '1s' }",
        "target.url = 'h:1'\nload = { concurrency = [1, 2], duration = '5s', warmup = '1s' }",
        "target.url = 'h:1'\nload = { pattern = '1:1s,5:1s', arrival = 'constant', warmup = '1s' }",
        "target.url = 'h:1'\nload = { trace = 'a', speed = [1, 2], requests = 5 }",
        "engine = [{name = 'a', target = 'h:1'}]\nload = { batch_size = [2, 3], repeats = 2 }",
    ] {
        let typed = PlanFile::from_toml(keys).unwrap();
        let saved = typed.clone().resolve().unwrap().to_file();
        assert_eq!((saved.load, saved.engines), (typed.load, typed.engines), "{keys}");
    }
}

#[test]
fn the_plan_of_an_import_opens_without_passing_the_checks() {
    for keys in ["", "load = { concurrency = 4, arrival = 'gamma:2' }"] {
        let file = PlanFile::from_toml(keys).unwrap();
        assert!(file.clone().resolve().is_err());
        assert_eq!(Plan::unchecked(file.clone()).to_file(), file);
    }
}

#[test]
fn a_chosen_default_makes_the_same_run_but_is_not_recorded_as_inferred() {
    let inferred = read("target.url = 'sim'\nload.kind = 'sweep'").unwrap();
    let chosen = read("target.url = 'sim'\nload = { kind = 'sweep', effort = 'quick' }").unwrap();
    assert!(chosen.is_same_run(&inferred));
    assert_eq!((inferred.inferred.effort, chosen.inferred.effort), (Some(Effort::Quick), None));
}

#[test]
fn a_saved_plan_reads_back_the_same() {
    for text in [FULL, "target.url = 'sim'\nload.kind = 'sweep'\n[[class]]\nextra_body = '{\"stop\": null}'"]
    {
        let plan = read(text).unwrap();
        assert_eq!(read(&plan.to_toml().unwrap()), Ok(plan));
    }
}

#[test]
fn any_number_may_be_quoted() {
    let text = "format = '1'\nseed = '7'\ntarget.url = \"sim\"\nload = { kind = \"sweep\", steps = '3' }\n\
                limits = { max_errors = '0', max_rate = '2.5' }\n[[class]]\nweight = '2'";
    assert_eq!(read(text).unwrap(), read(&text.replace('\'', "")).unwrap());
}

#[test]
fn credentials_are_taken_out_of_a_plan_that_is_to_be_saved() {
    let (plan, secrets) = read(FULL).unwrap().without_secrets();
    let saved = plan.to_toml().unwrap();
    assert!(!saved.contains("hunter") && saved.contains("api-version=1") && saved.contains("x-session-id"));
    assert_eq!(
        secrets.into_iter().map(|secret| secret.value).collect::<Vec<_>>(),
        ["Bearer hunter3", "hunter2"]
    );
}

#[test]
fn the_simulated_server_gets_a_quick_sweep_with_short_replies() {
    let defaults = |url: &str| {
        let plan = read(&format!("target.url = '{url}'\nload.kind = 'Sweep'")).unwrap();
        (effort(&plan), plan.classes[0].output_length().mean())
    };
    assert_eq!(defaults("sim"), (Effort::Quick, 16.0));
    assert_eq!(defaults("h:1"), (Effort::Normal, 128.0));
}

#[test]
fn each_mistake_in_a_plan_is_named() {
    let nested = format!("labels = {}", "[".repeat(10_000));
    for (keys, says) in [
        ("load.rate = 1\nload.rat = 2", "line 3: unknown field `rat`"),
        ("load.rate = -1", "not a rate"),
        ("load.rate = []", "no load"),
        ("load.rate = inf", "--requests"),
        ("load.rate = 1\nload.kind = 'sweep'", "more than one way"),
        ("load.rate = 1\nload.duration = 30", "unit"),
        ("load.rate = 1\nload.duration = '0s'", "duration is zero"),
        ("load.rate = 1\nload.duration = '1s'\nload.requests = 1", "Keep --duration or --requests"),
        ("load.rate = 9\nlimits.max_rate = 3", "above the rate limit"),
        ("load.concurrency = 2_000_000", "at most 1000000"),
        ("load.rate = 1\n[[class]]\n[[class]]", "two classes are named default"),
        ("load.rate = 1\n[[class]]\nturns = 1001", "at most 1000"),
        ("load.rate = 1\n[[class]]\nworkload = 'coding-agent'\ncontext_window = 8000", "prefix alone fills"),
        ("load.rate = 1\n[[class]]\nthink = '5s..1s'", "not a time to wait"),
        ("load.rate = 1\n[[class]]\nname = 'a:b'", "a name for a class"),
        ("load.rate = 1\n[[class]]\n[[class]]\nname = 'b'\nweight = 0", "class b: its weight"),
        ("load.rate = 1\n[[class]]\ndata = 'a'\ninput_tokens = 9", "cannot be used with a dataset"),
        ("load.rate = 1\ntarget.api = 'completions'\n[[class]]\nimages = 1", "takes no images"),
        ("load.trace = 'a'\n[[class]]\nturns = 2", "cannot be used with a trace"),
        ("load.rate = 1\n[[class]]\nextra_body.stream = false", "--no-stream"),
        ("format = 2\nnovelty = true", "format 2"),
        (&nested, "line 2"),
    ] {
        let message = read(&format!("target.url = 'h:1'\n{keys}")).unwrap_err();
        assert!(message.contains(says), "{message}");
    }
}

#[test]
fn a_plan_without_a_target_is_refused() {
    assert!(read("load.rate = 1").unwrap_err().contains("no server"));
}

/// The keys of a plan that have no effect, after checking that the plan resolves without them.
fn unused_keys(text: &str) -> Vec<&'static str> {
    let mut plan = PlanFile::from_toml(text).unwrap();
    let keys = plan.drop_unused().iter().filter_map(|unused| unused.key).collect();
    plan.resolve().unwrap();
    keys
}

#[test]
fn a_key_without_effect_is_named_and_dropped() {
    for (keys, unused) in [
        ("load = { rate = 1, speed = 2, steps = 3 }", vec!["load.steps", "load.speed"]),
        ("load = { concurrency = 1, arrival = 'constant' }", vec!["load.arrival"]),
        ("load = { kind = 'sweep', peak = 'fixed', doubling = '9s' }", vec!["load.doubling"]),
        ("load.rate = 1\ncost.gpus = 2\ntarget.backoff = '1s'", vec!["cost.gpus", "target.backoff"]),
        ("load.rate = 1\n[[class]]\nprefixes = 2\nthink = '1s'", vec!["class.think", "class.prefixes"]),
        ("load.concurrency = 1\n[[class]]\nworkload = 'agent'\nprefixes = 2\nthink = '1s'", vec![]),
    ] {
        assert_eq!(unused_keys(&format!("target.url = 'h:1'\n{keys}")), unused, "{keys}");
    }
}

#[test]
fn a_batch_drops_the_keys_of_a_timed_run() {
    let text = "engine = [{name = 'a', target = 'h:1'}]\nload.duration = '5s'\n[[class]]\nslo = 'ttft=1s'\nturns = 2";
    assert_eq!(unused_keys(text), ["load.duration", "class.slo", "class.turns"]);
}

/// A plan as it is saved, edited and read again for a repeat.
fn repeated(plan: &Plan, edit: impl Fn(String) -> String) -> Plan {
    let mut again = PlanFile::from_toml(&edit(plan.to_toml().unwrap())).unwrap();
    again.remove_inferred();
    again.resolve().unwrap()
}

#[test]
fn the_simulated_servers_defaults_do_not_follow_a_saved_plan_to_a_real_server() {
    let plan = read("target.url = 'sim'\nload.kind = 'sweep'").unwrap();
    let real = repeated(&plan, |text| text.replace("url = \"sim\"", "url = 'h:1'"));
    assert_eq!((effort(&real), real.classes[0].output_length().mean()), (Effort::Normal, 128.0));
}

#[test]
fn a_saved_plan_that_is_repeated_infers_the_same_defaults() {
    let plan = read("target.url = 'sim'\nload.kind = 'sweep'").unwrap();
    assert_eq!(repeated(&plan, |text| text), plan);
}

#[test]
fn an_inferred_value_that_is_edited_becomes_a_choice() {
    let plan = read("target.url = 'h:1'\nload.rate = 1").unwrap();
    let edited = repeated(&plan, |text| text.replacen("output_tokens = \"128\"", "output_tokens = 7", 1));
    assert_eq!(edited.classes[0].output_length().mean(), 7.0);
}

/// A plan after its server has listed a model and refused `ignore_eos`.
fn probed() -> Plan {
    let asked = read("target.url = 'h:1'\nload.rate = 1").unwrap();
    let mut plan = asked.clone();
    (plan.target.model, plan.target.ignore_eos) = (Some("listed".into()), false);
    plan.record_learnt(&asked);
    plan
}

#[test]
fn what_was_learnt_from_a_server_is_kept_for_that_server() {
    assert_eq!(repeated(&probed(), |text| text), probed());
}

#[test]
fn what_was_learnt_from_a_server_is_dropped_for_another_server() {
    let other = repeated(&probed(), |text| text.replacen("h:1", "h:2", 1));
    assert_eq!((other.target.model, other.target.ignore_eos), (None, true));
}
