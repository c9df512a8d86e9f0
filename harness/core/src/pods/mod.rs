//! What a pod or a workload's template asks of its cluster. The checks and the simulated nodes read it alike.

mod image;
mod inputs;
mod log;
mod rights;
mod template;

pub use image::{ImageName, STAND_IN_VALUE, image_name_error, replaced_image};
pub use inputs::{Input, Via, inputs, mentions};
pub use log::{key_lines, tells_of_failed_connection, tells_of_outside_host};
pub use rights::{allows, covers, is_subject, role_of, rules_of};
pub use template::{
    account_of, containers, host_ports, max_unavailable, pod_of, replicas, runs_for_ever, volume_mounts,
};
