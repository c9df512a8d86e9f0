//! Flux as an [`Engine`].

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    fs,
};

use anyhow::{Context as _, Result, bail, ensure};
use driftsim_core::{
    object::{FieldPath, Object, ObjectKey},
    plan::{Delivery, ReleaseRef},
    recording::{ChartInfo, DriftPromise, EngineState, Outcome, Phase, Simulated, StepKind},
    scenario::engines::{
        FluxOptions,
        flux::{CrdPolicy, DriftMode},
    },
};
use serde_json::{Value, json};

use super::{
    events::{self, Event},
    follow::{End, Followed, Follower, patience},
    installation::{Installation, TRAITS},
    objects::{Address, FORCE_AT},
    policy::{drift_mode, on},
    post_render::PostRenderer,
    progress::{ROUNDS, explain},
    promise::promise,
    removal,
    server::Package,
    status::{READY, Truth},
    values,
};
use crate::{
    api::Refusal,
    engines::{Context, Description, Engine, Pass},
    helm::{Helm, Template},
};

struct Driver {
    /// One for each release and set of edits. They serve the renderings that the runner asks for.
    post_renderers: RefCell<BTreeMap<String, PostRenderer>>,
    flux: Installation,
    context: Context,
    /// The chart and values that each release was last given.
    given: BTreeMap<String, (ChartInfo, Value)>,
    /// The releases that Flux was retrying without end when it was last looked at.
    looping: BTreeSet<String>,
    remarks: BTreeSet<String>,
}

pub fn start(context: Context) -> Result<Box<dyn Engine>> {
    let flux = Installation::start(context.cluster.clone(), context.programs.clone(), context.controllers)?;
    let (post_renderers, given, looping, remarks) = Default::default();
    Ok(Box::new(Driver { post_renderers, flux, context, given, looping, remarks }))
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
        let (release, options) = (Address::from(&delivery.release), &delivery.release.settings.flux);
        if let Some(message) = self.await_earlier_deletion(&delivery.release)? {
            return Ok(Outcome::Stalled { message });
        }
        let chart = self.publish(&release, delivery)?;
        let previous = self.given.insert(release.name.clone(), (chart.clone(), delivery.values.clone()));
        let same_number = |old: &ChartInfo| (&old.name, &old.version) == (&chart.name, &chart.version);
        let forced = previous.as_ref().is_some_and(|(old, _)| same_number(old) && old.digest != chart.digest);
        let manifest = |token: &str| release.release(&chart.name, &chart.version, options, &delivery.values, token);
        let token = self.flux.token();
        let mut first = manifest(&token);
        // A release that has drifted uses a force up without upgrading.
        let mutes_drift = forced && drift_mode(options) != DriftMode::Disabled;
        if forced {
            self.flux.drop_cached_chart(&release)?;
            first["metadata"]["annotations"][FORCE_AT] = token.into();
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
        if followed.end == End::Finished && on(options.suspend) {
            let unchanged =
                previous.as_ref().is_some_and(|(old, values)| old.digest == chart.digest && *values == delivery.values);
            self.given.remove(&release.name);
            self.given.extend(previous.map(|previous| (release.name.clone(), previous)));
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
            (End::Stopped, _) => Outcome::Interrupted,
            (_, None) => Outcome::Succeeded,
            (End::Finished, Some(message)) => Outcome::Failed { message },
            (End::Endless | End::Silent, Some(message)) => Outcome::Stalled { message },
        })
    }

    /// An uninstall that did not end well may have left the HelmRelease on its way out. Returns why it stays.
    fn await_earlier_deletion(&self, release: &ReleaseRef) -> Result<Option<String>> {
        let (address, api) = (Address::from(release), self.flux.api());
        let key = address.release_key();
        if !api.get(&key)?.is_some_and(|old| old.is_terminating()) {
            return Ok(None);
        }
        let (mark, _) = (self.flux.events.mark(), self.flux.poke(&address)?);
        let end = self.flux.wait_for(patience(&release.settings.flux), || {
            let events = self.flux.events.since(mark, &address);
            let fails_again = events::count(&events, "UninstallFailed") > 1;
            let failure = events::last(&events, &["UninstallFailed"]).filter(|_| fails_again);
            Ok(if api.get(&key)?.is_none() { Some(None) } else { failure.map(|event| Some(event.message.clone())) })
        })?;
        Ok(end.unwrap_or_else(|| Some(format!("the earlier {key} is still being deleted"))))
    }

    fn publish(&self, release: &Address, delivery: &Delivery) -> Result<ChartInfo> {
        let chart = self.context.charts.get(&delivery.chart)?;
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
        let mut follower = Follower::new(&self.flux, &self.flux.write(manifest)??, mark, ROUNDS)?;
        let followed = follower.follow(stop)?;
        let failure = match followed.end {
            End::Finished => follower.request.failure(&followed.status, &followed.events, version),
            _ => Some(explain(&followed.status, &followed.events)),
        };
        Ok((followed, failure))
    }

    /// Even with no post-renderers of the user's, Flux adds its labels.
    fn post_render_args(&self, release: &Address, options: &FluxOptions) -> Result<Vec<String>> {
        let edits = json!([release.name, options.post_renderers, options.common_metadata]).to_string();
        Ok(match self.post_renderers.borrow_mut().entry(edits) {
            Entry::Occupied(known) => known.get().args(),
            Entry::Vacant(new) => {
                new.insert(PostRenderer::start(&self.flux.helm, &self.context.programs, release, options)?).args()
            }
        })
    }

    fn note_end(&mut self, release: &Address, end: End) {
        self.looping.remove(&release.name);
        self.looping.extend((end == End::Endless).then(|| release.name.clone()));
    }

    /// The objects of a drift warning, which lists each as `Kind/namespace/name changed` or `… removed`.
    fn drifted(&self, release: &Address, warning: &Event) -> Result<Vec<ObjectKey>> {
        let lines = warning.message.lines().filter_map(|line| line.split_once(' '));
        let named: Vec<&str> = lines.filter(|(_, state)| *state != "excluded").map(|(name, _)| name).collect();
        let keys = self.flux.stored_objects(release)?.into_iter().map(|declared| declared.object.key());
        Ok(keys.filter(|key| named.contains(&&*events::name_of(key))).collect())
    }
}

impl Engine for Driver {
    fn describe(&self) -> Description {
        let controllers = self.flux.controllers();
        let mut programs = controllers.versions.clone();
        programs.insert("flux".into(), self.flux.version.clone());
        programs.extend(controllers.is_model().then(|| ("helm".into(), self.flux.helm.program.version.clone())));
        let detail = "a model of Flux's helm-controller 1.5 ran the real Helm; `--controllers real` runs Flux's own";
        Description {
            traits: TRAITS,
            programs,
            simulated: controllers.is_model().then(|| Simulated::new("helm-controller", detail)).into_iter().collect(),
            remarks: self.remarks.iter().cloned().collect(),
        }
    }

    fn helm(&self) -> &Helm {
        &self.flux.helm
    }

    fn is_own(&self, key: &ObjectKey) -> bool {
        let of_a_release = |(name, namespace): (&String, &String)| {
            let release = Address::new(namespace, name);
            [release.release_key(), release.repository_key(), release.chart_key()].contains(key)
        };
        self.flux.crds.contains(key)
            || (key.group.ends_with(".fluxcd.io") && self.context.plan.namespaces.iter().any(of_a_release))
    }

    fn templates(&self, delivery: &Delivery) -> Result<Vec<Template>> {
        let (release, options) = (Address::from(&delivery.release), &delivery.release.settings.flux);
        let (install, upgrade) =
            (options.install.clone().unwrap_or_default(), options.upgrade.clone().unwrap_or_default());
        let installs = delivery.kind == StepKind::Install;
        let mut template = Template::of(delivery, self.context.charts.get(&delivery.chart)?);
        let references = options.values_from.as_deref().unwrap_or_default();
        if let Ok(values) = values::compose(self.flux.api(), &release.namespace, references, &delivery.values)? {
            template.values = values;
        }
        if !installs
            && on(upgrade.preserve_values)
            && let Some(stored) = self.flux.newest_revision(&release)?
        {
            template.values = Some(stored.payload()?["config"].take()).filter(Value::is_object).unwrap_or(json!({}));
        }
        // CRDs that Flux installs but never updates are still the release's, and go stale.
        template.skip_crds = install.crds == Some(CrdPolicy::Skip) && (installs || upgrade.crds == install.crds);
        let (no_hooks, no_schema) = match installs {
            true => (install.disable_hooks, install.disable_schema_validation),
            false => (upgrade.disable_hooks, upgrade.disable_schema_validation),
        };
        template.args.extend(on(no_hooks).then(|| "--no-hooks".into()));
        template.args.extend(on(no_schema).then(|| "--skip-schema-validation".into()));
        template.args.extend(self.post_render_args(&release, options)?);
        Ok(vec![template])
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

    fn uninstall(&mut self, release: &ReleaseRef) -> Result<Outcome> {
        self.flux.controllers().revive()?;
        self.given.remove(&release.name);
        self.looping.remove(&release.name);
        removal::uninstall(&self.flux, &release.into(), &release.settings.flux)
    }

    fn reconcile(&mut self, release: &ReleaseRef, _: Pass) -> Result<EngineState> {
        let state =
            |phase, summary, differing| EngineState { release: release.name.clone(), phase, summary, differing };
        let (address, mark) = (Address::from(release), self.flux.events.mark());
        let poked = match self.flux.poke(&address)? {
            Ok(poked) => poked,
            Err(refusal) => return Ok(state(Phase::Failed, refusal.message, Vec::new())),
        };
        self.flux.controllers().revive()?;
        let rounds = if self.looping.contains(&release.name) { 1 } else { ROUNDS };
        let mut follower = Follower::new(&self.flux, &poked, mark, rounds)?;
        let Followed { end, status, events } = follower.follow(&|| false)?;
        let warning = events::last(&events, &["DriftDetected"]);
        let acted = follower.request.wrote_a_revision(&status) || events::count(&events, "DriftCorrected") > 0;
        let phase = match end {
            End::Finished if on(follower.request.options.suspend) => Phase::Settled,
            End::Finished if !status.is(READY, Truth::True) => Phase::Failed,
            End::Finished if acted => Phase::Acted,
            End::Finished if warning.is_some() => Phase::Differs,
            End::Finished => Phase::Settled,
            End::Endless | End::Silent | End::Stopped => Phase::Retrying,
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

    fn drift_promise(&self, release: &ReleaseRef, object: &Object, fields: &[FieldPath]) -> (DriftPromise, String) {
        match self.flux.stored_objects(&release.into()) {
            Ok(stored) => promise(&release.settings.flux, &stored, object, fields),
            Err(error) => (DriftPromise::Nothing, format!("the stored manifest cannot be read: {error:#}")),
        }
    }
}
