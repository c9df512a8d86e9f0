//! Where a chart comes from.

mod address;
mod reference;
#[cfg(test)]
mod tests;

pub use address::Address;
pub use reference::ChartRef;
