//! The `helm-operator` engine: turns each step into a change to a release's custom resource and to its operator's
//! chart.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context as _, Result};
use driftsim_core::{
    object::{FieldPath, Object, ObjectKey},
    plan::{Delivery, Unit},
    recording::{DriftPromise, EngineState, Outcome, Simulated, StepKind},
    scenario::engines::helm_operator::DryRunOption,
};
use driftsim_host::programs::Program;
use serde_json::json;

use super::{
    installation::{OperatorRelease, PassEnd},
    manifest::{self, FACTS},
    resource,
    setup::{OperatorHost, WatchEntry},
    values,
};
use crate::{
    Context, ControllerChoice, Delivered, Description, Engine, ForcedPass, HasBegun, PreparedUnit, Removal, helm::Build,
};

const HOW_TO_GET: &str =
    "put the `helm-operator` program of an operator-sdk release on PATH, or name it in DRIFTSIM_HELM_OPERATOR";

/// The `helm-operator` engine, with one operator for each release.
struct HelmOperator {
    context: Context,
    host: OperatorHost,
    releases: BTreeMap<String, OperatorRelease>,
    /// What the report should say about the ways in which driftsim helped the operator.
    remarks: BTreeSet<String>,
}

/// Chooses between the real operator and the model, and defines the kind of each release in the plan.
pub(crate) fn start(context: Context) -> Result<Box<dyn Engine>> {
    let real = match context.controllers {
        ControllerChoice::Model => None,
        ControllerChoice::Auto => context.programs.find(Program::HelmOperator)?,
        ControllerChoice::Real => Some(context.programs.find(Program::HelmOperator)?.with_context(|| {
            format!("`--controllers real` needs helm-operator, which is not on this machine: {HOW_TO_GET}")
        })?),
    };
    let helm = context.helm(Some("3"))?;
    let host = OperatorHost { cluster: context.cluster.clone(), helm, real };
    let mut engine = HelmOperator { context, host, releases: BTreeMap::new(), remarks: BTreeSet::new() };
    for delivery in engine.context.plan.deliveries() {
        if !engine.releases.contains_key(&delivery.unit.name) {
            let installation = OperatorRelease::new(engine.host.clone(), engine.watch(delivery)?)?;
            engine.releases.insert(delivery.unit.name.clone(), installation);
        }
    }
    Ok(Box::new(engine))
}

impl HelmOperator {
    /// The entry of `watches.yaml` that serves a delivery's chart.
    fn watch(&self, delivery: &Delivery) -> Result<WatchEntry> {
        let release = &delivery.unit;
        let (chart, _) = self.context.chart(delivery)?;
        Ok(WatchEntry {
            resource: resource::key(&release.namespace, &release.name),
            chart: chart.dir.clone(),
            chart_name: chart.info.name.clone(),
            options: release.settings.helm_operator.clone(),
        })
    }

    fn installation(&mut self, release: &Unit) -> Result<&mut OperatorRelease> {
        self.releases.get_mut(&release.name).with_context(|| format!("no step delivers release `{}`", release.name))
    }

    /// Hands a delivery to the operator. Returns whether that changed the chart or the values.
    fn set(&mut self, delivery: &Delivery) -> Result<bool> {
        let watch = self.watch(delivery)?;
        let mut spec = self.context.chart(delivery)?.1.values.tree().clone();
        let installation = self.installation(&delivery.unit)?;
        let previous = installation.resource()?.map(|resource| resource["spec"].clone());
        let clears = spec == json!({}) && previous.as_ref().is_some_and(|previous| *previous != spec);
        if clears {
            spec = values::restating_a_default(&watch.chart);
        }
        let changes = installation.watch.chart != watch.chart || previous.as_ref() != Some(&spec);
        installation.set(watch, &spec)?;
        if clears {
            self.remarks.insert(format!(
                "Given an empty `spec`, helm-operator by itself would have kept the previous values of release `{}`; driftsim restated one of the chart's defaults.",
                delivery.unit.name
            ));
        }
        Ok(changes)
    }

    /// Stops an operator that goes in circles until it is next asked, so that the cluster can settle and be recorded.
    /// In a scenario with `wait` or `run` steps it keeps running, because those give it time to get somewhere by
    /// itself.
    fn hold(&mut self, release: &Unit) -> Result<()> {
        if !self.context.plan.steps.iter().any(|step| matches!(step.kind, StepKind::Wait | StepKind::Run)) {
            self.installation(release)?.stop();
        }
        Ok(())
    }

    /// Forces one pass over a release, and holds its operator if that has not come to rest.
    fn pass(&mut self, release: &Unit) -> Result<EngineState> {
        let (state, rests) = self.installation(release)?.reconcile()?;
        if !rests {
            self.hold(release)?;
        }
        Ok(state)
    }

    /// The chart that the deployed revision came from, if the last delivery brought one of another name.
    /// The operator refuses to touch such a release, even to remove it.
    fn displaced_watch(&self, release: &Unit) -> Result<Option<WatchEntry>> {
        let Some(installation) = self.releases.get(&release.name) else { return Ok(None) };
        let revisions = installation.revisions()?;
        let Some(deployed) = manifest::deployed(&revisions) else { return Ok(None) };
        let name = deployed.payload()?["chart"]["metadata"]["name"].take();
        if name == installation.watch.chart_name {
            return Ok(None);
        }
        let deliveries = self.context.plan.deliveries().filter(|delivery| delivery.unit.name == release.name);
        let watches: Vec<WatchEntry> = deliveries.map(|delivery| self.watch(delivery)).collect::<Result<_>>()?;
        Ok(watches.into_iter().find(|watch| name == watch.chart_name))
    }

    /// Hands a delivery to the operator, and follows its passes until the delivery has an outcome.
    fn deliver_to_the_end(&mut self, delivery: &Delivery) -> Result<Outcome> {
        let changes = self.set(delivery)?;
        let installation = self.installation(&delivery.unit)?;
        let before = installation.revision()?;
        let (outcome, rests) = installation.deliver()?;
        if changes && outcome == Outcome::Succeeded && installation.revision()? == before {
            self.remarks.insert(format!(
                "Step `{}` left the manifest's text as it was, so helm-operator made no revision and ran no hook.",
                delivery.step
            ));
        }
        if !rests {
            self.hold(&delivery.unit)?;
        }
        Ok(outcome)
    }

    /// Starts a delivery and kills the engine once it has begun, unless it ends first.
    fn interrupt(&mut self, delivery: &Delivery, has_begun: HasBegun) -> Result<Outcome> {
        self.set(delivery)?;
        let installation = self.installation(&delivery.unit)?;
        if installation.pass_unless(has_begun)? == PassEnd::Abandoned {
            installation.kill();
            return Ok(Outcome::Interrupted);
        }
        self.deliver_to_the_end(delivery)
    }
}

impl Engine for HelmOperator {
    fn describe(&self) -> Description {
        let (name, program) =
            self.host.real.as_ref().map_or(("helm", &self.host.helm.program), |real| ("helm-operator", real));
        let mut simulated = Vec::new();
        if self.host.real.is_none() {
            let detail = format!("a model of version 1.42 drove the real Helm 3; for the real one, {HOW_TO_GET}");
            simulated.push(Simulated::new("helm-operator", detail));
        }
        Description {
            facts: FACTS,
            passes: vec![ForcedPass::PLAIN],
            helm_version: Some(self.host.helm.program.version.clone()),
            programs: [(name.into(), program.version.clone())].into(),
            simulated,
            remarks: self.remarks.iter().cloned().collect(),
        }
    }

    fn is_own(&self, key: &ObjectKey) -> bool {
        resource::is_own(key)
    }

    fn prepare(&mut self, delivery: &Delivery) -> Result<Vec<PreparedUnit>> {
        let options = &delivery.unit.settings.helm_operator;
        let mut template = self.context.template(&self.host.helm, delivery)?;
        template.values = values::in_force(template.values.tree(), options)?;
        // The pass after an install renders the chart as an upgrade, and delivers that if it differs.
        template.is_upgrade = true;
        // The operator loops if its dry run is unstable, so the chart is rendered as that dry run renders it.
        template.lookups = options.dry_run_option == Some(DryRunOption::Server);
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
        let displaced = self.displaced_watch(release)?;
        let installation = self.installation(release)?;
        if let Some(watch) = displaced {
            installation.watch = watch;
        }
        let outcome = installation.uninstall()?;
        self.hold(release)?;
        Ok(outcome)
    }

    fn reconcile(&mut self, units: &[&Unit], _: ForcedPass) -> Result<Vec<EngineState>> {
        units.iter().map(|unit| self.pass(unit)).collect()
    }

    fn drift_promise(&self, release: &Unit, object: &Object, _: &[FieldPath]) -> (DriftPromise, String) {
        let maintained = self.releases.get(&release.name).and_then(|installation| installation.maintained().ok());
        if maintained.iter().flatten().any(|wanted| wanted.object.key() == object.key()) {
            (DriftPromise::Heal, "every pass of helm-operator restores the deployed manifest".into())
        } else {
            (DriftPromise::Nothing, "helm-operator does not look at hooks or at `crds/`".into())
        }
    }
}
