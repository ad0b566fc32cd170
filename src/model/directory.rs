//! What people call their accounts, and whose they are.

use std::sync::Arc;

use super::Map;

/// Each account's name and team, by its id. All are as they may be shown.
#[derive(Clone, Debug, Default)]
pub struct Directory(Arc<Map<String, [Option<String>; 2]>>);

impl FromIterator<(String, [Option<String>; 2])> for Directory {
    fn from_iter<I: IntoIterator<Item = (String, [Option<String>; 2])>>(accounts: I) -> Directory {
        Directory(Arc::new(accounts.into_iter().collect()))
    }
}

impl Directory {
    pub fn name(&self, id: &str) -> Option<String> {
        let [name, _] = self.0.get(id)?;
        name.clone()
    }

    pub fn team(&self, id: &str) -> Option<String> {
        let [_, team] = self.0.get(id)?;
        team.clone()
    }
}
