//! Plays given traffic through many servers behind a balancer.

use super::replay::{Refusals, replay_pool};
use super::request::{Latency, Request};
use crate::log::model::EngineModel;
use crate::plan::Balancer;

/// A least-loaded balancer is simulated over at most this many servers. A larger fleet is taken to be such pools, which
/// get their requests in turn. One large pool does at least as well, so this errs on the safe side.
pub(super) const MAX_POOL: u32 = 8;
/// Pools are alike, so no more of them are simulated once they have served this many requests.
const ENOUGH_REQUESTS: usize = 60_000;

/// Some or all of `requests` with their latencies, on so many `servers`. They are in no particular order.
pub(crate) fn replay_fleet(
    engine: &EngineModel,
    (servers, balancer): (u32, Balancer),
    requests: &[Request],
) -> Vec<(Request, Latency)> {
    let servers = servers as usize;
    let pool = if balancer == Balancer::LeastLoaded { MAX_POOL as usize } else { 1 };
    let (pools, mut served) = (servers.div_ceil(pool), Vec::new());
    for nth in 0..pools.min(requests.len()) {
        // In each round of the balancer, this pool gets every request at these places.
        let places = || (nth..servers).step_by(pools);
        let of_pool: Vec<Request> = requests
            .chunks(servers)
            .flat_map(|round| places().map_while(|place| round.get(place)))
            .copied()
            .collect();
        let latencies = replay_pool(engine, places().len(), &of_pool, 1.0, Refusals::ByModel);
        served.extend(of_pool.into_iter().zip(latencies));
        if served.len() >= ENOUGH_REQUESTS {
            break;
        }
    }
    served
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::log::model::Scheduling;
    use crate::model::replay::tests::{engine, request};

    /// The longest TTFT when every second request has a long reply, on servers of one slot each.
    fn longest_ttft(servers: u32, balancer: Balancer, scheduling: Scheduling) -> f32 {
        let engine = EngineModel { max_sequences: Some(1), ..engine(scheduling) };
        let requests: Vec<Request> = (0..40)
            .map(|nth| request(f64::from(nth) * 300.0, 100, if nth % 2 == 0 { 70 } else { 2 }))
            .collect();
        let served = replay_fleet(&engine, (servers, balancer), &requests);
        assert_eq!(served.len(), requests.len());
        served.iter().map(|(_, latency)| latency.ttft).fold(0.0, f32::max)
    }

    #[test]
    fn a_least_loaded_balancer_avoids_the_queue_that_round_robin_builds() {
        for scheduling in [Scheduling::Slots, Scheduling::ChunkedPrefill] {
            let [in_turn, least_loaded] = [Balancer::RoundRobin, Balancer::LeastLoaded]
                .map(|balancer| longest_ttft(2, balancer, scheduling));
            assert!(in_turn > 1500.0 && least_loaded < 700.0, "{in_turn} and {least_loaded}");
        }
    }

    #[test]
    fn a_fleet_of_any_size_serves_each_request_once() {
        for servers in [3, 9, 17, 1000] {
            assert!(longest_ttft(servers, Balancer::LeastLoaded, Scheduling::Slots) < 700.0);
        }
    }
}
