//! The commands of the guides and of the README work, and print what those pages show.

use std::ops::Range;
use std::sync::Mutex;
use std::{env, iter, thread};

use super::guide::{Action, Guide};
use super::session::Session;
use super::{excerpt, is_rewriting, pages_in, pictures, write};
use crate::support::retry_after_a_stall;

/// If this variable is set, only the guides whose paths hold its value are run.
const ONLY: &str = "ONLY_GUIDE";
/// How many guides run at the same time. With more, a debug build on two cores falls behind its schedules.
const AT_ONCE: usize = 6;

/// The guides, beginning with those that take longest.
fn guides() -> Vec<Guide> {
    let only = env::var(ONLY).unwrap_or_default();
    let paths = pages_in("docs/guides").into_iter().chain(["README.md".into()]);
    let mut guides: Vec<_> =
        paths.filter(|path| path.to_string_lossy().contains(&only)).map(Guide::read).collect();
    assert!(!guides.is_empty(), "no guide is named {only}");
    guides.sort_by_key(|guide| !guide.runs_a_sweep());
    guides
}

/// Where each output block stands in the guide, with the real output that belongs there.
fn outputs<'a>(session: &'a Session<'_>) -> Vec<(Range<usize>, &'a String)> {
    let places = session.guide.actions.iter().filter_map(|action| match action {
        Action::Show { place, .. } => Some(place.clone()),
        Action::Run { .. } | Action::Write { .. } => None,
    });
    places.zip(&session.outputs).collect()
}

fn check(guide: &Guide) {
    for (place, real) in outputs(&Session::play(guide)) {
        let shown = &guide.text[place];
        let mut missing = excerpt::missing_labels(shown, real);
        missing.retain(|&label| !guide.occasional_labels.iter().any(|occasional| occasional == label));
        assert!(
            !shown.is_empty() && missing.is_empty(),
            "{:?} is stale. Run: scripts/manual guides\nIt shows {missing:?}, and the output is:\n{real}",
            guide.path
        );
    }
}

fn rewrite(guide: &Guide) -> Session<'_> {
    let session = Session::play(guide);
    let mut text = guide.text.clone();
    for (place, real) in outputs(&session).into_iter().rev() {
        text.replace_range(place, real);
    }
    write(&guide.path, text);
    session
}

/// Works on several guides at the same time, since their commands mostly wait for the simulated servers.
fn side_by_side<'a, T: Send>(guides: &'a [Guide], work: fn(&'a Guide) -> T) -> Vec<T> {
    let queue = Mutex::new(guides.iter());
    let next = || queue.lock().unwrap().next();
    thread::scope(|scope| {
        let worker = || iter::from_fn(next).map(work).collect::<Vec<T>>();
        let workers: Vec<_> = (0..AT_ONCE).map(|_| scope.spawn(worker)).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("a guide failed")).collect()
    })
}

#[test]
fn the_guides_do_what_they_show() {
    let guides = guides();
    if is_rewriting() {
        // A browser would disturb the measurements, so it starts only when they have all ended.
        side_by_side(&guides, rewrite).iter().for_each(pictures::retake);
    } else {
        side_by_side(&guides, |guide| retry_after_a_stall(|| check(guide)));
    }
}
