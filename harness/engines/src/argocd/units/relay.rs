//! Passes Applications between the user's namespaces and the controller's, and follows them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use driftsim_cluster::api::Patch;
use driftsim_core::{
    object::{Object, ObjectKey, items, text},
    recording::{Actor, Simulated},
};
use serde_json::{Value, json};

use super::{
    config, copy, definitions, projects,
    sets::{self, Sets},
    standing::{self, UnitRefusal},
};
use crate::{
    Context, Description, Pass,
    argocd::{
        application::{REFRESH, request_refresh},
        instance::{Instance, WRITE},
        launch::Launch,
        settings::{self, ArgoCdConfig, GROUP, NAMESPACE, SET_NAMESPACE},
        source::RenderTools,
        status::App,
        sync::{QUIET, retry_now},
    },
    helm::Template,
    repository::{
        ChartUse, Controllers, Order, Progress, Progresses, Retry, SourceGateway, StepScope, USER_NAMESPACE,
        UnitDefinition, is_engines, key_of, qualified,
    },
};

/// On a copy: the UID of the user's Application.
const ORIGINAL: &str = "driftsim/original";
/// Argo CD reads the schemas whenever any CRD changes, which can be before the API server has published a new one's.
const UNKNOWN_SCHEMA: &str = "unable to resolve parseableType";
const COMPARE_OPTIONS: &str = "argocd.argoproj.io/compare-options";

pub struct Relay {
    instance: Instance,
    sets: Sets,
    tools: RenderTools,
    description: Description,
    gateway: Arc<SourceGateway>,
    scope: Arc<StepScope>,
    /// The name of each unit's copy.
    names: BTreeMap<ObjectKey, String>,
    /// The Applications and ApplicationSets that have been handed over in this step, by the names of their copies.
    apps: BTreeMap<String, Given>,
    given_sets: BTreeMap<String, (Value, Object)>,
    nudged: Instant,
    assumed_healthy: BTreeSet<String>,
    /// The Applications that have not been synced since the platform moved.
    moved: BTreeSet<String>,
}

struct Given {
    /// The user's spec.
    spec: Value,
    asked: App,
    /// The last operation whose end has been seen.
    operation: Value,
    /// A manual Application has been told to sync.
    synced: bool,
}

/// No operator runs, so no custom resource would ever turn healthy.
fn custom_kinds(scope: &StepScope) -> impl Iterator<Item = ObjectKey> {
    scope.objects().map(Object::key).filter(|key| !key.is_built_in() && !is_engines(key))
}

fn config_for(scope: &StepScope) -> ArgoCdConfig {
    let healthy = |key| (settings::customization("health", &key), r#"return {status = "Healthy"}"#.into());
    config::of(&scope.unit_graph.declared).into_iter().chain(custom_kinds(scope).map(healthy)).collect()
}

fn launch<'a>(context: &'a Context, gateway: &SourceGateway, scope: &StepScope) -> Launch<'a> {
    let version = context.engine.argocd.as_deref();
    let network = gateway.network();
    Launch { version, config: config_for(scope), needs_kustomize: true, network, spool: None }
}

impl Relay {
    pub fn start(context: &Context, gateway: Arc<SourceGateway>, scope: Arc<StepScope>) -> Result<Self> {
        definitions::install(&context.cluster, &scope.unit_graph.declared)?;
        let (instance, tools, description) =
            launch(context, &gateway, &scope).start(&context.cluster, &context.programs)?;
        let (sets, apps, given_sets, assumed_healthy, moved) = Default::default();
        Ok(Self {
            instance,
            sets,
            tools,
            description,
            gateway,
            scope,
            names: BTreeMap::new(),
            apps,
            given_sets,
            nudged: Instant::now(),
            assumed_healthy,
            moved,
        })
    }

    /// The copies share a namespace, so only the first of two namesakes keeps its name.
    fn copy_name(&mut self, unit: &ObjectKey) -> String {
        if !self.names.contains_key(unit) {
            let is_taken = self.names.iter().any(|(other, name)| other.kind == unit.kind && *name == unit.name);
            let namespace = unit.namespace.as_deref().unwrap_or("argocd");
            self.names
                .insert(unit.clone(), if is_taken { qualified(namespace, &unit.name) } else { unit.name.clone() });
        }
        self.names[unit].clone()
    }

    /// A live unit with the name and the namespace that it has for the user, which a generated one lacks here.
    fn as_declared(&self, original: &Object) -> Object {
        let Some(member) = self.scope.unit_graph.units.get(&key_of(original)) else { return original.clone() };
        let mut unit = member.object.to_value();
        unit["spec"] = original["spec"].clone();
        unit.into()
    }

    fn patch(&self, object: &Object, patch: &Value) -> Result<()> {
        // If it has gone or moved on, the next round sees what is still due.
        self.instance.cluster.api(Actor::Harness).patch(&object.key(), Patch::Merge(patch), WRITE).map(drop)
    }

    /// Argo CD's finalizers are done with once the copy has gone.
    fn release(&self, original: &Object) -> Result<()> {
        let others: Vec<&str> = original.finalizers().filter(|name| !name.contains("argocd.argoproj.io")).collect();
        self.patch(original, &json!({"metadata": {"finalizers": others}}))
    }

    /// The copy takes the user's finalizers, which decide whether its objects go too.
    fn delete(&self, copy: &App, original: Option<&Object>, nudges: bool) -> Result<Progress> {
        if !copy.0.is_terminating() {
            if copy.is_operating() {
                self.instance.terminate(copy)?;
            }
            let cascading = original
                .into_iter()
                .flat_map(Object::finalizers)
                .filter(|name| name.starts_with("resources-finalizer."));
            let hooks = copy.0.finalizers().filter(|name| !name.starts_with("resources-finalizer."));
            self.patch(&copy.0, &json!({"metadata": {"finalizers": Vec::from_iter(cascading.chain(hooks))}}))?;
            let _ = self.instance.cluster.api(Actor::Harness).delete(&copy.0.key())?;
        } else if nudges {
            self.instance.try_edit(copy.0.name(), request_refresh)?;
        }
        let held =
            Some(self.instance.held(copy).join("; ")).filter(|it| !it.is_empty()).or(copy.condition("DeletionError"));
        Ok(held.map_or(Progress::Working, |why| Progress::Waiting(format!("its deletion cannot go on: {why}"))))
    }

    /// Why a unit is not handed over yet.
    fn obstacle(&self, original: &Object, order: &Order) -> Option<String> {
        let key = key_of(original);
        let member = self.scope.unit_graph.units.get(&key)?;
        let parent = member.parent.as_ref()?;
        let is_current = original["spec"] == member.object["spec"] || order.last.get(parent) == Some(&Progress::Ready);
        let is_due = is_current && !order.held.contains(&key);
        (!is_due).then(|| format!("waiting for {parent} to update it"))
    }

    /// Writes the copy `name`. The inner error says why Argo CD would not get to it.
    fn give(&mut self, original: &Object, name: &str) -> Result<Result<(), String>> {
        let unit_graph = &self.scope.unit_graph;
        let own = self.as_declared(original);
        if let Some(UnitRefusal::Fault(why)) = standing::refusal(&own, &unit_graph.declared) {
            return Ok(Err(why));
        }
        let mut spec = match copy::application_spec(&own, &unit_graph.origin, &unit_graph.declared, &self.gateway) {
            Ok(spec) => spec,
            Err(problem) => return Ok(Err(problem.to_string())),
        };
        if name != own.name() {
            copy::name_releases(&mut spec, &own, &unit_graph.origin);
        }
        if let Some(busy) = self.instance.get(name)?.filter(App::is_operating) {
            self.instance.terminate(&busy)?;
        }
        let on_server = config::diffs_on_the_server(&self.scope.unit_graph.declared).then_some("ServerSideDiff=true");
        let options = original.annotation(COMPARE_OPTIONS).or(on_server).unwrap_or_default();
        let asked = self.instance.refresh(name, |app| {
            app["spec"] = spec.clone();
            app["metadata"]["annotations"] = json!({ORIGINAL: original.uid(), USER_NAMESPACE: own.namespace().unwrap_or_default(), COMPARE_OPTIONS: options});
            app["metadata"]["finalizers"] = json!([]);
            // So any operation that shows from now on is this step's.
            app.get_mut("status").and_then(Value::as_object_mut).map(|status| status.remove("operationState"));
        })?;
        self.apps.insert(
            name.into(),
            Given { spec: original["spec"].clone(), asked, operation: Value::Null, synced: false },
        );
        Ok(Ok(()))
    }

    fn follow(&mut self, original: &Object, order: &Order, nudges: bool) -> Result<Progress> {
        let name = &self.copy_name(&key_of(original));
        if self.apps.get(name).is_none_or(|given| given.spec != original["spec"]) {
            if let Some(why) = self.obstacle(original, order) {
                return Ok(Progress::Waiting(why));
            } else if let Err(why) = self.give(original, name)? {
                return Ok(Progress::Failed(why, Retry::No));
            }
        }
        let given = self.apps.get_mut(name).expect("it has just been handed over");
        let app = self.instance.latest(&given.asked);
        let seen = json!({"sync": {"status": app.0["status"]["sync"]["status"]}, "health": {"status": app.0["status"]["health"]["status"]}});
        let message = text(&app.operation()["message"]).to_string();
        let progress = if app.awaits_retry() {
            let is_endless = app.operation()["operation"]["retry"]["limit"].as_i64().is_some_and(i64::is_negative);
            Progress::Failed(app.sync_failure(), if is_endless { Retry::Endless } else { Retry::Later })
        } else if app.is_operating()
            && message.to_lowercase().starts_with("waiting for")
            && app.0.annotation(REFRESH).is_none()
        {
            if nudges {
                given.asked = self.instance.edit(name, request_refresh)?;
            }
            Progress::Waiting(format!("the sync cannot go on: {message}"))
        } else if app.is_operating() || !app.is_compared() {
            Progress::Working
        } else if app.operation()["startedAt"] != given.operation["startedAt"]
            || app.operation()["phase"] != given.operation["phase"]
        {
            given.operation = app.operation().clone();
            given.asked = self.instance.edit(name, request_refresh)?;
            Progress::Working
        } else if let Some(error) = app.comparison_error().filter(|it| it.contains(UNKNOWN_SCHEMA)) {
            if nudges {
                let own = ObjectKey::new(
                    "apiextensions.k8s.io",
                    "CustomResourceDefinition",
                    None,
                    &format!("applicationsets.{GROUP}"),
                );
                let touch =
                    json!({"metadata": {"annotations": {"driftsim/read-again": app.0.resource_version().to_string()}}});
                let _ = self.instance.cluster.api(Actor::Harness).patch(&own, Patch::Merge(&touch), WRITE)?;
                given.asked = self.instance.edit(name, request_refresh)?;
            }
            Progress::Waiting(error)
        } else if app.last_sync_failed() {
            Progress::Failed(app.sync_failure(), Retry::No)
        } else if let Some(error) =
            app.comparison_error().or(app.condition("SyncError")).filter(|_| app.operation().is_null())
        {
            Progress::Failed(error, Retry::Later)
        } else if self.moved.remove(name) || (app.is_out_of_sync() && copy::is_manual(&given.spec) && !given.synced) {
            given.asked = self.instance.edit(name, request_sync)?;
            given.synced = true;
            Progress::Working
        } else {
            Progress::Ready
        };
        self.report(original, &seen)?;
        Ok(progress)
    }

    /// For a parent whose sync waves wait for it.
    fn report(&self, original: &Object, status: &Value) -> Result<()> {
        let differs = |part: &str| {
            status[part]["status"].is_string() && original["status"][part]["status"] != status[part]["status"]
        };
        if original.namespace() == Some(SET_NAMESPACE) || !["sync", "health"].into_iter().any(differs) {
            return Ok(());
        }
        self.patch(original, &json!({"status": status}))
    }

    fn follow_set(&mut self, original: &Object, order: &Order) -> Result<Progress> {
        let key = key_of(original);
        let name = &self.copy_name(&key);
        let unit_graph = self.scope.unit_graph.clone();
        if self.given_sets.get(name).is_none_or(|(spec, _)| *spec != original["spec"]) {
            if let Some(why) = self.obstacle(original, order) {
                return Ok(Progress::Waiting(why));
            } else if let Some(UnitRefusal::Fault(why)) = standing::refusal(original, &unit_graph.declared) {
                return Ok(Progress::Failed(why, Retry::No));
            }
            let mut copy = match sets::copy_of(original, &unit_graph.origin, &unit_graph.declared, &self.gateway) {
                Ok(copy) => copy,
                Err(problem) => return Ok(Progress::Failed(problem.to_string(), Retry::No)),
            };
            let namespace = key.namespace.as_deref();
            namespace.into_iter().for_each(|namespace| copy.mark(namespace));
            let asked =
                self.sets.submit(&mut self.instance, (name, original.namespace()), &copy, &unit_graph.declared)?;
            self.given_sets.insert(name.into(), (original["spec"].clone(), asked));
        }
        let (_, asked) = self.given_sets.get_mut(name).expect("it has just been handed over");
        Ok(match self.sets.outcome(&self.instance, asked)? {
            None => Progress::Working,
            Some(Ok(())) => Progress::Ready,
            Some(Err(error)) => Progress::Failed(error, Retry::No),
        })
    }
}

/// What `argocd app sync` asks for. It prunes only where an automated sync would.
fn request_sync(app: &mut Value) {
    let policy = &app["spec"]["syncPolicy"];
    let prune = !copy::is_manual(&app["spec"]) && policy["automated"]["prune"] == true;
    app["operation"] = json!({
        "initiatedBy": {"username": "driftsim"},
        "retry": policy["retry"].as_object().cloned().unwrap_or_default(),
        "sync": {"prune": prune, "syncOptions": items(&policy["syncOptions"])},
    });
    app.get_mut("status").and_then(Value::as_object_mut).map(|status| status.remove("operationState"));
}

impl Controllers for Relay {
    fn describe(&self) -> Description {
        let mut description = self.description.clone();
        let healthy = (!self.assumed_healthy.is_empty()).then(|| {
            let kinds = Vec::from_iter(self.assumed_healthy.iter().cloned()).join(", ");
            Simulated::new(
                "health of custom resources",
                format!("no operator runs, so Argo CD was told that these kinds are healthy: {kinds}"),
            )
        });
        let stand_ins =
            self.sets.stand_ins.iter().map(|name| Simulated::new(name, "stood in for, for an ApplicationSet"));
        description.simulated.extend(healthy.into_iter().chain(stand_ins));
        description
    }

    fn is_own(&self, key: &ObjectKey) -> bool {
        settings::is_own(key)
            || (key.group == GROUP && is_engines(key))
            || key.namespace.as_deref().unwrap_or(&key.name) == SET_NAMESPACE
            || (key.is_crd() && key.name == format!("applicationsets.{GROUP}"))
    }

    fn template(&self, _: &UnitDefinition, chart: &ChartUse, _: bool) -> Result<Template> {
        Ok(Template { lookups: false, ..chart.template(&self.tools.helm) })
    }

    fn move_to(&mut self, context: &Context) -> Result<bool> {
        self.moved = self.apps.keys().cloned().collect();
        let running = (&mut self.instance, &mut self.tools, &mut self.description);
        launch(context, &self.gateway, &self.scope).replace(running, &context.programs).map(|()| true)
    }

    fn begin(&mut self, scope: &Arc<StepScope>) -> Result<()> {
        self.scope = scope.clone();
        self.apps.clear();
        self.given_sets.clear();
        self.assumed_healthy.extend(custom_kinds(scope).map(|key| key.kind));
        let apps =
            scope.running.keys().filter(|key| key.kind == "Application").map(|key| &scope.unit_graph.units[key].object);
        let copies = apps.map(|app| projects::copy_for(app, &scope.unit_graph.declared));
        for project in BTreeMap::from_iter(copies.map(|copy| (copy["metadata"]["name"].to_string(), copy))).values() {
            // With a name that no project can have, the Application fails by itself.
            let _ = self.instance.cluster.api(Actor::Harness).apply(project, true, WRITE)?;
        }
        self.instance.configure(
            settings::default_config(&self.tools.argocd_version).into_iter().chain(config_for(scope)).collect(),
        )
    }

    fn repeat(&mut self, pass: Pass, except: &BTreeSet<ObjectKey>) -> Result<()> {
        for (name, given) in self.apps.iter_mut().filter(|(_, given)| !except.contains(&key_of(&given.asked.0))) {
            let renders = |app: &mut Value| app["metadata"]["annotations"][REFRESH] = "hard".into();
            given.asked = if pass.new_commit {
                self.instance.edit(name, renders)?
            } else {
                self.instance.refresh(name, |_| ())?
            };
        }
        Ok(())
    }

    fn advance(&mut self, order: &Order) -> Result<Progresses> {
        self.instance.ensure_running()?;
        let live = self.instance.cluster.mirror().snapshot();
        let api = self.instance.cluster.api(Actor::Harness).clone();
        let nudges = self.nudged.elapsed() > QUIET;
        if nudges {
            self.nudged = Instant::now();
        }
        let of_kind =
            |kind, own| live.of_kind(GROUP, kind).partition::<Vec<&Object>, _>(|it| it.namespace() == Some(own));
        let (copies, apps) = of_kind("Application", NAMESPACE);
        let (set_copies, user_sets) = of_kind(sets::KIND, SET_NAMESPACE);
        let mut progresses = Progresses::new();
        let wanted = user_sets.iter().filter(|set| !set.is_terminating());
        let wanted: BTreeSet<String> = wanted.map(|set| self.copy_name(&key_of(set))).collect();
        let is_wanted = |name: &str| wanted.contains(name);
        let generated = apps.iter().filter(|app| app.namespace() == Some(SET_NAMESPACE) && !app.is_terminating());
        let orphans = generated.filter(|app| sets::owner(app).is_some_and(|name| !is_wanted(name)));
        for going in set_copies.iter().filter(|set| !is_wanted(set.name())).chain(orphans) {
            let _ = api.delete(&going.key())?;
            if going.kind() == sets::KIND {
                self.given_sets.remove(going.name());
            }
            progresses.insert(key_of(going), Progress::Working);
        }
        for copy in copies.iter().filter(|copy| copy.annotation(ORIGINAL).is_some()) {
            let original = apps.iter().copied().find(|app| copy.annotation(ORIGINAL) == Some(app.uid()));
            if original.is_none_or(Object::is_terminating) {
                self.apps.remove(copy.name());
                progresses.insert(key_of(copy), self.delete(&App((*copy).clone()), original, nudges)?);
            }
        }
        for original in apps.into_iter().chain(user_sets.iter().copied()) {
            let key = key_of(original);
            let progress = if progresses.contains_key(&key) {
                continue;
            } else if original.is_terminating() {
                let name = self.copy_name(&key);
                if original.kind() == sets::KIND || self.instance.get(&name)?.is_none() {
                    self.release(original)?;
                }
                if !original
                    .finalizers()
                    .any(|name| name.contains("argocd.argoproj.io") || name == "foregroundDeletion")
                {
                    continue;
                }
                Progress::Working
            } else if !self.scope.running.contains_key(&key) {
                if original.kind() != sets::KIND {
                    self.report(original, &json!({"sync": {"status": "Synced"}, "health": {"status": "Healthy"}}))?;
                }
                continue;
            } else if original.kind() == sets::KIND {
                self.follow_set(original, order)?
            } else {
                self.follow(original, order, nudges)?
            };
            progresses.insert(key, progress);
        }
        Ok(progresses)
    }

    fn retry(&mut self, unit: &ObjectKey) -> Result<()> {
        let name = &self.copy_name(unit);
        let Some(given) = self.apps.get_mut(name).filter(|_| unit.kind != sets::KIND) else { return Ok(()) };
        let app = self.instance.latest(&given.asked);
        given.asked = match (app.awaits_retry(), app.last_sync_failed()) {
            (true, _) => {
                let asked = self.instance.edit(name, |app| retry_now(app, false))?;
                self.instance
                    .wait_until("retry", &asked, |app| !app.awaits_retry() || app.operation() != asked.operation())?
            }
            (_, true) => self.instance.edit(name, request_sync)?,
            _ => self.instance.edit(name, request_refresh)?,
        };
        Ok(())
    }

    fn patience(&self) -> Duration {
        QUIET * 4
    }

    fn differing(&self) -> Vec<ObjectKey> {
        let differing = self.apps.values().flat_map(|given| self.instance.latest(&given.asked).differing());
        differing.filter(|key| !self.is_own(key)).collect()
    }
}
