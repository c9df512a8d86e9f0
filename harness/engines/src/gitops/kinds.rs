//! Sets of objects, their kinds, and the kinds that CRDs define.

use std::collections::BTreeSet;

use driftsim_core::object::{Object, ObjectKey, text};

pub(super) type KeySet = BTreeSet<ObjectKey>;

/// An API group and a kind.
pub(super) type ObjectKind = (String, String);

pub(super) fn kind_of(object: &Object) -> ObjectKind {
    (object.group().into(), object.kind().into())
}

/// The kind that an object defines, if it is a CRD.
pub(super) fn defined_by(crd: &Object) -> Option<ObjectKind> {
    crd.key().is_crd().then(|| (text(&crd["spec"]["group"]).into(), text(&crd["spec"]["names"]["kind"]).into()))
}

/// Whether the object is an admission policy or the binding of one, which may refuse or alter any other object.
pub(super) fn is_admission_policy(key: &ObjectKey) -> bool {
    key.kind.contains("AdmissionPolicy")
}
