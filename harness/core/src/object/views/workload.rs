//! Views of workloads, and of the objects that scale or guard them.

use serde_json::Value;

use super::{ClaimView, ReferenceView, ViewList, view};

view! {
    /// A Deployment, StatefulSet, DaemonSet or ReplicaSet. Each kind has only some of these fields.
    WorkloadView from as_workload {
        replicas: Option<u64> = "spec"/"replicas";
        selector: &'a Value = "spec"/"selector";
        /// A Deployment's strategy.
        strategy: StrategyView<'a> = "spec"/"strategy";
        /// A StatefulSet's or DaemonSet's strategy.
        update_strategy: StrategyView<'a> = "spec"/"updateStrategy";
        claim_templates: ViewList<'a, ClaimView<'a>> = "spec"/"volumeClaimTemplates";
        /// The number in the name of a StatefulSet's first pod.
        first_ordinal: u64 = "spec"/"ordinals"/"start";
        /// How many pods exist, old and new ones together.
        existing_replicas: u64 = "status"/"replicas";
        ready_replicas: Option<u64> = "status"/"readyReplicas";
        updated_replicas: u64 = "status"/"updatedReplicas";
        wanted_daemons: Option<u64> = "status"/"desiredNumberScheduled";
        ready_daemons: u64 = "status"/"numberReady";
        updated_daemons: u64 = "status"/"updatedNumberScheduled";
    }
}

impl WorkloadView<'_> {
    /// How many pods are ready, for a DaemonSet too.
    pub fn ready_pods(self) -> u64 {
        self.ready_replicas().unwrap_or(self.ready_daemons())
    }
}

view! {
    /// How a workload replaces its pods.
    StrategyView {
        strategy_type: &'a str = "type";
        /// A number or a percentage.
        max_unavailable: &'a Value = "rollingUpdate"/"maxUnavailable";
        /// A number or a percentage.
        max_surge: &'a Value = "rollingUpdate"/"maxSurge";
    }
}

view! {
    /// A Job or a CronJob.
    JobView from as_job {
        /// The seconds after which Kubernetes deletes a finished Job.
        time_to_live: Option<u64> = "spec"/"ttlSecondsAfterFinished";
        is_suspended: bool = "spec"/"suspend";
    }
}

view! {
    /// A HorizontalPodAutoscaler, or a custom resource that names its target in the same way.
    AutoscalerView from as_autoscaler {
        target: Option<ReferenceView<'a>> = "spec"/"scaleTargetRef";
        min_replicas: Option<u64> = "spec"/"minReplicas";
    }
}

view! {
    /// A PodDisruptionBudget.
    BudgetView from as_budget {
        selector: &'a Value = "spec"/"selector";
        /// A number or a percentage.
        min_available: &'a Value = "spec"/"minAvailable";
        /// A number or a percentage.
        max_unavailable: &'a Value = "spec"/"maxUnavailable";
    }
}
