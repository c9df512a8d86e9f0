//! Runs trials side by side, each with the control trials that its recording calls for.

use std::{collections::BTreeSet, sync::Arc};

use driftsim_cluster::{Provision, Reuse, WantedImage, pull_images};
use driftsim_core::{
    InputError,
    history::History,
    judge::{Verdict, has_findings_since_move, judge, upgrade_with_failed_container},
    recording::{Control, ControlPurpose, Recording},
    report::{TrialReport, repetition},
    scenario::ClusterKind,
};
use driftsim_host::{process::check_interrupted, sources::NamedBy, threads::side_by_side};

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
    /// The number of the run, if the trial is repeated.
    repetition: Option<usize>,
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
    /// Under `auto`, the result of a trial on kind follows that of its local one.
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
        let first = self.jobs_for(trials, times);
        let mut results = self.run_jobs(&first, &controls, &keep);
        let on_kind = Vec::from_iter(first.iter().zip(&results).map(|(job, (_, changed_images))| {
            let cell = job.trial.cell.on_kind().filter(|_| changed_images.is_some() && check_interrupted().is_ok())?;
            Some(Trial { cell, ..job.trial.clone() })
        }));
        let second =
            first.iter().zip(&on_kind).filter_map(|(job, trial)| Some(self.job(trial.as_ref()?, job.repetition)));
        let second = Vec::from_iter(second);
        let images = results.iter_mut().flat_map(|(_, images)| images.take().unwrap_or_default());
        let images = Vec::from_iter(BTreeSet::from_iter(images));
        let mut later = std::thread::scope(|scope| {
            scope.spawn(|| pull_images(&images));
            self.run_jobs(&second, &controls, &keep).into_iter()
        });
        let both = |((local, _), on_kind): (_, &Option<Trial>)| {
            [Some(local), on_kind.as_ref().and_then(|_| Some(later.next()?.0))].into_iter().flatten()
        };
        Ok(results.into_iter().zip(&on_kind).flat_map(both).collect())
    }

    /// Runs the jobs side by side. Returns what `keep` takes of each, and [`Self::images_for_kind`].
    fn run_jobs<T: Send>(
        &self,
        jobs: &[Job],
        controls: &(impl Fn(&Trial, &Recording) -> Vec<Control> + Sync),
        keep: &(impl Fn(&Trial, TrialReport, Recording) -> T + Sync),
    ) -> Vec<(T, Option<Vec<WantedImage>>)> {
        let run = |(index, job): &(usize, &Job)| {
            let progress = self.progress.trial(&job.name, index + 1, jobs.len());
            let mut finished = self.run_confirmed(job, &progress);
            let of_moves = self.move_controls(job.trial, &finished.recording, &progress);
            let fresh = self.fresh_install(job.trial, &finished.recording, &progress);
            let of_workflow = controls(job.trial, &finished.recording);
            finished.recording.header.controls.extend(of_moves.into_iter().chain(fresh).chain(of_workflow));
            let report = self.judge_and_save(job, &finished);
            progress.finish(&report);
            let images = self.images_for_kind(job.trial, &report, &finished.recording);
            (keep(job.trial, report, finished.recording), images)
        };
        side_by_side(&Vec::from_iter(jobs.iter().enumerate()), self.jobs, run)
    }

    /// For a trial under `auto` that passes and changes a container: the images that may be pulled while kind starts.
    fn images_for_kind(&self, trial: &Trial, report: &TrialReport, recording: &Recording) -> Option<Vec<WantedImage>> {
        let is_due = report.judged.verdict == Verdict::Pass && !report.judged.containers_not_run.is_empty();
        trial.cell.on_kind().filter(|_| is_due)?;
        let named_by = if trial.plan.context.is_bundled { NamedBy::Bundle } else { NamedBy::Change };
        let want = |image: &str| {
            let origin = self.sources().image_origin(image, named_by).ok()??;
            Some(WantedImage { name: image.into(), origin: Some(origin) })
        };
        let history = History::new(recording);
        let pods =
            history.ran().flat_map(|step| step.attempted().values()).filter_map(|declared| declared.object.pod());
        let images = pods.flat_map(|pod| pod.all_containers()).filter_map(|container| container.image());
        Some(images.filter(|image| !image.contains('@')).filter_map(want).collect())
    }

    /// For an upgrade on kind in which a container fails: the install of the new version on an empty cluster.
    fn fresh_install(&self, trial: &Trial, recording: &Recording, progress: &TrialProgress) -> Option<Control> {
        if trial.cell.cluster != ClusterKind::Kind || check_interrupted().is_err() {
            return None;
        }
        let plan = trial.plan.installing_afresh(&upgrade_with_failed_container(&History::new(recording))?)?;
        progress.stage("trying a fresh install");
        Some(self.control(ControlPurpose::FreshInstall, &Trial { plan: plan.into(), ..trial.clone() }))
    }

    /// Runs a control trial on a new control plane, and saves it. It is not counted, and its cluster is never kept.
    pub fn control(&self, purpose: ControlPurpose, trial: &Trial) -> Control {
        let provision = Provision { keep: false, ..self.tools.provision.clone() };
        let finished = self.record(trial, &Tools { provision, ..self.tools.clone() }, false, &|_| ());
        self.save_control(purpose, finished)
    }

    fn jobs_for<'a>(&self, trials: &'a [Trial], times: usize) -> Vec<Job<'a>> {
        let runs = |trial| (1..=times).map(move |number| self.job(trial, Some(number).filter(|_| times > 1)));
        trials.iter().flat_map(runs).collect()
    }

    fn job<'a>(&self, trial: &'a Trial, number: Option<usize>) -> Job<'a> {
        let cell = number.map_or_else(|| trial.cell.label(), |number| repetition(&trial.cell.label(), number));
        let name = format!("{} [{cell}]", trial.plan.file.name);
        Job { trial, stem: self.stems.take(&name), cell, name, repetition: number }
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
        // Repeats count how often a race strikes, so none may have to run twice.
        let first = attempt(job.repetition.is_none());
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
