//! The delivered chart rendered as an install, into a cluster that does not hold its release.

use std::collections::BTreeMap;

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use driftsim_cluster::Cluster;
use driftsim_core::{
    object::{FieldPath, Object, ObjectKey, diff, items, text},
    recording::{
        Declared, Role,
        probe::{Fresh, SecretOrigins},
    },
    stored_release::StoredRelease,
};
use driftsim_engines::helm::{Renderer, Template};

use super::values::is_time;

/// A unit's charts rendered as an install, beside what the engine rendered.
pub(super) struct AsInstall<'a> {
    /// The objects as the engine rendered them.
    rendered: &'a [Declared],
    /// The objects of `rendered`, by key.
    by_key: BTreeMap<ObjectKey, &'a Declared>,
    /// The objects of an install. It is `None` if an install renders the same, or if the chart does not render as an install.
    objects: Option<Vec<Declared>>,
}

impl<'a> AsInstall<'a> {
    /// Renders for an empty cluster, in which `lookup` finds nothing.
    pub fn render(renderer: &Renderer, delivered: &[Template], rendered: &'a [Declared]) -> Result<Self> {
        Self::render_as(renderer, delivered, rendered, without_lookups)
    }

    /// Does the first part of [`Self::render`] for one chart, which needs no delivery to have happened.
    pub fn render_ahead(renderer: &Renderer, template: &Template) -> Result<()> {
        if may_differ_as_install(renderer, template)? {
            renderer.render_once(&without_lookups(as_install(template)))?.ok();
        }
        Ok(())
    }

    /// Renders for this cluster without the release, in which `lookup` finds what the user and other units have made.
    pub fn render_beside_others(
        cluster: &Cluster,
        renderer: &Renderer,
        delivered: &[Template],
        rendered: &'a [Declared],
    ) -> Result<Self> {
        let declared = by_key(rendered);
        let releases = Vec::from_iter(delivered.iter().map(|template| template.release.as_str()));
        let view = cluster.view_without(|object| belongs_to(object, &releases, &declared))?;
        Self::render_as(renderer, delivered, rendered, |mut template| {
            template.args.push(format!("--kubeconfig={}", view.kubeconfig().display()));
            template
        })
    }

    /// Renders each chart as an install, after `adjust` has said what `lookup` finds.
    fn render_as(
        renderer: &Renderer,
        delivered: &[Template],
        rendered: &'a [Declared],
        adjust: impl Fn(Template) -> Template,
    ) -> Result<Self> {
        let same = Self { rendered, by_key: by_key(rendered), objects: None };
        let differing = delivered.iter().map(|template| may_differ_as_install(renderer, template));
        if rendered.is_empty() || !differing.collect::<Result<Vec<_>>>()?.contains(&true) {
            return Ok(same);
        }
        let mut objects = Vec::new();
        for template in delivered {
            let template = adjust(as_install(template));
            let Ok(mut own) = renderer.render_once(&template)? else { return Ok(same) };
            // Only a difference makes it worth finding out which fields are random.
            if own.iter().any(|declared| same.differs(declared)) {
                own = renderer.render_twice(&template)?.unwrap_or(own);
            }
            objects.extend(own);
        }
        Ok(Self { objects: Some(objects), ..same })
    }

    /// The objects of an install, where they may differ from what the engine rendered.
    pub fn objects(&self) -> Option<&[Declared]> {
        self.objects.as_deref()
    }

    /// How the install differs from what the engine rendered. `admitted` is left empty.
    pub fn differences(&self) -> Fresh {
        let Some(objects) = &self.objects else { return Fresh::default() };
        let lasting = |declared: &&Declared| {
            declared.role == Role::Resource && !declared.unstable.contains(&FieldPath::of(&["metadata", "name"]))
        };
        let installed = by_key(objects);
        let upgrade_only =
            self.rendered.iter().filter(lasting).filter(|one| !installed.contains_key(&one.object.key()));
        Fresh {
            admitted: Vec::new(),
            on_install: objects.iter().filter(lasting).filter(|declared| self.differs(declared)).cloned().collect(),
            upgrade_only: upgrade_only.map(|declared| declared.object.key()).collect(),
        }
    }

    /// Which unstable fields of Secrets do no harm, and which the chart keeps through `lookup`.
    pub fn secret_origins(&self) -> SecretOrigins {
        let mut origins = SecretOrigins::default();
        let secrets = self.objects.iter().flatten().chain(self.rendered).filter(|one| one.object.kind() == "Secret");
        for (secret, path) in secrets.flat_map(|secret| secret.unstable.iter().map(move |path| (secret, path))) {
            let place = (secret.object.key(), path.clone());
            if is_harmless(&plain_value(&secret.object, path)) {
                origins.harmless.push(place);
            } else if self.twin(secret).is_some_and(|rendered| !rendered.unstable.contains(path)) {
                origins.looked_up.push(place);
            }
        }
        origins
    }

    /// Whether the engine's rendering lacks this object, or has another value in a field that is not known to be random.
    fn differs(&self, declared: &Declared) -> bool {
        self.twin(declared).is_none_or(|rendered| {
            let is_random = |path: &FieldPath| {
                let stored = FieldPath::of(&["data", path.last_key().unwrap_or_default()]);
                rendered.unstable.iter().chain(&declared.unstable).any(|field| field == path || *field == stored)
            };
            diff(&rendered.object, &declared.object).iter().any(|change| !is_random(&change.path))
        })
    }

    /// The object of the same key in what the engine rendered.
    fn twin(&self, declared: &Declared) -> Option<&Declared> {
        self.by_key.get(&declared.object.key()).copied()
    }
}

/// Whether a chart may render otherwise as an install into an empty cluster.
fn may_differ_as_install(renderer: &Renderer, template: &Template) -> Result<bool> {
    Ok(renderer.needs_server(template)? || (template.is_upgrade && template.questions()?.kind_of_delivery))
}

fn as_install(template: &Template) -> Template {
    Template { is_upgrade: false, skip_crds: true, ..template.clone() }
}

fn without_lookups(template: Template) -> Template {
    Template { lookups: false, ..template }
}

/// Whether a live object is there only because one of `releases` has been installed.
fn belongs_to(object: &Object, releases: &[&str], declared: &BTreeMap<ObjectKey, &Declared>) -> bool {
    if let Some(own) = declared.get(&object.key()) {
        // Helm installs `crds/` before it renders.
        return own.role != Role::CrdFolder;
    }
    let is_claim_of = |set: &Object| {
        let prefix = |claim: &serde_json::Value| format!("{}-{}-", text(&claim["metadata"]["name"]), set.name());
        set.namespace() == object.namespace()
            && items(&set["spec"]["volumeClaimTemplates"]).iter().any(|claim| object.name().starts_with(&prefix(claim)))
    };
    match (object.kind(), object.annotation("meta.helm.sh/release-name")) {
        // The trial marks each release's namespace as the release's own.
        ("Namespace", _) => false,
        (_, Some(release)) => releases.contains(&release),
        ("PersistentVolumeClaim", None) => declared.values().any(|own| is_claim_of(&own.object)),
        // A hook does not name its release, and may be left from an older version of this one.
        _ => {
            object.annotation("helm.sh/hook").is_some()
                || StoredRelease::of(object).is_some_and(|stored| releases.contains(&stored.name.as_str()))
        }
    }
}

/// The objects by key. Of two with one key, the first counts.
fn by_key(objects: &[Declared]) -> BTreeMap<ObjectKey, &Declared> {
    objects.iter().rev().map(|declared| (declared.object.key(), declared)).collect()
}

/// The decoded text of a Secret's entry, which is the last key of `path`.
fn plain_value(secret: &Object, path: &FieldPath) -> String {
    let name = path.last_key().unwrap_or_default();
    let decoded = BASE64_STANDARD.decode(text(&secret["data"][name])).unwrap_or_default();
    secret["stringData"][name].as_str().map_or_else(|| String::from_utf8_lossy(&decoded).into(), Into::into)
}

/// Whether a generated value may change without harm: a date, or a hash from Helm's `bcrypt` or `htpasswd`, whose new salt
/// leaves the password as it was.
fn is_harmless(value: &str) -> bool {
    let hashed = |line: &str| line.rsplit(':').next().is_some_and(|hash| hash.starts_with("$2") && hash.len() == 60);
    (is_time(value) && value.contains(':')) || (!value.is_empty() && value.lines().all(hashed))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_install_finds_what_others_made_and_nothing_of_its_own_release() {
        let object = |kind: &str, name: &str, release: Option<&str>| {
            let metadata = json!({"name": name, "annotations": {"meta.helm.sh/release-name": release}});
            let spec = json!({"volumeClaimTemplates": [{"metadata": {"name": "data"}}]});
            Object::from(json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec}))
        };
        let rendered = [Declared::new(object("StatefulSet", "db", None), "", Role::Resource)];
        for (kind, name, release, is_own) in [
            ("StatefulSet", "db", None, true),
            ("PersistentVolumeClaim", "data-db-0", None, true),
            ("Secret", "kept", Some("shop"), true),
            ("Secret", "neighbour", Some("other"), false),
            ("PersistentVolumeClaim", "mine", None, false),
            ("ServiceAccount", "mine", None, false),
            ("Namespace", "shop", Some("shop"), false),
        ] {
            assert_eq!(
                belongs_to(&object(kind, name, release), &["shop"], &by_key(&rendered)),
                is_own,
                "{kind}/{name}"
            );
        }
    }

    #[test]
    fn salted_hashes_and_dates_are_harmless_and_random_text_is_not() {
        let hash = format!("$2a$10${}", "x".repeat(53));
        for value in [&hash, &format!("admin:{hash}\n"), "2024-05-01T10:00:00Z"] {
            assert!(is_harmless(value), "{value}");
        }
        for value in ["", "q8Zk2mP0aa", "4711081547110815", &format!("{hash}\npassword: x")] {
            assert!(!is_harmless(value), "{value}");
        }
    }
}
