//! The charts of a run over time. They share a time axis, and each has a spot for every second.

use loadline_shared::base::format::{clock, figure, milliseconds, number};
use loadline_shared::plan::metric::Metric;
use loadline_shared::summary::server_metrics::ServerFigures;

use super::{Anchor, Axis, Chart, Frame, Mark, Plot, limit_on, max_or_zero};
use crate::live::{Backdrop, Live, Second};

/// The shortest time axis of a live run, so that the first points do not jump about as the axis grows.
const MIN_AXIS_SECONDS: f64 = 20.0;

/// A line is drawn across a gap of up to this many points. A server that is slow to give its metrics leaves such gaps.
const MAX_BRIDGED_POINTS: usize = 8;

/// The distance in pixels between the labels in the right margin.
const LABEL_SPACING: f64 = 17.0;

type Pick = fn(&ServerFigures) -> Option<f64>;
/// A line's name, and how to read its value.
type NamedLine = (&'static str, Pick);

/// The charts of the server's metrics. Each has a title, a unit, and one or two lines.
const SERVER_CHARTS: [(&str, &str, &[NamedLine]); 6] = [
    (
        "Requests in the server",
        "from the server’s metrics",
        &[("Waiting", |server| server.waiting), ("Running", |server| server.running)],
    ),
    (
        "Time in the server",
        "mean ms, from the server’s metrics",
        &[("Queue", |server| server.queue_ms), ("Prefill", |server| server.prefill_ms)],
    ),
    (
        "Cache",
        "%, from the server’s metrics",
        &[
            ("KV cache in use", |server| Some(server.kv_use? * 100.0)),
            ("Prefix cache hits", |server| Some(server.cache_hit_rate? * 100.0)),
        ],
    ),
    ("Preemptions", "from the server’s metrics", &[("Preemptions", |server| server.preemptions)]),
    ("GPU use", "%", &[("Busy", |server| Some(server.gpu_use? * 100.0))]),
    ("GPU power", "W", &[("Power", |server| server.gpu_watts)]),
];

/// The charts of a run in progress.
pub fn live(live: &Live, seconds: &[Second]) -> Vec<Chart> {
    let from = seconds.first().filter(|first| first.nth > 0).map_or(0.0, |first| first.at);
    let until = seconds.last().map_or(0.0, |last| last.at).max(from + MIN_AXIS_SECONDS);
    Timeline { backdrop: &live.backdrop, seconds, x: Axis::clock(from, until), is_live: true }.charts()
}

/// The charts of a run that has ended. Empty if there are fewer than two points.
pub fn history(backdrop: &Backdrop, seconds: &[Second]) -> Vec<Chart> {
    let [_, .., last] = seconds else { return Vec::new() };
    Timeline { backdrop, seconds, x: Axis::clock(0.0, last.at), is_live: false }.charts()
}

struct Timeline<'a> {
    backdrop: &'a Backdrop,
    is_live: bool,
    seconds: &'a [Second],
    x: Axis,
}

impl Timeline<'_> {
    fn charts(&self) -> Vec<Chart> {
        let mut plots = vec![self.flow()];
        // A server may ignore the request for a stream. A live chart waits for its first value.
        let has_values = |metric: &&Metric| {
            self.is_live || self.seconds.iter().any(|second| second.latency.contains_key(metric))
        };
        plots.extend(self.backdrop.metrics.iter().filter(has_values).map(|&metric| self.latency(metric)));
        plots.push(self.in_flight());
        plots
            .extend(SERVER_CHARTS.iter().filter_map(|&(title, unit, lines)| self.server(title, unit, lines)));
        if let Some(last) = plots.last_mut() {
            last.base("", clock);
        }
        plots.into_iter().map(|plot| plot.chart).collect()
    }

    /// In a live run, writes the latest value of a line in the right margin.
    fn latest(&self, plot: &mut Plot, y: f64, text: String, class: &'static str) {
        if self.is_live {
            plot.text((100.0, y + 4.0), Anchor::Right, text, class);
        }
    }

    /// Starts a plot with every other step shaded, and with the outages and recoveries marked.
    fn plot(&self, title: &str, subtitle: &str, y: Axis, frame: Frame) -> Plot {
        let mut plot = Plot::new(title, subtitle, self.x, y, frame);
        self.bands().skip(1).step_by(2).for_each(|(_, from, until)| plot.band(from, until, "phase"));
        self.backdrop.outages.iter().for_each(|&(from, until)| plot.band(from, until, "interval fail"));
        plot.grid();
        self.backdrop.recoveries.iter().for_each(|&at| plot.guide(at, None, "guide pass", ""));
        plot.chart.is_read_across = true;
        plot
    }

    /// The name, start and end of each band.
    fn bands(&self) -> impl Iterator<Item = (&str, f64, f64)> {
        let now = self.seconds.last().map_or(0.0, |last| last.at);
        let ends = self.backdrop.bands.iter().skip(1).map(|band| band.1).chain([now]);
        self.backdrop
            .bands
            .iter()
            .zip(ends)
            .map(|((name, from), until)| (name.as_str(), *from, until.max(*from)))
    }

    fn curve(&self, y: impl Fn(&Second) -> Option<f64>) -> impl Iterator<Item = (f64, Option<f64>)> {
        self.seconds.iter().map(move |second| (second.at, y(second)))
    }

    fn spots(&self, plot: &mut Plot, spot: impl Fn(&Second) -> (Option<f64>, String)) {
        for second in self.seconds {
            let (y, text) = spot(second);
            plot.spot((second.at, y.unwrap_or(0.0)), Mark::Hidden, vec![clock(second.at), text], None);
        }
    }

    /// The chart of requests sent, completed and failed, which also names the steps and outages.
    fn flow(&self) -> Plot {
        let highest = max_or_zero(
            self.seconds.iter().flat_map(|second| [second.sent, second.completed, second.failed]),
        );
        let mut plot =
            self.plot("Requests", "per second", Axis::up_to(highest, 3), Frame { top: 24.0, bottom: 160.0 });
        for (name, from, until) in self.bands() {
            let (from, until) = (plot.to_percent(from), plot.to_percent(until));
            // If a step's name does not fit, show only its last word, which is its number.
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
        plot.chart.legend = vec![("series area", "Sent"), ("series", "Completed")];
        let has_failures = self.seconds.iter().any(|second| second.failed > 0.0);
        if has_failures {
            plot.series(self.curve(|second| Some(second.failed)), "series fail");
            plot.chart.legend.push(("series fail", "Failed"));
        }
        if let Some(last) = self.seconds.last() {
            let mut labels = vec![(last.completed, "done", "label"), (last.sent, "sent", "tick")];
            labels.extend(has_failures.then_some((last.failed, "failed", "label fail")));
            let top =
                plot.to_pixels(last.completed).min(plot.bottom - LABEL_SPACING * (labels.len() - 1) as f64);
            for (row, (rate, word, class)) in labels.into_iter().enumerate() {
                let text = format!("{} {word}", number(rate.round()));
                self.latest(&mut plot, top + LABEL_SPACING * row as f64, text, class);
            }
        }
        self.spots(&mut plot, |second| {
            // A rate under 1 is not rounded, so that a single failure in a long run does not read as none.
            let [sent, completed, failed] = [second.sent, second.completed, second.failed]
                .map(|rate| number(if rate < 1.0 { rate } else { rate.round() }));
            (Some(second.completed), format!("{sent} sent, {completed} completed, {failed} failed"))
        });
        for &(from, until) in &self.backdrop.outages {
            plot.text(
                (plot.to_percent(from.midpoint(until)), 38.0),
                Anchor::Over,
                "Outage",
                "label halo fail",
            );
        }
        for &at in &self.backdrop.recoveries {
            plot.text((plot.to_percent(at), 54.0), Anchor::Right, "Recovered", "label halo pass");
        }
        plot
    }

    fn latency(&self, metric: Metric) -> Plot {
        let p50 = |second: &Second| second.latency.get(&metric).map(|&[p50, _]| p50);
        let p99 = |second: &Second| second.latency.get(&metric).map(|&[_, p99]| p99);
        let limit = limit_on(metric, &self.backdrop.limits);
        let values = self.seconds.iter().flat_map(|second| [p50(second), p99(second)]).flatten();
        let y = Axis::fitting(values.chain(limit), 3);
        let unit = if y.is_logarithmic() { "ms, log scale" } else { "ms" };
        let mut plot = self.plot(metric.long_name(), unit, y, Frame { top: 8.0, bottom: 98.0 });
        plot.series(self.curve(p50), "series quiet");
        plot.series(self.curve(p99), "series");
        if let Some(limit) = limit {
            plot.limit(limit, format!("Limit {limit} ms"));
        }
        if let Some(latest) = self.seconds.last().and_then(p99) {
            let y = plot.to_pixels(latest);
            self.latest(&mut plot, y, milliseconds(Some(latest)), "label");
        }
        self.spots(&mut plot, |second| {
            (p99(second), format!("p50 {}, p99 {} ms", figure(p50(second)), figure(p99(second))))
        });
        plot.chart.legend = vec![("series quiet", "p50"), ("series", "p99")];
        plot
    }

    fn in_flight(&self) -> Plot {
        let y =
            Axis::up_to(max_or_zero(self.seconds.iter().map(|second| second.in_flight as f64)), 2).whole();
        let mut plot =
            self.plot("In flight", "requests sent and not yet finished", y, Frame { top: 8.0, bottom: 84.0 });
        plot.series(self.curve(|second| Some(second.in_flight as f64)), "series");
        if let Some(last) = self.seconds.last() {
            let y = plot.to_pixels(last.in_flight as f64);
            self.latest(&mut plot, y, number(last.in_flight as f64), "label");
        }
        self.spots(&mut plot, |second| {
            (Some(second.in_flight as f64), format!("{} in flight", number(second.in_flight as f64)))
        });
        plot
    }

    /// A chart of the server's metrics. `None` if no line has a value, or if the only line is always zero.
    fn server(&self, title: &str, unit: &str, lines: &[NamedLine]) -> Option<Plot> {
        let values = |pick: Pick| self.seconds.iter().filter_map(move |second| pick(&second.server));
        let reported: Vec<_> = lines
            .iter()
            .zip(["series", "series quiet"])
            .filter(|(line, _)| values(line.1).next().is_some())
            .collect();
        let highest = reported.iter().flat_map(|(line, _)| values(line.1)).reduce(f64::max)?;
        if highest == 0.0 && lines.len() == 1 {
            return None;
        }
        let mut plot = self.plot(title, unit, Axis::up_to(highest, 2), Frame { top: 8.0, bottom: 84.0 });
        for &(&(name, pick), class) in reported.iter().rev() {
            let points: Vec<(f64, Option<f64>)> = self.curve(|second| pick(&second.server)).collect();
            let runs = points.chunk_by(|a, b| a.1.is_some() == b.1.is_some());
            plot.series(
                runs.filter(|run| run[0].1.is_some() || run.len() > MAX_BRIDGED_POINTS).flatten().copied(),
                class,
            );
            plot.chart.legend.extend((lines.len() > 1).then_some((class, name)));
        }
        self.spots(&mut plot, |second| {
            let each =
                reported.iter().map(|((name, pick), _)| format!("{name} {}", figure(pick(&second.server))));
            let (&(_, first_line), _) = reported[0];
            (first_line(&second.server), each.collect::<Vec<_>>().join(", "))
        });
        Some(plot)
    }
}
