//! Tests of the `usher` binary, as its users and a real API server see it.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, unreachable_pub)]

#[macro_use]
mod harness;

mod api_server;
mod as_sent;
mod bad_requests;
mod check;
mod cluster;
mod corpus;
mod decoding;
mod differential;
mod exceptions;
mod explain;
mod gatekeeper;
mod handlers;
mod images;
mod k6;
mod kubectl;
mod kyverno;
mod layers;
mod lifecycle;
mod lint;
mod lookups;
mod manual;
mod monitoring;
mod policy_tests;
mod reload;
mod remote;
mod reports;
mod reviews;
mod saved_files;
mod tables;
mod traces;
mod workloads;
