//! `usher serve --cluster`.

mod certificates;
mod chart;
mod election;
mod node;
mod policies;
mod registration;
mod workers;
