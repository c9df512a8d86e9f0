//! Decides which registries may be asked about an image, and asks each question once.

use std::net::IpAddr;

use anyhow::Result;
use driftsim_core::{
    chart_ref::Address,
    pods::{ImageName, STAND_IN_VALUE, image_name_error},
    recording::probe::ImageAnswer,
};

use super::{Location, Sources, WorkTree, credentials};
use crate::oci::{self, ImageQuestion};

/// The variable that lists the only hosts to ask.
const ONLY: &str = "DRIFTSIM_ONLY_REGISTRIES";

/// The ends of the names that are reserved for examples and tests, or that only a cluster's own DNS knows.
const RESERVED: [&str; 9] =
    ["test", "invalid", "example", "example.com", "example.net", "example.org", "localhost", "local", "svc"];

/// Who has named an image's registry.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NamedBy {
    /// The version that the change starts from.
    Baseline,
    /// The change, which is a stranger's if the run has a base.
    Change,
    /// A bundle, which anybody may have made.
    Bundle,
}

impl Sources {
    /// Lets these registries be asked, whoever names them.
    pub fn add_registries(&self, hosts: &[String]) {
        self.registries.configured.lock().unwrap().extend_from_slice(hosts);
    }

    /// Treats what differs from the commit `base` as a stranger's input, which must not choose the hosts that are asked.
    pub fn distrust_change(&self, tree: &WorkTree, base: &str) {
        let tree = tree.clone();
        let commit = base.to_string();
        self.registries.base.get_or_init(|| Box::new(move |host| tree.names_host(&commit, host)));
    }

    /// Whether the run compares a change with a base.
    pub fn has_base(&self) -> bool {
        self.registries.base.get().is_some()
    }

    /// What an image's registry, or the user's mirror of it, says. `None` for a name that no real registry has.
    pub fn image(&self, question: &ImageQuestion, named_by: NamedBy) -> Result<Option<ImageAnswer>> {
        let unknown = |reason: String| Ok(Some(ImageAnswer::Unknown { reason }));
        let repository = match self.repository_of(&question.image, named_by)? {
            Some(Ok(repository)) => repository,
            Some(Err(reason)) => return unknown(reason),
            None => return Ok(None),
        };
        let ask = || {
            let login = credentials::registry_login(&self.user, &repository)?;
            Ok(oci::ask(&repository, login, question, &self.programs.cache().join("images")))
        };
        self.registries.answers.get(question.clone(), ask).map(Some).or_else(|error| unknown(error.to_string()))
    }

    /// The name under which an image with a tag may be pulled, which is its mirror's if it has one.
    pub fn image_origin(&self, image: &str, named_by: NamedBy) -> Result<Option<String>> {
        let tag = ImageName::of(image).tag.unwrap_or("latest");
        let repository = self.repository_of(image, named_by)?.and_then(Result::ok);
        Ok(repository.map(|own| format!("{}/{}:{tag}", own.host(), own.path().trim_matches('/'))))
    }

    /// The repository to ask for an image, or why it must not be asked. `None` for a name that no real registry has.
    fn repository_of(&self, image: &str, named_by: NamedBy) -> Result<Option<Result<Address, String>>> {
        let Some(address) = address_of(image) else { return Ok(None) };
        let host = address.host();
        let refuse = |reason: &str| Ok(Some(Err(reason.into())));
        let is_mirrored = self.is_mirrored(&address);
        let is_configured = is_mirrored || self.registries.configured.lock().unwrap().iter().any(|own| own == host);
        if is_reserved(host) && !is_mirrored {
            return Ok(None);
        }
        let repository = match self.locate_address(&address) {
            Ok(Location::Address(repository)) if !is_reserved(repository.host()) => repository,
            Ok(_) => return refuse("their mirror is no registry"),
            Err(_) => return refuse("--offline"),
        };
        let is_allowed = match named_by {
            _ if is_configured => true,
            // Such an address may be a Service's, which means something else outside the cluster.
            _ if is_number(host) && !address.is_on_this_machine() => false,
            NamedBy::Baseline => true,
            NamedBy::Change => self.registries.is_open_to_change(host)?,
            NamedBy::Bundle => false,
        };
        if !is_allowed {
            return refuse(&format!("{host} is asked only if the settings list it under `registries`"));
        }
        if self.user.list(ONLY).is_some_and(|only| !only.iter().any(|own| own == without_port(repository.host()))) {
            return refuse(&format!("{ONLY} leaves their registry out"));
        }
        Ok(Some(Ok(repository)))
    }
}

/// The address of an image's repository. `None` for a name that is not valid, or that is a placeholder: Istio replaces
/// `auto` as it admits a pod.
fn address_of(image: &str) -> Option<Address> {
    if image_name_error(image).is_some() || image.contains(STAND_IN_VALUE) || image == "auto" {
        return None;
    }
    let name = ImageName::of(image);
    Address::parse(&format!("oci://{}/{}", name.registry().to_lowercase(), name.repository())).ok()
}

fn without_port(host: &str) -> &str {
    host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name)
}

fn is_number(host: &str) -> bool {
    let name = without_port(host).trim_matches(['[', ']']);
    // A last part that starts with a digit makes an address of the whole, in whichever spelling.
    name.parse::<IpAddr>().is_ok()
        || name.rsplit('.').next().is_some_and(|last| last.starts_with(|c: char| c.is_ascii_digit()))
}

/// Whether no registry outside a cluster has this name. One without a dot is a Service's.
fn is_reserved(host: &str) -> bool {
    let name = without_port(host);
    let ends_with = |ending: &&str| name == *ending || name.ends_with(&format!(".{ending}"));
    name != "localhost" && !is_number(host) && (!name.contains('.') || RESERVED.iter().any(ends_with))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reserved_names_and_a_clusters_own_are_never_asked() {
        for host in [
            "a.example.test",
            "driftsim.invalid",
            "example.com",
            "a.b.svc:5000",
            "a.b.svc.cluster.local",
            "registry:5000",
        ] {
            assert!(is_reserved(host), "{host}");
        }
        for host in ["docker.io", "latest.io", "notexample.com", "localhost:5000", "127.0.0.1:5000", "[::1]:5000"] {
            assert!(!is_reserved(host), "{host}");
        }
        assert_eq!(["10.96.0.1:5000", "0x7f.1", "[::1]", "r1.corp"].map(is_number), [true, true, true, false]);
    }

    #[test]
    fn a_placeholder_has_no_address() {
        assert_eq!(address_of("nginx:1").unwrap().to_string(), "oci://docker.io/library/nginx");
        assert_eq!(["auto", "web:stand-in", "web:"].map(address_of), [None, None, None]);
    }
}
