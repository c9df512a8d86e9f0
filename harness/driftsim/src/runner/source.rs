//! The cluster or the snapshot from which a run gets its copies.

use std::sync::Arc;

use anyhow::Result;
use driftsim_cluster::{CopyScope, Provision, Reader, SourceChoice, take_copy};
use driftsim_core::{InputError, copy::ClusterCopy, plan::check_namespace, report::counted};

use super::Runner;

/// Where copies come from.
pub(super) enum CopySource {
    Cluster(Box<Reader>),
    Snapshot(Arc<ClusterCopy>),
}

impl Runner {
    fn source(&self) -> Result<&CopySource> {
        if let Some(source) = self.source.get() {
            return Ok(source);
        }
        let Provision { kubeconfig, context, snapshot, .. } = self.options.provision.clone();
        let source = match snapshot {
            Some(_) if kubeconfig.is_some() || context.is_some() => {
                let error = InputError::new("--snapshot takes the place of --kubeconfig and --context");
                return Err(error.help("leave one of them out").into());
            }
            Some(file) => CopySource::Snapshot(ClusterCopy::read(&file)?.into()),
            None => CopySource::Cluster(Reader::open(&SourceChoice { kubeconfig, context })?.into()),
        };
        Ok(self.source.get_or_init(|| source))
    }

    /// The namespace for a command that names none: the context's, or one that the snapshot was taken for.
    pub fn default_namespace(&self) -> Result<String> {
        Ok(match self.source()? {
            CopySource::Cluster(reader) => reader.namespace().into(),
            CopySource::Snapshot(copy) => copy.surroundings.default_namespace.clone(),
        })
    }

    /// Copies `scope` from the user's cluster. A snapshot is returned as it is, whatever it holds.
    pub fn copy(&self, scope: &CopyScope) -> Result<Arc<ClusterCopy>> {
        let reader = match self.source()? {
            CopySource::Cluster(reader) => reader,
            CopySource::Snapshot(copy) => return Ok(copy.clone()),
        };
        scope.namespaces.iter().try_for_each(|namespace| check_namespace(namespace))?;
        let names = Vec::from_iter(scope.namespaces.iter().map(String::as_str)).join(", ");
        self.tell(&format!("reading context {}, to copy what concerns {names}", reader.context()));
        let spinner = self.progress.spinner("copying");
        let copy = take_copy(reader, scope, &|stage| spinner.set_message(stage.to_string()));
        spinner.finish_and_clear();
        let copy = copy?;
        self.tell(&format!("copied {}", counted(copy.objects.len(), "object")));
        Ok(copy.into())
    }

    /// Whether a wider scope would give another copy.
    pub fn reads_cluster(&self) -> bool {
        matches!(self.source.get(), Some(CopySource::Cluster(_)))
    }
}
