//! A session as a waterfall: a row for each turn, with the wait before it, its first token and its end.

use loadline_shared::analysis::Figures;
use loadline_shared::base::format::{count, number, percent};
use loadline_shared::base::units::{Time, to_ms};
use loadline_shared::summary::{SessionExample, Sessions, TurnTimes};

use super::precise;
use crate::chart::{Anchor, Axis, Chart, FRAME, Mark, Plot, Shape};
use crate::words::long_time;

/// The CSS class of each kind of bar, and its key in the legend.
const WAIT: (&str, &str) = ("bar wait", "Tools or think time");
const FIRST_TOKEN: (&str, &str) = ("bar", "To the first token");
const REPLY: (&str, &str) = ("bar quiet", "Reply");
const OF_CHILD: (&str, &str) = ("bar child", "A sub-agent’s request");
/// The limits on the height of a bar, in pixels.
const BAR_HEIGHTS: (f64, f64) = (1.0, 12.0);
/// No bar is narrower than this, in percent.
const MIN_BAR_WIDTH: f64 = 0.15;

/// The waterfalls of a typical session and of the slowest. There are none if no session finished.
pub(super) fn waterfalls(sessions: &Sessions, figures: &Figures) -> Vec<Chart> {
    let median = figures.latency.session.and_then(|times| Time::try_from_secs_f64(times.p50 / 1e3).ok());
    let (typical, slowest) = (sessions.closest_to(median.unwrap_or_default()), sessions.slowest());
    let named = [("One session", typical.filter(|_| typical != slowest)), ("The slowest session", slowest)];
    named.into_iter().filter_map(|(name, example)| Some(waterfall(name, example?))).collect()
}

fn waterfall(name: &str, SessionExample { session, turns }: &SessionExample) -> Chart {
    let seconds = |at: Time| at.saturating_sub(session.due).as_secs_f64();
    let server_share = percent(session.at_server.div_duration_f64(session.time()));
    let title =
        format!("{name} took {}, {server_share} of it at the server", long_time(to_ms(session.time())));
    let children = turns.iter().map(|turn| turn.agent).max().unwrap_or(0);
    let of_children =
        (children > 0).then(|| format!(", with those of {}", count(children.into(), "sub-agent")));
    let subtitle = format!(
        "A row for each of its {}{}",
        count(turns.len() as u64, "request"),
        of_children.unwrap_or_default()
    );
    let (rows, x) = (turns.len() as f64, Axis::between(0.0, seconds(session.ended), 5));
    let mut plot = Plot::new(title, subtitle, x, Axis::between(0.0, rows, 1), FRAME);
    for tick in x.ticks() {
        plot.guide(tick, None, "grid", "");
    }
    plot.base("Time in the session, s", precise);
    plot.text((0.0, plot.top + 8.0), Anchor::Left, "1", "tick");
    if turns.len() > 1 {
        plot.text((0.0, plot.bottom), Anchor::Left, number(rows), "tick");
    }
    let height = ((plot.bottom - plot.top) / rows * 0.75).clamp(BAR_HEIGHTS.0, BAR_HEIGHTS.1);
    for (row, turn) in turns.iter().enumerate() {
        let middle = rows - row as f64 - 0.5;
        let wait = turn.pause.map(|pause| (turn.began.saturating_sub(pause), turn.began, WAIT));
        let at_server = match turn.agent {
            0 => vec![(turn.first_token, turn.ended, REPLY), (turn.began, turn.first_token, FIRST_TOKEN)],
            _ => vec![(turn.began, turn.ended, OF_CHILD)],
        };
        for (from, until, (class, _)) in
            wait.into_iter().chain(at_server).filter(|(from, until, _)| from < until)
        {
            let (x, y) = (plot.to_percent(seconds(from)), plot.to_pixels(middle) - height / 2.0);
            let width = (plot.to_percent(seconds(until)) - x).max(MIN_BAR_WIDTH);
            plot.add(Shape::Rect { x, y, width, height, class });
        }
        plot.spot((seconds(turn.began), middle), Mark::Hidden, describe(row, turn), None);
    }
    plot.chart.legend =
        [FIRST_TOKEN, REPLY, WAIT].into_iter().chain((children > 0).then_some(OF_CHILD)).collect();
    plot.chart
}

/// The tooltip of a turn.
fn describe(row: usize, turn: &TurnTimes) -> Vec<String> {
    let time = |until: Time| long_time(to_ms(until.saturating_sub(turn.began)));
    let agent = if turn.agent == 0 { String::new() } else { format!(", by sub-agent {}", turn.agent) };
    let waited_for = if turn.has_tool_results { "for tools" } else { "of think time" };
    let [input, cached, output] =
        [turn.tokens.input, turn.tokens.cached, turn.tokens.output].map(|tokens| number(tokens as f64));
    let cached = if turn.tokens.cached > 0 { format!(" ({cached} cached)") } else { String::new() };
    let lines = [
        Some(format!("Request {}{agent}", row + 1)),
        turn.pause.map(|pause| format!("After {} {waited_for}", long_time(to_ms(pause)))),
        turn.is_compacted.then(|| "A summary replaced the history".into()),
        Some(format!("{input} input tokens{cached}, {output} output tokens")),
        Some(format!("First token after {}, last after {}", time(turn.first_token), time(turn.ended))),
    ];
    lines.into_iter().flatten().collect()
}
