//! Routes a call from the API server to driftsim's own answer or to a real controller.

use std::{
    collections::BTreeSet,
    net::IpAddr,
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result, bail};
use driftsim_core::{object::Object, scenario::controller::Controller};
use driftsim_host::clock::Wait;
use rustls::ClientConfig;

use super::{
    backend::PodResolver,
    callers::{ADMISSION_GROUP, ADMISSION_KINDS, callers, holders, host_of},
    claim_resize,
    keyring::{KeyedCertificate, Keyring, client},
};
use crate::{objects::lineage, service_range::ServiceRange, simulation::Simulation};

/// Decides who answers a call to a Service, and with which certificate.
pub struct WebhookServer {
    pub(super) simulation: Arc<Simulation>,
    pub(super) keyring: Mutex<Keyring>,
    /// The loopback ports of real controllers, by their entry in the scenario.
    pub(super) hosted: Mutex<Vec<(Controller, u16)>>,
    /// The field managers whose `caBundle` is never replaced.
    pub(super) respected: Mutex<BTreeSet<String>>,
    resolver: PodResolver,
    /// The port of a real controller that did not accept a call of this step in time.
    pub(super) silent_port: Mutex<Option<u16>>,
    services: ServiceRange,
}

/// A call that is to be accepted.
pub(super) struct WebhookRoute {
    pub host: String,
    /// The certificate to serve.
    pub pair: Arc<KeyedCertificate>,
    /// The port of the real controller to pass the call on to, and a TLS client that trusts it.
    pub onward: Option<(u16, ClientConfig)>,
}

impl WebhookServer {
    pub fn new(simulation: Arc<Simulation>, services: ServiceRange) -> Self {
        Self {
            simulation,
            keyring: Mutex::default(),
            hosted: Mutex::default(),
            respected: Mutex::default(),
            resolver: PodResolver::default(),
            silent_port: Mutex::default(),
            services,
        }
    }

    /// Fails if a call of this step was refused only because its pod or its controller was slow to start.
    pub fn ensure_no_call_timed_out(&self) -> Result<()> {
        if let Some(port) = *self.silent_port.lock().unwrap() {
            bail!(
                "a webhook call waited {} s for the controller on port {port} to listen and was refused, so a busy \
                 machine may be why the step failed",
                self.simulation.clock.duration(Wait::WebhookListening).as_secs()
            );
        }
        self.resolver.ensure_none_timed_out(&self.simulation)
    }

    /// Forgets the calls that have timed out, at the end of a step.
    pub fn forget_time_outs(&self) {
        *self.silent_port.lock().unwrap() = None;
        self.resolver.forget_time_outs();
    }

    /// Sends the calls for a controller's pods to a loopback port.
    pub fn route(&self, controller: &Controller, port: u16) {
        self.hosted.lock().unwrap().push((controller.clone(), port));
    }

    /// Whether a webhook or an APIService names a Service that selects this pod.
    pub fn is_called(&self, pod: &Object) -> bool {
        let mirror = &self.simulation.mirror;
        let callers = callers(&holders(mirror));
        mirror.of_kind("", "Service").iter().filter(|service| service.selects(pod)).any(|service| {
            let host = host_of(service.namespace().unwrap_or_default(), service.name());
            callers.iter().any(|caller| caller.host == host)
        })
    }

    /// Leaves every `caBundle` that this field manager writes as it is.
    pub fn respect(&self, manager: &str) {
        self.respected.lock().unwrap().insert(manager.into());
    }

    /// Routes a call to `target`, which is `host:port`. The error is the reason to refuse.
    pub(super) fn accept(&self, target: &str) -> Result<WebhookRoute> {
        let (address, port) = target.rsplit_once(':').context("the address has no port")?;
        if address == claim_resize::HOST {
            let pair = Arc::new(KeyedCertificate::new(&self.simulation.authority.issue(vec![address.into()])?)?);
            return Ok(WebhookRoute { host: address.into(), pair, onward: None });
        }
        let address = address.trim_matches(['[', ']']);
        if !address.parse::<IpAddr>().is_ok_and(|address| self.services.contains(address)) {
            self.simulation
                .disclose("outside addresses", "webhooks given by URL or ExternalName are refused, never dialled");
            bail!("driftsim dials no address outside the cluster's Services");
        }
        let (service, pods) = self.resolver.resolve(&self.simulation, address, port.parse()?)?;
        let host = host_of(service.namespace().unwrap_or_default(), service.name());
        let callers = callers(&self.current_holders()?);
        let bundles: Vec<&str> =
            callers.iter().filter(|caller| caller.host == host).map(|caller| &*caller.bundle).collect();
        let known = self.keyring.lock().unwrap().trusted_by(&bundles, &host);
        let pair = match known {
            Some(pair) => pair,
            None => Arc::new(KeyedCertificate::new(&self.simulation.authority.issue(vec![host.clone()])?)?),
        };
        let port = pods.iter().find_map(|pod| self.port_of(pod));
        // The controller serves the certificate that it was handed, or one of its own that its callers trust.
        let onward = match port {
            Some(port) => {
                Some((port, client(&format!("{}\n{}", self.simulation.authority.pem(), bundles.join("\n")))?))
            }
            None => None,
        };
        Ok(WebhookRoute { host, pair, onward })
    }

    /// Returns the loopback port of the real controller that runs for this pod, if one does.
    fn port_of(&self, pod: &Object) -> Option<u16> {
        let owners = lineage(&self.simulation.mirror.snapshot(), pod);
        let hosts = |entry: &Controller| entry.runs_in(pod) && owners.iter().any(|key| entry.workload.matches(key));
        self.hosted.lock().unwrap().iter().find(|(entry, _)| hosts(entry)).map(|(_, port)| *port)
    }

    /// Returns the objects that hold callers. Where a chart brings certificates this asks the server, because a mirror
    /// that is a moment behind would pick the wrong one.
    fn current_holders(&self) -> Result<Vec<Object>> {
        let Simulation { api, mirror, .. } = &*self.simulation;
        let mut holders = holders(mirror);
        let mut keyring = self.keyring.lock().unwrap();
        keyring.learn(&mirror.of_kind("", "Secret"));
        if keyring.is_empty() {
            return Ok(holders);
        }
        drop(keyring);
        holders.retain(|holder| holder.group() != ADMISSION_GROUP);
        for kind in ADMISSION_KINDS {
            let resource = api.resource(ADMISSION_GROUP, Some("v1"), kind)?.context("webhooks are not served")?;
            holders.extend(api.list(&resource, None)??);
        }
        Ok(holders)
    }
}
