//! From facts to leaderboards and tables. The only home of polars.

mod doubts;
mod frame;
mod leaderboard;
mod members;
mod query;
mod sql;
mod top;

pub use leaderboard::leaderboards;
pub use query::Query;
pub use sql::sql;
pub use top::{Ranking, top};
