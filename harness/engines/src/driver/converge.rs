//! Drives an engine's controllers until every unit is ready, or nothing more can happen.

use std::time::Duration;

use anyhow::{Result, bail};
use driftsim_cluster::Cluster;
use driftsim_core::{
    object::{Object, ObjectKey},
    recording::unit_name,
};
use driftsim_host::process::pause;

use super::{
    Driver, Progresses, UnitSet,
    decision::{Convergence, NextMove, WriteMark},
};
use crate::repository::is_engines;

/// Changes come in bursts, and one poll serves a whole burst.
const GATHER: Duration = Duration::from_millis(10);
/// A driver is polled this often even if the cluster does not change.
const POLL: Duration = Duration::from_millis(100);

/// Returns the units' final progress, in which none is working.
///
/// A unit that still waits has an obstacle that its engine names. One that works on and on without a sign is an `Err`.
pub(crate) fn converge(cluster: &Cluster, driver: &mut dyn Driver, set: UnitSet) -> Result<Progresses> {
    let mirror = cluster.mirror();
    let mut convergence = Convergence::new(cluster.clock().clone(), set);
    loop {
        cluster.ensure_running()?;
        let generation = mirror.generation();
        let progresses = driver.poll()?;
        let waits = driver.waits();
        match convergence.next(&progresses, waits, || write_mark(cluster)) {
            NextMove::Poll => {}
            NextMove::Pause => {
                pause(GATHER)?;
                mirror.wait_for_change(generation, POLL);
            }
            NextMove::Settle => {
                cluster.settle()?;
                mirror.barrier()?;
                convergence.note_settled(waits, write_mark(cluster));
            }
            NextMove::ReleaseHeldUnits => {
                if driver.release_held_units() {
                    convergence.note_new_work();
                }
            }
            NextMove::Retry(units) => {
                for (unit, attempt) in units {
                    if driver.retry(&unit, attempt)? {
                        convergence.note_new_work();
                    }
                }
            }
            NextMove::LookAgain(attempt) => driver.look_again(attempt)?,
            NextMove::Finish => return Ok(progresses),
            NextMove::TimeOut(units) => {
                let described: Vec<String> = units.iter().map(|unit| describe(driver, unit)).collect();
                bail!("the engine showed no progress in {} s with {}", waits.silence.as_secs(), described.join("; "));
            }
        }
    }
}

fn describe(driver: &dyn Driver, unit: &ObjectKey) -> String {
    let last_seen = driver.last_seen(unit).unwrap_or("its controller has reported nothing".into());
    format!("{}: {last_seen}", unit_name(unit))
}

/// Leaves out what changes all the time, and the engine's own objects, which each look at a unit writes.
fn write_mark(cluster: &Cluster) -> WriteMark {
    let is_users = |object: &&Object| {
        let is_in_own_namespace = object.namespace().is_some_and(|namespace| namespace.starts_with("driftsim-"));
        !["Event", "Lease", "Node"].contains(&object.kind()) && !is_in_own_namespace && !is_engines(&object.key())
    };
    let snapshot = cluster.mirror().snapshot();
    let versions: Vec<u64> = snapshot.all().filter(is_users).map(Object::resource_version).collect();
    WriteMark { objects: versions.len(), newest_version: versions.into_iter().max().unwrap_or_default() }
}
