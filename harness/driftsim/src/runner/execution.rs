//! Runs trials side by side, each with the control trials that its recording calls for.

use std::sync::{Arc, Mutex};

use driftsim_cluster::{Provision, Reuse};
use driftsim_core::{
    InputError,
    history::History,
    judge::{Verdict, has_findings_since_move, judge},
    recording::{Control, ControlPurpose, Recording},
    report::{TrialReport, repetition},
};
use driftsim_host::process::check_interrupted;

use super::Runner;
use crate::{
    progress::TrialProgress,
    saving,
    trial::{Finished, Tools, Trial},
};

/// One run of a trial.
struct Job<'a> {
    trial: &'a Trial,
    /// The cell's label, with the number of the run if the trial is repeated.
    cell: String,
    name: String,
    /// The start of the names of the job's files.
    stem: String,
    /// Whether the job may start on a used control plane. Repeats count how often a race strikes, so none is run twice.
    may_reuse: bool,
}

impl Runner {
    /// Runs each trial once. The reports are in the order of `trials`.
    pub fn run(&self, trials: &[Trial]) -> Result<Vec<TrialReport>, InputError> {
        self.repeat(trials, 1)
    }

    /// Runs each trial `times` times, each time on a new cluster.
    pub fn repeat(&self, trials: &[Trial], times: usize) -> Result<Vec<TrialReport>, InputError> {
        self.run_with(trials, times, |_, _| Vec::new(), |_, report, _| report)
    }

    /// Runs each trial `times` times. `controls` gives the workflow's own control trials for a recording, before that is
    /// judged and saved. `keep` then takes what the workflow needs, since the recordings of a run may not fit in memory.
    pub fn run_with<T: Send>(
        &self,
        trials: &[Trial],
        times: usize,
        controls: impl Fn(&Trial, &Recording) -> Vec<Control> + Sync,
        keep: impl Fn(&Trial, TrialReport, Recording) -> T + Sync,
    ) -> Result<Vec<T>, InputError> {
        for same_plan in trials.chunk_by(|a, b| Arc::ptr_eq(&a.plan, &b.plan)) {
            self.fetch_sources(&same_plan[0].plan)?;
        }
        self.options.out.as_deref().map_or(Ok(()), saving::prepare)?;
        let jobs = self.jobs_for(trials, times);
        let queue = Mutex::new(jobs.iter().enumerate());
        let results = Mutex::new(Vec::new());
        let work = || {
            while let Some((index, job)) = { queue.lock().unwrap().next() } {
                let progress = self.progress.trial(&job.name, index + 1, jobs.len());
                let mut finished = self.run_confirmed(job, &progress);
                let of_moves = self.move_controls(job.trial, &finished.recording, &progress);
                let of_workflow = controls(job.trial, &finished.recording);
                finished.recording.header.controls.extend(of_moves.into_iter().chain(of_workflow));
                let report = self.judge_and_save(job, &finished);
                progress.finish(&report);
                let result = keep(job.trial, report, finished.recording);
                results.lock().unwrap().push((index, result));
            }
        };
        std::thread::scope(|scope| {
            for _ in 0..self.jobs.min(jobs.len()) {
                scope.spawn(work);
            }
        });
        let mut results = results.into_inner().unwrap();
        results.sort_by_key(|(index, _)| *index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    /// Runs a control trial on a new control plane, and saves it. It is not counted, and its cluster is never kept.
    pub fn control(&self, purpose: ControlPurpose, trial: &Trial) -> Control {
        let provision = Provision { keep: false, ..self.tools.provision.clone() };
        let finished = self.record(trial, &Tools { provision, ..self.tools.clone() }, false, &|_| ());
        self.save_control(purpose, finished)
    }

    fn jobs_for<'a>(&self, trials: &'a [Trial], times: usize) -> Vec<Job<'a>> {
        let mut jobs = Vec::new();
        for trial in trials {
            for number in 1..=times {
                let cell = if times > 1 { repetition(&trial.cell.label(), number) } else { trial.cell.label() };
                let name = format!("{} [{cell}]", trial.plan.file.name);
                jobs.push(Job { trial, stem: self.stems.take(&name), cell, name, may_reuse: times == 1 });
            }
        }
        jobs
    }

    /// Runs a trial once. With `accepts_used`, it may get a control plane that an earlier trial has used.
    fn record(&self, trial: &Trial, tools: &Tools, accepts_used: bool, progress: &dyn Fn(&str)) -> Finished {
        let pools_planes = !self.options.no_reuse && !self.options.provision.keep;
        let reuse = pools_planes.then_some(Reuse { pool: &self.tools.planes, accepts_used });
        let mut finished = trial.run(tools, reuse, progress);
        trial.plan.context.record(&mut finished.recording);
        finished
    }

    /// The run of a job that counts. A used control plane may be to blame for anything but a pass, so such a run is made
    /// again on a new one. A failure that does not recur stays with the second run as its control.
    fn run_confirmed(&self, job: &Job, progress: &TrialProgress) -> Finished {
        let attempt = |accepts_used: bool| {
            let mut finished = self.record(job.trial, &self.tools, accepts_used, &|stage| progress.stage(stage));
            finished.recording.header.cell.clone_from(&job.cell);
            finished
        };
        let verdict = |finished: &Finished| judge(&History::new(&finished.recording), job.trial.policy).verdict;
        let first = attempt(job.may_reuse);
        if !first.recording.header.reused_control_plane || check_interrupted().is_err() {
            return first;
        }
        let first_verdict = verdict(&first);
        if first_verdict == Verdict::Pass {
            return first;
        }
        let mut second = attempt(false);
        if first_verdict == Verdict::Fail && verdict(&second) == Verdict::Pass {
            second.recording.header.controls.push(self.save_control(ControlPurpose::ReusedControlPlane, first));
        }
        second
    }

    /// For each move of the platform, the same trial without that move, if there is a finding to ask about.
    fn move_controls(&self, trial: &Trial, recording: &Recording, progress: &TrialProgress) -> Vec<Control> {
        let recorded_moves = &recording.header.moves;
        if self.options.skip_controls || recorded_moves.is_empty() || !has_findings_since_move(&History::new(recording))
        {
            return Vec::new();
        }
        let mut controls = Vec::new();
        for (planned, recorded) in trial.cell.moves().into_iter().zip(recorded_moves) {
            progress.stage(&format!("trying it without the move from {}", planned.title));
            let without = Trial { cell: planned.control, ..trial.clone() };
            controls.push(self.control(ControlPurpose::WithoutMove(recorded.title.clone()), &without));
        }
        controls
    }

    /// Gives a control trial a file name, and writes it there if the run has `--out`.
    fn save_control(&self, purpose: ControlPurpose, finished: Finished) -> Control {
        let header = &finished.recording.header;
        let stem = self.stems.take(&format!("{} [{}] control", header.scenario, header.cell));
        if let Some(out) = &self.options.out
            && let Err(error) = saving::save_control(&finished, out, &stem)
        {
            self.tell(&format!("{error:#}"));
        }
        Control::new(purpose, saving::control_file(&stem), finished.recording)
    }

    /// Judges a finished job, and saves it under `--out`. Without that, only a trial whose pods' logs matter is saved.
    fn judge_and_save(&self, job: &Job, finished: &Finished) -> TrialReport {
        let mut report = TrialReport::illustrated(&finished.recording, job.trial.policy);
        // The pods' logs are what explains a trial that does not pass, and they are gone with its cluster.
        let needs_logs = job.trial.cell.cluster.runs_pods() && report.judged.verdict != Verdict::Pass;
        if let Some(out) = &self.options.out {
            match saving::save(finished, out, &job.stem) {
                Ok(file) => report.recording = Some(file),
                Err(error) => report.doubt(format!("{error:#}")),
            }
        } else if needs_logs && !finished.logs.is_empty() {
            report.remarks.push(match saving::save_aside(finished, &job.stem) {
                Ok(dir) => format!("the recording and the logs are in {}", dir.display()),
                Err(error) => format!("{error:#}"),
            });
        }
        report
    }
}
