//! A server with continuous batching: a frontend, and the replicas and prefill workers behind it.

use super::replica::Replica;
use super::{Refusals, Server, least_loaded};
use crate::log::model::{EngineModel, Routing, Scheduling};
use crate::model::request::{Latency, Request};

pub(super) struct Frontend<'a> {
    engine: &'a EngineModel,
    requests: &'a [Request],
    refusals: Refusals,
    replicas: Vec<Replica<'a>>,
    /// When each prefill worker is next free.
    prefill_workers: Vec<f64>,
    submitted: usize,
}

impl<'a> Frontend<'a> {
    pub fn new(engine: &'a EngineModel, requests: &'a [Request], stretch: f64, refusals: Refusals) -> Self {
        Self {
            engine,
            requests,
            refusals,
            replicas: (0..engine.decoders()).map(|_| Replica::new(engine, requests, stretch)).collect(),
            prefill_workers: vec![0.0; engine.replicas as usize],
            submitted: 0,
        }
    }

    fn in_flight_of(&mut self, replica: usize, at_ms: f64, latencies: &mut [Latency]) -> usize {
        self.replicas[replica].advance(at_ms, latencies);
        self.replicas[replica].in_flight(at_ms)
    }
}

impl Server for Frontend<'_> {
    fn in_flight(&mut self, at_ms: f64, latencies: &mut [Latency]) -> usize {
        (0..self.replicas.len()).map(|nth| self.in_flight_of(nth, at_ms, latencies)).sum()
    }

    fn submit(&mut self, index: usize, at_ms: f64, latencies: &mut [Latency]) {
        let (engine, request, count, turn) =
            (self.engine, &self.requests[index], self.replicas.len(), self.submitted);
        self.submitted += 1;
        let chosen = match engine.routing {
            Routing::RoundRobin => turn % count,
            Routing::LeastLoaded => least_loaded(count, turn, |nth| self.in_flight_of(nth, at_ms, latencies)),
        };
        let replica = &mut self.replicas[chosen];
        replica.advance(at_ms, latencies);
        if self.refusals.apply(
            engine,
            request,
            replica.waiting(at_ms) * count,
            replica.in_flight(at_ms) * count,
        ) {
            return;
        }
        let ready_ms = if engine.scheduling == Scheduling::PrefillApart {
            let (prefill_ms, worker) = (engine.prefill_alone_ms(request), turn % self.prefill_workers.len());
            self.prefill_workers[worker] = self.prefill_workers[worker].max(at_ms) + prefill_ms;
            self.prefill_workers[worker] + engine.lookahead * prefill_ms
        } else {
            at_ms
        };
        replica.enqueue(index, ready_ms);
    }

    fn finish(&mut self, latencies: &mut [Latency]) {
        self.replicas.iter_mut().for_each(|replica| replica.advance(f64::INFINITY, latencies));
    }
}
