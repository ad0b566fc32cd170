// Leaderboards. Any row opens to its own calls, split by a dimension that the rows above it are not grouped by.

/** What fits on the line under a name. */
const NAMES_IN_A_SUBTITLE = 3;
const FINDINGS_BESIDE_A_NAME = 2;
const FINDINGS_ABOVE_A_TABLE = 12;
/** `gaps_text` names this many gaps. */
const GAPS_NAMED = 3;
/** A printout has the leaderboards of this many accounts, and of any other with a finding. */
const ACCOUNTS_OPEN_IN_PRINT = 10;
const SEVERITY_ORDER = { info: 1, warning: 2, critical: 3 };

const accountRanks = new Map(report.accounts.map((account, index) => [account, index + 1]));

const leading = (rows, dimension) => joined(namesIn(rows, dimension).slice(0, NAMES_IN_A_SUBTITLE));
const distinct = (rows, valueOf) => new Set(rows.map(valueOf));
const hasAny = (dimension) => (rows) => rows.some((row) => row[dimension]);
const hasSeveral = (dimension) => (rows) => rows.some((row) => row[dimension] && row[dimension] !== rows[0][dimension]);

/** Links to the findings that blame the callers of these rows, worst first. */
function blameTags(rows) {
  const blaming = distinct(rows, (row) => row.entry?.finding);
  const findings = report.findings.filter((finding) => blaming.has(finding));
  return findingLinks(findings, FINDINGS_BESIDE_A_NAME);
}

function itemsBy(rows, dimension, noName) {
  const item = (it) => ({ ...it, key: it.value, name: it.value, label: it.value || noName });
  return groupBy(rows, (row) => row[dimension]).map(item);
}

const withBlame = (item) => ({ ...item, isFlagged: item.rows.some(isBlamed) });

/** What a row's calls mostly are, in a dimension that they are not yet grouped by. */
function mostly(rows, groupedBy) {
  const dimension = ["operation", "caller", "error"].find((it) => !groupedBy.includes(it));
  return dimension && leading(rows, dimension);
}

// A board is a table's `{items, describe, columns, linesAbove}`. `columns` are those that only it has, and
// `linesAbove(item)` stand over the tables that a row opens to.

function plainBoard(dimension, noName) {
  return (rows, groupedBy) => ({
    items: itemsBy(rows, dimension, noName),
    describe: (item) => ({ subtitle: mostly(item.rows, groupedBy) }),
  });
}

/** A finding that blames the whole fleet flags none of its members. */
function membersOfCaller(rows, groupedBy) {
  const ofFlaggedMembers = (item) => item.rows.filter((row) => row.entry.fleet);
  const flag = (item) => ({ ...item, isFlagged: ofFlaggedMembers(item).some(isBlamed) });
  const describe = (item) => ({ tags: blameTags(ofFlaggedMembers(item)), subtitle: mostly(item.rows, groupedBy) });
  return { items: itemsBy(rows, "member", "(not named)").map(flag), describe };
}

function entryItems(rows) {
  const item = (group) => {
    const { name, fleet, finding, calls } = group.value;
    // Active members, the usual rate and the trend are only known for all of a caller's calls.
    const stats = group.calls === calls ? group.value : null;
    const key = fleet ? `${name}@${finding?.id}` : name;
    return withBlame({ ...group, key, name, label: name, entry: group.value, stats });
  };
  const byName = (a, b) => (a.name > b.name) - (a.name < b.name);
  const items = groupBy(rows, (row) => row.entry).map(item);
  return items.sort((a, b) => b.calls - a.calls || byName(a, b));
}

function flaggedMemberLine({ name, calls, entry }) {
  const text = [
    " made ",
    plural(calls, "call"),
    ". It is flagged, so it has a row of its own and is not counted here. ",
  ];
  return el(
    "p",
    { "data-set-apart": name },
    "The member ",
    code(name),
    text,
    entry.finding && findingLink(entry.finding),
  );
}

/** Sessions and pods come and go, so a row can open to far more members than are active at once. */
const hasTurnover = ({ stats }) => stats != null && stats.membersSeen > stats.members;

function turnoverLine({ stats }) {
  const text = `${plural(stats.membersSeen, "member")} in all, typically ${count(stats.members)} active at a time.`;
  return el("p.quiet", { "data-turnover": "" }, text);
}

function callersOfAccount(rows, groupedBy) {
  const items = entryItems(rows);
  const ofFlaggedMembers = items.filter(({ entry }) => entry.fleet);
  const flaggedMembersOf = ({ entry }) =>
    entry.fleet ? [] : ofFlaggedMembers.filter((it) => it.entry.fleet === entry.name);
  const describe = (item) => {
    const [{ fleet, finding }, flagged] = [item.entry, flaggedMembersOf(item)];
    const without = `without ${plural(flagged.length, "flagged member")} (${plural(totalOf(flagged), "call")})`;
    const subtitle = joined([
      fleet && `member of ${fleet}`,
      flagged.length > 0 && without,
      mostly(item.rows, groupedBy),
    ]);
    return { tags: finding && findingLink(finding), subtitle };
  };
  const trend = {
    key: "trend",
    label: "Trend",
    style: "graphic",
    cell: ({ stats }) => stats?.trend && sparkline(stats),
  };
  const seen = (item) => hasTurnover(item) && `${count(item.stats.membersSeen)} in all`;
  const columns = [
    ifFilled(
      items,
      numberColumn("vs_usual", "Vs usual", ({ stats }) => stats?.vsUsual, timesUsual),
    ),
    items.some(({ stats }) => stats?.trend) && trend,
    ifFilled(
      items,
      numberColumn("members", "Members", ({ stats }) => stats?.members, count, seen),
    ),
  ];
  const linesAbove = (item) => [hasTurnover(item) && turnoverLine(item), flaggedMembersOf(item).map(flaggedMemberLine)];
  return { items, describe, columns, linesAbove };
}

function accountLinesAbove({ value: account }) {
  const { gaps, assumed_period: isAssumed, has_errors: hasErrors } = account.coverage;
  const coverage = [
    account.coverage_text,
    isAssumed && "the period is assumed",
    !hasErrors && "the input has no error codes",
  ];
  const gapLine =
    gaps.length > GAPS_NAMED
      ? fold("details.quiet", { "data-gaps": "" }, account.gaps_text, () => bullets(gaps.map(period)))
      : account.gaps_text && el("p.quiet", { "data-gaps": "" }, account.gaps_text);
  const findings = account.findings.map((id) => findingsById.get(id));
  return [
    el("p.quiet", { "data-coverage": "" }, joined(coverage)),
    gapLine,
    account.verdict && el("p", { "data-verdict": "" }, account.verdict),
    findingLinks(findings, FINDINGS_ABOVE_A_TABLE),
  ];
}

function describeAccount({ value: account, rows, isLeftOut }, groupedBy) {
  const { provider, regions, team } = account;
  const [busiest] = groupedBy.includes("caller") ? [] : entryItems(rows);
  const subtitle = joined([
    isLeftOut && "not in the totals, as it may overlap other accounts",
    provider,
    regions.length > NAMES_IN_A_SUBTITLE ? plural(regions.length, "region") : regions.join(", "),
    team && `team ${team}`,
    busiest && `busiest: ${busiest.name}`,
  ]);
  const permalink = link("a.permalink", accountPath(account), "link", {
    "aria-label": `Link to ${accountLabel(account)}`,
  });
  const blaming = groupedBy.includes("caller") && blameTags(rows);
  return { tags: [blaming, permalink], subtitle };
}

function accountItems(rows) {
  const item = (group) => {
    const { provider, account } = group.value;
    return { ...group, key: accountKey(provider, account), name: account, label: accountLabel(group.value) };
  };
  return groupBy(rows, (row) => row.accountData).map(item);
}

function accountsOfRow(rows, groupedBy) {
  const items = accountItems(rows).map((item) => (groupedBy.includes("caller") ? withBlame(item) : item));
  return { items, describe: (item) => describeAccount(item, groupedBy) };
}

/** In the order in which they are offered. `isOffered(rows, groupedBy)` says whether a split would tell anything. */
const BOARDS = {
  caller: {
    label: "Caller",
    isOffered: () => true,
    build: (rows, groupedBy) =>
      (groupedBy.includes("account") ? callersOfAccount : callersAcrossAccounts)(rows, groupedBy),
  },
  account: { label: "Account", isOffered: () => true, build: accountsOfRow },
  member: {
    label: "Member",
    isOffered: (rows, groupedBy) => groupedBy.includes("caller") && hasAny("member")(rows),
    build: membersOfCaller,
  },
  operation: { label: "Operation", isOffered: () => true, build: plainBoard("operation", "(not logged)") },
  error: { label: "Error", isOffered: hasAny("error"), build: plainBoard("error", "(no error)") },
  agent: { label: "Agent", isOffered: hasAny("agent"), build: plainBoard("agent", "(not logged)") },
  team: {
    label: "Team",
    isOffered: hasSeveral("team"),
    build: (rows, groupedBy) => teamsAcrossAccounts(rows, groupedBy),
  },
};

const viewOfBoard = (noun, build) => ({ noun, label: `${BOARDS[noun].label}s`, build });

/** The tables that these rows can be split into. */
function viewsOf(rows, path, groupedBy) {
  const nouns = Object.keys(BOARDS).filter(
    (noun) => !groupedBy.includes(noun) && BOARDS[noun].isOffered(rows, groupedBy),
  );
  // A caller's only member says less than its operations do.
  if (nouns[0] === "member" && !hasSeveral("member")(rows)) nouns.push(nouns.shift());
  return nouns.map((noun) => viewOfBoard(noun, () => leaderboard(noun, rows, path, groupedBy)));
}

/** What goes under a row, for `Table`. `groupedBy` includes the row's own dimension. */
function detailsBelow(groupedBy, linesAbove) {
  return (item, path) => {
    const views = viewsOf(item.rows, path, item.entry?.fleet ? [...groupedBy, "member"] : groupedBy);
    return views.length > 0 && (() => switcher(path, views, linesAbove?.(item)));
  };
}

function leaderboard(noun, rows, path, groupedByAbove, firstRows) {
  const [groupedBy, total] = [[...groupedByAbove, noun], totalOf(rows)];
  const { items, describe, columns = [], linesAbove } = BOARDS[noun].build(rows, groupedBy);
  const hidden = total - totalOf(items);
  return new Table({
    noun,
    path,
    items,
    firstRows,
    columns: [
      nameColumn(BOARDS[noun].label, describe),
      ...sizeColumns(items, total),
      ...columns,
      ...outcomeColumns(items),
    ],
    detailOf: detailsBelow(groupedBy, linesAbove),
    footnote: hidden > 0 && `Rules hide ${plural(hidden, "more call")}.`,
  });
}

function accountsSection(picked) {
  const summed = distinct(picked.summableRows, (row) => row.accountData);
  const rankOf = (item) => accountRanks.get(item.value);
  const severityOf = ({ value }) => SEVERITY_ORDER[value.severity] ?? 0;
  const items = accountItems(picked.rows).map((item) => ({
    ...item,
    isLeftOut: !summed.has(item.value),
    opensInPrint: rankOf(item) <= ACCOUNTS_OPEN_IN_PRINT || severityOf(item) > SEVERITY_ORDER.info,
  }));
  const severityCell = ({ value }) => (value.severity ? severityTag(value.severity) : quiet("none"));
  const covered = ({ value: { coverage } }) => ratio(coverage.covered_hours, coverage.window_hours);
  const columns = [
    { key: "rank", label: "#", style: "rank", value: rankOf, cell: (item) => `${rankOf(item)}` },
    nameColumn("Account", (item) => describeAccount(item, [])),
    { key: "severity", label: "Finding", style: "word", value: severityOf, cell: severityCell },
    ...sizeColumns(items, totalOf(picked.summableRows)),
    numberColumn("coverage", "Coverage", covered, percent),
    ...outcomeColumns(items),
  ];
  const detailOf = detailsBelow(["account"], accountLinesAbove);
  const firstRows = isPrinting ? Infinity : FIRST_ROWS;
  return (
    items.length > 0 &&
    cardSection(new Table({ noun: "account", path: "", items, columns, detailOf, firstRows, sortedBy: "rank" }))
  );
}

function cardSection(board) {
  return { content: el("div.card", {}, board.element), reveal: (steps) => board.reveal(steps) };
}
