//! The figures that are worked out from a server's own metrics.

use loadline_shared::log::metrics::Series::{self, *};
use loadline_shared::plan::metric::Metric;
use loadline_shared::summary::server_metrics::{Metrics, ServerFigures};
use loadline_sim::rig::{Server, assert_near, ms, plan, play, slots};
use loadline_view::chart;
use loadline_view::live::{Backdrop, history};

/// A scrape each second, from each source.
fn scraped(sources: &[&[(Series, &[f64])]]) -> Metrics {
    let mut metrics = Metrics::default();
    for (series, source) in sources.iter().zip(0..) {
        for nth in 0..series[0].1.len() {
            metrics.source(source).add(
                ms(1e3 * (nth + 1) as f64),
                &series.iter().map(|entry| (entry.0, entry.1[nth])).collect(),
            );
        }
    }
    metrics
}

fn whole(metrics: &Metrics) -> ServerFigures {
    metrics.over(ms(0.0), ms(60e3))
}

#[test]
fn a_total_counts_by_its_rises_and_a_reset_costs_one_interval() {
    let figures = whole(&scraped(&[&[
        (Preemptions, &[100.0, 103.0, 1.0, 5.0]),
        (QueueSeconds, &[50.0, 51.0, 9.0, 12.0]),
        (Queued, &[900.0, 910.0, 2.0, 12.0]),
    ]]));
    assert_eq!((figures.preemptions, figures.queue_ms, figures.running), (Some(7.0), Some(200.0), None));
}

#[test]
fn a_frontends_figures_stand_in_for_the_engines_and_are_never_added_to_them() {
    let frontend: &[(Series, &[f64])] = &[
        (FrontendWaiting, &[9.0, 9.0]),
        (FrontendCacheHits, &[0.0, 20.0]),
        (FrontendCacheQueries, &[0.0, 80.0]),
    ];
    let (alone, with_engine) =
        (whole(&scraped(&[frontend])), whole(&scraped(&[frontend, &[(Waiting, &[7.0])]])));
    assert_eq!((alone.waiting, alone.cache_hit_rate), (Some(9.0), Some(0.25)));
    assert_eq!((with_engine.waiting, with_engine.cache_hit_rate), (Some(7.0), Some(0.25)));
}

#[test]
fn totals_that_keep_falling_come_from_several_replicas_and_are_left_out() {
    let metrics = scraped(&[&[(Preemptions, &[900.0, 5.0, 901.0, 6.0, 902.0, 7.0]), (Running, &[2.0; 6])]]);
    assert_eq!((whole(&metrics).preemptions, whole(&metrics).running), (None, Some(2.0)));
}

#[test]
fn replicas_add_up_and_a_missing_one_leaves_a_gap_and_no_dip() {
    let gpus: &[(Series, &[f64])] = &[(GpuUse, &[1.5, 1.5]), (Gpus, &[2.0, 2.0])];
    let metrics = scraped(&[
        &[(Running, &[3.0, 3.0]), (KvUse, &[0.2, 0.2])],
        &[(Running, &[4.0]), (KvUse, &[0.9])],
        gpus,
    ]);
    let [first, second] = [0.0, 1e3].map(|from| metrics.over(ms(from), ms(from + 1e3)));
    assert_eq!((first.running, first.kv_use, first.gpu_use), (Some(7.0), Some(0.9), Some(0.75)));
    assert_eq!((second.running, second.gpu_use), (None, Some(0.75)));
}

#[test]
fn the_timeline_of_a_burst_shows_the_servers_queue_and_the_recovery() {
    let plan = plan(
        "load.pattern = '40:5s,160:3s,40:15s'; load.arrival = 'constant'",
        "output_tokens = 16; slo = 'ttft=100ms'",
    );
    let run = play(&plan, Server { kv_cache_requests: Some(64), ..slots(16, 50.0, 10.0).into() });
    let (seconds, backdrop) = (history(&run.summary), Backdrop::new(&run.summary, &run.report));
    let at = |second: f64| seconds.iter().find(|entry| entry.at.ceil() == second).unwrap();
    assert_near(at(7.0).sent, 160.0, 0.02);
    assert_near(at(7.0).completed, 80.0, 0.02);
    assert_near(at(8.0).server.waiting.unwrap(), 200.0, 0.05);
    assert!(at(13.0).latency[&Metric::Ttft][1] > 500.0 && at(16.0).latency[&Metric::Ttft][1] < 51.0);
    assert_near(backdrop.recoveries[0], 14.0, 0.02);
    let titles: Vec<String> =
        chart::history(&backdrop, &seconds).into_iter().map(|chart| chart.title).collect();
    assert_eq!(titles[3..], ["In flight", "Requests in the server", "Cache"]);
}

#[test]
fn a_share_above_the_whole_is_left_out() {
    let figures = whole(&scraped(&[&[
        (KvUse, &[45.0, 45.0]),
        (CacheHits, &[0.0, 50.0]),
        (CacheQueries, &[0.0, 10.0]),
    ]]));
    assert_eq!((figures.kv_use, figures.cache_hit_rate), (None, None));
}

#[test]
fn a_pass_gives_its_accepted_tokens_and_one_more() {
    let figures = whole(&scraped(&[&[(Drafts, &[50.0, 150.0]), (AcceptedDraftTokens, &[10.0, 190.0])]]));
    assert_eq!(figures.tokens_per_pass, Some(2.8));
    assert_eq!(
        whole(&scraped(&[&[(Drafts, &[0.0, 0.0]), (AcceptedDraftTokens, &[0.0, 0.0])]])).tokens_per_pass,
        None
    );
}

#[test]
fn passes_without_a_draft_lower_the_gain_from_speculative_decoding() {
    let counts: [(Series, &[f64]); 3] =
        [(Drafts, &[0.0, 10.0]), (AcceptedDraftTokens, &[0.0, 20.0]), (DecodePasses, &[0.0, 40.0])];
    assert_eq!(whole(&scraped(&[&counts])).tokens_per_pass, Some(1.5));
    assert_eq!(whole(&scraped(&[&counts[..2]])).tokens_per_pass, Some(3.0));
}
