//! The addresses of pods and machines, all from the blocks that RFC 5737 keeps for documentation.

use std::net::Ipv4Addr;

pub const API_SERVER: Ipv4Addr = Ipv4Addr::new(203, 0, 113, 1);
pub const NODE: Ipv4Addr = Ipv4Addr::new(203, 0, 113, 2);
pub const LOAD_BALANCER: Ipv4Addr = Ipv4Addr::new(203, 0, 113, 3);

/// Returns the address of the pod with this number. Addresses repeat after 254 pods, which is harmless: nothing is
/// routed by them.
pub fn pod_address(serial: usize) -> Ipv4Addr {
    Ipv4Addr::new(198, 51, 100, (serial % 254) as u8 + 1)
}
