//! Keeps the application controller away from an Application, and lets it back.

use driftsim_core::object::text;
use serde_json::Value;

/// The annotation with which Argo CD leaves an Application alone.
pub(super) const SKIP: &str = "argocd.argoproj.io/skip-reconcile";

/// The annotation that makes a [`SKIP`] last until driftsim next edits the Application.
pub(super) const HELD: &str = "driftsim/held";

/// Keeps the controller away from `app` until [`end_hold`].
pub(super) fn hold(app: &mut Value) {
    app["metadata"]["annotations"][SKIP] = "true".into();
    app["metadata"]["annotations"][HELD] = "true".into();
}

/// Lets the controller back to `app` if it is on hold.
pub(super) fn end_hold(app: &mut Value) {
    let annotations = app["metadata"]["annotations"].as_object_mut();
    if annotations.and_then(|annotations| annotations.remove(HELD)).is_some() {
        release(app);
    }
}

/// Removes [`SKIP`], and the condition that a controller may have set while it was starting.
pub(super) fn release(app: &mut Value) {
    if let Some(annotations) = app["metadata"]["annotations"].as_object_mut() {
        annotations.remove(SKIP);
    }
    if let Some(conditions) = app.pointer_mut("/status/conditions").and_then(Value::as_array_mut) {
        conditions.retain(|condition| !text(&condition["message"]).contains("project default which does not exist"));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_released_application_loses_only_what_the_start_gave_it() {
        let real = json!({"type": "ComparisonError", "message": "no such file"});
        let early = json!({"message": "Application referencing project default which does not exist"});
        let mut app =
            json!({"metadata": {"annotations": {SKIP: "true", "a": "b"}}, "status": {"conditions": [early, real]}});
        release(&mut app);
        assert_eq!(app, json!({"metadata": {"annotations": {"a": "b"}}, "status": {"conditions": [real]}}));
    }
}
