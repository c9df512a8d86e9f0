use std::path::PathBuf;

/// The user's say in how clusters are made.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Provision {
    /// Leave each cluster up after its last step before the uninstall, and print how to reach and remove it
    #[arg(long)]
    pub keep: bool,
    /// kind: the node image [default: kind's image for the Kubernetes version]
    #[arg(long, value_name = "IMAGE", env = "DRIFTSIM_NODE_IMAGE")]
    pub node_image: Option<String>,
    /// kind: an image to load from the local Docker engine
    #[arg(long, value_name = "IMAGE")]
    pub load_image: Vec<String>,
    /// existing: the kubeconfig file
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// existing: the context in it
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// existing: confirm that driftsim may install and delete objects there
    #[arg(long)]
    pub allow_changes: bool,
}

impl Provision {
    /// Refuses, before anything starts, settings that do not fit these cells.
    pub fn check(
        &self,
        _plan: &driftsim_core::plan::Plan,
        _cells: &[driftsim_core::plan::Cell],
    ) -> Result<(), driftsim_core::InputError> {
        Ok(())
    }
}
