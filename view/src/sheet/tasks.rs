//! The load generator's health in each task of a distributed run.

use loadline_shared::analysis::{Health, TaskReport};
use loadline_shared::base::format::{count, number};
use loadline_shared::report::Report;

use super::{Entry, Head, Line, Sheet, Standing};

const MAX_ROWS: usize = 64;

/// The sheet with a row for each task. `None` unless the run was distributed.
pub fn tasks(report: &Report) -> Option<Sheet> {
    let line = |task: &TaskReport| {
        let (word, standing) = match task.health {
            Health::KeptUp => ("Kept up", Standing::Within),
            Health::Behind => ("Behind", Standing::Widening),
            Health::Lost => ("Lost", Standing::Over),
        };
        let mut cells = vec![Entry::Words(task.task.host.clone()), Entry::Mark(word.into(), standing)];
        let counts = [task.task.threads, task.requests, task.errors, task.read_late];
        cells.extend(counts.map(|count| Entry::Figure(number(count as f64))));
        let times = [
            task.lag_p99(),
            task.lag_ms.and_then(|lag| lag.max),
            Some(task.task.clock_offset_ms),
            Some(task.task.clock_uncertainty_ms),
        ];
        cells.extend(times.map(Entry::figure));
        Line { name: task.task.rank.to_string(), is_total: false, cells }
    };
    let mut columns = vec![Head::words("Task"), Head::words("Host"), Head::words("Health")];
    let figures = [
        ("Threads", "count"),
        ("Requests", "total"),
        ("Errors", "count"),
        ("Read late", "replies"),
        ("Lag", "p99, ms"),
        ("Lag", "max, ms"),
        ("Clock", "ahead, ms"),
        ("Clock", "± ms"),
    ];
    columns.extend(figures.map(|(name, unit)| Head::figures(name, unit)));
    let mut note =
        "Each task times its own requests, so differences between the clocks do not affect any latency."
            .to_owned();
    if report.tasks.len() > MAX_ROWS {
        note += &format!(" These are the {MAX_ROWS} least healthy; report.json lists every task.");
    }
    let title = format!("The generator’s {}", count(report.tasks.len() as u64, "task"));
    let rows = report.notable_tasks(MAX_ROWS).into_iter().map(line).collect();
    (!report.tasks.is_empty()).then(|| Sheet::new(title, note, columns, rows))
}
