//! Hands Kustomizations and HelmReleases to their controllers, each in its turn, and follows them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context as _, Result, ensure};
use driftsim_cluster::{api::Write, mirror::Snapshot};
use driftsim_core::{
    object::{Object, ObjectKey, items, text},
    recording::{Actor, Oversight, Simulated, unit_name},
};
use serde_json::{Value, json};

use super::{
    health_checks,
    held_charts::HeldCharts,
    house_rules, kustomization, own_crds,
    releases::Request,
    secrets,
    sources::{self, SourceStatuses},
};
use crate::{
    Context, Description, Pass,
    flux::{
        builder::KustomizationBuilder,
        health,
        installation::Installation,
        objects::{HELM_GROUP, KUSTOMIZE_GROUP, ReleaseAddress, WATCHED, dependencies, generation, is_watched},
        rendering::Renderings,
        setup::Setup,
        status::{HEALTH_CHECKS, READY, RECONCILING, ReleaseStatus},
        versions,
    },
    helm::Template,
    repository::{
        ChartUse, Controllers, Order, Progress, Progresses, Retry, StepScope, UnitDefinition, digest, is_engines,
    },
};

/// On a copy: the UID and the name of the user's Kustomization.
const ORIGINAL: &str = "driftsim/original";
const ORIGINAL_NAME: &str = "driftsim/name";
/// Each Helm action is a process, and more at once would only crowd the machine.
const AT_ONCE: usize = 4;

pub struct Relay {
    /// What has been handed over since the step or the pass began.
    requests: BTreeMap<ObjectKey, Request>,
    /// For each Kustomization: its generation, and its copy as written.
    copies: BTreeMap<ObjectKey, (i64, Object)>,
    /// The Kustomizations that have applied and pruned since then.
    applied: BTreeSet<ObjectKey>,
    /// The HelmReleases whose failures are to be forgotten.
    retried: BTreeSet<ObjectKey>,
    renderings: Renderings,
    sources: SourceStatuses,
    flux: Arc<Installation>,
    context: Context,
    scope: Arc<StepScope>,
    /// The scope of the step before.
    previous: Option<Arc<StepScope>>,
    setup: Setup,
    held_charts: HeldCharts,
    /// The Kustomizations that are not handed over, because they would prune Flux's own CRDs. Each has that in words.
    pruners: BTreeMap<ObjectKey, String>,
}

/// The rights that every installation of Flux gives its controllers' accounts. A unit may name one as its own.
fn controllers_binding(setup: &Setup) -> Value {
    let subject = |name| json!({"kind": "ServiceAccount", "name": name, "namespace": setup.namespace()});
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": sources::NAMESPACE},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": (["kustomize-controller", "helm-controller"].map(subject)),
    })
}

impl Relay {
    pub fn start(context: &Context, builder: Arc<KustomizationBuilder>, scope: Arc<StepScope>) -> Result<Self> {
        let setup = Setup::of(&scope.unit_graph.declared);
        let flux = Installation::start_for(
            Some((builder.clone(), &setup)),
            context.cluster.clone(),
            context.programs.clone(),
            context.controllers,
            &builder.network,
        )?;
        let flux = Arc::new(flux);
        context
            .cluster
            .api(Actor::Harness)
            .create(&controllers_binding(&setup), Write::by("driftsim"))?
            .context("cannot give Flux's accounts their rights")?;
        Ok(Self {
            requests: BTreeMap::new(),
            copies: BTreeMap::new(),
            applied: BTreeSet::new(),
            retried: BTreeSet::new(),
            renderings: Renderings::default(),
            sources: SourceStatuses::new(flux.clone())?,
            flux,
            context: context.clone(),
            scope,
            previous: None,
            setup,
            held_charts: HeldCharts::default(),
            pruners: BTreeMap::new(),
        })
    }

    /// Why it is not a unit's turn yet.
    fn obstacle(&self, key: &ObjectKey, order: &Order) -> Option<String> {
        let unit_graph = &self.scope.unit_graph;
        let member = &self.scope.unit_graph.units[key];
        let is_ready =
            |unit: &ObjectKey| !self.scope.running.contains_key(unit) || order.last.get(unit) == Some(&Progress::Ready);
        let declarers = member
            .needs
            .iter()
            .filter_map(|need| unit_graph.declarer(need))
            .filter(|unit| order.strict && *unit != key);
        let applying =
            member.parent.iter().chain(declarers).find(|unit| !self.applied.contains(unit) && !is_ready(unit));
        let is_excused = |unit| key.group == KUSTOMIZE_GROUP && order.excused.contains(unit);
        let awaited = applying.or(member.depends_on.iter().find(|unit| !is_ready(unit) && !is_excused(*unit)));
        let held = order.held.contains(key).then(|| "waiting for its turn".into());
        awaited.map(|unit| format!("waiting for {}", unit_name(unit))).or(held)
    }

    fn hand_over(&mut self, original: &Object, order: &Order) -> Result<Result<(), String>> {
        let key = original.key();
        let scope = &self.scope;
        let content = &scope.running[&key];
        let plan = content.kustomization.as_ref().context("a Kustomization has no artifact")?;
        let mut spec = kustomization::spec_of(original, plan, &content.stand_ins);
        let awaited = items(&original["spec"]["dependsOn"]).iter().zip(dependencies(original));
        spec["dependsOn"] = awaited.filter(|(_, key)| !order.excused.contains(key)).map(|(it, _)| it.clone()).collect();
        // Only a new request starts a pass.
        spec["interval"] = "24h".into();
        spec["retryInterval"] = "24h".into();
        spec["sourceRef"] = self.sources.publish(&plan.artifact)?;
        let is_binding = |check: &&Value| health_checks::is_binding(check, &key, scope, self.previous.as_deref());
        spec["healthChecks"] = items(&spec["healthChecks"]).iter().filter(is_binding).cloned().collect();
        if let Some(account) = house_rules::account_of(original, &self.setup) {
            spec["serviceAccountName"] = account.into();
        }
        let name = format!("{}-{}", &key.name[..key.name.len().min(50)], &digest(&key.name)[..8]);
        let annotations = json!({ORIGINAL: original.uid(), ORIGINAL_NAME: key.name});
        // A `readyExpr` may look at the labels of `self`.
        let mut labels = original["metadata"]["labels"].clone();
        labels[WATCHED] = "true".into();
        let metadata = json!({"name": name, "namespace": key.namespace, "labels": labels, "annotations": annotations});
        let copy = json!({"apiVersion": format!("{KUSTOMIZE_GROUP}/v1"), "kind": key.kind, "metadata": metadata, "spec": spec});
        let written = self.context.cluster.api(Actor::Harness).apply(&copy, true, Write::by("driftsim"))?;
        self.applied.remove(&key);
        Ok(written
            .map(|copy| drop(self.copies.insert(key, (generation(original), copy))))
            .map_err(|refusal| refusal.message))
    }

    fn follow_kustomization(&mut self, original: &Object, live: &Snapshot, order: &Order) -> Result<Progress> {
        let key = original.key();
        if self.copies.get(&key).is_none_or(|(given, _)| *given < generation(original)) {
            if let Some(why) = self.obstacle(&key, order) {
                return Ok(Progress::Waiting(why));
            } else if let Err(refusal) = self.hand_over(original, order)? {
                return Ok(Progress::Failed(refusal, Retry::No));
            }
        }
        let (_, written) = &self.copies[&key];
        let Some(copy) = live.get(&written.key()) else { return Ok(Progress::Working) };
        let condition = |kind| copy.condition(kind).filter(|it| it["observedGeneration"] == generation(written));
        let [status, reason, message] =
            ["status", "reason", "message"].map(|field| condition(READY).map_or("", |it| text(&it[field])));
        let progress = match (status, reason) {
            ("True", _) => Progress::Ready,
            ("False", "DependencyNotReady") => Progress::Waiting(message.into()),
            ("False", "HealthCheckCanceled") => Progress::Working,
            ("False", _) => Progress::Failed(message.into(), Retry::Later),
            _ if condition(RECONCILING).is_some_and(|it| text(&it["message"]).starts_with(HEALTH_CHECKS)) => {
                let unhealthy = health::unhealthy(copy, live);
                // It does not wait for itself, and no operator is there to report on other projects' objects.
                let unreported = unhealthy.iter().filter(|it| **it == key || (!it.is_built_in() && !is_engines(it)));
                unreported.filter_map(|it| live.get(it)).try_for_each(|object| self.sources.declare_ready(object))?;
                self.applied.insert(key.clone());
                Progress::Waiting(format!(
                    "timed out waiting for the health of {}",
                    Vec::from_iter(unhealthy.iter().map(unit_name)).join(", ")
                ))
            }
            _ => Progress::Working,
        };
        if progress == Progress::Ready || reason == "HealthCheckFailed" {
            self.applied.insert(key);
        }
        match &progress {
            Progress::Ready => self.sources.declare_ready(original)?,
            Progress::Failed(message, _) => self.sources.declare_failed(original, message)?,
            _ => {}
        }
        Ok(progress)
    }

    fn follow_release(&mut self, release: &Object, live: &Snapshot, order: &Order) -> Result<Progress> {
        let key = release.key();
        let scope = self.scope.clone();
        let content = &scope.running[&key];
        if self.requests.get(&key).is_some_and(|request| request.is_about(release)) {
            self.sources.provide(release, &content.charts[0], live)?;
            return self.requests[&key].progress();
        }
        self.requests.remove(&key);
        let installed = release["status"]["history"][0]["chartName"].as_str();
        ensure!(
            release["spec"]["upgrade"]["chartNameChangeStrategy"] != "InPlaceUpdate"
                || installed.is_none_or(|name| name == content.charts[0].chart.info.name),
            "{} changes its chart in place, which Flux 2.8 cannot do, and a trial runs that version",
            unit_name(&key)
        );
        if release["spec"]["kubeConfig"].is_object() {
            return Ok(Progress::Failed("it would be delivered to another cluster".into(), Retry::No));
        } else if let Some(why) = self.obstacle(&key, order) {
            return Ok(Progress::Waiting(why));
        } else if self.requests.values().filter(|it| it.progress().is_ok_and(|it| it == Progress::Working)).count()
            < AT_ONCE
        {
            for need in content
                .stand_ins
                .iter()
                .filter(|need| live.get(need).is_none_or(|it| it.label(driftsim_cluster::STAND_IN).is_some()))
            {
                let stand_in = secrets::for_values(need, items(&release["spec"]["valuesFrom"]));
                let _ = self.context.cluster.api(Actor::Harness).apply(
                    &stand_in,
                    true,
                    Write::by(&format!("driftsim-{}", key.name)),
                )?;
            }
            self.sources.provide(release, &content.charts[0], live)?;
            let request =
                Request::start(&self.flux, release, &content.charts[0].chart.info.version, self.retried.remove(&key))?;
            self.requests.extend(request.map(|request| (key, request)));
        }
        Ok(Progress::Working)
    }

    /// helm-controller must see a HelmRelease to uninstall it.
    fn follow_uninstall(&mut self, release: &Object) -> Result<Progress> {
        self.requests.remove(&release.key());
        if !is_watched(release) {
            let _ = self.flux.poke(&release.into())?;
        }
        let status = ReleaseStatus::of(release)?;
        Ok(if status.reason(READY) == "UninstallFailed" {
            Progress::Waiting(status.summary())
        } else {
            Progress::Working
        })
    }
}

impl Controllers for Relay {
    fn describe(&self) -> Description {
        let mut description = self.flux.describe();
        let detail = "a model of kustomize-controller 1.8 applied what the real `flux build` built; `--controllers real` runs Flux's own";
        let model = (!description.programs.contains_key("kustomize-controller"))
            .then(|| Simulated::new("kustomize-controller", detail));
        description
            .simulated
            .extend(model.filter(|_| self.scope.unit_graph.units.keys().any(|key| key.group == KUSTOMIZE_GROUP)));
        description.simulated.extend(self.sources.simulated());
        let units = || self.scope.running.keys().map(|unit| &self.scope.unit_graph.units[unit].object);
        let is_modelled = |unit: &&Object| {
            let controller = if unit.group() == HELM_GROUP { "helm-controller" } else { "kustomize-controller" };
            !description.programs.contains_key(controller)
        };
        let mut awaited = units().filter(is_modelled).flat_map(|unit| items(&unit["spec"]["dependsOn"]));
        if awaited.any(|dependency| dependency["readyExpr"].is_string()) {
            let detail = "the model has no CEL, and waited for each dependency to be ready instead";
            description.simulated.push(Simulated::new("dependsOn[].readyExpr", detail));
        }
        description
    }

    fn is_own(&self, key: &ObjectKey) -> bool {
        (is_engines(key) && key.group.ends_with(".fluxcd.io"))
            || self.flux.crds.contains(key)
            || key.namespace.as_deref().unwrap_or(&key.name) == sources::NAMESPACE
    }

    fn template(&self, member: &UnitDefinition, chart: &ChartUse, installs: bool) -> Result<Template> {
        let mut template = Template { is_upgrade: !installs, ..chart.template(&self.flux.helm) };
        if let Some(stale) = self.held_charts.stale(&member.key).filter(|_| !installs) {
            template.chart = stale.clone();
        }
        self.renderings.with_options(
            &self.flux,
            &self.context.programs,
            template,
            &ReleaseAddress::from(&member.object),
            &versions::options_of(&member.object)?,
        )
    }

    fn prepare(&mut self, scope: &StepScope) -> Result<()> {
        self.held_charts = self.held_charts.after(scope);
        self.setup = Setup::of(&scope.unit_graph.declared);
        self.flux.adopt(&self.setup)
    }

    fn oversights(&self, unit: &ObjectKey) -> Vec<Oversight> {
        let plan = self.scope.running.get(unit).and_then(|content| content.kustomization.as_ref());
        let unset = plan.into_iter().flat_map(|plan| plan.unset_variables.iter().cloned());
        unset.chain(self.held_charts.oversight(unit)).collect()
    }

    fn begin(&mut self, scope: &Arc<StepScope>) -> Result<()> {
        let former = std::mem::replace(&mut self.scope, scope.clone());
        self.previous = Some(former).filter(|former| !Arc::ptr_eq(former, scope));
        self.pruners = self.previous.as_ref().map(|previous| own_crds::pruners(previous, scope)).unwrap_or_default();
        // A HelmRelease must not meet its new spec before its new chart.
        let releases = self.context.cluster.mirror().of_kind(HELM_GROUP, "HelmRelease");
        releases.iter().filter(|it| is_watched(it)).try_for_each(|it| self.flux.hide(&it.into()).map(drop))?;
        self.repeat(Pass { new_commit: true }, &BTreeSet::new())?;
        self.context.cluster.mirror().barrier()
    }

    fn repeat(&mut self, _: Pass, except: &BTreeSet<ObjectKey>) -> Result<()> {
        self.requests.retain(|key, _| except.contains(key));
        self.copies.retain(|key, _| except.contains(key));
        self.applied.retain(|key| except.contains(key));
        Ok(())
    }

    fn advance(&mut self, order: &Order) -> Result<Progresses> {
        self.flux.controllers().ensure_running()?;
        let live = self.context.cluster.mirror().snapshot();
        let mut progresses = Progresses::new();
        let (copies, originals): (Vec<_>, Vec<_>) =
            live.of_kind(KUSTOMIZE_GROUP, "Kustomization").partition(|it| it.annotation(ORIGINAL).is_some());
        for copy in copies {
            let key = ObjectKey { name: copy.annotation(ORIGINAL_NAME).unwrap_or_default().into(), ..copy.key() };
            if live.get(&key).is_none_or(|it| it.is_terminating() || copy.annotation(ORIGINAL) != Some(it.uid())) {
                if !copy.is_terminating() {
                    let _ = self.context.cluster.api(Actor::Harness).delete(&copy.key())?;
                }
                self.copies.remove(&key);
                progresses.insert(key, Progress::Working);
            }
        }
        progresses
            .extend(self.pruners.iter().map(|(unit, harm)| (unit.clone(), Progress::Failed(harm.clone(), Retry::No))));
        self.sources.declare_all_ready(&live, &self.scope)?;
        let units = Vec::from_iter(originals.into_iter().chain(live.of_kind(HELM_GROUP, "HelmRelease")));
        // A unit that is left out needs a status only if another may look at it.
        let running = units.iter().filter(|it| self.scope.running.contains_key(&it.key()));
        let checks_health =
            running.clone().any(|it| it["spec"]["wait"] == true || it["spec"]["healthChecks"].is_array());
        let awaited: BTreeSet<ObjectKey> = running.flat_map(|it| dependencies(it)).collect();
        for unit in units {
            let key = unit.key();
            let is_release = unit.group() == HELM_GROUP;
            let progress = if progresses.contains_key(&key) {
                continue;
            } else if unit.is_terminating() && is_release {
                self.follow_uninstall(unit)?
            } else if !self.scope.running.contains_key(&key) {
                if checks_health || awaited.contains(&key) {
                    self.sources.declare_ready(unit)?;
                }
                continue;
            } else if is_release {
                self.follow_release(unit, &live, order)?
            } else {
                self.follow_kustomization(unit, &live, order)?
            };
            progresses.insert(key, progress);
        }
        Ok(progresses)
    }

    fn retry(&mut self, unit: &ObjectKey) -> Result<()> {
        self.copies.remove(unit);
        self.retried.extend(self.requests.remove(unit).map(|_| unit.clone()));
        Ok(())
    }

    /// The real kustomize-controller checks health every five seconds.
    fn patience(&self) -> Duration {
        Duration::from_secs(if self.flux.controllers().versions.contains_key("kustomize-controller") { 12 } else { 3 })
    }
}
