// Callers and teams across every account.

/** Few enough that the teams and the accounts are not far below. */
const FIRST_ROWS_ACROSS = 10;

const accountsColumn = () =>
  numberColumn("accounts", "Accounts", ({ rows }) => distinct(rows, (row) => row.accountData).size, count);

/** A flagged member counts under its fleet's name here, as in `top --by caller`. */
function callersAcrossAccounts(rows, groupedBy) {
  const describe = (item) => {
    const flagged = [...distinct(item.rows, (row) => row.entry)].filter((it) => it.fleet).map((it) => it.name);
    const including = `with flagged ${flagged.length > 1 ? "members" : "member"} ${someOf(flagged, 1)}`;
    return {
      tags: blameTags(item.rows),
      subtitle: joined([mostly(item.rows, groupedBy), flagged.length > 0 && including]),
    };
  };
  return { items: itemsBy(rows, "caller", "(not logged)").map(withBlame), describe, columns: [accountsColumn()] };
}

function teamsAcrossAccounts(rows, groupedBy) {
  const describe = (item) => ({
    tags: blameTags(item.rows),
    subtitle: groupedBy.includes("caller") ? mostly(item.rows, groupedBy) : leading(item.rows, "caller"),
  });
  return {
    items: itemsBy(rows, "team", "(no team)"),
    describe,
    columns: [!groupedBy.includes("account") && accountsColumn()],
  };
}

function callersSection({ summableRows: rows }) {
  if (!isOrganisation || totalOf(rows) === 0) return null;
  const nouns = ["caller", "operation", "error", "agent"].filter((noun) => BOARDS[noun].isOffered(rows, []));
  const views = nouns.map((noun) => viewOfBoard(noun, () => leaderboard(noun, rows, "", [], FIRST_ROWS_ACROSS)));
  return cardSection(switcher("", views));
}

function teamsSection({ summableRows: rows }) {
  if (!isOrganisation || !hasAny("team")(rows)) return null;
  return cardSection(leaderboard("team", rows, "", [], isPrinting ? Infinity : FIRST_ROWS_ACROSS));
}
