//! Tests of the `usher` binary, as its users and a real API server see it.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, unreachable_pub)]

#[macro_use]
mod harness;

mod api_server;
mod bad_requests;
mod check;
mod cluster;
mod corpus;
mod differential;
mod handlers;
mod images;
mod k6;
mod layers;
mod lifecycle;
mod manual;
mod monitoring;
mod reload;
mod remote;
mod reviews;
mod saved_files;
mod tables;
mod traces;
