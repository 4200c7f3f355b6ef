//! A long run of steady traffic on several servers behind a balancer, which can be played on any engine at any rate.

use super::curve;
use super::fleet::MAX_POOL;
use super::request::Request;
use crate::base::draw::Key;
use crate::base::units::to_ms;
use crate::load::arrivals::Pace;
use crate::log::model::{CurvePoint, EngineModel};
use crate::plan::Balancer;
use crate::plan::arrival::Arrival;

/// Up to `MAX_POOL` servers are simulated as they are. A larger fleet in turn is simulated as the largest of these sizes
/// that it has. More servers than that gain little, and never lose.
const LARGE_FLEETS: [u32; 3] = [MAX_POOL, 16, 64];

#[derive(Debug)]
pub(crate) struct LongRun {
    requests: Vec<Request>,
    classes: usize,
    /// The servers that share the `requests`, behind a least-loaded balancer.
    pool: usize,
}

impl LongRun {
    /// The number of servers that is simulated for a fleet of `servers`.
    pub fn simulated(servers: u32, balancer: Balancer) -> u32 {
        match balancer {
            Balancer::LeastLoaded => servers.min(MAX_POOL),
            Balancer::RoundRobin => {
                LARGE_FLEETS.into_iter().rfind(|&size| size <= servers).unwrap_or(servers)
            }
        }
    }

    /// A run of requests with the lengths of `lengths`, which reach the balancer by `arrival`.
    pub fn new(
        lengths: &[Request],
        classes: usize,
        arrival: Arrival,
        (servers, balancer): (u32, Balancer),
    ) -> Self {
        let (arrival, pool) = match balancer {
            Balancer::RoundRobin => (arrival.of_every(servers), 1),
            Balancer::LeastLoaded => (arrival, servers as usize),
        };
        let times = Pace::Steady { rate: 1.0, arrival }.arrivals(Key::new(0));
        let requests =
            lengths.iter().zip(times).map(|(&request, at)| Request { at_ms: to_ms(at), ..request });
        Self { requests: requests.collect(), classes, pool }
    }

    /// The number of servers that are simulated together.
    pub fn pool(&self) -> usize {
        self.pool
    }

    /// The latencies of the first `count` requests on `engine`, when each server gets `rps` requests a second.
    pub fn at(&self, engine: &EngineModel, count: usize, rps: f64) -> CurvePoint {
        let requests = &self.requests[..count.min(self.requests.len())];
        curve::simulate_pool(engine, self.pool, requests, self.classes, rps)
    }
}
