//! Views of the custom resources whose references are checked.

use serde_json::Value;

use crate::object::views::{ViewList, view};

view! {
    /// A ServiceMonitor or PodMonitor of the Prometheus operator.
    MonitorView from as_monitor {
        selector: &'a Value = "spec"/"selector";
        selects_all_namespaces: bool = "spec"/"namespaceSelector"/"any";
        /// The namespaces to look in. If none is listed, the monitor looks in its own.
        namespaces: ViewList<'a, Option<&'a str>> = "spec"/"namespaceSelector"/"matchNames";
    }
}

view! {
    /// A Route of OpenShift.
    OpenShiftRouteView from as_openshift_route {
        /// A name stands for a port of the Service, and a number for a port of its pods.
        target_port: &'a Value = "spec"/"port"/"targetPort";
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_views_read_what_the_products_document() {
        let namespaces = json!({"any": true, "matchNames": ["shop"]});
        let monitor = json!({"spec": {"selector": {"matchLabels": {}}, "namespaceSelector": namespaces}});
        let monitor = MonitorView(&monitor);
        assert!(monitor.selector().is_object() && monitor.selects_all_namespaces());
        assert_eq!(Vec::from_iter(monitor.namespaces()), [Some("shop")]);
        assert_eq!(OpenShiftRouteView(&json!({"spec": {"port": {"targetPort": "http"}}})).target_port(), "http");
    }
}
