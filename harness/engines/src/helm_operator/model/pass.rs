//! One pass over the custom resource.

use anyhow::{Context, Result, anyhow};
use driftsim_core::{
    object::{Object, ObjectKey, text},
    recording::Actor,
    stored_release::StoredRelease,
};

use super::{
    commands::HelmCommands,
    decision::{OperatorAction, Situation, decide},
    objects::{ObjectWriter, is_kept},
    status::ResourceStatus,
};
use crate::{
    helm::{Renderer, stored_releases},
    helm_operator::{
        log::{self, OperatorLog},
        manifest::{self, FACTS, ManifestObject},
        resource,
        setup::OperatorHost,
    },
};

/// How a pass went, as far as that decides when the next one starts.
#[derive(Default)]
pub struct PassSummary {
    pub failed: bool,
    pub upgraded: bool,
    /// The objects that make the operator watch their kinds.
    pub watched: Vec<ObjectKey>,
}

/// A condition in the custom resource's status that reports a failure.
struct FailureCondition {
    /// The condition's `type`.
    kind: &'static str,
    reason: &'static str,
    error: String,
}

impl FailureCondition {
    fn release_failed(reason: &'static str, error: String) -> Self {
        Self { kind: "ReleaseFailed", reason, error }
    }

    fn irreconcilable(error: String) -> Self {
        Self { kind: "Irreconcilable", reason: "ReconcileError", error }
    }
}

/// The result of an action. The outer error is the model's own, and the inner one goes into the status.
type ActionResult = Result<Result<(), FailureCondition>>;

/// One pass of the modelled operator over its custom resource.
pub struct OperatorPass<'a> {
    host: &'a OperatorHost,
    log: &'a OperatorLog,
    helm: &'a HelmCommands<'a>,
    resource: &'a Object,
    objects: ObjectWriter<'a>,
    status: ResourceStatus<'a>,
    summary: PassSummary,
}

impl<'a> OperatorPass<'a> {
    pub fn new(host: &'a OperatorHost, log: &'a OperatorLog, helm: &'a HelmCommands, resource: &'a Object) -> Self {
        let api = host.cluster.api(Actor::Engine);
        let objects = ObjectWriter { api, resource, chart_name: &helm.watch.chart_name };
        Self {
            host,
            log,
            helm,
            resource,
            objects,
            status: ResourceStatus::of(api, resource),
            summary: PassSummary::default(),
        }
    }

    /// Decides what to do, does it, and writes the status.
    pub fn run(mut self) -> Result<PassSummary> {
        let revisions = self.revisions()?;
        let deployed = manifest::deployed(&revisions).map(StoredRelease::payload).transpose()?;
        let stored = match &deployed {
            Some(payload) => Some(payload.clone()),
            None => revisions.first().map(StoredRelease::payload).transpose()?,
        };
        let situation = Situation {
            deleting: self.resource.is_terminating(),
            has_finalizer: self.status.has_finalizer(),
            chart: self.objects.chart_name,
            stored_chart: stored.as_ref().map(|payload| text(&payload["chart"]["metadata"]["name"])),
            deployed: deployed.as_ref().map(|payload| text(&payload["manifest"])),
            candidate: None,
        };
        let mut action = decide(&situation);
        if matches!(action, OperatorAction::Install | OperatorAction::DryRun) {
            self.status.set("Initialized", true, "", "");
            self.status.clear("Irreconcilable");
            for stale in revisions.iter().filter(|stored| stored.status != "deployed") {
                // One that is gone already needs no deleting.
                let _ = self.objects.api.delete(&stale.secret.key())?;
            }
        }
        if action == OperatorAction::DryRun {
            let candidate = self.helm.dry_run(&self.resource["spec"])?;
            action = decide(&Situation { candidate: Some(candidate.as_deref().map_err(String::as_str)), ..situation });
        }
        let attempt = match action {
            OperatorAction::Nothing | OperatorAction::DryRun => return Ok(self.summary),
            OperatorAction::Refuse(error) => {
                self.log.record(log::NO_MANAGER, Some(&error))?;
                return Ok(PassSummary { failed: true, ..self.summary });
            }
            OperatorAction::GiveUp(error) => Err(FailureCondition::irreconcilable(error)),
            OperatorAction::Uninstall => self.uninstall(!revisions.is_empty())?,
            OperatorAction::Install => self.install()?,
            OperatorAction::Upgrade => self.upgrade()?,
            OperatorAction::CorrectDrift => self.correct_drift()?,
        };
        if let Err(FailureCondition { kind, reason, error }) = attempt {
            self.log.record(
                if reason == "UninstallError" { log::UNINSTALL_FAILED } else { "Release failed" },
                Some(&error),
            )?;
            self.status.set(kind, true, reason, &error);
            self.summary.failed = true;
        }
        self.summary.failed |= self.status.write()?.is_err();
        Ok(self.summary)
    }

    /// Installs the release, and uninstalls it again if that fails.
    fn install(&mut self) -> ActionResult {
        let answer = self.helm.install(&self.resource["spec"])?;
        let stored = self.mark_all()?;
        let Err(error) = answer else { return self.succeed("Installed release") };
        if stored > 0 {
            // What the uninstall leaves, the next try finds.
            let _ = self.helm.uninstall()?;
        }
        Ok(Err(FailureCondition::release_failed("InstallError", format!("failed to install release: {error}"))))
    }

    /// Upgrades the release, and rolls it back if the upgrade fails after it has stored a revision.
    fn upgrade(&mut self) -> ActionResult {
        let flag = |name| resource::flag(self.resource, name);
        let before = self.revisions()?.len();
        let answer = self.helm.upgrade(&self.resource["spec"], flag("upgrade-force") == Some(true))?;
        self.summary.upgraded = true;
        let Err(cause) = answer else {
            self.mark_all()?;
            return self.succeed("Upgraded release");
        };
        if self.revisions()?.len() == before {
            return Ok(Err(FailureCondition::release_failed("UpgradeError", cause)));
        }
        self.log.record_cause(&cause)?;
        if let Err(error) = self.helm.roll_back(flag("rollback-force") != Some(false))? {
            self.log.record(log::ROLLBACK_FAILED, Some(&format!("rollback failed: {error}")))?;
        }
        self.mark_all()?;
        Ok(Err(FailureCondition::release_failed("UpgradeError", log::ROLLBACK_REQUIRED.into())))
    }

    /// Restores each object of the deployed manifest.
    fn correct_drift(&mut self) -> ActionResult {
        self.status.clear("ReleaseFailed");
        for wanted in self.deployed()?.1 {
            if let Err(refusal) = self.objects.restore(&wanted)? {
                let error = format!("cannot restore {}: {refusal}", wanted.object.key());
                return Ok(Err(FailureCondition::irreconcilable(error)));
            }
        }
        self.succeed("Reconciled release")
    }

    /// Uninstalls the release and removes the finalizer. Under `uninstall-wait` the finalizer stays until the objects
    /// are gone.
    fn uninstall(&mut self, is_stored: bool) -> ActionResult {
        if is_stored && let Err(error) = self.helm.uninstall()? {
            return Ok(Err(FailureCondition::release_failed("UninstallError", error)));
        }
        self.log.record("Uninstalled release", None)?;
        self.status.clear("ReleaseFailed");
        self.status.set("Deployed", false, "UninstallSuccessful", "");
        if resource::flag(self.resource, "uninstall-wait") == Some(true) {
            let renderer = Renderer::new(&self.host.cluster, FACTS)?;
            let manifest = renderer.parse(self.status.manifest().unwrap_or_default(), self.helm.watch.namespace());
            for declared in manifest.map_err(|error| anyhow!(error))? {
                if !is_kept(&declared.object) && self.objects.live(&declared.object)?.is_some() {
                    return Ok(Ok(()));
                }
            }
        }
        self.summary.failed = self.status.write()?.is_err() || self.status.set_finalizer(false)?.is_err();
        Ok(Ok(()))
    }

    /// Ends a successful action: logs `record`, adds the finalizer and reports the deployed revision.
    fn succeed(&mut self, record: &str) -> ActionResult {
        let (stored, objects) = self.deployed()?;
        self.log.record(record, None)?;
        self.summary.failed = self.status.set_finalizer(true)?.is_err();
        self.status.clear("ReleaseFailed");
        self.status.set_deployed(&stored)?;
        let watched = objects.iter().filter(|wanted| wanted.names_namespace && self.objects.can_own(&wanted.object));
        self.summary.watched = watched.map(|wanted| wanted.object.key()).collect();
        Ok(Ok(()))
    }

    /// Marks the objects that the stored revisions have created, failed revisions too. Returns how many revisions there
    /// are.
    fn mark_all(&self) -> Result<usize> {
        let revisions = self.revisions()?;
        let mut marked = std::collections::BTreeSet::new();
        for stored in revisions.iter().rev() {
            self.objects.mark_revision(&stored.secret)?;
            for wanted in manifest::objects(&self.host.cluster, stored)? {
                if marked.insert(wanted.object.key()) {
                    self.objects.mark(&wanted.object)?;
                }
            }
        }
        Ok(revisions.len())
    }

    /// The deployed revision and its objects, without hooks.
    fn deployed(&self) -> Result<(StoredRelease, Vec<ManifestObject>)> {
        let stored =
            manifest::deployed(&self.revisions()?).cloned().context("Helm's deployed revision has vanished")?;
        let mut objects = manifest::objects(&self.host.cluster, &stored)?;
        objects.retain(|wanted| !wanted.is_hook);
        Ok((stored, objects))
    }

    fn revisions(&self) -> Result<Vec<StoredRelease>> {
        stored_releases(self.objects.api, self.helm.watch.namespace(), self.resource.name())
    }
}
