//! From facts to leaderboards and tables. The only home of polars.

mod frame;
mod leaderboard;
mod organisation;
mod query;
mod sql;
mod top;
mod waste;

pub use leaderboard::leaderboards;
pub use organisation::callers_everywhere;
pub use query::Query;
pub use sql::sql;
pub use top::{Ranking, SortBy, top};
pub use waste::waste_groups;
