//! The series that are read from a server's Prometheus metrics.

use std::collections::BTreeMap;

keywords! {
    /// A figure that loadline reads from the metrics of any engine, whatever that engine calls it.
    pub enum Series: "a series of metrics" {
        /// The requests that are being served.
        Running = "running",
        /// The requests in the queue.
        Waiting = "waiting",
        /// The use of the KV cache in the fullest engine, from 0 to 1.
        KvUse = "kv_use",
        /// The sum over all GPUs of each one's use, which is from 0 to 1.
        GpuUse = "gpu_use",
        /// The number of GPUs.
        Gpus = "gpus",
        /// The power that all GPUs draw together.
        GpuWatts = "gpu_watts",
        /// The requests in a frontend such as Dynamo's that have had their first token.
        FrontendRunning = "frontend_running",
        /// The requests in such a frontend that still wait for their first token.
        FrontendWaiting = "frontend_waiting",
        /// The recent mean of the tokens that a request gains in one forward pass, under speculative decoding.
        TokensPerPass = "tokens_per_pass",
        /// The prompt tokens that the prefix cache held. This series and all below it are totals since the server
        /// started.
        CacheHits = "cache_hits",
        /// The prompt tokens that were looked up in the prefix cache.
        CacheQueries = "cache_queries",
        /// The times that a running request was preempted.
        Preemptions = "preemptions",
        /// The time that requests have spent in the queue.
        QueueSeconds = "queue_seconds",
        /// The number of requests that `QueueSeconds` is the total of.
        Queued = "queued",
        /// The time that requests have spent in prefill.
        PrefillSeconds = "prefill_seconds",
        /// The number of requests that `PrefillSeconds` is the total of.
        Prefilled = "prefilled",
        /// The cached prompt tokens, as a frontend counts them.
        FrontendCacheHits = "frontend_cache_hits",
        /// All prompt tokens, as a frontend counts them.
        FrontendCacheQueries = "frontend_cache_queries",
        /// The drafts that speculative decoding has verified. A request has at most one in each forward pass.
        Drafts = "drafts",
        /// The tokens of those drafts that were accepted.
        AcceptedDraftTokens = "accepted_draft_tokens",
        /// The forward passes of all requests after their prefill, with a draft or without. It is kept only for a server
        /// that speculates.
        DecodePasses = "decode_passes",
    }
}

impl Series {
    pub(crate) fn is_total(self) -> bool {
        self >= Self::CacheHits
    }
}

/// The values of one scrape.
pub type Reading = BTreeMap<Series, f64>;
