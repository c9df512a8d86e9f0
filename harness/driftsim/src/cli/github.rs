//! Annotations and the job summary, when running under GitHub Actions.

use std::{
    env,
    fs::OpenOptions,
    io::Write,
    path::{Path, PathBuf},
};

use driftsim_core::{
    FileLine,
    checks::Finding,
    report::{Report, TextOptions, TrialReport},
    yaml,
};
use driftsim_host::stderr::say;

/// Writes the annotations and the job summary, if this process runs under GitHub Actions. GitHub's runner reads
/// commands on standard error too, which leaves standard output to the report.
pub fn publish(report: &Report, verbose: bool) {
    if env::var_os("GITHUB_ACTIONS").is_none_or(|value| value != "true") {
        return;
    }
    let root = env::var_os("GITHUB_WORKSPACE").map_or(".".into(), PathBuf::from).canonicalize();
    report.annotations(|trial, finding| locate(root.as_ref().ok()?, trial, finding)).lines().for_each(say);
    if let Some(path) = env::var_os("GITHUB_STEP_SUMMARY") {
        let summary = format!("\n{}", report.markdown(TextOptions { verbose }));
        let file = OpenOptions::new().create(true).append(true).open(path);
        if let Err(error) = file.and_then(|mut file| file.write_all(summary.as_bytes())) {
            say(format!("warning: cannot write the job summary: {error}"));
        }
    }
}

/// The file and line to annotate for a finding: that of the user's value at fault, or its template in the chart of its
/// step, or else that chart's Chart.yaml. Only files below `root` count, and the result starts from there.
fn locate(root: &Path, trial: &TrialReport, finding: &Finding) -> Option<FileLine> {
    let within = |path: PathBuf| path.canonicalize().ok().filter(|path| path.starts_with(root) && path.is_file());
    let from_root =
        |file: &Path, line| Some(FileLine { file: file.strip_prefix(root).ok()?.to_string_lossy().into(), line });
    if let Some(place) = &finding.value_place
        && let Some(file) = within(place.file.clone().into())
    {
        return from_root(&file, place.line);
    }
    let (earlier, later) = trial.steps.split_at_checked(finding.step_index + 1)?;
    let charts = earlier.iter().rev().chain(later).filter_map(|step| step.chart.as_ref());
    // A template's name starts with its chart's.
    let (name, template) = finding.template.as_deref().and_then(|path| path.split_once('/')).unzip();
    let charts = charts.filter(|chart| name.is_none_or(|name| name == chart.name));
    let find = |file: &str| charts.clone().find_map(|chart| within(Path::new(&chart.reference).join(file)));
    let file = template.and_then(find).or_else(|| find("Chart.yaml"))?;
    let line = yaml::read_text(&file).ok().and_then(|text| line_of(&text, &finding.object.kind, &finding.object.name));
    from_root(&file, line.unwrap_or(1))
}

/// The number of the `kind` line in the document that spells out the name, or else in the first document of that kind.
fn line_of(template: &str, kind: &str, name: &str) -> Option<usize> {
    let says = |line: &str, key: &str, value: &str| {
        line.strip_prefix(key).is_some_and(|rest| rest.trim().trim_matches(['"', '\'']) == value)
    };
    let lines: Vec<(usize, &str)> = (1..).zip(template.lines()).collect();
    let documents = lines.split(|(_, line)| line.starts_with("---")).filter_map(|document| {
        let (number, _) = document.iter().find(|(_, line)| says(line, "kind:", kind))?;
        Some((!document.iter().any(|(_, line)| says(line.trim_start(), "name:", name)), *number))
    });
    documents.min().map(|(_, number)| number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_is_that_of_the_named_object_or_the_first_of_its_kind() {
        let template = "kind: Service\n---\nkind: Secret\nmetadata:\n  name: a\n---\n# b\nkind: Secret\nmetadata:\n  name: \"b\"\n";
        let lines =
            [("Secret", "b"), ("Secret", "other"), ("Pod", "a")].map(|(kind, name)| line_of(template, kind, name));
        assert_eq!(lines, [Some(8), Some(3), None]);
    }
}
