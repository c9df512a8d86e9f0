//! Prints reports, and saves them for `--out`.

use std::{
    io::{ErrorKind, Write},
    path::Path,
};

use anyhow::{Context, Result};
use driftsim_core::{
    InputError,
    judge::Verdict,
    report::{Report, TextOptions},
};

use super::{
    flags::{Format, ReportFlags},
    github,
};
use crate::{saving, workflows::merge::JSON_FILE};

/// The file that `fix` saves beside the reports.
pub const FIX_FILE: &str = "fix.md";

/// The reports that `--out` saves, each with its format.
const FILES: [(&str, Format); 5] = [
    (JSON_FILE, Format::Json),
    ("report.txt", Format::Text),
    ("report.xml", Format::Junit),
    ("report.md", Format::Markdown),
    ("report.html", Format::Html),
];

/// Writes to standard output, with colours only on a terminal. A reader that has gone, such as `head`, is no error.
pub fn print(text: &str) -> Result<()> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error).context("cannot write to standard output"),
        _ => Ok(()),
    }
}

/// Prints the report, saves it in every format, and hands it to GitHub Actions. A failure of one spares the others.
pub fn report(report: &Report, reporting: &ReportFlags, out: Option<&Path>) -> Result<Verdict> {
    let printed = print(&render(report, reporting.format, reporting.verbose));
    if !reporting.no_github {
        github::publish(report, reporting.verbose);
    }
    if let Some(out) = out {
        save(report, reporting.verbose, out)?;
    }
    printed.map(|()| report.verdict())
}

/// Removes the reports that `out` holds, so that a run that ends early leaves none that is not its own.
pub fn clear(out: &Path) -> Result<(), InputError> {
    saving::refuse_link(out)?;
    for name in FILES.iter().map(|(name, _)| *name).chain([FIX_FILE]) {
        let path = out.join(name);
        saving::remove(&path)
            .map_err(|error| InputError::new(format!("cannot remove it: {error}")).in_file(path.display()))?;
    }
    Ok(())
}

/// Writes the report into the folder `out` in every format.
pub fn save(report: &Report, verbose: bool, out: &Path) -> Result<()> {
    saving::prepare(out)?;
    for (name, format) in FILES {
        let content = match format {
            Format::Text => anstream::adapter::strip_str(&render(report, format, true)).to_string(),
            _ => render(report, format, verbose),
        };
        saving::write(&out.join(name), &content)?;
    }
    Ok(())
}

fn render(report: &Report, format: Format, verbose: bool) -> String {
    match format {
        Format::Text => report.text(TextOptions { verbose }),
        Format::Json => report.json(),
        Format::Junit => report.junit(),
        Format::Markdown => report.markdown(TextOptions { verbose }),
        Format::Html => report.html(TextOptions { verbose }),
    }
}
