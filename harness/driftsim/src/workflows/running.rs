//! A release that runs on the user's cluster, as the start of a command.

use anyhow::{Result, bail};
use driftsim_cluster::CopyScope;
use driftsim_core::{
    InputError,
    copy::ClusterCopy,
    object::{items, text},
    plan::{Selection, check_namespace, check_release_name},
    stored_release::{StoredRelease, manifest_objects},
    values::Values,
};
use driftsim_host::sources::Chart;

use super::ReleaseOptions;
use crate::runner::Runner;

/// A release, found on a copy of its cluster.
pub(super) struct RunningRelease {
    /// The user's options, with the release's name, its namespace and the copy filled in.
    pub options: ReleaseOptions,
    pub chart_name: String,
    pub chart_version: String,
}

impl RunningRelease {
    /// Copies the release, and all that an upgrade to the chart `next` may touch.
    pub fn find(runner: &Runner, name: &str, flags: &ReleaseOptions, next: Option<&Chart>) -> Result<Self> {
        refuse_idle_flags(name, flags)?;
        let namespace = flags.namespace.clone().map_or_else(|| runner.default_namespace(), Ok)?;
        let mut scope = CopyScope { namespaces: [namespace.clone()].into(), ..CopyScope::default() };
        let mut copy = runner.copy(&scope)?;
        if let Some(refusal) =
            copy.origin.lack_of("", "Secret", Some(&namespace)).and_then(|lack| lack.refusal.as_ref())
        {
            bail!("Helm's record of the release cannot be read: {refusal}\n  help: use a login that may list Secrets");
        }
        let stored = copy.release(name, &namespace)?;
        if let Some(chart) = next.filter(|_| runner.reads_cluster())
            && widen(&mut scope, &copy, &rendered(runner, chart, &stored, &copy, flags)?)
        {
            copy = runner.copy(&scope)?;
        }
        let metadata = &stored.payload()?["chart"]["metadata"];
        let options = ReleaseOptions {
            release: Some(name.into()),
            namespace: Some(namespace),
            copy: Some(copy),
            ..flags.clone()
        };
        Ok(Self {
            options,
            chart_name: text(&metadata["name"]).into(),
            chart_version: text(&metadata["version"]).into(),
        })
    }
}

/// The `configured` selection, but with only the `chosen` engines and clusters. The copy decides those, and not the
/// settings with which a chart is tested.
pub(super) fn selection_on_copy(configured: Selection, chosen: &Selection) -> Selection {
    let Selection { engines, kubernetes, clusters, .. } = chosen.clone();
    Selection { engines, kubernetes, clusters, ..configured }
}

fn refuse_idle_flags(name: &str, flags: &ReleaseOptions) -> Result<(), InputError> {
    check_release_name(name)?;
    if flags.release.as_ref().is_some_and(|other| other != name) {
        return Err(
            InputError::new(format!("--release names another release than release:{name}")).help("leave it out")
        );
    }
    if !flags.old_values.is_empty() || !flags.old_set.is_empty() {
        let error = InputError::new(format!("release:{name} has the values that Helm has stored"));
        return Err(error.help("leave out --old-values and --old-set"));
    }
    Ok(())
}

/// What the chart is likely to render in the upgrade. It is empty if the chart does not render without a cluster.
fn rendered(
    runner: &Runner,
    chart: &Chart,
    stored: &StoredRelease,
    copy: &ClusterCopy,
    flags: &ReleaseOptions,
) -> Result<String> {
    let mut values = Values::from(stored.config()?);
    flags.add_values_to(&mut values)?;
    let mut arguments =
        vec!["--include-crds".into(), "--is-upgrade".into(), format!("--kube-version={}", copy.origin.version)];
    for spec in copy.objects.iter().filter(|object| object.key().is_crd()).map(|crd| &crd["spec"]) {
        for version in items(&spec["versions"]) {
            let api = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
            arguments.push(format!("--api-versions={api},{api}/{}", text(&spec["names"]["kind"])));
        }
    }
    let arguments = Vec::from_iter(arguments.iter().map(String::as_str));
    let namespace = stored.secret.namespace().unwrap_or_default();
    let helm = runner.unit_loader().helm(None)?;
    Ok(helm.template(&stored.name, namespace, &chart.dir, &values, &arguments)?.unwrap_or_default())
}

/// Adds what a manifest touches and the copy lacks to the scope. Returns whether there was any.
fn widen(scope: &mut CopyScope, copy: &ClusterCopy, manifest: &str) -> bool {
    let mut is_wider = false;
    for object in manifest_objects(manifest) {
        if let Some(namespace) = object.namespace().filter(|own| !copy.origin.namespaces.contains(*own)) {
            is_wider |= check_namespace(namespace).is_ok() && scope.namespaces.insert(namespace.into());
        }
        let crd = object.as_crd();
        let exists = || copy.objects.iter().any(|own| own.key() == object.key());
        if object.key().is_crd() && !copy.origin.has_whole(crd.group(), crd.kind()) && exists() {
            is_wider |= scope.groups.insert(crd.group().into());
        }
    }
    is_wider
}
