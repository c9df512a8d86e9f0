//! The `platform` step, which moves Kubernetes or the engine under the releases.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use driftsim_core::{
    plan::{Cell, EngineSpec, Unit},
    recording::{Actor, Event, probe::Probe},
};
use driftsim_engines::{Removal, helm::stored_releases};

use super::{releases::Releases, testbed::Testbed};

/// Where the platform stands, before the `platform` step or after it.
pub(super) struct PlatformState {
    cell: Cell,
    /// The engine for the steps that name none.
    pub engine: EngineSpec,
    /// Each program's version before the move. It is empty until then.
    earlier_programs: BTreeMap<String, String>,
    /// What a reader of the report should know about the move.
    pub remarks: Vec<String>,
}

impl PlatformState {
    pub fn new(cell: &Cell) -> Self {
        let [engine, _] = cell.engine_specs();
        Self { cell: cell.clone(), engine, earlier_programs: BTreeMap::new(), remarks: Vec::new() }
    }

    /// Turns the version of each program that the move replaced into a range, `A..B`.
    pub fn write_ranges(&self, programs: &mut BTreeMap<String, String>) {
        for (name, last) in programs {
            if let Some(first) = self.earlier_programs.get(name).filter(|first| *first != last) {
                *last = format!("{first}..{last}");
            }
        }
    }

    /// Makes the cell's moves. The old engine lets go first, then Kubernetes moves, and a new engine starts on the new version.
    pub fn make_moves(&mut self, testbed: &mut Testbed, releases: &mut Releases) -> Result<()> {
        if self.cell.moves().is_empty() {
            return Ok(());
        }
        // Before a repository, Helm is in charge in place of the cell's engine.
        let is_in_charge = self.engine == testbed.context.engine;
        let [_, next] = self.cell.engine_specs();
        self.engine = next;
        let old = testbed.engine.describe();
        self.earlier_programs = testbed.cluster().programs().into_iter().collect();
        if !is_in_charge {
            return self.upgrade_kubernetes(testbed);
        }
        self.earlier_programs.extend(old.programs);
        if !self.cell.engine.is_handover() {
            testbed.context.engine = self.engine.clone();
            if testbed.engine.move_to(&self.engine)? {
                releases.mark_moved();
            }
            return self.upgrade_kubernetes(testbed);
        }
        let units = releases.all();
        for unit in &units {
            if let Some(why) = testbed.engine.remove(unit, Removal::Orphan)?.failure() {
                bail!("cannot hand release {} over: {why}", unit.name);
            }
        }
        releases.mark_moved();
        self.upgrade_kubernetes(testbed)?;
        testbed.use_engine(&self.engine)?;
        if old.facts.stores_manifest && !testbed.engine.describe().facts.stores_manifest && !units.is_empty() {
            self.delete_helm_storage(testbed, &units)?;
        }
        Ok(())
    }

    /// Goes up one minor version at a time, and drains the nodes after each.
    fn upgrade_kubernetes(&self, testbed: &mut Testbed) -> Result<()> {
        let cluster = &testbed.context.cluster;
        for version in self.cell.kubernetes_upgrades() {
            let removed = cluster.upgrade(&testbed.context.programs, &version)?;
            testbed.recorder.record_all(removed.into_iter().map(|api| Event::Probe(Probe::RemovedApi(api))));
            testbed.recorder.learn_kinds(cluster.api(Actor::Harness).discover()?);
            cluster.drain()?;
        }
        Ok(())
    }

    /// Deletes Helm's release Secrets as the user, after a handover to an engine that keeps none.
    fn delete_helm_storage(&mut self, testbed: &Testbed, units: &[Unit]) -> Result<()> {
        let api = testbed.cluster().api(Actor::User);
        for unit in units {
            for stored in stored_releases(api, &unit.namespace, &unit.name)? {
                api.delete(&stored.secret.key())?.with_context(|| format!("cannot delete {}", stored.secret.key()))?;
            }
        }
        self.remarks.push(format!(
            "The handover deleted Helm's release Secrets. Delete yours too, and do not run `helm uninstall`: it would \
             remove what {} now manages.",
            self.engine.kind.title()
        ));
        Ok(())
    }
}
