//! The charts of a run that goes on. They share an axis of time, and a spot for each second.

use super::{Anchor, Axis, Chart, Mark, Plot, greatest, limit_on};
use crate::live::{Live, Second};
use crate::slo::Metric;
use crate::words::{clock, figure, milliseconds, number};

/// The axis is at least this many seconds long, so that the first points do not leap about.
const SHORTEST: f64 = 20.0;

pub fn live(live: &Live, seconds: &[Second]) -> Vec<Chart> {
    let from = seconds.first().filter(|first| first.nth > 0).map_or(0.0, |first| first.at);
    let until = seconds.last().map_or(0.0, |last| last.at).max(from + SHORTEST);
    let timeline = Timeline { live, seconds, x: Axis::clock(from, until) };
    let mut charts = vec![timeline.flow()];
    charts.extend(live.metrics.iter().map(|&metric| timeline.latency(metric)));
    charts.push(timeline.in_flight());
    charts
}

struct Timeline<'a> {
    live: &'a Live,
    seconds: &'a [Second],
    x: Axis,
}

impl Timeline<'_> {
    /// With every other step shaded.
    fn plot(&self, title: &str, subtitle: &str, y: Axis, frame: (f64, f64)) -> Plot {
        let mut plot = Plot::new(title, subtitle, self.x, y, frame);
        self.bands().skip(1).step_by(2).for_each(|(_, from, until)| plot.band(from, until, "phase"));
        plot.grid();
        plot.chart.is_read_across = true;
        plot
    }

    fn bands(&self) -> impl Iterator<Item = (&str, f64, f64)> {
        let now = self.seconds.last().map_or(0.0, |last| last.at);
        let ends = self.live.bands.iter().skip(1).map(|band| band.1).chain([now]);
        self.live.bands.iter().zip(ends).map(|((name, from), until)| (name.as_str(), *from, until.max(*from)))
    }

    fn curve(&self, y: impl Fn(&Second) -> Option<f64>) -> impl Iterator<Item = (f64, Option<f64>)> {
        self.seconds.iter().map(move |second| (second.at, y(second)))
    }

    fn spots(&self, plot: &mut Plot, spot: impl Fn(&Second) -> (Option<f64>, String)) {
        for second in self.seconds {
            let (y, text) = spot(second);
            plot.spot((second.at, y.unwrap_or(0.0)), Mark::Unseen, vec![clock(second.at), text], None);
        }
    }

    fn flow(&self) -> Chart {
        let highest = greatest(self.seconds.iter().flat_map(|second| [second.sent, second.completed]));
        let mut plot = self.plot("Sent and completed", "req/s", Axis::up_to(highest, 3), (24.0, 160.0));
        for (name, from, until) in self.bands() {
            let (from, until) = (plot.across(from), plot.across(until));
            // A narrow step goes by its number.
            let fits = |name: &str, room: f64| until - from > room * name.len() as f64;
            if let Some(name) =
                [Some(name), name.rsplit(' ').next()].into_iter().flatten().find(|name| fits(name, 1.0))
            {
                let class = if fits(name, 3.0) { "tick" } else { "tick wide" };
                plot.text((from.midpoint(until), 16.0), Anchor::Over, name, class);
            }
        }
        let floor = |second: Option<&Second>| second.map(|second| (second.at, Some(0.0)));
        let sent = floor(self.seconds.first()).into_iter().chain(self.curve(|second| Some(second.sent)));
        plot.series(sent.chain(floor(self.seconds.last())), "series area");
        plot.series(self.curve(|second| Some(second.completed)), "series");
        if let Some(last) = self.seconds.last() {
            let y = plot.down(last.completed).min(plot.bottom - 16.0);
            latest(&mut plot, y, format!("{} done", number(last.completed.round())), "label");
            latest(&mut plot, y + 17.0, format!("{} sent", number(last.sent.round())), "tick");
        }
        self.spots(&mut plot, |second| {
            let [sent, completed] = [second.sent, second.completed].map(|rate| number(rate.round()));
            (Some(second.completed), format!("{sent} sent, {completed} completed, {} failed", second.failed))
        });
        plot.chart.legend = vec![("series area", "Sent"), ("series", "Completed")];
        plot.chart
    }

    fn latency(&self, metric: Metric) -> Chart {
        let at = |second: &Second, nth: usize| Some(second.latency.get(&metric)?[nth]);
        let limit = limit_on(metric, &self.live.limits);
        let values = self.seconds.iter().flat_map(|second| [at(second, 0), at(second, 1)]).flatten();
        let y = Axis::holding(values.chain(limit), 3);
        let unit = if y.is_logarithmic() { "ms, log scale" } else { "ms" };
        let mut plot = self.plot(metric.long_name(), unit, y, (8.0, 98.0));
        plot.series(self.curve(|second| at(second, 0)), "series quiet");
        plot.series(self.curve(|second| at(second, 1)), "series");
        if let Some(limit) = limit {
            plot.limit(limit, format!("Limit {limit} ms"));
        }
        if let Some(p99) = self.seconds.last().and_then(|last| at(last, 1)) {
            let y = plot.down(p99);
            latest(&mut plot, y, milliseconds(Some(p99)), "label");
        }
        self.spots(&mut plot, |second| {
            (at(second, 1), format!("p50 {}, p99 {} ms", figure(at(second, 0)), figure(at(second, 1))))
        });
        plot.chart.legend = vec![("series quiet", "p50"), ("series", "p99")];
        plot.chart
    }

    fn in_flight(&self) -> Chart {
        let y = Axis::up_to(greatest(self.seconds.iter().map(|second| second.in_flight as f64)), 2).whole();
        let mut plot = self.plot("In flight", "requests", y, (8.0, 84.0));
        plot.base("", clock);
        plot.series(self.curve(|second| Some(second.in_flight as f64)), "series");
        if let Some(last) = self.seconds.last() {
            let y = plot.down(last.in_flight as f64);
            latest(&mut plot, y, number(last.in_flight as f64), "label");
        }
        self.spots(&mut plot, |second| {
            (Some(second.in_flight as f64), format!("{} in flight", number(second.in_flight as f64)))
        });
        plot.chart
    }
}

/// The latest value of a line, in the margin at its right.
fn latest(plot: &mut Plot, y: f64, text: String, class: &'static str) {
    plot.text((100.0, y + 4.0), Anchor::Right, text, class);
}
