//! A cluster is known by its name, unless another in a different account or region has the same.

use crate::model::{Dim, Facts, Map, Provider, Set, Sym};

const QUALIFIERS: [Dim; 2] = [Dim::RecipientAccount, Dim::Region];

/// Renames such clusters to `name/owner`, `name/region` or both. Gives the logged name for each new one.
pub fn tell_apart(Facts { names, profiles, .. }: &mut Facts) -> Map<Sym, Sym> {
    let (kubernetes, mut logged) = (names.find(Provider::Kubernetes.name()), Map::default());
    let mut clusters: Vec<_> = profiles.iter_mut().filter(|it| Some(it[Dim::Provider]) == kubernetes).collect();
    let mut seen: Map<(Sym, Dim), Set<Sym>> = Map::default();
    for profile in &clusters {
        for dim in QUALIFIERS.into_iter().filter(|dim| profile[*dim] != 0) {
            seen.entry((profile[Dim::Account], dim)).or_default().insert(profile[dim]);
        }
    }
    seen.retain(|_, values| values.len() > 1);
    for profile in clusters.iter_mut().filter(|_| !seen.is_empty()) {
        let name = profile[Dim::Account];
        let telling = QUALIFIERS.into_iter().filter(|dim| profile[*dim] != 0 && seen.contains_key(&(name, *dim)));
        let parts: Vec<&str> =
            [name].into_iter().chain(telling.map(|dim| profile[dim])).map(|it| names.get(it)).collect();
        profile[Dim::Account] = names.intern(&parts.join("/"));
        logged.insert(profile[Dim::Account], name);
    }
    logged
}
