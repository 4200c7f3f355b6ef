//! What a result page is made of: the snapshot, judging it again, the words and the charts.

use std::time::Duration;

use loadline_shared::base::format;
use loadline_shared::log::record::{ErrorKind, Failure, Outcome, Record};
use loadline_shared::plan::{Cost, Plan};
use loadline_shared::report::Report;
use loadline_shared::report::snapshot::Snapshot;
use loadline_shared::summary::Summary;
use loadline_shared::verdict::Verdict;
use loadline_sim::engine::Model;
use loadline_sim::rig::{Run, Server, assert_near, ms, plan, play, slots};
use loadline_view::chart::{self, Chart, Mark, Shape};
use loadline_view::export::{self, Format};
use loadline_view::table::Table;
use loadline_view::words;

const SWEEP: &str = "load.kind = 'sweep'; load.effort = 'quick'";

fn sweep(slo: &str) -> (Plan, Run) {
    let plan = plan(SWEEP, &format!("output_tokens = 16; {slo}"));
    let run = play(&plan, Model::DEMO);
    (plan, run)
}

/// The summary as it is read from a folder, which has times to the microsecond.
fn as_saved(plan: &Plan, run: &Run) -> Summary {
    let mut summary = Summary::new(plan);
    for event in &run.events {
        summary.add_event(&serde_json::from_str(&serde_json::to_string(event).unwrap()).unwrap()).unwrap();
    }
    for record in &run.records {
        let record = Record { input_tokens: Some(100 + record.id as u32 % 400), ..record.clone() };
        summary.add_record(&serde_json::from_str(&serde_json::to_string(&record).unwrap()).unwrap()).unwrap();
    }
    summary
}

#[test]
fn a_packed_run_judged_again_gives_the_same_report_as_its_folder() {
    let (mut plan, run) = sweep("slo = 'ttft=450ms,tpot=40ms'");
    let summary = as_saved(&plan, &run);
    let page = Snapshot::unpack(&Snapshot::new(plan.clone(), summary.clone()).pack().unwrap()).unwrap();
    let mut report = page.report();
    for slo in [Some("tpot.p90=25ms"), None, Some("e2el=1ms,errors=0%"), Some("ttft=450ms,tpot=40ms")] {
        plan.classes[0].slo = slo.map(|slo| slo.parse().unwrap());
        report = Report::new(&page.summary, &plan.objectives());
        assert_eq!(report, Report::new(&summary, &plan.objectives()), "{slo:?}");
    }
    assert_eq!(serde_json::from_str::<Report>(&serde_json::to_string(&report).unwrap()).unwrap(), report);
}

#[test]
fn a_run_too_large_for_a_page_is_packed_as_its_exact_report_and_a_sample() {
    let plan =
        plan("load.rate = [5, 20, 30]; load.duration = '10s'; limits.max_requests = 200", "slo = 'ttft=1s'");
    let run = play(&plan, slots(64, 50.0, 1.0));
    let mut summary = as_saved(&plan, &run);
    let mut record = run.records.iter().rfind(|record| record.measured).unwrap().clone();
    for nth in 0..500_000 {
        // One request is slow, and a sample is likely to miss it.
        (record.ttft, record.gaps) =
            (Some(ms(if nth == 7 { 9000.0 } else { f64::from(nth % 99) })), Vec::new());
        summary.add_record(&record).unwrap();
    }
    let (whole, cost) = (Snapshot::new(plan, summary), Cost { demand: "9".parse().ok(), ..Cost::default() });
    let mut exact = whole.report();
    let page = Snapshot::unpack(&whole.pack_with(|| exact.clone()).unwrap()).unwrap();
    assert!(page.is_sample() && !whole.is_sample());
    assert_eq!(
        (page.report(), exact.steps[1].figures.latency.ttft.unwrap().max),
        (exact.clone(), Some(9000.0))
    );
    let kept: Vec<usize> = page.summary.steps.iter().map(|step| step.samples().count()).collect();
    assert_eq!(kept, [whole.summary.steps[0].samples().count(), 50_000]);
    let title = |step: usize| chart::step_detail(&page.summary, &exact, step, "default").remove(0).title;
    assert!(title(1).starts_with("In a sample of 50,000 requests: ") && !title(0).contains("sample"));

    // The page is saved again, now with a cost.
    exact = exact.clone().with_cost(cost);
    let again = Snapshot::unpack(&page.pack_with(|| exact.clone()).unwrap()).unwrap();
    assert_eq!((again.report(), again.summary), (exact, page.summary));
}

#[test]
fn a_sample_keeps_the_mix_of_the_classes() {
    let plan = plan("load.rate = 50; load.requests = 1000", "name = 'a'; weight = 9; [[class]]; name = 'b'");
    let run = play(&plan, slots(64, 50.0, 1.0));
    let sample = Snapshot::new(plan, run.summary).sample(100, run.report.clone());
    for (name, class) in &sample.summary.steps[0].classes {
        let all = run.report.steps[0].classes[name].requests.total();
        assert_eq!(class.requests.outcomes().len() as f64, (all as f64 / 10.0).round());
    }
}

#[test]
fn a_damaged_snapshot_is_refused() {
    let plan = plan("load.rate = 5", "");
    let packed = Snapshot::new(plan.clone(), Summary::new(&plan)).pack().unwrap();
    for damaged in ["", "not base64!", &packed[..packed.len() / 8 * 4]] {
        assert!(Snapshot::unpack(damaged).unwrap_err().cause.contains("damaged"));
    }
}

#[test]
fn a_snapshot_holds_no_header_value_prompt_or_reply() {
    let mut plan = plan("load.rate = 5; load.requests = 3", "");
    plan.target.url = Some("https://host/v1?api-version=2025&code=PRIVATE-code".parse().unwrap());
    plan.target.headers.insert("X-Tenant".into(), "PRIVATE-tenant-{request}".parse().unwrap());
    let body = r#"{"temperature": 0, "effort": "low", "system": "Be PRIVATE", "auth": {"key": "PRIVATE1"}}"#;
    plan.classes[0].extra_body = Some(body.parse().unwrap());
    let mut summary = play(&plan, Model::DEMO).summary;
    for (kind, message) in [
        (ErrorKind::Http, "HTTP 400: no tenant PRIVATE-tenant-7 with PRIVATE-code, told to Be PRIVATE"),
        (ErrorKind::Malformed, "unreadable reply: PRIVATE words"),
        (ErrorKind::Stream, r#"{"error":{},"choices":[{"text":"PRIVATE words"}]}"#),
    ] {
        let error = Some(Failure::new(kind, message));
        let record = Record { class: "default".into(), outcome: Outcome::Error, error, ..Record::default() };
        summary.add_record(&record).unwrap();
    }
    let page = Snapshot::unpack(&Snapshot::new(plan, summary).pack().unwrap()).unwrap();
    let all = format!("{page:?}");
    assert!(!all.contains("PRIVATE"), "{all}");
    assert!(
        ["HTTP 400: no tenant", "api-version=2025", "temperature", "low"]
            .iter()
            .all(|kept| all.contains(kept))
    );
    assert_eq!(
        page.withheld,
        ["the header X-Tenant", "the URL’s code", "the extra body’s system", "the extra body’s auth"]
    );
}

#[test]
fn the_objective_that_gives_way_first_leads_the_page() {
    let (_, run) = sweep("slo = 'ttft=450ms,tpot=30ms'");
    let (report, load) = (&run.report, run.report.analysis().slo_level().unwrap());
    let capacity = format::number(report.capacity.unwrap().rps);
    assert_eq!(
        words::headline(report).to_string(),
        format!(
            "This server meets the objectives up to {} requests a second. Its capacity is {capacity} requests a second.",
            format::number(load)
        )
    );
    let bottleneck = words::conclusions(report).remove(0).detail;
    assert!(bottleneck.contains("TPOT p99 is") && !bottleneck.contains("TTFT p99"), "{bottleneck}");
    let panels = chart::load_line(report);
    assert_eq!(
        panels.iter().map(|panel| &*panel.title).collect::<Vec<_>>(),
        ["Time per output token", "Time to first token"]
    );
}

#[test]
fn a_mark_is_above_the_limit_exactly_if_its_step_misses() {
    let (_, run) = sweep("slo = 'ttft=450ms,tpot=30ms'");
    let panels = chart::load_line(&run.report);
    let limit = panels[0].shapes.iter().find_map(|shape| match shape {
        Shape::Line { y, class: "limit", .. } => Some(y.0),
        _ => None,
    });
    let clear = panels[0].spots.iter().filter(|spot| (spot.y - limit.unwrap()).abs() > 3.0);
    assert!(clear.clone().count() > 5);
    clear.for_each(|spot| {
        assert_eq!(
            spot.y < limit.unwrap(),
            matches!(spot.mark, Mark::Of(Verdict::Fail) | Mark::Hollow(Verdict::Fail))
        )
    });
}

#[test]
fn the_key_step_is_the_first_that_fails_above_the_slo_load() {
    let (_, run) = sweep("slo = 'ttft=450ms,tpot=30ms'");
    let (report, load) = (&run.report, run.report.analysis().slo_level().unwrap());
    let first_failure = &report.steps[report.analysis().key_step().unwrap()];
    assert!(first_failure.figures.verdict == Some(Verdict::Fail) && first_failure.level() >= load);
}

#[test]
fn the_table_of_steps_shows_the_best_hold_and_marks_the_slo_load() {
    let (_, run) = sweep("slo = 'ttft=450ms,tpot=30ms'");
    let (report, load) = (&run.report, run.report.analysis().slo_level().unwrap());
    let rows = Table::steps(report).rows;
    let holds: Vec<_> = rows.iter().filter(|row| row.name.starts_with("Hold") && !row.is_minor).collect();
    assert_eq!(holds.len(), 1);
    assert_near(
        report.steps[holds[0].step].figures.achieved_rps.unwrap(),
        report.capacity.unwrap().rps,
        0.05,
    );
    let boundary = rows.iter().position(|row| row.is_boundary).unwrap();
    assert!(
        report.steps[rows[boundary].step].level() <= load
            && report.steps[rows[boundary + 1].step].level() > load
    );
}

#[test]
fn a_users_speed_is_drawn_at_the_percentile_of_its_limit() {
    let (_, run) = sweep("slo = 'tpot.p50=30ms'");
    let speed = chart::throughput(&run.report).pop().unwrap();
    for spot in &speed.spots {
        let median =
            format::number(1e3 / run.report.steps[spot.step.unwrap()].figures.latency.tpot.unwrap().p50);
        assert_eq!(spot.lines[2], format!("Median user {median}, slowest 50% {median} tokens/s"));
    }
    assert!(speed.spots.len() > 8);
}

#[test]
fn the_headline_claims_no_more_than_was_seen() {
    let headline = |keys: &str, class: &str, server: Server| {
        words::headline(&play(&plan(keys, class), server).report).to_string()
    };
    let demo = Server::from(Model::DEMO);
    let limited = format!("{SWEEP}; limits.max_rate = 10");
    let short = |slo: &str| format!("output_tokens = 16; slo = '{slo}'");
    assert_eq!(
        headline(&limited, "output_tokens = 16", demo),
        "This server’s capacity is at least 10 requests a second."
    );
    assert!(
        headline(&limited, &short("ttft=1m"), demo)
            .contains("at every tested load, up to 10 requests a second. Its capacity is at least")
    );
    assert!(
        headline(SWEEP, &short("tpot=1ms"), demo)
            .starts_with("This server misses the objectives at every tested load, even at")
    );
    assert_eq!(
        headline("load.concurrency = [1, 48]; load.duration = '5s'", &short("tpot=20ms"), demo),
        "This server meets the objectives at 1 user, but misses them at 48 users."
    );
    let dead = Server { breaks: Some((Duration::ZERO, ErrorKind::Http)), ..demo };
    for class in ["", "slo = 'ttft=1s'"] {
        assert_eq!(
            headline("load.rate = 5", class, dead),
            "Nothing could be measured: every request failed."
        );
    }
}

#[test]
fn a_pass_that_was_cut_short_says_so_wherever_it_shows() {
    let keys = "load.rate = [5, 10, 50]; load.duration = '20s'; limits.max_time = '58s'";
    let plan = plan(keys, "output_tokens = 16; slo = 'ttft.p50=450ms,errors=50%'");
    let Run { report, summary, .. } = play(&plan, Model::DEMO);
    let run = Snapshot::new(plan, summary);
    let junit = export::text(Format::Junit, &run, &report, None).unwrap();
    let standing = words::standing(&report.analysis().standings()[0]);
    for text in [words::headline(&report).to_string(), words::answer(&report).remove(0).1, standing, junit] {
        assert!(
            text.contains("50 req/s (cut short)") && text.matches("10 req/s (cut").count() == 0,
            "{text}"
        );
    }
    assert_eq!(Table::steps(&report).rows[2].name, "Step 3, cut short");
    assert_eq!(chart::throughput(&report)[0].spots.len(), 2);
    assert!(export::text(Format::Csv, &run, &report, None).unwrap().contains(r#""max_time","false""#));
    assert!(export::plain(&run, &report).contains("stopped at its time limit"));
}

#[test]
fn a_failure_below_the_slo_load_is_not_passed_over() {
    let (plan, mut run) = sweep("slo = 'ttft=10s'");
    let first = run.report.steps.iter().position(|step| step.name == "Step 1").unwrap();
    let error = Some(Failure::new(ErrorKind::Http, "cold"));
    let failed = Record {
        step: first as u32,
        class: "default".into(),
        measured: true,
        outcome: Outcome::Error,
        error,
        ..Record::default()
    };
    (0..8).for_each(|_| run.summary.add_record(&failed).unwrap());
    let report = Report::new(&run.summary, &plan.objectives());
    let said = format!("at {}, although higher loads pass", words::load(&report.steps[first]));
    assert!(
        words::answer(&report).contains(&("Also fails", said.clone()))
            && words::cards(&report)[0].detail.contains(&said)
    );
}

fn assert_drawable(chart: &Chart) {
    let within = |x: f64, y: f64| (0.0..=101.0).contains(&x) && (0.0..=chart.height).contains(&y);
    for shape in &chart.shapes {
        let is_within = match *shape {
            Shape::Rect { x, y, width, height, .. } => {
                width >= 0.0 && height >= 0.0 && within(x, y) && within(x + width, y + height)
            }
            Shape::Line { x, y, .. } => within(x.0, y.0) && within(x.1, y.1),
            Shape::Dot { x, y, .. } | Shape::Text { x, y, .. } => within(x, y),
            Shape::Path { ref data, .. } => !data.contains(['N', 'i', '-']),
        };
        assert!(is_within, "{}: {shape:?}", chart.title);
    }
    assert!(chart.spots.iter().all(|spot| within(spot.x, spot.y)), "{}", chart.title);
    assert!(chart.shapes.len() < 600 && !format!("{chart:?}").contains("NaN"), "{}", chart.title);
}

#[test]
fn every_kind_of_run_gives_charts_that_can_be_drawn() {
    let demo = Server::from(Model::DEMO);
    let servers = [
        demo,
        Server { streams: false, ..demo },
        Server { lag: ms(500.0), ..demo },
        Server { natural_length: Some((1.0, 0.0)), ..slots(4, 0.0, 0.0).into() },
        Server { breaks: Some((Duration::from_secs(3), ErrorKind::Http)), ..demo },
        Server { breaks: Some((Duration::ZERO, ErrorKind::Connect)), ..demo },
    ];
    let loads = [
        &format!("{SWEEP}; limits.max_requests = 2500"),
        "load.rate = [0.01, 20, 90]; load.duration = '3s'",
        "load.concurrency = 1; load.requests = 1",
        "load.rate = 'inf'; load.requests = 60",
        "load.rate = 5; limits.max_time = '1ms'",
    ];
    let mut drawn = 0;
    for (server, load) in servers.into_iter().flat_map(|server| loads.map(|load| (server, load))) {
        let mut plan = plan(load, "output_tokens = '4..24'");
        let summary = as_saved(&plan, &play(&plan, server));
        for slo in [None, Some("ttft=450ms,tpot.p50=20ms,e2el=30d"), Some("answer=1ns,errors=0%")] {
            plan.classes[0].slo = slo.map(|slo| slo.parse().unwrap());
            let report = Report::new(&summary, &plan.objectives());
            let details = (0..=report.steps.len())
                .flat_map(|step| chart::step_detail(&summary, &report, step, "default"));
            drawn += details
                .chain(chart::load_line(&report))
                .chain(chart::throughput(&report))
                .inspect(assert_drawable)
                .count();
            let (heads, rows) = Table::steps(&report).text();
            assert!(rows.iter().all(|row| row.len() == heads.len()));
            assert!(!format!("{:?}{}", words::cards(&report), words::headline(&report)).contains("NaN"));
        }
    }
    assert!(drawn > 500, "{drawn}");
}

#[test]
fn a_list_of_loads_rises_and_names_each_once() {
    let keys = "load.rate = [40, 2, 30, 40, 1, 2]; load.arrival = 'constant'; load.duration = '10s'";
    let report = play(&plan(keys, "output_tokens = 16; slo = 'ttft=1s'"), slots(4, 50.0, 10.0)).report;
    assert_eq!(words::answer(&report)[0].1, "at 1 req/s and 2 req/s");
    assert!(
        words::warnings(&report)
            .iter()
            .any(|warning| warning.message.starts_with("At 30 req/s and 40 req/s, latency"))
    );
}
