//! The sliders of a result page's "What if" section. Each sets one part of the question.

use loadline_shared::base::format::{count, number, percent};
use loadline_shared::base::units::to_ms;
use loadline_shared::load::workload::shares;
use loadline_shared::plan::arrival::Arrival;
use loadline_shared::plan::slo::{Objective, Slo};
use loadline_shared::plan::{ChosenSlo, ClassWeights, Plan};

use super::TypedQuestion;
use crate::words::{in_class, subject};

/// The positions of a slider that multiplies a measured figure.
const FACTORS: [f64; 17] =
    [0.25, 0.33, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.25, 1.5, 1.75, 2.0, 2.5, 3.0, 4.0];
/// The positions of the slider for arrivals, as the variance of a gap divided by that of Poisson arrivals.
const VARIANCES: [f64; 10] = [0.1, 0.25, 0.5, 1.0, 1.25, 2.0, 2.5, 4.0, 5.0, 10.0];
const REPLICAS: [f64; 14] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 12.0, 16.0, 24.0, 32.0, 48.0, 64.0];

/// One slider. A class is given by its index, and an objective by its index in its class's SLO.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Slider {
    /// The length of prompts.
    Prompts,
    /// The length of replies.
    Replies,
    /// The weight of a class.
    Weight(usize),
    /// How bursty the arrivals are.
    Burstiness,
    /// The limit of an objective of a class.
    Limit(usize, usize),
    /// The number of replicas.
    Replicas,
}

fn objective_of(plan: &Plan, class: usize, nth: usize) -> Option<Objective> {
    plan.classes.get(class)?.slo.as_ref()?.objectives().get(nth).copied()
}

fn limit_ms(plan: &Plan, class: usize, nth: usize) -> Option<f64> {
    let Objective::Latency { limit, .. } = objective_of(plan, class, nth)? else { return None };
    Some(to_ms(limit))
}

impl TypedQuestion {
    /// The page's `plan` with the question's objectives and weights, as far as those are valid.
    fn asked(&self, plan: &Plan) -> Plan {
        let mut asked = self.applied_to(plan).unwrap_or_else(|_| plan.clone());
        let _ = self.what_if().unwrap_or_default().mix.map(|mix| mix.apply(&mut asked.classes));
        asked
    }
}

impl Slider {
    /// The sliders for the page's `plan`, in the order in which they are shown.
    pub fn all(plan: &Plan) -> Vec<Self> {
        let classes = 0..plan.classes.len();
        let weights = classes.clone().filter(|_| plan.classes.len() > 1).map(Self::Weight);
        let limits = classes.flat_map(|class| {
            let objectives = (0..).take_while(move |&nth| objective_of(plan, class, nth).is_some());
            objectives
                .filter(move |&nth| limit_ms(plan, class, nth).is_some())
                .map(move |nth| Self::Limit(class, nth))
        });
        [Self::Prompts, Self::Replies]
            .into_iter()
            .chain(weights)
            .chain([Self::Burstiness])
            .chain(limits)
            .chain([Self::Replicas])
            .collect()
    }

    /// The id of the slider's element.
    pub fn id(self) -> String {
        match self {
            Self::Prompts => "if-input-scale".into(),
            Self::Replies => "if-output-scale".into(),
            Self::Weight(class) => format!("if-weight-{class}"),
            Self::Burstiness => "if-arrival".into(),
            Self::Limit(class, nth) => format!("if-limit-{class}-{nth}"),
            Self::Replicas => "if-replicas".into(),
        }
    }

    /// What the slider sets.
    pub fn label(self, plan: &Plan) -> String {
        match self {
            Self::Prompts => "Prompt length".into(),
            Self::Replies => "Reply length".into(),
            Self::Weight(class) => format!("Share of {}", plan.classes[class].name),
            Self::Burstiness => "Burstiness".into(),
            Self::Limit(class, nth) => {
                let name = objective_of(plan, class, nth).map(subject).unwrap_or_default();
                in_class(format!("{name} limit"), &plan.classes[class].name, plan.classes.len() > 1)
            }
            Self::Replicas => "Replicas".into(),
        }
    }

    /// The figure that each position stands for.
    fn stops(self) -> &'static [f64] {
        match self {
            Self::Burstiness => &VARIANCES,
            Self::Replicas => &REPLICAS,
            _ => &FACTORS,
        }
    }

    /// The highest position. The lowest is 0.
    pub fn last_position(self) -> usize {
        self.stops().len() - 1
    }

    /// The slider's figure in `typed`, a question about the page's `plan`.
    fn figure(self, typed: &TypedQuestion, plan: &Plan) -> f64 {
        let what_if = typed.what_if().unwrap_or_default();
        let figure = match self {
            Self::Prompts => what_if.input_scale.map(|factor| factor.get()),
            Self::Replies => what_if.output_scale.map(|factor| factor.get()),
            Self::Weight(class) => Some(typed.asked(plan).classes[class].weight / plan.classes[class].weight),
            Self::Burstiness => Some(what_if.arrival.unwrap_or(plan.kind.arrival()).variance()),
            Self::Limit(class, nth) => limit_ms(&typed.asked(plan), class, nth)
                .zip(limit_ms(plan, class, nth))
                .map(|(asked, before)| asked / before),
            Self::Replicas => what_if.replicas.map(|replicas| replicas.get().into()),
        };
        figure.unwrap_or(1.0)
    }

    /// The position that is nearest to the slider's figure in `typed`.
    pub fn position(self, typed: &TypedQuestion, plan: &Plan) -> usize {
        let (figure, stops) = (self.figure(typed, plan), self.stops());
        (0..stops.len())
            .min_by(|&a, &b| (stops[a] - figure).abs().total_cmp(&(stops[b] - figure).abs()))
            .unwrap_or(0)
    }

    /// The slider's figure in `typed`, in words.
    pub fn text(self, typed: &TypedQuestion, plan: &Plan) -> String {
        let figure = self.figure(typed, plan);
        match self {
            Self::Prompts | Self::Replies if figure == 1.0 => "as measured".into(),
            Self::Prompts | Self::Replies => format!("× {}", number(figure)),
            Self::Weight(class) => percent(shares(&typed.asked(plan)).nth(class).unwrap_or(0.0)),
            Self::Burstiness => {
                typed.what_if().unwrap_or_default().arrival.unwrap_or(plan.kind.arrival()).to_string()
            }
            Self::Limit(class, nth) => {
                format!("{} ms", number(limit_ms(&typed.asked(plan), class, nth).unwrap_or(0.0)))
            }
            Self::Replicas => count(figure as u64, "replica"),
        }
    }

    /// Moves the slider of `typed` to `position`. A part that is then as on the page is unset.
    pub fn slide(self, typed: &mut TypedQuestion, plan: &Plan, position: usize) {
        let (figure, mut asked) = (self.stops()[position.min(self.last_position())], typed.asked(plan));
        let unless_one = (figure != 1.0).then(|| figure.to_string());
        let (name, text) = match self {
            Self::Prompts => ("input-scale", unless_one),
            Self::Replies => ("output-scale", unless_one),
            Self::Replicas => ("replicas", unless_one),
            Self::Burstiness => {
                let arrival = if figure == 1.0 { Arrival::Poisson } else { Arrival::Gamma(1.0 / figure) };
                ("arrival", (arrival != plan.kind.arrival()).then(|| arrival.to_string()))
            }
            Self::Weight(class) => {
                asked.classes[class].weight = rounded(plan.classes[class].weight * figure);
                let changed = asked
                    .classes
                    .iter()
                    .zip(&plan.classes)
                    .filter(|(asked, class)| asked.weight != rounded(class.weight));
                (
                    "mix",
                    Some(
                        ClassWeights(changed.map(|(asked, _)| (asked.name.clone(), asked.weight)).collect())
                            .to_string(),
                    ),
                )
            }
            Self::Limit(class, nth) => {
                let limit_ms = limit_ms(plan, class, nth).map(|ms| rounded(ms * figure));
                let slo = asked.classes[class]
                    .slo
                    .as_ref()
                    .zip(limit_ms)
                    .and_then(|(slo, ms)| with_limit(slo, nth, ms));
                asked.classes[class].slo = slo.or(plan.classes[class].slo.clone());
                ("slo", (asked.objectives() != plan.objectives()).then(|| ChosenSlo::of(&asked).to_string()))
            }
        };
        typed.set(name, text.unwrap_or_default());
    }
}

/// Drops the error of floating-point arithmetic from a product of two short numbers.
fn rounded(product: f64) -> f64 {
    format!("{product:.9e}").parse().unwrap_or(product)
}

/// `slo` with another limit for its `nth` objective.
fn with_limit(slo: &Slo, nth: usize, limit_ms: f64) -> Option<Slo> {
    let each = slo.objectives().iter().enumerate().map(|(index, objective)| {
        match objective.to_string().split_once('=') {
            Some((name, _)) if index == nth => format!("{name}={limit_ms}ms"),
            _ => objective.to_string(),
        }
    });
    each.collect::<Vec<_>>().join(",").parse().ok()
}

#[cfg(test)]
mod tests {
    use loadline_shared::plan::PlanFile;

    use super::*;

    fn plan() -> Plan {
        let classes = "[[class]]\nname = 'chat'\nweight = 3\nslo = 'ttft=300ms,tpot=25ms'\n[[class]]\nname = 'documents'";
        PlanFile::from_toml(&format!("target.url = 'test:1'\nload.kind = 'sweep'\n{classes}"))
            .unwrap()
            .resolve()
            .unwrap()
    }

    #[test]
    fn each_slider_stays_where_it_was_put_whatever_the_others_are() {
        let (plan, mut typed) = (plan(), TypedQuestion::default());
        for slider in Slider::all(&plan) {
            for position in 0..=slider.last_position() {
                slider.slide(&mut typed, &plan, position);
                assert_eq!(
                    slider.position(&TypedQuestion::decoded(&typed.encoded()), &plan),
                    position,
                    "{slider:?}"
                );
            }
        }
        assert!(
            Slider::all(&plan).iter().all(|slider| slider.position(&typed, &plan) == slider.last_position())
        );
    }

    #[test]
    fn sliders_that_are_put_back_leave_no_question() {
        let (plan, mut typed) = (plan(), TypedQuestion::default());
        Slider::all(&plan).iter().for_each(|slider| slider.slide(&mut typed, &plan, 1));
        for slider in Slider::all(&plan) {
            slider.slide(&mut typed, &plan, slider.position(&TypedQuestion::default(), &plan));
        }
        assert_eq!(typed, TypedQuestion::default());
    }
}
