//! Works out what each request waited for, from when the requests of an agent and of its sub-agents began and ended.

use loadline_shared::load::workload::Trigger;

use super::link::{RecordedRequest, Wait};

/// Recorded times are rounded, so a request that began this many seconds before another ended still followed it.
pub const TOLERANCE_S: f64 = 1e-3;

/// The requests of one agent in the order of their starts, each as its index and the time at which it ended.
pub type Agent = [(usize, f64)];

/// Makes each request of an agent wait for the one before it.
pub fn chain(requests: &mut [RecordedRequest], agent: &Agent) {
    for &[(before, ended), (index, _)] in agent.array_windows() {
        let pause = requests[index].at - ended;
        requests[index].waits.push(Wait::after(before, pause));
    }
}

/// Makes a `child` start from its parent's latest request. Unless it runs in the background, the parent's first request
/// after the child's end waits for it. [`chain`] must have been called for the parent.
pub fn attach(requests: &mut [RecordedRequest], parent: &Agent, child: &Agent, is_background: bool) {
    let (Some(&(first, _)), Some(&(last, child_ended))) = (child.first(), child.last()) else { return };
    let began = requests[first].at;
    let before = parent.partition_point(|&(index, _)| requests[index].at <= began);
    if let Some(&(on, ended)) = parent[..before].last() {
        requests[first].waits.push(match began + TOLERANCE_S < ended {
            true => Wait { on, trigger: Trigger::Start, seconds: began - requests[on].at },
            false => Wait::after(on, began - ended),
        });
    }
    let joining =
        parent[before..].iter().find(|&&(index, _)| requests[index].at + TOLERANCE_S >= child_ended);
    if let Some(&(index, _)) = joining.filter(|_| !is_background) {
        // The recorded pause before the request includes the child's work, which a faster server shortens.
        let request = &mut requests[index];
        let pause = request.waits.iter().map(|wait| wait.seconds).fold(request.at - child_ended, f64::min);
        request.waits.push(Wait::after(last, pause));
        request
            .waits
            .iter_mut()
            .filter(|wait| wait.trigger == Trigger::End)
            .for_each(|wait| wait.seconds = pause);
        request.is_tool_result = true;
    }
}
