//! A step with an object whose kind or version the cluster does not serve.

use super::{StepRefusal, diagnosis::Diagnosis, prerequisites::meant};
use crate::{
    checks::{
        Cause, Topic,
        shared::{advice, crd_of, last_declared, list, source_kind},
    },
    history::{History, Step},
    object::FieldPath,
    recording::Role,
};

const SHIP_FIRST: &str = "Ship the CRD one version ahead of its objects. Helm does not install a new file in \
    `crds/` on an \
    upgrade, and cannot create a templated CRD and its objects in one step.";
const INSTALL_FIRST: &str = "Install the CRD first, with `kubectl apply --server-side`.";
/// The groups that have gained a beta API since those are off by default.
const NEW_BETAS: [&str; 3] = ["admissionregistration.k8s.io/", "resource.k8s.io/", "storagemigration.k8s.io/"];

pub(super) fn diagnosis(history: &History, step: &Step, refusal: &StepRefusal) -> Diagnosis {
    let Some(key) = &refusal.object else {
        return Diagnosis::new("removed API or missing CRD", "fails because the cluster does not know a kind", "")
            .remedies(SHIP_FIRST, INSTALL_FIRST);
    };
    let stored = refusal.text.contains("current release manifest") || !step.kind.delivers();
    let old = last_declared(history, step, key).map(|(_, declared)| declared);
    let declared = if stored { old } else { step.attempted().get(key).copied().or(old) };
    let version = declared.map_or("its API version", |declared| declared.object.api_version());
    let crd = crd_of(key, &step.after);
    let shipped = step.attempted().iter().find(|(own, declared)| own.is_crd() && declared.object.as_crd().defines(key));
    let causes = crd.map(|crd| crd.key()).or(shipped.map(|(own, _)| own.clone())).map(|crd| Cause(crd, Topic::Schema));
    let in_crd_folder = shipped.is_some_and(|(_, declared)| declared.role == Role::CrdFolder);
    let told = if let Some(meant) = meant(step, key).filter(|_| crd.is_none() && shipped.is_none()) {
        let cause = format!("{key} is written as {version}, which the cluster does not serve. Did you mean {meant}?");
        Diagnosis::new("unknown kind", "fails because a group or a kind is misspelt", cause).remedies(
            "Correct the `apiVersion` or the `kind`.",
            advice::patch(step, "correct the `apiVersion` or the `kind`"),
        )
    } else if crd.is_none() && !key.is_built_in() {
        let source = shipped.map(|(_, declared)| {
            format!(
                " The {} ships it in `{}`, but it was not installed in time.",
                source_kind(history, step),
                declared.template
            )
        });
        let cause =
            format!("{key} needs a CRD for {version} that the cluster does not have.{}", source.unwrap_or_default());
        Diagnosis::new("missing CRD", "fails because a CRD is not installed", cause)
            .remedies(SHIP_FIRST, if in_crd_folder { advice::apply_crds(step) } else { INSTALL_FIRST })
    } else if stored && step.kind.is_engine_step() {
        let cause = format!(
            "The release that Helm has stored holds {key} as {version}, which the cluster no longer serves, \
             so Helm cannot \
             read its own record."
        );
        Diagnosis::new("removed API", "fails because the installed release uses a removed API", cause).remedies(
            "Publish a chart that uses the new version before the old one is removed.",
            "Upgrade to a chart that uses the new version before the old one is removed. If it is gone \
             already, rewrite the \
             stored release with the `mapkubeapis` plugin.",
        )
    } else {
        let served = list(crd.into_iter().flat_map(|crd| crd.as_crd().served_versions()));
        let instead = if served.is_empty() { served } else { format!(" Its live CRD serves {served}.") };
        let for_deployer = match crd {
            _ if in_crd_folder => advice::apply_crds(step).into(),
            Some(_) => "First update the CRD in place, to a definition that serves this version.".into(),
            None if may_be_switched_off(version) => format!(
                "Use an API version that the cluster serves. If yours has this one switched on, say so in driftsim.yaml: \
                 `apiServer: {{apis: [{version}], featureGates: {{GATE: true}}}}`."
            ),
            None => advice::patch(step, "use an API version that the cluster serves"),
        };
        let cause = format!("{key} is written as {version}, which the cluster does not serve.{instead}");
        Diagnosis::new("removed API", "fails because the cluster does not serve an API version", cause).remedies(
            "Use an API version that the cluster serves, or have the CRD updated before this step.",
            for_deployer,
        )
    };
    Diagnosis { fields: vec![FieldPath::of(&["apiVersion"])], causes: causes.into_iter().collect(), ..told }
}

/// Whether a built-in API version is one that a cluster serves only if it is told to. The other betas have been removed.
fn may_be_switched_off(version: &str) -> bool {
    version.contains("alpha") || NEW_BETAS.iter().any(|group| version.starts_with(group) && version.contains("beta"))
}
