//! The helm program, run as a person or a pipeline runs it.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context as _, Result};
use driftsim_cluster::Awaited;
use driftsim_core::{
    InputError,
    object::{FieldPath, Object},
    plan::{Delivery, EngineSpec, Plan, Unit, version_fits},
    recording::{Actor, DriftPromise, EngineFacts, EngineState, Outcome, Phase, StepKind},
    scenario::{Span, engines::HelmOptions},
    stored_release::StoredRelease,
};
use driftsim_host::{
    clock::Wait,
    process::{Command, Output, pause},
};
use serde_json::json;

use crate::{
    Context, Delivered, Description, Engine, ForcedPass, HasBegun, PreparedUnit, Removal,
    helm::{Build, Helm, fail_pending, stored_releases},
    timeout::EngineTimeout,
};

/// The `helm` engine. It runs one command for each step, and does nothing between steps.
struct HelmEngine {
    context: Context,
    helm: Helm,
    /// The revision that each step left, for a rollback to name.
    revisions: BTreeMap<String, u64>,
}

/// Refuses a plan that asks for a flag which the chosen Helm does not have.
pub(crate) fn check(plan: &Plan, engine: &EngineSpec) -> Result<(), InputError> {
    let too_old =
        engine.helm.as_deref().filter(|version| ["3.14", "3.15", "3.16"].iter().any(|old| version_fits(old, version)));
    match too_old {
        Some(version) if plan.deliveries().any(|delivery| on(delivery.unit.settings.helm.take_ownership)) => {
            let error =
                InputError::new(format!("Helm {version} has no `--take-ownership`")).help("use Helm 3.17 or later");
            Err(plan.file.place("matrix.helm", error))
        }
        _ => Ok(()),
    }
}

/// Starts the engine with the cell's version of Helm.
pub(crate) fn start(context: Context) -> Result<Box<dyn Engine>> {
    let helm = context.helm(context.engine.helm.as_deref())?;
    Ok(Box::new(HelmEngine { context, helm, revisions: BTreeMap::new() }))
}

/// Whether an optional flag is switched on.
fn on(flag: Option<bool>) -> bool {
    flag == Some(true)
}

/// A release's `--timeout`, with `default` for a scenario that sets none.
fn timeout(release: &Unit, default: Wait) -> EngineTimeout {
    EngineTimeout::new(release.settings.helm.timeout.map(|span| span.0), default)
}

impl HelmEngine {
    /// The part of a helm command that install, upgrade, rollback and uninstall share.
    fn base(&self, verb: &str, release: &Unit) -> Command {
        let options = &release.settings.helm;
        (self.helm.command().args([verb, &release.name]))
            .flag("namespace", &release.namespace)
            .flag("timeout", Span(timeout(release, self.context.cluster.helm_wait()).length()).to_string())
            .args(on(options.wait).then_some("--wait"))
            .args(on(options.no_hooks).then_some("--no-hooks"))
    }

    /// The `helm install`, `helm upgrade` or `helm rollback` command for a delivery.
    fn command(&self, delivery: &Delivery) -> Result<Command> {
        let options = &delivery.unit.settings.helm;
        let v4 = self.helm.is_v4();
        let installs = delivery.kind == StepKind::Install;
        let rolls_back = delivery.kind == StepKind::Rollback;
        let upgrades = !installs && !rolls_back;
        let verb = if installs {
            "install"
        } else if upgrades {
            "upgrade"
        } else {
            "rollback"
        };
        let flags = [
            (options.wait_for_jobs, true, "--wait-for-jobs"),
            (options.skip_crds, !rolls_back, "--skip-crds"),
            (options.take_ownership, !rolls_back, "--take-ownership"),
            (options.atomic, !rolls_back, if v4 { "--rollback-on-failure" } else { "--atomic" }),
            (options.force, !installs, if v4 { "--force-replace" } else { "--force" }),
            (options.force_conflicts, v4, "--force-conflicts"),
            (options.cleanup_on_fail, !installs, "--cleanup-on-fail"),
            (options.reuse_values, upgrades, "--reuse-values"),
            (options.reset_values, upgrades, "--reset-values"),
            (options.reset_then_reuse_values, upgrades, "--reset-then-reuse-values"),
        ];
        let server_side = options.server_side.or(on(options.force).then_some(false)).filter(|_| v4);
        let command = (self.base(verb, &delivery.unit))
            .args(flags.into_iter().filter(|(flag, applies, _)| on(*flag) && *applies).map(|(_, _, name)| name))
            .args(server_side.map(|choice| format!("--server-side={choice}")));
        if rolls_back {
            // Without a number Helm goes back one revision, which is right if the step to restore wrote none.
            let revision = delivery.restores.as_ref().and_then(|step| self.revisions.get(step));
            return Ok(command.args(revision.map(u64::to_string)));
        }
        let (chart, source) = self.context.chart(delivery)?;
        let command = command.arg(&chart.dir).args(self.post_renderer(options)?);
        let own_mode = upgrades && options.has_values_mode();
        if own_mode && !source.gives_values {
            return Ok(command);
        }
        // Given no values at all, Helm would reuse the previous ones.
        let clears = upgrades && !own_mode && source.gives_values && source.values.is_empty();
        Ok(command.args(self.helm.values_args(&source.values)?).args(clears.then_some("--reset-values")))
    }

    /// The arguments for the user's post-renderer. Helm 4 runs only plugins, so it gets one that hands over to the program.
    fn post_renderer(&self, options: &HelmOptions) -> Result<Vec<String>> {
        let Some(command) = &options.post_renderer else { return Ok(Vec::new()) };
        let name = "driftsim-post-renderer";
        let shell = "/bin/sh";
        if self.helm.is_v4() {
            let plugin = json!({
                "apiVersion": "v1", "type": "postrenderer/v1", "name": name, "version": "1.0.0",
                "runtime": "subprocess", "runtimeConfig": {"platformCommand": [{"command": shell}]},
            });
            let dir = self.helm.home().join("plugins").join(name);
            std::fs::create_dir_all(&dir)
                .and_then(|()| std::fs::write(dir.join("plugin.yaml"), plugin.to_string()))
                .context("cannot write a Helm plugin")?;
        }
        let dir = self.context.plan.dir.to_string_lossy();
        let args = ["-c", r#"cd "$0" && exec "$@""#, &dir].into_iter().chain(command.iter().map(String::as_str));
        let program = format!("--post-renderer={}", if self.helm.is_v4() { name } else { shell });
        Ok(std::iter::once(program).chain(args.map(|arg| format!("--post-renderer-args={arg}"))).collect())
    }

    /// Runs a helm command until it ends or its wait can only time out.
    fn run(&self, command: &Command, release: &Unit, timeout: EngineTimeout) -> Result<Outcome> {
        let cluster = &self.context.cluster;
        let options = &release.settings.helm;
        let awaited = Awaited { workloads: on(options.wait) || on(options.atomic), jobs: on(options.wait_for_jobs) };
        let mut watch = cluster.watch_for_stall(awaited);
        let started = cluster.clock().now();
        let child = command.start()?;
        // A client may wait long for a dead server.
        match child.wait_unless(timeout.command_limit(), || cluster.ensure_running().and_then(|()| watch.poll()))? {
            Ok(output) => {
                let took = cluster.clock().since(started);
                timeout.with_rollback(on(options.atomic)).vet(cluster, took, self.outcome(&output)?, None)
            }
            Err(message) => {
                // On SIGTERM an install or upgrade fails as it does on a time-out, with its rollback if it is atomic.
                child.terminate(timeout.command_limit());
                fail_pending(cluster.api(Actor::Engine), &release.namespace, &release.name)?;
                Ok(Outcome::Stalled { message })
            }
        }
    }

    /// Turns the output of a finished helm command into an outcome.
    fn outcome(&self, output: &Output) -> Result<Outcome> {
        if output.success() {
            return Ok(Outcome::Succeeded);
        }
        // A control plane that died is not the chart's fault.
        self.context.cluster.ensure_running()?;
        Ok(Outcome::Failed { message: Helm::error(output) })
    }

    /// The number of the release's newest stored revision, if it has any.
    fn newest_revision(&self, release: &Unit) -> Result<Option<u64>> {
        let stored = stored_releases(self.context.cluster.api(Actor::Harness), &release.namespace, &release.name)?;
        Ok(stored.last().map(|stored| stored.revision))
    }

    /// Remembers the revision with which a release runs on a copy of its cluster.
    fn take_over(&mut self, delivery: &Delivery) -> Result<Outcome> {
        let Unit { name, namespace, .. } = &delivery.unit;
        let stored = stored_releases(self.context.cluster.api(Actor::Harness), namespace, name)?;
        self.revisions.extend(StoredRelease::current(&stored).map(|current| (delivery.step.clone(), current.revision)));
        Ok(Outcome::Succeeded)
    }

    /// Runs a delivery, and remembers the revision that it left.
    fn deliver_to_the_end(&mut self, delivery: &Delivery) -> Result<Outcome> {
        let outcome = self.run(
            &self.command(delivery)?,
            &delivery.unit,
            timeout(&delivery.unit, self.context.cluster.helm_wait()),
        )?;
        if outcome == Outcome::Succeeded
            && let Some(revision) = self.newest_revision(&delivery.unit)?
        {
            self.revisions.insert(delivery.step.clone(), revision);
        }
        Ok(outcome)
    }

    /// Starts a delivery and kills the engine once it has begun, unless it ends first.
    fn interrupt(&mut self, delivery: &Delivery, has_begun: HasBegun) -> Result<Outcome> {
        let child = self.command(delivery)?.start()?;
        let cluster = &self.context.cluster;
        let timeout = timeout(&delivery.unit, self.context.cluster.helm_wait());
        let timer = cluster.clock().start_for(timeout.command_limit());
        while !child.has_exited() && !timer.has_expired() {
            if has_begun() {
                return Ok(Outcome::Interrupted);
            }
            pause(Duration::from_millis(1))?;
        }
        timeout.vet(cluster, timer.elapsed(), self.outcome(&child.wait(Duration::ZERO)?)?, None)
    }
}

impl Engine for HelmEngine {
    fn describe(&self) -> Description {
        let mut options = self.context.plan.deliveries().map(|delivery| &delivery.unit.settings.helm);
        let mut remarks = Vec::new();
        if !self.helm.is_v4() && options.any(|options| on(options.server_side)) {
            remarks.push("Helm 3 has no server-side apply, so `serverSide` had no effect.".into());
        }
        Description {
            facts: EngineFacts::HELM,
            passes: Vec::new(),
            helm_version: Some(self.helm.program.version.clone()),
            programs: [("helm".into(), self.helm.program.version.clone())].into(),
            simulated: Vec::new(),
            remarks,
        }
    }

    fn prepare(&mut self, delivery: &Delivery) -> Result<Vec<PreparedUnit>> {
        let options = &delivery.unit.settings.helm;
        let mut template = self.context.template(&self.helm, delivery)?;
        template.skip_crds = on(options.skip_crds);
        template.keeps_old_defaults = template.is_upgrade && on(options.reuse_values);
        template.args = self.post_renderer(options)?;
        if on(options.no_hooks) {
            template.args.push("--no-hooks".into());
        }
        // Under a reuse mode, the values in force are those that Helm stored.
        if options.has_values_mode() {
            let stored =
                stored_releases(self.context.cluster.api(Actor::Harness), &template.namespace, &template.release)?;
            if let Some(stored) =
                stored.iter().find(|stored| Some(&stored.revision) == self.revisions.get(&delivery.step))
            {
                template.values = template.values.rebased(stored.config()?);
            }
        }
        Ok(vec![PreparedUnit::release(vec![Build::Helm(template)])])
    }

    fn deliver(&mut self, delivery: &Delivery, interrupt: Option<HasBegun>) -> Result<Delivered> {
        let outcome = match interrupt {
            None if delivery.copied => self.take_over(delivery)?,
            Some(has_begun) => self.interrupt(delivery, has_begun)?,
            None => self.deliver_to_the_end(delivery)?,
        };
        Ok(outcome.into())
    }

    fn test(&mut self, release: &Unit) -> Result<Outcome> {
        let timeout = timeout(release, Wait::HelmTest);
        let command = self.helm.command().args(["test", &release.name]).flag("namespace", &release.namespace);
        self.run(&command.flag("timeout", Span(timeout.length()).to_string()), release, timeout)
    }

    fn remove(&mut self, release: &Unit, removal: Removal) -> Result<Outcome> {
        if removal == Removal::Orphan {
            return Ok(Outcome::Succeeded);
        }
        if self.newest_revision(release)?.is_none() {
            return Ok(Outcome::Succeeded);
        }
        self.run(&self.base("uninstall", release), release, timeout(release, self.context.cluster.helm_wait()))
    }

    fn move_to(&mut self, spec: &EngineSpec) -> Result<bool> {
        self.helm = self.context.helm(spec.helm.as_deref())?;
        Ok(true)
    }

    fn reconcile(&mut self, units: &[&Unit], _: ForcedPass) -> Result<Vec<EngineState>> {
        let idle = |unit: &&Unit| {
            let summary = "Helm does nothing between commands".into();
            EngineState { unit: unit.name.clone(), phase: Phase::Settled, summary, differing: Vec::new() }
        };
        Ok(units.iter().map(idle).collect())
    }

    fn drift_promise(&self, _: &Unit, _: &Object, _: &[FieldPath]) -> (DriftPromise, String) {
        (DriftPromise::Nothing, "Helm looks at a release only when it is run".into())
    }
}
