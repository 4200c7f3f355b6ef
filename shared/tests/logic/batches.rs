//! Batches in virtual time, and the plans that ask for them.

use loadline_shared::base::text::Invalid;
use loadline_shared::log::batch::{EngineState, Timed};
use loadline_shared::log::record::{ErrorKind, Record};
use loadline_shared::plan::settings::setting;
use loadline_shared::plan::{Engine, EngineTarget, Library, OptionValues, Plan, PlanFile};
use loadline_shared::report::Conclusion;
use loadline_shared::report::snapshot::Snapshot;
use loadline_sim::rig::{Run, Server, assert_near, batch, ms, play, slots};
use loadline_view::form::{self, Form};
use loadline_view::{chart, sheet, words};
use proptest::prelude::*;
use serde_json::json;

use crate::Worded;

const TWO: &str = "engine = [{name = 'a', target = 'a:1'}, {name = 'b', target = 'b:1'}]";

fn resolved(keys: &str, class: &str) -> Result<Plan, Invalid> {
    PlanFile::from_toml(&format!("{keys}\n[[class]]\n{class}").replace(';', "\n"))?.resolve()
}

fn two(keys: &str, class: &str) -> Plan {
    resolved(&format!("{TWO}; {keys}"), class).unwrap()
}

fn engine_of(run: &Run) -> impl Fn(&Record) -> usize + use<> {
    let rounds: Vec<_> = run.summary.steps.iter().map(|step| step.round.unwrap()).collect();
    move |record| rounds[record.step as usize].engine
}

#[test]
fn tps_is_all_output_over_the_time_to_the_last_token() {
    let run = play(&two("", "output_tokens = 64"), batch(64, 10.0, 1.0, 0.0));
    assert_eq!(run.report.batch.len(), 6);
    for row in &run.report.batch {
        let size = row.batch_size as f64;
        assert_near(row.tps.unwrap(), 1000.0 * size / (10.0 + size), 0.02);
        assert_eq!((row.tokens, row.repeats), (Some(64.0 * size), 3));
        assert_near(row.tokens.unwrap() / row.seconds.unwrap(), row.tps.unwrap(), 1e-9);
        assert_near(row.ratio.unwrap(), 1.0, 1e-6);
    }
}

#[test]
fn two_equal_engines_have_no_winner() {
    let run = play(&two("", "output_tokens = 64"), batch(64, 10.0, 1.0, 0.0));
    assert_eq!(run.report.conclusion(), Conclusion::Done);
    assert!(run.answer().contains("too close to tell apart"), "{}", run.answer());
}

#[test]
fn prefill_runs_to_the_last_first_token_and_decode_from_the_earliest() {
    // Two at a time: first tokens at 100 and 300 ms, and last ones at 200 and 400 ms.
    let plan = two("load.batch_size = 4", "output_tokens = 11");
    let run = play(&plan, slots(2, 100.0, 10.0));
    assert_eq!(run.report.batch[0].prefill_tps, None, "the server did not count the prompts");
    let row = &run.edited(&plan, |record| record.input_tokens = Some(30)).report.batch[0];
    assert_near(row.tps.unwrap(), 44.0 / 0.4, 1e-6);
    assert_near(row.prefill_tps.unwrap(), 120.0 / 0.3, 1e-6);
    assert_near(row.decode_tps.unwrap(), 40.0 / 0.3, 1e-6);
}

#[test]
fn whole_replies_and_single_tokens_have_no_decode_rate() {
    let whole = play(&two("", ""), Server { streams: false, ..slots(16, 50.0, 10.0).into() });
    let single = play(&two("", "output_tokens = 1"), slots(16, 50.0, 10.0));
    assert!(whole.report.batch.iter().chain(&single.report.batch).all(|row| row.decode_tps.is_none()));
    assert_near(single.report.batch[0].tps.unwrap(), 20.0, 1e-6);
}

#[test]
fn tokens_without_text_at_the_end_of_a_reply_count_in_its_time() {
    let plan = two("load.batch_size = 1", "output_tokens = 11");
    let run = play(&plan, slots(1, 100.0, 10.0)).edited(&plan, |record| record.gaps.truncate(2));
    assert_near(run.report.batch[0].seconds.unwrap(), 0.2, 1e-6);
}

#[test]
fn the_warm_up_takes_the_cold_start_and_is_not_measured() {
    let mut cold = slots(4, 50.0, 10.0);
    cold.quirks.cold = ms(5000.0);
    let run = play(&two("load.batch_size = 2; load.repeats = 2", "output_tokens = 6"), cold);
    assert_eq!(
        run.records.iter().map(|record| u8::from(record.measured)).collect::<Vec<_>>(),
        [0, 0, 1, 1, 1, 1].repeat(2)
    );
    assert_near(run.report.batch[0].tps.unwrap(), 120.0, 1e-6);
}

#[test]
fn every_engine_and_every_repeat_gets_the_same_lengths_and_each_class_its_own() {
    let classes = "name = 'x'; input_tokens = '10..900'; output_tokens = '2..40'; [[class]]; name = 'y'; input_tokens = 7";
    let run = play(&two("load.batch_size = 5", classes), slots(8, 5.0, 1.0));
    let lengths = |step: usize| {
        let records = run.records.iter().filter(|record| record.step as usize == step);
        let mut records: Vec<_> = records
            .map(|record| (record.class.as_str(), record.planned_input_tokens, record.max_tokens))
            .collect();
        records.sort_unstable();
        records
    };
    assert!(
        [1, 2, 3, 8, 11].iter().all(|&step| lengths(step) == lengths(0)) && lengths(0)[0] != lengths(0)[4]
    );
    assert_eq!(lengths(4), [("y", 7, 128); 5]);
}

#[test]
fn each_class_has_its_own_table_and_chart() {
    let classes = "name = 'x'; input_tokens = '10..900'; output_tokens = '2..40'; [[class]]; name = 'y'; input_tokens = 7";
    let run = play(&two("load.batch_size = 5", classes), slots(8, 5.0, 1.0));
    assert_eq!((sheet::batch(&run.report).len(), chart::bars(&run.report).len()), (2, 2));
}

#[test]
fn a_slower_engine_has_its_ratio_and_shorter_replies_a_warning() {
    let plan = two("load.batch_size = 2", "output_tokens = 20");
    let run = play(&plan, slots(4, 10.0, 10.0));
    let engine = engine_of(&run);
    let run = run.edited(&plan, |record| record.output_tokens = Some([20, 10][engine(record)]));
    assert_near(run.report.batch[1].ratio.unwrap(), 0.5, 1e-6);
    assert!(
        run.warns("unequal_work") && run.answer().contains("a gives 200 tokens/s, 2 times as many as b"),
        "{}",
        run.answer()
    );
}

#[test]
fn an_engine_that_fails_is_sent_no_larger_batch_and_the_others_have_their_turn() {
    let server = Server {
        breaks: Some((ms(0.0), ErrorKind::Connect)),
        recovers_at: ms(50.0),
        ..slots(16, 50.0, 10.0).into()
    };
    let run = play(&two("", "output_tokens = 4"), server);
    let of = |name: &'static str| run.report.batch.iter().filter(move |row| row.engine == name);
    assert!(of("a").all(|row| row.tps.is_none()) && of("a").map(|row| row.requests).sum::<u64>() == 1);
    assert!(of("b").all(|row| row.tps.is_some() && row.ratio.is_none()));
    assert_eq!(run.report.conclusion(), Conclusion::CouldNotMeasure);
}

#[test]
fn a_batch_that_a_limit_cuts_short_gives_no_figure() {
    let run = play(
        &two("load.batch_size = 4; limits.max_requests = 10", "output_tokens = 4"),
        slots(4, 50.0, 10.0),
    );
    assert_eq!(
        (run.report.batch[0].repeats, run.report.batch[0].spread, run.report.batch[1].tps),
        (1, None, None)
    );
    assert!(run.warns("limit_reached") && run.records.len() == 10);
    assert!(
        run.answer().contains("no figure for b at a batch of 4")
            && run.report.conclusion() == Conclusion::CouldNotMeasure
    );
}

/// The record of a reply of three tokens, of which an engine timed those at `times`.
fn reply(times: &[f64]) -> Record {
    Timed { input_tokens: 5, output_tokens: 3, cached_tokens: None, times: times.into() }
        .complete(ms(1000.0), Record::default())
}

#[test]
fn an_engine_that_times_only_its_first_and_last_token_has_no_gaps() {
    let (each, ends) = (reply(&[0.125, 0.25, 0.625]), reply(&[0.125, 0.625]));
    assert_eq!((each.ttft, each.tpot, each.e2el), (Some(ms(125.0)), Some(ms(250.0)), Some(ms(625.0))));
    assert_eq!((ends.ttft, ends.tpot, ends.e2el, ends.stall()), (each.ttft, each.tpot, each.e2el, None));
    assert_eq!([1100.0, 1400.0, 1625.0].map(|until| ends.tokens_within(ms(0.0), ms(until))), [0.0, 2.0, 3.0]);
}

#[test]
fn an_engine_that_times_no_token_has_failed() {
    assert!(!reply(&[]).is_ok());
}

#[test]
fn a_target_is_a_url_unless_a_model_follows_the_library() {
    let read =
        |text: &str| text.parse::<Engine>().map(|engine| (engine.name, engine.target.to_string())).unwrap();
    assert_eq!("VLLM: Qwen/Qwen3".parse(), Ok(EngineTarget::InProcess(Library::Vllm, "Qwen/Qwen3".into())));
    assert_eq!(read("x=vllm:8000/v1"), ("x".into(), "http://vllm:8000/v1".into()));
    assert_eq!(read("h:1/v1?a=b"), ("h-1".into(), "http://h:1/v1?a=b".into()));
    assert_eq!(read("transformers:./m=1"), ("transformers".into(), "transformers:./m=1".into()));
}

#[test]
fn a_library_without_a_model_is_refused() {
    assert!("a=vllm:".parse::<Engine>().unwrap_err().cause.contains("names no model"));
}

#[test]
fn options_are_typed_and_each_combination_is_measured() {
    let mut plan = PlanFile::from_toml(
        "engine = [{name = 'v0.3', target = 'vllm:m', options = {block_size = [16, 32]}}]",
    )
    .unwrap();
    for option in ["v0.3.enforce-eager=True,false", "v0.3.dtype=float16", r#"v0.3.config={"a":1,"b":2}"#] {
        setting("engine-option").write(&mut plan, &[option]).unwrap();
    }
    let plan = plan.resolve().unwrap();
    let variants = plan.variants();
    assert_eq!((variants.len(), &*variants[3].label), (4, "v0.3 block_size=32 enforce_eager=false"));
    assert_eq!(
        json!(variants[0].options),
        json!({"block_size": 16, "config": {"a": 1, "b": 2}, "dtype": "float16", "enforce_eager": true})
    );
    assert!(Form::open(&plan.to_toml().unwrap()).unwrap().plan().unwrap().is_same_run(&plan));
    assert!(
        form::command(&plan)
            .starts_with("loadline batch 'v0.3=vllm:m' \\\n  --engine-option 'v0.3.block_size=16,32'"),
        "{}",
        form::command(&plan)
    );
    assert!(words::purpose(&plan).contains("batches of 1, 4, 16"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn an_options_values_are_saved_as_they_were_read(text in r#"([a-c0-9 .,"{}\[\]-]|None|true|null){1,8}"#) {
        if let Ok(values) = text.parse::<OptionValues>() {
            prop_assert_eq!(values.to_string().parse(), Ok(values));
        }
    }
}

#[test]
fn what_has_no_place_in_a_batch_is_refused_by_name() {
    let one =
        |options: &str| format!("engine = [{{name = 'a', target = 'vllm:m', options = {{{options}}}}}]");
    let many = format!("{:?}", (0..9).collect::<Vec<_>>());
    for (keys, class, cause) in [
        (format!("{TWO}; load.rate = 5"), "", "another load cannot be used"),
        (format!("{TWO}; target.url = 'h:1'"), "", "both a server URL and engines"),
        (format!("{TWO}; load.batch_size = [2, 2]"), "", "a size twice"),
        (
            format!("{TWO}; load.batch_size = {:?}; load.repeats = 100", [1, 2, 3, 4, 5]),
            "",
            "number of batches",
        ),
        (TWO.replace("'b',", "'a',"), "", "the same name"),
        ("load.repeats = 2".into(), "", "no engine"),
        (one("x = 1").replace("vllm:m", "h:1"), "", "only the option model"),
        (one(&format!("x = {many}, y = {many}")), "", "number of engines"),
        (one("hf_token = 'hf_0123456789,hf_9876543210'"), "", "credential"),
        (one(""), "images = 1", "only text"),
    ] {
        let found = resolved(&keys, class).unwrap_err().cause;
        assert!(found.contains(cause), "{found} for {keys}");
    }
}

#[test]
fn a_page_has_no_engines_credentials_or_folders() {
    let engines = "engine = [{name = 'a', target = 'http://me:hunter22@a:1/v1?key=hunter23'}, {name = 'b', target = 'vllm:/home/me/models/m', \
        options = {hf_token = 'hf_hunter24hunter', tokenizer = 'org/tokenizer', download_dir = ['/home/me/a/cache', '/home/me/b/cache'], draft = {model = '/home/me/draft'}}}]";
    let plan = resolved(&format!("{engines}; load.batch_size = 1"), "output_tokens = 2").unwrap();
    let mut run = play(&plan, slots(1, 1.0, 1.0));
    let problem = Some("no file in '/home/me/models/m', or /home/me/.cache/x".into());
    run.summary.engines.insert(1, EngineState { problem, ..EngineState::default() });
    assert!(
        !(plan.without_secrets().0.to_toml().unwrap() + &json!(run.report).to_string()).contains("hunter")
    );
    let page = Snapshot::unpack(&Snapshot::new(plan, run.summary).pack().unwrap()).unwrap();
    let all = format!("{page:?}");
    assert!(!all.contains("hunter") && !all.contains("/home") && all.contains("org/tokenizer"), "{all}");
    let labels: Vec<String> = page.report().batch.into_iter().map(|row| row.engine).collect();
    assert_eq!(labels, ["a", "b download_dir=cache", "b download_dir=cache (2)"]);
}

#[test]
fn a_single_repeat_names_no_winner() {
    let run = play(&two("load.repeats = 1", "output_tokens = 2"), slots(16, 50.0, 10.0));
    assert!(run.answer().contains("Without repeats, the difference may be chance"), "{}", run.answer());
}
