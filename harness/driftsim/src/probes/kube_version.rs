//! Whether a new chart's `kubeVersion` shuts out managed clusters.

use driftsim_core::recording::probe::KubeVersion;
use driftsim_host::sources::Chart;

/// The new chart's constraint, if it refuses a version with a vendor's suffix and the old chart's did not.
pub(super) fn probe(old: &Chart, new: &Chart) -> Option<KubeVersion> {
    let constraint = new.kube_version.clone().filter(|constraint| refuses_suffix(constraint))?;
    let is_news = !old.kube_version.as_deref().is_some_and(refuses_suffix);
    is_news.then(|| KubeVersion { chart: new.info.name.clone(), constraint })
}

/// Whether a constraint refuses every version such as `v1.34.3-eks-1a2b3c4`. Helm takes the suffix for a pre-release,
/// which only a constraint that names one admits. In a range such as `1.27 - 1.34`, a space comes before the dash.
fn refuses_suffix(constraint: &str) -> bool {
    !constraint.split_whitespace().any(|word| word.len() > 1 && word.contains('-'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_constraint_with_a_pre_release_admits_a_suffix() {
        for constraint in [">=1.27.0", "^1.27", ">= 1.27.0 < 1.36.0", "1.27 - 1.34"] {
            assert!(refuses_suffix(constraint), "{constraint}");
        }
        for constraint in [">=1.27.0-0", ">= 1.27.x-0 < 1.36.0-0", "^1.25.0-r0"] {
            assert!(!refuses_suffix(constraint), "{constraint}");
        }
    }
}
