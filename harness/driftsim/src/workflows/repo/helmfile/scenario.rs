//! Makes scenarios that do what `helmfile sync` does, first for the base and then for the change.

use std::{path::Path, sync::Arc};

use anyhow::Result;
use driftsim_core::{
    InputError,
    chart_ref::ChartRef,
    plan::{Plan, RepositorySource},
    recording::StepRole,
    scenario::{self, Deliver, OneOrMany, ReleaseStep, WrittenStep},
};
use driftsim_engines::{
    Problem,
    helmfile::{HelmfileChart, HelmfileRelease, ValuesText},
};
use driftsim_host::threads::{side_by_side, usual_count};
use serde_json::Map;

use super::{
    super::root_of,
    BASE_STEP, Commits,
    accounting::HelmfileLedger,
    selection::{ReleaseChange, batches},
};
use crate::{
    runner::Runner,
    workflows::{
        config::shown,
        draft::{Draft, ReleaseOptions},
    },
};

/// Writes the scenarios for one environment of a helmfile.
pub(super) struct ScenarioWriter<'a> {
    pub runner: &'a Runner,
    pub commits: &'a Commits,
    /// The start of each scenario's name.
    pub title: String,
}

impl ScenarioWriter<'_> {
    /// The plans that test `changes`. The ledger learns what becomes of each release.
    pub fn plans<'c>(
        &self,
        changes: Vec<ReleaseChange<'c>>,
        all: bool,
        ledger: &mut HelmfileLedger<'c>,
    ) -> Result<Vec<Arc<Plan>>> {
        ledger.expect(&changes);
        let batches = batches(&changes, all);
        let mut plans = Vec::new();
        for (index, batch) in batches.iter().enumerate() {
            let mut members = Vec::new();
            let mut not_checked = Vec::new();
            for (change, obstacle) in
                batch.iter().zip(side_by_side(batch, usual_count(), |change| self.obstacle(change)))
            {
                match obstacle? {
                    Some(why) if change.is_changed() => ledger.note_obstacle(change, why),
                    Some(why) => not_checked.push(format!("{}: {why}", change.id)),
                    None => members.push(*change),
                }
            }
            if members.iter().any(|change| change.is_changed() || (all && change.wanted().is_some())) {
                let context = &batch[0].id.context;
                let mut name = self.title.clone();
                name.extend((!context.is_empty()).then(|| format!(" for {context}")));
                name.extend((batches.len() > 1).then(|| format!(", part {}", index + 1)));
                plans.push(self.plan(name, &members, not_checked, ledger)?);
            }
        }
        Ok(plans)
    }

    /// Why a release cannot be delivered here. A chart that the change names and that does not exist is an error.
    fn obstacle(&self, change: &ReleaseChange) -> Result<Option<String>, InputError> {
        let old = change.running().zip(self.commits.base.as_ref());
        let new = change.wanted().filter(|_| change.is_changed()).map(|release| (release, &self.commits.head));
        for (release, state) in old.into_iter().chain(new) {
            let chart = match chart_of(release, state) {
                Ok(chart) => chart,
                Err(why) => return Ok(Some(why)),
            };
            match self.runner.sources().chart(&chart).map_err(Problem::of) {
                Err(Problem::Missing(why)) if state.revision.is_none() => {
                    return Err(InputError::new(why).within(change.id));
                }
                Err(problem) => return Ok(Some(problem.to_string())),
                Ok(_) => {}
            }
        }
        Ok(None)
    }

    fn plan<'c>(
        &self,
        name: String,
        members: &[ReleaseChange<'c>],
        not_checked: Vec<String>,
        ledger: &mut HelmfileLedger<'c>,
    ) -> Result<Arc<Plan>> {
        let Commits { head, base, config } = self.commits;
        let members = Vec::from_iter(members.iter().filter(|change| change.running().or(change.wanted()).is_some()));
        let first = members[0].id;
        let flags = ReleaseOptions {
            release: Some(first.name.clone()),
            namespace: Some(first.namespace.clone()),
            ..ReleaseOptions::default()
        };
        let mut draft = Draft::new(self.runner, &first.name, Default::default(), &flags, config)?;
        draft.scenario.not_checked = not_checked;
        for change in &members {
            let block = scenario::Release { namespace: Some(change.id.namespace.clone()), ..Default::default() };
            draft.scenario.releases.insert(change.id.name.clone(), block);
            let omissions = change.wanted().into_iter().flat_map(|release| release.omissions.keys());
            draft.scenario.not_checked.extend(omissions.map(|what| format!("the {what} of {}", change.id)));
        }
        if let Some(base) = base {
            let mut running = Vec::from_iter(members.iter().filter_map(|change| change.old_rank.zip(change.running())));
            running.sort_by_key(|(rank, _)| *rank);
            for (_, release) in running {
                let step = Deliver { released: true, ..self.step(BASE_STEP, release, base)? };
                draft.add_step(WrittenStep::Install(step), StepRole::Baseline);
            }
            draft.scenario.not_checked.push("a start on an empty cluster, which a run without --base tests".into());
        }

        // Helmfile uninstalls first, and begins with the releases that need others.
        let changed = members.iter().filter(|change| change.is_changed());
        for change in changed.clone().rev().filter(|change| change.wanted().is_none()) {
            let step = format!("uninstall {}", change.id.name);
            ledger.note_step(change, &name, &step);
            let step =
                ReleaseStep { name: Some(step), release: Some(change.id.name.clone()), continue_on_failure: true };
            draft.add_step(WrittenStep::Uninstall(step), StepRole::Change);
        }
        for (change, release) in changed.filter_map(|change| Some((change, change.wanted()?))) {
            let step = self.step(if change.running().is_some() { "upgrade" } else { "install" }, release, head)?;
            ledger.note_step(change, &name, step.name.as_deref().unwrap_or_default());
            match change.running() {
                Some(_) => draft.add_step(WrittenStep::Upgrade(step), StepRole::Change),
                None => draft.add_step(WrittenStep::Install(step), StepRole::FreshInstall),
            }
        }
        Ok(draft.finish(name, &[])?)
    }

    /// The step that delivers a release from one state of the repository. One release's failure must not hide another's.
    fn step(&self, verb: &str, release: &HelmfileRelease, state: &RepositorySource) -> Result<Deliver> {
        let file = |ValuesText { text, file }: &ValuesText| match file.as_ref().filter(|_| state.revision.is_none()) {
            Some(file) => Ok(shown(&root_of(state).join(file))),
            None => self.runner.scratch_file(text),
        };
        Ok(Deliver {
            name: Some(format!("{verb} {}", release.id.name)),
            release: Some(release.id.name.clone()),
            chart: Some(chart_of(release, state).map_err(InputError::new)?.expose()),
            values_files: OneOrMany(release.values.iter().map(file).collect::<Result<_>>()?),
            values: release.values.is_empty().then(Map::new),
            set: OneOrMany(release.set.clone()),
            helm: Some(release.flags.clone()),
            continue_on_failure: true,
            ..Deliver::default()
        })
    }
}

/// The reference of a release's chart in one state of the repository, or why it has none.
fn chart_of(release: &HelmfileRelease, state: &RepositorySource) -> Result<ChartRef, String> {
    Ok(match (release.chart.clone()?, &state.revision) {
        (HelmfileChart::Published(chart), _) => chart,
        (HelmfileChart::Own(path), None) => ChartRef::Local(shown(&root_of(state).join(path))),
        (HelmfileChart::Own(path), Some(commit)) => {
            let repository = ChartRef::repository(".", root_of(state)).map_err(|error| error.to_string())?;
            let path = if path == Path::new("") { ".".into() } else { path.display().to_string() };
            ChartRef::Git { repository, path, revision: commit.clone() }
        }
    })
}
