//! The driftsim program, run as its users run it. One test binary, because each costs a link.

mod argocd;
mod charts;
mod cluster;
mod controllers;
mod flux;
mod helm_operator;
mod probes;
mod programs;
mod support;
mod terraform;
