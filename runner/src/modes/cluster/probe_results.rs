//! What rank 0 has learnt about the server, so that the other tasks need no trial request.

use std::collections::BTreeMap;
use std::sync::Arc;

use loadline_shared::load::limiter::{Allowance, Limiter};
use loadline_shared::load::shard::Shard;
use loadline_shared::plan::Plan;
use loadline_shared::plan::endpoint::Endpoint;
use serde::{Deserialize, Serialize};

use crate::drive::Context;
use crate::error::{Error, Result};
use crate::input::prompt::{PromptSources, RunSalt};
use crate::net::Server;
use crate::os::clock::RunClock;

/// What connecting and probing added to the plan. With these, another task sends exactly what rank 0 would.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ProbeResults {
    model: Option<String>,
    ignore_eos: bool,
    stream_options: bool,
    use_max_completion_tokens: bool,
    use_texts: bool,
    tokens_per_word: f64,
    counts_tokens: bool,
    is_private_engine: bool,
    salt: RunSalt,
    /// The digest of each class's dataset. Unlike that of a file, it covers folders, media and datasets on the hub.
    data_digests: BTreeMap<String, String>,
}

impl ProbeResults {
    /// Takes the results from rank 0's context. `asked` is the plan as it was before connecting.
    pub fn of(asked: &Plan, Context { plan, sources, salt, reply_tokenizer, .. }: &Context) -> Self {
        Self {
            // A model name from the user is not sent. It might contain the key, and every task has it anyway.
            model: plan.target.model.clone().filter(|_| asked.named_model().is_none()),
            ignore_eos: plan.target.ignore_eos,
            stream_options: plan.target.stream_options,
            use_max_completion_tokens: plan.target.use_max_completion_tokens,
            use_texts: plan.target.use_texts,
            tokens_per_word: sources.vocabulary.tokens_per_word,
            counts_tokens: reply_tokenizer.is_some(),
            is_private_engine: sources.workload_info.is_private_engine,
            salt: *salt,
            data_digests: sources.workload_info.data_digests.clone(),
        }
    }

    /// A follower's context. No request is sent, and the gate allows none until rank 0 gives an allowance.
    pub async fn context(
        self,
        mut plan: Plan,
        mut sources: PromptSources,
        endpoint: &Endpoint,
        api_key: Option<&str>,
        shard: Shard,
        clock: RunClock,
    ) -> Result<Context> {
        if sources.workload_info.data_digests != self.data_digests {
            return Err(Error::bad_input(
                "its copy of the dataset differs from that of rank 0",
                "Give every task the same files",
            ));
        }
        let servers =
            Server::replicas(&plan, endpoint, api_key).await.map_err(|setup_error| setup_error.error)?;
        // Without this test, a machine that cannot reach the server would fail its requests, and the server would be
        // blamed.
        for server in &servers {
            server.test_connection().await.map_err(|setup_error| setup_error.error)?;
        }
        plan.target.model = plan.named_model().map(Into::into).or(self.model);
        plan.target.ignore_eos = self.ignore_eos;
        plan.target.stream_options = self.stream_options;
        plan.target.use_max_completion_tokens = self.use_max_completion_tokens;
        plan.target.use_texts = self.use_texts;
        sources.vocabulary.tokens_per_word = self.tokens_per_word;
        sources.workload_info.is_private_engine = self.is_private_engine;
        let limiter = Arc::new(Limiter::new(&plan));
        let reply_tokenizer = sources.tokenizer.clone().filter(|_| self.counts_tokens);
        limiter.allow(Allowance::default());
        Ok(Context { plan, servers, limiter, sources, salt: self.salt, reply_tokenizer, shard, clock })
    }
}
