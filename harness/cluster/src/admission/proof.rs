//! The wait for each gate whose settings have changed.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Mutex,
    time::Duration,
};

use anyhow::Result;
use driftsim_core::object::{Object, ObjectKey};
use driftsim_host::{
    clock::{Clock, Wait},
    process::pause,
};

use super::{
    canary::Canary,
    gates::{AdmissionGate, GateSettings, settings},
};
use crate::{
    api::{Api, Write},
    mirror::Snapshot,
};

const LOOK: Duration = Duration::from_millis(25);

/// What one API server was last seen to enforce.
#[derive(Default)]
pub(crate) struct Admission(Mutex<BTreeMap<AdmissionGate, GateProof>>);

/// The settings of one gate that were last tested, and the test's result.
#[derive(Default)]
struct GateProof {
    settings: GateSettings,
    /// Why the canary did not show that the settings are in force.
    failure: Option<String>,
}

impl Admission {
    /// Waits until the settings among `objects` are in force, and those that have gone are not. Returns an object for
    /// each gate of which that could not be shown, with its state.
    pub fn await_in_force(&self, clock: &Clock, api: &Api, objects: &Snapshot) -> Result<Vec<(ObjectKey, String)>> {
        let mut proofs = self.0.lock().unwrap();
        let mut wanted = settings(objects);
        let mut unproven = Vec::new();
        let gates: BTreeSet<AdmissionGate> = proofs.keys().chain(wanted.keys()).cloned().collect();
        for gate in gates {
            let settings = wanted.remove(&gate).unwrap_or_default();
            let proof = proofs.entry(gate.clone()).or_default();
            if proof.settings != settings {
                let failure = match Canary::new(api, &gate, &settings)? {
                    Some(canary) => try_out(clock, api, &canary)?,
                    None => None,
                };
                *proof = GateProof { settings, failure };
            }
            if let Some((key, failure)) = proof.settings.keys().next().zip(proof.failure.as_ref()) {
                unproven.push((key.clone(), format!("is not known to be in force: {failure}")));
            }
        }
        Ok(unproven)
    }
}

/// Creates the canary, waits for it and deletes it. Returns what went wrong, if anything did.
fn try_out(clock: &Clock, api: &Api, canary: &Canary) -> Result<Option<String>> {
    let failure = match create(api, canary)? {
        None => await_refusal(clock, api, canary)?,
        refused => refused,
    };
    for object in &canary.objects {
        // One that was refused does not exist.
        let _ = api.delete(&Object::from(object.clone()).key())?;
    }
    Ok(failure)
}

/// Creates the canary's objects. Returns what went wrong, if anything did.
fn create(api: &Api, canary: &Canary) -> Result<Option<String>> {
    for object in &canary.objects {
        if let Err(refusal) = api.create(object, Write::by("driftsim"))? {
            return Ok(Some(format!("driftsim's test of that was refused: {refusal}")));
        }
    }
    Ok(None)
}

/// Repeats the dry run until the canary refuses it. Returns what was last seen if the deadline passes first.
fn await_refusal(clock: &Clock, api: &Api, canary: &Canary) -> Result<Option<String>> {
    let deadline = clock.start(Wait::AdmissionInForce);
    while let Err(other) = canary.is_in_force(api)? {
        if deadline.has_expired() {
            let seconds = deadline.limit().as_secs();
            let reason = other.map(|refusal| format!(": {refusal}")).unwrap_or_default();
            return Ok(Some(format!("driftsim's test of that had no effect within {seconds} s{reason}")));
        }
        pause(LOOK)?;
    }
    Ok(None)
}
