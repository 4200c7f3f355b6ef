//! One step in detail: how a metric is distributed, the requests in time, and latency by prompt length.

use std::time::Duration;

use super::axis::round_stride;
use super::{Anchor, Axis, Chart, Mark, Plot, Shape, greatest, limit_on, short};
use crate::report::{Report, StepReport};
use crate::slo::{DEFAULT_PERCENTILE, Metric, Objective};
use crate::stats::{percentile, sorted_ms};
use crate::summary::{Fate, Sample, Summary};
use crate::units::{Share, to_ms};
use crate::verdict::{Conformance, Judge};
use crate::words::{count, milliseconds, number, percent};

const FRAME: (f64, f64) = (32.0, 212.0);
const MOST_BINS: f64 = 40.0;
const MOST_BARS: usize = 45;
const MOST_DOTS: usize = 300;
const LENGTH_GROUPS: usize = 6;

struct Detail<'a> {
    step: &'a StepReport,
    judge: Judge,
    /// In the order in which they fell due.
    samples: Vec<Sample>,
    /// The limits that a single request is held to.
    limits: Vec<Objective>,
}

pub fn step_detail(summary: &Summary, report: &Report, index: usize) -> Vec<Chart> {
    let Some((measured, step)) = summary.steps.get(index).zip(report.steps.get(index)) else {
        return Vec::new();
    };
    let mut samples: Vec<Sample> = measured.samples().collect();
    samples.sort_by_key(|sample| sample.due);
    let limits = report.meta.slo.values().flat_map(|slo| slo.request_limits()).collect();
    let detail = Detail { step, judge: Judge::new(step.kind), samples, limits };
    [detail.distribution(), detail.waterfall(), detail.by_prompt_length()].into_iter().flatten().collect()
}

impl Detail<'_> {
    /// The successes, each with its figure as it is judged.
    fn values(&self, metric: Metric) -> impl Iterator<Item = (&Sample, Duration)> {
        let successes = self.samples.iter().filter(|sample| sample.fate == Fate::Ok);
        successes.filter_map(move |sample| Some((sample, self.judge.value(sample, metric)?)))
    }

    /// TTFT, or E2EL where nothing was streamed.
    fn first_sign(&self) -> Metric {
        if self.step.figures.ttft_ms.is_some() { Metric::Ttft } else { Metric::E2el }
    }

    /// The metric, percentile and limit of the objective that is closest to its limit, or furthest past it.
    fn tightest(&self) -> (Metric, Share, Option<f64>) {
        let tightness = self.step.figures.objectives.iter().filter_map(|found| match found.objective {
            Objective::Latency { metric, percentile, limit } => {
                Some((found.observed_ms? / to_ms(limit), (metric, percentile, Some(to_ms(limit)))))
            }
            Objective::Errors(_) => None,
        });
        tightness
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map_or((self.first_sign(), DEFAULT_PERCENTILE, None), |found| found.1)
    }

    fn distribution(&self) -> Option<Chart> {
        let (metric, judged_at, limit) = self.tightest();
        let (name, sorted) = (metric.short_name(), sorted_ms(self.values(metric).map(|value| value.1)));
        let (least, most, median) = (*sorted.first()?, *sorted.last()?, percentile(&sorted, 0.5)?);
        let tail = percentile(&sorted, judged_at.fraction())?;
        // A limit far from every request would squeeze them all into one bar.
        let near = limit.filter(|limit| (least / 2.0..=most * 2.0).contains(limit));
        let (low, high) = near.map_or((least, most), |limit| (least.min(limit), most.max(limit)));
        let width = round_stride(((high - low).max(high / 100.0) / MOST_BINS).max(1e-3));
        // The limit is an edge, so that no bar holds requests on both sides of it.
        let origin = near.unwrap_or(0.0);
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
        let allowed = limit.map(|_| format!("; a pass allows {} over", judged_at.rest())).unwrap_or_default();
        let x = Axis::between(edge(bin(low) - 1).max(0.0), edge(bin(high) + 2), 5);
        let y = Axis::up_to(greatest(bars.iter().map(|bar| bar.1 as f64)), 4).whole();
        let mut plot =
            Plot::new(title, format!("Replies in each {} ms{allowed}", number(width)), x, y, FRAME);
        plot.grid();
        plot.base(&format!("{name}, ms"), precise);
        for (bin, replies) in bars {
            let (from, until) = (edge(bin).max(0.0), edge(bin + 1));
            let (x, y) = (plot.across(from), plot.down(replies as f64));
            let class = if limit.is_some_and(|limit| from.midpoint(until) > limit) {
                "bar fail"
            } else {
                "bar quiet"
            };
            plot.add(Shape::Rect {
                x,
                y,
                width: (plot.across(until) - x) * 0.85,
                height: plot.bottom - y,
                class,
            });
            let lines = vec![
                format!("{name} {} to {} ms", precise(from), precise(until)),
                count(replies as u64, "request"),
            ];
            plot.spot((from.midpoint(until), replies as f64), Mark::Unseen, lines, None);
        }
        let side = |plot: &Plot, at: f64| if plot.across(at) < 50.0 { Anchor::Right } else { Anchor::Left };
        let label = format!("p{} {}", judged_at.as_percent(), number(tail));
        plot.guide(tail, Some((label, side(&plot, tail), 1)), "guide", "label halo");
        if let Some(limit) = near {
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

    fn waterfall(&self) -> Option<Chart> {
        let (start, total) = (self.samples.first()?.due, self.samples.len());
        let stride = total.div_ceil(MOST_BARS);
        let shown = || self.samples.iter().enumerate().step_by(stride);
        let seconds = |sample: &Sample, after: Duration| (sample.due + after - start).as_secs_f64();
        let missing = self.samples.iter().filter(|sample| self.misses(sample)).count();
        let title = match (missing, self.limits.is_empty()) {
            (0, _) => format!("{} in time, from due to done", count(total as u64, "request")),
            (_, true) => format!("{} of {} failed", number(missing as f64), count(total as u64, "request")),
            (_, false) => format!(
                "{} of {} failed or missed a limit",
                number(missing as f64),
                count(total as u64, "request")
            ),
        };
        let which = if stride == 1 {
            "Every request".into()
        } else {
            format!("One request in {}", number(stride as f64))
        };
        let tip = if self.first_sign() == Metric::Ttft { "; the tip of each bar is its TTFT" } else { "" };
        let x = Axis::between(0.0, greatest(shown().map(|(_, sample)| seconds(sample, sample.age))), 5);
        let rows = shown().count() as f64;
        let mut plot = Plot::new(title, which + tip, x, Axis::between(0.0, rows, 1), (16.0, FRAME.1));
        for tick in x.ticks() {
            plot.guide(tick, None, "grid", "");
        }
        plot.base("Time in the step, s", precise);
        plot.text((0.0, plot.top + 8.0), Anchor::Left, "1", "tick");
        if total > 1 {
            plot.text((0.0, plot.bottom), Anchor::Left, short(total as f64), "tick");
        }
        let height = ((plot.bottom - plot.top) / rows * 0.7).min(10.0);
        for (row, (nth, sample)) in shown().enumerate() {
            let (from, middle) = (seconds(sample, Duration::ZERO), rows - row as f64 - 0.5);
            let first_token = sample.ttft.map(|ttft| sample.delay.unwrap_or_default() + ttft);
            let classes =
                if self.misses(sample) { ["bar fail thin", "bar fail"] } else { ["bar quiet thin", "bar"] };
            for (length, class) in [Some(sample.age), first_token].into_iter().flatten().zip(classes) {
                let (x, y) = (plot.across(from), plot.down(middle) - height / 2.0);
                let width = (plot.across(seconds(sample, length)) - x).max(0.8);
                plot.add(Shape::Rect { x, y, width, height, class });
            }
            plot.spot((from, middle), Mark::Unseen, self.describe(nth, sample, from), None);
        }
        Some(plot.chart)
    }

    fn describe(&self, nth: usize, sample: &Sample, due: f64) -> Vec<String> {
        let figure = |metric: Metric| {
            format!("{} {}", metric.short_name(), milliseconds(self.judge.value(sample, metric).map(to_ms)))
        };
        let age = milliseconds(Some(to_ms(sample.age)));
        let outcome = match sample.fate {
            Fate::Ok => [Metric::Ttft, Metric::Tpot, Metric::E2el].map(figure).join(", "),
            Fate::Failed | Fate::ClientFault => format!("Failed after {age}"),
            Fate::Cancelled => format!("Cancelled after {age}"),
        };
        vec![format!("Request {}, due at {} s", number(nth as f64 + 1.0), number(due)), outcome]
    }

    fn by_prompt_length(&self) -> Option<Chart> {
        let metric = self.first_sign();
        let name = metric.short_name();
        let mut points: Vec<(f64, Duration)> = self
            .values(metric)
            .filter_map(|(sample, value)| Some((sample.input_tokens?.into(), value)))
            .collect();
        let dots: Vec<(f64, Duration)> =
            points.iter().copied().step_by(points.len().div_ceil(MOST_DOTS).max(1)).collect();
        let trend = slope(&points);
        points.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let (shortest, longest) = (points.first()?.0, points.last()?.0);
        let are_alike = longest - shortest <= 0.05 * longest;
        let span = if are_alike { f64::INFINITY } else { (longest - shortest + 1.0) / LENGTH_GROUPS as f64 };
        let group = |tokens: f64| ((tokens - shortest) / span) as usize;
        let groups = points.chunk_by(|a, b| group(a.0) == group(b.0)).filter_map(|group| {
            let sorted = sorted_ms(group.iter().map(|point| point.1));
            let tokens = (group[0].0, group[group.len() - 1].0);
            Some((tokens, group.len(), percentile(&sorted, 0.5)?, percentile(&sorted, 0.99)?))
        });
        let groups: Vec<((f64, f64), usize, f64, f64)> = groups.collect();

        let title = match trend {
            _ if are_alike => {
                format!("Every prompt has about {} tokens", number(shortest.midpoint(longest).round()))
            }
            Some(slope) => {
                format!("100 more prompt tokens add {} to {name}", milliseconds(Some(slope * 100.0)))
            }
            None => format!("Longer prompts are not clearly slower in {name}"),
        };
        let highest = greatest(dots.iter().map(|dot| to_ms(dot.1)).chain(groups.iter().map(|group| group.3)));
        let limit = limit_on(metric, &self.limits).filter(|&limit| limit < 3.0 * highest);
        let margin = if are_alike { longest / 2.0 } else { (longest - shortest) * 0.03 };
        let x = Axis::between((shortest - margin).max(0.0), longest + margin, 5).whole();
        let y = Axis::up_to(highest.max(limit.unwrap_or(0.0)), 5);
        let subtitle = format!("{name} in ms; a sample of replies, and the p99 of all");
        let mut plot = Plot::new(title, subtitle, x, y, (16.0, FRAME.1));
        plot.grid();
        plot.base("Prompt length, tokens", short);
        for (tokens, value) in dots {
            plot.add(Shape::Dot { x: plot.across(tokens), y: plot.down(to_ms(value)), class: "bar quiet" });
        }
        if let Some(limit) = limit {
            plot.limit(limit, format!("Limit {limit} ms"));
        }
        let place = |&((from, until), _, _, p99): &((f64, f64), usize, f64, f64)| (from.midpoint(until), p99);
        plot.series(groups.iter().map(place).map(|(x, y)| (x, Some(y))), "series");
        plot.name(groups.last().map(place), -10.0, "p99", "label halo");
        for group @ &((from, until), replies, p50, p99) in &groups {
            let lines = vec![
                format!(
                    "{} of {} to {} tokens",
                    count(replies as u64, "prompt"),
                    number(from),
                    number(until)
                ),
                format!("{name} p50 {}, p99 {}", milliseconds(Some(p50)), milliseconds(Some(p99))),
            ];
            plot.spot(place(group), Mark::Plain, lines, None);
        }
        Some(plot.chart)
    }
}

/// A value of a narrow axis, whose marks may differ only in the fourth figure.
fn precise(value: f64) -> String {
    if value >= 1e3 { number(value) } else { ((value * 1e4).round() / 1e4).to_string() }
}

/// Milliseconds a token by least squares, if that is above zero by three standard errors.
fn slope(points: &[(f64, Duration)]) -> Option<f64> {
    const LEAST_POINTS: usize = 10;
    let n = Some(points.len()).filter(|&n| n >= LEAST_POINTS)? as f64;
    let sum = |of: &dyn Fn(f64, f64) -> f64| points.iter().map(|&(x, y)| of(x, to_ms(y))).sum::<f64>();
    let (mean_x, mean_y) = (sum(&|x, _| x) / n, sum(&|_, y| y) / n);
    let spread = sum(&|x, _| (x - mean_x).powi(2));
    let slope = sum(&|x, y| (x - mean_x) * (y - mean_y)) / spread;
    let residual = sum(&|x, y| (y - mean_y - slope * (x - mean_x)).powi(2));
    (slope > 3.0 * (residual / (n - 2.0) / spread).sqrt()).then_some(slope)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trend_is_named_only_if_it_stands_out_of_the_noise() {
        let points = |per_token: u64| -> Vec<(f64, Duration)> {
            (0..200)
                .map(|n| ((n * 5) as f64, Duration::from_micros(n * 5 * per_token + n * 7919 % 101 * 500)))
                .collect()
        };
        assert!((slope(&points(180)).unwrap() - 0.18).abs() < 0.01);
        assert_eq!(slope(&points(0)), None);
        assert_eq!(slope(&[(256.0, Duration::from_millis(5)); 50]), None);
    }
}
