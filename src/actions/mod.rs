//! What rocbake does, one module for each verb. The command line only parses and prints around these.

mod announce;
pub mod bisect;
pub mod build;
pub mod bundle;
pub mod check;
pub mod compare;
pub mod diff;
pub mod doctor;
pub mod explain;
pub mod follow;
pub mod forget;
pub mod gc;
pub mod init;
pub mod list;
pub mod nightly;
pub mod publish;
pub mod run;
pub mod schedule;
pub mod service;
pub mod status;
pub mod switch;
pub mod toolchains;
pub mod tune;
pub mod uninstall;
pub mod usage;
pub mod verify;
pub mod watch;
