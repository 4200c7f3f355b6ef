//! The charts of a run over time. They share an axis of time, and a spot for each second.

use loadline_shared::base::format::{clock, figure, milliseconds, number};
use loadline_shared::plan::metric::Metric;
use loadline_shared::summary::server_metrics::ServerFigures;

use super::{Anchor, Axis, Chart, Mark, Plot, greatest, limit_on};
use crate::live::{Backdrop, Live, Second};

/// The axis is at least this many seconds long, so that the first points do not leap about.
const SHORTEST: f64 = 20.0;

/// A server that is slow to give its metrics leaves gaps, which a line bridges up to this many points.
const LONGEST_BRIDGE: usize = 8;

type Pick = fn(&ServerFigures) -> Option<f64>;
/// A line and its name.
type Named = (&'static str, Pick);

/// From the server's metrics: a title, a unit, and its one or two lines.
const SERVER: [(&str, &str, &[Named]); 6] = [
    (
        "Requests in the server",
        "by its metrics",
        &[("Waiting", |own| own.waiting), ("Running", |own| own.running)],
    ),
    (
        "Time in the server",
        "mean ms, by its metrics",
        &[("Queue", |own| own.queue_ms), ("Prefill", |own| own.prefill_ms)],
    ),
    (
        "Cache",
        "%, by its metrics",
        &[("KV use", |own| Some(own.kv_use? * 100.0)), ("Hits", |own| Some(own.cache_hit_rate? * 100.0))],
    ),
    ("Preemptions", "by its metrics", &[("Preemptions", |own| own.preemptions)]),
    ("GPU use", "%", &[("Busy", |own| Some(own.gpu_use? * 100.0))]),
    ("GPU power", "W", &[("Power", |own| own.gpu_watts)]),
];

/// Of a run that goes on.
pub fn live(live: &Live, seconds: &[Second]) -> Vec<Chart> {
    let from = seconds.first().filter(|first| first.nth > 0).map_or(0.0, |first| first.at);
    let until = seconds.last().map_or(0.0, |last| last.at).max(from + SHORTEST);
    Timeline { backdrop: &live.backdrop, seconds, x: Axis::clock(from, until), is_live: true }.charts()
}

/// Of a run that is over; none if it lasted only a moment.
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
        plots.extend(self.backdrop.metrics.iter().map(|&metric| self.latency(metric)));
        plots.push(self.in_flight());
        plots.extend(SERVER.iter().filter_map(|&(title, unit, lines)| self.server(title, unit, lines)));
        plots.last_mut().into_iter().for_each(|last| last.base("", clock));
        plots.into_iter().map(|plot| plot.chart).collect()
    }

    /// The latest value of a line, in the margin at its right.
    fn latest(&self, plot: &mut Plot, y: f64, text: String, class: &'static str) {
        if self.is_live {
            plot.text((100.0, y + 4.0), Anchor::Right, text, class);
        }
    }

    /// With every other step shaded.
    fn plot(&self, title: &str, subtitle: &str, y: Axis, frame: (f64, f64)) -> Plot {
        let mut plot = Plot::new(title, subtitle, self.x, y, frame);
        self.bands().skip(1).step_by(2).for_each(|(_, from, until)| plot.band(from, until, "phase"));
        self.backdrop.outages.iter().for_each(|&(from, until)| plot.band(from, until, "interval fail"));
        plot.grid();
        self.backdrop.recoveries.iter().for_each(|&at| plot.guide(at, None, "guide pass", ""));
        plot.chart.is_read_across = true;
        plot
    }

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
            plot.spot((second.at, y.unwrap_or(0.0)), Mark::Unseen, vec![clock(second.at), text], None);
        }
    }

    fn flow(&self) -> Plot {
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
            self.latest(&mut plot, y, format!("{} done", number(last.completed.round())), "label");
            self.latest(&mut plot, y + 17.0, format!("{} sent", number(last.sent.round())), "tick");
        }
        self.spots(&mut plot, |second| {
            let [sent, completed] = [second.sent, second.completed].map(|rate| number(rate.round()));
            (Some(second.completed), format!("{sent} sent, {completed} completed, {} failed", second.failed))
        });
        plot.chart.legend = vec![("series area", "Sent"), ("series", "Completed")];
        for &(from, until) in &self.backdrop.outages {
            plot.text((plot.across(from.midpoint(until)), 38.0), Anchor::Over, "Outage", "label halo fail");
        }
        for &at in &self.backdrop.recoveries {
            plot.text((plot.across(at), 54.0), Anchor::Right, "Recovered", "label halo pass");
        }
        plot
    }

    fn latency(&self, metric: Metric) -> Plot {
        let at = |second: &Second, nth: usize| Some(second.latency.get(&metric)?[nth]);
        let limit = limit_on(metric, &self.backdrop.limits);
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
            self.latest(&mut plot, y, milliseconds(Some(p99)), "label");
        }
        self.spots(&mut plot, |second| {
            (at(second, 1), format!("p50 {}, p99 {} ms", figure(at(second, 0)), figure(at(second, 1))))
        });
        plot.chart.legend = vec![("series quiet", "p50"), ("series", "p99")];
        plot
    }

    fn in_flight(&self) -> Plot {
        let y = Axis::up_to(greatest(self.seconds.iter().map(|second| second.in_flight as f64)), 2).whole();
        let mut plot = self.plot("In flight", "requests", y, (8.0, 84.0));
        plot.series(self.curve(|second| Some(second.in_flight as f64)), "series");
        if let Some(last) = self.seconds.last() {
            let y = plot.down(last.in_flight as f64);
            self.latest(&mut plot, y, number(last.in_flight as f64), "label");
        }
        self.spots(&mut plot, |second| {
            (Some(second.in_flight as f64), format!("{} in flight", number(second.in_flight as f64)))
        });
        plot
    }

    /// `None` if the server has told nothing of it, or there was never a preemption.
    fn server(&self, title: &str, unit: &str, lines: &[Named]) -> Option<Plot> {
        let values = |pick: Pick| self.seconds.iter().filter_map(move |second| pick(&second.server));
        let told: Vec<_> = lines
            .iter()
            .zip(["series", "series quiet"])
            .filter(|(line, _)| values(line.1).next().is_some())
            .collect();
        let highest = told.iter().flat_map(|(line, _)| values(line.1)).reduce(f64::max)?;
        if highest == 0.0 && lines.len() == 1 {
            return None;
        }
        let mut plot = self.plot(title, unit, Axis::up_to(highest, 2), (8.0, 84.0));
        for &(&(name, pick), class) in told.iter().rev() {
            let points: Vec<(f64, Option<f64>)> = self.curve(|second| pick(&second.server)).collect();
            let runs = points.chunk_by(|a, b| a.1.is_some() == b.1.is_some());
            plot.series(
                runs.filter(|run| run[0].1.is_some() || run.len() > LONGEST_BRIDGE).flatten().copied(),
                class,
            );
            plot.chart.legend.extend((lines.len() > 1).then_some((class, name)));
        }
        self.spots(&mut plot, |second| {
            let each =
                told.iter().map(|((name, pick), _)| format!("{name} {}", figure(pick(&second.server))));
            (told[0].0.1(&second.server), each.collect::<Vec<_>>().join(", "))
        });
        Some(plot)
    }
}
