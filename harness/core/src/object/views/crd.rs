//! Views of a CRD, its versions and their schemas.

use serde_json::Value;

use super::{ClientConfigView, ViewList, view};
use crate::object::{FieldPath, ObjectKey, Segment};

view! {
    /// A CustomResourceDefinition.
    CrdView from as_crd {
        group: &'a str = "spec"/"group";
        kind: &'a str = "spec"/"names"/"kind";
        plural: &'a str = "spec"/"names"/"plural";
        scope: &'a str = "spec"/"scope";
        versions: ViewList<'a, CrdVersionView<'a>> = "spec"/"versions";
        conversion_strategy: &'a str = "spec"/"conversion"/"strategy";
        conversion_client: ClientConfigView<'a> = "spec"/"conversion"/"webhook"/"clientConfig";
        /// The versions in which objects may be stored. Only a live CRD has any.
        stored_versions: ViewList<'a, &'a str> = "status"/"storedVersions";
    }
}

impl<'a> CrdView<'a> {
    /// Whether this CRD defines the kind of the object `key`.
    pub fn defines(self, key: &ObjectKey) -> bool {
        key.is(self.group(), self.kind())
    }

    pub fn converts_by_webhook(self) -> bool {
        self.conversion_strategy() == "Webhook"
    }

    pub fn version(self, name: &str) -> Option<CrdVersionView<'a>> {
        self.versions().find(|version| version.name() == name)
    }

    pub fn served_versions(self) -> impl Iterator<Item = &'a str> {
        self.versions().filter(|version| version.is_served()).map(CrdVersionView::name)
    }

    /// The schema for one field of a custom resource in one version, if there is one.
    pub fn schema_at(self, version: &str, path: &FieldPath) -> Option<SchemaView<'a>> {
        let root = self.version(version)?.schema();
        let schema = path.0.iter().fold(root, |schema, segment| match segment {
            Segment::Key(key) => schema.property(key).unwrap_or(schema.additional_properties()),
            _ => schema.items(),
        });
        Some(schema).filter(|schema| !schema.0.is_null())
    }
}

view! {
    /// An entry of a CRD's `versions`.
    CrdVersionView {
        name: &'a str = "name";
        is_served: bool = "served";
        is_storage: bool = "storage";
        schema: SchemaView<'a> = "schema"/"openAPIV3Schema";
        subresources: &'a Value = "subresources";
    }
}

view! {
    /// The OpenAPI schema of a custom resource or of one of its fields.
    SchemaView {
        value_type: Option<&'a str> = "type";
        format: &'a str = "format";
        properties: &'a Value = "properties";
        /// The schema of the fields that `properties` does not list, or else a boolean.
        additional_properties: SchemaView<'a> = "additionalProperties";
        items: SchemaView<'a> = "items";
        required: ViewList<'a, &'a str> = "required";
        default: Option<&'a Value> = "default";
        allowed_values: ViewList<'a, &'a Value> = "enum";
        is_nullable: bool = "nullable";
        is_int_or_string: bool = "x-kubernetes-int-or-string";
        preserves_unknown_fields: bool = "x-kubernetes-preserve-unknown-fields";
        list_type: Option<&'a str> = "x-kubernetes-list-type";
        map_type: Option<&'a str> = "x-kubernetes-map-type";
        list_map_keys: ViewList<'a, &'a Value> = "x-kubernetes-list-map-keys";
        validations: ViewList<'a, ValidationView<'a>> = "x-kubernetes-validations";
    }
}

impl<'a> SchemaView<'a> {
    /// The schema of a field that `properties` lists.
    pub fn property(self, name: &str) -> Option<Self> {
        self.properties().get(name).map(Self)
    }

    /// A keyword that is one of a family, such as `maxLength`; null if the schema lacks it.
    pub fn keyword(self, keyword: &str) -> &'a Value {
        &self.0[keyword]
    }
}

view! {
    /// A validation rule of a schema.
    ValidationView {
        /// The expression, in CEL.
        rule: &'a Value = "rule";
    }
}
