//! Candidates that change the values. None removes one, which would only hide that it is ignored.

use driftsim_core::{
    config::{MoveValue, NoteStep},
    object::{FieldPath, ObjectKey},
    recording::probe::IgnoredValue,
    scenario::{EngineKind, PinValue},
};
use serde_json::json;

use super::{Fault, Remedy, Transition, settings::setting};
use crate::workflows::fix::{
    lookup::WantedValue,
    markup::code,
    route::{Candidate, CandidateKind},
};

pub fn moves(of: &Transition) -> Remedy {
    let candidate = |value: &&IgnoredValue| {
        let from = value.path.clone();
        let to = value.successor.clone()?;
        let wrong = value.shaped.iter().filter(|(_, field)| !field.0.is_empty()).filter_map(|(key, field)| {
            let [old, new] = [of.old.get(key)?, of.new.get(key)?].map(|declared| field.get(&declared.object));
            (old != new && new.is_some()).then(|| (key.clone(), field.clone(), new.cloned()))
        });
        let summary = format!("Move the value {} to {}", code(&from), code(&to));
        let candidate = Candidate::new(CandidateKind::Value, summary, [NoteStep::MoveValue(MoveValue { from, to })]);
        Some(Candidate { restores: wrong.collect(), ..candidate })
    };
    of.ignored.iter().filter_map(candidate).collect()
}

/// For each generated value of a Secret that the chart can also be given.
pub fn pins(of: &Transition, fault: &Fault) -> Remedy {
    let old = &fault.object;
    if !old.is("", "Secret") || old.namespace.as_deref() != Some(of.namespace) {
        return Vec::new();
    }
    let candidate = |field: &FieldPath| {
        let key = field.last_key()?;
        let has_key = |own: &ObjectKey| own.is("", "Secret") && field.get(&of.new[own].object).is_some();
        let successors: Vec<&ObjectKey> = match of.new.get_key_value(old) {
            Some((same, _)) => vec![same],
            None => of.new.keys().filter(|own| has_key(own) && !of.live.contains_key(own)).collect(),
        };
        let [new] = successors[..] else { return None };
        let value = of.lookup.value_for(WantedValue::Credential { secret: &new.name, key })?;
        let summary = format!("Set the value {} to what {} of {} holds now", code(&value), code(key), code(old));
        if of.engine == EngineKind::Flux && new == old {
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

pub fn existing_claim(of: &Transition, claim: &ObjectKey) -> Option<Candidate> {
    let value = of.lookup.value_for(WantedValue::Claim)?;
    let summary = format!("Set the value {} to {}", code(&value), code(&claim.name));
    Some(Candidate::new(CandidateKind::Value, summary, [NoteStep::Set(format!("{value}={}", claim.name))]))
}
