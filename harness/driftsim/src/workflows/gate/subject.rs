//! One chart under test: its releases, and the scenarios that they give.

use std::{
    path::Path,
    sync::{Arc, OnceLock},
};

use anyhow::Result;
use driftsim_core::{
    InputError,
    chart_ref::ChartRef,
    plan::{Delivery, Plan},
    recording::Control,
};
use driftsim_host::sources::{Naming, version_in};

use super::{
    Gate,
    baselines::{self, PastRelease, ReleaseFilter},
    drafts::{Drafts, GateCase},
    scope::{Chosen, GateScope},
};
use crate::runner::Runner;

/// How many releases are upgraded from, unless the user says.
const USUAL_LAST: usize = 3;

/// One chart of a gate, with all that is planned for it.
pub(super) struct GatedChart<'a> {
    pub drafts: Drafts<'a>,
    pub baselines: Vec<PastRelease>,
    pub cases: Vec<(GateCase, Arc<Plan>)>,
    /// The chart on the target branch, if findings are to be compared with that.
    pub in_base: Option<ChartRef>,
    pub remarks: Vec<String>,
    /// Why no upgrade is tested, although the chart differs from the one that the target branch has.
    pub lacks_upgrade: Option<String>,
    /// A control trial whose values give the chart an object, once an empty trial has asked for one.
    pub install_with_objects: OnceLock<Option<Control>>,
}

impl<'a> GatedChart<'a> {
    /// Finds the chart's releases, and plans a scenario for each release and each set of values.
    pub fn plan(gate: &'a Gate, runner: &'a Runner, scope: &GateScope, chosen: &Chosen) -> Result<Self> {
        let Chosen { dir, name, config, .. } = chosen;
        let candidate = ChartRef::parse(&dir.to_string_lossy(), Path::new(""), None)?;
        let has_namesake = scope.shared_names.contains(name);
        let drafts = Drafts {
            gate,
            runner,
            config: config.clone(),
            selection: config.selection(&gate.selection),
            title: if has_namesake { dir.display().to_string() } else { name.clone() },
            dir: dir.clone(),
            chart: runner.sources().chart(&candidate)?,
            candidate,
        };
        let in_base = scope.base.as_ref().and_then(|(git, base)| base.chart(git, dir));
        let mut subject = Self {
            drafts,
            baselines: Vec::new(),
            cases: Vec::new(),
            in_base,
            remarks: Vec::new(),
            lacks_upgrade: None,
            install_with_objects: OnceLock::new(),
        };
        subject.baselines = subject.find_baselines(scope)?;
        for case in subject.drafts.cases(&subject.baselines)? {
            subject.add(case)?;
        }
        let is_strict = gate.strict || config.get(|keys| &keys.strict) == Some(true);
        subject.in_base.take_if(|_| is_strict || !scope.has_change);
        Ok(subject)
    }

    /// The versions to upgrade from. There are none for a chart that has only a fresh install to pass.
    fn find_baselines(&mut self, scope: &GateScope) -> Result<Vec<PastRelease>> {
        let Drafts { gate, runner, config, title, dir, chart, .. } = &self.drafts;
        let range = gate.versions.clone().or_else(|| config.get(|keys| &keys.versions)?.parse().ok());
        let last = gate.last.or(config.get(|keys| &keys.last));
        let wanted = ReleaseFilter {
            naming: Naming { chart: Some(chart.info.name.clone()), prefix: config.get(|keys| &keys.tag_prefix) },
            from: gate.from.clone().or(config.get(|keys| &keys.from)),
            is_one_of_many: gate.charts.len() != 1,
            last: last.map_or(if range.is_some() { usize::MAX } else { USUAL_LAST }, usize::from),
            range,
            prereleases: gate.prereleases || config.get(|keys| &keys.prereleases) == Some(true),
        };
        let base = scope.base.as_ref().map(|(_, base)| base);
        let is_new = scope.base.as_ref().is_some_and(|(git, base)| base.lacks(git, dir));
        // To search the other tags would take a checkout of each.
        let may_have_releases = || {
            wanted.from.is_some()
                || base.is_some_and(|base| base.has_lost_a_chart)
                || baselines::has_named_tag(runner.sources(), dir, &wanted.naming)
        };
        let why = match (!is_new || may_have_releases()).then(|| baselines::find(runner, dir, chart, &wanted)) {
            Some(Ok(Ok(baselines))) => return Ok(baselines),
            Some(Ok(Err(why))) if !is_new => why,
            // The place where the other charts are published does not know a new one.
            Some(Err(error)) if !(is_new && gate.charts.is_empty() && error.is::<InputError>()) => return Err(error),
            _ => {
                self.remarks.push(format!("{title} is new, so it has only a fresh install to pass."));
                return Ok(Vec::new());
            }
        };
        let copy = self.in_base.as_ref().and_then(|reference| runner.sources().get_found(reference).ok());
        let is_same = copy.as_ref().is_some_and(|copy| copy.info.digest == chart.info.digest);
        let is_narrowed = !gate.charts.is_empty() && (wanted.range.is_some() || wanted.from.is_some());
        let earlier =
            self.in_base.as_ref().filter(|_| !is_narrowed && !is_same).zip(base).and_then(|(reference, base)| {
                let copy = copy.filter(|copy| copy.check_installable().is_ok())?;
                let is_wanted = |version: &_| wanted.range.as_ref().is_none_or(|range| range.holds(version));
                let version = version_in(&copy.info.version).filter(is_wanted)?;
                Some((PastRelease::new(version, reference.clone()), &base.name))
            });
        let said = why.to_string();
        let said = said.lines().next().unwrap_or_default();
        match earlier {
            Some((baseline, base)) => {
                self.remarks.push(format!("{title} is upgraded from {base}, since {said}."));
                Ok(vec![baseline])
            }
            None if !gate.charts.is_empty() => Err(why.into()),
            None => {
                self.remarks.push(format!("{title} has only a fresh install to pass, since {said}."));
                self.lacks_upgrade = (!is_same).then(|| format!("{title} has nothing to be upgraded from: {said}"));
                Ok(Vec::new())
            }
        }
    }

    /// Plans a case. One that would only repeat the start of another is left out.
    fn add(&mut self, case: GateCase) -> Result<()> {
        let plan = self.drafts.plan(&case)?;
        let own = &plan.file.name;
        let sources = self.drafts.runner.sources();
        let inputs = |plan: &Plan| -> Vec<_> {
            let input = |delivery: &Delivery| {
                let chart = delivery.source.as_chart().map(|source| source.chart.to_string());
                (
                    delivery.step.clone(),
                    sources.digest(&delivery.source).ok().or(chart),
                    delivery.source.values().cloned(),
                )
            };
            plan.deliveries().map(input).collect()
        };
        let is_same = |(earlier, other): &&(GateCase, Arc<Plan>)| {
            earlier.from() == case.from() && inputs(other).starts_with(&inputs(&plan))
        };
        match self.cases.iter().find(is_same) {
            Some((_, other)) => self
                .remarks
                .push(format!("`{own}` has the same inputs as `{}`, which stands for both.", other.file.name)),
            None => self.cases.push((case, plan)),
        }
        Ok(())
    }
}
