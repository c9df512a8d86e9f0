//! The commit of the target branch that a change starts from.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::Result;
use driftsim_core::{InputError, chart_ref::ChartRef};
use driftsim_host::sources::WorkTree;

use super::{Gate, chart_testing::ChartTesting};
use crate::workflows::config::Config;

/// The commit that a gate compares the working tree with.
pub(super) struct Base {
    /// The branch or commit, as the user would call it.
    pub name: String,
    pub commit: String,
    /// The absolute paths of the files that differ from the commit.
    pub changed: BTreeSet<PathBuf>,
    /// Whether the change removes a Chart.yaml, so that a chart which the base lacks may have come from another folder.
    pub has_lost_a_chart: bool,
    /// A sentence which says that the settings name another commit, and that this does not count.
    pub remark: Option<String>,
}

impl Base {
    /// Finds the base from the flags, the settings and CI. The inner error says why there is none, where nobody has
    /// asked for one by `since`.
    pub fn find(git: &WorkTree, gate: &Gate, top: &Config, ct: &ChartTesting) -> Result<Result<Self, InputError>> {
        let pull_request = gate.pull_request.as_deref();
        let found = match gate.since.clone().or(top.get(|keys| &keys.since)) {
            Some(since) => Ok((since.clone(), git.merge_base(&since, "HEAD")?)),
            None => {
                let branch = ct.target_branch.as_deref().or(pull_request);
                fork_point(git, ct.remote.as_deref(), branch, ct.since.as_deref().unwrap_or("HEAD"))
            }
        };
        let (mut name, mut commit) = match found {
            Ok(found) => found,
            Err(why) => return Ok(Err(why)),
        };
        // A pull request may have written the settings, so they cannot have the last word on where it starts.
        let mut remark = None;
        let is_overruled = |start: &str| {
            let mut files = top.layers().iter().map(|layer| layer.place.file()).chain(ct.file.as_deref());
            let is_edited = files.any(|file| has_edited(git, start, file));
            match pull_request {
                Some(_) => is_edited || git.merge_base(&commit, start).ok().as_ref() != Some(&commit),
                None => is_edited && gate.charts.is_empty() && git.commit("HEAD").ok().as_ref() == Some(&commit),
            }
        };
        match fork_point(git, None, pull_request, "HEAD") {
            _ if gate.since.is_some() => {}
            Ok((target, start)) if start != commit && is_overruled(&start) => {
                remark = Some(format!(
                    "The settings compare with {name}, but the change starts from {target}, which counts."
                ));
                name = target;
                commit = start;
            }
            _ => {}
        }
        let changed = BTreeSet::from_iter(git.changed_since(&commit)?.iter().map(|file| git.root.join(file)));
        let has_lost_a_chart = changed.iter().any(|file| file.ends_with("Chart.yaml") && !file.exists());
        Ok(Ok(Self { name, commit, changed, has_lost_a_chart, remark }))
    }

    /// Whether the working tree is on the target branch itself.
    pub fn is_checked_out(&self, git: &WorkTree) -> bool {
        let own = git.branch("HEAD");
        own.is_some_and(|own| self.name == own || self.name.split_once('/').is_some_and(|(_, name)| name == own))
    }

    /// Whether the change brings the chart in `dir`. One that git ignores is not new for that.
    pub fn lacks(&self, git: &WorkTree, dir: &Path) -> bool {
        self.chart(git, dir).is_none()
            && dir.canonicalize().is_ok_and(|dir| self.changed.contains(&dir.join("Chart.yaml")))
    }

    /// The base's copy of the chart in the working tree's folder `dir`.
    pub fn chart(&self, git: &WorkTree, dir: &Path) -> Option<ChartRef> {
        let path = git.inside(dir).ok()?;
        git.file_at(&self.commit, &format!("./{path}/Chart.yaml"))?;
        Some(ChartRef::Git { repository: git.address.clone(), path, revision: self.commit.clone() })
    }
}

/// Whether the commits since `start` have changed `file`, or what it links to.
pub(super) fn has_edited(git: &WorkTree, start: &str, file: &Path) -> bool {
    let link =
        std::path::absolute(file).ok().and_then(|file| Some(file.strip_prefix(&git.root).ok()?.display().to_string()));
    let mut paths = link.into_iter().chain(git.inside(file).ok());
    paths.any(|path| git.file_at(start, &path) != git.file_at("HEAD", &path))
}

/// The name of `branch`, or else of the default one, and its newest commit that `head` has.
fn fork_point(
    git: &WorkTree,
    remote: Option<&str>,
    branch: Option<&str>,
    head: &str,
) -> Result<(String, String), InputError> {
    let name = target_branch(git, remote.unwrap_or("origin"), branch)?;
    let commit = git.merge_base(&name, head)?;
    Ok((name, commit))
}

/// The name of `branch`, or else of the default branch, as this clone has it.
fn target_branch(git: &WorkTree, remote: &str, branch: Option<&str>) -> Result<String, InputError> {
    let names = match branch {
        Some(branch) => vec![format!("{remote}/{branch}"), branch.into()],
        None => ["main", "HEAD", "master"]
            .map(|branch| format!("{remote}/{branch}"))
            .into_iter()
            .chain(["main".into(), "master".into()])
            .collect(),
    };
    let found = names.iter().find(|name| git.commit(name).is_ok());
    found.map(|name| git.branch(name).unwrap_or(name.clone())).ok_or_else(|| {
        InputError::new(format!("the target branch {} is not in this clone", names[0]))
            .help("fetch it, or name another with --since; in GitHub Actions, check out with `fetch-depth: 0`")
    })
}
