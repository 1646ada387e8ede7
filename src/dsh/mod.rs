//! Everything that knows dsh: finding it, running it and talking to it. Nothing here knows Paseo's types.

pub mod credentials;
mod dotenv;
mod env;
mod event;
pub mod gateway;
pub mod http;
mod installation;
mod mask;
mod user_file;

pub use self::env::Env;
pub use self::event::*;
pub use self::installation::{Dsh, Launch, Unavailable};
pub use self::mask::{excerpt, mask};
