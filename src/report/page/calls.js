// The report's data, and how its calls are picked and added up. Every figure in a table is a sum of `rows`.

const report = JSON.parse(byId("data").textContent);
const isOrganisation = report.accounts.length > 1;

const NUMBERS_IN_A_ROW = 8;
const OUTCOMES = ["ok", "failed", "throttled"];
const UNNAMED_MEMBERS = "(others)";
/** Where a part of a name is looked for. A part of "aws" or "ok" would pick nearly everything. */
const SEARCHED = ["caller", "member", "agent", "operation", "error", "account", "account_name", "team"];
const DIMENSIONS = [...SEARCHED, "outcome", "provider"];
/** The page shows these too, but its calls are not split by them. Findings have them, and accounts have regions. */
const FINDING_DIMENSIONS = ["finding", "severity", "region", "resource", "source_ip", "detail"];

const findingsById = new Map(report.findings.map((finding) => [finding.id, finding]));
const isAlerting = (finding) => finding.severity !== "info" && finding.muted == null;
const isBlamed = (row) => row.entry?.finding !== undefined && isAlerting(row.entry.finding);
const accountKey = (provider, id) => `${provider}-${id}`;
const accountsByKey = new Map(report.accounts.map((it) => [accountKey(it.provider, it.account), it]));

/** An account with no calls in the window may have no leaderboard. */
const accountOf = ({ provider }, account) => accountsByKey.get(accountKey(provider, account)) ?? { provider, account };

/** An entry of an account's leaderboard: a caller, or a flagged member that is set apart from its `fleet`. */
function decodeEntry([name, fleet, finding, members, membersSeen, vsUsual, trend, peak]) {
  const { names } = report;
  const figures = { members, membersSeen, vsUsual, trend, peak, calls: 0 };
  return { name: names[name], fleet: names[fleet], finding: findingsById.get(names[finding]), rows: [], ...figures };
}

/** A row has each of `DIMENSIONS`: "" where the log gives nothing, and null where a rule hides it. */
function newRow(accountData, entry, caller, member, agent, team, operation, error, outcome, calls) {
  const [{ account, provider }, account_name] = [accountData, accountData.account_name ?? ""];
  return {
    accountData,
    entry,
    provider,
    account,
    account_name,
    caller,
    member,
    agent,
    team,
    operation,
    error,
    outcome,
    calls,
  };
}

function decodeRows(account) {
  const [{ names }, numbers, rows] = [report, account.rows, []];
  const left = {
    ok: account.calls - account.failed - account.throttled,
    failed: account.failed,
    throttled: account.throttled,
  };
  account.boardEntries = account.callers.map(decodeEntry);
  for (let at = 0; at < numbers.length; at += NUMBERS_IN_A_ROW) {
    const name = (position) => names[numbers[at + position]];
    const [entry, outcome, calls] = [account.boardEntries[numbers[at]], OUTCOMES[numbers[at + 6]], numbers[at + 7]];
    const [caller, member] = entry.fleet ? [entry.fleet, entry.name] : [entry.name, name(1)];
    const row = newRow(account, entry, caller, member, name(2), name(3), name(4), name(5), outcome, calls);
    rows.push(row);
    entry.rows.push(row);
    entry.calls += calls;
    left[outcome] -= calls;
  }
  // Hidden calls count in totals. An account with no calls needs a row too, or it could not be listed.
  for (const outcome of OUTCOMES.filter((it) => left[it] > 0 || (it === "ok" && account.calls === 0))) {
    rows.push(newRow(account, null, null, null, null, null, null, null, outcome, left[outcome]));
  }
  return rows;
}

const allRows = report.accounts.flatMap(decodeRows);
const flaggedMemberNames = new Set(
  report.accounts.flatMap(({ boardEntries }) => boardEntries.filter((it) => it.fleet).map((it) => it.name)),
);

// Adding up

const totalOf = (rows) => rows.reduce((sum, row) => sum + row.calls, 0);

/** `{value, rows, calls, failed, throttled, hasErrors}` for each value that is not hidden, busiest first. */
function groupBy(rows, valueOf) {
  const groups = new Map();
  for (const row of rows) {
    const value = valueOf(row);
    if (value === null) continue;
    let group = groups.get(value);
    if (!group)
      groups.set(value, (group = { value, rows: [], calls: 0, ok: 0, failed: 0, throttled: 0, hasErrors: false }));
    group.rows.push(row);
    group.calls += row.calls;
    group[row.outcome] += row.calls;
    group.hasErrors ||= row.accountData.coverage.has_errors;
  }
  const byName = (a, b) => (typeof a === "string" ? (a > b) - (a < b) : 0);
  return [...groups.values()].sort((a, b) => b.calls - a.calls || byName(a.value, b.value));
}

/** The names that a dimension has in these rows, busiest first. */
function namesIn(rows, dimension) {
  return groupBy(rows, (row) => row[dimension] || null).map((group) => group.value);
}

/** As in `top`, an account that may overlap the named ones is not added to any of them. */
function summable(rows) {
  if (report.accounts.every((account) => account.is_totalled)) return rows;
  const namedProviders = new Set(rows.filter((row) => row.accountData.is_totalled).map((row) => row.provider));
  return rows.filter((row) => row.accountData.is_totalled || !namedProviders.has(row.provider));
}

// A finding's calls and names

/** The calls of its culprits, and the throttled calls of its victims. */
function rowsOfFinding(finding) {
  const operations = new Set([finding.operation, ...finding.operations, ...finding.involved.map((it) => it.operation)]);
  const [involved, victims] = [finding.involved, finding.victims].map((all) => new Set(all.map((it) => it.caller)));
  const rowsIn = ({ boardEntries = [] }) => {
    const isFlaggedHere = boardEntries.some((entry) => entry.finding === finding);
    const isSuspect = (caller) => !isFlaggedHere && caller === (finding.culprit.caller ?? caller);
    return boardEntries.flatMap((entry) => {
      const caller = entry.fleet || entry.name;
      if (entry.finding === finding || involved.has(caller) || isSuspect(caller)) {
        return entry.rows.filter((row) => operations.has(row.operation));
      }
      return victims.has(caller) ? entry.rows.filter((row) => row.outcome === "throttled") : [];
    });
  };
  return finding.accounts.flatMap((id) => rowsIn(accountOf(finding, id)));
}

/** For calls that the rows lack: those of a caller that went silent, or of a member that is not named. */
function rowOfNames(finding) {
  const { caller, principal, session, agent } = { ...finding.seen_as, ...finding.culprit };
  const names = [caller, session ?? principal, agent, finding.team, finding.operation, finding.error];
  return newRow(finding, null, ...names.map((name) => name ?? null), null, 0);
}

function cachedRowsOf(finding) {
  finding.rows ??= [rowOfNames(finding), ...rowsOfFinding(finding)];
  return finding.rows;
}

const regionsOf = (account) => (account.regions ?? []).map((region) => region.toLowerCase());

/** What a finding has for each of `FINDING_DIMENSIONS`. `detail` is any other name on its card. */
function gatherNames(finding) {
  const { culprit, seen_as: seenAs, trigger, examples } = finding;
  const regionsOfAccounts = finding.accounts.flatMap((id) => regionsOf(accountOf(finding, id)));
  return {
    finding: [finding.id],
    severity: [finding.severity, finding.muted != null && "muted"],
    region: finding.region ? [finding.region] : regionsOfAccounts,
    resource: [...finding.resources, culprit.resource, trigger?.resource, ...examples.map((call) => call.resource)],
    source_ip: [culprit.source_ip, seenAs?.source_ip],
    detail: [
      ...Object.values({ ...seenAs, ...culprit }),
      ...[trigger?.id, trigger?.operation, trigger?.principal, trigger?.session],
      ...examples.map((call) => call.id),
    ],
  };
}

/** In lower case. */
function namesInFinding(finding, dimension) {
  finding.names ??= gatherNames(finding);
  return finding.names[dimension].filter(Boolean).map((name) => name.toLowerCase());
}

// Picking

/** A flagged member is named `principal/session/address`, and its peers by one of these alone. */
function spellings(dimension, name) {
  const lower = name.toLowerCase();
  return dimension === "member" && flaggedMemberNames.has(name) ? [lower, ...lower.split("/")] : [lower];
}

const knownNames = new Map();

function listNames(dimension) {
  if (DIMENSIONS.includes(dimension)) {
    const names = new Set(allRows.map((row) => row[dimension]));
    return [...names].flatMap((name) => (name ? spellings(dimension, name) : []));
  }
  const inFindings = report.findings.flatMap((finding) => namesInFinding(finding, dimension));
  return dimension === "region" ? [...inFindings, ...report.accounts.flatMap(regionsOf)] : inFindings;
}

/** A dimension's names, in lower case. */
function namesOf(dimension) {
  if (!knownNames.has(dimension)) knownNames.set(dimension, new Set(listNames(dimension)));
  return knownNames.get(dimension);
}

/** A regular expression could take for ever on a glob of many stars, and a link can carry one. */
function matchesGlob([...glob], [...text]) {
  let [inGlob, inText, lastStar, afterStar] = [0, 0, -1, 0];
  while (inText < text.length) {
    if (glob[inGlob] === "*") [lastStar, afterStar] = [inGlob++, inText];
    else if (glob[inGlob] === "?" || glob[inGlob] === text[inText]) [inGlob, inText] = [inGlob + 1, inText + 1];
    else if (lastStar >= 0) [inGlob, inText] = [lastStar + 1, ++afterStar];
    else return false;
  }
  return glob.slice(inGlob).every((character) => character === "*");
}

const hasName = (dimension, word) => namesOf(dimension).has(word.toLowerCase());

// A condition is `{dimensions, test(name), isNegated, orGroup, description}`. Those with the same `orGroup` are
// alternatives. Its dimensions are all of calls, or all of findings.

const isOnFindings = ({ dimensions }) => FINDING_DIMENSIONS.includes(dimensions[0]);
const matchesAName = ({ dimensions, test }) => dimensions.some((dimension) => [...namesOf(dimension)].some(test));

/** `dimension=glob` and `dimension!=glob`, as in `--where`. */
function explicitCondition(word, position) {
  const [, dimension, not, glob] = word.match(/^(\w+)(!?)=(.*)$/s) ?? [];
  if (![...DIMENSIONS, ...FINDING_DIMENSIONS].includes(dimension)) return null;
  const test = (name) => matchesGlob(glob.toLowerCase(), name);
  const orGroup = not ? position : dimension;
  return { dimensions: [dimension], test, isNegated: not === "!", orGroup, description: word };
}

/** A whole name picks that name, so that iam.GetUser is not added to iam.GetUserPolicy. */
function wholeNameCondition(word, candidates) {
  const dimensions = candidates.filter((dimension) => hasName(dimension, word));
  if (dimensions.length === 0) return null;
  const named = dimensions.filter((dimension) => dimension !== "detail");
  const description = named.map((dimension) => `${dimension}=${word}`).join(" or ") || `a finding names ${word}`;
  const test = (name) => name === word.toLowerCase();
  return { dimensions, test, orGroup: named.join(), description, wholeName: word, isBareWord: true };
}

function partOfNameCondition(word, position, dimensions, subject) {
  const lower = word.toLowerCase();
  const condition = { dimensions, orGroup: position, isBareWord: true };
  if (/[*?]/.test(word)) {
    return { ...condition, test: (name) => matchesGlob(lower, name), description: `${subject} is like ${word}` };
  }
  return { ...condition, test: (name) => name.includes(lower), description: `${subject} contains “${word}”` };
}

/** What a word may mean, likeliest first. */
function meaningsOf(word, position) {
  const explicit = explicitCondition(word, position);
  if (explicit) return [explicit];
  const meanings = [
    wholeNameCondition(word, DIMENSIONS),
    wholeNameCondition(word, FINDING_DIMENSIONS),
    partOfNameCondition(word, position, SEARCHED, "a name"),
    partOfNameCondition(word, position, FINDING_DIMENSIONS, "a region or a name in a finding"),
  ];
  return meanings.filter(Boolean);
}

/** A word is taken as it is typed, unless that matches nothing. */
function parseCondition(word, position) {
  // A name that is pasted from a sentence brings its brackets or its comma.
  const bare = word.replace(/^\(|[),;.]{1,3}$/g, "") || word;
  // IAM policies and error messages write ec2.DescribeInstances as ec2:DescribeInstances.
  const dotted = bare.replace(":", ".");
  const meanings = [...new Set([word, bare, dotted])].flatMap((it) => meaningsOf(it, position));
  return meanings.find(matchesAName) ?? meanings[0];
}

/** A test of rows that looks at each distinct name once. */
function testByOwnNames({ dimensions, test, isNegated = false }) {
  const tests = dimensions.map((dimension) => {
    const verdicts = new Map([[null, false]]);
    return (row) => {
      const name = row[dimension];
      if (!verdicts.has(name)) verdicts.set(name, spellings(dimension, name).some(test) !== isNegated);
      return verdicts.get(name);
    };
  });
  return (row) => tests.some((passes) => passes(row));
}

function findingHas(finding, dimensions, test) {
  return dimensions.some((dimension) => namesInFinding(finding, dimension).some(test));
}

/** Picks the calls of the findings that have the name or, for a region, those of the accounts that use it. */
function testByFindings({ dimensions, test, isNegated = false }) {
  const others = dimensions.filter((dimension) => dimension !== "region");
  const rows = new Set(report.findings.filter((finding) => findingHas(finding, others, test)).flatMap(cachedRowsOf));
  if (!dimensions.includes("region")) return (row) => rows.has(row) !== isNegated;
  const isInRegion = (account) => regionsOf(account).some((region) => test(region) !== isNegated);
  const accounts = new Set(report.accounts.filter(isInRegion));
  return (row) => rows.has(row) || accounts.has(row.accountData);
}

/** Adds `picksRow(row)`, and `keeps(finding, row)` for a finding and one of its rows. */
function withTests(condition) {
  const { dimensions, test, isNegated = false, isBareWord } = condition;
  if (isOnFindings(condition)) {
    const keeps = (finding) => findingHas(finding, dimensions, test) !== isNegated;
    return { ...condition, picksRow: testByFindings(condition), keeps };
  }
  const picksRow = testByOwnNames(condition);
  // Whoever made the change before a finding is a caller too, but with none of the finding's calls.
  const keeps = (finding, row) => picksRow(row) || (isBareWord && findingHas(finding, ["resource", "detail"], test));
  return { ...condition, picksRow, keeps };
}

/** Quotes hold words together, and a whole name needs none: Kubernetes has operations such as `list pods`. */
function wordsOf(query) {
  const isWholeName = (dimension) => hasName(dimension, query);
  if (query !== "" && [...DIMENSIONS, ...FINDING_DIMENSIONS].some(isWholeName)) return [query];
  return (query.match(/(?:"[^"]*"?|[^\s"])+/g) ?? []).map((word) => word.replaceAll('"', "")).filter(Boolean);
}

/** What a query picks. */
class PickedCalls {
  constructor(query) {
    this.query = query.trim();
    this.conditions = wordsOf(this.query).map(parseCondition).map(withTests);
    this.isAll = this.conditions.length === 0;
    const orGroups = [...new Set(this.conditions.map((it) => it.orGroup))];
    this.alternatives = orGroups.map((orGroup) => this.conditions.filter((it) => it.orGroup === orGroup));
    this.description = this.alternatives.map((anyOf) => anyOf.map((it) => it.description).join(" or ")).join(", and ");
    this.rows = this.isAll ? allRows : allRows.filter((row) => this.holds((it) => it.picksRow(row)));
    this.summableRows = summable(this.rows);
  }

  holds(isMet) {
    return this.alternatives.every((anyOf) => anyOf.some(isMet));
  }

  keeps(finding) {
    return this.isAll || cachedRowsOf(finding).some((row) => this.holds((it) => it.keeps(finding, row)));
  }

  /** The words that were taken as whole names, though they are also parts of longer ones. */
  get partsOfOtherNames() {
    const isPart = (lower) => (it) => [...namesOf(it)].some((name) => name !== lower && name.includes(lower));
    return this.conditions
      .map((it) => it.wholeName)
      .filter((word) => word && SEARCHED.some(isPart(word.toLowerCase())));
  }
}
