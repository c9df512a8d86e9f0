//! The table of every duration that can change a verdict.
//!
//! A **deadline** bounds a wait for a named condition. When it passes, the trial is inconclusive, unless a recorded
//! obstacle explains why the condition never came. A **short wait** gives another program its turn where nothing
//! tells that it has had it. `DRIFTSIM_WAIT_SCALE` multiplies the short waits only.

use std::time::Duration;

/// The length of a wait, split into the part that the scale leaves alone and the part that it multiplies.
#[derive(Clone, Copy)]
pub(super) struct Length {
    pub fixed: Duration,
    pub scaled: Duration,
}

const fn deadline(fixed: Duration) -> Length {
    Length { fixed, scaled: Duration::ZERO }
}

const fn short(scaled: Duration) -> Length {
    Length { fixed: Duration::ZERO, scaled }
}

impl Length {
    /// Puts a short wait after a period that another program keeps at any scale, such as the time between Helm's polls.
    const fn after(self, period: Duration) -> Self {
        Self { fixed: period, scaled: self.scaled }
    }
}

const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Defines [`Wait`] from lines of the form `Variant = length,`, so that each length stands beside its reason.
macro_rules! waits {
    ($($(#[$doc:meta])+ $name:ident = $length:expr,)+) => {
        /// A wait whose length can change a verdict. A [`Clock`](super::Clock) measures it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Wait {
            $($(#[$doc])+ $name,)+
        }

        impl Wait {
            pub(super) const fn length(self) -> Length {
                match self {
                    $(Self::$name => $length,)+
                }
            }
        }
    };
}

impl Wait {
    /// Returns the length at scale 1. It serves for a deadline that is handed to a child process or a library.
    pub const fn unscaled(self) -> Duration {
        let length = self.length();
        length.fixed.saturating_add(length.scaled)
    }
}

waits! {
    // Fetching and rendering a source.

    /// A chart, an index or a values file is downloaded.
    SourceDownload = deadline(secs(300)),
    /// A registry answers one request about an image. If it does not, that image is listed as not checked.
    ImageLookup = deadline(secs(10)),
    /// git fetches from another host.
    GitFetch = deadline(secs(600)),
    /// git reads or writes a repository on this machine.
    LocalGit = deadline(secs(300)),
    /// `helm template` renders a chart, or Kustomize builds a scenario's folder.
    Rendering = deadline(secs(120)),
    /// Kustomize builds a repository's bootstrap, whose remote bases it may have to fetch.
    BootstrapBuild = deadline(secs(300)),

    // Starting, reaching and removing a cluster. Each of these ends the trial with an error of the harness.

    /// A program of the local control plane becomes ready.
    ControlPlaneStart = deadline(secs(240)),
    /// The API server answers one request. Its own limit is 60 s.
    ApiRequest = deadline(secs(70)),
    /// The user's API server accepts a connection, through any proxy and up to the end of the TLS handshake.
    ApiConnection = deadline(secs(10)),
    /// The pause before a request is sent again to the user's API server, if the server names none.
    BusyServer = deadline(secs(1)),
    /// The longest pause that the user's API server may ask for before a request is sent again.
    LongestRetryAfter = deadline(secs(10)),
    /// The API server serves CRDs that it has accepted, or that it had before an upgrade.
    CrdsServed = deadline(secs(120)),
    /// A small command ends that tests or sets up the concealing of arguments.
    ArgumentConcealing = deadline(secs(60)),
    /// driftsim's proxy accepts the connection of an isolated program.
    ProxyTunnel = deadline(secs(30)),
    /// An object that a trial made on an existing cluster is gone.
    ExistingClusterCleanUp = deadline(secs(90)),
    /// One `docker` command ends.
    DockerCommand = deadline(secs(60)),
    /// kind creates a cluster or loads an image, or Docker starts a companion. Each may have to pull an image.
    KindCommand = deadline(secs(900)),
    /// The DNS server of a kind cluster becomes ready.
    KindDns = deadline(secs(240)),
    /// A companion container becomes ready.
    CompanionReady = deadline(secs(120)),
    /// A hosted controller listens on its webhook port before the step goes on.
    HostedControllerStart = deadline(secs(120)),
    /// A failed image pull succeeds after all. The kubelet's first retry comes after 10 s.
    ImagePullRetry = deadline(secs(25)),
    /// The status of each PodDisruptionBudget counts the pods as they are, before a drain evicts one.
    DisruptionBudget = deadline(secs(90)),

    // Watching a cluster.

    /// A watch lists its kind, or catches up with a list. After that it starts afresh, and the recording has a gap.
    WatchCatchUp = deadline(secs(20)),
    /// The API server builds the watch cache of a new or changed CRD. Until then a watch that loses its place is no gap.
    NewWatchCache = deadline(secs(30)),

    // Settling. An object that outlasts one of these is recorded as unsettled, with its last state.

    /// A cluster with simulated pods comes to rest.
    Settle = deadline(secs(180)),
    /// A cluster with real pods comes to rest.
    SettleWithRealPods = deadline(secs(600)),
    /// One of Kubernetes' controllers does something that it is sure to do.
    Controller = deadline(secs(90)),
    /// One of Kubernetes' controllers does something that it does soon or never.
    UncertainController = short(secs(8)),
    /// The controllers finish with a workload that is stuck, or that the scenario keeps unready.
    ControllersTurn = short(millis(700)),
    /// A real kubelet writes its Events about a pod that is stuck.
    KubeletEvents = short(secs(8)),
    /// A controller makes a write before driftsim tries it as a dry run, to learn whether the API server refuses it.
    BeforeDryRun = short(millis(700)),
    /// A controller retries a write that was refused and would now pass. Then driftsim restarts the controller manager.
    BackOffAfterRefusal = short(secs(10)),
    /// A controller makes a write of which no refusal is known. Then driftsim restarts the controller manager.
    BackOff = short(secs(30)),
    /// The garbage collector acts on a new CRD's objects. Then driftsim restarts it, or deletes them in its place.
    GarbageCollector = short(secs(1)),
    /// An admission policy or webhook takes effect. The API server looks for a new kind of parameters every 30 s.
    AdmissionInForce = deadline(secs(45)),
    /// A volume driver provisions a claim.
    Provisioning = deadline(secs(120)),
    /// A real pod is scheduled, starts and turns ready.
    PodStarting = deadline(secs(180)),
    /// A real container that keeps exiting gets another run after all else has come up. The fifth comes after 150 s.
    PodCrashing = deadline(secs(180)),
    /// A running container turns ready, if no earlier pod of its workload has shown how long that takes.
    FirstReadiness = short(secs(120)),
    /// A running container turns ready, beyond three times what its workload's first pod took, and its probes' delays.
    LaterReadiness = short(secs(30)),
    /// A container without a readiness probe stays up, or one that has exited outlasts its previous run.
    ContainerSteady = short(secs(3)),
    /// A pod that has turned ready is reached through its Service. Only a run that starts later fails for good.
    NeighbourReachable = short(secs(2)),
    /// Like [`Self::NeighbourReachable`], for a run that fails to connect. A database may be ready before it listens.
    NeighbourListening = short(secs(20)),
    /// A Service that has stopped taking connections takes them again, while its pods are ready.
    ServiceListening = short(secs(60)),
    /// A real Job or controller makes the Secret or ConfigMap that a pod waits for, before one is made up.
    RealCreator = short(secs(20)),
    /// A pod repeats a request that was refused once. client-go's first retry comes within 2 s.
    RefusalRepeated = short(secs(6)),
    /// A real kubelet starts a container whose configuration it has refused.
    PodRefused = deadline(secs(30)),
    /// A pod is gone after the end of its grace period.
    PodStopping = deadline(secs(30)),
    /// A controller's new pod takes over a lease after it has run out.
    LeaseTakeOver = deadline(secs(5)),
    /// The cluster stays unchanged before a real controller counts as done. Controllers commonly requeue after 1 s.
    QuietCluster = short(millis(500)).after(secs(1)),
    /// One wait for [`Self::QuietCluster`] ends, and the trial settles again.
    QuietClusterRound = deadline(secs(15)),

    // The simulated nodes and webhooks.

    /// Kubernetes stops the old pods that it is about to stop, before a new pod turns ready. The order decides `downtime`.
    OldPodsStopping = deadline(secs(10)),
    /// An engine that has yet to delete a dropped workload writes nothing. It is then taken to wait for the new pods,
    /// and they turn ready. The order decides `downtime`.
    EngineBeforePrune = short(secs(2)),
    /// The scheduler's refusal of a pod stands in an unchanged cluster, before the pod counts as stuck or a node is
    /// stood in for. The scheduler's back-off and the flush of its queue take up to 1 s each.
    SchedulerVerdict = short(secs(2)).after(secs(2)),
    /// A Job that a hook is told to delete finishes. Only two hooks that wait for each other's Jobs come near this.
    JobBeforeHook = deadline(secs(30)),
    /// A webhook's pod that is on its way turns ready, before calls to it are refused. A call may take 10 s by default.
    WebhookPod = deadline(secs(4)),
    /// A hosted controller that is starting accepts a webhook call. A call may take 10 s by default.
    WebhookListening = deadline(secs(8)),
    /// A workload that the engine is sure to wait for stays stuck, with a recorded obstacle, before driftsim ends the
    /// engine's wait. Helm polls every 2 s, and may find the workload good enough.
    StuckWorkload = short(secs(1)).after(secs(2)),
    /// Like [`Self::StuckWorkload`], where the engine may not have reached its wait or the pods are real.
    StuckWorkloadUnsure = short(secs(10)).after(secs(2)),

    // A trial's own steps.

    /// The `kubectl apply` of an `apply` step ends.
    KubectlApply = deadline(secs(120)),
    /// The command of a `run` step ends, unless the step sets a timeout.
    RunStep = deadline(secs(60)),

    // Argo CD.

    /// One of Argo CD's servers starts.
    ArgoCdStart = deadline(secs(180)),
    /// git writes a commit to a release's private repository.
    ReleaseCommit = deadline(secs(120)),
    /// Argo CD does something for which it need not wait for the chart's objects.
    ArgoCdAnswer = deadline(secs(300)),
    /// A sync that runs shows any progress.
    ArgoCdSync = deadline(secs(900)),
    /// Any object goes while Argo CD deletes an Application.
    ArgoCdDeletion = deadline(secs(60)),

    // Flux's controllers, and the convergence of a set of units.

    /// One of Flux's controllers starts, or the `flux` program prints its CRDs.
    FluxStart = deadline(secs(120)),
    /// `flux build` builds a Kustomization.
    FluxBuild = deadline(secs(300)),
    /// Kustomize applies a HelmRelease's post-renderers.
    FluxPostRenderer = deadline(secs(120)),
    /// source-controller reads a HelmRepository, or lets a HelmChart go.
    FluxSource = deadline(secs(120)),
    /// helm-controller ends an action, beyond the HelmRelease's own timeouts.
    HelmControllerSlack = deadline(secs(120)),
    /// A HelmRelease goes on naming a dependency, values or a state that it waits for. Flux looks again every second.
    ReleaseBlocked = short(secs(2)).after(secs(1)),
    /// A HelmRelease goes on waiting for a HelmChart that source-controller has given up on.
    ChartStalled = short(secs(8)).after(secs(2)),
    /// helm-controller goes on failing to load a chart, which it also does for a moment while its source catches up.
    ArtifactFailed = short(secs(18)).after(secs(2)),
    /// A looping HelmRelease that has been hidden from helm-controller stays unchanged, so its last pass has ended.
    LastPassOfALoop = short(millis(500)).after(millis(500)),
    /// The progress of any unit changes while one is working. This is longer than Flux's usual timeout.
    EngineSilence = deadline(secs(420)),
    /// A settled cluster stays unchanged before the engine takes its last look at a unit that waits for a named obstacle.
    Standstill = short(secs(3)),
    /// Like [`Self::Standstill`], where a scenario's real controller may still remove the obstacle.
    StandstillWithRealControllers = short(secs(30)),
    /// Like [`Self::Standstill`], under the real kustomize-controller, which checks health every 5 s.
    StandstillOfKustomizeController = short(secs(7)).after(secs(5)),
    /// A cluster that goes on changing lets a waiting unit go on.
    WaitingUnit = deadline(secs(120)),
    /// The pause between two requests that Argo CD look at an Application that does not move.
    BetweenLooks = deadline(millis(1500)),

    // The models of Flux and of the Helm operator.

    /// A CRD that a model of Flux has applied becomes established, unless its names clash with another's.
    CrdEstablished = deadline(secs(60)),
    /// An object that a Kustomization's `force` has deleted is gone, unless a finalizer holds it.
    ForcedDeletion = deadline(secs(60)),
    /// A HelmChart gets its artifact within the pass that made it. Otherwise the next pass looks again.
    ChartArtifact = deadline(secs(2)),
    /// helm-operator ends a pass or an uninstall, unless the scenario sets a timeout.
    OperatorPass = deadline(secs(60)),
    /// helm-operator ends its pass after it was told to stop. Then it is killed, as the real one gives up then too.
    OperatorStop = deadline(secs(30)),

    // Helm's command line and Terraform.

    /// Each hook and each wait of a helm command or of a scenario's HelmRelease ends, unless the scenario sets a timeout.
    HelmWait = deadline(secs(60)),
    /// Like [`Self::HelmWait`], where pods are real. This is Helm's own default.
    HelmWaitWithRealPods = deadline(secs(300)),
    /// `helm test` ends, unless the scenario sets a timeout. This is Helm's own default, since a test does real work.
    HelmTest = deadline(secs(300)),
    /// Each hook and each wait of Terraform's Helm provider ends, unless the scenario sets a timeout.
    TerraformWait = deadline(secs(30)),
    /// A helm or tofu command does all that it has to beside its hooks and waits.
    CommandWork = deadline(secs(300)),
}
