//! The Helm and the Kustomize that each Argo CD has in its image.

use anyhow::Result;

use super::{Installed, Program, Programs};

/// Argo CD's minor version with those of its Helm and its Kustomize, oldest first. The source is hack/tool-versions.sh
/// at Argo CD's release tags, where no patch release of these changed a tool's minor version.
const SHIPPED: [((u64, u64), &str, &str); 11] = [
    ((2, 10), "3.14", "5.2"),
    ((2, 11), "3.14", "5.2"),
    ((2, 12), "3.15", "5.4"),
    ((2, 13), "3.15", "5.4"),
    ((2, 14), "3.16", "5.4"),
    ((3, 0), "3.17", "5.6"),
    ((3, 1), "3.18", "5.7"),
    ((3, 2), "3.18", "5.7"),
    ((3, 3), "3.19", "5.8"),
    ((3, 4), "3.19", "5.8"),
    ((3, 5), "4.2", "5.8"),
];

impl Programs {
    /// Helm or Kustomize in the minor version that `argocd` ships. For an Argo CD that we do not know, it is the user's
    /// own, or else that of the nearest Argo CD, and comes with a remark for the report.
    pub fn shipped_with(&self, argocd: &Installed, tool: Program) -> Result<(Installed, Option<String>)> {
        let (version, known) = shipped(&argocd.version, tool);
        if known {
            return Ok((self.get(tool, Some(version))?, None));
        }
        let installed = self.own(tool).map_or_else(|| self.get(tool, Some(version)), Ok)?;
        let name = tool.name();
        let setting = tool.setting();
        let remark = format!(
            "driftsim does not know which {name} this Argo CD (version {}) ships, and rendered with {name} {}. \
             {setting} chooses another.",
            argocd.version, installed.version
        );
        Ok((installed, Some(remark)))
    }
}

/// The tool's version, and whether that is known rather than the nearest guess.
fn shipped(argocd: &str, tool: Program) -> (&'static str, bool) {
    let minor = semver::Version::parse(argocd).map_or((u64::MAX, 0), |version| (version.major, version.minor));
    let (nearest, helm, kustomize) = SHIPPED.into_iter().rfind(|row| row.0 <= minor).unwrap_or(SHIPPED[0]);
    (if tool == Program::Kustomize { kustomize } else { helm }, nearest == minor)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::programs::pins;

    #[test]
    fn an_argo_cd_gets_its_own_helm_or_an_admitted_guess() {
        let helm = ["2.12.3", "2.14.21", "3.1.9", "3.4.3", "3.5.0", "2.9.0", "3.10.0", "unknown"]
            .map(|argocd| shipped(argocd, Program::Helm));
        assert_eq!(helm[..5], ["3.15", "3.16", "3.18", "3.19", "4.2"].map(|version| (version, true)));
        assert_eq!(helm[5..], ["3.14", "4.2", "4.2"].map(|version| (version, false)));
    }

    #[test]
    fn the_tools_of_every_pinned_argo_cd_are_pinned() {
        for argocd in pins::of("argocd-cli", "linux-64") {
            for (tool, package) in [(Program::Helm, "kubernetes-helm"), (Program::Kustomize, "kustomize")] {
                let (version, known) = shipped(&argocd.version, tool);
                let pinned = pins::of(package, "linux-64").iter().any(|pin| pins::fits(&pin.version, Some(version)));
                assert!(known && pinned, "{package} {version} for Argo CD {}", argocd.version);
            }
        }
    }
}
