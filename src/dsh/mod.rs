//! Everything that knows dsh: finding it, running it and talking to it. Nothing here knows Paseo's types.

mod env;
mod event;
mod installation;
mod mask;

pub use self::env::Env;
pub use self::event::*;
pub use self::installation::{Dsh, Launch, Unavailable};
pub use self::mask::{excerpt, mask};
