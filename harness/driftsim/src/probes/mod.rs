//! Questions put to the cluster and the chart after a step. The answers are recorded, so that checks stay pure.

use anyhow::Result;
use driftsim_core::recording::{Manifest, Outcome, StepKind, probe::Probe};

use crate::{
    cluster::Cluster,
    helm::{Renderer, Template},
};

/// A step that has settled.
pub struct Probing<'a> {
    pub cluster: &'a Cluster,
    pub renderer: &'a Renderer<'a>,
    pub kind: StepKind,
    pub outcome: &'a Outcome,
    /// How to render what the step delivered, the release's own chart first. Empty for other steps and for an unchanged delivery.
    pub delivered: &'a [Template],
    /// The same for the release's previous delivery.
    pub previous: &'a [Template],
    /// The rendering of `delivered`.
    pub rendered: Option<&'a Manifest>,
    /// What the step wrote to Helm's storage.
    pub stored: Option<&'a Manifest>,
}

/// Lives as long as the trial, so that it need not ask again about what has not changed.
#[derive(Default)]
pub struct Prober {}

impl Prober {
    /// Changes nothing in the cluster: every write is a dry run.
    pub fn probe(&mut self, _step: &Probing) -> Result<Vec<Probe>> {
        Ok(Vec::new())
    }
}
