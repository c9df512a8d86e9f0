//! What helm-controller 1.5.5 was seen to do, as cases that run unchanged against the model and the real controllers.
//!
//! The cases share one cluster, each in a namespace of its own. A case's name starts with the number of
//! its row in results/flux-conformance.md. `DRIFTSIM_FLUX_CASES=06,21` runs only names that start so.

mod charts;
mod crds;
mod deletion;
mod drift;
mod failure;
mod release;
mod rendering;
mod rig;
mod seen;
mod waits;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex},
};

use driftsim_cluster::Cluster;
use driftsim_core::config::ControllerChoice;
use driftsim_engines::flux_internals::Installation;
use driftsim_host::programs::{Program, Programs};

use self::rig::FluxRig;
use crate::MACHINE;

/// How many cases run at once.
const SIDE_BY_SIDE: usize = 8;

/// The starts of the names of the cases that `cargo test` runs: at least one for each part of the model.
const SAMPLE: &str = "01,03-chart,06-upgrade,07,08-server,10-adopt,11,12,15-unset,18,20,21,23-template,25-upgrade,30,\
    32-enabled,34,38,39-suspended,43-job-poller,x-metadata,x-text";

/// The empty start, which every case's name has.
const EVERY_CASE: &str = "";

/// One observed behaviour. `run` panics if the controllers behave otherwise.
struct FluxCase {
    name: String,
    run: Box<dyn Fn(&FluxRig) + Send>,
}

fn case(name: impl Into<String>, run: impl Fn(&FluxRig) + Send + 'static) -> FluxCase {
    FluxCase { name: name.into(), run: Box::new(run) }
}

fn programs() -> Arc<Programs> {
    Arc::new(Programs::from_env(false, indicatif::MultiProgress::new()).unwrap())
}

/// Runs the cases whose names begin with one of the comma-separated `prefixes`, or of those in `DRIFTSIM_FLUX_CASES`.
fn conform(choice: ControllerChoice, prefixes: &str) {
    let _alone = MACHINE.write();
    let programs = programs();
    let cluster = Arc::new(Cluster::start(&programs, None).unwrap());
    let flux = Installation::start(cluster, programs, choice, &driftsim_host::process::Network::closed()).unwrap();
    let prefixes = std::env::var("DRIFTSIM_FLUX_CASES").unwrap_or_else(|_| prefixes.into());
    let is_chosen = |case: &FluxCase| prefixes.split(',').any(|prefix| case.name.starts_with(prefix));
    let groups =
        [failure::cases, waits::cases, deletion::cases, release::cases, crds::cases, drift::cases, rendering::cases];
    let crashes: Vec<FluxCase> = release::crashes().into_iter().filter(is_chosen).collect();
    let others: Vec<FluxCase> = groups.iter().flat_map(|cases| cases()).filter(is_chosen).collect();
    let count = crashes.len() + others.len();
    let mut differing = run_cases(&flux, crashes, 1);
    differing.extend(run_cases(&flux, others, SIDE_BY_SIDE));
    assert!(count > 0 && differing.is_empty(), "of {count} cases, these differ: {differing:?}");
}

/// Runs the cases on `threads` threads, and returns the names of those that failed.
fn run_cases(flux: &Installation, cases: Vec<FluxCase>, threads: usize) -> Vec<String> {
    let queue = Mutex::new(cases.into_iter());
    let failed = Mutex::new(Vec::new());
    let next = || queue.lock().unwrap().next();
    let work = || {
        while let Some(FluxCase { name, run }) = next() {
            let agrees = catch_unwind(AssertUnwindSafe(|| run(&FluxRig::new(flux, &name)))).is_ok();
            println!("{name}: {}", if agrees { "agrees" } else { "DIFFERS" });
            if !agrees {
                failed.lock().unwrap().push(name);
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(work);
        }
    });
    failed.into_inner().unwrap()
}

#[test]
fn the_model_does_what_flux_was_seen_to_do_in_a_sample_of_the_cases() {
    conform(ControllerChoice::Model, SAMPLE);
}

#[test]
#[ignore = "nightly: a sample of these cases runs in every `cargo test`"]
fn the_model_does_what_flux_was_seen_to_do() {
    conform(ControllerChoice::Model, EVERY_CASE);
}

#[test]
#[ignore = "needs Flux's source-controller and helm-controller on this machine"]
fn the_real_controllers_do_what_flux_was_seen_to_do() {
    for program in [Program::SourceController, Program::HelmController] {
        assert!(programs().find(program).unwrap().is_some(), "{program:?} is not on this machine");
    }
    conform(ControllerChoice::Real, EVERY_CASE);
}
