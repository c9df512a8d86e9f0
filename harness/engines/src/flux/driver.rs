//! Flux's one driver. It follows the HelmReleases that it is given, whether a scenario or a repository defines them.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context as _, Result};
use driftsim_core::{
    object::{FieldPath, Object, ObjectKey},
    recording::DriftPromise,
    scenario::engines::FluxOptions,
};
use driftsim_host::clock::Wait;

use super::{
    builder::KustomizationBuilder,
    events,
    installation::Installation,
    promise::release_promise,
    rendering::Renderings,
    setup::Setup,
    status::ReleaseStatus,
    uninstall::Uninstall,
    versions::options_of,
    watch::{ReleaseWatch, WatchOptions},
};
use crate::{
    contract::{Context, Description, HasBegun},
    driver::{Attempt, Driver, DriverWaits, Progresses, UnitProgress},
};

/// A running Flux, and the requests and uninstalls that are under way in it. Each is known by its HelmRelease's key.
pub(crate) struct ReleaseDriver {
    // The watches and the renderings end before Flux does.
    pub(super) watches: BTreeMap<ObjectKey, ReleaseWatch>,
    pub(super) uninstalls: BTreeMap<ObjectKey, Uninstall>,
    pub(super) renderings: Renderings,
    pub(super) flux: Arc<Installation>,
}

impl ReleaseDriver {
    /// Starts Flux. For a repository it gets kustomize-controller, which builds with the builder, and the repository's setup.
    pub fn start(context: &Context, repository: Option<(Arc<KustomizationBuilder>, &Setup)>) -> Result<Self> {
        let Context { cluster, programs, controllers, network, .. } = context.clone();
        let network = repository.as_ref().map_or(network, |(builder, _)| builder.network.clone());
        let flux = Installation::start_for(repository, cluster, programs, controllers, &network)?.into();
        Ok(Self { watches: BTreeMap::new(), uninstalls: BTreeMap::new(), renderings: Renderings::default(), flux })
    }

    pub fn describe(&self) -> Description {
        self.flux.describe()
    }

    /// Whether an object is one of Flux's CRDs.
    pub fn is_own(&self, key: &ObjectKey) -> bool {
        self.flux.crds.contains(key)
    }

    /// Returns the objects that helm-controller has warned of as drifted, in the requests that have ended.
    pub fn differing(&self) -> Result<Vec<ObjectKey>> {
        let mut differing = Vec::new();
        for watch in self.watches.values() {
            let warning = watch.end().and_then(|end| events::last(&end.followed.events, &["DriftDetected"]));
            let Some(warning) = warning else { continue };
            // The warning lists each object as `Kind/namespace/name changed` or `… removed`.
            let lines = warning.message.lines().filter_map(|line| line.split_once(' '));
            let named: Vec<&str> = lines.filter(|(_, state)| *state != "excluded").map(|(name, _)| name).collect();
            let stored = self.flux.stored_objects(&watch.written)?;
            let keys = stored.into_iter().map(|declared| declared.object.key());
            differing.extend(keys.filter(|key| named.contains(&&*events::name_of(key))));
        }
        Ok(differing)
    }

    /// Returns what the HelmRelease `unit` promises about an edit of one of its objects, and the setting that says so.
    pub fn drift_promise(&self, unit: &ObjectKey, object: &Object, fields: &[FieldPath]) -> (DriftPromise, String) {
        let promise = || {
            let release = self.flux.api().get(unit)?.with_context(|| format!("{unit} does not exist"))?;
            let stored = self.flux.stored_objects(&release).context("the stored manifest cannot be read")?;
            anyhow::Ok(release_promise(&options_of(&release)?, &stored, object, fields))
        };
        promise().unwrap_or_else(|error| (DriftPromise::Nothing, format!("{error:#}")))
    }

    /// Returns `true` as soon as a delivery has begun to change the cluster, or `false` if every request ends first.
    pub(super) fn await_beginning(&self, has_begun: HasBegun) -> Result<bool> {
        let begun = self.flux.wait_for(self.waits().silence, || {
            let mut is_working = false;
            for watch in self.watches.values() {
                is_working |= watch.progress()? == UnitProgress::Working;
            }
            Ok(if has_begun() { Some(true) } else { (!is_working).then_some(false) })
        })?;
        Ok(begun.unwrap_or(false))
    }

    /// Follows the request that driftsim has just `written` to a HelmRelease.
    pub(super) fn follow(&mut self, written: Object, options: WatchOptions) -> Result<()> {
        self.uninstalls.remove(&written.key());
        self.watches.insert(written.key(), ReleaseWatch::start(&self.flux, written, options)?);
        Ok(())
    }

    /// Follows the uninstall of a HelmRelease. helm-controller must not have begun it yet.
    pub(super) fn follow_uninstall(&mut self, release: &Object, options: &FluxOptions) {
        self.watches.remove(&release.key());
        self.uninstalls.insert(release.key(), Uninstall::of(&self.flux, release, options));
    }

    pub(super) fn forget_all(&mut self) {
        self.watches.clear();
        self.uninstalls.clear();
    }
}

impl Driver for ReleaseDriver {
    fn poll(&mut self) -> Result<Progresses> {
        self.flux.controllers().ensure_running()?;
        let mut progresses = Progresses::new();
        for (release, uninstall) in &mut self.uninstalls {
            if let Some(progress) = uninstall.advance(&self.flux)? {
                progresses.insert(release.clone(), progress);
            }
        }
        self.uninstalls.retain(|release, _| progresses.contains_key(release));
        for (release, watch) in &self.watches {
            progresses.insert(release.clone(), watch.progress()?);
        }
        Ok(progresses)
    }

    /// helm-controller retries a release by itself, and its watch has followed those tries. So only an uninstall is retried.
    fn retry(&mut self, unit: &ObjectKey, _: Attempt) -> Result<bool> {
        self.uninstalls.get_mut(unit).map_or(Ok(false), |uninstall| uninstall.retry(&self.flux))
    }

    fn waits(&self) -> DriverWaits {
        let clock = self.flux.cluster.clock();
        let is_real = self.flux.controllers().versions.contains_key("kustomize-controller");
        let standstill = if is_real { Wait::StandstillOfKustomizeController } else { Wait::Standstill };
        let running = self.watches.values().filter(|watch| watch.end().is_none()).map(|watch| watch.limit);
        let limits = running.chain(self.uninstalls.values().map(|uninstall| uninstall.limit));
        let silence = limits.fold(clock.duration(Wait::EngineSilence), Ord::max);
        DriverWaits { standstill: clock.duration(standstill), silence }
    }

    fn last_seen(&self, unit: &ObjectKey) -> Option<String> {
        let status = ReleaseStatus::of(&self.flux.cluster.mirror().get(unit)?).ok()?;
        (!status.conditions.is_empty()).then(|| status.summary())
    }
}
