//! Answers the page's question whenever it changes: first roughly, and then exactly.
//!
//! A page on disk may not start a worker, so the simulation runs on the page's own thread, in short slices.

use std::cell::{Cell, LazyCell};
use std::rc::Rc;

use futures_util::future::{AbortHandle, FutureExt, abortable};
use gloo_timers::future::TimeoutFuture;
use leptos::prelude::*;
use leptos::task::spawn_local;
use loadline_shared::base::text::Invalid;
use loadline_shared::plan::Plan;
use loadline_shared::report::prediction::{MeasuredRun, Precision, Prediction, Predictor};
use loadline_view::edit::{Check, TypedQuestion};
use loadline_view::words;

use crate::pages::result::state::ResultState;

/// The simulation lets the page draw and take input after this many milliseconds.
const SLICE_MS: f64 = 25.0;
/// What commands call the run's folder, which a page does not know.
const FOLDER: &str = "RUN";

/// A question with its answer.
pub struct Solved {
    pub plan: Plan,
    pub prediction: Prediction,
    /// The command that gives the same answer.
    pub command: String,
    pub check: Check,
}

#[derive(Clone, Copy)]
pub struct Solver {
    /// The latest answer, which stays until there is a newer one.
    pub solved: RwSignal<Option<Solved>>,
    /// Whether `solved` is the exact answer to the current question, or that question has a `problem`.
    pub is_settled: RwSignal<bool>,
    pub problem: RwSignal<Option<Invalid>>,
}

impl Solver {
    pub fn new(state: ResultState, run: MeasuredRun) -> Self {
        let solver = Self {
            solved: RwSignal::new(None),
            is_settled: RwSignal::new(false),
            problem: RwSignal::new(None),
        };
        let predictor =
            Rc::new(LazyCell::new(move || Predictor::new(run, &[]).map_err(words::prediction::untrusted)));
        Effect::new(move |earlier: Option<AbortHandle>| {
            earlier.iter().for_each(AbortHandle::abort);
            let (typed, plan, predictor) = (state.what_if.get(), state.plan(), predictor.clone());
            solver.is_settled.set(false);
            let (work, handle) = abortable(async move {
                // The rest of the page is drawn first.
                TimeoutFuture::new(0).await;
                let problem = match LazyCell::force(&predictor) {
                    Ok(predictor) => solver.solve(predictor, &typed, &plan).await.err(),
                    Err(problem) => Some(problem.clone()),
                };
                if problem.is_some() {
                    solver.solved.try_set(None);
                }
                solver.problem.try_set(problem);
                solver.is_settled.try_set(true);
            });
            spawn_local(work.map(drop));
            handle
        });
        solver
    }

    async fn solve(self, predictor: &Predictor, typed: &TypedQuestion, plan: &Plan) -> Result<(), Invalid> {
        let question = typed.question(predictor, plan)?;
        let slice_began = Cell::new(js_sys::Date::now());
        let pause = async || {
            if js_sys::Date::now() - slice_began.get() >= SLICE_MS {
                TimeoutFuture::new(0).await;
                slice_began.set(js_sys::Date::now());
            }
        };
        for precision in [Precision::Draft, Precision::Final] {
            let prediction = predictor.predict_with_pauses(&question, precision, &pause).await?;
            self.solved.try_set(Some(Solved {
                plan: question.plan.clone(),
                prediction,
                command: typed.command(&question, predictor.plan(), FOLDER),
                check: Check::new(&question, predictor.plan(), FOLDER, None),
            }));
            TimeoutFuture::new(0).await;
        }
        Ok(())
    }
}
