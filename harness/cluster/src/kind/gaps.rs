//! Measures for how long Services take no connection. It connects from the node, which reaches every Service's address.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use anyhow::Result;
use driftsim_core::{
    object::{Object, items},
    recording::probe::ServiceGap,
};
use driftsim_host::{
    clock::{Clock, Wait},
    process::{Child, Workspace, pause},
};

use super::{config::SHARED, docker};
use crate::mirror::Mirror;

/// The most ports that are measured at once. Each costs eight processes a second.
const MOST_PORTS: usize = 20;
const LOOK: Duration = Duration::from_millis(100);

/// One running measurement.
pub struct GapMeter {
    /// Each Service with a port of it, by that port's address.
    targets: BTreeMap<String, (Object, u16)>,
    /// The file whose removal ends the connections.
    switch: PathBuf,
    log: PathBuf,
    _script: Child,
}

/// One connection: the microsecond of its start, and whether it was made.
type Knock = (u64, bool);

impl GapMeter {
    /// Starts to connect to the first TCP port of each of these Services, and returns once each has been tried.
    pub fn start(cluster: &str, workspace: &Workspace, services: Vec<Object>) -> Result<Option<Self>> {
        let with_target = |service: Object| target_of(&service).map(|(target, port)| (target, (service, port)));
        let targets: BTreeMap<_, _> = services.into_iter().filter_map(with_target).take(MOST_PORTS).collect();
        if targets.is_empty() {
            return Ok(None);
        }
        let name = format!("knocking-{}", crate::credentials::random_token()?);
        let switch = workspace.write(&format!("cluster/{name}"), "")?;
        let log = workspace.write(&name, "")?;
        let script = docker::in_node(cluster).args(["bash", "-c", include_str!("knock.sh"), "knock.sh"]);
        let script = script.arg(format!("{SHARED}/{name}")).args(targets.keys()).serve(&log)?;
        let has_begun = || targets.keys().all(|target| !knocks(&log, target).is_empty());
        script.wait_until("the first connections to the Services", Wait::DockerCommand.unscaled(), has_begun)?;
        Ok(Some(Self { targets, switch, log, _script: script }))
    }

    /// Ends the measurement, and returns the longest gap of each Service that still has its address. One that does not
    /// answer although `has_ready_pods` first gets the time that a program may take to listen.
    pub fn finish(
        self,
        clock: &Clock,
        mirror: &Mirror,
        has_ready_pods: impl Fn(&Object) -> bool,
    ) -> Result<Vec<ServiceGap>> {
        let gaps = || {
            let gap = |(target, (service, port)): (&String, &(Object, u16))| {
                let live =
                    mirror.get(&service.key()).filter(|live| target_of(live).is_some_and(|(own, _)| own == *target))?;
                let (length, has_ended) = longest_gap(&knocks(&self.log, target))?;
                Some((ServiceGap { service: live.key(), port: *port, milliseconds: length / 1000, has_ended }, live))
            };
            Vec::from_iter(self.targets.iter().filter_map(gap))
        };
        let patience = clock.start(Wait::ServiceListening);
        while !patience.has_expired() && gaps().iter().any(|(gap, live)| !gap.has_ended && has_ready_pods(live)) {
            pause(LOOK)?;
        }
        Ok(gaps().into_iter().map(|(gap, _)| gap).collect())
    }
}

impl Drop for GapMeter {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.switch);
    }
}

/// Returns a Service's address and first TCP port, as bash writes them, and that port.
fn target_of(service: &Object) -> Option<(String, u16)> {
    let address: std::net::Ipv4Addr = service.as_service().cluster_ip().parse().ok()?;
    let port = items(&service["spec"]["ports"]).iter().find(|port| port["protocol"] == "TCP")?["port"].as_u64()?;
    Some((format!("{address}/{port}"), port.try_into().ok()?))
}

fn knocks(log: &std::path::Path, target: &str) -> Vec<Knock> {
    let parse = |line: &str| {
        let (start, status) = line.strip_prefix(target)?.strip_prefix(' ')?.split_once(' ')?;
        Some((start.parse().ok()?, status.parse::<u8>().ok()? == 0))
    };
    std::fs::read_to_string(log).unwrap_or_default().lines().filter_map(parse).collect()
}

/// Returns the microseconds of the gap that has not ended, or else of the longest, and whether it has ended. A single
/// failure is none, since a connection can meet a pod as it stops. A port that never answered has none.
fn longest_gap(knocks: &[Knock]) -> Option<(u64, bool)> {
    let first_answer = knocks.iter().position(|(_, is_made)| *is_made)?;
    let runs = Vec::from_iter(knocks[first_answer..].chunk_by(|one, next| one.1 == next.1));
    let gaps = runs.iter().enumerate().filter(|(_, run)| !run[0].1 && run.len() > 1).map(|(place, run)| {
        let next_answer = runs.get(place + 1).map(|next| next[0].0);
        (next_answer.unwrap_or(run[run.len() - 1].0).saturating_sub(run[0].0), next_answer.is_some())
    });
    gaps.max_by_key(|(length, has_ended)| (!has_ended, *length))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_is_two_failures_in_a_row_after_an_answer() {
        let gap = |results: &str| longest_gap(&Vec::from_iter((0..).zip(results.chars().map(|result| result == '+'))));
        assert_eq!([gap("---"), gap("--++"), gap("+-+-+")], [None; 3]);
        assert_eq!(gap("+--+----+"), Some((4, true)));
        assert_eq!(gap("+----+---"), Some((2, false)));
    }
}
