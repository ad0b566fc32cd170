//! The manual's table of rules and suppressions says what the code does.

use crate::detect::rules::{denied, dominance, errors, fight, growth, harm, peers, silence, stuck_namespace};
use crate::detect::suppress::Suppression;

const RULES: [(&str, &[Suppression]); 10] = [
    ("`growth`", growth::SUPPRESSIONS),
    ("`peers`", peers::SUPPRESSIONS),
    ("`dominance`", dominance::SUPPRESSIONS),
    ("`errors`", errors::SUPPRESSIONS),
    ("`denied`", denied::SUPPRESSIONS),
    ("`harm`", harm::SUPPRESSIONS),
    ("`silence`", silence::SUPPRESSIONS),
    ("`lease`", silence::LEASE_SUPPRESSIONS),
    ("`fight`", fight::SUPPRESSIONS),
    ("`stuck_namespace`", stuck_namespace::SUPPRESSIONS),
];

/// As a finding's `suppression` names it.
fn name(suppression: Suppression) -> String {
    if suppression == Suppression::Brief {
        return "`too_early`, `burst`".into();
    }
    let snake = format!("{suppression:?}").chars().fold(String::new(), |mut name, letter| {
        name.extend((letter.is_uppercase() && !name.is_empty()).then_some('_'));
        name + &letter.to_lowercase().to_string()
    });
    format!("`{snake}`")
}

#[test]
fn the_manual_lists_each_suppression_in_order_with_its_rules() {
    let mut all: Vec<Suppression> = RULES.iter().flat_map(|(_, suppressions)| *suppressions).copied().collect();
    all.sort_unstable();
    all.dedup();
    let row = |suppression: Suppression| {
        let rules = RULES.iter().filter(|(_, its)| its.contains(&suppression)).map(|(rule, _)| *rule);
        [name(suppression), Vec::from_iter(rules).join(", ")]
    };
    let manual = include_str!("../../../docs/detection.md");
    let table = manual.lines().skip_while(|line| !line.starts_with("| `excuse` |")).skip(2);
    let cells = |line: &str| {
        let cells: Vec<&str> = line.trim_matches('|').split('|').map(str::trim).collect();
        [cells[0].to_owned(), cells[cells.len() - 1].to_owned()]
    };
    let documented: Vec<[String; 2]> = table.take_while(|line| line.starts_with('|')).map(cells).collect();
    assert_eq!(documented, Vec::from_iter(all.into_iter().map(row)));
}
