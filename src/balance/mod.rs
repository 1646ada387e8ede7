//! What is left on the DeepSeek account that agents spend from, and what a session has cost.

mod ledger;
mod money;

pub use self::ledger::Ledger;
