//! Where a chart comes from.

mod address;
mod forms;
mod reference;
#[cfg(test)]
mod tests;

pub use address::Address;
pub use reference::ChartRef;
