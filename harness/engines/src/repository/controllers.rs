use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use driftsim_core::{object::ObjectKey, recording::Oversight};

use super::{
    definition::{ChartUse, UnitDefinition},
    scope::StepScope,
};
use crate::{Context, Description, Pass, helm::Template};

/// How far an engine has got with one unit.
#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    Working,
    /// For something in the cluster, or for another unit.
    Waiting(String),
    Failed(String, Retry),
    Ready,
}

impl Progress {
    /// What the unit waits for, or why it has failed.
    pub fn reason(&self) -> Option<String> {
        match self {
            Self::Waiting(why) | Self::Failed(why, _) => Some(why.clone()),
            Self::Working | Self::Ready => None,
        }
    }
}

/// What the engine does about a failure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retry {
    /// It has no tries left.
    No,
    Later,
    /// It writes to the cluster again and again, because it is set to.
    Endless,
}

pub type Progresses = BTreeMap<ObjectKey, Progress>;

/// Which units may start.
pub struct Order<'a> {
    /// These take objects over from others, and wait so that the others let go first.
    pub held: &'a BTreeSet<ObjectKey>,
    /// A unit also waits for those that declare what it needs.
    pub strict: bool,
    /// These fail in the base, and no Kustomization waits for them.
    pub excused: &'a BTreeSet<ObjectKey>,
    pub last: &'a Progresses,
}

/// An engine's controllers at work on a repository.
///
/// The user's own unit objects stay as their parents apply them. The controllers see a unit only once it is handed to them,
/// which is what leaves units out and settles races.
pub trait Controllers {
    fn describe(&self) -> Description;

    fn is_own(&self, key: &ObjectKey) -> bool;

    /// Makes the engine what `scope` declares it to be, before any chart of that is rendered.
    fn prepare(&mut self, _scope: &StepScope) -> Result<()> {
        Ok(())
    }

    /// What the engine passes over in a unit without a complaint.
    fn oversights(&self, _unit: &ObjectKey) -> Vec<Oversight> {
        Vec::new()
    }

    /// How the engine renders one of a unit's charts.
    fn template(&self, member: &UnitDefinition, chart: &ChartUse, installs: bool) -> Result<Template>;

    /// As [`Engine::move_to`](crate::Engine::move_to).
    fn move_to(&mut self, _context: &Context) -> Result<bool> {
        Ok(false)
    }

    /// From now on, each unit of `scope` is to be handed over once more.
    fn begin(&mut self, scope: &Arc<StepScope>) -> Result<()>;

    /// Asks for another pass over every unit but those of `except`.
    fn repeat(&mut self, pass: Pass, except: &BTreeSet<ObjectKey>) -> Result<()>;

    /// Does what is due without waiting. Returns how the running units stand, and those that are being deleted.
    fn advance(&mut self, order: &Order) -> Result<Progresses>;

    fn retry(&mut self, unit: &ObjectKey) -> Result<()>;

    /// How long a wait in a settled cluster must last to be final.
    fn patience(&self) -> Duration;

    /// The objects that the engine says differ from what it wants.
    fn differing(&self) -> Vec<ObjectKey> {
        Vec::new()
    }
}
