//! One release: its custom resource, the operator that serves it, and single passes.

use anyhow::{Context, Result};
use driftsim_cluster::{
    Awaited,
    api::{Api, Patch, Write},
};
use driftsim_core::{
    object::{Object, items, text},
    recording::Actor,
    stored_release::StoredRelease,
};
use driftsim_host::clock::Wait;
use serde_json::{Value, json};

use super::{
    log::{self, OperatorLog},
    manifest::{self, ManifestObject},
    operator::Operator,
    resource::{self, PassVerdict},
    setup::{OperatorHost, WatchEntry},
};
use crate::{helm::stored_releases, timeout::EngineTimeout};

const WRITE: Write = Write::by("driftsim");

/// One release under helm-operator. Each has a kind and an operator of its own.
pub struct OperatorRelease {
    pub host: OperatorHost,
    pub watch: WatchEntry,
    pub log: OperatorLog,
    /// `None` while the operator is stopped.
    operator: Option<Operator>,
    /// The state of a pass that was given up on while it still ran. No other pass can start before that one ends.
    hanging: Option<String>,
}

/// How the wait for a pass ended.
#[derive(Debug, PartialEq)]
pub enum PassEnd {
    /// The pass has ended, with this result.
    Verdict(PassVerdict),
    /// The pass is still under way. The text says what it is doing.
    Hanging(String),
    /// The caller stopped waiting.
    Abandoned,
}

impl OperatorRelease {
    /// Defines the release's custom kind in the cluster. The operator is not started yet.
    pub fn new(host: OperatorHost, watch: WatchEntry) -> Result<Self> {
        let definition = resource::definition(&watch.resource);
        let api = host.cluster.api(Actor::Harness);
        api.apply(&definition, true, WRITE)??;
        host.cluster.await_served(api, &[definition])?;
        let name = format!("helm-operator-{}-{}.log", watch.namespace(), watch.resource.name);
        let log = OperatorLog(host.cluster.workspace().write(&format!("logs/{name}"), "")?);
        Ok(Self { host, watch, log, operator: None, hanging: None })
    }

    /// The connection that writes the custom resource. It is the engine's, because the resource is the engine's own
    /// object.
    fn api(&self) -> &Api {
        self.host.cluster.api(Actor::Engine)
    }

    /// How long driftsim waits for one pass or for an uninstall.
    pub(super) fn timeout(&self) -> EngineTimeout {
        EngineTimeout::new(self.watch.options.timeout.map(|timeout| timeout.0), Wait::OperatorPass)
    }

    /// Reads the release's custom resource, if it exists.
    pub fn resource(&self) -> Result<Option<Object>> {
        self.api().get(&self.watch.resource)
    }

    /// Sets what the next pass is to reach. The operator is stopped meanwhile, so that no pass meets
    /// the new values with the old chart.
    pub fn set(&mut self, watch: WatchEntry, spec: &Value) -> Result<()> {
        self.stop();
        self.watch = watch;
        self.hanging = None;
        let wanted = resource::new(&self.watch.resource, spec, &self.watch.options);
        if self.resource()?.is_none() {
            self.api().create(&wanted, WRITE)??;
        } else {
            // A merge patch would take a null among the values for a removal.
            let put = |path: &str| json!({"op": "add", "path": path, "value": wanted.pointer(path)});
            let patch = json!([put("/spec"), put("/metadata/annotations")]);
            self.api().patch_as(&wanted, Patch::Json(&patch), WRITE)??;
        }
        Ok(())
    }

    /// Starts the operator unless it is running.
    pub fn start(&mut self) -> Result<()> {
        if self.operator.is_none() {
            self.operator = Some(Operator::start(&self.host, &self.watch, &self.log)?);
        }
        Ok(())
    }

    /// Stops the operator once its current pass has ended. A hanging pass is killed instead.
    pub fn stop(&mut self) {
        if self.is_hanging() {
            self.kill();
        }
        if let Some(operator) = self.operator.take() {
            operator.stop();
        }
    }

    /// Kills the operator at once, as a crash would.
    pub fn kill(&mut self) {
        self.operator = None;
    }

    /// Whether the pass that was given up on has still written no verdict.
    fn is_hanging(&self) -> bool {
        let resource = self.host.cluster.mirror().get(&self.watch.resource);
        self.hanging.is_some() && resource.is_some_and(|resource| PassVerdict::of(&resource).is_none())
    }

    /// Fails if the cluster or the operator has died.
    pub fn ensure_running(&self) -> Result<()> {
        self.host.cluster.ensure_running()?;
        self.operator.as_ref().map_or(Ok(()), Operator::ensure_running)
    }

    /// Clears the conditions, which starts a pass. An older pass then loses its status write to a conflict,
    /// so the conditions that come back are those of a pass that began after this. Returns the resource version.
    pub fn trigger(&self) -> Result<Option<u64>> {
        let clear = json!({"status": {"conditions": null}});
        match self.api().patch(&self.watch.resource, Patch::Merge(&clear), WRITE.to("status"))? {
            Err(refusal) if refusal.code == 404 => Ok(None),
            reply => Ok(Some(reply?.resource_version())),
        }
    }

    /// Forces a pass and waits for its end.
    pub fn pass(&mut self) -> Result<PassEnd> {
        self.pass_unless(&|| false)
    }

    /// Forces a pass and waits for its end, or until `abandon` holds.
    pub fn pass_unless(&mut self, abandon: &dyn Fn() -> bool) -> Result<PassEnd> {
        if let Some(state) = self.hanging.clone().filter(|_| self.is_hanging()) {
            return Ok(PassEnd::Hanging(state));
        }
        self.hanging = None;
        let position = self.log.end();
        let cleared = self.trigger()?.with_context(|| {
            format!("the operator's {} is gone, as happens when its namespace is deleted", self.watch.resource)
        })?;
        self.start()?;
        let mirror = self.host.cluster.mirror();
        let mut watch = self.host.cluster.watch_for_stall(Awaited::default());
        let end = mirror.wait_for(self.timeout().length(), || {
            if let Some(message) = watch.poll()? {
                return Ok(Some(PassEnd::Hanging(message)));
            }
            if abandon() {
                return Ok(Some(PassEnd::Abandoned));
            }
            self.ensure_running()?;
            let fresh = mirror.get(&self.watch.resource).filter(|resource| resource.resource_version() > cleared);
            let verdict = match fresh.as_ref().and_then(PassVerdict::of) {
                Some(PassVerdict::Failed { reason, message }) if message == log::ROLLBACK_REQUIRED => {
                    Some(PassVerdict::Failed { reason, message: self.log.since(position)?.cause().unwrap_or(message) })
                }
                None => (self.log.since(position)?.errors(log::NO_MANAGER).pop())
                    .map(|message| PassVerdict::Failed { reason: log::NO_MANAGER.into(), message }),
                verdict => verdict,
            };
            Ok(verdict.map(PassEnd::Verdict))
        })?;
        match end {
            Some(PassEnd::Hanging(state)) => Ok(PassEnd::Hanging(self.hanging.insert(state).clone())),
            Some(end) => Ok(end),
            None => {
                let state = self.last_state()?;
                self.hanging = Some(state.clone());
                self.timeout().require_obstacle(&self.host.cluster, &state, Some(&self.watch.resource))?;
                Ok(PassEnd::Hanging(state))
            }
        }
    }

    /// The release's revisions in Helm's storage, oldest first.
    pub fn revisions(&self) -> Result<Vec<StoredRelease>> {
        stored_releases(self.host.cluster.api(Actor::Harness), self.watch.namespace(), &self.watch.resource.name)
    }

    /// The newest revision that is or was deployed. Helm supersedes one a moment before it marks the next.
    pub fn revision(&self) -> Result<u64> {
        let revisions = self.revisions()?;
        let delivered = revisions.iter().rfind(|stored| ["deployed", "superseded"].contains(&stored.status.as_str()));
        Ok(delivered.map_or(0, |stored| stored.revision))
    }

    /// The objects that the operator keeps in place: those of the deployed manifest, without hooks.
    pub fn maintained(&self) -> Result<Vec<ManifestObject>> {
        let revisions = self.revisions()?;
        let Some(deployed) = manifest::deployed(&revisions) else { return Ok(Vec::new()) };
        let mut objects = manifest::objects(&self.host.cluster, deployed)?;
        objects.retain(|wanted| !wanted.is_hook);
        Ok(objects)
    }

    /// Describes what a pass that has not ended is doing.
    pub fn last_state(&self) -> Result<String> {
        let waited = format!("after {} s, helm-operator", self.timeout().length().as_secs());
        let Some(newest) = self.revisions()?.pop() else { return Ok(format!("{waited} has stored no revision")) };
        let payload = newest.payload()?;
        let running = items(&payload["hooks"]).iter().find(|hook| hook["last_run"]["phase"] == "Running");
        let hook = running.map(|hook| {
            format!(", and waits without limit for the hook {}/{}", text(&hook["kind"]), text(&hook["name"]))
        });
        Ok(format!("{waited} holds revision {} in {}{}", newest.revision, newest.status, hook.unwrap_or_default()))
    }
}
