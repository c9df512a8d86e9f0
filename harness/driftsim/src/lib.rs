//! Runs Helm chart upgrades on a real Kubernetes API server and finds the faults that exit 0.
#![allow(dead_code, unused_imports)]

mod api;
mod charts;
mod cluster;
mod controllers;
mod engines;
mod helm;
mod mirror;
mod probes;
mod process;
mod programs;
