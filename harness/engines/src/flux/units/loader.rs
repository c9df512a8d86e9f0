//! Learns what Kustomizations and HelmReleases hold, without a cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;
use driftsim_core::object::{Object, ObjectKey};
use driftsim_host::{
    programs::Programs,
    sources::{Inputs, Tree},
};
use serde_json::Value;

use super::{
    artifacts::Artifacts,
    charts, house_rules,
    kustomization::{self, PreparedBuild},
    secrets::STAND_IN,
};
use crate::{
    flux::{
        builder::{Keeping, KustomizationBuilder},
        objects::{HELM_GROUP, dependencies, source_key},
        values,
    },
    repository::{Content, Declarations, EXPANDED_FILES, Problem, RepositoryOrigin, SourceGateway, UnitDefinition},
};

/// Describes and builds Flux's units, and keeps their artifacts.
pub struct FluxLoader {
    builder: Arc<KustomizationBuilder>,
    artifacts: Artifacts,
    /// The Kustomizations whose builds may hold more than the repository does.
    private: BTreeSet<ObjectKey>,
}

impl FluxLoader {
    pub fn new(builder: Arc<KustomizationBuilder>) -> Self {
        Self { builder, artifacts: Artifacts::default(), private: BTreeSet::new() }
    }

    /// What can be told of a Kustomization or HelmRelease without building it.
    pub fn describe(&mut self, unit: &Object, origin: &RepositoryOrigin, declared: &Declarations) -> UnitDefinition {
        let mut definition = UnitDefinition::new(unit);
        let spec = &unit["spec"];
        definition.depends_on = dependencies(unit);
        let cluster = ["secretRef", "configMapRef"].iter().find_map(|field| spec["kubeConfig"][field]["name"].as_str());
        definition.destination = cluster.unwrap_or_default().into();
        if unit.group() == HELM_GROUP {
            charts::describe(&mut definition, origin, declared, &mut |source, path| {
                self.artifacts.for_chart(source, path, origin, declared, &self.builder)
            });
        } else {
            kustomization::describe(
                &mut definition,
                self.artifact(unit, origin, declared),
                origin,
                declared,
                &self.builder,
            );
        }
        house_rules::apply(&mut definition, declared);
        definition.is_suspended = spec["suspend"] == true;
        definition
    }

    /// Builds a unit. If that fails after the gateway could not fetch something, the gateway's problem is the unit's.
    pub fn load(
        &mut self,
        unit: &UnitDefinition,
        origin: &RepositoryOrigin,
        declared: &Declarations,
        programs: &Programs,
        gateway: &SourceGateway,
    ) -> Result<Content> {
        if unit.key.group == HELM_GROUP {
            return charts::load(unit, origin, declared, programs, &mut |source, path| {
                self.artifacts.for_chart(source, path, origin, declared, &self.builder)
            });
        }
        gateway.take_problem();
        let content = match self.artifact(&unit.object, origin, declared) {
            Ok(artifact) => kustomization::load(
                unit,
                kustomization::prepare(unit, artifact, origin, declared)?,
                self.keeping(unit, origin, declared),
                declared,
                &self.builder,
            )?,
            Err(problem) => problem.into(),
        };
        Ok(gateway.take_problem().filter(|_| content.problem.is_some()).map_or(content, Into::into))
    }

    /// Builds Kustomizations together, so that [`Self::load`] finds them built. Those that fetch something are left to
    /// that, which must learn what the gateway could not get.
    pub fn build_ahead(
        &mut self,
        units: &[UnitDefinition],
        origin: &RepositoryOrigin,
        declared: &Declarations,
    ) -> Result<()> {
        let mut specs: BTreeMap<(String, Keeping), Vec<Value>> = BTreeMap::new();
        for unit in units.iter().filter(|unit| unit.problem.is_none() && unit.inputs.iter().all(Inputs::is_complete)) {
            let Ok(artifact) = self.artifact(&unit.object, origin, declared) else { continue };
            let PreparedBuild { plan, spec, unsubstituted, .. } =
                kustomization::prepare(unit, artifact, origin, declared)?;
            specs
                .entry((plan.artifact.commit.clone(), self.keeping(unit, origin, declared)))
                .or_default()
                .extend(unsubstituted.into_iter().chain([spec]));
        }
        for ((commit, keeping), specs) in specs {
            self.builder.build_all(&commit, &Vec::from_iter(&specs), keeping)?;
        }
        Ok(())
    }

    /// A CI system may share its cache with whoever can read the repository, so a build is kept only if it holds no more than that.
    fn keeping(&mut self, unit: &UnitDefinition, origin: &RepositoryOrigin, declared: &Declarations) -> Keeping {
        let is_readable_secret = |object: &Object| {
            object.kind() == "Secret" && values::entries(object).values().any(|held| held != STAND_IN)
        };
        let mut settings = unit.needs.iter().chain([&unit.key]).filter_map(|key| declared.get(key));
        if origin.is_all_in_files
            && unit.inputs.iter().all(|inputs| inputs.is_complete() && inputs.is_part_of(&origin.tree))
            && !settings.any(|(object, declarer)| is_readable_secret(object) || self.private.contains(declarer))
        {
            return Keeping::BetweenRuns;
        }
        self.private.insert(unit.key.clone());
        Keeping::ForThisRun
    }

    /// The artifact of a Kustomization's source.
    fn artifact(
        &mut self,
        unit: &Object,
        origin: &RepositoryOrigin,
        declared: &Declarations,
    ) -> Result<Arc<Tree>, Problem> {
        if let Some(expanded) = unit.annotation(EXPANDED_FILES).and_then(|commit| self.builder.artifact(commit)) {
            return Ok(expanded);
        }
        self.artifacts.of(&source_key(&unit["spec"]["sourceRef"], unit.namespace()), origin, declared, &self.builder)
    }
}
