//! One step in detail: how a metric is distributed, the requests in time, and latency by length and by turn.

mod session;
mod slices;

use std::time::Duration;

use loadline_shared::analysis::{Figures, SliceBy};
use loadline_shared::base::format::{count, milliseconds, number, percent};
use loadline_shared::base::stats::{percentile, sorted_ms};
use loadline_shared::base::units::{Share, to_ms};
use loadline_shared::plan::metric::Metric;
use loadline_shared::plan::slo::{DEFAULT_PERCENTILE, Objective, Slo};
use loadline_shared::report::Report;
use loadline_shared::summary::{Row, Sample, SampleOutcome, Summary, by_due, samples};
use loadline_shared::verdict::{Conformance, Judge};

use super::axis::round_stride;
use super::{Anchor, Axis, Chart, FRAME, Frame, Mark, Plot, Shape, max_or_zero, short};

/// The most bins that the latencies of a histogram span.
const MAX_BINS: f64 = 40.0;
/// The most requests in the waterfall. A larger step is sampled evenly.
const MAX_BARS: usize = 45;

/// The requests of one class in one step.
struct Detail<'a> {
    figures: &'a Figures,
    judge: Judge,
    /// The requests, in the order in which they were due.
    rows: Vec<Row<'a>>,
    /// The limits that a single request is held to.
    limits: Vec<Objective>,
}

/// The charts of one class in the step at `index`.
pub fn step_detail(summary: &Summary, report: &Report, index: usize, class: &str) -> Vec<Chart> {
    let Some((measured, step)) = summary.steps.get(index).zip(report.steps.get(index)) else {
        return Vec::new();
    };
    let Some((measured, figures)) = measured.classes.get(class).zip(step.classes.get(class)) else {
        return Vec::new();
    };
    let limits = report.meta.slo.get(class).map(Slo::request_limits).unwrap_or_default();
    let detail =
        Detail { figures, judge: Judge::new(step.kind), rows: by_due(measured.requests.rows()), limits };
    let slices = [SliceBy::InputTokens, SliceBy::OutputTokens, SliceBy::Turn, SliceBy::Pause]
        .map(|slice_by| detail.by(slice_by));
    let mut charts: Vec<Chart> =
        [detail.distribution(), detail.waterfall()].into_iter().chain(slices).flatten().collect();
    if (detail.rows.len() as u64) < figures.requests.total() {
        let sample = format!("In a sample of {}: ", count(detail.rows.len() as u64, "request"));
        charts.iter_mut().for_each(|chart| chart.title.insert_str(0, &sample));
    }
    charts.splice(0..0, session::waterfalls(&measured.sessions, figures));
    charts
}

impl Detail<'_> {
    /// The successful requests, each with its value of `metric` as that is judged.
    fn values(&self, metric: Metric) -> impl Iterator<Item = (Sample, Duration)> {
        let successes = samples(&self.rows).filter(|sample| sample.outcome == SampleOutcome::Ok);
        successes.filter_map(move |sample| Some((sample, self.judge.value(&sample, metric)?)))
    }

    /// TTFT or TTFA, or E2EL where nothing was streamed.
    fn first_output_metric(&self) -> Metric {
        Metric::of_first_output(|metric| self.figures.latency[metric].is_some())
    }

    /// The metric, percentile and limit of the objective that is closest to its limit, or furthest past it.
    fn tightest(&self) -> (Metric, Share, Option<f64>) {
        let tightness = self.figures.objectives.iter().filter_map(|judged| match judged.objective {
            Objective::Latency { metric: Metric::Itl | Metric::Session, .. }
            | Objective::Errors(_)
            | Objective::Correct(_) => None,
            Objective::Latency { metric, percentile, limit } => {
                Some((judged.observed_ms? / to_ms(limit), (metric, percentile, Some(to_ms(limit)))))
            }
        });
        tightness
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map_or((self.first_output_metric(), DEFAULT_PERCENTILE, None), |(_, objective)| objective)
    }

    /// The histogram of the metric whose objective is tightest.
    fn distribution(&self) -> Option<Chart> {
        let (metric, judged_at, limit) = self.tightest();
        let (name, sorted) = (metric.short_name(), sorted_ms(self.values(metric).map(|value| value.1)));
        let (min, max, median) = (*sorted.first()?, *sorted.last()?, percentile(&sorted, 0.5)?);
        let tail = percentile(&sorted, judged_at.fraction())?;
        // A limit far from every latency is left off the axis, since it would squeeze all requests into one bar.
        let near_limit = limit.filter(|limit| (min / 2.0..=max * 2.0).contains(limit));
        let (low, high) = near_limit.map_or((min, max), |limit| (min.min(limit), max.max(limit)));
        let width = round_stride(((high - low).max(high / 100.0) / MAX_BINS).max(1e-3));
        // The limit is a bin's edge, so that no bar holds requests on both sides of the limit.
        let origin = near_limit.unwrap_or(0.0);
        let bin = |value: f64| ((value - origin) / width).ceil() as i64 - 1;
        let edge = |bin: i64| origin + bin as f64 * width;
        let bars: Vec<(i64, usize)> =
            sorted.chunk_by(|&a, &b| bin(a) == bin(b)).map(|values| (bin(values[0]), values.len())).collect();

        let over = limit.map(|limit| sorted.iter().filter(|&&value| value > limit).count());
        let title = match over {
            None => format!("Half of the replies have a {name} within {}", milliseconds(Some(median))),
            Some(0) => format!("No reply exceeds the {name} limit"),
            Some(over) => {
                format!("{} of replies exceed the {name} limit", percent(over as f64 / sorted.len() as f64))
            }
        };
        let allowed =
            limit.map(|_| format!(". Up to {} may exceed the limit", judged_at.rest())).unwrap_or_default();
        let x = Axis::between(edge(bin(low) - 1).max(0.0), edge(bin(high) + 2), 5);
        let y = Axis::up_to(max_or_zero(bars.iter().map(|bar| bar.1 as f64)), 4).whole();
        let mut plot = Plot::new(
            title,
            format!("Replies in bins of {} ms{allowed}", number(width)),
            x,
            y,
            Frame { top: 32.0, ..FRAME },
        );
        plot.grid();
        plot.base(&format!("{name}, ms"), precise);
        for (bin, replies) in bars {
            let (from, until) = (edge(bin).max(0.0), edge(bin + 1));
            let (x, y) = (plot.to_percent(from), plot.to_pixels(replies as f64));
            let class = if limit.is_some_and(|limit| from.midpoint(until) > limit) {
                "bar fail"
            } else {
                "bar quiet"
            };
            plot.add(Shape::Rect {
                x,
                y,
                width: (plot.to_percent(until) - x) * 0.85,
                height: plot.bottom - y,
                class,
            });
            let lines = vec![
                format!("{name} {} to {} ms", precise(from), precise(until)),
                count(replies as u64, "request"),
            ];
            plot.spot((from.midpoint(until), replies as f64), Mark::Hidden, lines, None);
        }
        let side =
            |plot: &Plot, at: f64| if plot.to_percent(at) < 50.0 { Anchor::Right } else { Anchor::Left };
        let label = format!("p{} {}", judged_at.as_percent(), number(tail));
        plot.guide(tail, Some((label, side(&plot, tail), 1)), "guide", "label halo");
        if let Some(limit) = near_limit {
            plot.guide(
                limit,
                Some((format!("Limit {limit}"), side(&plot, limit), 2)),
                "limit",
                "label halo fail",
            );
        }
        plot.chart.is_read_across = true;
        Some(plot.chart)
    }

    fn misses(&self, sample: &Sample) -> bool {
        self.judge.conformance(sample, &self.limits) == Conformance::Violates
    }

    /// The chart with a bar for each request, from when the request was due until it ended.
    fn waterfall(&self) -> Option<Chart> {
        let (start, total) = (self.rows.first()?.due(), self.rows.len());
        let stride = total.div_ceil(MAX_BARS);
        let shown = || samples(&self.rows).enumerate().step_by(stride);
        let seconds = |sample: &Sample, after: Duration| (sample.due + after - start).as_secs_f64();
        let misses = samples(&self.rows).filter(|sample| self.misses(sample)).count();
        let title = match (misses, self.limits.is_empty()) {
            (0, _) => format!("{}, each from its start to its end", count(total as u64, "request")),
            (_, true) => format!("{} of {} failed", number(misses as f64), count(total as u64, "request")),
            (_, false) => format!(
                "{} of {} failed or missed a limit",
                number(misses as f64),
                count(total as u64, "request")
            ),
        };
        let which = if stride == 1 {
            "Every request".into()
        } else {
            format!("1 of every {} requests", number(stride as f64))
        };
        let tip = match self.first_output_metric() {
            Metric::E2el => String::new(),
            metric => format!(". A bar’s first part is its {}", metric.short_name()),
        };
        let x = Axis::between(0.0, max_or_zero(shown().map(|(_, sample)| seconds(&sample, sample.age))), 5);
        let rows = shown().count() as f64;
        let mut plot = Plot::new(title, which + &tip, x, Axis::between(0.0, rows, 1), FRAME);
        for tick in x.ticks() {
            plot.guide(tick, None, "grid", "");
        }
        plot.base("Time in the step, s", precise);
        plot.text((0.0, plot.top + 8.0), Anchor::Left, "1", "tick");
        if total > 1 {
            plot.text((0.0, plot.bottom), Anchor::Left, short(total as f64), "tick");
        }
        let height = ((plot.bottom - plot.top) / rows * 0.7).min(10.0);
        for (row, (index, sample)) in shown().enumerate() {
            let sample = &sample;
            let (from, middle) = (seconds(sample, Duration::ZERO), rows - row as f64 - 0.5);
            let first_token = sample.streamed_first().map(|first| sample.delay.unwrap_or_default() + first);
            let classes =
                if self.misses(sample) { ["bar fail thin", "bar fail"] } else { ["bar quiet thin", "bar"] };
            for (length, class) in [Some(sample.age), first_token].into_iter().flatten().zip(classes) {
                let (x, y) = (plot.to_percent(from), plot.to_pixels(middle) - height / 2.0);
                let width = (plot.to_percent(seconds(sample, length)) - x).max(0.8);
                plot.add(Shape::Rect { x, y, width, height, class });
            }
            plot.spot((from, middle), Mark::Hidden, self.describe(index, sample, from), None);
        }
        Some(plot.chart)
    }

    /// The tooltip of a request in the waterfall.
    fn describe(&self, index: usize, sample: &Sample, due: f64) -> Vec<String> {
        let figure = |metric: Metric| {
            format!("{} {}", metric.short_name(), milliseconds(self.judge.value(sample, metric).map(to_ms)))
        };
        let age = milliseconds(Some(to_ms(sample.age)));
        let outcome = match sample.outcome {
            SampleOutcome::Ok => {
                let shown =
                    [Metric::Ttft, Metric::Tpot, Metric::Ttfa, Metric::Underrun, Metric::E2el].into_iter();
                shown
                    .filter(|&metric| sample.latency[metric].is_some())
                    .map(figure)
                    .collect::<Vec<_>>()
                    .join(", ")
            }
            SampleOutcome::Failed | SampleOutcome::ClientFault => format!("Failed after {age}"),
            SampleOutcome::Cancelled => format!("Cancelled after {age}"),
            SampleOutcome::HungUp => format!("The user hung up after {age}"),
            SampleOutcome::OutOfPatience => format!("The user ran out of patience after {age}"),
        };
        vec![format!("Request {}, due at {} s", number(index as f64 + 1.0), number(due)), outcome]
    }
}

/// Writes a value to four decimals, since the ticks of a narrow axis may differ only there.
fn precise(value: f64) -> String {
    if value >= 1e3 { number(value) } else { ((value * 1e4).round() / 1e4).to_string() }
}
