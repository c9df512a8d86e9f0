//! Candidates that change the values. None removes one, which would only hide that it is ignored.

use driftsim_core::{
    config::{MoveValue, NoteStep},
    object::{FieldPath, ObjectKey, Segment},
    recording::{Role, probe::IgnoredValue},
    scenario::{EngineKind, PinValue},
};
use serde_json::json;

use super::{Fault, Remedy, Transition, settings::setting};
use crate::workflows::fix::{
    lookup::WantedValue,
    markup::{code, list},
    route::{Candidate, CandidateKind},
};

/// Moves each ignored value to the key that has taken its place.
pub fn moves(transition: &Transition) -> Remedy {
    let candidate = |value: &&IgnoredValue| {
        let from = value.path.clone();
        // A step can move only what the user has set, and a list only as a whole.
        let is_movable = !value.is_charts_own && matches!(from.0.last(), Some(Segment::Key(_)));
        let to = value.successor.clone().filter(|_| is_movable)?;
        let wrong = value.shaped.iter().filter(|(_, field)| !field.0.is_empty()).filter_map(|(key, field)| {
            let old = field.get(&transition.old.get(key)?.object);
            let new = field.get(&transition.new.get(key)?.object);
            (old != new && new.is_some()).then(|| (key.clone(), field.clone(), new.cloned()))
        });
        let summary = format!("Move the value {} to {}", code(&from), code(&to));
        let candidate = Candidate::new(CandidateKind::Value, summary, [NoteStep::MoveValue(MoveValue { from, to })]);
        Some(Candidate { restores: wrong.collect(), ..candidate })
    };
    transition.ignored.iter().filter_map(candidate).collect()
}

/// Sets the values with which the new chart keeps the old one's workloads, claims and Services.
pub fn old_shape(transition: &Transition) -> Remedy {
    let search = || {
        let lasting = transition.old.values().filter(|declared| declared.role == Role::Resource);
        transition.lookup.values_for_shape(&Vec::from_iter(lasting.map(|declared| &declared.object)))
    };
    let candidate = |expressions: &Vec<String>| {
        let summary = format!("Set {}, so that the release keeps its shape", list(expressions));
        Candidate::new(CandidateKind::Value, summary, Vec::from_iter(expressions.iter().cloned().map(NoteStep::Set)))
    };
    transition.values_for_shape.get_or_init(search).iter().map(candidate).collect()
}

/// Takes the new chart's defaults, where the upgrade has gone without them.
pub fn new_defaults(transition: &Transition) -> Remedy {
    let summary = "Upgrade with `--reset-then-reuse-values` in place of `--reuse-values`";
    let candidate = || setting(CandidateKind::Value, summary, json!({"helm": {"resetThenReuseValues": true}}));
    Vec::from_iter((transition.keeps_old_defaults && transition.engine == EngineKind::Helm).then(candidate))
}

/// Pins each generated value of a Secret that the chart can also be given.
pub fn pins(transition: &Transition, fault: &Fault) -> Remedy {
    let old = &fault.object;
    if !old.is("", "Secret") || old.namespace.as_deref() != Some(transition.namespace) {
        return Vec::new();
    }
    let candidate = |field: &FieldPath| {
        let key = field.last_key()?;
        let has_key = |own: &ObjectKey| own.is("", "Secret") && field.get(&transition.new[own].object).is_some();
        let successors: Vec<&ObjectKey> = match transition.new.get_key_value(old) {
            Some((same, _)) => vec![same],
            None => transition.new.keys().filter(|own| has_key(own) && !transition.live.contains_key(own)).collect(),
        };
        let [new] = successors[..] else { return None };
        let value = transition.lookup.value_for(WantedValue::Credential { secret: &new.name, key })?;
        let summary = format!("Set the value {} to what {} of {} holds now", code(&value), code(key), code(old));
        if transition.engine == EngineKind::Flux && new == old {
            // On an empty cluster the Secret comes only with the release.
            let from =
                json!({"kind": "Secret", "name": old.name, "valuesKey": key, "targetPath": value, "optional": true});
            return Some(setting(CandidateKind::Pin, summary, json!({"flux": {"valuesFrom": [from]}})));
        }
        let pin = NoteStep::PinValue(PinValue { value, secret: old.name.clone(), key: key.into() });
        Some(Candidate::new(CandidateKind::Pin, summary, [pin]).caution("Every later upgrade needs it too."))
    };
    fault.fields().filter_map(candidate).collect()
}

/// Has the new chart mount `claim`, if it has a value for that.
pub fn existing_claim(transition: &Transition, claim: &ObjectKey) -> Option<Candidate> {
    let value = transition.lookup.value_for(WantedValue::Claim)?;
    let summary = format!("Set the value {} to {}", code(&value), code(&claim.name));
    Some(Candidate::new(CandidateKind::Value, summary, [NoteStep::Set(format!("{value}={}", claim.name))]))
}
