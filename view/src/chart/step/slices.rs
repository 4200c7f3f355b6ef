//! A step's latency by prompt length, by output length, by turn and by the pause before a turn.

use std::time::Duration;

use loadline_shared::analysis::{SliceBy, cache_hit_rate};
use loadline_shared::base::format::{count, milliseconds, number, percent};
use loadline_shared::base::stats::{line_slope, percentile, sorted_ms};
use loadline_shared::base::units::to_ms;
use loadline_shared::plan::metric::Metric;
use loadline_shared::summary::{Row, SampleOutcome, samples};

use super::Detail;
use crate::chart::{Axis, Chart, FRAME, Mark, Plot, Shape, limit_on, max_or_zero, short};

const MAX_DOTS: usize = 300;

/// The successful requests in one range of lengths or turns. `low` and `high` are as displayed.
struct Group {
    low: f64,
    high: f64,
    replies: usize,
    p50: f64,
    p99: f64,
    cached: Option<f64>,
}

impl Group {
    fn middle(&self) -> f64 {
        self.low.midpoint(self.high)
    }

    fn lines(&self, slice_by: SliceBy, metric: Metric) -> Vec<String> {
        let (replies, low, high) =
            (count(self.replies as u64, "request"), number(self.low), number(self.high));
        let span = if low == high { low } else { format!("{low} to {high}") };
        let which = match slice_by {
            SliceBy::Turn => format!("{replies} at turn {span}"),
            SliceBy::InputTokens => format!("{replies} with a prompt of {span} tokens"),
            SliceBy::OutputTokens => format!("{replies} with a reply of {span} tokens"),
            SliceBy::Pause => format!("{replies} after a pause of {span} ms"),
        };
        let [p50, p99] = [self.p50, self.p99].map(|value| milliseconds(Some(value)));
        let cached = self.cached.map(|rate| format!("{} of prompt tokens cached", percent(rate)));
        [which, format!("{} p50 {p50}, p99 {p99}", metric.short_name())].into_iter().chain(cached).collect()
    }
}

/// A length or a turn as displayed. Turns are stored from zero and displayed from one.
fn shown(slice_by: SliceBy, value: u32) -> f64 {
    f64::from(value) + if slice_by == SliceBy::Turn { 1.0 } else { 0.0 }
}

impl Detail<'_> {
    /// The chart of latency against prompt length, reply length, turn or pause. `None` if there is nothing to compare.
    pub(super) fn by(&self, slice_by: SliceBy) -> Option<Chart> {
        let metric =
            if slice_by == SliceBy::OutputTokens { Metric::E2el } else { self.first_output_metric() };
        let groups = self.groups(slice_by, metric);
        let (lowest, highest) = (groups.first()?.low, groups.last()?.high);
        if groups.len() == 1 && slice_by != SliceBy::InputTokens {
            return None;
        }
        let points: Vec<(f64, Duration)> = self
            .values(metric)
            .filter_map(|(sample, value)| Some((shown(slice_by, slice_by.of(&sample)?), value)))
            .collect();
        let dots = || points.iter().step_by(points.len().div_ceil(MAX_DOTS).max(1));
        let slowest = max_or_zero(dots().map(|dot| to_ms(dot.1)).chain(groups.iter().map(|group| group.p99)));
        let limit = limit_on(metric, &self.limits).filter(|&limit| limit < 3.0 * slowest);
        let (margin, x_name) = match slice_by {
            SliceBy::Turn => (0.5, "Turn"),
            SliceBy::InputTokens if groups.len() == 1 => (highest / 2.0, "Prompt length, tokens"),
            SliceBy::InputTokens => ((highest - lowest) * 0.03, "Prompt length, tokens"),
            SliceBy::OutputTokens => ((highest - lowest) * 0.03, "Reply length, tokens"),
            SliceBy::Pause => ((highest - lowest) * 0.03, "Pause before the request, ms"),
        };
        let x = Axis::between((lowest - margin).max(0.0), highest + margin, 5).whole();
        let y = Axis::up_to(slowest.max(limit.unwrap_or(0.0)), 5);
        let subtitle = format!("{} in ms. Each dot is one reply, from a sample", metric.short_name());
        let mut plot = Plot::new(title(slice_by, metric, &groups, &points), subtitle, x, y, FRAME);
        plot.grid();
        plot.base(x_name, short);
        for &(length, value) in dots() {
            plot.add(Shape::Dot {
                x: plot.to_percent(length),
                y: plot.to_pixels(to_ms(value)),
                class: "bar quiet",
            });
        }
        if let Some(limit) = limit {
            plot.limit(limit, format!("Limit {limit} ms"));
        }
        plot.series(groups.iter().map(|group| (group.middle(), Some(group.p50))), "series quiet");
        plot.series(groups.iter().map(|group| (group.middle(), Some(group.p99))), "series");
        plot.name(groups.last().map(|last| (last.middle(), last.p99)), -10.0, "p99", "label halo");
        for group in &groups {
            plot.spot((group.middle(), group.p99), Mark::Plain, group.lines(slice_by, metric), None);
        }
        Some(plot.chart)
    }

    fn groups(&self, slice_by: SliceBy, metric: Metric) -> Vec<Group> {
        let has_figure = |row: &Row<'_>| {
            row.outcome() == SampleOutcome::Ok && self.judge.value(&row.sample(), metric).is_some()
        };
        let group = |((low, high), members): ((u32, u32), Vec<Row<'_>>)| {
            let sorted = sorted_ms(samples(&members).filter_map(|sample| self.judge.value(&sample, metric)));
            Some(Group {
                low: shown(slice_by, low),
                high: shown(slice_by, high),
                replies: members.len(),
                p50: percentile(&sorted, 0.5)?,
                p99: percentile(&sorted, 0.99)?,
                cached: cache_hit_rate(samples(&members)),
            })
        };
        slice_by.groups(self.rows.iter().copied().filter(has_figure)).into_iter().filter_map(group).collect()
    }
}

fn title(slice_by: SliceBy, metric: Metric, groups: &[Group], points: &[(f64, Duration)]) -> String {
    let (name, ms) = (metric.short_name(), |value: f64| milliseconds(Some(value)));
    let (things, tokens) =
        if slice_by == SliceBy::InputTokens { ("prompts", "prompt") } else { ("replies", "output") };
    match (groups, slope(points)) {
        ([first, .., last], _) if slice_by == SliceBy::Turn => {
            format!(
                "Median {name} is {} at turn {}, and {} at the last",
                ms(first.p50),
                first.low,
                ms(last.p50)
            )
        }
        ([first, .., last], _) if slice_by == SliceBy::Pause => {
            format!(
                "Median {name} is {} after the shortest pauses, and {} after the longest",
                ms(first.p50),
                ms(last.p50)
            )
        }
        ([only], _) => format!("Every prompt has about {} tokens", number(only.middle().round())),
        (_, Some(slope)) => format!("100 more {tokens} tokens add {} to {name}", ms(slope * 100.0)),
        (_, None) => format!("{name} does not clearly rise with longer {things}"),
    }
}

/// The least-squares slope in milliseconds per token, if it exceeds three standard errors.
fn slope(points: &[(f64, Duration)]) -> Option<f64> {
    let (slope, error) = line_slope(&points.iter().map(|&(x, y)| (x, to_ms(y))).collect::<Vec<_>>())?;
    (slope > 3.0 * error).then_some(slope)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 200 noisy latencies that rise by `micros_per_token` with each token.
    fn noisy_points(micros_per_token: u64) -> Vec<(f64, Duration)> {
        let point = |index: u64| {
            let (tokens, noise) = (index * 5, index * 7919 % 101 * 500);
            (tokens as f64, Duration::from_micros(tokens * micros_per_token + noise))
        };
        (0..200).map(point).collect()
    }

    #[test]
    fn a_slope_above_the_noise_is_found() {
        assert!((slope(&noisy_points(180)).unwrap() - 0.18).abs() < 0.01);
    }

    #[test]
    fn noise_alone_has_no_slope() {
        assert_eq!(slope(&noisy_points(0)), None);
    }

    #[test]
    fn prompts_of_one_length_have_no_slope() {
        assert_eq!(slope(&[(256.0, Duration::from_millis(5)); 50]), None);
    }
}
