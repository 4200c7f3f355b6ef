//! The series that are read from a server's Prometheus metrics.

use std::collections::BTreeMap;

keywords! {
    pub enum Series: "a series of metrics" {
        Running = "running",
        Waiting = "waiting",
        /// From 0 to 1, of the fullest engine.
        KvUse = "kv_use",
        /// From 0 to 1, summed over `gpus`.
        GpuUse = "gpu_use",
        Gpus = "gpus",
        GpuWatts = "gpu_watts",
        /// The requests in a frontend such as Dynamo's that have had their first token, and those that have not.
        FrontendRunning = "frontend_running",
        FrontendWaiting = "frontend_waiting",
        // The rest are totals since the server started.
        CacheHits = "cache_hits",
        CacheQueries = "cache_queries",
        Preemptions = "preemptions",
        QueueSeconds = "queue_seconds",
        Queued = "queued",
        PrefillSeconds = "prefill_seconds",
        Prefilled = "prefilled",
        FrontendCacheHits = "frontend_cache_hits",
        FrontendCacheQueries = "frontend_cache_queries",
    }
}

impl Series {
    pub(crate) fn is_total(self) -> bool {
        self >= Self::CacheHits
    }
}

/// One scrape.
pub type Reading = BTreeMap<Series, f64>;
