//! A repository under Argo CD or Flux, as an [`Engine`] with one unit.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Context as _, Result, bail};
use driftsim_cluster::api::{Patch, Write};
use driftsim_core::{
    object::{FieldPath, Object, ObjectKey},
    plan::{Delivery, EngineSpec, Unit},
    recording::{
        Actor, ChartInfo, DriftPromise, EngineState, Outcome, Phase, Simulated, StepKind, UnitState, UnitStatus,
        unit_name,
    },
    scenario::EngineKind,
};
use serde_json::json;

use super::{
    converge::Convergence,
    prerequisites,
    scoping::{Position, adopting_units},
    standings::Standings,
};
use crate::{
    Context, Description, Engine, Member, Pass, argocd, flux,
    helm::Build,
    repository::{
        Content, Controllers, Problem, Progress, Progresses, Retry, StepScope, bootstrap_key, is_engines, key_of,
    },
};

struct GitOps {
    controllers: Box<dyn Controllers>,
    context: Context,
    /// By step.
    scopes: BTreeMap<String, Arc<StepScope>>,
    /// Those of the last delivery and of the one before.
    current: Option<Arc<StepScope>>,
    previous: Option<Arc<StepScope>>,
    progresses: Progresses,
    /// The units that did not come up in the base.
    failing: BTreeSet<ObjectKey>,
    /// Those of them that others depend on.
    excused: BTreeSet<ObjectKey>,
    states: Vec<UnitState>,
    simulated: BTreeSet<Simulated>,
    /// The next delivery renders every unit anew, for the platform has moved.
    has_moved: bool,
}

/// What each step that delivers the repository runs, in their order.
fn scopes(context: &Context) -> Result<Vec<(String, Arc<StepScope>)>> {
    let mut steps = Vec::new();
    for delivery in context.plan.deliveries() {
        let Some(source) = delivery.source.as_repository() else { continue };
        let unit_graph =
            context.unit_loader.unit_graph(source, context.engine.kind, context.engine.argocd.as_deref())?;
        steps.push((delivery, source, unit_graph));
    }
    let ((.., first), (.., last)) = steps.first().zip(steps.last()).context("no step delivers a repository")?;
    let mut scopes: Vec<(String, Arc<StepScope>)> = Vec::new();
    for (delivery, source, unit_graph) in &steps {
        let previous = scopes.last().map(|(_, scope)| &**scope).filter(|_| delivery.kind != StepKind::Install);
        let position = Position { previous, first, last, is_alone: steps.len() == 1 };
        let scope = context.unit_loader.scope(unit_graph.clone(), source, &position)?;
        scopes.push((delivery.step.clone(), scope.into()));
    }
    Ok(scopes)
}

pub(crate) fn start(context: Context) -> Result<Box<dyn Engine>> {
    let unit_loader = &context.unit_loader;
    let scopes = scopes(&context);
    unit_loader.rest();
    let scopes = scopes?;
    let first = scopes[0].1.clone();
    let (gateway, builder) = unit_loader.tools()?;
    let controllers: Box<dyn Controllers> = match context.engine.kind {
        EngineKind::Flux => Box::new(flux::units::Relay::start(&context, builder, first)?),
        _ => Box::new(argocd::units::Relay::start(&context, gateway, first)?),
    };
    let (current, previous, progresses, failing, excused, states, simulated) = Default::default();
    Ok(Box::new(GitOps {
        controllers,
        context,
        scopes: scopes.into_iter().collect(),
        current,
        previous,
        progresses,
        failing,
        excused,
        states,
        simulated,
        has_moved: false,
    }))
}

impl GitOps {
    /// With `by_hand` the bootstrap is applied too.
    fn converge(&mut self, scope: &StepScope, held: BTreeSet<ObjectKey>, by_hand: bool) -> Result<()> {
        let cluster = &*self.context.cluster;
        let previous = self.previous.as_deref();
        let refusal = self.progresses.get(&bootstrap_key()).and_then(Progress::reason);
        let bootstrap =
            &|| if by_hand { prerequisites::apply_bootstrap(cluster, scope, previous) } else { Ok(refusal.clone()) };
        let hopeless = &if by_hand { BTreeSet::new() } else { self.unready() };
        let controllers = &mut *self.controllers;
        let excused = &self.excused;
        self.progresses = Convergence { cluster, controllers, scope, bootstrap, held, hopeless, excused }.run()?;
        Ok(())
    }

    fn unready(&self) -> BTreeSet<ObjectKey> {
        self.progresses.iter().filter(|(_, it)| **it != Progress::Ready).map(|(key, _)| key.clone()).collect()
    }

    fn pass(&mut self, scope: &StepScope, pass: Pass) -> Result<()> {
        self.controllers.repeat(pass, &self.unready())?;
        self.converge(scope, BTreeSet::new(), false)
    }

    /// A base has often grown in an order that an empty cluster cannot follow. Returns the units that this kept down.
    fn unblock(&mut self, scope: &StepScope) -> Result<Vec<UnitState>> {
        let before = self.progresses.clone();
        if self.unready().is_empty()
            || prerequisites::install_crds(&self.context.cluster, prerequisites::awaited_crds(scope))?.is_empty()
        {
            return Ok(Vec::new());
        }
        self.unready().iter().try_for_each(|key| self.controllers.retry(key))?;
        self.converge(scope, BTreeSet::new(), true)?;
        let helped = before.into_iter().filter(|(key, it)| {
            matches!(it, Progress::Failed(..)) && self.progresses.get(key) == Some(&Progress::Ready)
        });
        let state = |(unit, it): (ObjectKey, Progress)| {
            let reason = format!(
                "on an empty cluster it needs a CRD first, which driftsim installed by hand. {}",
                it.reason().unwrap_or_default()
            );
            UnitState { unit, status: UnitStatus::FailsInBase, changed: false, reason, oversights: Vec::new() }
        };
        Ok(helped.map(state).collect())
    }

    /// The base runs on the user's cluster, so a unit that fails in it here does not keep back those that depend on it.
    fn excuse(&mut self, scope: &StepScope) -> Result<()> {
        loop {
            let unready = self.unready();
            let awaited = |key: &ObjectKey| {
                let named = scope.unit_graph.units.get(key).into_iter().flat_map(|member| &member.depends_on);
                Vec::from_iter(named.filter(|it| unready.contains(it) && !self.excused.contains(it)).cloned())
            };
            let causes = Vec::from_iter(unready.iter().flat_map(awaited).filter(|key| awaited(key).is_empty()));
            if causes.is_empty() {
                return Ok(());
            }
            self.excused.extend(causes);
            self.converge(scope, BTreeSet::new(), false)?;
        }
    }

    fn note_states(&mut self, scope: &StepScope) {
        let mirror = self.context.cluster.mirror();
        let standings = Standings {
            scope,
            previous: self.previous.as_deref(),
            controllers: &*self.controllers,
            progresses: &self.progresses,
            failing: &self.failing,
            is_live: &|unit| mirror.of_kind(&unit.group, &unit.kind).iter().any(|live| key_of(live) == *unit),
        };
        self.states = standings.all();
    }

    fn outcome(&self) -> Outcome {
        let waits = |it: &&UnitState| matches!(self.progresses.get(&it.unit), Some(Progress::Waiting(_)));
        let (waiting, failed): (Vec<_>, Vec<_>) =
            self.states.iter().filter(|it| it.status == UnitStatus::Failed).partition(waits);
        let message = |states: &[&UnitState]| {
            Vec::from_iter(states.iter().map(|it| format!("{}: {}", unit_name(&it.unit), it.reason))).join("\n")
        };
        match (&failed[..], &waiting[..]) {
            ([], []) => Outcome::Succeeded,
            ([], waiting) => Outcome::Stalled { message: message(waiting) },
            (failed, _) => Outcome::Failed { message: message(failed) },
        }
    }

    fn builds_of(&self, scope: &StepScope, unit: &ObjectKey, content: &Content, installs: bool) -> Result<Vec<Build>> {
        let member = &scope.unit_graph.units[unit];
        let mut builds = content
            .charts
            .iter()
            .map(|chart| self.controllers.template(member, chart, installs).map(Build::Helm))
            .collect::<Result<Vec<_>>>()?;
        let namespace = member.namespace.clone().unwrap_or("default".into());
        builds.push(Build::Objects { objects: content.objects.clone(), namespace });
        Ok(builds)
    }
}

impl Engine for GitOps {
    fn describe(&self) -> Description {
        let mut description = self.controllers.describe();
        description.simulated.extend(self.simulated.iter().cloned());
        description
    }

    fn is_own(&self, key: &ObjectKey) -> bool {
        self.controllers.is_own(key)
    }

    fn builds(&self, _: &Delivery) -> Result<Vec<Build>> {
        bail!("a repository is built unit by unit")
    }

    fn sole_chart(&self, delivery: &Delivery) -> Option<ChartInfo> {
        let contents =
            || self.scopes[&delivery.step].running.iter().filter(|(key, _)| **key != bootstrap_key()).map(|(_, it)| it);
        let is_only_charts = contents().flat_map(|it| &it.objects).all(|it| is_engines(&it.object.key()));
        match Vec::from_iter(contents().flat_map(|it| &it.charts))[..] {
            [only] if is_only_charts && contents().count() == 1 => Some(only.info.clone()),
            _ => None,
        }
    }

    fn prepare(&mut self, delivery: &Delivery) -> Result<Vec<Member>> {
        let scope = self.scopes[&delivery.step].clone();
        self.previous = self.current.replace(scope.clone());
        self.controllers.prepare(&scope)?;
        self.simulated.extend(prerequisites::provide(&self.context.cluster, &scope, self.previous.as_deref())?);
        let resumed = scope.running.keys().filter(|key| scope.unit_graph.units[key].is_suspended);
        let detail =
            "it is suspended in the base, and was brought up all the same; your cluster may have an older state of it";
        self.simulated.extend(resumed.map(|key| Simulated::new(unit_name(key), detail)));
        let mut members = Vec::new();
        let has_moved = std::mem::take(&mut self.has_moved);
        let kept = self
            .previous
            .iter()
            .flat_map(|previous| previous.running.keys())
            .filter(|key| scope.problems.contains_key(key));
        for key in scope.running.keys().chain(kept) {
            let ran = self.previous.as_ref().is_some_and(|previous| previous.running.contains_key(key))
                && !self.failing.contains(key);
            let content = scope.running.get(key);
            let builds = content
                .filter(|_| !ran || has_moved || scope.changed.contains(key))
                .map(|it| self.builds_of(&scope, key, it, !ran))
                .transpose()?;
            members.push(Member {
                unit: key.clone(),
                builds,
                creates_namespace: content.and_then(|it| it.creates_namespace.clone()),
            });
        }
        Ok(members)
    }

    fn members(&self) -> Vec<UnitState> {
        self.states.clone()
    }

    fn deliver(&mut self, delivery: &Delivery) -> Result<Outcome> {
        let scope = self.scopes[&delivery.step].clone();
        self.controllers.begin(&scope)?;
        self.converge(
            &scope,
            self.previous.as_ref().map(|previous| adopting_units(previous, &scope)).unwrap_or_default(),
            true,
        )?;
        let mut helped = Vec::new();
        if delivery.released {
            helped = self.unblock(&scope)?;
            self.excuse(&scope)?;
            let broken = scope
                .problems
                .iter()
                .filter(|(_, it)| matches!(it, Problem::Broken(_) | Problem::Missing(_)))
                .map(|(key, _)| key.clone());
            self.failing = self.unready().into_iter().chain(broken).collect();
        } else if self.previous.is_some()
            && scope
                .running
                .keys()
                .any(|key| scope.unit_graph.units[key].needs.iter().any(|need| need.group.is_empty()))
        {
            // A unit may have read a ConfigMap or Secret before another changed it.
            self.pass(&scope, Pass { new_commit: false })?;
        }
        self.note_states(&scope);
        self.states.extend(helped);
        Ok(self.outcome())
    }

    fn interrupt(&mut self, _: &Delivery, _: &dyn Fn() -> bool) -> Result<Outcome> {
        bail!("a repository cannot be interrupted")
    }

    /// It deletes the units that were applied by hand, with what they delivered.
    fn uninstall(&mut self, _: &Unit) -> Result<Outcome> {
        let Some(last) = self.current.take() else { return Ok(Outcome::Succeeded) };
        let api = self.context.cluster.api(Actor::Harness);
        for unit in last.unit_graph.bootstrap.iter().filter(|it| last.running.contains_key(&key_of(it))) {
            let cascade = json!({"metadata": {"finalizers": ["resources-finalizer.argocd.argoproj.io"]}});
            if unit.kind() == "Application" && unit.finalizers().next().is_none() {
                let _ = api.patch(&unit.key(), Patch::Merge(&cascade), Write::by("driftsim"))?;
            }
            let _ = api.delete(&unit.key())?;
        }
        self.context.cluster.mirror().barrier()?;
        let empty =
            Arc::new(StepScope { running: BTreeMap::new(), problems: BTreeMap::new(), ..StepScope::clone(&last) });
        self.previous = Some(last);
        self.progresses = Progresses::new();
        self.failing = BTreeSet::new();
        self.controllers.begin(&empty)?;
        self.converge(&empty, BTreeSet::new(), false)?;
        self.note_states(&empty);
        self.previous = None;
        Ok(self.outcome())
    }

    fn move_to(&mut self, spec: &EngineSpec) -> Result<bool> {
        self.context.engine = spec.clone();
        self.has_moved = self.controllers.move_to(&self.context)?;
        Ok(self.has_moved)
    }

    fn passes(&self) -> Vec<Pass> {
        let commits: &[bool] =
            if self.context.engine.kind == EngineKind::ArgoCd { &[false, true, false] } else { &[false] };
        commits.iter().map(|new_commit| Pass { new_commit: *new_commit }).collect()
    }

    fn reconcile(&mut self, units: &[&Unit], pass: Pass) -> Result<Vec<EngineState>> {
        let (Some(unit), Some(scope)) = (units.first(), self.current.clone()) else { return Ok(Vec::new()) };
        if self.outcome() == Outcome::Succeeded {
            self.pass(&scope, pass)?;
        }
        let mut own = self.progresses.iter().filter(|(key, _)| !self.failing.contains(key));
        let differing = self.controllers.differing();
        let (phase, summary) = match own
            .clone()
            .find(|(_, it)| matches!(it, Progress::Failed(_, Retry::Endless)))
            .or(own.find(|(_, it)| it.reason().is_some()))
        {
            Some((key, it)) => {
                let phase =
                    if matches!(it, Progress::Failed(_, Retry::Endless)) { Phase::Retrying } else { Phase::Failed };
                (phase, format!("{}: {}", unit_name(key), it.reason().unwrap_or_default()))
            }
            None if differing.is_empty() => (Phase::Settled, "every unit is ready".into()),
            None => (Phase::Differs, "OutOfSync".into()),
        };
        Ok(vec![EngineState { unit: unit.name.clone(), phase, summary, differing }])
    }

    fn drift_promise(&self, _: &Unit, _: &Object, _: &[FieldPath]) -> (DriftPromise, String) {
        (DriftPromise::Nothing, "drift is not followed in a repository".into())
    }
}
