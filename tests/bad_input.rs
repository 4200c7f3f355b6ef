//! Bad flags, plans and URLs get one message and exit 2.

use crate::support::Desk;

#[test]
fn each_mistake_gets_one_message_with_its_cause_or_remedy() {
    let desk = Desk::new();
    std::fs::write(desk.path("typo.toml"), "[load]\nrates = [1]").unwrap();
    std::fs::write(desk.path("huge.toml"), "#".repeat(2 << 20)).unwrap();
    std::fs::write(desk.path("binary.toml"), [0xC3, 0x28]).unwrap();
    desk.write("nan.toml", "[[class]]\nextra_body = { a = { top_p = nan } }");
    desk.write("seed.toml", "seed = -1");
    for (arguments, says) in [
        ("sweep", "no target"),
        ("sweep ftp://host", "only http and https"),
        ("sweep host:99999", "port"),
        ("sweep sim --slo ttft=450", "unit"),
        ("sweep sim --steps 1001", "at most 1000"),
        ("sweep sim --by users", "rate, concurrency"),
        ("sweep sim --gpus 0", "not a count"),
        ("sweep sim --demand inf", "not a demand"),
        ("sweep sim --cost-per-hour 12,50", "a point for decimals"),
        ("sweep sim --cost-per-hour nan", "not a price"),
        ("sweep sim --effort max", "quick, normal, thorough"),
        ("sweep sim --input-tokens 96..32", "rising range"),
        ("sweep sim --threads 5000", "at most 1024"),
        ("sweep sim --seed 18446744073709551615", "at most"),
        ("sweep sim --max-total-tokens 5", "trial request"),
        ("sweep sim --header nonsense", "X-Name: value"),
        ("sweep sim --header authorization:sk…", "not ASCII"),
        ("sweep sim --header a(b):c", "header's name"),
        ("sweep sim --label =x", "tp=4"),
        ("sweep sim --extra-body [1]", "JSON object"),
        ("sweep sim --api-key-env LOADLINE_TEST_UNSET", "not set"),
        ("sweep sim --out typo.toml", "--out"),
        ("run sim", "--rate 5,10"),
        ("run sim --max-concurrency 4", "give --concurrency"),
        ("run sim --ignore-eos", "sent by default"),
        ("run sim --request-rate=5", "use --rate"),
        ("run sim --rate 1 --seed nan", "a whole number"),
        ("run sim --rate 1 --images 2 --image-size 8192x8192", "too many pixels"),
        (&format!("run sim --rate 1 --header x:{}", "a".repeat(40_000)), "over 32 KiB"),
        ("run sim --rate 1 --plan nan.toml", "nan or inf"),
        ("run sim --rate 1 --plan seed.toml", "a number from 0 up"),
        ("run sim --rate -1", "not a rate"),
        ("run sim --rate nan", "not a rate"),
        ("run sim --rate inf", "--requests"),
        ("run sim --concurrency 0", "not a count"),
        ("run sim --rate 1 --concurrency 1", "cannot be used with"),
        ("run sim --rate 1 --timeout 0s", "timeout is zero"),
        ("run --plan missing.toml", "missing.toml"),
        ("run --plan typo.toml", "typo.toml: line 2: unknown field `rates`"),
        ("run --plan huge.toml", "over 1 MiB"),
        ("run --plan binary.toml", "UTF-8"),
        ("sim --itl-ms -1", "from 0"),
        ("sim --per-seq-ms 1", "--batch"),
    ] {
        let outcome = desk.run(arguments).exits(2).says(says);
        assert!(outcome.stdout.is_empty() && outcome.stderr.matches("error: ").count() == 1, "{arguments}");
    }
    assert!(!desk.path("results").exists());
}

#[test]
fn a_long_value_is_not_echoed_whole_and_too_many_threads_are_refused_at_once() {
    let desk = Desk::new();
    assert!(desk.run(&format!("run sim --rate {}", "x".repeat(10_000))).exits(2).stderr.len() < 1000);
    let threads = 32 * std::thread::available_parallelism().unwrap().get() + 1;
    desk.run(&format!("run sim --rate 1 --threads {threads}")).exits(2).says("at most");
}
