//! A claim that is a hook and waits for its first consumer, which in turn waits for the hook.

use crate::{
    checks::{
        CheckId, Finding, Severity, Topic,
        shared::{advice, awaited_hook_claims, failure_of, hook_annotation, hook_claims},
    },
    history::Step,
    object::ObjectKey,
    recording::Declared,
};

/// An error for each claim that held up the step, and a warning for each whose class only the user's cluster knows.
pub(super) fn findings(step: &Step) -> Vec<Finding> {
    let class_is_unknown = |(claim, _): &(&Declared, &ObjectKey)| {
        let claim = claim.object.as_claim();
        let class = claim.class_name().map(|name| ObjectKey::new("storage.k8s.io", "StorageClass", None, name));
        let is_known = class.is_some_and(|class| class.name.is_empty() || step.after.contains_key(&class));
        step.succeeded() && !is_known && claim.volume_name().is_empty()
    };
    let awaited = awaited_hook_claims(step).map(|(claim, user)| finding(step, claim, user, Severity::Error));
    let doubtful =
        hook_claims(step).filter(class_is_unknown).map(|(claim, user)| finding(step, claim, user, Severity::Warning));
    awaited.chain(doubtful).collect()
}

fn finding(step: &Step, claim: &Declared, user: &ObjectKey, severity: Severity) -> Finding {
    let key = claim.object.key();
    let engine = step.engine_name();
    let (headline, evidence) = match severity {
        Severity::Error => (
            "A claim and the pods that need it wait for each other",
            format!("{key} is bound only once a pod uses it, so step {} cannot finish.", step.name),
        ),
        _ => (
            "A claim and the pods that need it may wait for each other",
            format!(
                "The trial bound {key} at once. If your storage class waits for a first consumer, as most do, step {} \
                 cannot finish.",
                step.name
            ),
        ),
    };
    let hook = hook_annotation(&claim.object).unwrap_or_default();
    let finding = Finding::new(CheckId::StuckRollout, severity, step, &key, headline)
        .evidence(evidence)
        .cause(format!("It is a hook ({hook}), and {engine} applies {user} only once that hook is bound."))
        .for_author(
            "Remove the hook annotation, and keep the claim with `helm.sh/resource-policy: keep`. Where it exists \
             already, have the release adopt it. Do not delete it.",
        )
        .for_deployer(advice::patch_source(step, "use a claim that exists already"))
        .template(Some(&claim.template));
    if severity == Severity::Error { finding.because(&failure_of(step), Topic::Refused) } else { finding }
}
