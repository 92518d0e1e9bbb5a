//! Tests through the real binary, against the official SDKs and loopback mocks.
#![allow(clippy::unwrap_used, reason = "a failed unwrap is a failed test")]

mod alerts;
mod attest;
mod canaries;
mod cluster;
mod console;
mod corroboration;
mod detect;
mod errors;
mod gateway;
mod live_numbers;
mod manual;
mod mock;
mod node;
mod ops;
mod peers;
mod probe;
mod reference_servers;
mod sandbox;
mod upgrade;
mod vectors;
mod wrap;
