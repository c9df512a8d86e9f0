//! The flags that say how clusters are made, and their validation.

use std::path::PathBuf;

use driftsim_core::{
    InputError,
    plan::{Cell, Plan},
    scenario::ClusterKind,
};

use crate::{existing, kind};

/// The user's settings for making clusters.
#[derive(Clone, Debug, Default)]
pub struct Provision {
    /// Whether to skip the closing uninstall, leave the cluster up, and print how to reach and remove it.
    pub keep: bool,
    /// The node image of a kind cluster.
    pub node_image: Option<String>,
    /// The images to load into a kind cluster from the local Docker engine.
    pub load_image: Vec<String>,
    /// Whether the pods of a kind cluster may reach beyond it.
    pub allow_egress: bool,
    /// The kubeconfig file of an existing cluster, or of one that is copied.
    pub kubeconfig: Option<PathBuf>,
    /// The context in that file.
    pub context: Option<String>,
    /// A saved copy, to read in place of a cluster.
    pub snapshot: Option<PathBuf>,
    /// Whether the user has confirmed that driftsim may install and delete objects on the existing cluster.
    pub allow_changes: bool,
}

impl Provision {
    /// Refuses, before anything starts, settings that do not fit these cells. `has_copy` says that the run has read a
    /// cluster or a snapshot.
    pub fn check(&self, plan: &Plan, cells: &[Cell], has_copy: bool) -> Result<(), InputError> {
        let on = |cluster| cells.iter().filter(move |cell| cell.cluster == cluster);
        if self.node_image.is_none() {
            for cell in on(ClusterKind::Kind).cloned().chain(cells.iter().filter_map(Cell::on_kind)) {
                kind::node_image(cell.kubernetes.as_deref()).map_err(|error| {
                    match plan.file.scenario.matrix.kubernetes.is_empty() {
                        true => error,
                        false => plan.file.place("matrix.kubernetes", error),
                    }
                })?;
            }
        }
        if on(ClusterKind::Existing).next().is_some() {
            let (kubeconfig, context) = self.target()?;
            existing::Upstream::read(kubeconfig, context)?;
        } else if !cells.is_empty() && !has_copy && (self.kubeconfig.is_some() || self.context.is_some()) {
            return Err(InputError::new("--kubeconfig and --context are for an existing cluster, or for one to copy")
                .help("add --cluster existing or --live, or start from release:NAME"));
        }
        if self.snapshot.is_some() && !has_copy {
            return Err(InputError::new("nothing here starts from the snapshot")
                .help("start from release:NAME, or use `repo` or `bump`"));
        }
        Ok(())
    }

    /// Returns the existing cluster's kubeconfig and context. Neither ever comes from the environment.
    pub(crate) fn target(&self) -> Result<(&PathBuf, &str), InputError> {
        let Some((kubeconfig, context)) = self.kubeconfig.as_ref().zip(self.context.as_ref()) else {
            return Err(InputError::new("--cluster existing needs --kubeconfig FILE and --context NAME").help(
                "driftsim never takes them from the environment, so that it cannot reach a cluster by accident",
            ));
        };
        if !self.allow_changes {
            return Err(InputError::new(format!("the trial would install and delete objects in context `{context}`"))
                .help("if that cluster is meant for tests, pass --allow-changes"));
        }
        Ok((kubeconfig, context))
    }
}
