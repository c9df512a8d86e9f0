//! How a gate plans its trials, in git repositories made for the test. No cluster is started.

mod accounting;
mod releases;
mod scope;
mod settings;
mod strangers;

use std::{num::NonZeroUsize, sync::Arc};

use driftsim_core::{InputError, plan::Plan, scenario::EngineKind};
use serde_json::{Value, json};

use super::{Gate, PlannedGate};
use crate::workflows::testing::{TestRepository, runner};

impl TestRepository {
    fn release(&self, dir: &str, version: &str, tag: &str) -> &Self {
        self.chart(dir, version).commit().git(&format!("tag {tag}"))
    }

    /// The gate of the chart in `dir`, with its default options.
    fn gate(&self, dir: &str) -> Gate {
        Gate { charts: vec![self.path(dir)], ..self.changed() }
    }

    /// The gate with no path. It runs no trial.
    fn changed(&self) -> Gate {
        Gate { here: self.dir.path().into(), dry_run: true, ..Gate::default() }
    }

    /// Writes a chart that is named after its folder. `more` are further lines of Chart.yaml.
    fn named(&self, dir: &str, version: &str, more: &str) -> &Self {
        let name = dir.rsplit('/').next().unwrap();
        self.write(&format!("{dir}/Chart.yaml"), &format!("apiVersion: v2\nname: {name}\nversion: {version}\n{more}"))
    }

    /// Commits all files as the remote's branch of this name.
    fn push(&self, branch: &str) -> &Self {
        self.commit().git(&format!("update-ref refs/remotes/origin/{branch} HEAD"))
    }
}

impl Gate {
    fn last_one(self) -> Self {
        Self { last: Some(NonZeroUsize::MIN), ..self }
    }

    fn within(self, range: &str) -> Self {
        Self { versions: Some(range.parse().unwrap()), ..self }
    }

    fn planned(&self) -> Vec<Arc<Plan>> {
        let runner = runner();
        let mut plans: Vec<_> =
            PlannedGate::of(self, &runner).unwrap().trials.into_iter().map(|trial| trial.plan).collect();
        plans.dedup_by(|a, b| Arc::ptr_eq(a, b));
        plans
    }

    /// The names of the charts that it chooses.
    fn chosen(&self) -> Vec<String> {
        PlannedGate::of(self, &runner()).unwrap().charts.into_iter().map(|chart| chart.name).collect()
    }

    fn remarks(&self) -> String {
        PlannedGate::of(self, &runner()).unwrap().remarks.join("\n")
    }

    fn names(&self) -> Vec<String> {
        self.planned().iter().map(|plan| plan.file.name.trim_start_matches("app ").into()).collect()
    }

    #[track_caller]
    fn refuses(&self, message: &str) {
        let error = PlannedGate::of(self, &runner()).err().unwrap();
        assert!(error.is::<InputError>() && error.to_string().contains(message), "{error:#}");
    }
}
