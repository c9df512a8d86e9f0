//! Starts the controller so that its own start-up cannot fail a sync.
//!
//! Argo CD 2.12 lists Applications and projects at the same time. An Application that arrives first gets the condition
//! "references a project which does not exist", and a sync that runs before the next comparison fails on it.

use anyhow::{Context, Result};
use driftsim_core::{
    object::{Object, text},
    recording::Actor,
};
use serde_json::{Value, json};

use super::{
    application::{self, REFRESH, request_refresh},
    instance::{Instance, WRITE},
    settings::{self, GROUP, NAMESPACE},
    status::App,
};

pub(super) const SKIP: &str = "argocd.argoproj.io/skip-reconcile";

/// Beside [`SKIP`]: it lasts until the Application is next edited.
const HELD: &str = "driftsim/held";

/// Longer than the name of a release may be.
const CANARY: &str = "driftsim-asks-whether-the-application-controller-is-ready";

impl Instance {
    /// Starts the controller unless it runs. It works on no release until it has read all that it starts from.
    pub fn start_controller(&mut self) -> Result<()> {
        if self.servers.has_controller() {
            return Ok(());
        }
        let api = self.cluster.api(Actor::Harness).clone();
        let mut apps = self.applications()?;
        apps.retain(|app| app.annotation(HELD).is_none());
        for app in &apps {
            self.try_edit(app.name(), |app| app["metadata"]["annotations"][SKIP] = "true".into())?;
        }
        let canary = App(api.create(&canary(), WRITE)?.context("cannot create an Application")?);
        self.servers.start_controller()?;
        self.wait_until("start, and look at", &canary, |app| app.0.annotation(REFRESH).is_none())?;
        api.delete(&application::key(CANARY))?.context("cannot delete an Application")?;
        apps.iter().try_for_each(|app| self.try_edit(app.name(), release).map(drop))
    }

    /// Stops the controller. The next one looks at each Application only once driftsim has asked something of it, so that
    /// a self-heal cannot race the next commit.
    pub fn hold(&mut self) -> Result<()> {
        self.servers.kill_controller();
        let hold =
            |app: &mut Value| [SKIP, HELD].iter().for_each(|key| app["metadata"]["annotations"][key] = "true".into());
        self.applications()?.iter().try_for_each(|app| self.try_edit(app.name(), hold).map(drop))
    }

    fn applications(&self) -> Result<Vec<Object>> {
        let api = self.cluster.api(Actor::Harness);
        let kind = api.resource(GROUP, None, "Application")?.context("Argo CD's Application CRD is gone")?;
        api.list(&kind, Some(NAMESPACE))?.context("cannot list Argo CD's Applications")
    }
}

pub(super) fn end_hold(app: &mut Value) {
    if app["metadata"]["annotations"].as_object_mut().is_some_and(|all| all.remove(HELD).is_some()) {
        release(app);
    }
}

/// It names no source, so a look at it renders nothing.
pub(super) fn canary() -> Value {
    let destination = json!({"server": application::IN_CLUSTER, "namespace": NAMESPACE});
    let spec = json!({"project": "default", "destination": destination, "source": {"repoURL": ""}});
    let mut app = settings::object("Application", CANARY, json!({"spec": spec}));
    request_refresh(&mut app);
    app
}

fn release(app: &mut Value) {
    if let Some(annotations) = app["metadata"]["annotations"].as_object_mut() {
        annotations.remove(SKIP);
    }
    if let Some(conditions) = app.pointer_mut("/status/conditions").and_then(Value::as_array_mut) {
        conditions.retain(|condition| !text(&condition["message"]).contains("project default which does not exist"));
    }
}

#[cfg(test)]
mod tests {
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
