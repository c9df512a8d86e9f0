//! `driftsim snapshot`.

use std::{
    io::BufWriter,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use driftsim_cluster::{CopyScope, Provision};
use driftsim_core::{
    InputError,
    checks::list,
    copy::ClusterCopy,
    judge::Verdict,
    report::{counted, printable},
};
use driftsim_host::process::interrupt_on_signals;
use tempfile::NamedTempFile;

use super::output;
use crate::{
    progress::Progress,
    runner::{Options, Runner},
};

/// The arguments of `driftsim snapshot`.
#[derive(Debug, clap::Args)]
pub struct SnapshotArgs {
    /// The file to write; an earlier snapshot there is replaced
    file: PathBuf,
    /// The namespaces to copy [default: as for helm]
    #[arg(short, long, value_name = "NS", value_delimiter = ',')]
    namespace: Vec<String>,
    /// The kubeconfig file [default: as for kubectl]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context in it
    #[arg(long, value_name = "NAME", visible_alias = "kube-context")]
    context: Option<String>,
}

impl SnapshotArgs {
    pub fn run(self, offline: bool) -> Result<Verdict> {
        let Self { file, mut namespace, kubeconfig, context } = self;
        interrupt_on_signals()?;
        let mut pending = reserve(&file).map_err(|error| error.in_file(file.display()))?;
        let provision = Provision { kubeconfig, context, ..Provision::default() };
        let runner = Runner::new(Options { offline, provision, ..Options::default() }, Progress::on_stderr())?;
        if namespace.is_empty() {
            namespace.push(runner.default_namespace()?);
        }
        let copy =
            runner.copy(&CopyScope { namespaces: namespace.iter().cloned().collect(), ..CopyScope::default() })?;
        namespace.iter().try_for_each(|name| copy.ensure_namespace(name))?;
        let saved = copy.write(BufWriter::new(&mut pending)).and_then(|()| Ok(pending.persist(&file)?));
        saved.with_context(|| format!("cannot write {}", file.display()))?;
        output::print(&summary(&copy, &file))?;
        Ok(Verdict::Pass)
    }
}

/// Makes a file beside `path` that only its owner can read. Refuses a path that holds anything but a snapshot.
fn reserve(path: &Path) -> Result<NamedTempFile, InputError> {
    if path
        .symlink_metadata()
        .is_ok_and(|found| !found.is_file() || (found.len() > 0 && ClusterCopy::read(path).is_err()))
    {
        return Err(InputError::new("it exists and is no snapshot, so it is left as it is").help("choose another name"));
    }
    let folder = Path::new(".").join(path.parent().unwrap_or(Path::new("")));
    NamedTempFile::new_in(folder).map_err(|error| InputError::new(format!("cannot write it: {}", error.kind())))
}

fn summary(copy: &ClusterCopy, file: &Path) -> String {
    let origin = &copy.origin;
    let objects = counted(copy.objects.len(), "object");
    let namespaces = list(&origin.namespaces);
    let mut lines = vec![
        format!("Saved {objects} of context {} to {}, for {namespaces}.", origin.context, file.display()),
        "Secrets have substitutes. ConfigMaps and variables are as they were, so keep the file private.".into(),
    ];
    lines.extend(
        origin.refused_kinds().map(|kinds| format!("Not copied, because the login may not list them: {kinds}.")),
    );
    lines.iter().map(|line| format!("{}\n", printable(line))).collect()
}
