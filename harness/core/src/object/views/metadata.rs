//! Views of what objects of every kind have.

use serde_json::Value;

use super::{ViewList, view};
use crate::object::{FieldPath, Object};

view! {
    /// An object of any kind.
    ObjectView from as_any {
        labels: &'a Value = "metadata"/"labels";
        annotations: &'a Value = "metadata"/"annotations";
        owners: ViewList<'a, OwnerView<'a>> = "metadata"/"ownerReferences";
        managed_fields: ViewList<'a, ManagedFieldsView<'a>> = "metadata"/"managedFields";
        spec: &'a Value = "spec";
        conditions: ViewList<'a, ConditionView<'a>> = "status"/"conditions";
    }
}

impl Object {
    pub fn label(&self, name: &str) -> Option<&str> {
        self.as_any().labels()[name].as_str()
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.as_any().annotations()[name].as_str()
    }

    /// The entry of `status.conditions` with this type.
    pub fn condition(&self, kind: &str) -> Option<&Value> {
        self.as_any().conditions().find(|condition| condition.condition_type() == kind).map(|condition| condition.0)
    }

    pub fn condition_is_true(&self, kind: &str) -> bool {
        self.condition(kind).is_some_and(|condition| ConditionView(condition).is_true())
    }

    /// Whether this is a pod that a Service would send traffic to.
    pub fn is_ready_pod(&self) -> bool {
        self.kind() == "Pod" && !self.is_terminating() && self.condition_is_true("Ready")
    }

    /// Whether this Service's selector picks `pod`. A Service without a selector picks nothing.
    pub fn selects(&self, pod: &Object) -> bool {
        self.namespace() == pod.namespace() && self.as_service().picks(pod.as_pod())
    }

    /// The field managers that own `path` or something below it, by `metadata.managedFields`.
    pub fn managers_of(&self, path: &FieldPath) -> Vec<&str> {
        let entries = self.as_any().managed_fields();
        entries.filter(|entry| entry.has(path, self)).map(|entry| entry.manager()).collect()
    }
}

view! {
    /// An owner reference.
    OwnerView {
        kind: &'a str = "kind";
        name: &'a str = "name";
        uid: Option<&'a str> = "uid";
        is_controller: bool = "controller";
    }
}

view! {
    /// The record of the fields that one manager has written.
    ManagedFieldsView {
        manager: &'a str = "manager";
        /// The API version in which the manager wrote.
        api_version: &'a str = "apiVersion";
        fields: &'a Value = "fieldsV1";
    }
}

impl ManagedFieldsView<'_> {
    /// Whether the manager owns `path` of `object`, or something below it.
    pub fn has(self, path: &FieldPath, object: &Object) -> bool {
        path.is_in_field_set(self.fields(), object)
    }
}

view! {
    /// A condition in an object's status.
    ConditionView {
        condition_type: &'a str = "type";
        status: &'a str = "status";
        message: &'a str = "message";
    }
}

impl ConditionView<'_> {
    pub fn is_true(self) -> bool {
        self.status() == "True"
    }
}

view! {
    /// A reference to another object, such as a binding's subject, an autoscaler's target or a route's backend.
    ReferenceView {
        api_version: Option<&'a str> = "apiVersion";
        kind: Option<&'a str> = "kind";
        namespace: Option<&'a str> = "namespace";
        name: &'a str = "name";
        /// The port of a Service that is referred to, by name or by number.
        port: &'a Value = "port";
    }
}
