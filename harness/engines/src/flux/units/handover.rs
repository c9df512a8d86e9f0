//! Hands a repository's Kustomizations and HelmReleases to their controllers, each in its turn.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{Context as _, Result, ensure};
use driftsim_cluster::{Cluster, STAND_IN, api::Write, mirror::Snapshot};
use driftsim_core::{
    object::{FieldPath, Object, ObjectKey, items},
    recording::{Actor, DriftPromise, Oversight, Simulated, unit_name},
    stored_release::StoredRelease,
};
use serde_json::{Value, json};

use super::{
    held_charts::HeldCharts,
    kustomization_copies::{CopyInputs, KustomizationCopies, is_copy},
    own_crds, secrets,
    sources::{self, SourceStatuses},
};
use crate::{
    contract::{Context, ForcedPass},
    driver::{Attempt, Driver, Handover, Progresses, Retry, StartOrder, UnitProgress},
    flux::{
        builder::KustomizationBuilder,
        driver::ReleaseDriver,
        installation::Installation,
        objects::{
            HELM_GROUP, KUSTOMIZE_GROUP, REQUESTED_AT, RESET_AT, ReleaseAddress, WATCHED, chart_source, dependencies,
            is_watched,
        },
        progress::ROUNDS,
        promise::kustomization_promise,
        setup::Setup,
        versions,
        watch::WatchOptions,
    },
    helm::Template,
    repository::{ChartUse, StepScope, UnitDefinition, is_engines},
};

/// Each Helm action is a process, and more at once would only crowd the machine.
const RELEASES_AT_ONCE: usize = 4;

/// A repository's units on their way to Flux's controllers.
pub(crate) struct FluxHandover {
    kustomizations: KustomizationCopies,
    /// The HelmReleases whose failures are to be forgotten when they are next handed over.
    retried: BTreeSet<ObjectKey>,
    sources: SourceStatuses,
    flux: Arc<Installation>,
    context: Context,
    scope: Arc<StepScope>,
    /// The scope of the step before.
    previous: Option<Arc<StepScope>>,
    setup: Setup,
    held_charts: HeldCharts,
    /// The Kustomizations that are not handed over because they would prune Flux's own CRDs, as failures.
    pruners: Progresses,
}

/// Returns the rights that every installation of Flux gives its controllers' accounts. A unit may name one as its own.
fn controllers_binding(setup: &Setup) -> Value {
    let subject = |name| json!({"kind": "ServiceAccount", "name": name, "namespace": setup.namespace()});
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": sources::NAMESPACE},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": (["kustomize-controller", "helm-controller"].map(subject)),
    })
}

/// Gives each Helm release of a copied cluster its records in its own namespace, where the model looks for them.
/// helm-controller keeps them beside the HelmRelease.
fn move_records(cluster: &Cluster) -> Result<()> {
    for stored in cluster.mirror().of_kind("", "Secret").iter().filter_map(StoredRelease::of) {
        let namespace = stored.payload()?["namespace"].take();
        if cluster.copy_origin().is_some() && namespace.as_str() != stored.secret.namespace() {
            let labels = &stored.secret["metadata"]["labels"];
            let mut moved = stored.secret.to_value();
            moved["metadata"] = json!({"name": stored.secret.name(), "namespace": namespace, "labels": labels});
            // Without its records, the model installs the release over its objects.
            let _ = cluster.api(Actor::Harness).create(&moved, Write::by("helm"))?;
        }
    }
    Ok(())
}

impl FluxHandover {
    /// Starts Flux as the first step's `scope` sets it up, and returns the handover with its driver.
    pub fn start(
        context: &Context,
        builder: Arc<KustomizationBuilder>,
        scope: Arc<StepScope>,
    ) -> Result<(Self, ReleaseDriver)> {
        let setup = Setup::of(&scope.unit_graph.declared);
        let driver = ReleaseDriver::start(context, Some((builder, &setup)))?;
        let created =
            context.cluster.api(Actor::Harness).create(&controllers_binding(&setup), Write::by("driftsim"))?;
        created.context("cannot give Flux's accounts their rights")?;
        if driver.flux.controllers().is_model() {
            move_records(&context.cluster)?;
        }
        let handover = Self {
            kustomizations: KustomizationCopies::default(),
            retried: BTreeSet::new(),
            sources: SourceStatuses::new(driver.flux.clone())?,
            flux: driver.flux.clone(),
            context: context.clone(),
            scope,
            previous: None,
            setup,
            held_charts: HeldCharts::default(),
            pruners: Progresses::new(),
        };
        Ok((handover, driver))
    }

    /// Whether an object is one of the user's units or sources, or one of the sources that driftsim publishes.
    pub fn is_own(key: &ObjectKey) -> bool {
        (is_engines(key) && key.group.ends_with(".fluxcd.io"))
            || key.namespace.as_deref().unwrap_or(&key.name) == sources::NAMESPACE
    }

    pub fn simulated(&self) -> Vec<Simulated> {
        let real_controllers = self.flux.controllers().versions.clone();
        let units = &self.scope.unit_graph.units;
        let mut simulated = Vec::new();
        if !real_controllers.contains_key("kustomize-controller")
            && units.keys().any(|unit| unit.group == KUSTOMIZE_GROUP)
        {
            let detail = "a model of kustomize-controller 1.8 applied what the real `flux build` built; `--controllers real` runs Flux's own";
            simulated.push(Simulated::new("kustomize-controller", detail));
        }
        simulated.extend(self.sources.simulated());
        let is_modelled = |unit: &&Object| {
            let controller = if unit.group() == HELM_GROUP { "helm-controller" } else { "kustomize-controller" };
            !real_controllers.contains_key(controller)
        };
        let modelled = self.scope.running.keys().map(|unit| &units[unit].object).filter(is_modelled);
        if modelled.flat_map(|unit| items(&unit["spec"]["dependsOn"])).any(|entry| entry["readyExpr"].is_string()) {
            let detail = "the model has no CEL, and waited for each dependency to be ready instead";
            simulated.push(Simulated::new("dependsOn[].readyExpr", detail));
        }
        simulated
    }

    /// Returns what the unit that applied `object` promises about an edit of it, and the setting that says so.
    pub fn drift_promise(driver: &ReleaseDriver, object: &Object, fields: &[FieldPath]) -> (DriftPromise, String) {
        // Both controllers label what they apply with the name of their unit, which for a Kustomization is its copy's.
        let owner = |group: &str, kind: &str| {
            let name = object.label(&format!("{group}/name"))?;
            Some(ObjectKey::new(group, kind, object.label(&format!("{group}/namespace")), name))
        };
        match (owner(HELM_GROUP, "HelmRelease"), owner(KUSTOMIZE_GROUP, "Kustomization")) {
            (Some(release), _) => driver.drift_promise(&release, object, fields),
            (None, Some(_)) => kustomization_promise(object, fields),
            (None, None) => (DriftPromise::Nothing, "no Kustomization or HelmRelease has applied the object".into()),
        }
    }

    /// Returns why it is not a unit's turn yet.
    fn obstacle(&self, unit: &ObjectKey, order: &StartOrder) -> Option<String> {
        let unit_graph = &self.scope.unit_graph;
        let definition = &unit_graph.units[unit];
        let is_ready = |other: &ObjectKey| {
            !self.scope.running.contains_key(other) || order.last.get(other) == Some(&UnitProgress::Ready)
        };
        let declarers = definition.needs.iter().filter_map(|need| unit_graph.declarer(need));
        let mut providers = definition.parent.iter().chain(declarers.filter(|other| order.is_strict && *other != unit));
        let applying = providers.find(|other| !self.kustomizations.has_applied(other) && !is_ready(other));
        // helm-controller itself waits for a HelmRelease's own dependencies.
        let is_awaited = |other: &ObjectKey| {
            !order.not_awaited.contains(other) || (unit.group == HELM_GROUP && definition.depends_on.contains(other))
        };
        let mut dependencies = self.scope.running_dependencies(unit).into_iter();
        let awaited = applying.or(dependencies.find(|other| !is_ready(other) && is_awaited(other)));
        match awaited {
            Some(other) => Some(format!("waiting for {}", unit_name(other))),
            None => order.held.contains(unit).then(|| "waiting for its turn".into()),
        }
    }

    fn advance_kustomization(
        &mut self,
        original: &Object,
        live: &Snapshot,
        order: &StartOrder,
    ) -> Result<UnitProgress> {
        if !self.kustomizations.has(original) {
            if let Some(why) = self.obstacle(&original.key(), order) {
                return Ok(UnitProgress::Waiting(why));
            }
            let api = self.context.cluster.api(Actor::Harness);
            let inputs =
                CopyInputs { scope: &self.scope, previous: self.previous.as_deref(), setup: &self.setup, order };
            if let Err(refusal) = self.kustomizations.hand_over(api, &mut self.sources, original, &inputs)? {
                return Ok(UnitProgress::Failed(refusal, Retry::No));
            }
        }
        self.kustomizations.progress(&mut self.sources, original, live)
    }

    /// Returns the progress of a running HelmRelease, unless the driver has been following it.
    fn advance_release(
        &mut self,
        driver: &mut ReleaseDriver,
        release: &Object,
        live: &Snapshot,
        order: &StartOrder,
    ) -> Result<Option<UnitProgress>> {
        let unit = release.key();
        let content = self.scope.running[&unit].clone();
        let chart = &content.charts[0];
        if driver.watches.get(&unit).is_some_and(|watch| watch.is_about(release)) {
            self.sources.provide(release, chart, live)?;
            return Ok(None);
        }
        driver.watches.remove(&unit);
        let installed = release["status"]["history"][0]["chartName"].as_str();
        let is_renamed = installed.is_some_and(|name| name != chart.chart.info.name);
        ensure!(
            !(is_renamed && release["spec"]["upgrade"]["chartNameChangeStrategy"] == "InPlaceUpdate"),
            "{} changes its chart in place, which Flux 2.8 cannot do, and a trial runs that version",
            unit_name(&unit)
        );
        if release["spec"]["kubeConfig"].is_object() {
            return Ok(Some(UnitProgress::Failed("it would be delivered to another cluster".into(), Retry::No)));
        }
        if let Some(why) = self.obstacle(&unit, order) {
            return Ok(Some(UnitProgress::Waiting(why)));
        }
        // helm-controller would wait for the source without a word of its end. It makes a HelmChart itself.
        let source = chart_source(release);
        if release["spec"]["chartRef"].is_object() && live.get(&source).is_none() {
            return Ok(Some(UnitProgress::Waiting(format!(
                "waiting for {}, which no unit has applied",
                unit_name(&source)
            ))));
        }
        if driver.watches.values().filter(|watch| watch.end().is_none()).count() < RELEASES_AT_ONCE {
            self.stand_in_for_values(release, &content.stand_ins, live)?;
            self.sources.provide(release, chart, live)?;
            self.request(driver, release, &chart.chart.info.version)?;
        }
        Ok(Some(UnitProgress::Working))
    }

    /// Writes a stand-in for each of the `missing` Secrets and ConfigMaps that a HelmRelease takes values from.
    fn stand_in_for_values(&self, release: &Object, missing: &[ObjectKey], live: &Snapshot) -> Result<()> {
        let manager = format!("driftsim-{}", release.name());
        for need in missing.iter().filter(|need| live.get(need).is_none_or(|object| object.label(STAND_IN).is_some())) {
            let stand_in = secrets::for_values(need, items(&release["spec"]["valuesFrom"]));
            let _ = self.context.cluster.api(Actor::Harness).apply(&stand_in, true, Write::by(&manager))?;
        }
        Ok(())
    }

    /// Lets helm-controller see a HelmRelease, and has the driver follow it. After a refusal the next poll tries again.
    fn request(&mut self, driver: &mut ReleaseDriver, release: &Object, version: &str) -> Result<()> {
        let mark = self.flux.events.mark();
        let token = self.flux.token();
        let reset = self.retried.remove(&release.key()).then_some(&token);
        let mut patch =
            json!({"metadata": {"labels": {WATCHED: "true"}, "annotations": {REQUESTED_AT: token, RESET_AT: reset}}});
        // A suspended release gets a turn only in the base of a change that resumes it.
        if release["spec"]["suspend"] == true {
            patch["spec"] = json!({"suspend": null});
        }
        let Ok(written) = self.flux.edit(&release.into(), &patch)? else { return Ok(()) };
        driver.follow(written, WatchOptions { mark, version: version.into(), rounds: ROUNDS, is_in_repository: true })
    }

    /// Has the driver follow the uninstall of a deleted HelmRelease, which helm-controller must see to uninstall it.
    fn uninstall(&self, driver: &mut ReleaseDriver, release: &Object) -> Result<()> {
        if driver.uninstalls.get(&release.key()).is_some_and(|uninstall| uninstall.is_about(release)) {
            return Ok(());
        }
        driver.follow_uninstall(release, &versions::options_of(release).unwrap_or_default());
        if !is_watched(release) {
            let _ = self.flux.poke(&release.into())?;
        }
        Ok(())
    }
}

impl Handover for FluxHandover {
    type Driver = ReleaseDriver;

    fn prepare(&mut self, scope: &StepScope) -> Result<()> {
        self.held_charts = self.held_charts.after(scope);
        self.setup = Setup::of(&scope.unit_graph.declared);
        self.flux.adopt(&self.setup)
    }

    fn template(
        &self,
        driver: &ReleaseDriver,
        unit: &UnitDefinition,
        chart: &ChartUse,
        installs: bool,
    ) -> Result<Template> {
        let mut template = Template { is_upgrade: !installs, ..chart.template(&self.flux.helm) };
        if let Some(stale) = self.held_charts.stale(&unit.key).filter(|_| !installs) {
            template.chart = stale.clone();
        }
        let options = versions::options_of(&unit.object)?;
        let release = ReleaseAddress::from(&unit.object);
        driver.renderings.with_options(&self.flux, &self.context.programs, template, &release, &options)
    }

    fn begin(&mut self, driver: &mut ReleaseDriver, scope: &Arc<StepScope>) -> Result<()> {
        let former = std::mem::replace(&mut self.scope, scope.clone());
        self.previous = Some(former).filter(|former| !Arc::ptr_eq(former, scope));
        let pruners = self.previous.iter().flat_map(|previous| own_crds::pruners(previous, scope));
        self.pruners = pruners.map(|(unit, harm)| (unit, UnitProgress::Failed(harm, Retry::No))).collect();
        // A HelmRelease must not meet its new spec before its new chart.
        for release in self
            .context
            .cluster
            .mirror()
            .of_kind(HELM_GROUP, "HelmRelease")
            .iter()
            .filter(|release| is_watched(release))
        {
            let _ = self.flux.hide(&release.into())?;
        }
        driver.forget_all();
        self.kustomizations = KustomizationCopies::default();
        self.context.cluster.mirror().barrier()
    }

    fn repeat(&mut self, driver: &mut ReleaseDriver, _: ForcedPass, except: &BTreeSet<ObjectKey>) -> Result<()> {
        driver.watches.retain(|unit, _| except.contains(unit));
        self.kustomizations.forget_all_but(except);
        Ok(())
    }

    fn advance(&mut self, driver: &mut ReleaseDriver, order: &StartOrder) -> Result<Progresses> {
        let live = self.context.cluster.mirror().snapshot();
        let going = self.kustomizations.delete_orphans(self.context.cluster.api(Actor::Harness), &live)?;
        let mut progresses: Progresses = going.into_iter().map(|unit| (unit, UnitProgress::Working)).collect();
        progresses.extend(self.pruners.clone());
        driver.watches.retain(|unit, _| live.get(unit).is_some());
        self.sources.declare_all_ready(&live, &self.scope)?;
        let originals = live.of_kind(KUSTOMIZE_GROUP, "Kustomization").filter(|object| !is_copy(object));
        let objects: Vec<&Object> = originals.chain(live.of_kind(HELM_GROUP, "HelmRelease")).collect();
        // A unit that is left out needs a status only if a running one may look at it.
        let running = objects.iter().filter(|object| self.scope.running.contains_key(&object.key()));
        let some_check_health =
            running.clone().any(|unit| unit["spec"]["wait"] == true || unit["spec"]["healthChecks"].is_array());
        let awaited: BTreeSet<ObjectKey> = running.flat_map(|unit| dependencies(unit)).collect();
        for object in objects {
            let unit = object.key();
            let is_release = object.group() == HELM_GROUP;
            if progresses.contains_key(&unit) {
                continue;
            }
            if is_release && object.is_terminating() {
                self.uninstall(driver, object)?;
            } else if !self.scope.running.contains_key(&unit) {
                if some_check_health || awaited.contains(&unit) {
                    self.sources.declare_ready(object)?;
                }
            } else if !is_release {
                progresses.insert(unit, self.advance_kustomization(object, &live, order)?);
            } else if let Some(progress) = self.advance_release(driver, object, &live, order)? {
                progresses.insert(unit, progress);
            }
        }
        Ok(progresses)
    }

    /// A failed unit is handed over again. Flux has no last try, so the same failure twice is final.
    fn retry(&mut self, driver: &mut ReleaseDriver, unit: &ObjectKey, attempt: Attempt) -> Result<bool> {
        if attempt == Attempt::Last {
            return Ok(false);
        }
        if driver.watches.remove(unit).is_some() {
            self.retried.insert(unit.clone());
            return Ok(true);
        }
        Ok(self.kustomizations.forget(unit) || driver.retry(unit, attempt)?)
    }

    fn oversights(&self, unit: &ObjectKey) -> Vec<Oversight> {
        let plan = self.scope.running.get(unit).and_then(|content| content.kustomization.as_ref());
        let unset = plan.into_iter().flat_map(|plan| plan.unset_variables.iter().cloned());
        unset.chain(self.held_charts.oversight(unit)).collect()
    }
}
