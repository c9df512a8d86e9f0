//! Steps that hand the engine a whole repository. Its units' objects go into one manifest, each marked with its unit.

use std::collections::BTreeMap;

use anyhow::Result;
use driftsim_cluster::ExpectedObjects;
use driftsim_core::{
    object::ObjectKey,
    plan::Delivery,
    recording::{
        Declared, Event, Manifest, Origin, Outcome, Role, StepKind, UnitStatus,
        probe::{Fresh, Probe},
        unit_name,
    },
    scenario::EngineKind,
};
use driftsim_engines::{
    Context, PreparedUnit,
    helm::{Build, Renderer},
};
use serde_json::json;

use super::{intent::values_of, passes::PLAIN, session::Session, units::Installed};
use crate::probes::{Probing, trace_units};

/// What each unit of the repository was last given.
struct Member {
    unit: ObjectKey,
    builds: Option<Vec<Build>>,
    creates_namespace: Option<String>,
}

pub(super) type Members = BTreeMap<ObjectKey, (Vec<Build>, Vec<Declared>)>;

impl Session<'_> {
    pub fn deliver_repository(&mut self, delivery: &Delivery, unchanged: bool) -> Result<Outcome> {
        let unit = &delivery.unit;
        let member = |unit: PreparedUnit| {
            Some(Member { unit: unit.key?, builds: unit.builds, creates_namespace: unit.creates_namespace })
        };
        let members: Vec<Member> = self.engine.prepare(delivery)?.into_iter().filter_map(member).collect();
        for template in members.iter().flat_map(|member| Build::templates(member.builds.as_deref().unwrap_or_default()))
        {
            self.calls_now |= template.calls_now()?;
            self.values.push(template.values.tree().clone());
        }
        self.trace_secrets(delivery, &members)?;
        self.announce_members(delivery, &members)?;
        self.advance_clock()?;
        let driftsim_engines::Delivered { outcome, units: states } = self.engine.deliver(delivery, None)?;
        self.settle()?;
        states.iter().for_each(|state| self.recorder.record(Event::Member(state.clone())));
        match outcome {
            Outcome::Succeeded if unchanged => self.rounds(unit, &[PLAIN], true)?,
            Outcome::Succeeded => self.rounds(unit, &self.engine.describe().passes, true)?,
            _ => drop(self.round(unit, 1, PLAIN)?),
        }
        let (rendered, probes) = self.judge_members(delivery, members, &states, &outcome)?;
        self.recorder.record(Event::Manifest(rendered.clone()));
        probes.into_iter().for_each(|probe| self.recorder.record(Event::Probe(probe)));
        let succeeded = outcome == Outcome::Succeeded;
        let (builds, watched, asks_the_cluster) = Default::default();
        let installed = Installed {
            delivery: delivery.clone(),
            succeeded,
            builds,
            rendered: Some(rendered),
            watched,
            asks_the_cluster,
            has_moved: false,
        };
        self.units.installed.insert(unit.name.clone(), installed);
        Ok(outcome)
    }

    fn trace_secrets(&mut self, delivery: &Delivery, members: &[Member]) -> Result<()> {
        let Context { engine, .. } = &self.context;
        let unit_loader = &self.unit_loader;
        let Some(source) = delivery.source.as_repository().filter(|_| engine.kind == EngineKind::Flux) else {
            return Ok(());
        };
        let unit_graph = unit_loader.unit_graph(source, engine.kind, engine.argocd.as_deref())?;
        let delivered = members.iter().filter(|member| member.builds.is_some()).map(|member| &member.unit);
        trace_units(&mut self.prober.traces, unit_loader, &unit_graph, delivered.collect())
    }

    /// What a unit declares, without the engine's own objects. A chart that does not render adds nothing.
    fn declared_by(
        &self,
        member: &Member,
        build: impl Fn(&Build) -> Result<Result<Vec<Declared>, String>>,
    ) -> Result<Vec<Declared>> {
        let Some(builds) = &member.builds else {
            return Ok(self.members.get(&member.unit).map(|(_, objects)| objects.clone()).unwrap_or_default());
        };
        let objects = builds.iter().map(|it| Ok(build(it)?.unwrap_or_default())).collect::<Result<Vec<_>>>()?.concat();
        let own = objects.into_iter().filter(|declared| !self.engine.is_own(&declared.object.key()));
        Ok(own.map(|declared| Declared { member: Some(unit_name(&member.unit)), ..declared }).collect())
    }

    fn announce_members(&self, delivery: &Delivery, members: &[Member]) -> Result<()> {
        let cluster = &self.context.cluster;
        let is_change = delivery.kind != StepKind::Install;
        let renderer = Renderer::new(cluster, self.engine.describe().facts)?;
        let mut objects = Vec::new();
        let mut values = Vec::new();
        for member in members {
            objects.extend(self.declared_by(member, |build| renderer.build_once(build))?);
            let namespace = |name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}).into();
            objects
                .extend(member.creates_namespace.iter().map(|name| Declared::new(namespace(name), "", Role::Resource)));
            let known = self.members.get(&member.unit).map(|(builds, _)| builds);
            // Outside a chart, every name is the user's choice.
            for build in member.builds.as_ref().or(known).into_iter().flatten().filter(|_| is_change) {
                match build {
                    Build::Helm(template) => values.extend(values_of(template)?),
                    Build::Objects { objects, .. } => values.extend(
                        objects
                            .iter()
                            .filter(|it| !self.engine.is_own(&it.object.key()))
                            .map(|it| it.object.to_value()),
                    ),
                    Build::Folder(_) => {}
                }
            }
        }
        let unit = delivery.unit.name.clone();
        cluster.expect(ExpectedObjects {
            unit,
            objects: Some(objects),
            values: Some(values),
            is_change,
            ..ExpectedObjects::default()
        })
    }

    /// Renders and probes each unit. One that fails in the base too declares nothing that a check could miss.
    fn judge_members(
        &mut self,
        delivery: &Delivery,
        members: Vec<Member>,
        states: &[driftsim_core::recording::UnitState],
        outcome: &Outcome,
    ) -> Result<(Manifest, Vec<Probe>)> {
        let cluster = self.context.cluster.clone();
        let renderer = &Renderer::new(&cluster, self.engine.describe().facts)?;
        let manifest = |objects| Manifest { unit: delivery.unit.name.clone(), origin: Origin::Rendered, objects };
        let fails = |member: &Member| {
            states.iter().find(|it| it.unit == member.unit).is_some_and(|it| it.status == UnitStatus::FailsInBase)
        };
        let mut now = Members::new();
        let mut fresh = Fresh::default();
        let mut probes = Vec::new();
        for member in members {
            let own = manifest(self.declared_by(&member, |build| renderer.build(build))?);
            let is_left_out = fails(&member);
            let previous = self.members.get(&member.unit).map(|(builds, _)| builds.clone()).unwrap_or_default();
            let probing = Probing {
                cluster: &cluster,
                renderer,
                is_own: &|key| self.engine.is_own(key),
                kind: if is_left_out { StepKind::Install } else { delivery.kind },
                outcome,
                delivered: &Build::templates(member.builds.as_deref().unwrap_or_default()),
                previous: &Build::templates(&previous),
                rendered: Some(&own),
                stored: None,
            };
            for probe in self.prober.probe_source(&probing)? {
                let Probe::Fresh(own) = probe else {
                    probes.push(probe);
                    continue;
                };
                fresh.admitted.extend(own.admitted);
                fresh.on_install.extend(own.on_install);
                fresh.upgrade_only.extend(own.upgrade_only);
            }
            now.extend((!is_left_out).then(|| (member.unit, (member.builds.unwrap_or(previous), own.objects))));
        }
        probes.extend((delivery.kind != StepKind::Install).then_some(Probe::Fresh(fresh)));
        probes.extend(self.prober.probe_cluster(&cluster, &|key| self.engine.is_own(key))?);
        let whole = manifest(now.values().flat_map(|(_, objects)| objects.clone()).collect());
        self.members = now;
        Ok((whole, probes))
    }
}
