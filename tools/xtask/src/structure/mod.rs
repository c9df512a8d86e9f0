//! `cargo xtask structure`: the rules about the shape of the code that neither the compiler nor clippy checks.

mod bindings;
mod checks;
mod circles;
mod module_tree;
mod type_names;

#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    fmt, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};

/// Every Rust file of the workspace, by its path from the workspace's top.
type SourceFiles = BTreeMap<PathBuf, syn::File>;

/// A line of a source file.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct SourceLine {
    file: PathBuf,
    number: usize,
}

impl SourceLine {
    fn of(file: &Path, span: proc_macro2::Span) -> Self {
        Self { file: file.to_owned(), number: span.start().line }
    }
}

impl fmt::Display for SourceLine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.file.display(), self.number)
    }
}

/// Checks the workspace that holds the current folder, and prints each violation.
pub fn run() -> Result<()> {
    let current = std::env::current_dir()?;
    let top = current.ancestors().find(|folder| folder.join("Cargo.lock").exists());
    let top = top.context("run this inside the workspace")?;
    let mut files = SourceFiles::new();
    read_folder(top, top, &mut files)?;

    let violations = violations(&files);
    for violation in &violations {
        println!("{violation}");
    }
    ensure!(violations.is_empty(), "violations of the rules for the code's structure: {}", violations.len());
    Ok(())
}

/// One message for each violation of a rule.
fn violations(files: &SourceFiles) -> Vec<String> {
    [circles::violations(files), type_names::violations(files), bindings::violations(files), checks::violations(files)]
        .concat()
}

/// Parses the Rust files below `folder`, except in hidden folders and in Cargo's `target`.
fn read_folder(top: &Path, folder: &Path, files: &mut SourceFiles) -> Result<()> {
    for entry in fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))? {
        let entry = entry?;
        let path = entry.path();
        if entry.file_name().to_string_lossy().starts_with('.') || path == top.join("target") {
            continue;
        }
        if entry.file_type()?.is_dir() {
            read_folder(top, &path, files)?;
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let relative = path.strip_prefix(top)?;
            let text = fs::read_to_string(&path).with_context(|| format!("cannot read {}", relative.display()))?;
            let syntax = syn::parse_file(&text)
                .map_err(|error| anyhow!("{}: {error}", SourceLine::of(relative, error.span())))?;
            files.insert(relative.to_owned(), syntax);
        }
    }
    Ok(())
}
