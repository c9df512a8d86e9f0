//! The wait for each gate whose settings have changed.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Mutex,
    time::{Duration, Instant},
};

use anyhow::Result;
use driftsim_core::object::{Object, ObjectKey};
use driftsim_host::process::pause;

use super::{
    canary::Canary,
    gates::{AdmissionGate, GateSettings, settings},
};
use crate::{
    api::{Api, Write},
    mirror::Snapshot,
};

/// The API server looks for a new kind of parameters only every 30 s.
const LIMIT: Duration = Duration::from_secs(45);
const LOOK: Duration = Duration::from_millis(25);

/// What one API server was last seen to enforce.
#[derive(Default)]
pub(crate) struct Admission(Mutex<BTreeMap<AdmissionGate, Proof>>);

#[derive(Default)]
struct Proof {
    settings: GateSettings,
    /// Why the canary did not show that the settings are in force.
    failure: Option<String>,
}

impl Admission {
    /// Waits until the settings among `objects` are in force, and those that have gone are not. Returns an object for
    /// each gate of which that could not be shown, with its state.
    pub fn await_in_force(&self, api: &Api, objects: &Snapshot) -> Result<Vec<(ObjectKey, String)>> {
        let mut proofs = self.0.lock().unwrap();
        let mut wanted = settings(objects);
        let mut unproven = Vec::new();
        let gates: BTreeSet<AdmissionGate> = proofs.keys().chain(wanted.keys()).cloned().collect();
        for gate in gates {
            let settings = wanted.remove(&gate).unwrap_or_default();
            let proof = proofs.entry(gate.clone()).or_default();
            if proof.settings != settings {
                let failure = match Canary::new(api, &gate, &settings)? {
                    Some(canary) => try_out(api, &canary)?,
                    None => None,
                };
                *proof = Proof { settings, failure };
            }
            if let Some((key, failure)) = proof.settings.keys().next().zip(proof.failure.as_ref()) {
                unproven.push((key.clone(), format!("is not known to be in force: {failure}")));
            }
        }
        Ok(unproven)
    }
}

/// Creates the canary, waits for it and deletes it. Returns what went wrong.
fn try_out(api: &Api, canary: &Canary) -> Result<Option<String>> {
    let failure = match create(api, canary)? {
        None => await_refusal(api, canary)?,
        refused => refused,
    };
    for object in &canary.objects {
        // One that was refused does not exist.
        let _ = api.delete(&Object::from(object.clone()).key())?;
    }
    Ok(failure)
}

fn create(api: &Api, canary: &Canary) -> Result<Option<String>> {
    for object in &canary.objects {
        if let Err(refusal) = api.create(object, Write::by("driftsim"))? {
            return Ok(Some(format!("driftsim's test of that was refused: {refusal}")));
        }
    }
    Ok(None)
}

fn await_refusal(api: &Api, canary: &Canary) -> Result<Option<String>> {
    let deadline = Instant::now() + LIMIT;
    while let Err(other) = canary.is_in_force(api)? {
        if Instant::now() > deadline {
            let reason = other.map(|refusal| format!(": {refusal}")).unwrap_or_default();
            return Ok(Some(format!("driftsim's test of that had no effect within {} s{reason}", LIMIT.as_secs())));
        }
        pause(LOOK)?;
    }
    Ok(None)
}
