//! The time before a run has a folder, in which the app lists the run as waiting and can cancel it.

use std::time::Duration;

use loadline_shared::plan::Plan;
use loadline_shared::summary::Summary;
use loadline_view::protocol::WaitingStart;
use loadline_view::words;

use super::grants::Grants;
use crate::os::clock::since_epoch;
use crate::store::{Place, StartMark};

/// How often a waiting run looks whether it has been cancelled.
const CANCEL_POLL: Duration = Duration::from_millis(100);

/// A run's entry in the list of waiting starts. Dropping it takes the run off that list.
pub struct Waiting(Option<StartMark>);

impl Waiting {
    /// Lists a run of `plan` as waiting. If the mark cannot be written, the run is not listed but still goes ahead: it
    /// reports an unwritable folder when it creates its own.
    pub fn announce(plan: &Plan, grants: &Grants, place: &Place) -> Self {
        let (plan, _) = grants.without_secrets(plan);
        let mut setup = Summary::new(&plan).setup;
        setup.since_epoch = since_epoch();
        let start = WaitingStart {
            id: format!("{:016x}", rand::random::<u64>()),
            title: words::title(&setup),
            when: words::when(&setup),
            since_epoch: setup.since_epoch,
            labels: words::labels(&setup.labels),
            wait: plan.target.wait.map(|wait| wait.to_string()),
        };
        Self(StartMark::create(place.folder(), &start).ok())
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.as_ref().is_some_and(StartMark::is_cancelled)
    }

    /// Waits until the start is cancelled.
    pub async fn cancelled(&self) {
        while !self.is_cancelled() {
            tokio::time::sleep(CANCEL_POLL).await;
        }
    }
}
