//! Gives the driver a copy of each of a repository's Applications in its turn, and passes status and deletion between the two.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;
use driftsim_cluster::{Cluster, api::Patch, mirror::Snapshot};
use driftsim_core::{
    object::{Object, ObjectKey},
    recording::{Actor, Simulated},
};
use serde_json::{Value, json};

use super::{
    config, copy, definitions,
    eligibility::{self, UnitRefusal},
    inputs, projects,
    set_spec::SET_KIND,
    sets::{self, ApplicationSets},
};
use crate::{
    argocd::{
        application::{REFRESH, forget_operation},
        driver::ApplicationDriver,
        health::always_healthy,
        instance::WRITE,
        launch::Launch,
        settings::{ArgoCdConfig, GROUP, NAMESPACE, SET_NAMESPACE},
        status::App,
        sync::{SyncByHand, SyncRequest},
    },
    contract::ForcedPass,
    driver::{Handover, Progresses, Retry, StartOrder, UnitProgress},
    helm::Template,
    repository::{ChartUse, SourceGateway, StepScope, USER_NAMESPACE, UnitDefinition, is_engines, key_of, qualified},
};

/// The annotation on a copy that holds the UID of the user's Application.
const ORIGINAL: &str = "driftsim/original";
const COMPARE_OPTIONS: &str = "argocd.argoproj.io/compare-options";

/// The copies of a repository's Applications and ApplicationSets, which are all that Argo CD's controllers see.
pub(crate) struct ApplicationCopies {
    cluster: Arc<Cluster>,
    gateway: Arc<SourceGateway>,
    sets: ApplicationSets,
    scope: Arc<StepScope>,
    /// The name of each unit's copy.
    names: BTreeMap<ObjectKey, String>,
    /// The user's spec of each Application that has been handed over in this step.
    given_specs: BTreeMap<ObjectKey, Value>,
    /// The ApplicationSets that have been handed over in this step, by the names of their copies.
    given_sets: BTreeMap<String, GivenSet>,
    /// The custom kinds that Argo CD has been told are healthy.
    healthy_kinds: BTreeSet<String>,
    /// The Applications that have not been handed over since the platform moved.
    moved: BTreeSet<ObjectKey>,
}

/// An ApplicationSet that its controller has been given.
struct GivenSet {
    /// The user's spec.
    spec: Value,
    /// The copy after driftsim's latest write.
    written: Object,
}

/// Returns the objects of a custom kind. No operator runs, so none of them would ever turn healthy.
fn custom_objects(scope: &StepScope) -> impl Iterator<Item = ObjectKey> {
    scope.objects().map(Object::key).filter(|key| !key.is_built_in() && !is_engines(key))
}

fn config_for(scope: &StepScope) -> ArgoCdConfig {
    let health = custom_objects(scope).map(|key| always_healthy(&key));
    let specs = scope.running.keys().map(|unit| &scope.unit_graph.units[unit].object["spec"]);
    // A plugin has its own options for Kustomize, which `argocd-cm` need not allow.
    let has_plugin = specs.flat_map(inputs::sources_of).any(|source| !source["plugin"].is_null());
    let for_plugins = config::lenient().into_iter().filter(|(key, _)| has_plugin && key == config::BUILD_OPTIONS);
    config::of(&scope.unit_graph.declared).into_iter().chain(for_plugins).chain(health).collect()
}

impl ApplicationCopies {
    /// Installs Argo CD's CRDs as the first step's `scope` has them.
    pub fn new(cluster: Arc<Cluster>, gateway: Arc<SourceGateway>, scope: Arc<StepScope>) -> Result<Self> {
        definitions::install(&cluster, &scope.unit_graph.declared)?;
        Ok(Self {
            cluster,
            gateway,
            sets: ApplicationSets::default(),
            scope,
            names: BTreeMap::new(),
            given_specs: BTreeMap::new(),
            given_sets: BTreeMap::new(),
            healthy_kinds: BTreeSet::new(),
            moved: BTreeSet::new(),
        })
    }

    /// Returns how to start Argo CD for this repository.
    pub fn launch(&self) -> Launch<'static> {
        let network = self.gateway.network();
        Launch { version: None, config: config_for(&self.scope), needs_kustomize: true, network, spool: None }
    }

    /// Whether an object is one of the user's units or projects, or belongs to the ApplicationSet controller.
    pub fn is_own(key: &ObjectKey) -> bool {
        (key.group == GROUP && is_engines(key))
            || key.namespace.as_deref().unwrap_or(&key.name) == SET_NAMESPACE
            || (key.is_crd() && key.name == format!("applicationsets.{GROUP}"))
    }

    pub fn simulated(&self) -> Vec<Simulated> {
        let mut simulated = Vec::new();
        if !self.healthy_kinds.is_empty() {
            let kinds = self.healthy_kinds.iter().cloned().collect::<Vec<_>>().join(", ");
            let detail = format!("no operator runs, so Argo CD was told that these kinds are healthy: {kinds}");
            simulated.push(Simulated::new("health of custom resources", detail));
        }
        simulated
            .extend(self.sets.stand_ins.iter().map(|name| Simulated::new(name, "stood in for, for an ApplicationSet")));
        simulated
    }

    /// Notes that the platform moves, so that each running Application is next synced explicitly.
    pub fn note_move(&mut self, driver: &ApplicationDriver) {
        self.moved = driver.followed_units().into_iter().collect();
    }

    /// Returns the name of a unit's copy. The copies share a namespace, so only the first of two namesakes keeps its name.
    fn copy_name(&mut self, unit: &ObjectKey) -> String {
        if !self.names.contains_key(unit) {
            let is_taken = self.names.iter().any(|(other, name)| other.kind == unit.kind && *name == unit.name);
            let namespace = unit.namespace.as_deref().unwrap_or("argocd");
            let name = if is_taken { qualified(namespace, &unit.name) } else { unit.name.clone() };
            self.names.insert(unit.clone(), name);
        }
        self.names[unit].clone()
    }

    /// Returns a live unit with the name and the namespace that it has for the user, which a generated one lacks here.
    fn as_declared(&self, original: &Object) -> Object {
        let Some(definition) = self.scope.unit_graph.units.get(&key_of(original)) else { return original.clone() };
        let mut unit = definition.object.to_value();
        unit["spec"] = original["spec"].clone();
        unit.into()
    }

    /// Ignores a refusal: if the object has gone or moved on, the next poll sees what is still due.
    fn patch(&self, object: &Object, patch: &Value) -> Result<()> {
        self.cluster.api(Actor::Harness).patch(&object.key(), Patch::Merge(patch), WRITE).map(drop)
    }

    /// Returns why a unit is not handed over yet.
    fn obstacle(&self, original: &Object, order: &StartOrder) -> Option<String> {
        let unit = key_of(original);
        let definition = self.scope.unit_graph.units.get(&unit)?;
        let parent = definition.parent.as_ref()?;
        let is_current =
            original["spec"] == definition.object["spec"] || order.last.get(parent) == Some(&UnitProgress::Ready);
        let is_due = is_current && !order.held.contains(&unit);
        (!is_due).then(|| format!("waiting for {parent} to update it"))
    }

    /// Writes an Application's copy, and has the driver follow it. The inner error says why Argo CD would not get to it.
    fn hand_over(&mut self, driver: &mut ApplicationDriver, original: &Object) -> Result<Result<(), String>> {
        let unit = key_of(original);
        let name = &self.copy_name(&unit);
        let unit_graph = &self.scope.unit_graph;
        let own = self.as_declared(original);
        if let Some(UnitRefusal::Fault(why)) = eligibility::refusal(&own, &unit_graph.declared) {
            return Ok(Err(why));
        }
        let mut spec = match copy::application_spec(&own, &unit_graph.origin, &unit_graph.declared, &self.gateway) {
            Ok(spec) => spec,
            Err(problem) => return Ok(Err(problem.to_string())),
        };
        if name != own.name() {
            copy::name_releases(&mut spec, &own, &unit_graph.origin);
        }
        if let Some(busy) = driver.instance().get(name)?.filter(App::is_operating) {
            driver.instance().terminate(&busy)?;
        }
        let on_server = config::diffs_on_the_server(&unit_graph.declared).then_some("ServerSideDiff=true");
        let annotations = json!({
            ORIGINAL: original.uid(),
            USER_NAMESPACE: own.namespace().unwrap_or_default(),
            COMPARE_OPTIONS: original.annotation(COMPARE_OPTIONS).or(on_server).unwrap_or_default(),
        });
        let written = driver.instance().refresh(name, |app| {
            app["spec"] = spec.clone();
            app["metadata"]["annotations"] = annotations.clone();
            app["metadata"]["finalizers"] = json!([]);
            forget_operation(app);
        })?;
        let by_hand = if self.moved.remove(&unit) { SyncByHand::Always } else { SyncByHand::IfManual };
        driver.follow(unit.clone(), written, SyncRequest { by_hand, may_self_heal: true, ..SyncRequest::default() });
        self.given_specs.insert(unit, original["spec"].clone());
        Ok(Ok(()))
    }

    /// Returns the progress of a running Application, unless the driver follows it.
    fn advance_application(
        &mut self,
        driver: &mut ApplicationDriver,
        original: &Object,
        order: &StartOrder,
    ) -> Result<Option<UnitProgress>> {
        let unit = key_of(original);
        if self.given_specs.get(&unit) != Some(&original["spec"]) {
            if let Some(why) = self.obstacle(original, order) {
                return Ok(Some(UnitProgress::Waiting(why)));
            }
            if let Err(why) = self.hand_over(driver, original)? {
                return Ok(Some(UnitProgress::Failed(why, Retry::No)));
            }
        }
        if let Some(App(copy)) = driver.latest(&unit) {
            self.report(original, &copy["status"]["sync"]["status"], &copy["status"]["health"]["status"])?;
        }
        Ok(None)
    }

    /// Writes a sync and a health status to the user's Application, for a parent whose sync waves wait for it.
    fn report(&self, original: &Object, sync: &Value, health: &Value) -> Result<()> {
        let differs = |part: &str, status: &Value| status.is_string() && original["status"][part]["status"] != *status;
        if original.namespace() == Some(SET_NAMESPACE) || !(differs("sync", sync) || differs("health", health)) {
            return Ok(());
        }
        self.patch(original, &json!({"status": {"sync": {"status": sync}, "health": {"status": health}}}))
    }

    fn advance_set(
        &mut self,
        driver: &mut ApplicationDriver,
        original: &Object,
        order: &StartOrder,
    ) -> Result<UnitProgress> {
        let unit = key_of(original);
        let name = self.copy_name(&unit);
        let unit_graph = self.scope.unit_graph.clone();
        if self.given_sets.get(&name).is_none_or(|given| given.spec != original["spec"]) {
            if let Some(why) = self.obstacle(original, order) {
                return Ok(UnitProgress::Waiting(why));
            }
            if let Some(UnitRefusal::Fault(why)) = eligibility::refusal(original, &unit_graph.declared) {
                return Ok(UnitProgress::Failed(why, Retry::No));
            }
            let mut copy = match sets::copy_of(original, &unit_graph.origin, &unit_graph.declared, &self.gateway) {
                Ok(copy) => copy,
                Err(problem) => return Ok(UnitProgress::Failed(problem.to_string(), Retry::No)),
            };
            if let Some(namespace) = &unit.namespace {
                copy.mark(namespace);
            }
            let instance = driver.instance_mut();
            let written = self.sets.submit(instance, &name, original.namespace(), &copy, &unit_graph.declared)?;
            self.given_sets.insert(name.clone(), GivenSet { spec: original["spec"].clone(), written });
        }
        let given = self.given_sets.get_mut(&name).expect("the set has just been handed over");
        Ok(match self.sets.outcome(driver.instance(), &mut given.written)? {
            None => UnitProgress::Working,
            Some(Ok(())) => UnitProgress::Ready,
            Some(Err(error)) => UnitProgress::Failed(error, Retry::No),
        })
    }

    /// Deletes the copies of ApplicationSets that the user has deleted, and their Applications. Returns the units that go.
    fn delete_unwanted_sets(&mut self, live: &Snapshot) -> Result<Vec<ObjectKey>> {
        let is_in_own_namespace = |object: &&Object| object.namespace() == Some(SET_NAMESPACE);
        let (copies, originals): (Vec<_>, Vec<_>) = live.of_kind(GROUP, SET_KIND).partition(is_in_own_namespace);
        let kept = originals.iter().filter(|set| !set.is_terminating());
        let wanted: BTreeSet<String> = kept.map(|set| self.copy_name(&key_of(set))).collect();
        let generated =
            live.of_kind(GROUP, "Application").filter(is_in_own_namespace).filter(|app| !app.is_terminating());
        let orphans = generated.filter(|app| sets::owner(app).is_some_and(|name| !wanted.contains(name)));
        let mut going = Vec::new();
        for object in copies.into_iter().filter(|set| !wanted.contains(set.name())).chain(orphans) {
            let _ = self.cluster.api(Actor::Harness).delete(&object.key())?;
            if object.kind() == SET_KIND {
                self.given_sets.remove(object.name());
            }
            going.push(key_of(object));
        }
        Ok(going)
    }

    /// Deletes a copy whose original is going or gone. It takes the user's finalizers, which decide whether its objects go too.
    fn delete_copy(&mut self, driver: &mut ApplicationDriver, copy: &App, original: Option<&Object>) -> Result<()> {
        let unit = key_of(&copy.0);
        self.given_specs.remove(&unit);
        if !copy.0.is_terminating() {
            if copy.is_operating() {
                driver.instance().terminate(copy)?;
            }
            let cascades = |name: &&str| name.starts_with("resources-finalizer.");
            let cascading = original.into_iter().flat_map(Object::finalizers).filter(cascades);
            let finalizers: Vec<&str> = cascading.chain(copy.0.finalizers().filter(|name| !cascades(name))).collect();
            self.patch(&copy.0, &json!({"metadata": {"finalizers": finalizers}}))?;
        }
        // After a refusal the next poll tries again.
        driver.delete(unit, copy).map(drop)
    }

    /// Removes Argo CD's finalizers from a deleted unit once its copy has gone. Returns whether the unit is still held.
    fn finish_deletion(&mut self, driver: &ApplicationDriver, original: &Object) -> Result<bool> {
        let is_argo_cds = |name: &str| name.contains("argocd.argoproj.io");
        let name = self.copy_name(&key_of(original));
        if original.kind() == SET_KIND || driver.instance().get(&name)?.is_none() {
            let others: Vec<&str> = original.finalizers().filter(|name| !is_argo_cds(name)).collect();
            self.patch(original, &json!({"metadata": {"finalizers": others}}))?;
        }
        Ok(original.finalizers().any(|name| is_argo_cds(name) || name == "foregroundDeletion"))
    }
}

impl Handover for ApplicationCopies {
    type Driver = ApplicationDriver;

    fn template(&self, driver: &ApplicationDriver, _: &UnitDefinition, chart: &ChartUse, _: bool) -> Result<Template> {
        Ok(Template { lookups: false, ..chart.template(&driver.tools().helm) })
    }

    fn begin(&mut self, driver: &mut ApplicationDriver, scope: &Arc<StepScope>) -> Result<()> {
        self.scope = scope.clone();
        driver.forget_all();
        self.given_specs.clear();
        self.given_sets.clear();
        self.healthy_kinds.extend(custom_objects(scope).map(|key| key.kind));
        let mut projects = BTreeMap::new();
        for unit in scope.running.keys().filter(|unit| unit.kind == "Application") {
            let project = projects::copy_for(&scope.unit_graph.units[unit].object, &scope.unit_graph.declared);
            projects.insert(project["metadata"]["name"].to_string(), project);
        }
        for project in projects.values() {
            // With a name that no project can have, the Application fails by itself.
            let _ = self.cluster.api(Actor::Harness).apply(project, true, WRITE)?;
        }
        driver.configure(config_for(scope))
    }

    fn repeat(&mut self, driver: &mut ApplicationDriver, pass: ForcedPass, except: &BTreeSet<ObjectKey>) -> Result<()> {
        for unit in driver.followed_units().into_iter().filter(|unit| !except.contains(unit)) {
            let name = self.copy_name(&unit);
            // A hard refresh renders anew, as a new commit would.
            let written = match pass.new_commit {
                true => driver.instance().edit(&name, |app| app["metadata"]["annotations"][REFRESH] = "hard".into())?,
                false => driver.instance().refresh(&name, |_| ())?,
            };
            driver.follow(unit, written, SyncRequest::default());
        }
        Ok(())
    }

    fn advance(&mut self, driver: &mut ApplicationDriver, order: &StartOrder) -> Result<Progresses> {
        let live = self.cluster.mirror().snapshot();
        let going_sets = self.delete_unwanted_sets(&live)?;
        let mut progresses: Progresses = going_sets.into_iter().map(|unit| (unit, UnitProgress::Working)).collect();
        let (copies, apps): (Vec<_>, Vec<_>) =
            live.of_kind(GROUP, "Application").partition(|app| app.namespace() == Some(NAMESPACE));
        for copy in copies.into_iter().filter(|copy| copy.annotation(ORIGINAL).is_some()) {
            let original = apps.iter().copied().find(|app| copy.annotation(ORIGINAL) == Some(app.uid()));
            if original.is_none_or(Object::is_terminating) && !driver.is_deleting(&key_of(copy)) {
                self.delete_copy(driver, &App(copy.clone()), original)?;
                progresses.insert(key_of(copy), UnitProgress::Working);
            }
        }
        let user_sets = live.of_kind(GROUP, SET_KIND).filter(|set| set.namespace() != Some(SET_NAMESPACE));
        for original in apps.into_iter().chain(user_sets) {
            let unit = key_of(original);
            let is_set = original.kind() == SET_KIND;
            if progresses.contains_key(&unit) || driver.is_deleting(&unit) {
                continue;
            }
            let progress = if original.is_terminating() {
                self.finish_deletion(driver, original)?.then_some(UnitProgress::Working)
            } else if !self.scope.running.contains_key(&unit) {
                if !is_set {
                    self.report(original, &"Synced".into(), &"Healthy".into())?;
                }
                None
            } else if is_set {
                Some(self.advance_set(driver, original, order)?)
            } else {
                self.advance_application(driver, original, order)?
            };
            progresses.extend(progress.map(|progress| (unit, progress)));
        }
        Ok(progresses)
    }
}
