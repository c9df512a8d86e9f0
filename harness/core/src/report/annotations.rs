//! Workflow commands that GitHub Actions shows on a pull request's files.

use super::{
    Report, TrialReport, counted,
    diagnostic::Diagnostic,
    escape::{clipped, printable},
    groups::{groups, is_open},
    sections::{self, SectionRole},
};
use crate::{FileLine, checks::Finding};

/// GitHub shows this many annotations of each level for a step.
const SHOWN: usize = 10;

/// GitHub's limit for a message is 4,096 characters.
const MESSAGE: usize = 3_500;

/// One message for GitHub to show, at a file's line if it has one.
struct Annotation {
    title: String,
    message: String,
    place: Option<FileLine>,
}

impl Report {
    /// A workflow command for each error and warning that nobody has accepted, and for each other reason not to pass.
    pub fn annotations(&self, locate: impl Fn(&TrialReport, &Finding) -> Option<FileLine>) -> String {
        let unplaced = |title: &str, message: String| Annotation { title: title.into(), message, place: None };
        let mut errors: Vec<_> = self.inconclusive.iter().map(|why| unplaced("Inconclusive", why.clone())).collect();
        let mut warnings = Vec::new();
        for trials in self.subjects() {
            let scenario = sections::title(trials);
            for group in groups(trials).iter().filter(|group| is_open(group.lead())) {
                let trial = group.lead_trial();
                let finding = &group.lead().finding;
                let told = Diagnostic::of(group, trials, false);
                let parts: String = told.parts.iter().map(|part| format!("\n{}: {}", part.label, part.text)).collect();
                if group.fails() { &mut errors } else { &mut warnings }.push(Annotation {
                    title: format!("{}: {}", finding.check, finding.object),
                    message: format!("{}\n{}\n{parts}\nScenario: {scenario}", told.headline, told.place),
                    place: locate(trial, finding),
                });
            }
            for list in sections::faults(trials) {
                let level = if list.role == SectionRole::Blocking { &mut errors } else { &mut warnings };
                level.push(unplaced(list.title, format!("{scenario}: {}", list.items.join("\n"))));
            }
        }
        let mut lines = String::new();
        for (level, mut annotations) in [("error", errors), ("warning", warnings)] {
            if annotations.len() > SHOWN {
                let more = counted(annotations.split_off(SHOWN - 1).len(), &format!("more {level}"));
                annotations.push(unplaced("driftsim", format!("The report has {more}.")));
            }
            lines.extend(annotations.iter().map(|annotation| annotation.command(level)));
        }
        lines
    }
}

impl Annotation {
    /// The line that makes GitHub show the annotation at this level.
    fn command(&self, level: &str) -> String {
        let data = |text: &str| printable(text).replace('%', "%25").replace('\n', "%0A");
        let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
        let place = self.place.as_ref().map(|FileLine { file, line }| format!("file={},line={line},", property(file)));
        let title = property(&clipped(&self.title, 200));
        let message = data(&clipped(&self.message, MESSAGE));
        format!("::{level} {}title={title}::{message}\n", place.unwrap_or_default())
    }
}
