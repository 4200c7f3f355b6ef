//! The frontier of throughput against the speed that one user gets, over several servers.

use loadline_shared::base::format::number;
use loadline_shared::report::ranking::{Ranking, Standing};
use loadline_shared::verdict::Verdict;

use super::axis::Y_HEADROOM;
use super::{Axis, Chart, Frame, Mark, Plot, Shape, X_HEADROOM, max_or_zero, short};

const FRAME: Frame = Frame { top: 16.0, bottom: 340.0 };
const FRONTIER: &str = "series frontier";
const BEST: &str = "series tint1";

/// The measured loads of each server, and the frontier over them all. `None` if no speed was measured.
pub fn frontier(ranking: &Ranking) -> Option<Chart> {
    let frontier = ranking.frontier();
    let x = Axis::between(0.0, frontier.first()?.per_user * X_HEADROOM, 6);
    let y = Axis::up_to(max_or_zero(frontier.iter().map(|point| point.throughput)) * Y_HEADROOM, 5);
    let unit = if ranking.has_gpus() { "Output tokens/s per GPU" } else { "Output tokens/s" };
    let mut plot =
        Plot::new("Throughput against speed", format!("{unit}. The numbers are the ranks."), x, y, FRAME);
    plot.grid();
    plot.base("Output tokens/s per user", short);
    let line_of = |standing: &Standing| -> Vec<(f64, f64)> {
        standing.points.iter().map(|&point| (point.per_user, ranking.throughput(standing, point))).collect()
    };
    plot.series(frontier.iter().map(|point| (point.per_user, Some(point.throughput))), FRONTIER);
    for (rank, standing) in ranking.standings.iter().enumerate().rev() {
        let is_best = ranking.best() == Some(standing);
        // Only the best server has enough loads for a line. Between few loads, a line would cross the frontier.
        if is_best {
            let mut line = line_of(standing);
            line.sort_by(|a, b| b.0.total_cmp(&a.0));
            plot.series(line.into_iter().map(|(x, y)| (x, Some(y))), BEST);
        }
        for (point, (per_user, throughput)) in standing.points.iter().zip(line_of(standing)) {
            let is_on_frontier = frontier.iter().any(|each| each.rank == rank && each.per_user == per_user);
            let verdict = if point.meets_slo { Verdict::Pass } else { Verdict::Fail };
            let mark = match is_best || is_on_frontier {
                true if ranking.has_slo => Mark::Of(verdict),
                true => Mark::Plain,
                false => {
                    plot.add(Shape::Dot {
                        x: plot.to_percent(per_user),
                        y: plot.to_pixels(throughput),
                        class: "knot tint0",
                    });
                    Mark::Hidden
                }
            };
            let mut lines = vec![
                format!("{}. {}", rank + 1, standing.name),
                format!("{unit}: {}", number(throughput)),
                format!("Output tokens/s per user: {}", number(per_user)),
            ];
            lines.extend((!point.meets_slo).then(|| "This load is above the SLO load.".into()));
            plot.spot((per_user, throughput), mark, lines, None);
        }
    }
    // Each stretch of the frontier is labelled with its server's rank, at its highest throughput.
    let stretches = frontier.chunk_by(|a, b| a.rank == b.rank).filter_map(<[_]>::last);
    let labels =
        stretches.map(|end| ((end.per_user, end.throughput), (end.rank + 1).to_string(), "label halo"));
    plot.label_points(labels);
    plot.chart.legend.extend([(FRONTIER, "Frontier"), (BEST, "Best"), ("tint0", "Others")]);
    if ranking.has_slo {
        plot.chart.legend.extend([("pass", "Within the SLO"), ("fail", "Above it")]);
    }
    Some(plot.chart)
}
