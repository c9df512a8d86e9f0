//! A chart's `crds/`, which Flux applies itself before each install and upgrade.

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use driftsim_cluster::api::Reply;
use driftsim_core::{object::Object, scenario::engines::flux::CrdPolicy, values::merge, yaml};
use driftsim_host::clock::Wait;
use flate2::read::GzDecoder;

use super::{
    release::{AS_HELM, ReleasePass},
    target::ReleaseTarget,
};

/// Applies the chart's CRDs as `policy` says, and waits until they are established. The inner error is the chart's
/// fault.
pub fn apply(
    release: &ReleasePass,
    target: &ReleaseTarget,
    policy: Option<CrdPolicy>,
    server_side: bool,
) -> Result<Result<(), String>> {
    let failed = |why: String| Ok(Err(format!("the CustomResourceDefinitions in crds/ cannot be applied: {why}")));
    if policy == Some(CrdPolicy::Skip) {
        return Ok(Ok(()));
    }
    let crds = match read(release, target)? {
        Ok(crds) => crds,
        Err(why) => return failed(why),
    };
    for crd in &crds {
        if let Err(refusal) = write(release, crd, policy == Some(CrdPolicy::CreateReplace), server_side)? {
            return failed(format!("{}: {refusal}", crd.key()));
        }
    }
    let mirror = release.environment.cluster.mirror();
    let pending =
        || crds.iter().find(|crd| !mirror.get(&crd.key()).is_some_and(|live| live.condition_is_true("Established")));
    let limit = release.environment.cluster.clock().duration(Wait::CrdEstablished);
    mirror.wait_for(limit, || release.stop.check().map(|()| pending().is_none().then_some(())))?;
    let Some(key) = pending().map(Object::key) else { return Ok(Ok(())) };
    let message = format!("{key} was not established in {limit:?}");
    let has_clash = |live: Object| live.condition("NamesAccepted").is_some_and(|names| names["status"] == "False");
    // Without a clash of names, the API server is only slow, and that is not the chart's fault.
    ensure!(mirror.get(&key).is_some_and(has_clash), message);
    failed(message)
}

/// Writes one CRD with the release's origin labels. Without server-side apply, an existing CRD is overwritten only if
/// `replaces` is set.
fn write(release: &ReleasePass, crd: &Object, replaces: bool, server_side: bool) -> Result<Reply<()>> {
    let api = &release.api;
    let mut wanted = crd.to_value();
    merge(&mut wanted["metadata"]["labels"], &release.address.origin_labels());
    // In Flux 2.8 `Create` is an apply like any other, and so overwrites what exists.
    if server_side {
        return Ok(api.apply(&wanted, true, AS_HELM)?.map(drop));
    }
    Ok(match api.get(&crd.key())? {
        None => api.create(&wanted, AS_HELM)?.map(drop),
        Some(live) if replaces => {
            wanted["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
            api.replace(&wanted, AS_HELM)?.map(drop)
        }
        Some(_) => Ok(()),
    })
}

/// Reads the CRDs of the chart and of its enabled subcharts. Flux applies them even if the templates do not render.
fn read(release: &ReleasePass, target: &ReleaseTarget) -> Result<Result<Vec<Object>, String>> {
    let mut files = Vec::new();
    unpack(&fs::read(&target.archive)?, Path::new(""), &mut files)?;
    let is_manifest =
        |path: &Path| path.extension().is_some_and(|ending| ending == "yaml" || ending == "yml" || ending == "json");
    let shipped: Vec<_> = files.iter().filter(|(path, _)| folder(path) == "crds" && is_manifest(path)).collect();
    let text = if shipped.iter().any(|(path, _)| path.starts_with("charts")) {
        // Which subcharts are enabled is for Helm to say.
        let helm = &release.environment.helm;
        let dir = tempfile::tempdir_in(release.environment.helm.home())?;
        for (path, content) in files.iter().map(|(path, content)| (dir.path().join(path), content)) {
            fs::create_dir_all(path.parent().unwrap_or(dir.path()))?;
            fs::write(path, content)?;
        }
        let version = release.environment.cluster.version();
        let flags = ["--include-crds", "--skip-schema-validation", "--kube-version", &version];
        match helm.template("release-name", "default", dir.path(), &target.values.clone().into(), &flags)? {
            Ok(text) => text,
            Err(error) => return Ok(Err(error)),
        }
    } else {
        shipped.iter().map(|(_, content)| String::from_utf8_lossy(content)).collect::<Vec<_>>().join("\n---\n")
    };
    let objects = yaml::objects("crds/", &text).map_err(|error| error.to_string());
    Ok(objects.map(|all| {
        all.into_iter().map(|document| Object::from(document.value)).filter(|object| object.key().is_crd()).collect()
    }))
}

/// The first folder of a path within its own chart or subchart.
fn folder(path: &Path) -> &str {
    path.iter().step_by(2).find(|part| *part != "charts").and_then(|part| part.to_str()).unwrap_or_default()
}

/// Adds every file of a chart archive except the templates to `files`, and opens packed subcharts on the way.
fn unpack(archive: &[u8], root: &Path, files: &mut Vec<(PathBuf, Vec<u8>)>) -> Result<()> {
    for entry in tar::Archive::new(GzDecoder::new(archive)).entries()? {
        let mut entry = entry?;
        let inner: PathBuf = entry.path()?.components().skip(1).collect();
        let stays_inside = inner.components().all(|part| matches!(part, std::path::Component::Normal(_)));
        let path = root.join(inner);
        if !stays_inside || !entry.header().entry_type().is_file() || folder(&path) == "templates" {
            continue;
        }
        let mut content = Vec::new();
        entry.read_to_end(&mut content)?;
        if folder(&path).is_empty() && path.extension().is_some_and(|extension| extension == "tgz") {
            unpack(&content, &path.with_extension(""), files)?;
        } else {
            files.push((path, content));
        }
    }
    Ok(())
}
