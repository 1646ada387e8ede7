//! End-to-end tests: the real entry and binary, real dsh, a scripted model and a stand-in Paseo.
//!
//! A scenario is a function of a fresh `Machine`. A dsh boot costs about two seconds, so each one walks through
//! several related behaviours. Run a topic with `cargo test --test e2e rewind::`, or one version with `::newest::`.

#![cfg(unix)]

/// Runs each scenario on the oldest and the newest supported dsh.
macro_rules! on_both_versions {
    ($($scenario:ident),+ $(,)?) => {
        mod oldest {
            $(#[test] fn $scenario() { crate::support::check(testkit::Dsh::Oldest, super::$scenario) })+
        }
        mod newest {
            $(#[test] fn $scenario() { crate::support::check(testkit::Dsh::Newest, super::$scenario) })+
        }
    };
}

mod asks;
mod availability;
mod balance;
mod catalog;
mod children;
mod cli;
mod content;
mod crashes;
mod doctor;
mod keys;
mod model_faults;
mod overlays;
mod plain;
mod presets;
mod rewind;
mod sessions;
mod setup_faults;
mod subagents;
mod support;
mod timeline;
mod turns;
mod wire;
