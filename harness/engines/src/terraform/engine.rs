//! The `terraform` engine: turns each step into a configuration, and applies or destroys it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use driftsim_cluster::Awaited;
use driftsim_core::{
    object::{FieldPath, Object},
    plan::{Delivery, Unit},
    recording::{Actor, DriftPromise, EngineFacts, EngineState, Outcome, Phase},
    stored_release::StoredRelease,
};
use driftsim_host::{
    process::{Command, Output, pause},
    sources::Chart,
};

use super::{
    configuration::{self, Configuration},
    tofu::{PlanResult, Tofu, limit},
};
use crate::{
    Context, Delivered, Description, Engine, ForcedPass, HasBegun, PreparedUnit, Removal,
    helm::{Build, Helm, fail_pending, stored_releases},
};

/// The `terraform` engine.
struct Terraform {
    context: Context,
    tofu: Tofu,
    /// Helm 3, which the provider has built in. It renders the chart for the checks.
    helm: Helm,
    /// The configuration that was last written for each release, by the release's name.
    applied: BTreeMap<String, ConfiguredRelease>,
    remarks: BTreeSet<String>,
}

/// What a release's folder was last configured with.
struct ConfiguredRelease {
    configuration: Configuration,
    chart: Arc<Chart>,
    /// Whether this or any earlier delivery had values.
    had_values: bool,
}

pub(crate) fn start(context: Context) -> Result<Box<dyn Engine>> {
    let helm = context.helm(Some("3"))?;
    let tofu = Tofu::new(&context.programs, context.cluster.clone(), helm.network().clone())?;
    Ok(Box::new(Terraform { context, tofu, helm, applied: BTreeMap::new(), remarks: BTreeSet::new() }))
}

impl Terraform {
    /// Writes a delivery's configuration, with a remark wherever driftsim makes it do more than a user's would.
    fn configure(&mut self, delivery: &Delivery) -> Result<()> {
        let release = &delivery.unit;
        let (chart, source) = self.context.chart(delivery)?;
        let options = &release.settings.terraform;
        let previous = self.applied.get(&release.name);
        let mut configuration = Configuration::of(release, &chart, &source.values);
        let has_values = !source.values.is_empty();
        let had_values = previous.is_some_and(|old| old.had_values);
        if had_values && !has_values && options.reset_values.is_none() && options.reuse_values != Some(true) {
            configuration.reset_values();
            self.remarks.insert(format!(
                "Given no values, Terraform by itself would have kept the previous ones of release `{}`; driftsim set `reset_values`.",
                release.name
            ));
        }
        if previous.is_some_and(|old| {
            old.chart.info.name == chart.info.name
                && old.chart.info.digest != chart.info.digest
                && old.configuration.looks_like(&configuration)
        }) {
            self.remarks.insert(format!(
                "The chart of step `{}` changed but its version stayed {}, so Terraform by itself would not have upgraded; driftsim gave it a new path.",
                delivery.step, chart.info.version
            ));
        }
        self.tofu.configure(release, &configuration)?;
        self.applied.insert(
            release.name.clone(),
            ConfiguredRelease { configuration, chart, had_values: had_values || has_values },
        );
        Ok(())
    }

    /// Makes a plan for a release, and applies it unless it is empty.
    fn pass(&mut self, release: &Unit) -> Result<EngineState> {
        let (phase, summary, differing) = match self.tofu.plan(release)? {
            PlanResult::Empty => (Phase::Settled, "the plan is empty".into(), Vec::new()),
            PlanResult::Failed(error) => (Phase::Failed, format!("the plan failed: {error}"), Vec::new()),
            PlanResult::Changes(planned) => {
                let (phase, end) = match self.run(&self.tofu.apply_plan(release), release)?.failure() {
                    None => (Phase::Acted, "was applied".into()),
                    Some(error) => (Phase::Differs, format!("failed to apply: {error}")),
                };
                (phase, format!("{} and {end}", planned.summary), planned.objects)
            }
        };
        Ok(EngineState { unit: release.name.clone(), phase, summary, differing })
    }

    /// Runs a tofu command on a release to its end.
    fn run(&self, command: &Command, release: &Unit) -> Result<Outcome> {
        let started = self.context.cluster.clock().now();
        self.vet(release, started, self.outcome(&command.output(limit(release))?)?)
    }

    /// Logs a finished tofu command, and turns what the provider refused into a failure.
    fn outcome(&self, output: &Output) -> Result<Outcome> {
        Ok(self.tofu.error(output)?.map_or(Outcome::Succeeded, |message| Outcome::Failed { message }))
    }

    /// Passes on the outcome of a command that began at `started`, unless it failed by driftsim's timeout alone.
    fn vet(&self, release: &Unit, started: Instant, outcome: Outcome) -> Result<Outcome> {
        let cluster = &self.context.cluster;
        configuration::timeout(release).vet(cluster, cluster.clock().since(started), outcome, None)
    }

    fn newest_revision(&self, release: &Unit) -> Result<Option<StoredRelease>> {
        Ok(stored_releases(self.context.cluster.api(Actor::Harness), &release.namespace, &release.name)?.pop())
    }

    /// Uninstalls with Helm a release whose install failed. The provider leaves such a release out of the state, where
    /// no destroy can reach it.
    fn remove_stray(&mut self, release: &Unit) -> Result<Outcome> {
        self.remarks.insert(format!(
            "Release `{}` failed to install and so is not in Terraform's state; driftsim removed it with `helm uninstall`.",
            release.name
        ));
        let options = &release.settings.terraform;
        let started = self.context.cluster.clock().now();
        let output = (self.helm.command().args(["uninstall", &release.name]))
            .flag("namespace", &release.namespace)
            .flag("timeout", format!("{}s", configuration::timeout(release).length().as_secs()))
            .args((options.disable_webhooks == Some(true)).then_some("--no-hooks"))
            .output(limit(release))?;
        self.context.cluster.ensure_running()?;
        if output.success() {
            return Ok(Outcome::Succeeded);
        }
        self.vet(release, started, Outcome::Failed { message: Helm::error(&output) })
    }

    /// Configures a delivery and applies it, until tofu ends or its wait can only time out.
    fn deliver_to_the_end(&mut self, delivery: &Delivery) -> Result<Outcome> {
        self.configure(delivery)?;
        let cluster = &self.context.cluster;
        let unit = &delivery.unit;
        let options = &delivery.unit.settings.terraform;
        let awaited = Awaited { workloads: options.wait != Some(false), jobs: options.wait_for_jobs == Some(true) };
        let mut watch = cluster.watch_for_stall(awaited);
        let started = cluster.clock().now();
        let child = self.tofu.apply(unit).start()?;
        // The provider cannot be told to give up, and an atomic release must get its rollback.
        match child.wait_unless(limit(unit), || Ok(watch.poll()?.filter(|_| options.atomic != Some(true))))? {
            Ok(output) => self.vet(unit, started, self.outcome(&output)?),
            Err(message) => {
                drop(child);
                fail_pending(cluster.api(Actor::Engine), &unit.namespace, &unit.name)?;
                Ok(Outcome::Stalled { message })
            }
        }
    }

    /// Starts a delivery and kills the engine once it has begun, unless it ends first.
    fn interrupt(&mut self, delivery: &Delivery, has_begun: HasBegun) -> Result<Outcome> {
        self.configure(delivery)?;
        let child = self.tofu.apply(&delivery.unit).start()?;
        let clock = self.context.cluster.clock();
        let started = clock.now();
        while !child.has_exited() && clock.since(started) < limit(&delivery.unit) {
            if has_begun() {
                return Ok(Outcome::Interrupted);
            }
            pause(Duration::from_millis(1))?;
        }
        self.vet(&delivery.unit, started, self.outcome(&child.wait(Duration::ZERO)?)?)
    }
}

impl Engine for Terraform {
    fn describe(&self) -> Description {
        let programs = [("opentofu", &self.tofu.program), ("terraform-provider-helm", &self.tofu.provider)];
        Description {
            facts: EngineFacts::HELM,
            passes: vec![ForcedPass::PLAIN],
            helm_version: Some(self.helm.program.version.clone()),
            programs: programs.map(|(name, program)| (name.into(), program.version.clone())).into(),
            simulated: Vec::new(),
            remarks: self.remarks.iter().cloned().collect(),
        }
    }

    fn prepare(&mut self, delivery: &Delivery) -> Result<Vec<PreparedUnit>> {
        let options = &delivery.unit.settings.terraform;
        let mut template = self.context.template(&self.helm, delivery)?;
        template.skip_crds = options.skip_crds == Some(true);
        if options.disable_webhooks == Some(true) {
            template.args.push("--no-hooks".into());
        }
        template.keeps_old_defaults = template.is_upgrade && options.reuse_values == Some(true);
        let reuses = options.reuse_values == Some(true) || options.reset_values == Some(false);
        if reuses && let Some(stored) = self.newest_revision(&delivery.unit)? {
            template.values = template.values.rebased(stored.config()?);
        }
        Ok(vec![PreparedUnit::release(vec![Build::Helm(template)])])
    }

    fn deliver(&mut self, delivery: &Delivery, interrupt: Option<HasBegun>) -> Result<Delivered> {
        let outcome = match interrupt {
            Some(has_begun) => self.interrupt(delivery, has_begun)?,
            None => self.deliver_to_the_end(delivery)?,
        };
        Ok(outcome.into())
    }

    fn remove(&mut self, release: &Unit, removal: Removal) -> Result<Outcome> {
        if removal == Removal::Orphan {
            return Ok(Outcome::Succeeded);
        }
        if self.applied.remove(&release.name).is_none() {
            return Ok(Outcome::Succeeded);
        }
        match self.run(&self.tofu.destroy(release), release)? {
            Outcome::Succeeded if self.newest_revision(release)?.is_some() => self.remove_stray(release),
            outcome => Ok(outcome),
        }
    }

    fn reconcile(&mut self, units: &[&Unit], _: ForcedPass) -> Result<Vec<EngineState>> {
        units.iter().map(|unit| self.pass(unit)).collect()
    }

    fn drift_promise(&self, release: &Unit, object: &Object, _: &[FieldPath]) -> (DriftPromise, String) {
        if !release.settings.terraform.compares_manifests() {
            (DriftPromise::Nothing, "a plan looks at live objects only with the `manifest` experiment".into())
        } else if object.annotation("meta.helm.sh/release-name") == Some(&release.name) {
            (DriftPromise::Heal, "the `manifest` experiment is on".into())
        } else {
            (DriftPromise::Nothing, "a plan does not look at hooks or at `crds/`".into())
        }
    }
}
