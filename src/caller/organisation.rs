//! The names and teams of accounts, and the owners of callers.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::model::{Dim, EMPTY, Facts, Filter, Interner, Map, Provider, Sym};
use crate::redact::Redactor;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AccountEntry {
    pub id: String,
    pub name: Option<String>,
    pub team: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Owner {
    pub team: String,
    #[serde(rename = "where")]
    pub filter: Filter,
}

#[derive(Debug, Default)]
pub struct Organisation {
    accounts: Map<String, AccountEntry>,
    pub owners: Vec<Owner>,
}

/// The accounts in the output of `aws organizations list-accounts`: whole, page after page, or the list alone.
pub fn listed_accounts(file: impl Read) -> Result<Vec<AccountEntry>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Listed {
        id: String,
        name: String,
    }
    fn parse(text: &str) -> Result<Vec<Listed>> {
        ensure!(!text.trim().is_empty(), "it is empty");
        let mut accounts = Vec::new();
        for page in serde_json::Deserializer::from_str(text).into_iter::<serde_json::Value>() {
            let page = page?;
            accounts.extend(Vec::<Listed>::deserialize(page.get("Accounts").unwrap_or(&page))?);
        }
        Ok(accounts)
    }
    let mut text = String::new();
    encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(file).read_to_string(&mut text)?;
    let accounts = parse(&text).context("it is not what `aws organizations list-accounts --output json` prints")?;
    Ok(accounts.into_iter().map(|Listed { id, name }| AccountEntry { id, name: Some(name), team: None }).collect())
}

impl Organisation {
    /// What a later entry says of an account replaces what an earlier one said.
    pub fn new(entries: impl IntoIterator<Item = AccountEntry>, owners: Vec<Owner>) -> Organisation {
        let mut accounts: Map<String, AccountEntry> = Map::default();
        for AccountEntry { id, name, team } in entries {
            let known = accounts.entry(id.to_lowercase()).or_default();
            known.id = id;
            if name.is_some() {
                known.name = name;
            }
            if team.is_some() {
                known.team = team;
            }
        }
        Organisation { accounts, owners }
    }

    pub fn has_names(&self) -> bool {
        self.accounts.values().any(|account| account.name.is_some())
    }

    /// The dimensions that the teams and account names among `dims` are worked out from.
    pub fn sources_of(&self, dims: &[Dim]) -> Vec<Dim> {
        let mut sources = Vec::new();
        let has_team = dims.contains(&Dim::Team);
        if has_team {
            sources.extend(self.owners.iter().flat_map(|owner| owner.filter.dims()));
        }
        if has_team || dims.contains(&Dim::AccountName) {
            sources.push(Dim::Account);
        }
        sources
    }

    /// Tells the redactor to hide the names of accounts and teams.
    pub fn register_names(&self, redactor: &Redactor) {
        for account in self.accounts.values() {
            for name in account.name.iter().chain(&account.team) {
                redactor.learn_name(name);
            }
        }
        for owner in &self.owners {
            redactor.learn_name(&owner.team);
        }
    }

    /// Fills in each label set's `account_name` and `team` from its account. A cluster with no team gets that of its
    /// cloud account. Gives the name and team by account id, including configured accounts that have no calls.
    pub fn name_accounts(&self, Facts { names, label_sets, .. }: &mut Facts) -> Map<Sym, [Sym; 2]> {
        if self.accounts.is_empty() {
            return Map::default();
        }
        let kubernetes = names.find(Provider::Kubernetes.name());
        let mut by_id = self.configured_names_and_teams(names);
        let mut cached_name_and_team = |id: Sym| *by_id.entry(id).or_insert_with(|| self.name_and_team(id, names));
        for label_set in label_sets {
            let [name, mut team] = cached_name_and_team(label_set[Dim::Account]);
            let is_cluster = Some(label_set[Dim::Provider]) == kubernetes;
            if team == EMPTY && is_cluster {
                let [_, cloud_team] = cached_name_and_team(label_set[Dim::RecipientAccount]);
                team = cloud_team;
            }
            label_set[Dim::AccountName] = name;
            label_set[Dim::Team] = team;
        }
        by_id
    }

    /// The name and team of every configured account, by its id.
    fn configured_names_and_teams(&self, names: &mut Interner) -> Map<Sym, [Sym; 2]> {
        let ids: Vec<Sym> = self.accounts.values().map(|account| names.intern(&account.id)).collect();
        let mut by_id = Map::default();
        for id in ids {
            by_id.insert(id, self.name_and_team(id, names));
        }
        by_id
    }

    /// An account's name and team, each `EMPTY` if it is not known.
    fn name_and_team(&self, id: Sym, names: &mut Interner) -> [Sym; 2] {
        let Some(account) = self.accounts.get(&names.get(id).to_lowercase()) else { return [EMPTY, EMPTY] };
        let name = names.intern(account.name.as_deref().unwrap_or(""));
        let team = names.intern(account.team.as_deref().unwrap_or(""));
        [name, team]
    }

    /// Sets each label set's team to that of the first owner that matches it, overriding its account's team.
    pub fn assign_owners(&self, facts: &mut Facts) {
        // In reverse, so that earlier owners overwrite later ones.
        for owner in self.owners.iter().rev() {
            let selected = owner.filter.select(facts);
            let team = facts.names.intern(&owner.team);
            for (label_set, is_selected) in facts.label_sets.iter_mut().zip(selected) {
                if is_selected {
                    label_set[Dim::Team] = team;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_is_read_however_it_was_saved() {
        let list = r#"[{"Id": "111122223333", "Name": "données", "State": "ACTIVE"}]"#;
        let whole = format!(r#"{{"Accounts": {list}}}"#);
        let pages = format!("{{\"Accounts\": [], \"NextToken\": \"x\"}}\r\n{whole}");
        let utf16: Vec<u8> = format!("\u{feff}{whole}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [whole.as_bytes(), list.as_bytes(), pages.as_bytes(), &utf16, format!("\u{feff}{list}").as_bytes()]
        {
            let names: Vec<_> = listed_accounts(saved).unwrap().into_iter().map(|it| (it.id, it.name)).collect();
            assert_eq!(names, [("111122223333".into(), Some("données".into()))]);
        }
        for other in ["", "ACCOUNTS\t111122223333", r#"{"Records": []}"#, r#"[{"Id": 1}]"#, &whole[..30]] {
            assert!(listed_accounts(other.as_bytes()).is_err(), "{other}");
        }
    }
}
