// Draws the report from the JSON in #data. Whoever calls the API writes the log text, so it only ever
// becomes text nodes and attribute values. What is folded away is not built until it is opened.
"use strict";

const { report, comments, images } = JSON.parse(document.getElementById("data").textContent);
const findingsById = new Map(report.findings.map((finding) => [finding.id, finding]));

const OPEN_FINDINGS = 3;
const FIRST_ROWS = 25;
const FIRST_ACCOUNTS = 250;
const MORE_ROWS = 200;
const DASH = "–";
const HOUR_MS = 3_600_000;
const SEVERITY_ORDER = { info: 1, warning: 2, critical: 3 };
const KIND_LABELS = {
  runaway: "runaway",
  errors: "failing",
  silence: "gone silent",
  fleet: "from a whole fleet",
  throttling: "throttled",
  budget: "over budget",
};

// Words and numbers

// A fixed locale, so that a forwarded report reads the same to everyone.
const wholeNumbers = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const nameOrder = new Intl.Collator("en", { numeric: true });

const count = (number) => wholeNumbers.format(number);
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const fraction = (part, whole) => (whole > 0 ? part / whole : 0);
const joined = (parts) => parts.filter(Boolean).join(" · ");
const time = (stamp) => stamp.replace("T", " ").replace(/(:\d\d):00Z$/, "$1Z");
const period = ({ start, end }) => `${time(start)} to ${time(end)}`;
const operationLabel = ({ operation, error }) => (error ? `${operation} (${error})` : operation);
const isLoud = (finding) => finding !== undefined && finding.severity !== "info" && finding.muted == null;

/** Never rounds "some" to 0% or "nearly all" to 100%. */
function percent(share) {
  if (share === 0 || share === 1) return `${share * 100}%`;
  if (share < 0.001) return "<0.1%";
  if (share > 0.999 && share < 1) return ">99.9%";
  return `${(share * 100).toFixed(1)}%`;
}

function ratio(value) {
  if (value > 0 && value < 0.1) return "<0.1×";
  return `${value < 10 ? value.toFixed(1) : count(value)}×`;
}

function duration(hours) {
  if (hours > 0 && hours < 1) return `${Math.max(1, Math.round(hours * 60))} min`;
  return hours <= 72 ? `${Number(hours.toFixed(1))} h` : `${Number((hours / 24).toFixed(1))} days`;
}

/** Spells out control characters and direction overrides, with which one name could pose as another. */
function visible(text) {
  const unseen = /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff]/g;
  return text.replace(unseen, (character) => `\\u{${character.charCodeAt(0).toString(16)}}`);
}

// Elements

/** `el("p.quiet", {id: "x"}, "text", child)`. Function attributes are listeners; null and false are left out. */
function el(selector, attributes = {}, ...children) {
  const [tagName, ...classes] = selector.split(".");
  const element = document.createElement(tagName);
  if (classes.length > 0) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null) element.setAttribute(name, value);
  }
  for (const child of children.flat(2)) {
    if (child) element.append(typeof child === "string" ? visible(child) : child);
  }
  return element;
}

const quiet = (text) => el("span.quiet", {}, text);
const bullets = (lines) =>
  el(
    "ul",
    {},
    lines.map((line) => el("li", {}, line)),
  );
const lines = (items) => items.map((item) => el("div", {}, item));
const button = (label, attributes) => el("button.button", { type: "button", ...attributes }, label);
const severityTag = (severity, loud = true) =>
  el(loud ? `span.tag.${severity}` : "span.tag", {}, severity.toUpperCase());

/** A <details> that builds its content when it first opens. Its `reveal()` opens it at once. */
function fold(selector, attributes, summary, build) {
  const details = el(selector, attributes, el("summary", {}, summary));
  const fill = () => {
    if (details.children.length === 1) details.append(build());
  };
  // A click comes before the opening and `toggle` after it, so the click spares an empty frame.
  details.firstChild.addEventListener("click", fill);
  details.addEventListener("toggle", fill);
  details.reveal = () => {
    fill();
    details.open = true;
  };
  return details;
}

let announcementTimer;

function announce(message) {
  const announcement = document.getElementById("announcement");
  announcement.textContent = message;
  clearTimeout(announcementTimer);
  announcementTimer = setTimeout(() => announcement.replaceChildren(), 4000);
}

// Copying

/** Browsers withhold the clipboard API from plain HTTP and from frames, but still copy a selection. */
function copyBySelection(text) {
  const focused = document.activeElement;
  const area = el("textarea.offscreen", { readonly: "" });
  area.value = text;
  document.body.append(area);
  area.select();
  const copied = document.execCommand("copy");
  area.remove();
  focused.focus();
  return copied;
}

async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    return copyBySelection(text);
  }
}

/** `showText` returns the element that holds the same text, for a browser that refuses to copy. */
function copyButton(label, format, text, showText) {
  const click = async () => {
    if (await copy(text)) {
      announce("Copied");
    } else {
      getSelection().selectAllChildren(showText());
      announce("The browser would not copy. The text is selected: press Ctrl+C or ⌘C.");
    }
  };
  return button(label, { "data-copy": format, click });
}

// Links within the page

/** What to open for each fragment. Each returns the element to focus. */
const destinations = new Map();
const findingAnchor = (id) => `finding-${encodeURIComponent(id)}`;
const accountAnchor = ({ provider, account }) =>
  `account-${encodeURIComponent(provider)}-${encodeURIComponent(account)}`;

function goTo(anchor) {
  const target = destinations.get(anchor)?.();
  target?.scrollIntoView();
  target?.focus({ preventScroll: true });
}

function link(selector, anchor, label) {
  // Following the link that is already in the address bar fires no `hashchange`.
  const click = (event) => {
    if (location.hash !== `#${anchor}`) return;
    event.preventDefault();
    goTo(anchor);
  };
  return el(selector, { href: `#${anchor}`, click }, label);
}

function findingLink(finding) {
  const label = `${finding.muted == null ? finding.severity.toUpperCase() : "MUTED"} ${finding.id}`;
  return link(isLoud(finding) ? `a.tag.${finding.severity}` : "a.tag", findingAnchor(finding.id), label);
}

// Findings

function dimensions(values) {
  return Object.entries(values ?? {}).map(([dimension, value]) =>
    el(
      "div",
      { "data-dimension": dimension },
      quiet(`${dimension.replaceAll("_", " ")} `),
      el("code", { dir: "auto" }, value),
    ),
  );
}

function victimLine({ caller, calls, throttled_share: share, usual_throttled_share: usual }) {
  const before = usual == null ? "" : ` (usually ${percent(usual)})`;
  return [el("code", { dir: "auto" }, caller), ` ${percent(share)} throttled${before}, ${plural(calls, "call")}`];
}

function facts(finding) {
  const volume = `${plural(finding.calls, "call")}, ${percent(finding.share)} of ${finding.operation}`;
  const when = [finding.onset && `from ${time(finding.onset)}`, finding.ended && `until ${time(finding.ended)}`];
  const entries = [
    ["muted", "Muted", finding.muted],
    ["who", "Who", dimensions(finding.culprit)],
    ["seen-as", "Seen as", dimensions(finding.seen_as)],
    ["what", "What", finding.observed || volume],
    ["normal", "Normal", finding.normal],
    ["when", "When", when.filter(Boolean).join(" ")],
    ["victims", "Likely hurts", lines(finding.victims.map(victimLine))],
    ["evidence", "Evidence", finding.evidence.length > 0 && [bullets(finding.evidence)]],
    ["not-known", "Not known", finding.not_known.length > 0 && [bullets(finding.not_known)]],
    ["fixed-when", "Fixed when", finding.fixed_when],
  ];
  const pairs = entries
    .filter(([, , content]) => content?.length > 0)
    .map(([key, label, content]) => [el("dt", {}, label), el(`dd.${key}`, { "data-fact": key }, content)]);
  return el("dl.facts", {}, pairs);
}

function picture(finding, source) {
  const click = () => zoom.setAttribute("aria-pressed", zoom.getAttribute("aria-pressed") === "false");
  const image = el("img", { src: source, alt: `Chart: ${finding.summary}` });
  const zoom = el(
    "button",
    { type: "button", title: "Enlarge", "aria-pressed": false, "data-action": "zoom", click },
    image,
  );
  return el("figure.picture", {}, zoom);
}

function commentCopier(finding, format, name) {
  const text = comments[finding.id][format];
  const preview = el("pre", { "data-comment": format }, text);
  const details = el("details.fold", {}, el("summary", {}, `The comment as ${name}`), preview);
  const showText = () => {
    details.open = true;
    return preview;
  };
  return { button: copyButton(`Copy ${name}`, format, text, showText), details };
}

/** What a person takes to the bug: the comment, the picture and the command. */
function handover(finding, image) {
  const copiers = comments[finding.id]
    ? [commentCopier(finding, "markdown", "Markdown"), commentCopier(finding, "text", "plain text")]
    : [];
  const saved = { href: image, download: `${findingAnchor(finding.id)}.png`, "data-action": "save-picture" };
  const account = accountAnchor(finding);
  const command = el("pre", { "data-fact": "reproduce" }, finding.reproduce);
  return el(
    "div.handover",
    {},
    el(
      "div.actions",
      {},
      copiers.map((copier) => copier.button),
      image && el("a.button", saved, "Save picture"),
      destinations.has(account) && link("a.button", account, "Go to the leaderboard"),
    ),
    el(
      "div.command",
      {},
      command,
      copyButton("Copy command", "command", finding.reproduce, () => command),
    ),
    copiers.map((copier) => copier.details),
  );
}

function findingCard(finding) {
  const state = finding.ongoing == null ? "" : finding.ongoing ? ", still going" : ", over";
  const labels = el(
    "span.labels",
    {},
    severityTag(finding.severity, isLoud(finding)),
    finding.muted != null && el("span.tag", {}, "muted"),
    finding.status && el("span.tag", { "data-status": finding.status }, finding.status),
    el("span", {}, el("bdi", {}, finding.operation), ` ${KIND_LABELS[finding.kind] ?? finding.kind}${state}`),
    quiet(joined([finding.provider, finding.account, finding.region])),
    el("code.quiet", {}, finding.id),
  );
  const attributes = {
    id: findingAnchor(finding.id),
    "data-finding": finding.id,
    "data-severity": finding.severity,
    "data-kind": finding.kind,
  };
  const image = images[finding.id];
  return fold("details.finding.card", attributes, [labels, el("h3", {}, finding.summary)], () =>
    el("div.finding-body", {}, image && picture(finding, image), facts(finding), handover(finding, image)),
  );
}

function drawFindings() {
  const section = document.getElementById("findings");
  const loud = el("div", { id: "loud-findings" });
  const minor = el("details.fold", { id: "minor-findings" });
  for (const finding of report.findings) {
    const card = findingCard(finding);
    (isLoud(finding) ? loud : minor).append(card);
    destinations.set(card.id, () => {
      if (!isLoud(finding)) minor.open = true;
      card.reveal();
      return card.firstChild;
    });
  }
  for (const card of [...loud.children].slice(0, OPEN_FINDINGS)) card.reveal();
  if (loud.children.length === 0) {
    loud.append(el("p.card.empty", { id: "no-findings" }, report.verdict));
  }
  section.append(loud);
  if (minor.children.length > 0) {
    minor.prepend(el("summary", {}, plural(minor.children.length, "info or muted finding")));
    section.append(minor);
  }
}

// Tables

/**
 * A table that sorts, filters, grows on request and opens its rows.
 *
 * A column is `{key, label, style, cell(item)}`, and sorts if it has `value(item)`. `words(item)` gives the
 * table a filter, and `open(item, terms)` builds what lies under a row.
 */
class Board {
  constructor({
    noun,
    items,
    columns,
    attributes,
    words,
    hint,
    open,
    flagged,
    sortedBy = "calls",
    firstRows = FIRST_ROWS,
  }) {
    Object.assign(this, { noun, items, attributes, words, open, flagged, firstRows });
    this.columns = columns.filter(Boolean);
    this.limit = firstRows;
    // Rows are kept once built, so that what is open stays open through a sort or a filter.
    this.rows = new Map();
    this.searchTexts = new Map();
    this.headers = this.columns.map((column) => this.header(column));
    this.body = el("tbody");
    this.tally = el("span.quiet", { role: "status", "data-tally": "" });
    this.nothing = el("p.empty", { "data-empty": "" }, items.length > 0 ? `No ${noun} matches.` : `No ${noun}s.`);
    this.input = el("input", {
      type: "search",
      placeholder: hint,
      "aria-label": hint,
      spellcheck: false,
      "data-filter": noun,
      input: () => this.filter(this.input.value),
    });
    this.more = button("", { "data-action": "more", click: () => this.showMore() });
    this.footer = el("div.more", {}, this.more);
    this.element = el(
      "div",
      { "data-board": noun },
      words && items.length > 1 && el("div.filter", {}, this.input, this.tally),
      el("table", { "aria-label": `${noun}s` }, el("thead", {}, el("tr", {}, this.headers)), this.body),
      this.nothing,
      this.footer,
    );
    this.sort(this.columns.find((column) => column.key === sortedBy));
  }

  header(column) {
    const { key, label, style, value } = column;
    const content = value
      ? el("button", { type: "button", "data-sort": key, click: () => this.sort(column) }, label)
      : label;
    return el(
      `th.${style}`,
      { scope: "col", "data-column": key, "aria-label": label ? null : "Relative size" },
      content,
    );
  }

  sort(column) {
    this.ascending = column === this.sortColumn ? !this.ascending : column.style === "name" || column.style === "rank";
    this.sortColumn = column;
    const sign = this.ascending ? 1 : -1;
    const compare = (a, b) => {
      // Unknown values go last in either direction.
      if (a == null || b == null) return (a == null) - (b == null);
      return sign * (typeof a === "string" ? nameOrder.compare(a, b) : a - b);
    };
    this.sorted = [...this.items].sort((a, b) => compare(column.value(a), column.value(b)));
    for (const header of this.headers) header.removeAttribute("aria-sort");
    this.headers[this.columns.indexOf(column)].setAttribute("aria-sort", this.ascending ? "ascending" : "descending");
    this.draw();
  }

  filter(query) {
    if (this.input.value !== query) this.input.value = query;
    this.limit = this.firstRows;
    this.draw();
  }

  get terms() {
    return this.input.value.toLowerCase().split(/\s+/).filter(Boolean);
  }

  matches(item, terms) {
    if (!this.searchTexts.has(item)) this.searchTexts.set(item, this.words(item).join("\n").toLowerCase());
    return terms.every((term) => this.searchTexts.get(item).includes(term));
  }

  draw() {
    const { terms } = this;
    this.matching = terms.length > 0 ? this.sorted.filter((item) => this.matches(item, terms)) : this.sorted;
    // A culprit is often not among the biggest callers, and must not be lost below the cut.
    this.shown = this.matching.filter((item, index) => index < this.limit || this.flagged?.(item));
    const rows = this.shown.map((item) => this.row(item));
    this.body.replaceChildren(...rows.flatMap(({ main, detail }) => (detail ? [main, detail] : [main])));
    const left = this.matching.length - this.shown.length;
    const all = plural(this.items.length, this.noun);
    this.tally.textContent = terms.length > 0 ? `${count(this.matching.length)} of ${all}` : all;
    this.nothing.hidden = this.matching.length > 0;
    this.footer.hidden = left === 0;
    this.more.textContent = `Show more (${count(left)} left)`;
  }

  showMore() {
    const firstNew = this.matching[this.limit];
    this.limit += MORE_ROWS;
    this.draw();
    const { main, toggle } = this.row(firstNew);
    if (!toggle) main.tabIndex = -1;
    (toggle ?? main).focus();
  }

  row(item) {
    if (!this.rows.has(item)) this.rows.set(item, this.buildRow(item));
    return this.rows.get(item);
  }

  buildRow(item) {
    const cells = this.columns.map(({ key, style, cell }) => el(`td.${style}`, { "data-column": key }, cell(item)));
    const main = el(this.flagged?.(item) ? "tr.row.flagged" : "tr.row", this.attributes(item), cells);
    if (!this.open) return { main };
    const title = main.querySelector(".title");
    const toggle = el("button.toggle", { type: "button", "aria-expanded": false, "data-action": "toggle" });
    title.replaceWith(toggle);
    toggle.append(title);
    main.classList.add("opens");
    main.addEventListener("click", (event) => {
      // Dragging over a name to copy it ends in a click too. One from the keyboard has no `detail`.
      const selecting = event.detail > 0 && !getSelection().isCollapsed && main.contains(getSelection().anchorNode);
      if (!selecting && !event.target.closest("a")) this.setOpen(item, !main.classList.contains("open"));
    });
    return { main, toggle };
  }

  setOpen(item, open) {
    const row = this.row(item);
    if (!row.detail) {
      row.detail = el("tr.detail", {}, el("td", { colspan: this.columns.length }, this.open(item, this.terms)));
      row.main.after(row.detail);
    }
    row.detail.hidden = !open;
    row.main.classList.toggle("open", open);
    row.toggle.setAttribute("aria-expanded", open);
  }

  /** Opens an item's row, wherever the filter and the cut have left it, and returns its button. */
  reveal(item) {
    if (!this.matching.includes(item)) this.filter("");
    this.limit = Math.max(this.limit, this.matching.indexOf(item) + 1);
    this.draw();
    this.setOpen(item, true);
    return this.row(item).toggle;
  }
}

// Columns

function nameColumn(label, value, { subtitle, tag } = {}) {
  const cell = (item) => {
    const below = subtitle?.(item);
    return [
      el("bdi.title", {}, value(item) || "(no name)"),
      tag?.(item),
      below && el("div.subtitle", { title: below }, below),
    ];
  };
  return { key: "name", label, style: "name", value, cell };
}

function numberColumn(key, label, value, format) {
  const cell = (item) => {
    const number = value(item);
    if (number == null) return quiet(DASH);
    return number === 0 ? quiet(format(0)) : format(number);
  };
  return { key, label, style: "number", value, cell };
}

const callsColumn = numberColumn("calls", "Calls", (item) => item.calls, count);
const shareColumn = (total) =>
  numberColumn("share", "Share", (item) => item.share ?? fraction(item.calls, total), percent);

/** None if no item has error codes, which leaves the room to the names. */
function outcomeColumns(items, hasErrors) {
  if (!items.some(hasErrors)) return [];
  return Object.entries({ failed: "Failed", throttled: "Throttled" }).map(([key, label]) => {
    const column = numberColumn(
      key,
      label,
      (item) => (hasErrors(item) ? fraction(item[key], item.calls) : null),
      percent,
    );
    const title = (item) => (hasErrors(item) ? `${plural(item[key], "call")} ${key}` : "The input has no error codes");
    return { ...column, cell: (item) => el("span", { title: title(item) }, column.cell(item)) };
  });
}

function barColumn(items, flagged) {
  const most = items.reduce((most, item) => Math.max(most, item.calls), 0);
  const width = (part, whole) => ({ style: `width:${(100 * fraction(part, whole)).toFixed(2)}%` });
  const cell = (item) => {
    const { calls, failed = 0, throttled = 0 } = item;
    // A retry loop fails every call, and would lose the culprit's colour if it were split by outcome.
    const parts = flagged?.(item) ? { culprit: calls } : { rest: calls - failed - throttled, failed, throttled };
    const segments = Object.entries(parts).map(([part, size]) => size > 0 && el(`i.${part}`, width(size, calls)));
    return el("div.bar", { ...width(calls, most), "aria-hidden": true }, segments);
  };
  return { key: "bar", label: "", style: "graphic", cell };
}

/** Bars from zero. A rate of zero keeps a hairline, so that only a gap in the data is blank. */
function sparkline(trend) {
  if (trend.length === 0) return null;
  const height = 18;
  const peak = Math.max(...trend);
  const bars = trend.map((rate, index) => {
    const size = Math.max(1, height * fraction(rate, peak)).toFixed(1);
    return rate == null ? "" : `M${index} ${height}v-${size}h0.8v${size}z`;
  });
  const svg = (name) => document.createElementNS("http://www.w3.org/2000/svg", name);
  const path = svg("path");
  path.setAttribute("d", bars.join(""));
  const chart = svg("svg");
  chart.setAttribute("class", "sparkline");
  chart.setAttribute("viewBox", `0 0 ${trend.length} ${height}`);
  chart.setAttribute("preserveAspectRatio", "none");
  chart.append(path);
  const label = `Peak ${peak > 0 && peak < 1 ? "under 1" : count(peak)}/h${trend.includes(null) ? ", with gaps in the data" : ""}`;
  return el("div", { role: "img", title: label, "aria-label": label }, chart);
}

// Leaderboards, from the innermost out

// An operation is listed once for each error, and would crowd the others out of a line.
const topOperations = ({ operations }) => joined([...new Set(operations.map((it) => it.operation))].slice(0, 3));
const operationWords = ({ operations }) => operations.map(operationLabel);

function resultBoard({ operations, calls }) {
  return new Board({
    noun: "result",
    items: operations,
    attributes: ({ operation, error }) => ({ "data-operation": operation, "data-error": error }),
    columns: [nameColumn("Operation (error)", operationLabel), callsColumn, shareColumn(calls)],
    words: operations.length > 10 ? (result) => [operationLabel(result)] : null,
    hint: "Filter by operation or error",
  }).element;
}

function memberBoard(caller, account) {
  const members = caller.top_members;
  const board = new Board({
    noun: "member",
    items: members,
    attributes: ({ member }) => ({ "data-member": member }),
    columns: [
      nameColumn("Member", ({ member }) => member, { subtitle: topOperations }),
      barColumn(members),
      callsColumn,
      shareColumn(caller.calls),
      ...outcomeColumns(members, () => account.coverage.has_errors),
    ],
    open: resultBoard,
  });
  const unlisted = caller.members_seen - members.length;
  const unlistedCalls = members.reduce((left, member) => left - member.calls, caller.calls);
  const rest = `${plural(unlisted, "smaller member")} made the other ${plural(unlistedCalls, "call")}.`;
  return el("div", {}, board.element, unlisted > 0 && el("p.about.quiet", { "data-unlisted": unlisted }, rest));
}

/** Buttons that choose one of several `{key, label, build}`, starting with the first. */
function switcher(views, ...above) {
  const panels = views.map(() => el("div"));
  const choose = (chosen) => {
    if (!panels[chosen].hasChildNodes()) panels[chosen].append(views[chosen].build());
    for (const [index, panel] of panels.entries()) {
      panel.hidden = index !== chosen;
      buttons[index].setAttribute("aria-pressed", index === chosen);
    }
  };
  const buttons = views.map(({ key, label }, index) => button(label, { "data-view": key, click: () => choose(index) }));
  choose(0);
  return el("div", {}, el("div.about", {}, above, el("div.actions.views", {}, buttons)), panels);
}

function callerDetail(caller, account) {
  if (caller.top_members.length === 0) return resultBoard(caller);
  return switcher([
    { key: "members", label: "Members", build: () => memberBoard(caller, account) },
    { key: "results", label: "Operations of all members", build: () => resultBoard(caller) },
  ]);
}

function callerBoard(account, terms) {
  const { callers } = account;
  const flagged = (caller) => isLoud(findingsById.get(caller.finding));
  const hasUsual = callers.some((caller) => caller.vs_usual != null);
  const hasTrend = callers.some((caller) => caller.trend.length > 0);
  const board = new Board({
    noun: "caller",
    items: callers,
    attributes: ({ caller, fleet, finding }) => ({
      "data-caller": caller,
      "data-fleet": fleet,
      "data-flagged-by": finding,
    }),
    columns: [
      nameColumn("Caller", ({ caller }) => caller, {
        subtitle: (caller) => joined([caller.fleet && `member of ${caller.fleet}`, topOperations(caller)]),
        tag: ({ finding }) => findingsById.has(finding) && findingLink(findingsById.get(finding)),
      }),
      barColumn(callers, flagged),
      callsColumn,
      shareColumn(account.calls),
      hasUsual && numberColumn("vs_usual", "Vs usual", (caller) => caller.vs_usual, ratio),
      hasTrend && { key: "trend", label: "Trend", style: "graphic", cell: ({ trend }) => sparkline(trend) },
      numberColumn("members", "Members", (caller) => caller.members, count),
      ...outcomeColumns(callers, () => account.coverage.has_errors),
    ],
    words: (caller) => [
      caller.caller,
      caller.fleet,
      ...caller.top_members.map(({ member }) => member),
      ...operationWords(caller),
    ],
    hint: "Filter by caller, member, operation or error",
    flagged,
    open: (caller) => callerDetail(caller, account),
  });
  if (callers.length > 1 && terms.length > 0) board.filter(terms.join(" "));
  return board.element;
}

function operationBoard(account) {
  return new Board({
    noun: "operation",
    items: account.operations,
    attributes: ({ operation }) => ({ "data-operation": operation }),
    columns: [
      nameColumn("Operation", ({ operation }) => operation),
      barColumn(account.operations),
      callsColumn,
      shareColumn(account.calls),
      ...outcomeColumns(account.operations, () => account.coverage.has_errors),
    ],
    words: ({ operation }) => [operation],
    hint: "Filter by operation",
  }).element;
}

function coverageLine({ coverage, hidden_calls: hidden }) {
  return joined([
    `Data for ${duration(coverage.covered_hours)} of ${duration(coverage.window_hours)}`,
    coverage.history_hours > 0 ? `${duration(coverage.history_hours)} of history` : "no history",
    coverage.assumed_period && "the period is assumed",
    !coverage.timed && "the input has no times",
    !coverage.has_errors && "the input has no error codes",
    hidden > 0 && `rules hide the callers of ${plural(hidden, "call")}`,
  ]);
}

function gapList(gaps) {
  if (gaps.length > 2)
    return fold("details.quiet", { "data-gaps": "" }, plural(gaps.length, "gap"), () => bullets(gaps.map(period)));
  return gaps.length > 0 && el("p.quiet", { "data-gaps": "" }, `No data from ${gaps.map(period).join(", or from ")}`);
}

const accountWords = ({ account, provider, regions }) => [account, provider, ...regions];

function accountDetail(account, terms) {
  // An account that was found by a caller's name opens on that caller.
  const ownText = accountWords(account).join("\n").toLowerCase();
  const callerTerms = terms.filter((term) => !ownText.includes(term));
  const findings = report.findings.filter(
    (finding) => finding.provider === account.provider && finding.accounts.includes(account.account),
  );
  return switcher(
    [
      { key: "callers", label: "Callers", build: () => callerBoard(account, callerTerms) },
      { key: "operations", label: "Operations", build: () => operationBoard(account) },
    ],
    el("p.quiet", { "data-coverage": "" }, coverageLine(account)),
    gapList(account.coverage.gaps),
    account.verdict && el("p", { "data-verdict": "" }, account.verdict),
    findings.length > 0 && el("p", {}, findings.map(findingLink)),
  );
}

function drawAccounts() {
  const { accounts } = report;
  const section = document.getElementById("accounts");
  if (accounts.length === 0) {
    section.querySelector(".legend").hidden = true;
    section.append(el("p.card.empty", { id: "no-accounts" }, "No account made a call in this window."));
    return;
  }
  if (!accounts.some(({ coverage }) => coverage.has_errors)) {
    for (const swatch of section.querySelectorAll(".legend :is(.throttled, .failed)")) swatch.parentNode.hidden = true;
  }
  const ranks = new Map(accounts.map((account, index) => [account, index + 1]));
  const subtitle = ({ provider, regions, callers }) =>
    joined([
      provider,
      regions.length > 3 ? plural(regions.length, "region") : regions.join(", "),
      callers[0] && `busiest: ${callers[0].caller}`,
    ]);
  const board = new Board({
    noun: "account",
    items: accounts,
    attributes: (account) => ({
      id: accountAnchor(account),
      "data-account": account.account,
      "data-provider": account.provider,
    }),
    columns: [
      {
        key: "rank",
        label: "#",
        style: "rank",
        value: (account) => ranks.get(account),
        cell: (account) => `${ranks.get(account)}`,
      },
      nameColumn("Account", ({ account }) => account, { subtitle }),
      {
        key: "severity",
        label: "Finding",
        style: "word",
        value: ({ severity }) => SEVERITY_ORDER[severity] ?? 0,
        cell: ({ severity }) => (severity ? severityTag(severity) : quiet("none")),
      },
      barColumn(accounts),
      callsColumn,
      numberColumn(
        "coverage",
        "Covered",
        ({ coverage }) => fraction(coverage.covered_hours, coverage.window_hours),
        percent,
      ),
      ...outcomeColumns(accounts, ({ coverage }) => coverage.has_errors),
    ],
    sortedBy: "rank",
    firstRows: FIRST_ACCOUNTS,
    words: (account) => [...accountWords(account), ...account.callers.map(({ caller }) => caller)],
    hint: "Filter by account, region or caller",
    open: accountDetail,
  });
  for (const account of accounts) destinations.set(accountAnchor(account), () => board.reveal(account));
  section.append(el("div.card", {}, board.element));
  if (accounts.length === 1) board.setOpen(accounts[0], true);
}

// The rest of the page

function verdict() {
  const loud = report.findings.filter(isLoud);
  if (report.findings.length === 0) return report.total_calls === 0 ? "No calls in this window" : "No findings";
  if (loud.length === 0) return "Only info or muted findings";
  const critical = loud.filter((finding) => finding.severity === "critical").length;
  const warnings = loud.length - critical;
  const counts = [critical > 0 && plural(critical, "critical finding"), warnings > 0 && plural(warnings, "warning")];
  const affected = new Set(loud.map(accountAnchor)).size;
  const where =
    report.accounts.length > 1 ? ` in ${count(affected)} of ${plural(report.accounts.length, "account")}` : "";
  return counts.filter(Boolean).join(" and ") + where;
}

function drawMasthead() {
  const { window: span, accounts } = report;
  const hours = (Date.parse(span.end) - Date.parse(span.start)) / HOUR_MS;
  const withGaps = accounts.filter(({ coverage }) => coverage.gaps.length > 0).length;
  const entries = [
    ["window", "Window", `${period(span)} (${duration(hours)})`],
    ["data-through", "Data through", report.data_through && time(report.data_through)],
    ["total-calls", "Calls", count(report.total_calls)],
    accounts.length === 1
      ? ["account", "Account", accounts[0].account]
      : ["account-count", "Accounts", count(accounts.length)],
    [
      "gaps",
      "Gaps",
      withGaps > 0 &&
        (accounts.length === 1 ? count(accounts[0].coverage.gaps.length) : `in ${plural(withGaps, "account")}`),
    ],
  ];
  const pairs = entries.map(([id, label, text]) => text && el("div", {}, el("dt", {}, label), el("dd", { id }, text)));
  document.getElementById("scope").append(...pairs.filter(Boolean));
  document.getElementById("verdict").textContent = verdict();
  document.title = joined([verdict(), time(span.end), "apihog"]);
}

function drawNotes() {
  const { notes, blind_spots: blindSpots = [] } = report;
  const section = document.getElementById("notes");
  const noteFold = (id, summary, items) => fold("details.fold", { id }, summary, () => bullets(items));
  if (notes.length > 5) section.append(noteFold("all-notes", `${plural(notes.length, "note")} on the data`, notes));
  else if (notes.length > 0) section.append(bullets(notes));
  if (blindSpots.length > 0) section.append(noteFold("blind-spots", "What these logs cannot show", blindSpots));
  section.hidden = notes.length + blindSpots.length === 0;
  document.querySelector('nav [href="#notes"]').hidden = section.hidden;
}

drawMasthead();
// Before the findings, which link to the accounts that exist.
drawAccounts();
drawFindings();
drawNotes();
addEventListener("hashchange", () => goTo(location.hash.slice(1)));
goTo(location.hash.slice(1));
document.body.dataset.ready = "true";
