//! Writes a release's Application, and the requests that driftsim makes of any Application.

use driftsim_core::{
    object::ObjectKey,
    plan::Unit,
    recording::CA_INJECTOR,
    scenario::engines::{ArgoCdOptions, argocd::SyncBackoff},
};
use serde_json::{Value, json};

use super::{
    settings::{self, BACK_OFF_SECONDS, GROUP, NAMESPACE},
    source::ApplicationSource,
};

/// Argo CD's own limit for an automated sync. It has to be written out along with the back-off.
pub(super) const AUTOMATED_RETRIES: i64 = 5;

/// The time that an operation is backdated to.
pub(super) const LONG_AGO: &str = "2000-01-01T00:00:00Z";

pub(super) const IN_CLUSTER: &str = "https://kubernetes.default.svc";

/// The annotation that asks for a comparison. Argo CD removes it when it has compared.
pub(super) const REFRESH: &str = "argocd.argoproj.io/refresh";

/// Returns the key of the Application with this name in the controller's namespace.
pub(super) fn key(release: &str) -> ObjectKey {
    ObjectKey::new(GROUP, "Application", Some(NAMESPACE), release)
}

/// Returns an empty Application, with the finalizer that makes its deletion cascade.
pub(super) fn blank(release: &str) -> Value {
    let mut app = settings::object("Application", release, json!({}));
    app["metadata"]["finalizers"] = json!(["resources-finalizer.argocd.argoproj.io"]);
    app
}

/// A commit in a release's private git repository.
pub(super) struct Commit {
    pub url: String,
    pub revision: String,
}

/// Gives `app` the release's settings and sources at `commit`. With `by_hand`, an automated one is told to sync too.
pub(super) fn declare(app: &mut Value, release: &Unit, sources: &[ApplicationSource], commit: &Commit, by_hand: bool) {
    let Commit { url, revision } = commit;
    let options = &release.settings.argocd;
    let mut sources: Vec<Value> = sources.iter().map(ApplicationSource::spec).collect();
    for source in &mut sources {
        source["repoURL"] = url.as_str().into();
    }
    let mut spec = json!({
        "project": "default",
        "destination": {"server": IN_CLUSTER, "namespace": release.namespace},
        "syncPolicy": sync_policy(options),
        "ignoreDifferences": ignored_differences(options),
    });
    match &sources[..] {
        [only] => spec["source"] = only.clone(),
        _ => spec["sources"] = sources.into(),
    }
    drop_unset(&mut spec);
    app["spec"] = spec;
    app["metadata"]["annotations"] = json!(options.annotations.clone().unwrap_or_default());
    point_at(app, revision);
    if by_hand || options.automated().is_none() {
        request_sync(app, options, revision);
    }
}

/// Points `app` at a new commit. It names the commit rather than the branch, so that new files and new settings take effect together,
/// and every status says which commit it is about.
pub(super) fn point_at(app: &mut Value, revision: &str) {
    let spec = &mut app["spec"];
    match spec.get_mut("sources").and_then(Value::as_array_mut) {
        Some(sources) => sources.iter_mut().for_each(|source| source["targetRevision"] = revision.into()),
        None => spec["source"]["targetRevision"] = revision.into(),
    }
    if !app["operation"].is_object() {
        forget_operation(app);
    }
}

/// Removes the state of the last operation, so that any operation that shows from now on answers the new request.
pub(super) fn forget_operation(app: &mut Value) {
    if let Some(status) = app.get_mut("status").and_then(Value::as_object_mut) {
        status.remove("operationState");
    }
}

/// Whether an Application with this spec syncs only when it is told to.
pub(super) fn is_manual(spec: &Value) -> bool {
    let automated = &spec["syncPolicy"]["automated"];
    !automated.is_object() || automated["enabled"] == false
}

/// Asks for a comparison. It is no hard refresh, which would render again where Argo CD left alone would not.
pub(super) fn request_refresh(app: &mut Value) {
    app["metadata"]["annotations"][REFRESH] = "normal".into();
}

/// Ends the pause before the next self-heal or retry.
pub(super) fn end_back_off(app: &mut Value) {
    if let Some(finished) = app.pointer_mut("/status/operationState/finishedAt").filter(|time| time.is_string()) {
        *finished = LONG_AGO.into();
    }
}

/// Ends the pause of an operation that awaits its retry. With `is_last`, Argo CD gives up if that try fails too.
pub(super) fn retry_now(app: &mut Value, is_last: bool) {
    let state = &app["status"]["operationState"];
    if state["phase"] != "Running" || !state["finishedAt"].is_string() {
        return;
    }
    end_back_off(app);
    if is_last {
        let state = &mut app["status"]["operationState"];
        state["operation"]["retry"]["limit"] = state["retryCount"].clone();
    }
}

/// Returns the user's rules, and those that hide the simulated cluster's own `caBundle`s, which are no drift.
fn ignored_differences(options: &ArgoCdOptions) -> Vec<Value> {
    options.ignore_differences.iter().flatten().map(|rule| json!(rule)).chain(injected_bundles()).collect()
}

/// Returns the `ignoreDifferences` rules for the `caBundle`s that the simulated cluster injects.
pub(super) fn injected_bundles() -> [Value; 3] {
    let injected = [
        ("admissionregistration.k8s.io", "*WebhookConfiguration"),
        ("apiextensions.k8s.io", "CustomResourceDefinition"),
        ("apiregistration.k8s.io", "APIService"),
    ];
    injected.map(|(group, kind)| json!({"group": group, "kind": kind, "managedFieldsManagers": [CA_INJECTOR]}))
}

/// Returns the user's sync policy with a long pause between retries, which driftsim ends on purpose.
fn sync_policy(options: &ArgoCdOptions) -> Value {
    let mut policy = options.sync_policy.clone().unwrap_or_default();
    policy.automated = options.automated();
    if policy.automated.is_some() && policy.retry.is_none() {
        policy.retry.get_or_insert_default().limit = Some(AUTOMATED_RETRIES);
    }
    if let Some(retry) = &mut policy.retry {
        let duration = Some(format!("{BACK_OFF_SECONDS}s"));
        retry.backoff = Some(SyncBackoff { duration, factor: Some(1), max_duration: None });
    }
    json!(policy)
}

/// Writes what Argo CD's API server writes for `argocd app sync` of this revision.
fn request_sync(app: &mut Value, options: &ArgoCdOptions, revision: &str) {
    let prune = match options.automated() {
        Some(automated) => automated.prune == Some(true),
        None => options.operation.as_ref().and_then(|operation| operation.sync.as_ref()?.prune).unwrap_or(true),
    };
    let spec = &app["spec"];
    let policy = &app["spec"]["syncPolicy"];
    let revisions = spec["sources"].as_array().map(|sources| vec![revision; sources.len()]);
    let mut operation = json!({
        "initiatedBy": {"username": "driftsim"},
        "retry": policy["retry"],
        "sync": {"revision": revision, "revisions": revisions, "prune": prune, "syncOptions": policy["syncOptions"]},
    });
    drop_unset(&mut operation);
    app["operation"] = operation;
    forget_operation(app);
}

/// Removes nulls and empty lists at any depth.
fn drop_unset(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, value| !value.is_null() && *value != json!([]));
            map.values_mut().for_each(drop_unset);
        }
        Value::Array(list) => list.iter_mut().for_each(drop_unset),
        _ => {}
    }
}
