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
use driftsim_host::programs::{Program, Programs};

use self::rig::Rig;
use super::installation::Installation;
use crate::{CONFORMANCE, ControllerChoice};

const SIDE_BY_SIDE: usize = 8;

struct Case {
    name: String,
    run: Box<dyn Fn(&Rig) + Send>,
}

fn case(name: impl Into<String>, run: impl Fn(&Rig) + Send + 'static) -> Case {
    Case { name: name.into(), run: Box::new(run) }
}

fn programs() -> Arc<Programs> {
    Arc::new(Programs::from_env(false, indicatif::MultiProgress::new()).unwrap())
}

fn conform(choice: ControllerChoice) {
    let _alone = CONFORMANCE.write();
    let programs = programs();
    let cluster = Arc::new(Cluster::start(&programs, None).unwrap());
    let flux = Installation::start(cluster, programs, choice, &driftsim_host::process::Network::closed()).unwrap();
    let prefixes = std::env::var("DRIFTSIM_FLUX_CASES").unwrap_or_default();
    let shared =
        [failure::cases, waits::cases, deletion::cases, release::cases, crds::cases, drift::cases, rendering::cases];
    let mut ran = 0;
    let failed = Mutex::new(Vec::new());
    for (mut cases, threads) in
        [(release::crashes(), 1), (shared.iter().flat_map(|cases| cases()).collect(), SIDE_BY_SIDE)]
    {
        cases.retain(|case| prefixes.split(',').any(|prefix| case.name.starts_with(prefix)));
        ran += cases.len();
        let queue = Mutex::new(cases.into_iter());
        let next = || queue.lock().unwrap().next();
        let work = || {
            while let Some(Case { name, run }) = next() {
                let agrees = catch_unwind(AssertUnwindSafe(|| run(&Rig::new(&flux, &name)))).is_ok();
                println!("{name}: {}", if agrees { "agrees" } else { "DIFFERS" });
                failed.lock().unwrap().extend((!agrees).then_some(name));
            }
        };
        std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    }
    let failed = failed.into_inner().unwrap();
    assert!(ran > 0 && failed.is_empty(), "of {ran} cases, these differ: {failed:?}");
}

#[test]
fn the_model_does_what_flux_was_seen_to_do() {
    conform(ControllerChoice::Model);
}

#[test]
#[ignore = "needs Flux's source-controller and helm-controller on this machine"]
fn the_real_controllers_do_what_flux_was_seen_to_do() {
    for program in [Program::SourceController, Program::HelmController] {
        assert!(programs().find(program).unwrap().is_some(), "{program:?} is not on this machine");
    }
    conform(ControllerChoice::Real);
}
