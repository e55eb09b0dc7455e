//! `usher serve --cluster`.

mod authorizer;
mod authors;
mod capacity;
mod certificates;
mod chart;
mod election;
mod gatekeeper;
mod groups;
mod kubevirt;
mod lookups;
mod meaning;
mod node;
mod parts;
mod pod_security;
mod policies;
mod proxies;
mod readiness;
mod registration;
mod rights;
mod rollout;
mod teams;
mod unique;
mod upgrade;
mod views;
mod work;
mod workers;
