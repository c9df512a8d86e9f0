//! The table of other products: their kinds, their annotations and their images.

use Trait::{MakesNoWorkloads, OnlyReadsSecrets};

/// What an operator is known not to do for a custom resource. For a kind without a row, it may do anything.
#[derive(PartialEq)]
enum Trait {
    /// The operator reads the Secrets that the resource names, and makes none of them.
    OnlyReadsSecrets,
    /// The operator makes no Service, pod or ServiceAccount for the resource.
    MakesNoWorkloads,
}

/// Operators' kinds, in whichever group.
const KINDS: [(&str, &[Trait]); 18] = [
    // cert-manager
    ("Certificate", &[MakesNoWorkloads]),
    ("Issuer", &[MakesNoWorkloads]),
    // External Secrets
    ("ClusterSecretStore", &[OnlyReadsSecrets]),
    ("ExternalSecret", &[MakesNoWorkloads]),
    ("PushSecret", &[OnlyReadsSecrets]),
    ("SecretStore", &[OnlyReadsSecrets]),
    // The Gateway API, Istio, OpenShift and Traefik
    ("Gateway", &[OnlyReadsSecrets]),
    ("GRPCRoute", &[OnlyReadsSecrets, MakesNoWorkloads]),
    ("HTTPRoute", &[OnlyReadsSecrets, MakesNoWorkloads]),
    ("IngressRoute", &[OnlyReadsSecrets, MakesNoWorkloads]),
    ("Route", &[OnlyReadsSecrets]),
    ("VirtualService", &[OnlyReadsSecrets]),
    // The Prometheus operator
    ("PodMonitor", &[OnlyReadsSecrets, MakesNoWorkloads]),
    ("PrometheusRule", &[OnlyReadsSecrets, MakesNoWorkloads]),
    ("ServiceMonitor", &[OnlyReadsSecrets, MakesNoWorkloads]),
    // KEDA and the vertical autoscaler
    ("ScaledObject", &[OnlyReadsSecrets]),
    ("TriggerAuthentication", &[OnlyReadsSecrets]),
    ("VerticalPodAutoscaler", &[OnlyReadsSecrets]),
];

/// The way in which a custom resource refers to other objects.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Referrer {
    /// A route that names Services, each with a port, at these dotted paths. A `*` stands for each item of a list.
    Route(&'static [&'static str]),
    /// OpenShift's Route, which names one Service, and a port apart from it.
    OpenShiftRoute,
    /// A monitor of the Prometheus operator, which selects Services or pods and names their ports.
    Monitor,
    /// An autoscaler, which names a workload.
    Autoscaler,
}

const GATEWAY_ROUTE: Referrer = Referrer::Route(&["spec.rules.*.backendRefs.*"]);
const TRAEFIK_ROUTE: Referrer = Referrer::Route(&["spec.routes.*.services.*"]);

/// The custom resources whose references are checked: a group, and one kind or else all of the group's.
const REFERRERS: [(&str, Option<&str>, Referrer); 8] = [
    ("gateway.networking.k8s.io", None, GATEWAY_ROUTE),
    ("traefik.io", None, TRAEFIK_ROUTE),
    ("traefik.containo.us", None, TRAEFIK_ROUTE),
    ("route.openshift.io", Some("Route"), Referrer::OpenShiftRoute),
    ("monitoring.coreos.com", Some("ServiceMonitor"), Referrer::Monitor),
    ("monitoring.coreos.com", Some("PodMonitor"), Referrer::Monitor),
    ("autoscaling.k8s.io", None, Referrer::Autoscaler),
    ("keda.sh", None, Referrer::Autoscaler),
];

/// The kinds that the objects of other units find by name: each group and kind, and whether the kind has a namespace.
pub(super) const NAMED_KINDS: [(&str, &str, bool); 7] = [
    ("", "Service", true),
    ("storage.k8s.io", "StorageClass", false),
    ("gateway.networking.k8s.io", "Gateway", true),
    ("cert-manager.io", "Issuer", true),
    ("cert-manager.io", "ClusterIssuer", false),
    ("external-secrets.io", "SecretStore", true),
    ("external-secrets.io", "ClusterSecretStore", false),
];

/// The place in which an object names one of the [`NAMED_KINDS`].
pub(super) enum NamePlace {
    /// A dotted path, in the objects of an API group, to a map with a `name` and perhaps a `kind` and a `namespace`.
    Reference { group: &'static str, path: &'static str },
    /// An annotation whose value is the name.
    Annotation(&'static str),
    /// A key at any depth of a custom resource, whose value is the name.
    CustomKey(&'static str),
    /// A host name such as `db.shop.svc`, in any text.
    ClusterDns,
}

/// Each place in which an object may name another, with the kind that it means unless it says otherwise.
pub(super) const NAME_PLACES: [(NamePlace, &str); 12] = [
    (NamePlace::Reference { group: "gateway.networking.k8s.io", path: "spec.parentRefs.*" }, "Gateway"),
    (NamePlace::Reference { group: "cert-manager.io", path: "spec.issuerRef" }, "Issuer"),
    (NamePlace::Annotation("cert-manager.io/issuer"), "Issuer"),
    (NamePlace::Annotation("cert-manager.io/cluster-issuer"), "ClusterIssuer"),
    (in_external_secrets("spec.secretStoreRef"), "SecretStore"),
    (in_external_secrets("spec.secretStoreRefs.*"), "SecretStore"),
    (in_external_secrets("spec.data.*.sourceRef.storeRef"), "SecretStore"),
    (in_external_secrets("spec.dataFrom.*.sourceRef.storeRef"), "SecretStore"),
    (in_external_secrets("spec.externalSecretSpec.secretStoreRef"), "SecretStore"),
    (NamePlace::CustomKey("storageClass"), "StorageClass"),
    (NamePlace::CustomKey("storageClassName"), "StorageClass"),
    (NamePlace::ClusterDns, "Service"),
];

const fn in_external_secrets(path: &'static str) -> NamePlace {
    NamePlace::Reference { group: "external-secrets.io", path }
}

/// The ends of the annotations, in lower case, with which Services agree to share an address, and Ingresses a host.
pub(super) const SHARING: [&str; 4] = ["allow-shared-ip", "sharing-key", "/canary", "mergeable-ingress-type"];

/// A program whose files belong to one major version.
#[derive(Debug, PartialEq)]
pub struct Database {
    pub name: &'static str,
    /// The names of its images, without registry, folders and tag.
    images: &'static [&'static str],
    /// Whether it is known never to open the files of another major version.
    pub refuses_other_majors: bool,
}

const DATABASES: [Database; 9] = [
    Database {
        refuses_other_majors: true,
        ..Database::new("PostgreSQL", &["postgres", "postgresql", "postgresql-repmgr", "postgis"])
    },
    Database::new("MySQL", &["mysql", "mysql-server", "percona-server"]),
    Database::new("MariaDB", &["mariadb", "mariadb-galera"]),
    Database::new("MongoDB", &["mongo", "mongodb", "mongodb-sharded", "percona-server-mongodb"]),
    Database::new("Elasticsearch", &["elasticsearch"]),
    Database::new("OpenSearch", &["opensearch"]),
    Database::new("Cassandra", &["cassandra"]),
    Database::new("InfluxDB", &["influxdb"]),
    Database::new("Neo4j", &["neo4j"]),
];

/// Programs that take a database's files to another major version.
const DATABASE_UPGRADERS: [&str; 2] = ["pg_upgrade", "pgautoupgrade"];

/// The start of the annotations with which an Ingress asks cert-manager for the Secrets under its `tls`.
pub(super) const CERT_MANAGER: &str = "cert-manager.io/";
/// The end of the annotations with which a Service asks OpenShift for a Secret with a certificate.
pub(super) const OPENSHIFT_SECRET: &str = "secret-name";
/// The domain of Reloader's annotations, which restart a workload when its configuration changes.
pub(super) const RELOADER: &str = "reloader.stakater.com";
/// Wave's annotation for the same purpose.
pub(super) const WAVE: &str = "wave.pusher.com/update-on-config-change";
/// The ends of the annotations, in lower case, that tie a load balancer to an address of the user's.
pub(super) const ADDRESS_RESERVATIONS: [&str; 5] =
    ["loadbalancerips", "eip-allocations", "load-balancer-ipv4", "pip-name", "/ips"];

fn has_trait(kind: &str, wanted: Trait) -> bool {
    KINDS.iter().any(|(known, traits)| *known == kind && traits.contains(&wanted))
}

/// Whether a custom resource of this kind is known only to read the Secrets that it names.
pub fn only_reads_secrets(kind: &str) -> bool {
    has_trait(kind, OnlyReadsSecrets)
}

/// Whether a custom resource of this kind is known to make no Service, pod or ServiceAccount.
pub fn makes_no_workloads(kind: &str) -> bool {
    has_trait(kind, MakesNoWorkloads)
}

/// Whether a manifest's text names a program that takes a database's files to another major version.
pub fn upgrades_database(manifest: &str) -> bool {
    DATABASE_UPGRADERS.iter().any(|program| manifest.contains(program))
}

impl Referrer {
    /// How the custom resources of a kind refer to other objects, if that is known.
    pub fn of(group: &str, kind: &str) -> Option<Self> {
        let mut of_group = REFERRERS.iter().filter(|(known, ..)| *known == group);
        let (_, _, referrer) = of_group.find(|(_, known, _)| known.is_none_or(|known| known == kind))?;
        Some(*referrer)
    }
}

impl Database {
    const fn new(name: &'static str, images: &'static [&'static str]) -> Self {
        Self { name, images, refuses_other_majors: false }
    }

    /// The database in an image, by the image's name without registry, folders and tag.
    pub fn in_image(image_name: &str) -> Option<&'static Self> {
        DATABASES.iter().find(|database| database.images.contains(&image_name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_has_only_the_traits_of_its_row() {
        for (kind, only_reads, no_workloads) in
            [("HTTPRoute", true, true), ("Gateway", true, false), ("Certificate", false, true), ("Kafka", false, false)]
        {
            assert_eq!(only_reads_secrets(kind), only_reads, "{kind}");
            assert_eq!(makes_no_workloads(kind), no_workloads, "{kind}");
        }
    }

    #[test]
    fn a_referrer_is_known_by_its_group_and_where_a_row_says_so_by_its_kind() {
        assert_eq!(Referrer::of("keda.sh", "ScaledObject"), Some(Referrer::Autoscaler));
        assert_eq!(Referrer::of("monitoring.coreos.com", "PodMonitor"), Some(Referrer::Monitor));
        assert_eq!(Referrer::of("monitoring.coreos.com", "Prometheus"), None);
        assert_eq!(Referrer::of("serving.knative.dev", "Route"), None);
    }
}
