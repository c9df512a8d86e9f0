use std::{
    io::{ErrorKind, Write},
    path::Path,
};

use anyhow::{Context, Result};
use driftsim_core::{
    judge::Verdict,
    report::{Report, TextOptions},
};

use super::arguments::{Format, Reporting};

/// Writes to standard output, with colours only on a terminal. A reader that has gone, such as `head`, is no error.
pub fn print(text: &str) -> Result<()> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error).context("cannot write to standard output"),
        _ => Ok(()),
    }
}

pub fn report(report: &Report, reporting: &Reporting, out: Option<&Path>) -> Result<Verdict> {
    let text = |verbose| report.text(TextOptions { verbose });
    print(&match reporting.format {
        Format::Text => text(reporting.verbose),
        Format::Json => report.json(),
    })?;
    if let Some(out) = out {
        for (name, content) in
            [("report.txt", anstream::adapter::strip_str(&text(true)).to_string()), ("report.json", report.json())]
        {
            let path = out.join(name);
            std::fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))?;
        }
    }
    Ok(report.verdict())
}
