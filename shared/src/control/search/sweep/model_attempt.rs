//! A sweep's attempt to answer from a model: whether it still goes on, and the capacity that it gives.

use crate::control::search::fill::Counted;
use crate::control::search::throughput::{CapacityEstimate, ReplyLength, Throughput};
use crate::log::model::{Fallback, ModelState};
use crate::model::Fitter;
use crate::plan::Method;

/// A model's capacity agrees with the counted tokens if it is within their error and this share more.
const MODEL_TOLERANCE: f64 = 0.04;
/// At most this much of the count's error is allowed for. A larger one means that the throughput changed in the holds.
const MAX_COUNT_ERROR: f64 = 0.1;
/// The relative error of a model's capacity is this plus the fit's loss. The model and the count are weighted by their
/// errors.
const MODEL_ERROR: f64 = 0.02;
/// The holds may have met a speed that is this many standard deviations from the server's usual one.
const WANDER_DEVIATIONS: f64 = 2.0;

#[derive(Debug)]
pub struct ModelAttempt {
    /// `Method::Model` until the model is given up.
    pub method: Method,
    /// The state of the model, if that has changed since it was last taken.
    pub new_state: Option<ModelState>,
    /// The capacity by the tokens that the fill counted, and by those and the model together.
    counted: Option<CapacityEstimate>,
    modelled: Option<CapacityEstimate>,
    /// How much the server's speed has wandered, by the latest fit.
    wander: f64,
}

impl ModelAttempt {
    /// `state` is `None` for a sweep that wants no model.
    pub fn new(state: Option<ModelState>) -> Self {
        let method = if state == Some(ModelState::Collecting) { Method::Model } else { Method::Steps };
        Self { method, new_state: state, counted: None, modelled: None, wander: 0.0 }
    }

    pub fn give_up(&mut self, fallback: Fallback) {
        if std::mem::replace(&mut self.method, Method::Steps) == Method::Model {
            self.new_state = Some(ModelState::Unsuitable(fallback));
        }
    }

    /// The capacity by the first fit and the `counted` tokens together, if the two agree.
    pub fn first_capacity(
        &mut self,
        fitter: &Fitter,
        counted: Counted,
        length: &ReplyLength,
    ) -> Result<CapacityEstimate, Fallback> {
        let Counted { tps, error, .. } = counted;
        let difference = (fitter.capacity() * length.mean() / tps).ln();
        let tolerance = error.min(MAX_COUNT_ERROR) + length.error() + MODEL_TOLERANCE;
        if difference.is_nan() || difference.abs() > tolerance {
            return Err(Fallback::PoorFit);
        }
        let weight_of_model = (error / error.hypot(MODEL_ERROR + fitter.loss())).powi(2);
        let modelled = CapacityEstimate {
            throughput: Throughput::Tokens(tps * (difference * weight_of_model).exp()),
            error: difference.abs(),
            headroom: 0.0,
            ..counted.capacity()
        };
        (self.counted, self.modelled, self.wander) =
            (Some(counted.capacity()), Some(modelled), fitter.wander());
        Ok(self.widened(modelled))
    }

    /// Takes in a later `state` of the model, and returns the capacity that then holds.
    pub fn update(&mut self, state: ModelState) -> Option<CapacityEstimate> {
        match state {
            ModelState::Collecting => {}
            ModelState::Unsuitable(fallback) => self.give_up(fallback),
            ModelState::Fitted(ref fit) => (self.wander, self.new_state) = (fit.wander, Some(state)),
        }
        let capacity = if self.method == Method::Model { self.modelled } else { self.counted };
        Some(self.widened(capacity?))
    }

    /// Widens the interval of `capacity` by how much the server's speed wanders.
    fn widened(&self, capacity: CapacityEstimate) -> CapacityEstimate {
        CapacityEstimate { error: capacity.error.hypot(self.wander * WANDER_DEVIATIONS), ..capacity }
    }
}
