//! Watches: for the waits on single objects, and for keeping a snapshot current.

mod lists;
mod objects;
mod request;

pub use self::lists::ListWatcher;
pub use self::objects::{Sighting, Since, Watches};
pub use self::request::Position;
