//! `repo` without PATH: every bootstrap of the repository, in one report.

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;
use driftsim_core::{
    InputError,
    report::{Account, Changed, NotRun, Report},
};
use driftsim_engines::{FoundBootstraps, find_bootstraps, helmfile::find_helmfiles};
use driftsim_host::process::check_interrupted;

use super::{Commits, Repo, root_of, tree_of, unread_by};
use crate::{runner::Runner, workflows::config::shown};

impl Repo {
    /// Tests each bootstrap of the repository that `path` is in.
    pub fn run_every_bootstrap(&self, runner: &Runner) -> Result<Report> {
        let commits = self.commits(runner)?;
        let Commits { head, base, config } = &commits;
        let mut bootstraps: FoundBootstraps =
            config.bootstraps().into_keys().map(|path| (path, "driftsim.yaml lists it")).collect();
        if bootstraps.is_empty() {
            // The base's count too, so that a change cannot escape its test by hiding a bootstrap.
            let states = base.iter().chain([head]);
            let trees = states.map(|state| tree_of(runner, state));
            let trees = trees.collect::<Result<Vec<_>>>()?;
            bootstraps.extend(trees.iter().flat_map(find_bootstraps));
            // Beside Argo CD or Flux, a helmfile only installs those.
            if bootstraps.is_empty() {
                let helmfiles = trees.iter().flat_map(|tree| find_helmfiles(tree));
                bootstraps.extend(helmfiles.map(|path| (path, "it is a helmfile that no other includes")));
                bootstraps
                    .keys()
                    .next()
                    .map_or(Ok(()), |first| Self { path: first.clone(), ..self.clone() }.refuse_for_helmfile())?;
            }
        }
        self.refuse_unusable(&bootstraps)?;
        let mut parts = Vec::new();
        for (path, reason) in &bootstraps {
            let repo = Self { path: shown(&root_of(head).join(path)), ..self.clone() };
            runner.tell(&format!("taking {} for a bootstrap, because {reason}", repo.path.display()));
            let part =
                if repo.path.exists() { repo.run_on(runner, commits.clone()) } else { Err(removed(&repo.path).into()) };
            check_interrupted()?;
            parts.push(match part {
                Err(error) if bootstraps.len() == 1 => return Err(error),
                part => (repo.path.display().to_string(), *reason, part),
            });
        }
        Ok(self.join(parts))
    }

    fn refuse_unusable(&self, bootstraps: &FoundBootstraps) -> Result<(), InputError> {
        if bootstraps.is_empty() {
            return Err(InputError::new("found no file or folder that bootstraps a cluster").help(
                "name what you apply by hand to a new cluster; for a chart, add \
                 `bootstraps: {FOLDER: {namespace: NAME, values: {KEY: VALUE}}}` to driftsim.yaml",
            ));
        } else if self.live && bootstraps.len() > 1 {
            let paths = Vec::from_iter(bootstraps.keys().map(|path| path.display().to_string()));
            return Err(InputError::new("the repository has several bootstraps, and a copy is of one cluster")
                .help(format!("name that cluster's: {}", paths.join(", "))));
        }
        Ok(())
    }

    /// Makes one report of the results for all bootstraps, each with its path and the reason to take it.
    fn join(&self, parts: Vec<(String, &str, Result<Report>)>) -> Report {
        let mut trials = Vec::new();
        let mut not_run = Vec::new();
        let mut unreached = Vec::new();
        let mut remarks = Vec::new();
        let mut next = Vec::new();
        let mut failures = Vec::new();
        let mut is_of_a_helmfile = false;
        let mut accounts: BTreeMap<Changed, Account> = BTreeMap::new();
        for (path, reason, part) in parts {
            let part = match part {
                Ok(part) => part,
                Err(error) => {
                    failures.push(format!("{path} was not tested: {error:#}"));
                    continue;
                }
            };
            if part.unchanged {
                unreached.push(NotRun {
                    scenario: path.clone(),
                    reason: format!("{reason}, but the change does not reach it"),
                });
            } else {
                remarks.push(format!("The bootstrap is {path}, because {reason}."));
            }
            is_of_a_helmfile |= part.is_of_a_helmfile;
            trials.extend(part.trials);
            not_run.extend(part.not_run);
            next.extend(part.next.into_iter().filter(|sentence| !next.contains(sentence)).collect::<Vec<_>>());
            for mut account in part.accounting {
                let is_unread = (account.status, account.reason.clone()) == unread_by(&path);
                if is_unread {
                    (_, account.reason) = unread_by("any bootstrap");
                }
                let says_more =
                    |known: &Account| account.status > known.status || (account.status == known.status && !is_unread);
                if accounts.get(&account.subject).is_none_or(says_more) {
                    accounts.insert(account.subject.clone(), account);
                }
            }
        }
        let accounts = accounts.into_values().collect();
        let mut report = if failures.is_empty() {
            Report::of_change(self.base_name(), trials, not_run, accounts)
        } else {
            next.push(
                "To choose the bootstraps yourself, list them in driftsim.yaml: `bootstraps: {PATH: {}}`.".into(),
            );
            // Whether anything has changed is unknown.
            let mut report = Report::new(trials, not_run);
            report.account(accounts);
            report
        };
        report.is_of_a_helmfile = is_of_a_helmfile;
        report.not_run.extend(unreached);
        report.remarks.extend(remarks);
        report.inconclusive.extend(failures);
        report.next = next;
        report
    }
}

fn removed(path: &Path) -> InputError {
    InputError::new("this bootstrap is not in the working tree, so what becomes of its cluster is unknown")
        .in_file(path.display())
}
