//! What registries have said that does not stop the trial's pods, but may stop the user's.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::{
    checks::{
        CheckId, Finding, Judgement, Severity,
        shared::{ReplacedImage, image_answer, image_lookups, list, replaced_images},
    },
    history::{History, Step},
    object::{items, views::PodView},
    recording::{StepKind, probe::ImageAnswer},
};

/// The labels with which a pod chooses a platform, in the order of `linux/arm64`.
const PLATFORM_LABELS: [&str; 2] = ["kubernetes.io/os", "kubernetes.io/arch"];

pub(super) fn check(history: &History, step: &Step, judgement: &mut Judgement) {
    let mut unknown: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for lookup in image_lookups(step) {
        let finding = match &lookup.answer {
            ImageAnswer::Unknown { reason } => {
                unknown.entry(reason).or_default().push(&lookup.image);
                None
            }
            ImageAnswer::NotPushed => not_pushed(step, &lookup.image),
            ImageAnswer::Missing if step.kind == StepKind::Rollback => vanished(step, &lookup.image),
            ImageAnswer::Found(_) | ImageAnswer::Missing => None,
        };
        // Each image is told once, whatever else has been said of its workload.
        let finding = finding.filter(|own| judgement.findings.iter().all(|told| told.cause != own.cause));
        judgement.findings.extend(finding);
    }
    let line = |(reason, images)| {
        format!("whether these images exist and fit their pods ({reason}): {}", list::<&str>(images))
    };
    judgement.not_checked.extend(unknown.into_iter().map(line));
    for image in replaced_images(history, step) {
        judgement.report_each_once(lost_platforms(step, &image));
    }
}

/// The warning for a gated chart's own image.
fn not_pushed(step: &Step, image: &str) -> Option<Finding> {
    let finding = absent(step, image, "The chart's own image is not pushed yet")?;
    Some(
        finding
            .for_author("Push the image before you publish the chart.")
            .for_deployer("Wait until the image is pushed."),
    )
}

/// The warning for an image of the version that a rollback returns to.
fn vanished(step: &Step, image: &str) -> Option<Finding> {
    let finding = absent(step, image, "A rollback needs an image that no longer exists")?;
    Some(
        finding
            .for_author("Push the image again, or say in the upgrade notes that there is no way back.")
            .for_deployer("Copy the image from a node that has it to a mirror of yours, before you upgrade."),
    )
}

/// A warning of an image that its registry lacks and the trial's pods got all the same, on the first workload that has it.
fn absent(step: &Step, image: &str, headline: &str) -> Option<Finding> {
    let (key, declared) = step.attempted().iter().find(|(_, declared)| {
        declared.object.pod().is_some_and(|pod| pod.all_containers().any(|container| container.image() == Some(image)))
    })?;
    let finding = Finding::new(CheckId::StuckRollout, Severity::Warning, step, key, headline)
        .evidence(format!("{key} has the image `{image}`. The trial went on as if it existed."))
        .cause(format!("Its registry does not have `{image}`."));
    Some(finding.template(Some(&declared.template)))
}

/// The warning for platforms that the old image had, and that the pod does not rule out.
fn lost_platforms(step: &Step, image: &ReplacedImage) -> Option<Finding> {
    let platforms = |name: &str| -> Option<&BTreeSet<String>> {
        let ImageAnswer::Found(found) = image_answer(step, name)? else { return None };
        found.platforms.as_ref()
    };
    let pod = image.declared.object.pod()?;
    let may_run_on = |platform: &&String| may_run_on(pod, platform);
    let lost = Vec::from_iter(platforms(&image.old)?.difference(platforms(&image.new)?).filter(may_run_on));
    let names = Some(list(&lost)).filter(|_| !lost.is_empty())?;
    let headline = "Pods cannot start on some nodes, because an image loses a platform";
    let finding = Finding::new(CheckId::StuckRollout, Severity::Warning, step, &image.key, headline)
        .evidence(format!("Step {} changes the image of {} from {} to {}.", step.name, image.key, image.old, image.new))
        .cause(format!("`{}` is not built for {names}, as the old image was.", image.new))
        .for_author("Build the image for the platforms that it had, or name the loss in the upgrade notes.")
        .for_deployer(format!("Keep these pods off your {names} nodes with a `nodeSelector`, if you have such nodes."))
        .faults(lost.iter().map(|platform| (&image.key, platform)));
    Some(finding.field(&image.field).template(Some(&image.declared.template)))
}

/// Whether a pod's `nodeSelector` and its required node affinity admit a platform such as `linux/arm64`.
fn may_run_on(pod: PodView, platform: &str) -> bool {
    let labels = Vec::from_iter(PLATFORM_LABELS.into_iter().zip(platform.split('/')));
    let admits = |expression: &Value| {
        let Some((_, own)) = labels.iter().find(|(label, _)| expression["key"] == *label) else { return true };
        let is_listed = items(&expression["values"]).iter().any(|value| value == own);
        match expression["operator"].as_str() {
            Some("In") => is_listed,
            Some("NotIn") => !is_listed,
            _ => true,
        }
    };
    let terms = items(&pod.required_node_affinity()["nodeSelectorTerms"]);
    labels.iter().all(|(label, own)| pod.node_selector().get(label).is_none_or(|wanted| wanted == own))
        && (terms.is_empty() || terms.iter().any(|term| items(&term["matchExpressions"]).iter().all(admits)))
}
