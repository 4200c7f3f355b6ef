//! The throughput, latencies and verdict of one class in a step, or of all its classes together.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::slice::{Slice, SliceBy, best_cache_hit_rate, cache_hit_rate};
use super::split::{Split, by_header, by_model, by_replica};
use super::{BudgetRow, CacheLoss, SessionFigures, Throughput, session_times};
use crate::base::stats::{Distribution, Gaps, average, ratio, select};
use crate::base::units::Span;
use crate::log::import::{Given, Source};
use crate::log::outcomes::Requests;
use crate::log::record::per_token;
use crate::log::step::StepKind;
use crate::log::tokens::Tokens;
use crate::plan::metric::{Metric, PerMetric};
use crate::plan::slo::Objective;
use crate::plan::stage::DECODE;
use crate::summary::server_metrics::ServerFigures;
use crate::summary::{
    Attempts, ClassSummary, Columns, NamedClass, Quality, SampleOutcome, Session, Setup, SlowRequest,
    Slowest, StepSummary, samples_of,
};
use crate::verdict::Verdict;
use crate::verdict::judgement::{Judgement, ObjectiveReport};

/// The figures of one class in a step, or of all its classes together.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Figures {
    /// The planned requests a second.
    pub offered_rps: Option<f64>,
    /// The successes a second.
    pub achieved_rps: Option<f64>,
    /// The output tokens a second that arrived in the window.
    pub output_tps: Option<f64>,
    /// The output tokens a second that the median request got after its first token: 1000 / the median TPOT in
    /// milliseconds.
    pub output_tps_per_user: Option<f64>,
    /// The throughput in other units.
    #[serde(flatten)]
    pub throughput: Throughput,
    /// The seconds of audio that the median request got transcribed or spoken in each second of its E2EL. Speech below
    /// 1 is slower than its playback.
    pub real_time_speed: Option<f64>,
    /// The share of the replies of speech that had a gap in playback of 20 ms or more.
    pub underrun_share: Option<f64>,
    /// The words that transcripts replaced, added or left out, divided by the words that were spoken.
    pub word_error_rate: Option<f64>,
    /// The number of measured requests, by outcome.
    pub requests: Requests,
    /// The attempts at the measured requests.
    pub attempts: Attempts,
    /// How long the server took to refuse an attempt.
    pub shed_ms: Option<Distribution>,
    /// The latencies of the successes.
    #[serde(flatten)]
    pub latency: PerMetric<Option<Distribution>>,
    /// The time from when a request fell due to when it was written.
    pub delay_ms: Option<Distribution>,
    /// The generator's own lateness.
    pub lag_ms: Option<Distribution>,
    /// The time of each stage that the server reported. The server's `prefill` is called `execution` here.
    pub server_ms: BTreeMap<String, Distribution>,
    /// The time per output token as the server made them, from the `decode` time that it reported.
    pub server_tpot_ms: Option<Distribution>,
    /// The share of streams whose chunks arrived together.
    pub buffered_share: Option<f64>,
    /// The lengths of the successes' prompts.
    pub input_tokens: Option<Distribution>,
    /// The lengths of the successes' replies.
    pub output_tokens: Option<Distribution>,
    /// The share of prompt tokens that the server says it had cached.
    pub cache_hit_rate: Option<f64>,
    /// The hit rate of a cache that forgets nothing.
    pub best_cache_hit_rate: Option<f64>,
    /// The later turns that did not find their session in the cache. It is null if few did not, or the server does not say.
    pub cache_loss: Option<CacheLoss>,
    /// The sessions that began in the window. It is null without conversations, and in steps that are not judged.
    pub sessions: Option<SessionFigures>,
    /// What the checks found in the text of the replies. It is null if none was checked.
    pub quality: Option<Quality>,
    /// The tokens of all the attempts at the measured requests.
    pub measured_tokens: Tokens,
    /// The cost of `measured_tokens` at the prices of `--price`, divided by the successes.
    pub cost_per_request: Option<f64>,
    /// The same cost, divided by the requests that met every limit.
    pub cost_per_conforming_request: Option<f64>,
    /// The number of requests that met every limit.
    pub conforming: Option<u64>,
    /// Requests a second that met every limit.
    pub goodput_rps: Option<f64>,
    /// The share of the determined requests that met every limit.
    pub attainment: Option<f64>,
    /// Whether the objectives were met. `None` if there are none, or too little was measured.
    pub verdict: Option<Verdict>,
    /// Whether the verdict holds at 95% confidence.
    pub confident: Option<bool>,
    /// How much longer the step would have to run for a confident verdict, if its share of misses stayed the same.
    pub more_seconds: Option<f64>,
    /// The result against each objective.
    pub objectives: Vec<ObjectiveReport>,
    /// The stages before the first token, each against its ceiling.
    pub budget: Vec<BudgetRow>,
    /// The latencies by turn. It is empty unless some success was a later turn of a conversation.
    pub by_turn: Vec<Slice>,
    /// The latencies of later turns, by the milliseconds since their conversation's last reply.
    pub by_pause_ms: Vec<Slice>,
    /// The latencies by the length of the prompt.
    pub by_input_tokens: Vec<Slice>,
    /// The latencies by the length of the reply.
    pub by_output_tokens: Vec<Slice>,
    /// The requests by the replica that they were sent to. It is empty if the target is a single server.
    pub by_replica: Vec<Split>,
    /// The requests by the value of each recorded header.
    pub by_header: BTreeMap<String, Vec<Split>>,
    /// The requests by the model that answered. It is empty unless the replies of one class named several.
    pub by_model: Vec<Split>,
    /// The slowest requests, for looking up in the server's traces.
    pub slowest: Vec<SlowRequest>,
}

/// The output tokens a second of a reply that has this TPOT. `None` for a TPOT of zero.
pub fn tokens_per_second(tpot_ms: f64) -> Option<f64> {
    ratio(1e3, tpot_ms)
}

fn median_user_speed(latency: &PerMetric<Option<Distribution>>) -> Option<f64> {
    tokens_per_second(latency.tpot?.p50)
}

impl Figures {
    /// Leaves out what the tool that made an imported run did not measure, and takes any figures that the tool has
    /// `given`.
    pub(super) fn into_imported(mut self, source: &Source, given: Option<&Given>) -> Self {
        // A record must have a lag and a due time, so an imported one has made-up values.
        (self.lag_ms, self.delay_ms) = (None, self.delay_ms.filter(|_| source.has_delays));
        // A tool that does not time a failure saves it as ending when it began.
        self.shed_ms.take_if(|shed| shed.p50 == 0.0);
        let Some(given) = given else { return self };
        self.throughput = Throughput::default();
        let Given { requests, achieved_rps, output_tps, input_tokens, output_tokens, .. } = *given;
        Self {
            requests,
            achieved_rps,
            output_tps,
            output_tps_per_user: median_user_speed(&given.latency()),
            latency: given.latency(),
            input_tokens,
            output_tokens,
            ..self
        }
    }

    /// The result against one objective, for the figures of a single class.
    pub fn result_for(&self, objective: Objective) -> Option<&ObjectiveReport> {
        self.objectives.iter().find(|result| result.objective == objective)
    }

    /// How many times as many prompt tokens the server processed as it would have with a cache that forgets nothing.
    pub fn prefill_factor(&self) -> Option<f64> {
        ratio(1.0 - self.cache_hit_rate?, 1.0 - self.best_cache_hit_rate?)
    }

    /// Whether any reply held another request's code, which fails a step whatever its objectives are.
    pub fn has_leak(&self) -> bool {
        self.quality.is_some_and(|quality| quality.leaked > 0)
    }

    pub(super) fn set_judgement(&mut self, judgement: Judgement, seconds: f64, is_whole: bool) {
        self.confident = judgement.confident();
        let Judgement { conforming, verdict, length_factor, objectives, .. } = judgement;
        let more = length_factor.map(|length_factor| (length_factor - 1.0) * seconds);
        self.more_seconds = more.filter(|&more| more > 0.0 && more <= Span::MAX.as_secs_f64());
        // The requests that a step lost by being cut short tend to be the slow ones, so without a verdict it has no
        // attainment.
        let is_fair = is_whole || verdict.is_some();
        self.attainment = ratio(conforming.within as f64, conforming.determined() as f64).filter(|_| is_fair);
        self.conforming = self.attainment.and(Some(conforming.within));
        self.goodput_rps = self.attainment.and(ratio(conforming.within as f64, seconds));
        (self.verdict, self.objectives) = (verdict, objectives);
        if self.has_leak() && !self.objectives.is_empty() {
            (self.verdict, self.confident, self.more_seconds) = (Some(Verdict::Fail), Some(true), None);
        }
    }

    pub(super) fn new(
        setup: &Setup,
        step: &StepSummary,
        seconds: f64,
        server: ServerFigures,
        classes: &[NamedClass<'_>],
    ) -> Self {
        let rows = || classes.iter().flat_map(|(_, class)| class.requests.rows());
        let served = || rows().filter(|row| row.outcome() == SampleOutcome::Ok);
        let successes = || samples_of(served());
        let sessions: Vec<Session> =
            classes.iter().flat_map(|(_, class)| class.sessions.measured()).collect();
        let latency = |metric: Metric| match metric {
            Metric::Session => Distribution::of(session_times(&sessions).into_iter()),
            _ if metric.is_pooled() => {
                classes.iter().map(|(_, class)| &class.gaps).fold(Gaps::default(), Gaps::merge).distribution()
            }
            _ => Distribution::of(successes().filter_map(|sample| sample.figure(metric))),
        };
        let latency = PerMetric::from_fn(latency);
        let sum =
            |figure: fn(&ClassSummary) -> f64| classes.iter().map(|(_, class)| figure(class)).sum::<f64>();
        let requests = Requests::of(rows());
        let tried = || samples_of(classes.iter().flat_map(|(_, class)| class.attempts()));
        let mut attempts = Attempts::default();
        tried().for_each(|sample| attempts.add(&sample));
        let columns = || classes.iter().map(|(_, class)| &class.requests);
        let stage = |name: &str| {
            Some((
                name.to_owned(),
                Distribution::of(columns().flat_map(|table| table.of_successes(table.stage(name))))?,
            ))
        };
        let cadences =
            columns().filter(|table| table.stages().any(|name| name == DECODE)).flat_map(|table| {
                let each = table.stage(DECODE).zip(table.iter());
                table.of_successes(each.map(|(decode, sample)| per_token(decode?, sample.reply_length()?)))
            });
        let quality = Quality::of(successes().filter_map(|sample| sample.check));

        Self {
            offered_rps: match step.kind {
                StepKind::Ramp => ratio(requests.total() as f64, seconds),
                _ if classes.len() == step.classes.len() => step.rate,
                _ => {
                    let planned =
                        classes.iter().map(|(name, _)| setup.class(name)?.share).sum::<Option<f64>>();
                    let sent = || ratio(requests.total() as f64, step.rows().count() as f64);
                    step.rate.zip(planned.or_else(sent)).map(|(rate, share)| rate * share)
                }
            },
            achieved_rps: ratio(sum(|class| class.completions as f64), seconds),
            output_tps: ratio(sum(|class| class.tokens), seconds)
                .filter(|_| setup.api.generates() && sum(|class| class.uncounted as f64) == 0.0),
            throughput: Throughput::new(setup.api, classes, seconds),
            real_time_speed: select(
                &mut successes().filter_map(|sample| sample.real_time_speed()).collect::<Vec<_>>(),
                0.5,
            ),
            underrun_share: average(successes().filter_map(|sample| sample.has_audible_gap()).map(f64::from)),
            word_error_rate: quality.and_then(Quality::word_error_rate),
            requests,
            attempts,
            shed_ms: Distribution::of(
                tried().filter(|sample| sample.is_shed()).filter_map(|sample| sample.served()),
            ),
            server_ms: columns()
                .flat_map(Columns::stages)
                .collect::<BTreeSet<_>>()
                .into_iter()
                .filter_map(stage)
                .collect(),
            server_tpot_ms: Distribution::of(cadences),
            buffered_share: ratio(sum(|class| class.buffered as f64), sum(|class| class.long_streams as f64)),
            input_tokens: Distribution::of_counts(successes().filter_map(|sample| sample.input_tokens)),
            output_tokens: Distribution::of_counts(successes().filter_map(|sample| sample.reply_length())),
            by_header: setup
                .recorded_headers
                .iter()
                .map(|name| (name.clone(), by_header(classes, name)))
                .collect(),
            by_model: by_model(classes),
            by_replica: if setup.replicas.is_empty() { Vec::new() } else { by_replica(classes) },
            quality,
            measured_tokens: classes.iter().map(|(_, class)| class.billed).sum(),
            cost_per_request: None,
            cost_per_conforming_request: None,
            conforming: None,
            slowest: Slowest::of_all(classes.iter().map(|(_, class)| &class.slowest)),
            output_tps_per_user: median_user_speed(&latency),
            latency,
            delay_ms: Distribution::of(successes().filter_map(|sample| sample.delay)),
            lag_ms: Distribution::of(successes().map(|sample| sample.lag)),
            cache_hit_rate: cache_hit_rate(successes()),
            best_cache_hit_rate: best_cache_hit_rate(successes()),
            cache_loss: CacheLoss::find(successes(), server),
            sessions: SessionFigures::new(&sessions, seconds),
            goodput_rps: None,
            attainment: None,
            verdict: None,
            confident: None,
            more_seconds: None,
            objectives: Vec::new(),
            budget: Vec::new(),
            by_turn: if successes().any(|sample| sample.turn > 0) {
                SliceBy::Turn.slices(served())
            } else {
                Vec::new()
            },
            by_pause_ms: SliceBy::Pause.slices(served()),
            by_input_tokens: SliceBy::InputTokens.slices(served()),
            by_output_tokens: SliceBy::OutputTokens.slices(served()),
        }
    }
}
