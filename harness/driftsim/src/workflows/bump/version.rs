//! Writes a version from the command line where a release's manifests hold theirs.

use std::path::Path;

use anyhow::Result;
use driftsim_core::{
    InputError,
    chart_ref::{Address, ChartRef},
    object::text,
    scenario::EngineKind,
};
use driftsim_host::sources::{Sources, version_in};
use serde_json::json;

use super::release::{ReleaseManifests, chart_source};

/// Gives a release's chart this version. `chart` says which of an Application's charts is meant.
pub(super) fn set(release: &mut ReleaseManifests, version: &str, chart: Option<&str>, sources: &Sources) -> Result<()> {
    let git_tag = |url: &str, current: &str| {
        let tags =
            ChartRef::repository(url, Path::new("")).ok().and_then(|repository| sources.git_tags(&repository).ok());
        spelt_as_in(&tags.unwrap_or_default(), current, version)
    };
    let mut object = release.object.to_value();
    let find = |kind: &str| release.support.iter().position(|object| object.kind() == kind);
    if release.engine() == EngineKind::ArgoCd {
        let source = chart_source(&mut object["spec"], chart)?;
        let is_in_git = source["chart"].is_null() && !text(&source["repoURL"]).starts_with("oci://");
        source["targetRevision"] =
            if is_in_git { git_tag(text(&source["repoURL"]), text(&source["targetRevision"])) } else { version.into() }
                .into();
    } else if let Some(index) = find("GitRepository").or(find("OCIRepository")).or(find("HelmChart")) {
        let mut source = release.support[index].to_value();
        let url = text(&source["spec"]["url"]);
        let current = text(&source["spec"]["ref"]["tag"]);
        let oci_tags = || {
            Address::parse(url)
                .ok()
                .and_then(|address| address.split_last().and_then(|(above, name)| sources.versions(&above, name).ok()))
        };
        match release.support[index].kind() {
            "GitRepository" => source["spec"]["ref"] = json!({"tag": git_tag(url, current)}),
            "OCIRepository" => {
                source["spec"]["ref"] =
                    json!({"tag": spelt_as_in(&oci_tags().unwrap_or_default(), current, version).replace('+', "_")})
            }
            _ => source["spec"]["version"] = version.into(),
        }
        release.support[index] = source.into();
    } else if find("HelmRepository").is_some() {
        object["spec"]["chart"]["spec"]["version"] = version.into();
    } else {
        return Err(InputError::new("the source of its chart is not in the files")
            .help("name the source's file too")
            .into());
    }
    release.object = object.into();
    Ok(())
}

/// The tag for the version `wanted`. `2.0.0` stands for `v2.0.0` or `shop-2.0.0`, if that is how the repository spells
/// its tags.
fn spelt_as_in(tags: &[String], current: &str, wanted: &str) -> String {
    let prefix =
        |tag: &str| version_in(tag).and_then(|version| tag.strip_suffix(&version.to_string()).map(String::from));
    let spellings =
        prefix(current).into_iter().chain(["".into(), "v".into()]).map(|prefix| format!("{prefix}{wanted}"));
    let mut others = tags.iter().filter(|tag| version_in(tag).is_some_and(|version| version.to_string() == wanted));
    spellings
        .into_iter()
        .find(|tag| tags.contains(tag))
        .or_else(|| others.next().filter(|_| others.next().is_none()).cloned())
        .unwrap_or(wanted.into())
}

#[cfg(test)]
mod tests {
    use super::spelt_as_in;

    #[test]
    fn a_version_takes_the_spelling_of_the_present_tag() {
        let tags = ["till-2.0.0", "shop-2.0.0", "v3.0.0"].map(String::from);
        assert_eq!(spelt_as_in(&tags, "shop-1.0.0", "2.0.0"), "shop-2.0.0");
        assert_eq!(spelt_as_in(&tags, "1.*", "3.0.0"), "v3.0.0");
        assert_eq!(spelt_as_in(&tags, "main", "2.0.0"), "2.0.0");
    }
}
