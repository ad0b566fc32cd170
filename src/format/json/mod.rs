//! JSON records: cutting a stream into them, checking them, and finding their members without copying.

mod frames;
mod node;
mod scan;
mod tape;

pub(super) use frames::read;
pub use node::Node;
pub use tape::Tape;
