//! Deletes a HelmRelease, and follows the uninstall that this sets off.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use driftsim_cluster::api::Reply;
use driftsim_core::{
    object::Object,
    recording::{Declared, Outcome, Role},
    scenario::engines::FluxOptions,
};
use serde_json::{Value, json};

use super::{
    events,
    follow::patience,
    installation::Installation,
    objects::{ReleaseAddress, spec_of},
    policy::on,
    status::ReleaseStatus,
};

/// How long held objects must stay as they are before nothing is expected to free them.
const QUIET: Duration = Duration::from_secs(3);

/// Kubernetes removes these itself once what they wait for has gone.
fn is_built_in(finalizer: &str) -> bool {
    let domain = finalizer.split('/').next().unwrap_or_default();
    ["foregroundDeletion", "orphan", "kubernetes.io", "customresourcecleanup.apiextensions.k8s.io"].contains(&domain)
        || ["batch.kubernetes.io", "service.kubernetes.io", "networking.k8s.io"].contains(&domain)
}

pub fn uninstall(flux: &Installation, release: &ReleaseAddress, options: &FluxOptions) -> Result<Outcome> {
    let key = release.release_key();
    let Some(old) = flux.api().get(&key)? else { return Ok(Outcome::Succeeded) };
    let declared = flux.stored_objects(release)?;
    let mark = flux.events.mark();
    if let Err(refusal) = delete(flux, &old, options)? {
        return Ok(Outcome::Failed { message: refusal.message });
    }
    // After a wait that times out Helm still runs these hooks, so the end is not plain before they have run.
    let ends_with_hooks = !on(options.uninstall.as_ref().and_then(|it| it.disable_hooks))
        && declared.iter().any(|it| it.object.annotation("helm.sh/hook").is_some_and(|on| on.contains("post-delete")));
    let mut seen = Vec::new();
    let mut since = Instant::now();
    let outcome = flux.wait_for(patience(options), || {
        let gone = flux.api().get(&key)?.is_none();
        let events = flux.events.since(mark, release);
        if let Some(message) = events::last(&events, &["UninstallFailed"]).map(|event| event.message.clone()) {
            // Once the storage is purged, the retry finds nothing to do and calls that a success.
            if gone || flux.newest_revision(release)?.is_none_or(|it| it.status == "uninstalled") {
                return Ok(Some(Outcome::Failed { message }));
            }
            if events::count(&events, "UninstallFailed") > 1 {
                let _ = flux.hide(release)?;
                return Ok(Some(Outcome::Stalled { message }));
            }
        }
        if gone {
            let _ = flux.api().delete(&release.repository_key())?;
            return Ok(Some(Outcome::Succeeded));
        }
        let terminating = if ends_with_hooks { Vec::new() } else { terminating(flux, &declared) };
        if terminating != seen {
            seen = terminating;
            since = Instant::now();
        }
        let held = seen.iter().filter(|object| object.key() != key && object.key() != release.chart_key());
        Ok(describe_held(held).filter(|_| since.elapsed() > QUIET).map(|message| Outcome::Stalled { message }))
    })?;
    if let Some(outcome) = outcome {
        return Ok(outcome);
    }
    let state = ReleaseStatus::of(&flux.api().get(&key)?.unwrap_or(old))?.summary();
    Ok(Outcome::Stalled {
        message: format!("{key} was still there {:?} after its deletion; {state}", patience(options)),
    })
}

/// helm-controller does not uninstall the release of a HelmRelease that is suspended when it is deleted.
pub fn orphan(flux: &Installation, release: &ReleaseAddress, options: &FluxOptions) -> Result<()> {
    let key = release.release_key();
    let Some(old) = flux.api().get(&key)? else { return Ok(()) };
    delete(flux, &old, &FluxOptions { suspend: Some(true), ..options.clone() })?
        .with_context(|| format!("cannot delete {key}"))?;
    let gone = flux.wait_for(patience(options), || Ok(flux.api().get(&key)?.is_none().then_some(())))?;
    gone.with_context(|| format!("helm-controller did not let the suspended {key} go"))?;
    flux.api().delete(&release.repository_key()).map(drop)
}

/// An uninstall that did not end well may have left the HelmRelease on its way out. Returns why it stays.
pub fn await_earlier_deletion(
    flux: &Installation,
    release: &ReleaseAddress,
    options: &FluxOptions,
) -> Result<Option<String>> {
    let key = release.release_key();
    let api = flux.api();
    if !api.get(&key)?.is_some_and(|old| old.is_terminating()) {
        return Ok(None);
    }
    let mark = flux.events.mark();
    let _ = flux.poke(release)?;
    let end = flux.wait_for(patience(options), || {
        let events = flux.events.since(mark, release);
        let fails_again = events::count(&events, "UninstallFailed") > 1;
        let failure = events::last(&events, &["UninstallFailed"]).filter(|_| fails_again);
        Ok(if api.get(&key)?.is_none() { Some(None) } else { failure.map(|event| Some(event.message.clone())) })
    })?;
    Ok(end.unwrap_or_else(|| Some(format!("the earlier {key} is still being deleted"))))
}

/// A step's settings hold for that step only, so those that steer an uninstall are put back first.
/// That happens out of the controller's sight, because a new spec would make it retry a failed release.
fn delete(flux: &Installation, old: &Object, options: &FluxOptions) -> Result<Reply<()>> {
    let release = ReleaseAddress::from(old);
    let wanted = spec_of(options);
    let fields = ["suspend", "timeout", "uninstall"];
    let patch = |value: &dyn Fn(&str) -> Value| json!({"spec": Value::from_iter(fields.map(|key| (key, value(key))))});
    let steps = || {
        if fields.iter().any(|key| wanted[key] != old["spec"][key]) {
            flux.hide(&release)??;
            flux.edit(&release, &patch(&|_| Value::Null))??;
            flux.edit(&release, &patch(&|key| wanted[key].clone()))??;
        }
        flux.api().delete(&old.key())??;
        // This fails if the HelmRelease has gone already.
        let _ = flux.poke(&release)?;
        anyhow::Ok(())
    };
    steps().map(Ok).or_else(|error| error.downcast().map(Err))
}

/// Everything that is being deleted, once Helm has asked for the deletion of all the release's objects.
fn terminating(flux: &Installation, declared: &[Declared]) -> Vec<Object> {
    let mirror = flux.cluster.mirror();
    let to_delete = declared
        .iter()
        .filter(|it| it.role == Role::Resource && it.object.annotation("helm.sh/resource-policy") != Some("keep"));
    let left: Vec<Object> = to_delete.filter_map(|it| mirror.get(&it.object.key())).collect();
    if left.is_empty() || !left.iter().all(Object::is_terminating) {
        return Vec::new();
    }
    mirror.all().into_iter().filter(Object::is_terminating).collect()
}

fn describe_held<'a>(objects: impl Iterator<Item = &'a Object>) -> Option<String> {
    let describe = |object: &Object| {
        let finalizer = object.finalizers().find(|name| !is_built_in(name))?;
        Some(format!("{} is held by the finalizer {finalizer}", object.key()))
    };
    let held: Vec<String> = objects.filter_map(describe).collect();
    (!held.is_empty()).then(|| format!("Flux's uninstall can only time out: {}", held.join("; ")))
}
