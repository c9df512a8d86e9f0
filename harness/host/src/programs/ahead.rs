//! Fills the cache for a machine without a network.

use anyhow::Result;

use super::{Program, Programs, catalog::Distribution};

impl Programs {
    /// Installs each packaged program in its default version, and in the versions that `more` gives for it. Flux's
    /// controllers come only `with_images`. Returns each program's name and version.
    pub fn download(&self, more: &dyn Fn(Program) -> Vec<String>, with_images: bool) -> Result<Vec<String>> {
        let is_wanted = |program: &Program| match program.origin() {
            Distribution::Conda { .. } => !self.pins(*program).is_empty(),
            Distribution::Image { .. } => with_images,
            Distribution::User => false,
        };
        let mut all = Vec::new();
        for program in Program::ALL.into_iter().filter(is_wanted) {
            // Terraform and helm-operator have Helm 3 built in.
            let helm_3 = (program == Program::Helm).then(|| "3".into());
            for version in [None].into_iter().chain(more(program).into_iter().chain(helm_3).map(Some)) {
                let installed = self.get(program, version.as_deref())?;
                for tool in [Program::Helm, Program::Kustomize].into_iter().filter(|_| program == Program::ArgoCd) {
                    all.push(format!("{} {}", tool.name(), self.shipped_with(&installed, tool)?.0.version));
                }
                all.push(format!("{} {}", program.name(), installed.version));
            }
        }
        all.sort();
        all.dedup();
        Ok(all)
    }

    /// The versions of a program that driftsim can install, oldest first.
    pub fn pinned_versions(&self, program: Program) -> Vec<String> {
        self.pins(program).iter().map(|pin| pin.version().into()).collect()
    }
}
