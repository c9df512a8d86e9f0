//! The user's Applications, as the controller gets them.

use driftsim_core::{
    object::{Object, items, text},
    scenario::BuiltInBuilder,
};
use serde_json::{Value, json};

use super::{
    eligibility,
    inputs::{self, is_in_git, revision_of},
    projects,
};
use crate::{
    argocd::{
        application::{AUTOMATED_RETRIES, IN_CLUSTER, injected_bundles, is_manual},
        variables,
    },
    repository::{Declarations, Problem, RepositoryOrigin, SourceGateway, served_url},
};

/// Points a git source or generator at the gateway's commit. `field` holds its revision.
pub(super) fn serve(
    place: &mut Value,
    field: &str,
    revision: &str,
    origin: &RepositoryOrigin,
    gateway: &SourceGateway,
) -> Result<(), Problem> {
    let url = text(&place["repoURL"]).to_string();
    let tree = inputs::tree_of(origin, &url, revision)?;
    gateway.publish(&url, &tree).map_err(Problem::of)?;
    place["repoURL"] = served_url(&url).into();
    place[field] = tree.commit.as_str().into();
    Ok(())
}

/// Returns the spec of an Application's copy. `app` is the user's, with its own name and namespace.
pub(super) fn application_spec(
    app: &Object,
    origin: &RepositoryOrigin,
    declared: &Declarations,
    gateway: &SourceGateway,
) -> Result<Value, Problem> {
    let mut spec = app["spec"].clone();
    inputs::of(&spec, origin, false)?;
    let instance = match app.namespace().filter(|namespace| !eligibility::is_home(namespace, app, declared)) {
        Some(namespace) => format!("{namespace}_{}", app.name()),
        None => app.name().into(),
    };
    let sources = match items(&spec["sources"]).is_empty() {
        true => std::slice::from_mut(&mut spec["source"]),
        false => spec["sources"].as_array_mut().map_or(&mut [][..], Vec::as_mut_slice),
    };
    for source in sources.iter_mut().filter(|source| source.is_object()) {
        let revision = revision_of(source);
        let own = source.clone();
        if let Some(builder) = inputs::builder_of(&own, origin)? {
            replace_plugin(source, builder);
        }
        if is_in_git(source) {
            serve(source, "targetRevision", &revision, origin, gateway)?;
        } else {
            origin.charts_at(text(&source["repoURL"]))?;
            source["targetRevision"] = revision.as_str().into();
        }
        // The repo server would fill these in from the copy, and children that inherit them would get the gateway's address.
        let served = text(&source["targetRevision"]).to_string();
        let short = |length| served.get(..length).unwrap_or(&served);
        let variables = [
            ("ARGOCD_APP_NAME", instance.as_str()),
            ("ARGOCD_APP_NAMESPACE", text(&app["spec"]["destination"]["namespace"])),
            ("ARGOCD_APP_PROJECT_NAME", projects::name_in(&app["spec"])),
            ("ARGOCD_APP_REVISION", &served),
            ("ARGOCD_APP_REVISION_SHORT", short(7)),
            ("ARGOCD_APP_REVISION_SHORT_8", short(8)),
            ("ARGOCD_APP_SOURCE_REPO_URL", text(&own["repoURL"])),
            ("ARGOCD_APP_SOURCE_PATH", text(&own["path"])),
            ("ARGOCD_APP_SOURCE_TARGET_REVISION", &revision),
        ];
        variables::write_into(source, &variables);
        inputs::check_remote_files(source, origin)?;
        // It names a program of the user's installation.
        source.get_mut("kustomize").and_then(Value::as_object_mut).map(|kustomize| kustomize.remove("version"));
    }
    spec["project"] = projects::copy_name(&app["spec"], declared).into();
    spec["destination"] = json!({"server": IN_CLUSTER, "namespace": text(&spec["destination"]["namespace"])});
    spec["ignoreDifferences"] = items(&spec["ignoreDifferences"]).iter().cloned().chain(injected_bundles()).collect();
    if !is_manual(&spec) || spec["syncPolicy"]["retry"].is_object() {
        // A retry starts when the cluster has settled, and not by the clock.
        let limit = spec["syncPolicy"]["retry"]["limit"].as_i64().unwrap_or(AUTOMATED_RETRIES);
        spec["syncPolicy"]["retry"] =
            json!({"limit": limit, "backoff": {"duration": "1h", "factor": 1, "maxDuration": "1h"}});
    }
    Ok(spec)
}

/// Has one of Argo CD's own builders build a source in place of its plugin.
fn replace_plugin(source: &mut Value, builder: BuiltInBuilder) {
    source.as_object_mut().map(|source| source.remove("plugin"));
    let settings = match builder {
        BuiltInBuilder::Kustomize => "kustomize",
        BuiltInBuilder::Helm => "helm",
        BuiltInBuilder::Directory => "directory",
    };
    source[settings] = json!({});
}

/// Keeps the user's name for the releases of a copy that has another.
pub(super) fn name_releases(copy: &mut Value, app: &Object, origin: &RepositoryOrigin) {
    for (index, _) in
        inputs::sources_of(&app["spec"]).iter().enumerate().filter(|(_, own)| inputs::is_chart(own, origin))
    {
        let source = if items(&copy["sources"]).is_empty() { &mut copy["source"] } else { &mut copy["sources"][index] };
        if text(&source["helm"]["releaseName"]).is_empty() {
            source["helm"]["releaseName"] = app.name().into();
        }
    }
}
