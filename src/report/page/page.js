// Puts the page together, and keeps its sections, its filter and its address in step. This file comes last.

/** More notes than this are folded. */
const NOTES_UNFOLDED = 5;
/** Each gives `{content, reveal(steps)}` for the picked calls, or nothing if it has nothing to show. */
const SECTIONS = {
  findings: findingsSection,
  callers: callersSection,
  teams: teamsSection,
  accounts: accountsSection,
  notes: notesSection,
};

const filterBox = byId("filter");
let picked = new PickedCalls("");
let drawnSections = [];
/** The path of what was last opened or used. It outlasts a filter that hides the place. */
let currentPath = "";

// What no filter changes

function verdict() {
  const alerting = report.findings.filter(isAlerting);
  if (report.findings.length === 0) return report.total_calls === 0 ? "No calls in this window" : "No findings";
  if (alerting.length === 0) return "Only info or muted findings";
  const critical = alerting.filter((finding) => finding.severity === "critical").length;
  const warnings = alerting.length - critical;
  const counts = [critical > 0 && plural(critical, "critical finding"), warnings > 0 && plural(warnings, "warning")];
  const affected = report.accounts.filter(({ findings }) => findings.some((id) => isAlerting(findingsById.get(id))));
  const where = isOrganisation ? ` in ${count(affected.length)} of ${plural(report.accounts.length, "account")}` : "";
  return counts.filter(Boolean).join(" and ") + where;
}

function describeWindow() {
  const { window: span, accounts } = report;
  const assumed = accounts.filter(({ coverage }) => coverage.assumed_period).length;
  const caveat = assumed === accounts.length ? " (assumed)" : ` (assumed for ${plural(assumed, "account")})`;
  // A narrow screen must not part the number from its unit.
  const length = lengthOfTime(Date.parse(span.end) - Date.parse(span.start)).replace(" ", "\u00a0");
  return `${period(span)}, ${length}${assumed > 0 ? caveat : ""}`;
}

function legendItems() {
  const hasErrors = report.accounts.some(({ coverage }) => coverage.has_errors);
  const item = (part) => el("li", {}, el(`i.${part}`), part === "ok" ? "the rest" : part);
  const parts = [report.findings.some(isAlerting) && "culprit", hasErrors && "throttled", hasErrors && "failed"];
  // With one colour there is nothing to tell apart.
  return parts.some(Boolean) && [...parts.filter(Boolean), "ok"].map(item);
}

function drawMasthead() {
  const { accounts } = report;
  const gaps = accounts.map(({ coverage }) => coverage.gaps.length).filter(Boolean);
  const entries = [
    ["window", "Window", describeWindow()],
    ["data-through", "Data through", report.data_through && time(report.data_through)],
    ["total-calls", "Calls", count(report.total_calls)],
    accounts.length === 1
      ? ["account", "Account", accountLabel(accounts[0])]
      : ["account-count", "Accounts", count(accounts.length)],
    ["gaps", "Gaps", gaps.length > 0 && (isOrganisation ? `in ${plural(gaps.length, "account")}` : count(gaps[0]))],
    ["avoidable", "Waste", report.avoidable],
  ];
  const pairs = entries.map(([id, label, text]) => text && el("div", {}, el("dt", {}, label), el("dd", { id }, text)));
  fill(byId("scope"), pairs);
  fill(byId("verdict"), verdict());
  document.title = joined([verdict(), time(report.window.end), "apihog"]);
  for (const list of document.querySelectorAll(".legend")) fill(list, legendItems());
  if (!isOrganisation) {
    fill(byId("accounts-title"), "Leaderboard");
    fill(document.querySelector('nav [href="#accounts"]'), "Leaderboard");
  }
}

function notesSection() {
  const { notes, blind_spots: blindSpots } = report;
  const noteFold = (id, summary, items) => fold("details.fold", { id }, summary, () => bullets(items));
  const content = [
    notes.length > NOTES_UNFOLDED
      ? noteFold("all-notes", `${plural(notes.length, "note")} on the data`, notes)
      : bullets(notes),
    blindSpots.length > 0 && noteFold("blind-spots", "What these logs cannot show", blindSpots),
  ];
  return notes.length + blindSpots.length > 0 && { content, reveal: () => null };
}

// The filter

function unnamedMembersNote() {
  const least = report.least_member_calls;
  const who = least > 0 ? `those with fewer than ${plural(least, "call")}` : "their calls";
  const isNeeded = least > 0 || report.names.includes(UNNAMED_MEMBERS);
  return isNeeded && `Some members are not named in this report: ${who} are added up under ${UNNAMED_MEMBERS}.`;
}

/** A reader could take the figures for those of one resource or region, so the page says when they are wider. */
function widerCallsNotes() {
  const matchedBy = ({ dimensions, test }) => dimensions.filter((it) => matchesAName({ dimensions: [it], test }));
  const matched = picked.conditions.filter(isOnFindings).flatMap(matchedBy);
  const hasSeveralRegions = picked.rows.some((row) => row.accountData.regions.length > 1);
  const isInSeveralRegions = matched.includes("region") && hasSeveralRegions;
  const isByFinding = matched.some((dimension) => dimension !== "region");
  return [
    isInSeveralRegions && "This page cannot split calls by region, so an account that uses it counts in full.",
    isByFinding && "A finding that matches counts in full: its culprit's calls, and its victims' throttled calls.",
  ];
}

function filterNotes() {
  const hidden = report.accounts.reduce((sum, account) => sum + account.hidden_calls, 0);
  const isEmpty = picked.rows.length === 0;
  const isOnMembers = picked.conditions.some(({ dimensions }) => dimensions.includes("member"));
  const longer = picked.partsOfOtherNames.map((word) => code(`*${word}*`));
  const notes = [
    isEmpty
      ? `There is no call where ${picked.description}.`
      : `The tables count only the calls where ${picked.description}.`,
    ...(isEmpty ? [] : widerCallsNotes()),
    longer.length > 0 && ["For longer names too, type ", separated(longer, " or "), "."],
    (isEmpty || isOnMembers) && unnamedMembersNote(),
    hidden > 0 && `Rules hide ${plural(hidden, "call")}, which match only filters on accounts or outcomes.`,
    isEmpty && ["Type a name, part of one, or ", code("dimension=glob"), ` with one of ${DIMENSIONS.join(", ")}.`],
    isEmpty && "A resource or an IP address is found only if a finding names it.",
  ];
  return separated(notes.filter(Boolean), " ");
}

function draw() {
  const matching = `${count(totalOf(picked.summableRows))} of ${plural(report.total_calls, "call")}`;
  fill(byId("matching"), !picked.isAll && matching);
  fill(byId("filter-notes"), !picked.isAll && filterNotes());
  drawnSections = Object.entries(SECTIONS).flatMap(([id, build]) => {
    const section = build(picked);
    fill(byId(id).querySelector(".content"), section?.content);
    byId(id).hidden = document.querySelector(`nav [href="#${id}"]`).hidden = !section;
    return section || [];
  });
}

function setFilter(query) {
  if (filterBox.value.trim() !== query.trim()) filterBox.value = query;
  if (picked.query === query.trim()) return;
  picked = new PickedCalls(query);
  draw();
}

/** Sections shrink as the reader types, so the one being read is brought back under the filter. */
function onTyping() {
  const { top, bottom } = byId("toolbar").getBoundingClientRect();
  const beingRead = top <= 0 && Object.keys(SECTIONS).find((id) => byId(id).getBoundingClientRect().bottom > bottom);
  setFilter(filterBox.value);
  if (beingRead) byId(byId(beingRead).hidden || beingRead === "findings" ? "filter-notes" : beingRead).scrollIntoView();
  writeAddress(currentPath);
}

// The address: `#PATH?filter=QUERY&view=TABLE&sort=TABLE:COLUMN:desc`, where TABLE is a row's path and a noun.

const parentOf = (path) => path.split("/").slice(0, -1).join("/");
const isShown = (element) => element.closest("[hidden]") === null;
const shownElements = (selector) => [...document.querySelectorAll(selector)].filter(isShown);

/** The section, finding or row at a path, if it is on the page. */
function elementAt(path) {
  if (Object.hasOwn(SECTIONS, path)) return isShown(byId(path)) ? byId(path) : undefined;
  return shownElements(`[data-path="${CSS.escape(path)}"]`)[0];
}

/** As much of a path as the filter leaves on the page. A link to more would have to drop the filter. */
function shownPartOf(path) {
  return path === "" || elementAt(path) ? path : shownPartOf(parentOf(path));
}

/** The views and sorts on the page that are not the default. */
function shownChoices() {
  return {
    views: shownElements("[data-chosen-view]").map((it) => it.dataset.chosenView),
    sorts: shownElements("[data-chosen-sort]").map((it) => it.dataset.chosenSort),
  };
}

function parametersOfPage() {
  const { views, sorts } = shownChoices();
  const parameters = new URLSearchParams(picked.isAll ? {} : { filter: picked.query });
  for (const view of views) parameters.append("view", view);
  for (const sort of sorts) parameters.append("sort", sort);
  // These two need no escape here, and the address is easier to read without.
  const text = parameters.toString().replaceAll("%2F", "/").replaceAll("%3A", ":");
  return text && `?${text}`;
}

function setFragment(fragment, method) {
  if (addressOf(fragment) === location.href) return;
  try {
    history[method](null, "", addressOf(fragment));
  } catch {
    // A sandboxed frame may not change its address, and Safari limits how often a page may. The page works without.
  }
}

function writeAddress(path) {
  currentPath = path;
  fill(byId("dead-link"));
  setFragment(shownPartOf(path) + parametersOfPage(), "replaceState");
}

/** Called when the reader sorts a table or picks another. The address keeps a row that is open in it. */
function noteUse(table) {
  const current = elementAt(currentPath);
  if (current && table.contains(current)) {
    writeAddress(currentPath);
    return;
  }
  const rowAbove = table.closest("tr.detail")?.previousElementSibling;
  writeAddress(rowAbove ? rowAbove.dataset.path : table.closest("section").id);
}

/** Called when the reader opens or closes something. */
function noteToggle(path, isOpen) {
  if (isOpen) writeAddress(path);
  else if (`${currentPath}/`.startsWith(`${path}/`)) writeAddress(parentOf(path));
  else writeAddress(currentPath);
}

/** Mail and chat programs escape and unescape links as they please. */
function unescaped(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** A path as the page itself writes it. */
function normalPath(path) {
  const steps = path.split("/").map((it) => encodeURIComponent(unescaped(it)));
  return steps.join("/");
}

function reveal(path) {
  if (Object.hasOwn(SECTIONS, path)) return !byId(path).hidden && byId(`${path}-title`);
  const steps = normalPath(path).split("/");
  return drawnSections.reduce((target, section) => target || section.reveal(steps), null);
}

function showDeadLink(path) {
  const name = (it) => `${nounOf(it)} ${unescaped(it.slice(nounOf(it).length + 1))}`.trim();
  const what = path.split("/").map(name).reverse().join(" in ");
  const why =
    nounOf(path) === "finding" ? "It may be over, or belong to another report." : "It may belong to another report.";
  fill(byId("dead-link"), "The link points to ", code(what), `, which is not in this report. ${why}`);
  scrollTo(0, 0);
}

/** The filter stays, unless it hides the place. */
function goTo(path) {
  let target = reveal(path);
  if (!target && !picked.isAll) {
    setFilter("");
    target = reveal(path);
  }
  if (!target) return false;
  const place = target.closest("tr") ?? target;
  place.scrollIntoView();
  uncover(place);
  target.focus({ preventScroll: true });
  return true;
}

/** Takes the views and sorts of an address. One that names no table or column has no effect. */
function setChoices(views, sorts) {
  if (JSON.stringify({ views, sorts }) === JSON.stringify(shownChoices())) return;
  chosenViews.clear();
  chosenOrders.clear();
  for (const table of views.map(normalPath)) chosenViews.set(parentOf(table), table.split("/").pop());
  for (const sort of sorts) {
    const [, table, key, direction] = sort.match(/^(.*):(\w+):(asc|desc)$/s) ?? [];
    if (table) chosenOrders.set(normalPath(table), { key, isAscending: direction === "asc" });
  }
  draw();
}

function followAddress() {
  const [, path, query = ""] = location.hash.match(/^#?([^?]*)(\?.*)?$/s);
  const parameters = new URLSearchParams(query);
  setFilter(parameters.get("filter") ?? "");
  setChoices(parameters.getAll("view"), parameters.getAll("sort"));
  if (path === "" || goTo(path)) writeAddress(normalPath(path));
  else showDeadLink(path);
}

function followLink(event) {
  const path = event.target.closest('a[href^="#"]')?.getAttribute("href").slice(1);
  if (!path || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  // The entry is made before the page scrolls, so that Back returns to where the reader was.
  if (path !== currentPath) setFragment(path + parametersOfPage(), "pushState");
  if (goTo(path)) writeAddress(path);
  else showDeadLink(path);
}

/** Only for the keyboard: a scroll between the press and the release of a mouse button would lose the click. */
function keepFocusInView({ target }) {
  if (target.matches(":focus-visible")) uncover(target);
}

function setPrinting(isOn) {
  isPrinting = isOn;
  draw();
}

/** Headings of tables stick just under the toolbar, which wraps on a narrow screen. */
function measureToolbar() {
  document.documentElement.style.setProperty("--toolbar-height", `${byId("toolbar").offsetHeight}px`);
}

drawMasthead();
openWorstFindings();
if (report.accounts.length === 1) openPaths.add(accountPath(report.accounts[0]));
draw();
measureToolbar();
followAddress();
new ResizeObserver(measureToolbar).observe(byId("toolbar"));
filterBox.addEventListener("input", onTyping);
document.addEventListener("click", followLink);
document.querySelector("main").addEventListener("focusin", keepFocusInView);
addEventListener("hashchange", followAddress);
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
document.body.dataset.ready = "true";
