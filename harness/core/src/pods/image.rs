//! The grammar of image names, as a kubelet applies it before it pulls (github.com/distribution/reference).

use std::sync::LazyLock;

use regex::Regex;

use crate::object::FieldChange;

/// What a trial puts in the place of a variable or a Secret's value that only the user's cluster has.
pub const STAND_IN_VALUE: &str = "stand-in";

const LONGEST_PATH: usize = 255;
/// The algorithms that a kubelet knows, each with the number of its digits.
const DIGESTS: [(&str, usize); 3] = [("sha256", 64), ("sha384", 96), ("sha512", 128)];

static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    let label = "[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?";
    let registry = format!(r"(?:{label}(?:\.{label})*|\[[a-fA-F0-9:]+\])(?::[0-9]+)?");
    let folder = "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*";
    let tag = "[a-zA-Z0-9_][a-zA-Z0-9_.-]{0,127}";
    let digest = "(?<algorithm>[a-z0-9]+):(?<digits>[a-f0-9]+)";
    Regex::new(&format!("^(?:{registry}/)?(?<path>{folder}(?:/{folder})*)(?::{tag})?(?:@{digest})?$"))
        .expect("the pattern is valid")
});

/// The parts of an image's name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ImageName<'a> {
    /// The registry's host with its port, if the name has one.
    pub host: Option<&'a str>,
    /// The folders and the name, as they are written.
    pub path: &'a str,
    pub tag: Option<&'a str>,
    pub digest: Option<&'a str>,
}

impl<'a> ImageName<'a> {
    /// The registry of a name without a host.
    pub const DOCKER_HUB: &'static str = "docker.io";

    /// Splits any text as a kubelet would. [`image_name_error`] says whether the parts are valid.
    pub fn of(image: &'a str) -> Self {
        let (rest, digest) = image.split_once('@').map_or((image, None), |(rest, digest)| (rest, Some(digest)));
        let is_host = |first: &str| first.contains(['.', ':']) || first == "localhost";
        let (host, rest) = rest
            .split_once('/')
            .filter(|(first, _)| is_host(first))
            .map_or((None, rest), |(host, rest)| (Some(host), rest));
        let tagged = rest.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
        let (path, tag) = tagged.map_or((rest, None), |(path, tag)| (path, Some(tag)));
        Self { host, path, tag, digest }
    }

    /// The host that serves the image.
    pub fn registry(self) -> &'a str {
        self.host.filter(|host| !["index.docker.io", "registry-1.docker.io"].contains(host)).unwrap_or(Self::DOCKER_HUB)
    }

    /// The image's repository in its registry. Docker Hub keeps the names without a folder in `library`.
    pub fn repository(self) -> String {
        let is_official = self.registry() == Self::DOCKER_HUB && !self.path.contains('/');
        format!("{}{}", if is_official { "library/" } else { "" }, self.path)
    }

    /// The name without registry, folders, tag and digest.
    pub fn last_part(self) -> &'a str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

/// The old and the new image, if that is what a changed field holds. Custom resources name images too.
pub fn replaced_image(change: &FieldChange) -> Option<(&str, &str)> {
    let both = change.old.as_ref()?.as_str().zip(change.new.as_ref()?.as_str());
    both.filter(|_| change.path.last_key() == Some("image"))
}

/// Why a kubelet refuses an image's name, if it does.
pub fn image_name_error(image: &str) -> Option<&'static str> {
    // The word is valid in any part but a digest and a port. There, nothing is known of the real name.
    let in_digest = image.split_once('@').is_some_and(|(_, digest)| digest.contains(STAND_IN_VALUE));
    if in_digest || image.contains(&format!(":{STAND_IN_VALUE}/")) {
        return None;
    }
    let Some(parts) = REFERENCE.captures(image) else {
        return Some(match REFERENCE.is_match(&image.to_ascii_lowercase()) {
            true => "invalid reference format: repository name must be lowercase",
            false => "invalid reference format",
        });
    };
    if image.len() == 64 && image.bytes().all(|letter| letter.is_ascii_hexdigit()) {
        return Some("invalid repository name, cannot specify 64-byte hexadecimal strings");
    }
    if parts["path"].len() > LONGEST_PATH {
        return Some("repository name must not be more than 255 characters");
    }
    let algorithm = parts.name("algorithm")?.as_str();
    match DIGESTS.iter().find(|(name, _)| *name == algorithm) {
        Some((_, length)) => (parts["digits"].len() != *length).then_some("invalid checksum digest length"),
        None => Some("unsupported digest algorithm"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_leads_to_its_registry_and_repository() {
        for (image, registry, repository, tag) in [
            ("nginx", "docker.io", "library/nginx", None),
            ("index.docker.io/team/web:1", "docker.io", "team/web", Some("1")),
            ("localhost/web", "localhost", "web", None),
            ("a.example:5000/b.example/web:1@sha256:0a", "a.example:5000", "b.example/web", Some("1")),
        ] {
            let name = ImageName::of(image);
            assert_eq!((name.registry(), &*name.repository(), name.tag), (registry, repository, tag));
        }
    }

    #[test]
    fn a_part_that_was_stood_in_for_is_no_fault() {
        for image in ["stand-in/web:stand-in", "web@stand-in", "web@sha256:stand-in", "a.example:stand-in/web"] {
            assert_eq!(image_name_error(image), None, "{image}");
        }
        assert!(image_name_error("stand-in/web:").is_some());
    }

    #[test]
    fn names_are_refused_as_a_kubelet_refuses_them() {
        let digits = "0a".repeat(32);
        let pinned = format!("web:1@sha256:{digits}");
        for image in
            ["auto", "a/b__c/d--e.f:V1_2-rc.3", "Registry.Example:5000/web", "[::1]:5000/web", "web:20240101", &pinned]
        {
            assert_eq!(image_name_error(image), None, "{image}");
        }
        let long_tag = format!("web:{}", "1".repeat(129));
        let unknown = format!("web@md5:{digits}");
        let templated = [
            "web:",
            ":1",
            "/web:1",
            "a//web",
            "web:2.0240101e+07",
            "web:1.0+build",
            "web:<nil>",
            "web:${TAG}",
            "web:1:2",
        ];
        let others =
            ["a/Web", "https://a.example/web", "web:-1", "web@", "web@sha256:0a", &long_tag, &unknown, &digits];
        for image in templated.into_iter().chain(others) {
            assert!(image_name_error(image).is_some(), "{image}");
        }
    }
}
