//! Learns what Kustomizations and HelmReleases hold, without a cluster.

use std::sync::Arc;

use anyhow::Result;
use driftsim_core::object::Object;
use driftsim_host::{programs::Programs, sources::Tree};

use super::{artifacts::Artifacts, charts, house_rules, kustomization};
use crate::{
    flux::{
        builder::Builder,
        objects::{HELM_GROUP, dependencies, source_key},
    },
    repository::{Content, Declarations, Gateway, Member, Origin, Problem},
};

pub struct Loader {
    builder: Arc<Builder>,
    artifacts: Artifacts,
}

impl Loader {
    pub fn new(builder: Arc<Builder>) -> Self {
        Self { builder, artifacts: Artifacts::default() }
    }

    pub fn describe(&mut self, unit: &Object, origin: &Origin, declared: &Declarations) -> Member {
        let mut member = Member::new(unit);
        let spec = &unit["spec"];
        member.depends_on = dependencies(unit);
        let cluster = ["secretRef", "configMapRef"].iter().find_map(|field| spec["kubeConfig"][field]["name"].as_str());
        member.destination = cluster.unwrap_or_default().into();
        if unit.group() == HELM_GROUP {
            charts::describe(&mut member, origin, declared, &mut |source, path| {
                self.artifacts.for_chart(source, path, origin, declared, &self.builder)
            });
        } else {
            kustomization::describe(&mut member, self.artifact(unit, origin, declared), origin, declared);
        }
        house_rules::apply(&mut member, declared);
        member.is_suspended = spec["suspend"] == true;
        member
    }

    pub fn load(
        &mut self,
        member: &Member,
        origin: &Origin,
        declared: &Declarations,
        programs: &Programs,
        gateway: &Gateway,
    ) -> Result<Content> {
        if member.key.group == HELM_GROUP {
            return charts::load(member, origin, declared, programs, &mut |source, path| {
                self.artifacts.for_chart(source, path, origin, declared, &self.builder)
            });
        }
        gateway.take_problem();
        let content = match self.artifact(&member.object, origin, declared) {
            Ok(artifact) => kustomization::load(member, artifact, origin, declared, &self.builder)?,
            Err(problem) => problem.into(),
        };
        Ok(gateway.take_problem().filter(|_| content.problem.is_some()).map_or(content, Into::into))
    }

    fn artifact(&mut self, unit: &Object, origin: &Origin, declared: &Declarations) -> Result<Arc<Tree>, Problem> {
        self.artifacts.of(&source_key(&unit["spec"]["sourceRef"], unit.namespace()), origin, declared, &self.builder)
    }
}
