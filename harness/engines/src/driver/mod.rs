//! Following units through an engine that works by itself, as Argo CD and Flux do.
//!
//! Each such engine has one [`Driver`], which tells how far each unit has got. [`converge`] is the one loop that waits,
//! retries and gives up, for a single chart and for a whole repository alike. A repository also needs a [`Handover`],
//! which gives the user's own unit objects to the driver in their turn.

mod converge;
mod decision;
mod handover;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use driftsim_core::object::ObjectKey;

pub(crate) use self::{
    converge::converge,
    handover::{Handover, StartOrder},
};

/// How far an engine has got with one unit.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum UnitProgress {
    Working,
    /// The unit waits for the named object or unit.
    Waiting(String),
    Failed(String, Retry),
    Ready,
}

impl UnitProgress {
    /// Returns what the unit waits for, or why it has failed.
    pub fn reason(&self) -> Option<String> {
        match self {
            Self::Waiting(why) | Self::Failed(why, _) => Some(why.clone()),
            Self::Working | Self::Ready => None,
        }
    }
}

/// What the engine, left alone, does about a failure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Retry {
    /// The engine has no tries left.
    No,
    /// The engine tries again after a pause.
    Later,
    /// The engine is set to write to the cluster again and again.
    Endless,
}

/// The progress of each unit that is being followed. A unit whose deletion has ended has no entry.
pub(crate) type Progresses = BTreeMap<ObjectKey, UnitProgress>;

/// Whether more tries or looks may follow the one that a driver is asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Attempt {
    Another,
    Last,
}

/// Whether the units that are followed can bring further ones.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum UnitSet {
    /// The scenario names every unit, so the work ends with the last of them.
    Fixed,
    /// A unit may create others or wait for its turn, so the work ends only in a settled cluster.
    Growing,
}

/// The two waits of [`converge`] that depend on the engine.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DriverWaits {
    /// A unit that waits is given this long in a cluster that nobody writes to, before its last look.
    pub standstill: Duration,
    /// When no unit's progress changes for this long while one is working, the trial is inconclusive.
    pub silence: Duration,
}

/// An engine's controllers at work on the units that they have been given.
pub(crate) trait Driver {
    /// Does what is due without waiting, and returns the progress of each unit.
    fn poll(&mut self) -> Result<Progresses>;

    /// Has the engine try a failed unit again now, instead of after its own pause. Returns whether it does.
    fn retry(&mut self, unit: &ObjectKey, attempt: Attempt) -> Result<bool>;

    /// Has the engine look at the waiting units, and returns when it has. An engine that watches by itself needs no call.
    fn look_again(&mut self, _attempt: Attempt) -> Result<()> {
        Ok(())
    }

    /// Lets the units start that only driftsim's own order holds back. Returns whether that order was still in force.
    fn release_held_units(&mut self) -> bool {
        false
    }

    fn waits(&self) -> DriverWaits;

    /// Returns the engine's last words on a unit that is still working, for the error when the time is up.
    fn last_seen(&self, unit: &ObjectKey) -> Option<String>;
}
