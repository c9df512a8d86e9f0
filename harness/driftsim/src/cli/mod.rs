//! The command line.

mod arguments;
mod clusters;
mod dispatch;
mod inspect;
mod one_off;
mod output;
mod scenarios;
mod workflows;

pub use dispatch::{fail, main};
