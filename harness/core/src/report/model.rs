use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    Account, ShardInfo,
    changes::Changes,
    evidence::Evidence,
    excerpt::{Excerpt, excerpts},
    inert_json,
    repeats::{Repeated, repeats},
};
use crate::{
    history::History,
    judge::{Judged, Policy, Verdict, judge},
    recording::{ChartInfo, Fidelity, Outcome, Recording, Simulated, StepKind, UnitState},
    scenario::EngineKind,
};

/// The JSON report. Fields may be added; none is renamed or removed.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    version: u32,
    pub trials: Vec<TrialReport>,
    pub not_run: Vec<NotRun>,
    /// Why the run as a whole proves less than it should. A run with any of these does not pass.
    pub inconclusive: Vec<String>,
    /// For a command that compares with a base: each changed file and unit, and whether it was tested.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub accounting: Vec<Account>,
    /// What the command has to say beside its trials.
    pub remarks: Vec<String>,
    /// What to do next, as sentences in which backticks enclose a command.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub next: Vec<String>,
    /// The command compared with a base, and what differs gave it or its shard no trial to run.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unchanged: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<ShardInfo>,
    /// How many results `merge` joined into this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merged: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) changes: Option<Changes>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) repeats: Vec<Repeated>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NotRun {
    pub scenario: String,
    pub reason: String,
}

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
    /// The names in `simulations`.
    pub(super) simulated: Vec<String>,
    pub simulations: Vec<Simulated>,
    pub remarks: Vec<String>,
    pub deny_warnings: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub reused_control_plane: bool,
    /// The name of its recording's file, where one was saved.
    pub recording: Option<String>,
    #[serde(skip)]
    pub(super) fidelity: Fidelity,
    #[serde(skip)]
    pub(super) gated_chart: Option<String>,
    /// By the place of their finding.
    #[serde(skip)]
    pub(super) excerpts: BTreeMap<usize, Excerpt>,
    #[serde(skip)]
    pub(super) evidence: Option<Arc<Evidence>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct StepReport {
    pub name: String,
    pub kind: StepKind,
    pub chart: Option<ChartInfo>,
    pub outcome: &'static str,
    /// For a repository: every unit in it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub units: Vec<UnitState>,
}

impl Report {
    pub fn new(trials: Vec<TrialReport>, not_run: Vec<NotRun>) -> Self {
        Self {
            version: 1,
            repeats: repeats(&trials),
            trials,
            not_run,
            inconclusive: Vec::new(),
            accounting: Vec::new(),
            remarks: Vec::new(),
            next: Vec::new(),
            unchanged: false,
            shard: None,
            merged: None,
            changes: None,
        }
    }

    /// Any other run without trials has tested nothing, so it does not pass.
    pub fn verdict(&self) -> Verdict {
        match (self.count(Verdict::Fail), self.count(Verdict::Inconclusive), self.trials.len()) {
            (1.., _, _) => Verdict::Fail,
            (0, 0, trials) if self.inconclusive.is_empty() && (trials > 0 || self.unchanged) => Verdict::Pass,
            _ => Verdict::Inconclusive,
        }
    }

    pub fn json(&self) -> String {
        inert_json(&serde_json::to_string_pretty(self).expect("a report is plain JSON")) + "\n"
    }

    pub(super) fn count(&self, verdict: Verdict) -> usize {
        self.trials.iter().filter(|trial| trial.judged.verdict == verdict).count()
    }

    /// Whether it tells of one repository, whose change and fresh start belong together.
    pub(super) fn is_of_a_repository(&self) -> bool {
        let has_units = |trial: &TrialReport| trial.steps.iter().any(|step| !step.units.is_empty());
        !self.trials.is_empty() && self.trials.iter().all(has_units)
    }

    /// The trials of each scenario, in the order run.
    pub(super) fn scenarios(&self) -> impl Iterator<Item = &[TrialReport]> {
        self.trials.chunk_by(|a, b| a.scenario == b.scenario)
    }

    /// The trials whose findings are told together: those of one repository, of one chart in a gate, or of one scenario.
    pub(super) fn subjects(&self) -> impl Iterator<Item = &[TrialReport]> {
        let is_one = self.is_of_a_repository() && self.trials.iter().all(|trial| trial.description.is_none());
        self.trials.chunk_by(move |a, b| {
            is_one || a.scenario == b.scenario || (a.gated_chart.is_some() && a.gated_chart == b.gated_chart)
        })
    }
}

impl StepReport {
    pub fn has_failed(&self) -> bool {
        ["failed", "stalled"].contains(&self.outcome)
    }
}

impl TrialReport {
    pub fn of(recording: &Recording, policy: Policy) -> Self {
        Self::judging(recording, &History::new(recording), policy)
    }

    /// With the timeline and the field diffs that the HTML page shows.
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

    fn judging(recording: &Recording, history: &History, policy: Policy) -> Self {
        let header = &recording.header;
        let steps = history.steps.iter().map(|step| StepReport {
            name: step.name.clone(),
            kind: step.kind,
            chart: step.chart.clone(),
            units: step.recorded_units().iter().copied().cloned().collect(),
            outcome: match step.outcome {
                Outcome::Succeeded => "succeeded",
                Outcome::Failed { .. } => "failed",
                Outcome::Stalled { .. } => "stalled",
                Outcome::Interrupted => "interrupted",
                Outcome::Skipped => "skipped",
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
            recording: None,
            fidelity: history.fidelity(),
            evidence: None,
        }
    }
}
