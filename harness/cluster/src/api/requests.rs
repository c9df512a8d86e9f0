//! The requests that read and write single objects.

use anyhow::Result;
use driftsim_core::object::{Object, ObjectKey};
use http::{Method, Request};
use serde_json::{Value, json};

use super::{Api, Refusal, Reply, Resource, resource::escape};

/// How a write is made.
#[derive(Clone, Copy, Debug)]
pub struct Write<'a> {
    /// The field manager.
    pub manager: &'a str,
    pub dry_run: bool,
    pub subresource: Option<&'a str>,
}

impl<'a> Write<'a> {
    /// Describes a real write to the object itself by this field manager.
    pub const fn by(manager: &'a str) -> Self {
        Self { manager, dry_run: false, subresource: None }
    }

    pub const fn dry_run(self) -> Self {
        Self { dry_run: true, ..self }
    }

    /// Directs the write to a subresource, such as `status`.
    pub const fn to(self, subresource: &'a str) -> Self {
        Self { subresource: Some(subresource), ..self }
    }

    /// Returns what follows the object's path in the URL.
    fn suffix(&self) -> String {
        let subresource = self.subresource.map(|name| format!("/{}", escape(name))).unwrap_or_default();
        let dry_run = if self.dry_run { "&dryRun=All" } else { "" };
        format!("{subresource}?fieldManager={}{dry_run}", escape(self.manager))
    }
}

/// The body of a patch, by its format.
#[derive(Clone, Copy, Debug)]
pub enum Patch<'a> {
    Merge(&'a Value),
    /// A strategic merge patch, which only built-in kinds take.
    Strategic(&'a Value),
    Json(&'a Value),
}

const JSON: &str = "application/json";

/// An object to address: by key in the preferred version, or by content in the version that it names.
struct Target {
    key: ObjectKey,
    version: Option<String>,
}

impl Target {
    fn key(key: &ObjectKey) -> Self {
        Self { key: key.clone(), version: None }
    }

    fn object(value: &Value) -> Self {
        let object = Object::from(json!({
            "apiVersion": value["apiVersion"],
            "kind": value["kind"],
            "metadata": {"name": value["metadata"]["name"], "namespace": value["metadata"]["namespace"]},
        }));
        Self { key: object.key(), version: object.api_version().rsplit('/').next().map(Into::into) }
    }
}

impl Api {
    /// Returns the object, or `None` if it or its kind does not exist.
    pub fn get(&self, key: &ObjectKey) -> Result<Option<Object>> {
        match self.call(Method::GET, &Target::key(key), "", JSON, None)? {
            Err(refusal) if refusal.code == 404 => Ok(None),
            reply => Ok(Some(reply?)),
        }
    }

    pub fn list(&self, resource: &Resource, namespace: Option<&str>) -> Result<Reply<Vec<Object>>> {
        Ok(self.get_path(&resource.list_path(namespace))?.map(|list| resource.items_of(list)))
    }

    pub fn create(&self, object: &Value, write: Write) -> Result<Reply<Object>> {
        self.call(Method::POST, &Target::object(object), &write.suffix(), JSON, Some(object))
    }

    pub fn replace(&self, object: &Value, write: Write) -> Result<Reply<Object>> {
        self.call(Method::PUT, &Target::object(object), &write.suffix(), JSON, Some(object))
    }

    /// Writes the object by server-side apply. With `force` it takes fields from other managers.
    pub fn apply(&self, object: &Value, force: bool, write: Write) -> Result<Reply<Object>> {
        let suffix = format!("{}&force={force}", write.suffix());
        self.call(Method::PATCH, &Target::object(object), &suffix, "application/apply-patch+yaml", Some(object))
    }

    pub fn patch(&self, key: &ObjectKey, patch: Patch, write: Write) -> Result<Reply<Object>> {
        self.patch_target(&Target::key(key), patch, write)
    }

    /// Patches in the API version that `object` names.
    pub fn patch_as(&self, object: &Value, patch: Patch, write: Write) -> Result<Reply<Object>> {
        self.patch_target(&Target::object(object), patch, write)
    }

    /// Deletes in the background, as kubectl does.
    pub fn delete(&self, key: &ObjectKey) -> Result<Reply<()>> {
        let options = json!({"propagationPolicy": "Background"});
        Ok(self.call(Method::DELETE, &Target::key(key), "", JSON, Some(&options))?.map(drop))
    }

    /// Deletes in the API version that `object` names, with `DeleteOptions` such as `dryRun` or `gracePeriodSeconds`.
    pub fn delete_with(&self, object: &Value, options: &Value) -> Result<Reply<()>> {
        Ok(self.call(Method::DELETE, &Target::object(object), "", JSON, Some(options))?.map(drop))
    }

    fn patch_target(&self, target: &Target, patch: Patch, write: Write) -> Result<Reply<Object>> {
        let (media, body) = match patch {
            Patch::Merge(body) => ("application/merge-patch+json", body),
            Patch::Strategic(body) => ("application/strategic-merge-patch+json", body),
            Patch::Json(body) => ("application/json-patch+json", body),
        };
        self.call(Method::PATCH, target, &write.suffix(), media, Some(body))
    }

    /// Sends one request about an object. A kind that is not served counts as a refusal with 404.
    fn call(
        &self,
        method: Method,
        target: &Target,
        suffix: &str,
        media: &str,
        body: Option<&Value>,
    ) -> Result<Reply<Object>> {
        let Target { key, version } = target;
        let Some(resource) = self.resource(&key.group, version.as_deref(), &key.kind)? else {
            let parts = [key.group.as_str(), version.as_deref().unwrap_or_default()];
            let message =
                format!("no matches for kind \"{}\" in version \"{}\"", key.kind, parts.join("/").trim_matches('/'));
            return Ok(Err(Refusal { code: 404, message }));
        };
        let namespace = key.namespace.as_deref();
        let path = if method == Method::POST && suffix.starts_with('?') {
            resource.path(namespace)
        } else {
            resource.object_path(namespace, &key.name)
        };
        let request = Request::builder().method(method).uri(path + suffix).header("content-type", media);
        let body = body.map(serde_json::to_vec).transpose()?.unwrap_or_default();
        Ok(self.send(request.body(body)?)?.map(Object::from))
    }
}
