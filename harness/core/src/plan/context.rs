//! What a command knows of a scenario beyond what a scenario file can say.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use crate::{
    object::ObjectKey,
    recording::{Control, Event, Header, Recording, UnitStatus},
    scenario::EngineRange,
};

/// The facts of a plan that come from its command. They go into the recording of each of the plan's trials.
#[derive(Clone, Debug, Default)]
pub struct PlanContext {
    /// The chart that a gate tests.
    pub gated_chart: Option<String>,
    /// Why the command leaves out each of these units. A trial would take them for units that the change does not reach.
    pub left_out: BTreeMap<ObjectKey, String>,
    /// The control trials that have run already.
    pub controls: Vec<Control>,
    /// Whether the scenario comes from a bundle, and so perhaps from a stranger.
    pub is_bundled: bool,
    /// For a bundle: where each chart came from, by the path of its copy.
    pub chart_origins: BTreeMap<PathBuf, BundledChart>,
    /// For a bundle: the engines of each recorded trial, with the versions of its programs.
    pub recorded_programs: Vec<(EngineRange, BTreeMap<String, String>)>,
}

/// What a chart loses by being copied into a bundle.
#[derive(Clone, Debug)]
pub struct BundledChart {
    pub reference: String,
    pub tag: Option<String>,
}

impl PlanContext {
    /// Adds these facts to the recording of a trial that has just ended.
    pub fn record(&self, recording: &mut Recording) {
        for entry in &mut recording.entries {
            match &mut entry.event {
                Event::Member(state) if state.status == UnitStatus::LeftOut => {
                    if let Some(reason) = self.left_out.get(&state.unit) {
                        state.reason.clone_from(reason);
                    }
                }
                Event::StepStart(start) => {
                    if let Some(chart) = &mut start.chart
                        && let Some(origin) = self.chart_origins.get(Path::new(&chart.reference))
                    {
                        chart.reference.clone_from(&origin.reference);
                        chart.tag.clone_from(&origin.tag);
                    }
                }
                _ => {}
            }
        }
        let remark = self.remark_on_programs(&recording.header);
        recording.header.remarks.extend(remark);
        recording.header.gated_chart.clone_from(&self.gated_chart);
        recording.header.controls.clone_from(&self.controls);
    }

    /// Names the programs of the bundle's most similar trial that this trial did not use.
    fn remark_on_programs(&self, header: &Header) -> Option<String> {
        let unused_of = |programs: &BTreeMap<String, String>| -> Vec<String> {
            let differing = programs.iter().filter(|(name, version)| header.programs.get(*name) != Some(version));
            differing.map(|(name, version)| format!("{name} {version}")).collect()
        };
        let alike = self.recorded_programs.iter().filter(|(engines, _)| *engines == header.engines());
        let unused = alike.map(|(_, programs)| unused_of(programs)).min_by_key(Vec::len)?.join(", ");
        (!unused.is_empty()).then(|| format!("the bundle was recorded with {unused}, which this trial did not use"))
    }
}
