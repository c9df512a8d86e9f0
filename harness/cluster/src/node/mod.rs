//! The simulated nodes: what kubelets, a volume provisioner and a load balancer would write, and the stand-ins for what
//! pods need. The scheduler is the real one.

mod action;
mod admission;
mod conditions;
mod finalizers;
mod kubelet;
mod load_balancer;
mod machine;
mod made_up;
mod one_node;
mod outage;
mod pass;
mod pod;
mod reconcile;
mod scheduling;
mod status;
mod sweep;
mod unrun;
mod volumes;

pub use admission::admission_obstacle;
pub use kubelet::desired_state;
pub use machine::register;
pub use pass::NodePass;
pub use pod::{lasting_failures, pod_obstacle};
pub use reconcile::{actions, reconcile};
pub use status::PodState;
pub use unrun::is_guard;
pub use volumes::{is_provisioned, missing_class};
