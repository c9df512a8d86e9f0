//! Views of the objects that hold data: claims, volumes, Secrets and ConfigMaps.

use serde_json::Value;

use super::{ReferenceView, ViewList, view};

view! {
    /// A PersistentVolumeClaim, or a StatefulSet's template for one.
    ClaimView from as_claim {
        name: &'a str = "metadata"/"name";
        access_modes: ViewList<'a, &'a str> = "spec"/"accessModes";
        class_name: Option<&'a str> = "spec"/"storageClassName";
        volume_name: &'a str = "spec"/"volumeName";
        volume_selector: &'a Value = "spec"/"selector";
        data_source: Option<ReferenceView<'a>> = "spec"/"dataSource";
        data_source_ref: Option<ReferenceView<'a>> = "spec"/"dataSourceRef";
        phase: &'a str = "status"/"phase";
    }
}

view! {
    /// A PersistentVolume.
    PersistentVolumeView from as_persistent_volume {
        reclaim_policy: &'a str = "spec"/"persistentVolumeReclaimPolicy";
        host_path: &'a Value = "spec"/"hostPath";
        local: &'a Value = "spec"/"local";
        nfs: &'a Value = "spec"/"nfs";
    }
}

view! {
    /// A Secret or a ConfigMap. In a recording, a Secret's values are digests, which differ where the values do.
    DataView from as_data {
        data: &'a Value = "data";
        binary_data: &'a Value = "binaryData";
    }
}

impl<'a> DataView<'a> {
    /// The keys of `data` and of `binaryData`.
    pub fn keys(self) -> impl Iterator<Item = &'a str> {
        let maps = [self.data(), self.binary_data()].into_iter().filter_map(Value::as_object);
        maps.flat_map(|map| map.keys()).map(String::as_str)
    }

    /// The value of a key in `data` or in `binaryData`.
    pub fn value(self, key: &str) -> Option<&'a Value> {
        self.data().get(key).or(self.binary_data().get(key))
    }
}
