//! Live progress on standard error: a spinner for each trial on a terminal, plain lines elsewhere.

use std::{io::IsTerminal, time::Duration};

use driftsim_core::report::{TrialReport, paint_verdict, printable};
use driftsim_host::stderr::say;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

/// Where a run tells what it is doing.
pub struct Progress {
    bars: MultiProgress,
    /// Whether only downloads are shown.
    silent: bool,
}

/// The progress of one running trial.
pub struct TrialProgress<'a> {
    progress: &'a Progress,
    bar: ProgressBar,
    label: String,
}

impl Progress {
    pub fn on_stderr() -> Self {
        Self { bars: MultiProgress::new(), silent: false }
    }

    /// Shows downloads only: for test runners, which print their own lines.
    pub fn downloads_only() -> Self {
        Self { silent: true, ..Self::on_stderr() }
    }

    /// The bars that downloads add theirs to.
    pub fn bars(&self) -> MultiProgress {
        self.bars.clone()
    }

    /// Starts the line of the trial that is `number` of `total`.
    pub fn trial(&self, name: &str, number: usize, total: usize) -> TrialProgress<'_> {
        let label = format!("[{number}/{total}] {}", printable(name));
        TrialProgress { progress: self, bar: self.spinner(&label), label }
    }

    /// Starts a line that tells what goes on. It shows only in a terminal.
    pub fn spinner(&self, label: &str) -> ProgressBar {
        if self.silent || !std::io::stderr().is_terminal() {
            return ProgressBar::hidden();
        }
        let style =
            ProgressStyle::with_template("{spinner} {prefix}: {wide_msg} {elapsed}").expect("the template is valid");
        let bar = self.bars.add(ProgressBar::new_spinner().with_style(style).with_prefix(label.to_string()));
        bar.enable_steady_tick(Duration::from_millis(120));
        bar
    }

    /// Prints a line above the bars.
    pub fn print(&self, line: &str) {
        if !self.silent {
            self.bars.suspend(|| say(line));
        }
    }
}

impl TrialProgress<'_> {
    /// Says what the trial is doing now.
    pub fn stage(&self, stage: &str) {
        if self.bar.is_hidden() {
            self.progress.print(&format!("{}: {}", self.label, printable(stage)));
        }
        self.bar.set_message(printable(stage));
    }

    /// Replaces the trial's spinner with its verdict.
    pub fn finish(self, report: &TrialReport) {
        self.bar.finish_and_clear();
        self.progress.print(&format!(
            "{}: {} in {:.1} s",
            self.label,
            paint_verdict(report.judged.verdict),
            report.seconds
        ));
    }
}
