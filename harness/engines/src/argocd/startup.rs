//! Starts the controller so that its own start-up cannot fail a sync.
//!
//! Argo CD 2.12 lists Applications and projects at the same time. An Application that arrives first gets the condition
//! "references a project which does not exist", and a sync that runs before the next comparison fails on it.

use anyhow::{Context, Result};
use driftsim_core::{object::Object, recording::Actor};
use serde_json::{Value, json};

use super::{
    application::{self, REFRESH, request_refresh},
    hold::{HELD, SKIP, hold, release},
    instance::{Instance, WRITE},
    settings::{self, GROUP, NAMESPACE},
    status::App,
};

/// The name of the Application that shows when the controller is ready. It is longer than a release's name may be.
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
        self.applications()?.iter().try_for_each(|app| self.try_edit(app.name(), hold).map(drop))
    }

    fn applications(&self) -> Result<Vec<Object>> {
        let api = self.cluster.api(Actor::Harness);
        let kind = api.resource(GROUP, None, "Application")?.context("Argo CD's Application CRD is gone")?;
        api.list(&kind, Some(NAMESPACE))?.context("cannot list Argo CD's Applications")
    }
}

/// Returns an Application that names no source, so that a look at it renders nothing.
pub(super) fn canary() -> Value {
    let destination = json!({"server": application::IN_CLUSTER, "namespace": NAMESPACE});
    let spec = json!({"project": "default", "destination": destination, "source": {"repoURL": ""}});
    let mut app = settings::object("Application", CANARY, json!({"spec": spec}));
    request_refresh(&mut app);
    app
}
