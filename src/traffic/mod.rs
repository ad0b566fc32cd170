//! An account's calls on a timeline, and the ways to pick some of them. It judges nothing.

mod account;
mod avoidable;
mod intervals;
mod layout;
mod lookup;
mod members;
mod minutes;
mod point;
mod scope;
mod shares;
mod slice;

pub use account::{ServiceRegion, Traffic};
pub use lookup::{CallLookup, CallQuery, MinuteCount, Samples, Writes, ranked};
pub use members::{MEMBER, Member};
pub use minutes::MinuteDetail;
pub use point::{DataPoint, of_caller};
pub use scope::{Scope, Snapshot};
pub use slice::Slice;
