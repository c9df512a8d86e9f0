//! Generated Secret values that a delivery replaced or removed.

use std::collections::BTreeSet;

use super::rotation::rolled_readers;
use crate::{
    checks::{
        CheckId, Finding, Judgement, Severity, Topic,
        shared::{actor, advice, callers, deliveries, list, outside_writer, source, source_kind, template_of},
    },
    history::{History, Step},
    object::{FieldPath, Object, ObjectKey, text},
    recording::{Actor, SecretClass, StepKind, probe::Probe},
};

/// One value that is no longer anywhere.
struct Lost<'r> {
    path: FieldPath,
    digest: &'r str,
    /// Whether the key is still there, with another value.
    replaced: bool,
}

pub(super) fn check(history: &History, judgement: &mut Judgement) {
    let mut reported = BTreeSet::new();
    for (step, release) in deliveries(history) {
        for (key, old) in step.before.iter().filter(|(key, _)| key.is("", "Secret")) {
            let lost = lost_values(history, step, release, old);
            if let Some(finding) = finding(history, step, old, &lost)
                && reported.insert((key, finding.severity))
            {
                judgement.findings.push(finding);
            }
        }
    }
}

/// The generated values of the Secret `old` that the engine replaced or removed in the step.
fn lost_values<'r>(history: &History<'r>, step: &Step<'r>, release: &str, old: &'r Object) -> Vec<Lost<'r>> {
    let key = old.key();
    if !step.requests_to(&key).any(|request| request.actor == Actor::Engine && request.succeeded()) {
        return Vec::new();
    }
    let earlier = history.previous_delivery(step);
    let mut lost = Vec::new();
    for (name, value) in old.as_data().data().as_object().into_iter().flatten() {
        let path = FieldPath::of(&["data", name]);
        let digest = text(value);
        let now = step.after.get(&key).map_or("", |secret| text(&secret.as_data().data()[name]));
        let generated = |step: &Step| is_generated(history, step, release, &key, &path);
        // A controller that made a certificate makes another, but whatever it initialised with a password keeps the old
        // one.
        let by_controller = !is_tls(digest)
            && outside_writer(history, step, old, &path).is_some_and(|request| request.actor == Actor::Controller);
        let is_lost = match now {
            _ if digest.is_empty() || now == digest => false,
            "" => {
                let moved = (step.after.values().filter(|other| other.kind() == "Secret")).any(|other| {
                    other.as_data().data().as_object().is_some_and(|data| data.values().any(|own| own == value))
                });
                // A rollback is meant to remove what the upgrade brought.
                !moved && step.kind != StepKind::Rollback && (by_controller || earlier.is_some_and(generated))
            }
            _ => by_controller || generated(step),
        };
        if is_lost {
            lost.push(Lost { path, digest, replaced: !now.is_empty() });
        }
    }
    lost
}

/// Whether the chart that `step` delivered makes this value up.
fn is_generated(history: &History, step: &Step, release: &str, key: &ObjectKey, path: &FieldPath) -> bool {
    let names = |places: &[(ObjectKey, FieldPath)]| places.iter().any(|(own, field)| own == key && field == path);
    let mut generated = false;
    // A repeat is neither rendered nor probed again, so look back to the delivery that it repeats.
    for step in history.steps[..=step.index].iter().rev() {
        if !step.kind.delivers() || step.unit.as_deref() != Some(release) {
            continue;
        }
        let rendered = step.rendered().into_iter().flat_map(|manifest| &manifest.objects);
        generated |= rendered.filter(|own| own.object.key() == *key).any(|own| own.unstable.contains(path));
        for probe in &step.probes {
            match probe {
                Probe::Secrets(origins) if names(&origins.harmless) => return false,
                Probe::Secrets(origins) => generated |= names(&origins.looked_up),
                _ => {}
            }
        }
        if !step.unchanged {
            break;
        }
    }
    generated
}

fn is_tls(digest: &str) -> bool {
    matches!(SecretClass::of_digest(digest), Some(SecretClass::Certificate | SecretClass::PrivateKey))
}

/// Whether a certificate was replaced, and nothing but its key with it. Only its clients can tell whether that harms
/// them.
fn is_renewal(lost: &[Lost]) -> bool {
    lost.iter().all(|value| value.replaced && is_tls(value.digest))
        && lost.iter().any(|value| SecretClass::of_digest(value.digest) == Some(SecretClass::Certificate))
}

/// The CA bundles in `objects`, each with its object and its place there.
fn bundles<'r>(objects: impl Iterator<Item = &'r Object>) -> BTreeSet<(ObjectKey, FieldPath, &'r str)> {
    let of = |object: &'r Object| {
        let key = object.key();
        let callers = callers(object);
        callers.into_iter().map(move |caller| (key.clone(), caller.bundle_path, caller.bundle))
    };
    objects.flat_map(of).filter(|(_, _, bundle)| !bundle.is_empty()).collect()
}

fn finding(history: &History, step: &Step, secret: &Object, lost: &[Lost]) -> Option<Finding> {
    let key = secret.key();
    let first = lost.first()?;
    let before = bundles(step.before.values().copied());
    let now = bundles(step.after.values().copied());
    let outdated = now.iter().find(|(_, _, bundle)| lost.iter().any(|value| value.digest == *bundle));
    // The simulated injector may have put its own CA back over the one that the chart delivered.
    let passing = bundles(step.changes.iter().map(|change| change.object));
    let renewed: Vec<_> = before.difference(&now).chain(passing.difference(&before)).collect();
    let replaced = lost.iter().any(|value| value.replaced);
    let with_bundle = lost.iter().all(|value| is_tls(value.digest)) && outdated.is_none() && !renewed.is_empty();
    let names = Vec::from_iter(lost.iter().filter_map(|value| value.path.last_key()));
    let rolled = rolled_readers(step, &key, &names).filter(|_| lost.iter().all(|value| value.replaced));
    let (severity, headline, effect) = match outdated {
        // The certificate went with its webhook, or comes from elsewhere now.
        _ if with_bundle && !replaced => return None,
        _ if with_bundle => (
            Severity::Warning,
            "A webhook's certificate is replaced, so calls fail for a moment",
            "The caBundle changed with it, so calls fail only until the pods have loaded the new certificate.".into(),
        ),
        Some((caller, ..)) => (
            Severity::Error,
            "A webhook loses the certificate that the API server trusts",
            format!("The caBundle of {caller} still holds the old certificate."),
        ),
        None if is_renewal(lost) => (
            Severity::Warning,
            "A certificate is replaced, which may lock its clients out",
            "Whoever trusts only the old certificate, or holds a token that its key signed, is refused.".into(),
        ),
        None if rolled.is_some() => (
            Severity::Warning,
            "A generated token is replaced, and all its readers restart with it",
            format!(
                "It is read by {}, and nothing beside them keeps data. Old and new pods disagree until the rollout \
                 ends, and whatever holds a copy outside the cluster is locked out.",
                list(rolled.iter().flatten())
            ),
        ),
        None => (
            Severity::Error,
            "A generated password or key is lost",
            "Whatever was set up with the old value still expects it.".to_string(),
        ),
    };
    let request = step.requests_to(&key).rfind(|request| request.actor == Actor::Engine);
    let writer = actor(step, request);
    let fields = list(lost.iter().map(|value| &value.path));
    let (deed, cause, for_deployer) = match replaced {
        true => ("regenerated", "renders a new value in its place", advice::pin_value(step)),
        false => (
            "removed the generated",
            "no longer renders the value under this name",
            "Save the Secret first, and give its contents to the new version through a value or an existing Secret."
                .into(),
        ),
    };
    let for_author = if step.facts().looks_up {
        "Keep the Secret's name and keys, and reuse what is in the cluster with `lookup`, or take it from values or an \
         existing Secret."
    } else {
        "Take the value from values or an existing Secret, starting from the one in the cluster: `lookup` \
         finds nothing \
         under this engine."
    };
    let mut finding = Finding::new(CheckId::DataLoss, severity, step, &key, headline)
        .evidence(format!("{writer} {deed} {fields} of {key} in step {}, as it delivered {}.", step.name, source(step)))
        .evidence(effect)
        .cause(format!("The {} {cause}.", source_kind(history, step)))
        .for_author(for_author)
        .for_deployer(for_deployer)
        .field(&first.path)
        .template(template_of(history, step, secret));
    if step.deleter(&key).is_some() {
        finding = finding.about(Topic::Removed);
    }
    for (caller, path, _) in renewed.into_iter().filter(|_| with_bundle) {
        finding = finding.because(caller, Topic::Field(path.clone()));
    }
    Some(lost.iter().fold(finding, |finding, value| finding.about(Topic::Field(value.path.clone()))))
}
