//! The report of one trial.

use std::{collections::BTreeMap, sync::Arc};

use serde::Serialize;

use super::{
    evidence::Evidence,
    excerpt::{Excerpt, excerpts},
};
use crate::{
    history::History,
    judge::{Judged, Policy, Verdict, judge},
    recording::{ChartInfo, CopyOrigin, Fidelity, Outcome, Recording, Simulated, StepKind, StepRole, UnitState},
    scenario::EngineKind,
};

/// One trial as the JSON report has it, with what the other formats need besides.
#[derive(Clone, Debug, Serialize)]
pub struct TrialReport {
    pub name: String,
    pub scenario: String,
    pub cell: String,
    pub description: Option<String>,
    pub engine: EngineKind,
    pub seconds: f64,
    #[serde(flatten)]
    pub judged: Judged,
    pub steps: Vec<StepReport>,
    pub programs: BTreeMap<String, String>,
    /// The names of the parts in `simulations`.
    pub(super) simulated: Vec<String>,
    pub simulations: Vec<Simulated>,
    pub remarks: Vec<String>,
    pub deny_warnings: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub reused_control_plane: bool,
    /// The cluster on whose copy the trial ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy: Option<CopyOrigin>,
    /// The name of the recording's file, where one was saved.
    pub recording: Option<String>,
    #[serde(skip)]
    pub(super) fidelity: Fidelity,
    /// The chart that the trial tests, if it is part of a gate.
    #[serde(skip)]
    pub(super) gated_chart: Option<String>,
    /// The manifest's lines for some findings, by the finding's index.
    #[serde(skip)]
    pub(super) excerpts: BTreeMap<usize, Excerpt>,
    /// What the HTML page draws. Only [`TrialReport::illustrated`] fills it.
    #[serde(skip)]
    pub(super) evidence: Option<Arc<Evidence>>,
}

/// One step as the JSON report has it.
#[derive(Clone, Debug, Serialize)]
pub struct StepReport {
    pub name: String,
    pub kind: StepKind,
    #[serde(skip)]
    pub role: StepRole,
    pub chart: Option<ChartInfo>,
    pub outcome: StepOutcome,
    /// Every unit that the step's source defines. Empty for one chart.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub units: Vec<UnitState>,
}

/// How a step ended, without the engine's message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum StepOutcome {
    Succeeded,
    Failed,
    Stalled,
    Interrupted,
    Skipped,
}

impl TrialReport {
    /// Judges a recording, together with those of its control trials.
    pub fn of(recording: &Recording, policy: Policy) -> Self {
        Self::judging(recording, &History::new(recording), policy)
    }

    /// As [`TrialReport::of`], with the timeline and the field diffs that the HTML page shows.
    pub fn illustrated(recording: &Recording, policy: Policy) -> Self {
        let history = History::new(recording);
        let report = Self::judging(recording, &history, policy);
        Self { evidence: Some(Evidence::of(recording, &history, &report.judged.findings).into()), ..report }
    }

    /// Adds a reason why the trial proves less than it should. A failure stays one.
    pub fn doubt(&mut self, reason: String) {
        self.judged.inconclusive.push(reason);
        if self.judged.verdict == Verdict::Pass {
            self.judged.verdict = Verdict::Inconclusive;
        }
    }

    /// Whether the trial delivers a repository, which defines its own units.
    pub(super) fn has_units(&self) -> bool {
        self.steps.iter().any(|step| !step.units.is_empty())
    }

    /// Whether the step of this name is a rollback.
    pub(super) fn is_rollback(&self, name: &str) -> bool {
        self.steps.iter().any(|step| step.name == name && step.kind == StepKind::Rollback)
    }

    /// The role of the step of this name.
    pub(super) fn role_of(&self, name: &str) -> Option<StepRole> {
        self.steps.iter().find(|step| step.name == name).map(|step| step.role)
    }

    fn judging(recording: &Recording, history: &History, policy: Policy) -> Self {
        let header = &recording.header;
        let steps = history.steps.iter().map(|step| StepReport {
            name: step.name.clone(),
            kind: step.kind,
            role: step.role,
            chart: step.chart.clone(),
            units: step.recorded_units().iter().copied().cloned().collect(),
            outcome: match step.outcome {
                Outcome::Succeeded => StepOutcome::Succeeded,
                Outcome::Failed { .. } => StepOutcome::Failed,
                Outcome::Stalled { .. } => StepOutcome::Stalled,
                Outcome::Interrupted => StepOutcome::Interrupted,
                Outcome::Skipped => StepOutcome::Skipped,
            },
        });
        let mut simulated: Vec<String> = header.simulated.iter().map(|part| part.name.clone()).collect();
        simulated.dedup();
        let judged = judge(history, policy);
        Self {
            name: format!("{} [{}]", header.scenario, header.cell),
            scenario: header.scenario.clone(),
            cell: header.cell.clone(),
            description: header.description.clone(),
            engine: header.engine,
            seconds: (recording.entries.last().map_or(0, |entry| entry.at) / 100) as f64 / 10.0,
            gated_chart: header.gated_chart.clone(),
            excerpts: excerpts(history, &judged.findings),
            judged,
            steps: steps.collect(),
            programs: header.programs.clone(),
            simulated,
            simulations: header.simulated.clone(),
            remarks: header.remarks.clone(),
            deny_warnings: policy.deny_warnings,
            reused_control_plane: header.reused_control_plane,
            copy: header.copy.clone(),
            recording: None,
            fidelity: history.fidelity(),
            evidence: None,
        }
    }
}
