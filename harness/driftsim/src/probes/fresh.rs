//! What the API server makes of a delivered object when no earlier state plays a part.

use anyhow::Result;
use driftsim_cluster::{api::Api, mirror::Mirror};
use driftsim_core::{
    object::Object,
    recording::{Declared, Role},
};

use super::dry_run::{DRY_RUN, unsaved};

/// Puts each delivered object that exists, other than hooks and CRDs, through a dry run, and returns the answers.
pub(super) fn admit(api: &Api, mirror: &Mirror, delivered: &[Declared]) -> Result<Vec<Object>> {
    let mut admitted = Vec::new();
    for Declared { object, .. } in delivered.iter().filter(|declared| declared.role == Role::Resource) {
        let Some(live) = mirror.get(&object.key()).filter(|live| !live.key().is_crd()) else { continue };
        // A replacement keeps the name, which some kinds constrain, and does not collide with the live object's ports.
        let mut replacement = object.to_value();
        replacement["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
        let mut reply = api.replace(&replacement, DRY_RUN)?;
        if reply.is_err() {
            // What the server filled in may be immutable, such as a Job's selector or a claim's volume.
            let mut twin = unsaved(object);
            twin["metadata"]["name"] = "driftsim-probe".into();
            reply = api.create(&twin, DRY_RUN)?;
        }
        if let Ok(answer) = reply {
            let mut answer = unsaved(&answer);
            answer["metadata"]["name"] = object.name().into();
            admitted.push(answer.into());
        }
    }
    Ok(admitted)
}
