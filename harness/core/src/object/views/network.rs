//! Views of Services, Ingresses and NetworkPolicies.

use serde_json::Value;

use super::{PodView, ViewList, view};

view! {
    /// A Service.
    ServiceView from as_service {
        service_type: &'a str = "spec"/"type";
        /// A plain map of labels; null if the Service has no selector.
        selector: &'a Value = "spec"/"selector";
        ports: ViewList<'a, ServicePortView<'a>> = "spec"/"ports";
        cluster_ip: &'a str = "spec"/"clusterIP";
        load_balancer_ip: Option<&'a Value> = "spec"/"loadBalancerIP";
    }
}

impl ServiceView<'_> {
    /// Whether the Service is only another name for a host outside the cluster.
    pub fn is_external_name(self) -> bool {
        self.service_type() == "ExternalName"
    }

    pub fn is_headless(self) -> bool {
        self.cluster_ip() == "None"
    }

    /// Whether the selector picks a pod with these labels, namespaces apart. An empty selector picks nothing.
    pub fn picks(self, pod: PodView) -> bool {
        self.selector().as_object().is_some_and(|labels| !labels.is_empty()) && pod.has_labels(self.selector())
    }
}

view! {
    /// A port of a Service.
    ServicePortView {
        name: Option<&'a str> = "name";
        number: u64 = "port";
        /// The pods' port, by name or by number.
        target: &'a Value = "targetPort";
        node_port: Option<u64> = "nodePort";
    }
}

impl ServicePortView<'_> {
    /// Whether a reference to a port, which is a name or a number, means this one. Null means the port without a name.
    pub fn answers_to(self, port: &Value) -> bool {
        match port {
            Value::Null | Value::String(_) => self.name() == port.as_str(),
            number => *number == self.number(),
        }
    }
}

view! {
    /// An Ingress.
    IngressView from as_ingress {
        rules: ViewList<'a, IngressRuleView<'a>> = "spec"/"rules";
    }
}

view! {
    /// The paths of an Ingress for one host.
    IngressRuleView {
        /// Empty for a rule that serves every host.
        host: &'a str = "host";
        paths: ViewList<'a, IngressPathView<'a>> = "http"/"paths";
    }
}

view! {
    /// One path of an Ingress.
    IngressPathView {
        path: Option<&'a str> = "path";
    }
}

view! {
    /// The Service that an Ingress sends traffic to.
    IngressBackendView {
        service: &'a str = "name";
        port_name: Option<&'a Value> = "port"/"name";
        port_number: &'a Value = "port"/"number";
    }
}

view! {
    /// A NetworkPolicy.
    NetworkPolicyView from as_network_policy {
        pod_selector: &'a Value = "spec"/"podSelector";
        policy_types: ViewList<'a, &'a str> = "spec"/"policyTypes";
        ingress: ViewList<'a, PolicyRuleView<'a>> = "spec"/"ingress";
    }
}

view! {
    /// A rule of a NetworkPolicy that admits traffic.
    PolicyRuleView {
        /// The ports that the rule admits. If none is listed, it admits all.
        ports: ViewList<'a, PolicyPortView<'a>> = "ports";
    }
}

view! {
    /// A port, or a range of ports, in a NetworkPolicy.
    PolicyPortView {
        protocol: Option<&'a str> = "protocol";
        /// A name or a number; null for every port.
        port: &'a Value = "port";
        end_port: Option<u64> = "endPort";
    }
}
