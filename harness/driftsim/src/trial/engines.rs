//! The engine that is in charge, and those that were before it.

use std::ops::{Deref, DerefMut};

use driftsim_core::object::ObjectKey;
use driftsim_engines::{Description, Engine};

/// The engines of a trial. It dereferences to the one in charge.
pub(super) struct Engines {
    current: Box<dyn Engine>,
    /// The engines that were in charge before. Their own objects stay in the cluster, and out of the recording.
    former: Vec<Box<dyn Engine>>,
}

impl Engines {
    pub fn new(current: Box<dyn Engine>) -> Self {
        Self { current, former: Vec::new() }
    }

    /// Puts `next` in charge.
    pub fn replace(&mut self, next: Box<dyn Engine>) {
        let previous = std::mem::replace(&mut self.current, next);
        self.former.push(previous);
    }

    /// Whether the object is the own of any engine, present or former.
    pub fn is_own(&self, key: &ObjectKey) -> bool {
        self.all().any(|engine| engine.is_own(key))
    }

    /// Describes all the engines, in the order in which they were in charge.
    pub fn descriptions(&self) -> Vec<Description> {
        self.all().map(Engine::describe).collect()
    }

    fn all(&self) -> impl Iterator<Item = &dyn Engine> {
        self.former.iter().chain([&self.current]).map(|engine| &**engine)
    }
}

impl Deref for Engines {
    type Target = dyn Engine;

    fn deref(&self) -> &Self::Target {
        &*self.current
    }
}

impl DerefMut for Engines {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut *self.current
    }
}
