//! `usher serve --cluster`.

mod authors;
mod capacity;
mod certificates;
mod chart;
mod election;
mod kubevirt;
mod meaning;
mod node;
mod parts;
mod policies;
mod proxies;
mod readiness;
mod registration;
mod rights;
mod rollout;
mod upgrade;
mod views;
mod work;
mod workers;
