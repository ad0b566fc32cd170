//! A cluster is known by its name, unless another in a different account or region has the same.
//! A cluster's name is kept in `Dim::Account`, and the account that owns it in `Dim::RecipientAccount`.

use crate::model::{Dim, EMPTY, Facts, LabelSet, Map, Provider, Set, Sym};

const QUALIFIERS: [Dim; 2] = [Dim::RecipientAccount, Dim::Region];

/// Renames clusters that share a name to `name/owner`, `name/region` or both. Maps each new name to the logged one.
pub fn qualify_shared_names(Facts { names, label_sets, .. }: &mut Facts) -> Map<Sym, Sym> {
    let kubernetes = names.find(Provider::Kubernetes.name());
    let cluster_label_sets: Vec<&mut LabelSet> =
        label_sets.iter_mut().filter(|label_set| Some(label_set[Dim::Provider]) == kubernetes).collect();
    let ambiguous = ambiguous_qualifiers(&cluster_label_sets);
    let mut logged_names = Map::default();
    if ambiguous.is_empty() {
        return logged_names;
    }
    for label_set in cluster_label_sets {
        let logged_name = label_set[Dim::Account];
        let mut full_name = names.get(logged_name).to_owned();
        for dim in QUALIFIERS {
            if label_set[dim] != EMPTY && ambiguous.contains(&(logged_name, dim)) {
                full_name.push('/');
                full_name.push_str(names.get(label_set[dim]));
            }
        }
        label_set[Dim::Account] = names.intern(&full_name);
        logged_names.insert(label_set[Dim::Account], logged_name);
    }
    logged_names
}

/// Each cluster name, with each qualifier that has several values under that name.
fn ambiguous_qualifiers(cluster_label_sets: &[&mut LabelSet]) -> Set<(Sym, Dim)> {
    let mut seen: Map<(Sym, Dim), Set<Sym>> = Map::default();
    for label_set in cluster_label_sets {
        for dim in QUALIFIERS.into_iter().filter(|dim| label_set[*dim] != EMPTY) {
            seen.entry((label_set[Dim::Account], dim)).or_default().insert(label_set[dim]);
        }
    }
    seen.into_iter().filter(|(_, values)| values.len() > 1).map(|(key, _)| key).collect()
}
