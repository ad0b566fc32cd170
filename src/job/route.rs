//! Who is notified of which findings.
//!
//! Each `[[route]]` table of the config is a route. So is its `[notify]` table, which has no filter.

use crate::model::{Filter, Set, Severity};
use crate::notify::{self, Channel};

/// The name of the route that the `[notify]` table defines.
pub const NOTIFY_TABLE_ROUTE: &str = "notify";

pub struct Route {
    pub channel: &'static Channel,
    /// Without one, it receives every finding, and the notices about sources.
    pub filter: Filter,
    pub min_severity: Severity,
    /// The names of the variables that hold its secrets.
    pub webhook_env: String,
    pub routing_key_env: Option<String>,
}

impl Route {
    /// One route for each receiver: the first of those that have the same name.
    pub fn distinct(routes: &[Route]) -> impl Iterator<Item = &Route> {
        let mut seen = Set::default();
        routes.iter().filter(move |route| seen.insert(route.name()))
    }

    /// The route's name in messages and the key of its outbox, such as `slack TEAM_WEBHOOK`. Routes to one receiver
    /// have the same name, so that the receiver is notified of a finding only once.
    pub fn name(&self) -> String {
        if self.is_notify_table() {
            return NOTIFY_TABLE_ROUTE.into();
        }
        match &self.routing_key_env {
            Some(routing_key_env) => format!("{} {}+{routing_key_env}", self.channel.kind, self.webhook_env),
            None => format!("{} {}", self.channel.kind, self.webhook_env),
        }
    }

    /// Whether this is the route of the `[notify]` table, and not a `[[route]]`.
    pub fn is_notify_table(&self) -> bool {
        self.channel.kind == notify::SUMMARY.kind
    }
}
