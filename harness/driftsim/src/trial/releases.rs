//! What each of the scenario's releases was last given, unit by unit, and which releases need another pass.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::SystemTime,
};

use anyhow::Result;
use driftsim_core::{
    object::ObjectKey,
    plan::{Delivery, Unit},
    recording::{Declared, StepKind},
};
use driftsim_engines::helm::Build;
use driftsim_host::sources::Sources;

use crate::recorder::Activity;

/// The units of one release, by their keys. A chart or a folder is a single unit, which has no key.
pub(super) type GivenUnits = BTreeMap<Option<ObjectKey>, GivenUnit>;

/// What one unit was last given.
#[derive(Clone, Default)]
pub(super) struct GivenUnit {
    pub builds: Vec<Build>,
    /// What the builds declare, or `None` if they did not render.
    pub objects: Option<Vec<Declared>>,
}

/// A release that has had a delivery, and no uninstall since.
pub(super) struct InstalledRelease {
    /// The latest delivery, whether or not it succeeded.
    pub delivery: Delivery,
    pub succeeded: bool,
    pub units: GivenUnits,
    /// The objects whose change may give the engine something to do: those that the units declare or take values from.
    watched: BTreeSet<ObjectKey>,
    /// Whether a rendering may depend on which kinds the cluster serves.
    asks_the_cluster: bool,
    /// Whether the platform has moved since the delivery. The engine then leaves the release alone until the next one.
    has_moved: bool,
}

impl InstalledRelease {
    /// `inputs` are the objects in the cluster that the units take values from.
    pub fn new(delivery: &Delivery, succeeded: bool, units: GivenUnits, inputs: Vec<ObjectKey>) -> Self {
        let watched = declared_by(&units).map(|declared| declared.object.key()).chain(inputs).collect();
        let asks_the_cluster = units
            .values()
            .flat_map(|unit| Build::templates(&unit.builds))
            .any(|chart| chart.questions().map_or(true, |asked| asked.reach_the_cluster()));
        Self { delivery: delivery.clone(), succeeded, units, watched, asks_the_cluster, has_moved: false }
    }
}

/// The objects of all `units`.
pub(super) fn declared_by(units: &GivenUnits) -> impl Iterator<Item = &Declared> {
    units.values().flat_map(|unit| unit.objects.iter().flatten())
}

/// The releases that the engine has been given.
#[derive(Default)]
pub(super) struct Releases {
    installed: BTreeMap<String, InstalledRelease>,
    /// The releases that were not settled in their last pass, or whose watched objects have changed since it began.
    stale: BTreeSet<String>,
    /// The UIDs of the Secrets in Helm's storage whose manifests are recorded.
    pub recorded_revisions: BTreeSet<String>,
    /// Whether some chart that has been delivered reads the clock.
    pub read_the_clock: bool,
    /// When the engine's last delivery or forced pass ended.
    pub last_pass: Option<SystemTime>,
}

impl Releases {
    pub fn get(&self, name: &str) -> Option<&InstalledRelease> {
        self.installed.get(name)
    }

    pub fn insert(&mut self, release: InstalledRelease) {
        self.installed.insert(release.delivery.unit.name.clone(), release);
    }

    pub fn remove(&mut self, name: &str) -> Option<InstalledRelease> {
        self.installed.remove(name)
    }

    /// Each installed release, with the settings of its latest delivery.
    pub fn all(&self) -> Vec<Unit> {
        self.installed.values().map(|release| release.delivery.unit.clone()).collect()
    }

    /// The objects that the units of a release declare.
    pub fn declared(&self, name: &str) -> Vec<&Declared> {
        self.get(name).map(|release| declared_by(&release.units).collect()).unwrap_or_default()
    }

    /// Whether `delivery` is an upgrade to the very source and settings that its release runs with.
    pub fn is_unchanged(&self, delivery: &Delivery, sources: &Sources) -> Result<bool> {
        let Some(InstalledRelease { delivery: last, succeeded: true, has_moved: false, .. }) =
            self.get(&delivery.unit.name)
        else {
            return Ok(false);
        };
        Ok(delivery.kind == StepKind::Upgrade
            && last.source.values() == delivery.source.values()
            && last.unit.settings == delivery.unit.settings
            && sources.digest(&last.source)? == sources.digest(&delivery.source)?)
    }

    /// Keeps every release out of the passes until it is delivered again, on the new platform.
    pub fn mark_moved(&mut self) {
        for release in self.installed.values_mut() {
            release.has_moved = true;
        }
    }

    pub fn mark_stale(&mut self, name: &str) {
        self.stale.insert(name.into());
    }

    /// Marks as stale the releases that the changes in `activity` may give something to do.
    pub fn note_changes(&mut self, activity: &Activity) {
        let kinds_changed = activity.changed.iter().any(|key| key.is_crd() || key.is_api_service());
        for (name, release) in &self.installed {
            if (kinds_changed && release.asks_the_cluster) || !release.watched.is_disjoint(&activity.changed) {
                self.stale.insert(name.clone());
            }
        }
    }

    /// The stale releases other than `except`, for a pass that is about to begin. A pass over any other would find nothing
    /// to do, and passes over all of them would grow with the square of their number.
    pub fn take_stale(&mut self, except: &str) -> Vec<Unit> {
        let stale = std::mem::take(&mut self.stale);
        let others = stale.iter().filter(|name| *name != except).filter_map(|name| self.get(name));
        let running = others.filter(|release| release.succeeded && !release.has_moved);
        running.map(|release| release.delivery.unit.clone()).collect()
    }
}
