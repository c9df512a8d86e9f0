//! Each of Flux's Helm actions as a run of the helm program.

use std::time::Duration;

use anyhow::Result;
use driftsim_cluster::Awaited;
use driftsim_core::{
    object::text,
    scenario::{
        Span,
        engines::flux::{ApplyMode, WaitStrategyName},
    },
};
use driftsim_host::process::{Command, pause};
use serde_json::{Value, json};

use super::{chart_crds, job_hold::JobHold, release::ReleasePass, storage::HelmStorage, target::ReleaseTarget};
use crate::{
    flux::{policy::on, post_render::FluxPostRenderer},
    helm::{Helm, fail_pending},
};

/// Flux's default for a HelmRelease's `timeout`.
const FLUX_TIMEOUT: Span = Span(Duration::from_secs(300));
/// Flux's default for a HelmRelease's `maxHistory`.
const FLUX_MAX_HISTORY: u32 = 5;

/// The result of a Helm action. The outer error is driftsim's own, and the inner one is Helm's message.
type HelmResult = Result<Result<(), String>>;

/// The flags whose condition holds.
fn flags<const N: usize>(flags: [(bool, &str); N]) -> impl Iterator<Item = &str> {
    flags.into_iter().filter(|(given, _)| *given).map(|(_, flag)| flag)
}

/// Applies the chart's CRDs, and runs `helm install` with the HelmRelease's `install` settings.
pub fn install(release: &ReleasePass, target: &ReleaseTarget) -> HelmResult {
    let settings = release.options.install.clone().unwrap_or_default();
    let server_side = settings.server_side_apply != Some(false);
    if let Err(why) = chart_crds::apply(release, target, settings.crds, server_side)? {
        return Ok(Err(why));
    }
    let command = (command(release, "install", &release.name, settings.timeout).arg("--skip-crds"))
        .args(apply_flags(server_side, None))
        .arg(wait_flag(release, settings.disable_wait))
        .args(flags([
            (!on(settings.disable_wait_for_jobs), "--wait-for-jobs"),
            (!on(settings.disable_take_ownership), "--take-ownership"),
            (on(settings.disable_hooks), "--no-hooks"),
            (on(settings.disable_open_api_validation), "--disable-openapi-validation"),
            (on(settings.disable_schema_validation), "--skip-schema-validation"),
            (on(settings.replace), "--replace"),
            (on(settings.create_namespace), "--create-namespace"),
        ]));
    deliver(release, command, target, awaited(settings.disable_wait, settings.disable_wait_for_jobs))
}

/// Applies the chart's CRDs, and runs `helm upgrade` with the HelmRelease's `upgrade` settings.
pub fn upgrade(release: &ReleasePass, target: &ReleaseTarget, storage: &HelmStorage) -> HelmResult {
    let settings = release.options.upgrade.clone().unwrap_or_default();
    let server_side = is_server_side(settings.server_side_apply, &storage.payload);
    if let Err(why) = chart_crds::apply(release, target, settings.crds, server_side)? {
        return Ok(Err(why));
    }
    let command = (command(release, "upgrade", &release.name, settings.timeout).arg(history_limit(release)))
        .arg(if on(settings.preserve_values) { "--reuse-values" } else { "--reset-values" })
        .args(apply_flags(server_side, settings.force))
        .arg(wait_flag(release, settings.disable_wait))
        .args(flags([
            (!on(settings.disable_wait_for_jobs), "--wait-for-jobs"),
            (!on(settings.disable_take_ownership), "--take-ownership"),
            (on(settings.disable_hooks), "--no-hooks"),
            (on(settings.disable_open_api_validation), "--disable-openapi-validation"),
            (on(settings.disable_schema_validation), "--skip-schema-validation"),
            (on(settings.cleanup_on_fail), "--cleanup-on-fail"),
        ]));
    deliver(release, command, target, awaited(settings.disable_wait, settings.disable_wait_for_jobs))
}

/// Runs `helm rollback` to `revision` with the HelmRelease's `rollback` settings.
pub fn roll_back(release: &ReleasePass, revision: u64, storage: &HelmStorage) -> HelmResult {
    let settings = release.options.rollback.clone().unwrap_or_default();
    let payload = storage.get(revision).map(|stored| stored.payload()).transpose()?.unwrap_or_default();
    let command = (command(release, "rollback", &release.name, settings.timeout).arg(revision.to_string()))
        .arg(history_limit(release))
        .args(apply_flags(is_server_side(settings.server_side_apply, &payload), settings.force))
        .arg(wait_flag(release, settings.disable_wait))
        .args(flags([
            (!on(settings.disable_wait_for_jobs), "--wait-for-jobs"),
            (on(settings.disable_hooks), "--no-hooks"),
            (on(settings.cleanup_on_fail), "--cleanup-on-fail"),
        ]));
    run(release, command, Some(awaited(settings.disable_wait, settings.disable_wait_for_jobs)))
}

/// Runs `helm uninstall` on the release `name`, which may no longer be the name in the spec.
pub fn uninstall(release: &ReleasePass, name: &str) -> HelmResult {
    let settings = release.options.uninstall.clone().unwrap_or_default();
    let command = (command(release, "uninstall", name, settings.timeout)
        .arg(wait_flag(release, settings.disable_wait)))
    .args(settings.deletion_propagation.map(|cascade| format!("--cascade={}", text(&json!(cascade)))))
    .args(flags([(on(settings.disable_hooks), "--no-hooks"), (on(settings.keep_history), "--keep-history")]));
    run(release, command, None)
}

/// Runs `helm test` with the HelmRelease's filters.
pub fn test(release: &ReleasePass) -> HelmResult {
    let settings = release.options.test.clone().unwrap_or_default();
    let filters = settings.filters.iter().flatten();
    let filters =
        filters.map(|filter| format!("--filter={}name={}", if on(filter.exclude) { "!" } else { "" }, filter.name));
    run(release, command(release, "test", &release.name, settings.timeout).args(filters), None)
}

/// The part of a helm command that all actions share. `timeout` is the action's own, if it has one.
fn command(release: &ReleasePass, verb: &str, name: &str, timeout: Option<Span>) -> Command {
    (release.environment.helm.command().args([verb, name]).env("KUBECONFIG", &release.kubeconfig))
        .flag("namespace", &release.namespace)
        .flag("timeout", timeout.or(release.options.timeout).unwrap_or(FLUX_TIMEOUT).to_string())
}

/// Helm's `--wait` flag for an action. Helm's watcher follows the same kstatus rules as Flux's poller, without the five
/// seconds between looks.
fn wait_flag(release: &ReleasePass, disabled: Option<bool>) -> &'static str {
    match release.options.wait_strategy.as_ref().map(|strategy| strategy.name) {
        _ if on(disabled) => "--wait=hookOnly",
        Some(WaitStrategyName::Legacy) => "--wait=legacy",
        Some(WaitStrategyName::Poller) | None => "--wait=watcher",
    }
}

/// What an action waits for beside its hooks.
fn awaited(disable_wait: Option<bool>, disable_wait_for_jobs: Option<bool>) -> Awaited {
    Awaited { workloads: !on(disable_wait), jobs: !on(disable_wait_for_jobs) }
}

/// The flags that choose between server-side apply, patching and replacing.
fn apply_flags(server_side: bool, force: Option<bool>) -> &'static [&'static str] {
    match (server_side, on(force)) {
        (true, _) => &["--server-side=true", "--force-conflicts"],
        (false, true) => &["--server-side=false", "--force-replace"],
        (false, false) => &["--server-side=false"],
    }
}

/// Whether an action applies on the server. Under `auto`, it does as the `stored` revision did.
fn is_server_side(mode: Option<ApplyMode>, stored: &Value) -> bool {
    match mode {
        Some(ApplyMode::Auto) | None => stored["apply_method"] == "ssa",
        Some(mode) => mode == ApplyMode::Enabled,
    }
}

/// The flag that limits how many revisions Helm keeps.
fn history_limit(release: &ReleasePass) -> String {
    format!("--history-max={}", release.options.max_history.unwrap_or(FLUX_MAX_HISTORY))
}

/// Runs an install or an upgrade with the target's chart and values and the HelmRelease's post-renderers.
fn deliver(release: &ReleasePass, command: Command, target: &ReleaseTarget, awaited: Awaited) -> HelmResult {
    let helm = &release.environment.helm;
    let renderer = FluxPostRenderer::start(helm, &release.environment.programs, &release.address, &release.options)?;
    let command =
        command.arg(&target.archive).args(helm.values_args(&target.values.clone().into())?).args(renderer.args());
    Ok(run(release, command, Some(awaited))?.map_err(|error| match renderer.error() {
        Some(why) => format!("error while running post render on the manifests: {why}"),
        None => error,
    }))
}

/// Runs helm until it ends or its wait can only time out. `awaited` is given only for an action that delivers objects.
///
/// There is no deadline here. The driver holds that: it stops the model, which kills the program.
fn run(release: &ReleasePass, command: Command, awaited: Option<Awaited>) -> HelmResult {
    let mut jobs = awaited.map(|_| JobHold::new(release));
    let mut watch = release.environment.cluster.watch_for_stall(awaited.unwrap_or_default());
    // Flux discovers the cluster's kinds anew for each pass.
    let cache = tempfile::tempdir_in(release.environment.helm.home())?;
    let child = command.env("KUBECACHEDIR", cache.path()).start()?;
    while !child.has_exited() {
        release.stop.check()?;
        if let Some(jobs) = &mut jobs {
            jobs.hold_new()?;
        }
        if let Some(message) = watch.poll()? {
            child.terminate(FLUX_TIMEOUT.0);
            fail_pending(&release.api, &release.namespace, &release.name)?;
            return Ok(Err(message));
        }
        pause(Duration::from_millis(10))?;
    }
    let output = child.wait(Duration::ZERO)?;
    if output.success() {
        return Ok(Ok(()));
    }
    let error = Helm::error(&output);
    Ok(Err(error.trim_start_matches("INSTALLATION FAILED: ").trim_start_matches("UPGRADE FAILED: ").into()))
}
