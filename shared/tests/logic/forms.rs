//! The form of a new run, and its editor of objectives.

use loadline_shared::load::workload::Workload;
use loadline_shared::plan::endpoint::Api;
use loadline_shared::plan::settings::fields;
use loadline_shared::plan::slo::{PRESETS, Slo};
use loadline_shared::plan::{Mode, Plan, PlanFile, Preset};
use loadline_view::form::{self, Form, Rules, Source};
use loadline_view::words;

fn form(fields: &[(&'static str, &str)]) -> Form {
    let mut form = Form::default();
    fields.iter().for_each(|&(name, value)| form.set(name, value));
    form
}

fn command(fields: &[(&'static str, &str)]) -> String {
    form::command(&form(fields).plan().unwrap())
}

fn blamed(form: &Form) -> Vec<&'static str> {
    form.plan().unwrap_err().into_keys().collect()
}

#[test]
fn the_first_form_is_a_whole_sweep_of_the_simulated_server() {
    let plan = Form::default().plan().unwrap();
    assert_eq!(
        form::command(&plan),
        "loadline sweep sim \\\n  --input-tokens 128..384 \\\n  --slo 'ttft=450ms,tpot=40ms'"
    );
}

#[test]
fn the_first_forms_purpose_names_its_objectives() {
    let plan = Form::default().plan().unwrap();
    assert!(words::purpose(&plan).contains("TTFT p99 within 450 ms and TPOT p99 within 40 ms"));
}

#[test]
fn each_unreadable_value_is_an_error_beside_its_field() {
    assert_eq!(
        blamed(&form(&[("input-tokens", "9..1"), ("target", " "), ("header", "nothing")])),
        ["header", "input-tokens", "target"]
    );
}

#[test]
fn a_value_that_the_checks_refuse_is_an_error_beside_its_field() {
    assert_eq!(blamed(&form(&[("steps", "1001")])), ["steps"]);
}

#[test]
fn of_two_fields_that_contradict_each_other_the_later_is_blamed() {
    assert_eq!(blamed(&form(&[("duration", "5s"), ("requests", "9"), ("seed", "3")])), ["requests"]);
}

#[test]
fn a_later_field_that_is_not_the_cause_is_not_blamed() {
    assert_eq!(blamed(&form(&[("extra-body", r#"{"stream": false}"#), ("label", "a=b")])), ["extra-body"]);
}

#[test]
fn a_field_of_another_kind_of_run_is_not_read() {
    let mut rates = form(&[("rate", "5,50"), ("max-rate", "10"), ("steps", "not used")]);
    rates.mode = Mode::Rate;
    assert_eq!(blamed(&rates), ["max-rate"]);
}

#[test]
fn no_value_in_any_field_panics() {
    let huge = "9".repeat(400);
    let values = [
        "0",
        "-1",
        "NaN",
        "inf",
        "1e308",
        "18446744073709551615",
        "1000000000000000",
        "30d",
        "0.0001",
        "\u{0}",
        "é=\n",
        &huge,
    ];
    let mut plans = 0;
    for (field, value) in fields().flat_map(|field| values.map(|value| (field, value))) {
        for mode in Mode::ALL.iter().copied() {
            let mut form = form(&[(field.name, value)]);
            form.mode = mode;
            if let Ok(plan) = form.plan() {
                plans += 1;
                assert!(form::command(&plan).starts_with("loadline "));
                words::estimate(&plan, &Workload::synthetic(&plan).mix, Some(Default::default()));
                assert_eq!(Plan::unchecked(PlanFile::from_toml(&plan.to_toml().unwrap()).unwrap()), plan);
            }
        }
    }
    assert!(plans > 100);
}

#[test]
fn an_opened_plan_is_the_plan_that_starts() {
    let text = "seed = 7\nlabels = { tp = 4 }\n[target]\nurl = 'gpu:8000'\nstream = false\nheaders = { X-A = 'b: c' }\n\
                [load]\nconcurrency = [1, 8]\nrequests = 5\n[[class]]\nname = 'chat'\nslo = 'e2el.p97.5=2s,errors=0%'";
    let opened = Form::open(text).unwrap();
    let plan = opened.plan_with(&opened.rules()).unwrap();
    assert_eq!(plan, PlanFile::from_toml(text).unwrap().resolve().unwrap());
}

#[test]
fn a_plan_that_no_flags_can_give_is_run_from_its_file() {
    let plan = form(&[("class-name", "chat")]).plan().unwrap();
    // No flag names a class.
    assert_eq!(form::command(&plan), "loadline run --plan plan.toml");
}

#[test]
fn a_plan_without_a_target_opens_and_asks_for_one() {
    assert_eq!(blamed(&Form::open("seed = 1").unwrap()), ["target"]);
}

#[test]
fn a_plan_whose_keys_contradict_each_other_does_not_open() {
    for (text, cause) in [
        ("[[class]]\n[[class]]", "two classes are named"),
        ("load = { rate = 1, concurrency = 1 }", "more than one way"),
    ] {
        assert!(Form::open(text).unwrap_err().cause.contains(cause));
    }
}

#[test]
fn a_command_holds_no_secret() {
    let secret = command(&[("target", "host:1?key=PRIVATE"), ("header", "X-Api-Key: PRIVATE\nX-Team: a")]);
    assert!(!secret.contains("PRIVATE") && secret.contains("--header 'X-Team: a'"), "{secret}");
}

#[test]
fn a_command_holds_no_control_character() {
    assert_eq!(command(&[("model", "a\u{1b}[2Jb")]), "loadline run --plan plan.toml");
}

#[test]
fn another_server_gets_its_usual_workload_and_no_model() {
    let mut form = form(&[("model", "sim")]);
    form.aim("gpu:8000".into());
    assert_eq!((form.source(), form.get("model")), (Some(Source::Preset(Preset::Chat)), ""));
}

#[test]
fn another_server_keeps_a_workload_that_was_chosen() {
    let mut form = Form::default();
    form.aim("gpu:8000".into());
    form.set("output-tokens", "7");
    form.aim("sim".into());
    assert_eq!((form.source(), form.get("output-tokens")), (None, "7"));
}

#[test]
fn the_editors_rows_give_back_the_slo() {
    for text in
        ["ttft=450ms", "errors=1%", "errors=1%,tpot.p99.9=12.5ms", "e2el.p50=2m,answer=1500us,errors=0%"]
    {
        let slo: Slo = text.parse().unwrap();
        assert_eq!(Rules::of(Some(&slo)).slo().unwrap().unwrap(), slo);
        assert_eq!(slo.brief().parse::<Slo>().unwrap(), slo);
    }
}

#[test]
fn an_editor_without_rows_has_no_slo() {
    assert_eq!(Rules::default().slo(), Ok(None));
}

#[test]
fn rows_are_added_until_every_offered_objective_has_one() {
    let mut rules = Rules::default();
    (0..40).for_each(|_| rules.add(Api::Chat));
    assert_eq!(rules.slo().unwrap().unwrap().objectives().len(), 16);
}

#[test]
fn a_rows_limit_is_one_time_above_zero() {
    let mut rules = Rules::default();
    rules.add(Api::Chat);
    for (limit, is_valid) in [
        ("1.5s", true),
        (" 40 ", true),
        ("", false),
        ("0", false),
        ("1,200", true),
        ("1,2", false),
        ("1ms,errors=5%", false),
    ] {
        rules.0[0].limit = limit.into();
        assert_eq!(rules.slo().is_ok(), is_valid, "{limit}");
    }
}

#[test]
fn a_preset_stands_for_its_limits() {
    assert_eq!(
        "MLPerf:Llama2-70b-interactive, errors=0%".parse::<Slo>(),
        "ttft=450ms,tpot=40ms,errors=0%".parse()
    );
}

#[test]
fn an_unknown_preset_is_answered_with_the_known_ones() {
    assert!("mlperf:gpt5".parse::<Slo>().unwrap_err().remedy.contains("mlperf:deepseek-r1-server"));
}

#[test]
fn the_editor_recognises_each_preset() {
    assert!(
        PRESETS
            .iter()
            .all(|preset| Rules::of(Some(&preset.name.parse().unwrap())).presets().contains(preset))
    );
}

fn ttft_rules() -> Rules {
    Rules::of(Some(&"ttft=1s".parse().unwrap()))
}

/// A form whose first class has an objective, and whose second class is shown and reads a file that is not yet named.
fn two_classes() -> Form {
    let mut form = Form::default();
    form.show_class(1, &ttft_rules());
    form.set_source(Source::File);
    form
}

fn two_class_plan() -> Plan {
    let mut form = two_classes();
    form.set("data", "rows.csv");
    form.plan_with(&Rules::default()).unwrap()
}

#[test]
fn a_new_class_has_the_objectives_of_the_class_before() {
    assert_eq!(two_classes().rules(), ttft_rules());
}

#[test]
fn a_class_that_reads_a_file_needs_its_path() {
    assert_eq!(blamed(&two_classes()), ["data"]);
}

#[test]
fn each_class_keeps_its_own_fields_and_objectives() {
    let plan = two_class_plan();
    let classes: Vec<_> =
        plan.classes.iter().map(|class| (&*class.name, class.data.is_some(), class.slo.is_some())).collect();
    assert_eq!(classes, [("default", false, true), ("class-2", true, false)]);
}

#[test]
fn a_plan_of_two_classes_opens_as_the_same_run() {
    let plan = two_class_plan();
    assert!(Form::open(&plan.to_toml().unwrap()).unwrap().plan().unwrap().is_same_run(&plan));
}

#[test]
fn a_class_that_is_shown_again_has_its_objectives() {
    assert_eq!(two_classes().show_class(0, &Rules::default()), ttft_rules());
}

#[test]
fn an_error_in_a_hidden_class_names_that_class() {
    let mut form = two_classes();
    form.set("data", "rows.csv");
    form.set("turns", "many");
    form.show_class(0, &Rules::default());
    assert!(form.plan().unwrap_err()["class-name"].cause.starts_with("class class-2: "));
}

#[test]
fn a_trace_takes_the_place_of_the_lengths() {
    let mut form = form(&[("trace", "day.csv"), ("speed", "2,4")]);
    form.mode = Mode::Trace;
    let command = form::command(&form.plan().unwrap());
    assert!(
        command.contains("--trace day.csv") && command.contains("2,4") && !command.contains("-tokens"),
        "{command}"
    );
}

#[test]
fn a_field_without_effect_is_an_error_beside_it() {
    assert_eq!(blamed(&form(&[("shortfall", "10%"), ("seed", "3")])), ["shortfall"]);
}

#[test]
fn a_sweep_needs_no_other_limit_once_its_tokens_are_none() {
    let plan = form(&[("max-total-tokens", "None")]).plan().unwrap();
    assert!(!plan.is_unbounded() && plan.limits.max_total_tokens.is_none());
    assert!(form::command(&plan).contains("--max-total-tokens none"));
}

#[test]
fn the_first_workload_and_objectives_follow_the_api() {
    for &api in Api::ALL {
        let (mut form, mut rules) = (form(&[("api", &api.to_string())]), Form::default().rules());
        rules.follow_api(Api::Chat, api);
        (0..2).for_each(|_| rules.add(api));
        assert!(form.plan_with(&rules).is_ok(), "{api}");
        let chosen = rules.clone();
        rules.follow_api(api, Api::Speech);
        form.set("api", "");
        assert!(rules == chosen && form.source() == Form::default().source(), "{api}");
    }
}

#[test]
fn a_reply_length_is_hidden_and_left_out_with_the_embeddings_api() {
    assert!(
        !command(&[("output-tokens", "7"), ("api", "embeddings"), ("slo", "")]).contains("output-tokens")
    );
}
