//! What the agent does, as Paseo shows it. Pure, and the same for live events and replay.

pub mod cards;
pub mod prompt;
