//! `nerve` watches networks of A2A and MCP agents for drift, isolates the agents that change, and
//! signs what each can do. `docs/architecture.md` maps the modules.

pub mod api;
pub mod attest;
pub mod cli;
pub mod console;
pub mod demo;
pub mod detect;
pub mod gateway;
pub mod ingest;
pub mod network;
pub mod node;
pub mod prober;
pub mod protocol;
pub mod site;
pub mod store;
pub mod support;
