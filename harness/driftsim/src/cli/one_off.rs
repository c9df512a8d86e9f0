//! The scenarios that `upgrade` and `drift` stand for.

use std::{path::Path, sync::Arc};

use anyhow::Result;
use driftsim_core::{
    InputError,
    chart_ref::ChartRef,
    plan::{Plan, Selection},
    recording::ChartInfo,
    scenario::{
        self, Apply, Deliver, DriftStep, OneOrMany, ReleaseStep, SCENARIO_VERSION, Scenario, ScenarioFile, Step,
    },
};

use super::{arguments::Release, workflows};
use crate::{runner::Runner, trial::Trial};

/// The plan's trials. With `save`, its scenario is written there first.
pub fn trials(runner: &Runner, plan: Plan, save: Option<&Path>, selection: &Selection) -> Result<Vec<Trial>> {
    let plan = Arc::new(plan);
    let trials = runner.trials(&plan, selection)?;
    if let Some(path) = save {
        workflows::save(&[plan], selection, path)?;
    }
    Ok(trials)
}

pub fn upgrade(runner: &Runner, [from, to]: [&str; 2], rollback: bool, release: &Release) -> Result<Plan> {
    let first = ChartRef::parse(from, Path::new(""), None)?;
    let second = ChartRef::parse(to, Path::new(""), Some(&first))?;
    let (old, new) = (info(runner, &first)?, info(runner, &second)?);
    let mut steps = vec![
        Step::Upgrade(Deliver { chart: Some(to.into()), ..Deliver::default() }),
        Step::Upgrade(Deliver { name: Some("repeat".into()), ..Deliver::default() }),
    ];
    steps.extend(rollback.then(|| Step::Rollback(ReleaseStep::default())));
    steps.push(Step::Uninstall(ReleaseStep::default()));
    let name = format!("{} {} to {}", old.name, version(&old), version(&new));
    Ok(plan(name, from, &old, release, steps)?)
}

pub fn drift(runner: &Runner, chart: &str, release: &Release) -> Result<Plan> {
    let info = info(runner, &ChartRef::parse(chart, Path::new(""), None)?)?;
    let every = |name: &str, delete: bool| {
        let object = "*/*".parse().expect("the pattern is valid");
        Step::Drift(DriftStep {
            name: Some(name.into()),
            release: None,
            object,
            merge: None,
            json: None,
            nudge: !delete,
            delete,
        })
    };
    let name = format!("{} {} drift", info.name, version(&info));
    Ok(plan(name, chart, &info, release, vec![every("edit", false), every("delete", true)])?)
}

/// A chart that cannot be fetched for a reason other than its reference gets stand-in facts, and its trials say why.
fn info(runner: &Runner, chart: &ChartRef) -> Result<ChartInfo, InputError> {
    match runner.charts().get(chart).map_err(anyhow::Error::downcast::<InputError>) {
        Ok(chart) => Ok(chart.info.clone()),
        Err(Ok(mistake)) => Err(mistake),
        Err(Err(_)) => Ok(ChartInfo { name: "chart".into(), version: chart.to_string(), ..ChartInfo::default() }),
    }
}

fn version(info: &ChartInfo) -> &str {
    info.tag.as_deref().unwrap_or(&info.version)
}

/// Installs `chart`, applies the user's objects, and goes on with `later`.
fn plan(name: String, chart: &str, info: &ChartInfo, release: &Release, later: Vec<Step>) -> Result<Plan, InputError> {
    let install = Step::Install(Deliver {
        chart: Some(chart.into()),
        values_files: OneOrMany(release.values.clone()),
        set: OneOrMany(release.set.clone()),
        ..Deliver::default()
    });
    let objects =
        release.objects.iter().map(|file| Step::Apply(Apply { file: Some(file.clone()), ..Apply::default() }));
    let default_name = || workflows::release_name(&info.name);
    let block = scenario::Release { namespace: release.namespace.clone(), ..Default::default() };
    let scenario = Scenario {
        version: SCENARIO_VERSION,
        releases: [(release.release.clone().unwrap_or_else(default_name), block)].into(),
        steps: [install].into_iter().chain(objects).chain(later).collect(),
        ..Scenario::default()
    };
    Plan::new(ScenarioFile::built(name, scenario))
}
