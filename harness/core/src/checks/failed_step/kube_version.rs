//! A `kubeVersion` that the trial's cluster meets, and that managed clusters fail.

use crate::{
    checks::{CheckId, Finding, Severity, shared::release_key},
    history::{History, Step},
    recording::probe::Probe,
};

/// A warning for each chart whose new constraint refuses a vendor's suffix. Only an engine with Helm's own upgrade
/// compares that; Argo CD cuts the suffix off.
pub(super) fn findings(history: &History, step: &Step) -> Vec<Finding> {
    let finding = |probe: &&Probe| {
        let Probe::KubeVersion(version) = probe else { return None };
        let headline = "The upgrade is refused on managed clusters, such as EKS and GKE";
        let constraint = version.constraint.replace('`', "'");
        let finding = Finding::new(CheckId::FailedStep, Severity::Warning, step, &release_key(history, step), headline)
            .evidence(format!(
                "Step {} brings `kubeVersion: {constraint}` to {}. It refuses every cluster whose version has a suffix, \
                 such as v1.34.3-eks-1a2b3c4, which the previous chart accepted.",
                step.name, version.chart
            ))
            .cause("Helm takes a vendor's suffix for a pre-release, which a constraint admits only if it names one.")
            .for_author("Add `-0` to each version in the constraint, as in `>=1.27.0-0`.")
            .for_deployer("Look at the server's version with `kubectl version`. If it has a dash, stay on the old chart or deploy a copy with `-0` added.");
        Some(finding.template(Some(&format!("{}/Chart.yaml", version.chart))))
    };
    step.probes.iter().filter(|_| step.succeeded() && step.facts().stores_manifest).filter_map(finding).collect()
}
