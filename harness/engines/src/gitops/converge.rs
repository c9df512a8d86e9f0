//! Drives an engine's controllers until every unit is ready, or nothing more can happen.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use anyhow::Result;
use driftsim_cluster::Cluster;
use driftsim_core::{
    object::{Object, ObjectKey},
    recording::unit_name,
};
use driftsim_host::process::pause;

use crate::repository::{Controllers, Order, Progress, Progresses, Retry, StepScope, bootstrap_key};

/// Longer than Flux's usual time-out, and than Argo CD's for a rendering.
const SILENCE: Duration = Duration::from_secs(420);
/// A cluster that goes on changing does not keep a wait alive for longer than this.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
/// Argo CD's default.
const MOST_TRIES: usize = 5;

pub(super) struct Convergence<'a> {
    pub cluster: &'a Cluster,
    pub controllers: &'a mut dyn Controllers,
    pub scope: &'a StepScope,
    /// Applies the bootstrap, and returns its refusal.
    pub bootstrap: &'a dyn Fn() -> Result<Option<String>>,
    /// They start once the others have come to rest.
    pub held: BTreeSet<ObjectKey>,
    /// These are not tried again.
    pub hopeless: &'a BTreeSet<ObjectKey>,
    pub excused: &'a BTreeSet<ObjectKey>,
}

/// A unit's tries so far.
#[derive(Default)]
struct Tries {
    count: usize,
    failure: String,
    /// How many units were ready when the last one began.
    ready: usize,
}

impl Convergence<'_> {
    pub fn run(mut self) -> Result<Progresses> {
        let mirror = self.cluster.mirror();
        let top = bootstrap_key();
        let apply =
            || anyhow::Ok((self.bootstrap)()?.map_or(Progress::Ready, |why| Progress::Failed(why, Retry::Later)));
        let mut bootstrap = apply()?;
        let mut strict = true;
        let mut tries = BTreeMap::<ObjectKey, Tries>::new();
        let mut last = Progresses::from([(top.clone(), bootstrap.clone())]);
        let mut moved = Instant::now();
        // The states and the cluster's newest write when all last came to rest, and since when each has stood.
        let mut rest: Option<(Progresses, Instant, u64, Instant)> = None;
        loop {
            self.cluster.ensure_running()?;
            let seen = mirror.generation();
            let mut now =
                self.controllers.advance(&Order { held: &self.held, strict, excused: self.excused, last: &last })?;
            now.insert(top.clone(), bootstrap.clone());
            for key in self.scope.running.keys() {
                let parent = self.scope.parent(key).map(unit_name).unwrap_or_default();
                now.entry(key.clone()).or_insert_with(|| Progress::Waiting(format!("{parent} has not created it")));
            }
            let ready = now.values().filter(|it| **it == Progress::Ready).count();
            let working: Vec<ObjectKey> =
                now.iter().filter(|(_, it)| **it == Progress::Working).map(|(key, _)| key.clone()).collect();
            for key in &working {
                tries.entry(key.clone()).or_insert(Tries { ready, ..Tries::default() });
            }
            if std::mem::replace(&mut last, now.clone()) != now {
                moved = Instant::now();
                continue;
            } else if !working.is_empty() && moved.elapsed() > SILENCE {
                let silent = Progress::Waiting(format!(
                    "timed out: its controller showed no progress in {} s",
                    SILENCE.as_secs()
                ));
                return Ok(now.into_iter().chain(working.into_iter().map(|key| (key, silent.clone()))).collect());
            } else if !working.is_empty() {
                pause(Duration::from_millis(20))?;
                mirror.wait_for_change(seen, Duration::from_millis(100));
                continue;
            }
            // No controller is at work. That counts once the cluster has settled and another look shows the same.
            let Some((_, since, newest, written)) = rest.as_mut().filter(|(states, ..)| *states == now) else {
                self.cluster.settle()?;
                mirror.barrier()?;
                rest = Some((now, Instant::now(), self.newest_write(), Instant::now()));
                continue;
            };
            if ready == now.len() {
                return Ok(now);
            } else if std::mem::take(&mut strict) {
                self.held = BTreeSet::new();
                rest = None;
                continue;
            }
            let mut retried = false;
            for (key, progress) in now.iter().filter(|(key, _)| !self.hopeless.contains(key)) {
                let Progress::Failed(failure, retry) = progress else { continue };
                let own = tries.entry(key.clone()).or_default();
                // A unit that lost a race with another gets a further try, so that no verdict depends on one.
                if ready > own.ready || (*retry != Retry::No && own.count < MOST_TRIES && own.failure != *failure) {
                    *own = Tries { count: own.count + 1, failure: failure.clone(), ready };
                    retried = true;
                    if *key == top { bootstrap = apply()? } else { self.controllers.retry(key)? }
                }
            }
            if retried {
                rest = None;
                continue;
            }
            if std::mem::replace(newest, self.newest_write()) != *newest {
                *written = Instant::now();
            }
            let waits = now.values().any(|it| matches!(it, Progress::Waiting(_)));
            if !waits || written.elapsed() > self.controllers.patience() || since.elapsed() > LONGEST_WAIT {
                return Ok(now);
            }
            pause(Duration::from_millis(100))?;
        }
    }

    fn newest_write(&self) -> u64 {
        let counts =
            |object: &&Object| !["Lease", "Node"].contains(&object.kind()) && !self.controllers.is_own(&object.key());
        self.cluster.mirror().snapshot().all().filter(counts).map(Object::resource_version).max().unwrap_or_default()
    }
}
