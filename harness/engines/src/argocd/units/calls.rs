//! The repo server's own calls of `helm template`, so that a trial can render an Application's charts just as it does.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, anyhow};
use driftsim_core::values::Values;

use super::inputs;
use crate::repository::{ChartUse, RepositoryOrigin};

/// One recorded call, with a copy of its chart and of each file that its arguments name.
pub(super) struct TemplateCall {
    dir: PathBuf,
    args: Vec<String>,
}

/// Moves the recorded calls from `spool` to `into`, and returns them. Of two calls for one chart and release only the
/// later counts, because the first may lack the dependencies.
pub(super) fn take(spool: &Path, into: &Path) -> Result<Vec<TemplateCall>> {
    let mut calls = Vec::new();
    for entry in fs::read_dir(spool)? {
        let entry = entry?;
        let mut call = TemplateCall { dir: PathBuf::new(), args: Vec::new() };
        call.dir = into.join(entry.file_name());
        fs::rename(entry.path(), &call.dir)?;
        call.args = fs::read_to_string(call.dir.join("args"))?.split_terminator('\0').map(Into::into).collect();
        calls.push((call.dir.join("args").metadata()?.modified()?, call));
    }
    calls.sort_by_key(|(time, _)| *time);
    let mut last: Vec<TemplateCall> = Vec::new();
    for (_, call) in calls {
        last.retain(|earlier| earlier.args != call.args || earlier.metadata() != call.metadata());
        last.push(call);
    }
    Ok(last)
}

impl TemplateCall {
    /// Whether Argo CD itself made the call. Otherwise Kustomize did, for one of its `helmCharts`.
    pub fn is_argo_cds(&self) -> bool {
        self.args.get(1).is_some_and(|chart| chart == ".")
    }

    fn metadata(&self) -> Option<Vec<u8>> {
        fs::read(self.dir.join("chart/Chart.yaml")).ok()
    }

    /// Returns the call's chart, values and flags. `shown` names the chart in reports. The API versions are left to the
    /// trial's cluster.
    pub fn chart_use(&self, origin: &RepositoryOrigin, shown: &str) -> Result<ChartUse> {
        let chart = Arc::new(origin.sources.chart_within(&self.dir, Path::new("chart"), shown)?);
        let given = |flag: &'static str| (1..self.args.len()).filter(move |index| self.args[index - 1] == flag);
        let last = |flag| given(flag).next_back().map(|index| self.args[index].clone());
        let mut values = Values::default();
        let has = |flag: &&str| self.args.iter().any(|arg| arg == flag);
        for index in given("--values") {
            let file = self.dir.join(index.to_string());
            if ["http://", "https://"].iter().any(|scheme| self.args[index].starts_with(scheme)) {
                fs::write(&file, inputs::download(origin, &self.args[index]).map_err(|problem| anyhow!("{problem}"))?)?;
            }
            values.push_file(&file)?;
        }
        given("--set").try_for_each(|index| values.push_set(&self.args[index]))?;
        given("--set-string").try_for_each(|index| values.push_strings_as_file(&self.args[index]))?;
        for index in given("--set-file") {
            let name = self.args[index].split('=').next().unwrap_or_default();
            let content = fs::read_to_string(self.dir.join(index.to_string()))?;
            values.push_strings_as_file(&format!(
                "{name}={}",
                content.replace('\\', r"\\").replace(',', r"\,").replace('{', r"\{")
            ))?;
        }
        Ok(ChartUse {
            release: last("--name-template").unwrap_or_default(),
            namespace: last("--namespace").filter(|name| !name.is_empty()).unwrap_or("default".into()),
            info: chart.info.clone(),
            published: chart.clone(),
            chart,
            values,
            skip_crds: !has(&"--include-crds"),
            args: ["--skip-tests", "--skip-schema-validation"].into_iter().filter(has).map(Into::into).collect(),
        })
    }
}
