//! The HelmReleases that driftsim writes for a scenario's releases. Each has a HelmRepository that serves its chart on loopback.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    time::Instant,
};

use anyhow::{Context as _, Result, bail, ensure};
use driftsim_cluster::api::{Refusal, Reply};
use driftsim_core::{
    object::{Object, ObjectKey},
    plan::{Delivery, Unit},
    recording::{ChartInfo, EngineState, Outcome, Phase},
    scenario::{
        Span,
        engines::{FluxOptions, flux::DriftMode},
    },
};
use driftsim_host::{clock::Wait, sources::Chart};
use serde_json::{Value, json};

use super::{
    driver::ReleaseDriver,
    events,
    follow::{Followed, RequestEnd},
    installation::Installation,
    objects::{FORCE_AT, REQUESTED_AT, ReleaseAddress, spec_of},
    policy::{drift_mode, on},
    progress::{ROUNDS, explain},
    server::Package,
    status::{READY, Truth},
    values,
    watch::{WatchEnd, WatchOptions},
};
use crate::{
    contract::{Context, HasBegun, PreparedUnit, Removal},
    driver::{Retry, UnitProgress, UnitSet, converge},
    helm::Build,
    timeout::EngineTimeout,
};

/// The scenario's releases under Flux.
pub(crate) struct ScenarioReleases {
    context: Context,
    installed: BTreeMap<String, InstalledRelease>,
    pub remarks: BTreeSet<String>,
}

/// What Flux has been given for one release since its install.
#[derive(Default)]
struct InstalledRelease {
    /// Each chart with its values, the newest last.
    given: Vec<(ChartInfo, Value)>,
    /// Flux was retrying the release without end when it was last looked at.
    is_looping: bool,
    /// The platform has moved since the release's last delivery.
    has_moved: bool,
}

/// How a delivery compares with the earlier ones of its release.
struct Novelty {
    is_unchanged: bool,
    /// An earlier chart had the same name and version but other files, so Flux would see no change.
    replaces_namesake: bool,
    needs_force: bool,
}

/// How one write of a HelmRelease ended.
struct Submitted {
    outcome: Outcome,
    /// helm-controller came to the end of its pass, with or without success.
    has_finished: bool,
    is_looping: bool,
    /// helm-controller installed or upgraded, or tried to.
    has_tried: bool,
    /// helm-controller rolled back or uninstalled after a failure, or tried to.
    has_remediated: bool,
}

impl InstalledRelease {
    /// Notes a delivery. A suspended HelmRelease takes none, and is never forced.
    fn note_delivery(&mut self, chart: &ChartInfo, values: &Value, is_suspended: bool) -> Novelty {
        let is_unchanged =
            self.given.last().is_some_and(|(old, earlier)| old.digest == chart.digest && earlier == values);
        // Not only the last chart counts: a remediation may have gone back to an earlier one.
        let namesake = self.given.iter().rfind(|(old, _)| old.name == chart.name && old.version == chart.version);
        let replaces_namesake = !is_suspended && namesake.is_some_and(|(old, _)| old.digest != chart.digest);
        let needs_force = replaces_namesake || (self.has_moved && is_unchanged && !is_suspended);
        self.has_moved = false;
        if !is_suspended {
            self.given.push((chart.clone(), values.clone()));
        }
        Novelty { is_unchanged, replaces_namesake, needs_force }
    }
}

impl ScenarioReleases {
    pub fn new(context: Context) -> Self {
        Self { context, installed: BTreeMap::new(), remarks: BTreeSet::new() }
    }

    /// Returns the key of a release's HelmRelease.
    pub fn key_of(release: &Unit) -> ObjectKey {
        ReleaseAddress::from(release).release_key()
    }

    /// Whether an object is the HelmRelease, HelmRepository or HelmChart of one of the scenario's releases.
    pub fn is_own(&self, key: &ObjectKey) -> bool {
        let belongs_to = |(name, namespace): (&String, &String)| {
            let release = ReleaseAddress::new(namespace, name);
            [release.release_key(), release.repository_key(), release.chart_key()].contains(key)
        };
        key.group.ends_with(".fluxcd.io") && self.context.plan.namespaces.iter().any(belongs_to)
    }

    pub fn prepare(&self, driver: &ReleaseDriver, delivery: &Delivery) -> Result<PreparedUnit> {
        let unit = &delivery.unit;
        let template = driver.renderings.template(&driver.flux, &self.context, delivery)?;
        let references = unit.settings.flux.values_from.iter().flatten();
        let inputs = references.map(|reference| values::key_of(reference, &unit.namespace)).collect();
        Ok(PreparedUnit { inputs, ..PreparedUnit::release(vec![Build::Helm(template)]) })
    }

    /// A refusal of Flux's own objects is the step's failure too, because a webhook of the chart can cause it.
    pub fn deliver(
        &mut self,
        driver: &mut ReleaseDriver,
        delivery: &Delivery,
        interrupt: Option<HasBegun>,
    ) -> Result<Outcome> {
        driver.flux.controllers().revive()?;
        self.request(driver, delivery, interrupt).or_else(|error| match error.downcast::<Refusal>()? {
            Refusal { code: 422, message } => bail!("Flux does not take these settings: {message}"),
            Refusal { message, .. } => Ok(Outcome::Failed { message }),
        })
    }

    fn request(
        &mut self,
        driver: &mut ReleaseDriver,
        delivery: &Delivery,
        interrupt: Option<HasBegun>,
    ) -> Result<Outcome> {
        let flux = driver.flux.clone();
        let release = ReleaseAddress::from(&delivery.unit);
        let given = &delivery.unit.settings.flux;
        let default = flux.cluster.helm_wait();
        let options = &FluxOptions { timeout: given.timeout.or(Some(Span(default.unscaled()))), ..given.clone() };
        if let Some(message) = finish_earlier_uninstall(driver, &release, options)? {
            return Ok(Outcome::Stalled { message });
        }
        let (chart, source) = self.context.chart(delivery)?;
        publish(&flux, &release, &chart)?;
        let chart = &chart.info;
        let values = source.values.tree();
        let installed = self.installed.entry(release.name.clone()).or_default();
        let novelty = installed.note_delivery(chart, values, on(options.suspend));
        if novelty.replaces_namesake {
            flux.drop_cached_chart(&release)?;
            self.remarks.insert(format!(
                "Two different charts have the version {}. Flux by itself would not have upgraded from one to the \
                 other; driftsim forced it to.",
                chart.version
            ));
        }
        let manifest = release.release(&chart.name, &chart.version, options, values, &flux.token());
        let started = flux.cluster.clock().now();
        let submitted = match novelty.needs_force {
            true => force(driver, manifest, options, interrupt)?,
            false => submit(driver, &manifest, interrupt)?,
        };
        if submitted.has_finished && on(options.suspend) {
            let message = "the HelmRelease is suspended, so Flux delivers nothing".into();
            return Ok(if novelty.is_unchanged { Outcome::Succeeded } else { Outcome::Stalled { message } });
        }
        installed.is_looping = submitted.is_looping;
        let install = options.install.as_ref().and_then(|install| install.timeout);
        let upgrade = options.upgrade.as_ref().and_then(|upgrade| upgrade.timeout);
        let test = options.test.as_ref().and_then(|test| test.timeout);
        let timeout =
            timeout_of(install.or(upgrade).or(test).or(given.timeout), default).with_rollback(submitted.has_remediated);
        vet(&flux, &release, timeout, started, submitted.outcome)
    }

    /// Deletes the release's HelmRelease. helm-controller leaves the objects of one that is suspended when it is deleted.
    pub fn remove(&mut self, driver: &mut ReleaseDriver, unit: &Unit, removal: Removal) -> Result<Outcome> {
        let flux = driver.flux.clone();
        let release = ReleaseAddress::from(unit);
        flux.controllers().revive()?;
        self.installed.remove(&unit.name);
        let Some(old) = flux.api().get(&release.release_key())? else { return Ok(Outcome::Succeeded) };
        let mut options = unit.settings.flux.clone();
        if removal == Removal::Orphan {
            options.suspend = Some(true);
        }
        driver.forget_all();
        driver.follow_uninstall(&old, &options);
        let started = flux.cluster.clock().now();
        if let Err(refusal) = delete(&flux, &old, &options)? {
            return Ok(Outcome::Failed { message: refusal.message });
        }
        let outcome = match converge(&flux.cluster, driver, UnitSet::Fixed)?.into_values().next() {
            Some(UnitProgress::Failed(message, Retry::No)) => Outcome::Failed { message },
            Some(UnitProgress::Failed(message, _) | UnitProgress::Waiting(message)) => Outcome::Stalled { message },
            _ => flux.api().delete(&release.repository_key()).map(|_| Outcome::Succeeded)?,
        };
        let timeout =
            timeout_of(options.uninstall.and_then(|uninstall| uninstall.timeout).or(options.timeout), Wait::HelmWait);
        vet(&flux, &release, timeout, started, outcome)
    }

    /// Notes that the platform moves, so that each release's next delivery is an upgrade even if nothing has changed.
    pub fn note_move(&mut self) {
        for installed in self.installed.values_mut() {
            installed.has_moved = true;
        }
    }

    /// Asks for a pass over all `releases` at once, and follows one after the other.
    pub fn reconcile(&mut self, driver: &mut ReleaseDriver, releases: &[&Unit]) -> Result<Vec<EngineState>> {
        let mark = driver.flux.events.mark();
        let mut replies = Vec::new();
        for release in releases {
            replies.push(driver.flux.poke(&ReleaseAddress::from(*release))?);
        }
        releases.iter().zip(replies).map(|(release, reply)| self.follow_pass(driver, release, reply, mark)).collect()
    }

    /// Follows the pass that was asked for when the events stood at `mark`.
    fn follow_pass(
        &mut self,
        driver: &mut ReleaseDriver,
        release: &Unit,
        reply: Reply<Object>,
        mark: usize,
    ) -> Result<EngineState> {
        let state = |phase, summary, differing| EngineState { unit: release.name.clone(), phase, summary, differing };
        let written = match reply {
            Ok(written) => written,
            Err(refusal) => return Ok(state(Phase::Failed, refusal.message, Vec::new())),
        };
        driver.flux.controllers().revive()?;
        let installed = self.installed.entry(release.name.clone()).or_default();
        watch(driver, written, mark, if installed.is_looping { 1 } else { ROUNDS })?;
        let WatchEnd { followed: Followed { end, status, events }, request, .. } = await_end(driver)?;
        let acted = request.wrote_a_revision(status) || events::count(events, "DriftCorrected") > 0;
        let phase = match end {
            RequestEnd::Finished if on(request.options.suspend) => Phase::Settled,
            RequestEnd::Finished if !status.is(READY, Truth::True) => Phase::Failed,
            RequestEnd::Finished if acted => Phase::Acted,
            RequestEnd::Finished if events::count(events, "DriftDetected") > 0 => Phase::Differs,
            RequestEnd::Finished => Phase::Settled,
            RequestEnd::Endless | RequestEnd::Silent | RequestEnd::Stopped => Phase::Retrying,
        };
        let summary = match (phase, events::last(events, &["DriftDetected", "DriftCorrected"])) {
            (Phase::Retrying | Phase::Failed, _) => explain(status, events),
            (_, Some(event)) => format!("{}: {}", event.reason, event.message),
            (_, None) => status.summary(),
        };
        installed.is_looping = *end == RequestEnd::Endless;
        Ok(state(phase, summary, driver.differing()?))
    }
}

/// Returns the timeout of a request for which the scenario sets the `given` one, if any.
fn timeout_of(given: Option<Span>, default: Wait) -> EngineTimeout {
    EngineTimeout::new(given.map(|span| span.0), default)
}

/// Passes on the outcome of a request that began at `started`, unless it failed by driftsim's default timeout alone.
fn vet(
    flux: &Installation,
    release: &ReleaseAddress,
    timeout: EngineTimeout,
    started: Instant,
    outcome: Outcome,
) -> Result<Outcome> {
    timeout.vet(&flux.cluster, flux.cluster.clock().since(started), outcome, Some(&release.release_key()))
}

/// Serves the chart to the release's HelmRepository.
fn publish(flux: &Installation, release: &ReleaseAddress, chart: &Chart) -> Result<()> {
    let path = flux.cluster.workspace().dir("flux")?.join(format!("{}.tgz", flux.token()));
    chart.package(None, &path)?;
    let archive = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let package = Package { name: chart.info.name.clone(), version: chart.info.version.clone(), archive };
    Ok(flux.publish(release, package)??)
}

/// Has the driver follow this one request, and no other.
fn watch(driver: &mut ReleaseDriver, written: Object, mark: usize, rounds: i64) -> Result<()> {
    let version = written["spec"]["chart"]["spec"]["version"].as_str().unwrap_or_default().into();
    driver.forget_all();
    driver.follow(written, WatchOptions { mark, version, rounds, is_in_repository: false })
}

/// Returns the end of the one request that the driver follows.
fn await_end(driver: &mut ReleaseDriver) -> Result<&WatchEnd> {
    converge(&driver.flux.cluster.clone(), driver, UnitSet::Fixed)?;
    driver.watches.values().find_map(|watch| watch.end()).context("the driver has lost the HelmRelease")
}

/// Writes a HelmRelease and follows it to its end, or until `interrupt` holds and helm-controller is killed.
fn submit(driver: &mut ReleaseDriver, manifest: &Value, interrupt: Option<HasBegun>) -> Result<Submitted> {
    let flux = driver.flux.clone();
    let mark = flux.events.mark();
    watch(driver, flux.write(manifest)??, mark, ROUNDS)?;
    if let Some(has_begun) = interrupt
        && driver.await_beginning(has_begun)?
    {
        flux.controllers().kill();
        driver.forget_all();
        return Ok(Submitted {
            outcome: Outcome::Interrupted,
            has_finished: false,
            is_looping: false,
            has_tried: true,
            has_remediated: false,
        });
    }
    let WatchEnd { progress, followed, .. } = await_end(driver)?;
    let has_finished = followed.end == RequestEnd::Finished;
    let outcome = match progress.reason() {
        None => Outcome::Succeeded,
        Some(message) if has_finished => Outcome::Failed { message },
        Some(message) => Outcome::Stalled { message },
    };
    let actions = ["InstallSucceeded", "InstallFailed", "UpgradeSucceeded", "UpgradeFailed"];
    let has_tried = events::last(&followed.events, &actions).is_some();
    let remediations = ["RollbackSucceeded", "RollbackFailed", "UninstallSucceeded", "UninstallFailed"];
    let has_remediated = events::last(&followed.events, &remediations).is_some();
    Ok(Submitted { outcome, has_finished, is_looping: followed.end == RequestEnd::Endless, has_tried, has_remediated })
}

/// Writes a HelmRelease as [`submit`] does, and makes helm-controller upgrade although it sees no change.
fn force(
    driver: &mut ReleaseDriver,
    mut manifest: Value,
    options: &FluxOptions,
    interrupt: Option<HasBegun>,
) -> Result<Submitted> {
    let mut forcing = manifest.clone();
    // A release that has drifted uses a force up without upgrading.
    let mutes_drift = drift_mode(options) != DriftMode::Disabled;
    if mutes_drift {
        forcing["spec"]["driftDetection"]["mode"] = "disabled".into();
    }
    let mut submit_forced = |driver: &mut ReleaseDriver| {
        let token = driver.flux.token();
        forcing["metadata"]["annotations"][REQUESTED_AT] = token.as_str().into();
        forcing["metadata"]["annotations"][FORCE_AT] = token.into();
        submit(driver, &forcing, interrupt)
    };
    let mut submitted = submit_forced(driver)?;
    // A force is lost if its first pass ends early, as when the chart has yet to be fetched. By now it has been.
    if submitted.has_finished && !submitted.has_tried {
        submitted = submit_forced(driver)?;
    }
    if submitted.outcome != Outcome::Succeeded {
        return Ok(submitted);
    }
    ensure!(
        submitted.has_tried,
        "Flux did not act on the request to force an upgrade of {}",
        Object::from(manifest).key()
    );
    if !mutes_drift {
        return Ok(submitted);
    }
    manifest["metadata"]["annotations"][REQUESTED_AT] = driver.flux.token().into();
    submit(driver, &manifest, interrupt)
}

/// How many more failures of an earlier uninstall are waited out. One that fails every time must not hold the trial.
const MOST_UNINSTALL_RETRIES: usize = 3;

/// An uninstall that did not end well may have left the HelmRelease on its way out. Returns why it stays, if it does.
fn finish_earlier_uninstall(
    driver: &mut ReleaseDriver,
    release: &ReleaseAddress,
    options: &FluxOptions,
) -> Result<Option<String>> {
    let flux = driver.flux.clone();
    let key = release.release_key();
    let Some(old) = flux.api().get(&key)?.filter(Object::is_terminating) else { return Ok(None) };
    driver.forget_all();
    driver.follow_uninstall(&old, options);
    let _ = flux.poke(release)?;
    let mut further_tries = 0..MOST_UNINSTALL_RETRIES;
    loop {
        match converge(&flux.cluster, driver, UnitSet::Fixed)?.remove(&key) {
            // The release is purged, so helm-controller's next try lets the HelmRelease go.
            Some(UnitProgress::Failed(_, Retry::No)) if further_tries.next().is_some() => {
                driver.follow_uninstall(&old, options)
            }
            progress => return Ok(progress.and_then(|progress| progress.reason())),
        }
    }
}

/// Deletes a HelmRelease. A step's settings hold for that step only, so those that steer an uninstall are put back first.
/// That happens out of the controller's sight, because a new spec would make it retry a failed release.
fn delete(flux: &Installation, old: &Object, options: &FluxOptions) -> Result<Reply<()>> {
    let release = ReleaseAddress::from(old);
    let wanted = spec_of(options);
    let fields = ["suspend", "timeout", "uninstall"];
    let patch_from = |spec: &Value| json!({"spec": Value::from_iter(fields.map(|field| (field, spec[field].clone())))});
    let steps = || {
        if fields.iter().any(|field| wanted[field] != old["spec"][field]) {
            flux.hide(&release)??;
            flux.edit(&release, &patch_from(&Value::Null))??;
            flux.edit(&release, &patch_from(&wanted))??;
        }
        flux.api().delete(&old.key())??;
        // This fails if the HelmRelease has gone already.
        let _ = flux.poke(&release)?;
        anyhow::Ok(())
    };
    steps().map(Ok).or_else(|error| error.downcast().map(Err))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_flux_would_not_see_as_a_change_is_forced() {
        let chart = |version: &str, digest: &str| ChartInfo {
            version: version.into(),
            digest: digest.into(),
            ..ChartInfo::default()
        };
        for (next, has_moved, is_suspended, needs_force) in [
            (chart("2", "b"), false, false, false),
            (chart("3", "c"), true, false, false),
            (chart("2", "b"), true, false, true),
            (chart("2", "other"), false, false, true),
            (chart("1", "other"), false, false, true),
            (chart("2", "other"), true, true, false),
        ] {
            let given = vec![(chart("1", "a"), json!({})), (chart("2", "b"), json!({}))];
            let mut installed = InstalledRelease { given, has_moved, is_looping: false };
            assert_eq!(
                installed.note_delivery(&next, &json!({}), is_suspended).needs_force,
                needs_force,
                "{next:?} {has_moved}"
            );
        }
    }
}
