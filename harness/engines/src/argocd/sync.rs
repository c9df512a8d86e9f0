//! Follows a comparison, and the sync that it may start, to the end.

use std::time::{Duration, Instant};

use anyhow::Result;
use driftsim_core::object::{ObjectKey, text};
use serde_json::Value;

use super::{
    application::{end_back_off, request_refresh},
    instance::Instance,
    status::App,
};

/// A sync that still makes progress is given this long.
const SYNC_LIMIT: Duration = Duration::from_secs(900);

/// Argo CD's default limit. It also bounds failures whose text changes every time.
const MOST_RETRIES: i64 = 5;

/// Argo CD is going in circles if it starts this many syncs after one refresh.
const MOST_OPERATIONS: usize = 3;

/// How long a sync may stand still before the cluster is asked whether anything is under way.
pub(super) const QUIET: Duration = Duration::from_millis(1500);

/// Put in place of the operation's message. Argo CD overwrites it only at the end of a whole pass over the operation.
const ASKED: &str = "driftsim asked for another look";

/// How a refresh ended.
pub(super) enum Rest {
    /// No operation runs, or one has failed that is retried without limit.
    Idle(App),
    /// The operation cannot go on. With what it waits for.
    Stuck(App, String),
}

impl Instance {
    /// Makes `change` and asks for a comparison. Argo CD may then self-heal once.
    pub fn refresh(&self, name: &str, change: impl Fn(&mut Value)) -> Result<App> {
        self.edit_or_create(name, |app| {
            change(app);
            end_back_off(app);
            request_refresh(app);
        })
    }

    /// Waits for the comparison that `asked` requests and for any operation. After an operation, the status is from a later comparison.
    ///
    /// `patience` is how long an operation must stand still in a settled cluster to count as stuck.
    pub fn follow(&self, asked: &App, patience: Duration) -> Result<Rest> {
        let name = asked.0.name();
        let mut seen = asked.clone();
        let mut operations = 0;
        loop {
            // Argo CD starts a sync before it writes the comparison that called for it.
            let app = self.wait_until("compare", &seen, App::is_compared)?;
            if !app.is_operating() && !seen.is_operating() && app.operation() == seen.operation() {
                return Ok(Rest::Idle(app));
            }
            operations += 1;
            match self.finish_operation(app, patience)? {
                Rest::Idle(app) if !app.is_operating() && operations < MOST_OPERATIONS => {
                    seen = self.edit(name, request_refresh)?
                }
                rest => return Ok(rest),
            }
        }
    }

    pub fn finish_operation(&self, mut app: App, patience: Duration) -> Result<Rest> {
        let name = app.0.name().to_owned();
        let deadline = Instant::now() + SYNC_LIMIT;
        let mut last_failure = None;
        while app.is_operating() {
            let before = app.operation().clone();
            if Instant::now() > deadline {
                let state =
                    format!("the sync still ran after {} s: {}", SYNC_LIMIT.as_secs(), text(&before["message"]));
                return Ok(Rest::Stuck(app, state));
            } else if app.awaits_retry() {
                let failure = Some(app.sync_failure());
                let is_repeated = failure == std::mem::replace(&mut last_failure, failure.clone());
                let attempts = before["retryCount"].as_i64().unwrap_or_default();
                let is_hopeless = is_repeated || attempts >= MOST_RETRIES;
                if is_hopeless && before["operation"]["retry"]["limit"].as_i64().is_some_and(i64::is_negative) {
                    break;
                }
                self.cluster.settle()?;
                let asked = self.edit(&name, |app| retry_now(app, is_hopeless))?;
                let moved = |app: &App| !app.awaits_retry() || app.operation() != asked.operation();
                app = self.wait_until("retry", &asked, moved)?;
            } else if let Some(next) =
                self.watch(&app, QUIET, |app| *app.operation() != before || !app.is_operating())?
            {
                app = next;
            } else if text(&before["message"]).to_lowercase().starts_with("waiting for") {
                match self.look_again(&app, patience)? {
                    Rest::Idle(next) => app = next,
                    stuck => return Ok(stuck),
                }
            }
        }
        Ok(Rest::Idle(app))
    }

    /// Has Argo CD pass over a waiting operation in a settled cluster, until it moves or `patience` is used up.
    fn look_again(&self, waiting: &App, patience: Duration) -> Result<Rest> {
        let name = waiting.0.name();
        let state = waiting.operation();
        let moved = |app: &App| app.operation() != state;
        let unsettled = self.cluster.settle()?;
        let deadline = Instant::now() + patience;
        loop {
            let is_last = Instant::now() > deadline;
            let asked = self.edit(name, |app| {
                if app["status"]["operationState"] == *state {
                    app["status"]["operationState"]["message"] = ASKED.into();
                }
            })?;
            let app = self.wait_until("go on with the sync of", &asked, |app| app.operation()["message"] != ASKED)?;
            if moved(&app) {
                return Ok(Rest::Idle(app));
            } else if is_last {
                let reasons = self.reasons(&app, &unsettled);
                return Ok(Rest::Stuck(app, format!("the sync cannot go on: {}{reasons}", text(&state["message"]))));
            } else if let Some(app) = self.watch(&app, QUIET, moved)? {
                return Ok(Rest::Idle(app));
            }
        }
    }

    /// A line for each object that the operation may be waiting for.
    fn reasons(&self, app: &App, unsettled: &[(ObjectKey, String)]) -> String {
        let restless = unsettled.iter().map(|(key, state)| format!("{key}: {state}"));
        restless.chain(self.held(app)).map(|line| format!("\n{line}")).collect()
    }

    /// What `argocd app terminate-op` does.
    pub fn terminate(&self, app: &App) -> Result<()> {
        let started = |app: &App| !app.is_operating() || app.operation().is_object();
        self.wait_until("start the sync of", app, started)?;
        let asked = self.edit(app.0.name(), |app| {
            if app["operation"].is_object() {
                app["status"]["operationState"]["phase"] = "Terminating".into();
            }
        })?;
        self.wait_until("terminate the sync of", &asked, |app| !app.is_operating()).map(drop)
    }
}

pub(super) fn retry_now(app: &mut Value, for_the_last_time: bool) {
    let state = &app["status"]["operationState"];
    if state["phase"] != "Running" || !state["finishedAt"].is_string() {
        return;
    }
    end_back_off(app);
    if for_the_last_time {
        let state = &mut app["status"]["operationState"];
        state["operation"]["retry"]["limit"] = state["retryCount"].clone();
    }
}
