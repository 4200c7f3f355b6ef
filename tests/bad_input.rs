//! Bad flags, plans and URLs get one message and exit 2.

use crate::support::Desk;

#[test]
fn each_mistake_gets_one_message_with_its_cause_or_remedy() {
    let desk = Desk::new();
    std::fs::write(desk.path("typo.toml"), "[load]\nrates = [1]").unwrap();
    std::fs::write(desk.path("huge.toml"), "#".repeat(2 << 20)).unwrap();
    std::fs::write(desk.path("binary.toml"), [0xC3, 0x28]).unwrap();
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
