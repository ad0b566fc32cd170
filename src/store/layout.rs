//! Where things are in the store.

use crate::model::{HOUR, Provider, Time, Window, hash_parts};

pub const CALLS: &str = "calls";
pub const ROLLUPS: &str = "rollups";
pub const PARTS: &str = "parts";
pub const COUNTS: &str = "counts";
pub const LEDGER: &str = "ledger";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition {
    pub hour: Time,
    pub provider: Provider,
}

impl Partition {
    pub fn window(self) -> Window {
        Window::starting(self.hour, HOUR)
    }

    fn key(self, area: &str, file: &str) -> String {
        format!("{area}/provider={}/{}/{file}.parquet", self.provider.name(), self.hour.format("day=%Y-%m-%d/hour=%H"))
    }

    pub fn calls_key(self) -> String {
        self.key(CALLS, CALLS)
    }

    pub fn parts_key(self) -> String {
        self.key(PARTS, PARTS)
    }

    /// A rollup is named after the version of the calls file that it sums up, so a listing shows whether it is current.
    pub fn rollup_key(self, calls_version: &str) -> String {
        self.key(ROLLUPS, &format!("{:016x}", hash_parts(&[calls_version]) as u64))
    }

    pub fn of_key(key: &str) -> Option<Partition> {
        let [_, provider, day, hour, _] = key.strip_suffix(".parquet")?.split('/').collect::<Vec<_>>()[..] else {
            return None;
        };
        let hour = format!("{}T{}:00:00Z", day.strip_prefix("day=")?, hour.strip_prefix("hour=")?).parse().ok()?;
        Some(Partition { hour, provider: Provider::named(provider.strip_prefix("provider=")?)? })
    }
}
