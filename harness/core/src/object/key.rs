//! An object's address, and the patterns with which users name objects.

use std::{cmp::Ordering, fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::built_in::is_built_in_group;

/// An object's address. It holds no API version and no UID, so it outlasts a
/// version bump and a re-creation.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ObjectKey {
    pub group: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectKey {
    pub fn new(group: &str, kind: &str, namespace: Option<&str>, name: &str) -> Self {
        Self { group: group.into(), kind: kind.into(), namespace: namespace.map(Into::into), name: name.into() }
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && self.group == group
    }

    /// Whether the object's group is one of Kubernetes' own, past or present.
    pub fn is_built_in(&self) -> bool {
        is_built_in_group(&self.group)
    }

    /// The name of the object's resource, such as `ingresses`, guessed by the rules of English plurals.
    pub fn plural(&self) -> String {
        let kind = self.kind.to_lowercase();
        match kind.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o'])) {
            Some(stem) => format!("{stem}ies"),
            None if kind.ends_with(['s', 'x']) => kind + "es",
            None => kind + "s",
        }
    }

    pub fn is_crd(&self) -> bool {
        self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    pub fn is_webhook_configuration(&self) -> bool {
        self.group == "admissionregistration.k8s.io" && self.kind.ends_with("WebhookConfiguration")
    }

    pub fn is_api_service(&self) -> bool {
        self.is("apiregistration.k8s.io", "APIService")
    }
}

/// Keys sort by group, kind, namespace and name.
impl Ord for ObjectKey {
    fn cmp(&self, other: &Self) -> Ordering {
        // The core group is an empty string, whose dangling pointer makes glibc's AVX-512 `memcmp` very slow.
        fn parts(key: &ObjectKey) -> (Option<&str>, &str, Option<&str>, &str) {
            let group = Some(key.group.as_str()).filter(|group| !group.is_empty());
            (group, &key.kind, key.namespace.as_deref(), &key.name)
        }
        parts(self).cmp(&parts(other))
    }
}

impl PartialOrd for ObjectKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

/// `Kind/name` or `Kind/namespace/name`. `Kind.group` tells equal kinds apart; `*` and `?` are wildcards.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub struct ObjectPattern {
    pub kind: String,
    pub group: Option<String>,
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectPattern {
    pub fn matches(&self, key: &ObjectKey) -> bool {
        let fits = |pattern: &str, text: &str| WildMatch::new(pattern).matches(text);
        let namespace = key.namespace.as_deref().unwrap_or_default();
        self.matches_kind(&key.group, &key.kind)
            && fits(&self.name, &key.name)
            && self.namespace.as_deref().is_none_or(|own| fits(own, namespace))
    }

    pub fn has_wildcard(&self) -> bool {
        [&self.kind, &self.name].iter().any(|part| part.contains(['*', '?']))
    }

    pub fn matches_kind(&self, group: &str, kind: &str) -> bool {
        WildMatch::new_case_insensitive(&self.kind).matches(kind)
            && self.group.as_deref().is_none_or(|own| own == group)
    }
}

impl From<&ObjectKey> for ObjectPattern {
    fn from(key: &ObjectKey) -> Self {
        Self {
            kind: key.kind.clone(),
            group: Some(key.group.clone()),
            namespace: key.namespace.clone(),
            name: key.name.clone(),
        }
    }
}

impl FromStr for ObjectPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts: Vec<&str> = text.split('/').collect();
        let (kind, namespace, name) = match parts[..] {
            [kind, name] if !parts.contains(&"") => (kind, None, name),
            [kind, namespace, name] if !parts.contains(&"") => (kind, Some(namespace), name),
            _ => {
                return Err(format!(
                    "`{text}` does not name an object; write Kind/name or Kind/namespace/name, such as Deployment/web"
                ));
            }
        };
        let (kind, group) = kind.split_once('.').map_or((kind, None), |(kind, group)| (kind, Some(group)));
        Ok(Self {
            kind: kind.into(),
            group: group.map(Into::into),
            namespace: namespace.map(Into::into),
            name: name.into(),
        })
    }
}

impl TryFrom<String> for ObjectPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<ObjectPattern> for String {
    fn from(pattern: ObjectPattern) -> Self {
        pattern.to_string()
    }
}

impl fmt::Display for ObjectPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kind)?;
        if let Some(group) = self.group.as_deref().filter(|group| !group.is_empty()) {
            write!(f, ".{group}")?;
        }
        if let Some(namespace) = &self.namespace {
            write!(f, "/{namespace}")?;
        }
        write!(f, "/{}", self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_by_kind_group_namespace_and_wildcard() {
        let key = ObjectKey::new("apps", "Deployment", Some("shop"), "web.v2");
        for (pattern, expected) in [
            ("Deployment/web.v2", true),
            ("deployment/web*", true),
            ("Deployment.apps/shop/*", true),
            ("*/*", true),
            ("Deployment/web", false),
            ("Deployment.example.com/*", false),
            ("Deployment/other/web.v2", false),
        ] {
            let parsed: ObjectPattern = pattern.parse().unwrap();
            assert_eq!(parsed.matches(&key), expected, "{pattern}");
            assert_eq!(parsed.to_string(), pattern);
        }
    }

    #[test]
    fn keys_sort_by_group_kind_namespace_and_name() {
        let sorted = [
            ObjectKey::new("", "Secret", Some("b"), "z"),
            ObjectKey::new("", "Service", None, "z"),
            ObjectKey::new("", "Service", Some("a"), "z"),
            ObjectKey::new("", "Service", Some("b"), "a"),
            ObjectKey::new("", "Service", Some("b"), "b"),
            ObjectKey::new("apps", "Deployment", Some("a"), "a"),
        ];
        assert!(sorted.windows(2).all(|pair| pair[0] < pair[1]));
    }

    #[test]
    fn a_bare_name_or_an_empty_part_is_refused() {
        for text in ["web", "Deployment/", "a//b", "a/b/c/d"] {
            assert!(text.parse::<ObjectPattern>().unwrap_err().contains("Kind/name"));
        }
    }
}
