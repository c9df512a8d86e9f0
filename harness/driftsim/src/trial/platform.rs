//! The step that moves the platform under the releases.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use driftsim_core::{
    plan::{EngineSpec, Unit},
    recording::{Actor, Event, probe::Probe},
};
use driftsim_engines::helm::stored_releases;

use super::session::Session;

/// What the step leaves for the rest of the trial.
#[derive(Default)]
pub(super) struct Moved {
    /// Each program's version before it.
    programs: BTreeMap<String, String>,
    pub remarks: Vec<String>,
}

impl Moved {
    /// Writes `A..B` for each program that the move replaced.
    pub fn span(&self, programs: &mut BTreeMap<String, String>) {
        for (name, last) in programs {
            if let Some(first) = self.programs.get(name).filter(|first| *first != last) {
                *last = format!("{first}..{last}");
            }
        }
    }
}

impl Session<'_> {
    /// The old engine lets go first, then Kubernetes moves, and a new engine starts on the new version.
    pub fn move_platform(&mut self) -> Result<()> {
        if self.cell.moves().is_empty() {
            return Ok(());
        }
        let [_, next] = self.cell.engine_specs();
        let is_in_charge = std::mem::replace(&mut self.usual, next.clone()) == self.context.engine;
        let cluster = self.context.cluster.clone();
        let old = self.engine.describe();
        self.moved.programs =
            cluster.programs().into_iter().chain(old.programs.into_iter().filter(|_| is_in_charge)).collect();
        let units: Vec<Unit> = self.units.installed.values().map(|it| it.delivery.unit.clone()).collect();
        let hands_over = is_in_charge && self.cell.engine.is_handover();
        if hands_over {
            units.iter().try_for_each(|unit| self.engine.remove(unit, driftsim_engines::Removal::Orphan).map(drop))?;
        } else if is_in_charge {
            self.context.engine = next.clone();
        }
        if hands_over || (is_in_charge && self.engine.move_to(&next)?) {
            self.units.await_delivery();
        }
        for version in self.cell.kubernetes_upgrades() {
            let removed = cluster.upgrade(&self.context.programs, &version)?;
            removed.into_iter().for_each(|api| self.recorder.record(Event::Probe(Probe::RemovedApi(api))));
            self.recorder.learn(cluster.api(Actor::Harness).discover()?);
            cluster.drain()?;
        }
        if hands_over {
            self.take_over(&next, &units, old.facts.stores_manifest)?;
        }
        Ok(())
    }

    fn take_over(&mut self, next: &EngineSpec, units: &[Unit], was_stored: bool) -> Result<()> {
        self.use_engine(next)?;
        if !was_stored || self.engine.describe().facts.stores_manifest || units.is_empty() {
            return Ok(());
        }
        let api = self.context.cluster.api(Actor::User);
        for unit in units {
            for stored in stored_releases(api, &unit.namespace, &unit.name)? {
                api.delete(&stored.secret.key())?.with_context(|| format!("cannot delete {}", stored.secret.key()))?;
            }
        }
        self.moved.remarks.push(format!(
            "The handover deleted Helm's release Secrets. Delete yours too, and do not run `helm uninstall`: it would \
             remove what {} now manages.",
            next.kind.title()
        ));
        Ok(())
    }
}
