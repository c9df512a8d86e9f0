//! Flux as an [`Engine`].

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use anyhow::{Context as _, Result, bail, ensure};
use driftsim_cluster::api::{Refusal, Reply};
use driftsim_core::{
    object::{FieldPath, Object, ObjectKey},
    plan::{Delivery, EngineSpec, Unit},
    recording::{ChartInfo, DriftPromise, EngineState, Outcome, Phase},
    scenario::engines::flux::DriftMode,
};
use driftsim_host::sources::Chart;
use serde_json::{Value, json};

use super::{
    events::{self, FluxEvent},
    follow::{Followed, RequestEnd, RequestFollower},
    installation::Installation,
    objects::{FORCE_AT, REQUESTED_AT, ReleaseAddress},
    policy::{drift_mode, on},
    progress::{ROUNDS, explain},
    promise::promise,
    removal,
    rendering::Renderings,
    server::Package,
    status::{READY, Truth},
    values,
};
use crate::{Context, Description, Engine, Pass, helm::Build};

struct Driver {
    renderings: Renderings,
    flux: Installation,
    context: Context,
    /// The charts and values that each release has been given since its install.
    given: BTreeMap<String, Vec<(ChartInfo, Value)>>,
    /// The releases that Flux was retrying without end when it was last looked at.
    looping: BTreeSet<String>,
    /// Those that have not been delivered since the platform moved.
    moved: BTreeSet<String>,
    remarks: BTreeSet<String>,
}

pub fn start(context: Context) -> Result<Box<dyn Engine>> {
    let network = context.unit_loader.network()?;
    let flux = Installation::start(context.cluster.clone(), context.programs.clone(), context.controllers, &network)?;
    let (renderings, given, looping, moved, remarks) = Default::default();
    Ok(Box::new(Driver { renderings, flux, context, given, looping, moved, remarks }))
}

impl Driver {
    /// A refusal of Flux's own objects is the step's failure too: a webhook of the chart can cause it.
    fn deliver_until(&mut self, delivery: &Delivery, stop: &dyn Fn() -> bool) -> Result<Outcome> {
        self.flux.controllers().revive()?;
        self.request(delivery, stop).or_else(|error| match error.downcast::<Refusal>()? {
            Refusal { code: 422, message } => bail!("Flux does not take these settings: {message}"),
            Refusal { message, .. } => Ok(Outcome::Failed { message }),
        })
    }

    fn request(&mut self, delivery: &Delivery, stop: &dyn Fn() -> bool) -> Result<Outcome> {
        let release = ReleaseAddress::from(&delivery.unit);
        let options = &delivery.unit.settings.flux;
        if let Some(message) = removal::await_earlier_deletion(&self.flux, &release, options)? {
            return Ok(Outcome::Stalled { message });
        }
        let (chart, source) = self.context.chart(delivery)?;
        let chart = self.publish(&release, &chart)?;
        let values = source.values.tree();
        let given = self.given.entry(release.name.clone()).or_default();
        let unchanged = given.last().is_some_and(|(old, earlier)| old.digest == chart.digest && earlier == values);
        // Not only the last chart counts: a remediation may have gone back to an earlier one.
        let namesake = given.iter().rfind(|(old, _)| (&old.name, &old.version) == (&chart.name, &chart.version));
        let is_replaced = namesake.is_some_and(|(old, _)| old.digest != chart.digest) && !on(options.suspend);
        let forced = (self.moved.remove(&release.name) && unchanged && !on(options.suspend)) || is_replaced;
        if !on(options.suspend) {
            given.push((chart.clone(), values.clone()));
        }
        let manifest = |token: &str| release.release(&chart.name, &chart.version, options, values, token);
        let token = self.flux.token();
        let mut first = manifest(&token);
        // A release that has drifted uses a force up without upgrading.
        let mutes_drift = forced && drift_mode(options) != DriftMode::Disabled;
        if forced {
            first["metadata"]["annotations"][FORCE_AT] = token.into();
        }
        if is_replaced {
            self.flux.drop_cached_chart(&release)?;
            self.remarks.insert(format!(
                "Two different charts have the version {}. Flux by itself would not have upgraded from one to the \
                 other; driftsim forced it to.",
                chart.version
            ));
        }
        if mutes_drift {
            first["spec"]["driftDetection"]["mode"] = "disabled".into();
        }
        let (mut followed, mut failure) = self.submit(&first, &chart.version, stop)?;
        // A force is lost if its first pass ends early, as when the chart has yet to be fetched. By now it has been.
        let tried = ["InstallSucceeded", "InstallFailed", "UpgradeSucceeded", "UpgradeFailed"];
        if forced && followed.end == RequestEnd::Finished && events::last(&followed.events, &tried).is_none() {
            let token = self.flux.token();
            first["metadata"]["annotations"] = json!({REQUESTED_AT: token, FORCE_AT: token});
            (followed, failure) = self.submit(&first, &chart.version, stop)?;
        }
        if followed.end == RequestEnd::Finished && on(options.suspend) {
            let message = "the HelmRelease is suspended, so Flux delivers nothing".into();
            return Ok(if unchanged { Outcome::Succeeded } else { Outcome::Stalled { message } });
        }
        if forced && failure.is_none() {
            let upgraded = events::last(&followed.events, &["InstallSucceeded", "UpgradeSucceeded"]).is_some();
            ensure!(upgraded, "Flux did not act on the request to force an upgrade of `{}`", release.name);
            if mutes_drift {
                (followed, failure) = self.submit(&manifest(&self.flux.token()), &chart.version, stop)?;
            }
        }
        self.note_end(&release, followed.end);
        Ok(match (followed.end, failure) {
            (RequestEnd::Stopped, _) => Outcome::Interrupted,
            (_, None) => Outcome::Succeeded,
            (RequestEnd::Finished, Some(message)) => Outcome::Failed { message },
            (RequestEnd::Endless | RequestEnd::Silent, Some(message)) => Outcome::Stalled { message },
        })
    }

    fn publish(&self, release: &ReleaseAddress, chart: &Chart) -> Result<ChartInfo> {
        let path = self.flux.cluster.workspace().dir("flux")?.join(format!("{}.tgz", self.flux.token()));
        chart.package(None, &path)?;
        let archive = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let package = Package { name: chart.info.name.clone(), version: chart.info.version.clone(), archive };
        self.flux.publish(release, package)??;
        Ok(chart.info.clone())
    }

    /// Writes the HelmRelease and follows it. Also returns why the chart's `version` was not delivered.
    fn submit(&self, manifest: &Value, version: &str, stop: &dyn Fn() -> bool) -> Result<(Followed, Option<String>)> {
        let mark = self.flux.events.mark();
        let mut follower = RequestFollower::new(&self.flux, &self.flux.write(manifest)??, mark, ROUNDS)?;
        let followed = follower.follow(stop)?;
        let failure = match followed.end {
            RequestEnd::Finished => follower.request.failure(&followed.status, &followed.events, version),
            _ => Some(explain(&followed.status, &followed.events)),
        };
        Ok((followed, failure))
    }

    /// Follows the pass that was asked for when the events stood at `mark`.
    fn follow_pass(&mut self, release: &Unit, poked: Reply<Object>, mark: usize) -> Result<EngineState> {
        let state = |phase, summary, differing| EngineState { unit: release.name.clone(), phase, summary, differing };
        let address = ReleaseAddress::from(release);
        let poked = match poked {
            Ok(poked) => poked,
            Err(refusal) => return Ok(state(Phase::Failed, refusal.message, Vec::new())),
        };
        self.flux.controllers().revive()?;
        let rounds = if self.looping.contains(&release.name) { 1 } else { ROUNDS };
        let mut follower = RequestFollower::new(&self.flux, &poked, mark, rounds)?;
        let Followed { end, status, events } = follower.follow(&|| false)?;
        let warning = events::last(&events, &["DriftDetected"]);
        let acted = follower.request.wrote_a_revision(&status) || events::count(&events, "DriftCorrected") > 0;
        let phase = match end {
            RequestEnd::Finished if on(follower.request.options.suspend) => Phase::Settled,
            RequestEnd::Finished if !status.is(READY, Truth::True) => Phase::Failed,
            RequestEnd::Finished if acted => Phase::Acted,
            RequestEnd::Finished if warning.is_some() => Phase::Differs,
            RequestEnd::Finished => Phase::Settled,
            RequestEnd::Endless | RequestEnd::Silent | RequestEnd::Stopped => Phase::Retrying,
        };
        let summary = match (phase, events::last(&events, &["DriftDetected", "DriftCorrected"])) {
            (Phase::Retrying | Phase::Failed, _) => explain(&status, &events),
            (_, Some(event)) => format!("{}: {}", event.reason, event.message),
            (_, None) => status.summary(),
        };
        let differing = warning.map(|warning| self.drifted(&address, warning)).transpose()?.unwrap_or_default();
        self.note_end(&address, end);
        Ok(state(phase, summary, differing))
    }

    fn note_end(&mut self, release: &ReleaseAddress, end: RequestEnd) {
        self.looping.remove(&release.name);
        self.looping.extend((end == RequestEnd::Endless).then(|| release.name.clone()));
    }

    /// The objects of a drift warning, which lists each as `Kind/namespace/name changed` or `… removed`.
    fn drifted(&self, release: &ReleaseAddress, warning: &FluxEvent) -> Result<Vec<ObjectKey>> {
        let lines = warning.message.lines().filter_map(|line| line.split_once(' '));
        let named: Vec<&str> = lines.filter(|(_, state)| *state != "excluded").map(|(name, _)| name).collect();
        let keys = self.flux.stored_objects(release)?.into_iter().map(|declared| declared.object.key());
        Ok(keys.filter(|key| named.contains(&&*events::name_of(key))).collect())
    }
}

impl Engine for Driver {
    fn describe(&self) -> Description {
        let mut description = self.flux.describe();
        description.remarks.splice(..0, self.remarks.iter().cloned());
        description
    }

    fn is_own(&self, key: &ObjectKey) -> bool {
        let of_a_release = |(name, namespace): (&String, &String)| {
            let release = ReleaseAddress::new(namespace, name);
            [release.release_key(), release.repository_key(), release.chart_key()].contains(key)
        };
        self.flux.crds.contains(key)
            || (key.group.ends_with(".fluxcd.io") && self.context.plan.namespaces.iter().any(of_a_release))
    }

    fn builds(&self, delivery: &Delivery) -> Result<Vec<Build>> {
        Ok(vec![Build::Helm(self.renderings.template(&self.flux, &self.context, delivery)?)])
    }

    fn inputs(&self, unit: &Unit) -> Vec<ObjectKey> {
        unit.settings.flux.values_from.iter().flatten().map(|from| values::key_of(from, &unit.namespace)).collect()
    }

    fn deliver(&mut self, delivery: &Delivery) -> Result<Outcome> {
        self.deliver_until(delivery, &|| false)
    }

    fn interrupt(&mut self, delivery: &Delivery, begun: &dyn Fn() -> bool) -> Result<Outcome> {
        let outcome = self.deliver_until(delivery, begun)?;
        if outcome == Outcome::Interrupted {
            self.flux.controllers().kill();
        }
        Ok(outcome)
    }

    fn uninstall(&mut self, release: &Unit) -> Result<Outcome> {
        self.flux.controllers().revive()?;
        self.given.remove(&release.name);
        self.looping.remove(&release.name);
        removal::uninstall(&self.flux, &release.into(), &release.settings.flux)
    }

    fn move_to(&mut self, _: &EngineSpec) -> Result<bool> {
        self.moved = self.given.keys().cloned().collect();
        Ok(true)
    }

    fn let_go(&mut self, unit: &Unit) -> Result<()> {
        self.flux.controllers().revive()?;
        self.given.remove(&unit.name);
        removal::orphan(&self.flux, &unit.into(), &unit.settings.flux)
    }

    fn reconcile(&mut self, units: &[&Unit], _: Pass) -> Result<Vec<EngineState>> {
        let mark = self.flux.events.mark();
        let poked: Vec<_> =
            units.iter().map(|unit| self.flux.poke(&ReleaseAddress::from(*unit))).collect::<Result<_>>()?;
        units.iter().zip(poked).map(|(unit, poked)| self.follow_pass(unit, poked, mark)).collect()
    }

    fn drift_promise(&self, release: &Unit, object: &Object, fields: &[FieldPath]) -> (DriftPromise, String) {
        match self.flux.stored_objects(&release.into()) {
            Ok(stored) => promise(&release.settings.flux, &stored, object, fields),
            Err(error) => (DriftPromise::Nothing, format!("the stored manifest cannot be read: {error:#}")),
        }
    }
}
