//! `usher serve --cluster`.

mod capacity;
mod certificates;
mod chart;
mod election;
mod kubevirt;
mod node;
mod policies;
mod registration;
mod rollout;
mod workers;
