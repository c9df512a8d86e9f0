use std::collections::BTreeSet;

use super::{
    definition::breaks,
    harm::{self, Harm},
};
use crate::{
    checks::{
        CheckId, Finding, Judgement, Severity, Topic,
        content::{chart, converts_by_webhook, deliveries, template_of},
    },
    history::History,
    recording::StepKind,
};

const MOST_TOLD: usize = 6;

pub(super) fn run(history: &History, judgement: &mut Judgement) {
    let mut reported = BTreeSet::new();
    for (step, _) in deliveries(history) {
        for (key, old) in step.before.iter().filter(|(key, _)| key.is_crd()) {
            let Some(live) = step.after.get(key) else { continue };
            let applied = live["spec"] != old["spec"];
            let rendered = step.rendered().into_iter().flat_map(|manifest| &manifest.objects);
            let shipped = rendered.filter(|_| !step.unchanged).find(|declared| declared.object.key() == *key);
            let (changes, harm) = match shipped {
                _ if applied => (breaks(old, live), harm::assess(history, step, live, judgement)),
                // What the server refused or the engine passed over will break things when someone applies it.
                Some(shipped) if step.kind != StepKind::Rollback => (breaks(old, &shipped.object), Harm::default()),
                _ => continue,
            };
            // A rollback takes away what the upgrade added, which matters only if an object has come to need it.
            let risky = !changes.is_empty() && step.kind != StepKind::Rollback;
            let severity = match (harm.objects.is_empty(), risky) {
                (false, _) => Severity::Error,
                (true, true) => Severity::Warning,
                (true, false) => continue,
            };
            if !reported.insert((key, severity, changes.clone())) {
                continue;
            }
            let effect = match (severity, applied) {
                (Severity::Error, _) => harm.sentences.join(" "),
                (_, true) => "No object in this trial was refused for it, but others may be.".into(),
                (_, false) => "The cluster still has the old definition.".into(),
            };
            let message = format!("{} changes {key} in step {}{}. {effect}", chart(step), step.name, told(&changes));
            let mut finding = Finding::new(CheckId::BreakingCrd, severity, step, key, message)
                .remedy(
                    "Keep a published version compatible: make new fields optional or give them a default, and put other \
                     changes in a new version. Migrate existing objects before the upgrade.",
                )
                .template(shipped.map(|declared| declared.template.as_str()).or(template_of(history, step, live)))
                .about(Topic::Schema);
            // If the new webhook is dead, that is the story.
            if severity == Severity::Warning && converts_by_webhook(live) && !converts_by_webhook(old) {
                finding = finding.about(Topic::Backend);
            }
            if !applied && !step.succeeded() {
                finding = finding.about(Topic::Refused);
            }
            for object in harm.objects {
                finding = finding.about(Topic::Stuck).because(object, Topic::Stuck).because(object, Topic::Refused);
            }
            judgement.findings.push(finding);
        }
    }
}

fn told(changes: &[String]) -> String {
    match changes.len() {
        0 => String::new(),
        1..=MOST_TOLD => format!(": {}", changes.join("; ")),
        count => format!(": {}; and {} more", changes[..MOST_TOLD].join("; "), count - MOST_TOLD),
    }
}
