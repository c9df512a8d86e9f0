//! The command line.

mod arguments;
mod dispatch;
mod inspect;
mod one_off;
mod output;
mod scenarios;

pub use dispatch::{fail, main};
