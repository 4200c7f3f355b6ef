//! Improves the costs of one shape, by the Levenberg-Marquardt method with a robust loss.

use super::baseline::Baseline;
use super::parameters::{Move, Parameter, within_bounds};
use crate::log::model::EngineModel;
use crate::model::segment::{Segment, features};

/// The number of neighbouring requests that may swap their latencies.
const BLOCK: usize = 16;
/// A residual beyond this counts by its size and not by its square, so that a few stalls do not bend the fit.
const ROBUST: f32 = 0.05;
/// The multiples of each move by which the iterations in turn take their differences. An iteration that the roughness of
/// the replay has misled is then not repeated.
const WIDTHS: [f64; 4] = [1.0, -1.0, 0.4, -2.0];
const FIRST_DAMPING: f64 = 0.01;
/// An iteration tries this many dampings before it gives up.
const DAMPINGS: usize = 3;
/// A rough replay makes the computed step too short, so these multiples of it are tried while the loss falls.
const STRETCHES: [f64; 3] = [1.0, 2.0, 4.0];
/// No move is taken more often than this in one iteration.
const MAX_TIMES: f64 = 6.0;
/// Added to the diagonal of the normal equations, so that a parameter without any effect stays where it is.
const RIDGE: f64 = 1e-5;

/// Measured traffic that a model should reproduce.
#[derive(Debug, Clone)]
pub(in crate::model) struct Target {
    pub segment: Segment,
    /// How much each of the segment's requests counts in the loss.
    pub weight: f32,
    features: Vec<f32>,
}

impl Target {
    pub fn new(segment: Segment, weight: f32) -> Self {
        Self { features: features(&segment.measured, BLOCK), segment, weight }
    }
}

/// A model, and how badly it fits.
#[derive(Debug, Clone, Copy)]
pub(in crate::model) struct Candidate {
    pub engine: EngineModel,
    /// About the mean error of ln TTFT and of 3 × ln TPOT.
    pub loss: f64,
    /// The iterations that have been spent on this candidate.
    iterations: usize,
}

impl Candidate {
    /// A candidate whose loss has not been computed yet.
    pub fn new(engine: EngineModel) -> Self {
        Self { engine, loss: f64::INFINITY, iterations: 0 }
    }
}

fn residuals(engine: &EngineModel, targets: &[Target]) -> Vec<f32> {
    let each = targets.iter().flat_map(|target| {
        let modelled = features(&target.segment.replayed(engine), BLOCK);
        modelled.into_iter().zip(&target.features).map(|(modelled, measured)| modelled - measured)
    });
    each.collect()
}

/// A residual's size, rounded off near zero.
fn magnitude(residual: f32) -> f32 {
    (residual * residual + ROBUST * ROBUST).sqrt()
}

/// The sum of the products of `a` and `b`. Several partial sums let the compiler use vector instructions.
fn dot(a: &[f32], b: &[f32]) -> f64 {
    let ((a_blocks, a_rest), (b_blocks, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0_f32; 8];
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        sums = std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]);
    }
    sums.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).map(f64::from).sum()
}

/// Takes so many `iterations` from `candidate`. With none, this only computes the loss.
pub(super) fn improve(
    candidate: Candidate,
    baseline: &Baseline,
    targets: &[Target],
    iterations: usize,
) -> Candidate {
    let total: f32 = targets.iter().map(|target| target.weight * target.features.len() as f32).sum();
    let weights: Vec<f32> =
        targets.iter().flat_map(|target| target.features.iter().map(|_| target.weight / total)).collect();
    let evaluate = |engine: EngineModel| {
        let residuals = residuals(&engine, targets);
        let losses: Vec<f32> = residuals.iter().map(|&residual| magnitude(residual) - ROBUST).collect();
        (
            Candidate { engine, loss: dot(&losses, &weights), iterations: candidate.iterations + iterations },
            residuals,
        )
    };
    let (mut best, mut best_residuals) = evaluate(within_bounds(candidate.engine, baseline));
    let mut damping = FIRST_DAMPING;
    for iteration in (candidate.iterations..).take(iterations) {
        let start = best;
        let width = WIDTHS[iteration % WIDTHS.len()];
        let linear = Linearised::new(start.engine, baseline, targets, (&best_residuals, &weights), width);
        for _ in 0..DAMPINGS {
            let times = linear.solve(damping);
            for stretch in STRETCHES {
                let mut moved = start.engine;
                for (step, times) in linear.moves.iter().zip(&times) {
                    step.apply(&mut moved, (times * stretch).clamp(-MAX_TIMES, MAX_TIMES));
                }
                match evaluate(within_bounds(moved, baseline)) {
                    (tried, residuals) if tried.loss < best.loss => {
                        (best, best_residuals) = (tried, residuals)
                    }
                    _ => break,
                }
            }
            if best.loss < start.loss {
                damping /= 3.0;
                break;
            }
            damping *= 10.0;
        }
    }
    best
}

/// The normal equations of the weighted least squares problem around one model.
struct Linearised {
    moves: Vec<Move>,
    matrix: Vec<Vec<f64>>,
    downhill: Vec<f64>,
}

impl Linearised {
    fn new(
        engine: EngineModel,
        baseline: &Baseline,
        targets: &[Target],
        (at_start, weights): (&[f32], &[f32]),
        width: f64,
    ) -> Self {
        let scales: Vec<f32> =
            at_start.iter().zip(weights).map(|(&at, weight)| (weight / magnitude(at)).sqrt()).collect();
        let scaled: Vec<f32> = at_start.iter().zip(&scales).map(|(at, scale)| at * scale).collect();
        let (mut moves, mut columns, mut downhill) = (Vec::new(), Vec::<Vec<f32>>::new(), Vec::new());
        for step in Parameter::of(&engine, baseline).into_iter().map(|each| each.step(&engine, baseline)) {
            let (mut moved, room) = (engine, step.room_backward(engine));
            let times = if room >= -width { width } else { -width };
            step.apply(&mut moved, times);
            let after = residuals(&within_bounds(moved, baseline), targets);
            let changes = after.iter().zip(at_start).zip(&scales);
            let column: Vec<f32> =
                changes.map(|((after, before), scale)| (after - before) * scale / times as f32).collect();
            let slope = dot(&column, &scaled);
            // A parameter that is at zero and would go below it is left out.
            if room > 0.01 || slope < 0.0 {
                moves.push(step);
                columns.push(column);
                downhill.push(-slope);
            }
        }
        let matrix = columns.iter().map(|a| columns.iter().map(|b| dot(a, b)).collect()).collect();
        Self { moves, matrix, downhill }
    }

    /// How many times to take each move. The matrix is positive definite, so Gauss-Jordan elimination needs no pivoting.
    fn solve(&self, damping: f64) -> Vec<f64> {
        let (mut rows, mut right) = (self.matrix.clone(), self.downhill.clone());
        for (nth, row) in rows.iter_mut().enumerate() {
            row[nth] += damping * row[nth] + RIDGE;
        }
        for pivot in 0..rows.len() {
            let pivot_row = rows[pivot].clone();
            for other in (0..rows.len()).filter(|&other| other != pivot) {
                let factor = rows[other][pivot] / pivot_row[pivot];
                rows[other].iter_mut().zip(&pivot_row).for_each(|(value, above)| *value -= factor * above);
                right[other] -= factor * right[pivot];
            }
        }
        let each = right.iter().enumerate().map(|(nth, value)| value / rows[nth][nth]);
        each.map(|times| if times.is_finite() { times } else { 0.0 }).collect()
    }
}
