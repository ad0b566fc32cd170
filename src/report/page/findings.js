// The findings: a card for each, with what a person takes to the bug.

/** An organisation's callers should follow soon after its worst findings. */
const FIRST_FINDINGS = 10;
const OPEN_FINDINGS = isOrganisation ? 1 : 3;
/** Few enough that the first card still begins on a laptop's first screen. */
const FINDINGS_IN_OVERVIEW = 5;
/** A longer list of accounts or victims is folded, or it would push the other facts off the screen. */
const LONGEST_UNFOLDED = 4;

const findingPath = (finding) => step("finding", finding.id);
const accountPath = ({ provider, account }) => step("account", accountKey(provider, account));
const accountLabel = ({ account, account_name: name }) => (name ? `${name} (${account})` : account);
const severityTag = (severity) => el(`span.tag.${severity}`, {}, severity.toUpperCase());

function findingLink(finding) {
  const label = `${finding.muted == null ? finding.severity.toUpperCase() : "MUTED"} ${finding.id}`;
  const selector = isAlerting(finding) ? `a.tag.${finding.severity}` : "a.tag";
  return link(selector, findingPath(finding), label, { title: escapeInvisible(finding.title) });
}

function findingLinks(findings, shown) {
  const rest = findings.length > shown && quiet(`and ${count(findings.length - shown)} more`);
  return findings.length > 0 && el("span.tags", {}, findings.slice(0, shown).map(findingLink), rest);
}

// A card

function dimensionLines(values) {
  const line = ([dimension, value]) =>
    el("div", { "data-dimension": dimension }, quiet(`${dimension.replaceAll("_", " ")} `), code(value));
  return Object.entries(values ?? {}).map(line);
}

function foldIfLong(items, summary, line) {
  const build = () => el("div", {}, ...items.map((item) => el("div", {}, line(item))));
  return items.length > LONGEST_UNFOLDED ? fold("details", {}, summary, build) : build();
}

function accountLines(finding) {
  const line = (id) => {
    const account = accountOf(finding, id);
    return account.boardEntries ? link("a", accountPath(account), accountLabel(account)) : id;
  };
  return foldIfLong(finding.accounts, plural(finding.accounts.length, "account"), line);
}

function victimLines(finding) {
  const line = ({ caller, account, calls, throttled_share: share, usual_throttled_share: usual }) => [
    code(caller),
    (finding.accounts.length > 1 || account !== finding.account) && ` in ${accountLabel(accountOf(finding, account))}`,
    ` ${percent(share)} throttled${usual == null ? "" : ` (was ${percent(usual)})`}`,
    `, ${plural(calls, "throttled call")}`,
  ];
  return foldIfLong(finding.victims, finding.impact, line);
}

function mitigationLines({ action, document, breaks }) {
  return [`${action} ${breaks}`, document && el("pre", {}, document)];
}

function callLine({ time: at, id, operation, resource, request, error }) {
  const what = [operation, resource && `on ${resource}`, request && `(${request})`, error && `failed with ${error}`];
  return el("div", { "data-call": id ?? "" }, quiet(`${at} `), what.filter(Boolean).join(" "), id && [" ", code(id)]);
}

/** Who else it hurts. Without error codes, throttling cannot be seen. */
function impactLines(finding) {
  if (finding.victims.length > 0) {
    return ["Likely victims:", el("div", { "data-fact": "victims" }, victimLines(finding))];
  }
  const hasErrors = accountOf(finding, finding.account).coverage?.has_errors;
  return hasErrors ? "No other caller of this service is newly throttled." : "Not known.";
}

function costLine({ usd_per_month: usd }) {
  return usd != null && `Fixing it saves about ${dollars(usd)} a month, at list prices.`;
}

/** Each entry is a key, a label and its content. One with no content is left out. */
function factList(selector, entries) {
  const pairs = entries
    .filter(([, , content]) => content?.length > 0)
    .map(([key, label, content]) => [el("dt", {}, label), el(`dd.${key}`, { "data-fact": key }, content)]);
  return el(selector, {}, pairs);
}

/** What the reader needs in order to act. */
function mainFacts(finding) {
  return factList("dl.facts", [
    ["muted", "Muted", finding.muted],
    ["who", "Who", dimensionLines(finding.culprit)],
    ["seen-as", "Seen as", dimensionLines(finding.seen_as)],
    ["where", "Where", isOrganisation && [accountLines(finding)]],
    ["teams", finding.teams.length > 1 ? "Teams" : "Team", finding.teams.join(", ")],
    ["what", "What", finding.observed],
    ["normal", finding.kind === "waste" ? "Needed" : "Normal", finding.normal],
    ["impact", "Impact", impactLines(finding)],
    ["cost", "Cost", costLine(finding)],
    ["pattern", "Pattern", finding.pattern_text],
    ["why-it-began", "Why it began", finding.why_it_began],
    ["fix", "Fix", finding.fix],
  ]);
}

/** These have long lines, and so get the whole width of the card. */
function furtherFacts(finding) {
  const when = [finding.onset && `from ${time(finding.onset)}`, finding.ended && `until ${time(finding.ended)}`];
  return factList("dl.facts.further", [
    ["mitigation", "To stop the throttling now", finding.mitigation && mitigationLines(finding.mitigation)],
    ["setting", "Setting's docs", finding.setting?.source],
    ["when", "When", when.filter(Boolean).join(" ")],
    ["evidence", "Evidence", finding.evidence.length > 0 && [bullets(finding.evidence)]],
    ["calls", "Its last calls", finding.examples.map(callLine)],
    ["not-known", "Not known", finding.not_known.length > 0 && [bullets(finding.not_known)]],
    ["fixed-when", "Fixed when", finding.fixed_when],
  ]);
}

function chartFigure(finding) {
  const click = () => zoom.setAttribute("aria-pressed", zoom.getAttribute("aria-pressed") === "false");
  const image = el("img", { src: finding.image, alt: `Chart: ${finding.summary}` });
  const zoom = el("button", { type: "button", title: "Enlarge", "aria-pressed": false, click }, image);
  return el("figure.picture", {}, zoom);
}

function howToDraw({ account }) {
  // The reader may paste this into a shell, and a log can call an account anything.
  const command = `apihog analyze --where account=${/^[\w.-]+$/.test(account) ? account : "ID"} --out DIR`;
  return el(
    "p.quiet",
    { "data-no-picture": "" },
    "Only the worst findings have a picture here. ",
    code(command),
    " draws this one.",
  );
}

function commentCopier(finding, format, name) {
  const preview = el("pre", { "data-comment": format }, finding[format]);
  const details = el("details.fold.on-screen", {}, el("summary", {}, `The comment as ${name}`), preview);
  const showText = () => {
    details.open = true;
    return preview;
  };
  return { button: copyButton(`Copy ${name}`, format, finding[format], showText), details };
}

/** The link has no filter, so it opens the same page for everyone. */
function linkCopier(finding) {
  const address = addressOf(findingPath(finding));
  const preview = el("pre", { hidden: "" });
  const showText = () => {
    preview.hidden = false;
    return fill(preview, address);
  };
  return { button: copyButton("Copy link", "link", address, showText), preview };
}

function commandLine(finding) {
  const command = el("pre", { "data-fact": "reproduce" }, finding.reproduce);
  const copyCommand = copyButton("Copy command", "command", finding.reproduce, () => command);
  return el("div.command", {}, command, copyCommand);
}

/** The buttons come first, as the facts can fill several screens. */
function findingBody(finding) {
  const comments = [commentCopier(finding, "markdown", "Markdown"), commentCopier(finding, "text", "plain text")];
  const address = linkCopier(finding);
  const actions = [
    comments.map((copier) => copier.button),
    address.button,
    finding.image && el("a.button", { href: finding.image, download: `${findingPath(finding)}.png` }, "Save picture"),
    accountOf(finding, finding.account).boardEntries && link("a.button", accountPath(finding), "Go to the leaderboard"),
  ];
  const noChart = !finding.image && isAlerting(finding) && howToDraw(finding);
  const previews = comments.map((copier) => copier.details);
  // Several findings can be open, and the address should name the one in use. Not every click moves the focus.
  const use = () => writeAddress(findingPath(finding));
  return el(
    "div.finding-body",
    { click: use, focusin: use },
    el("div.actions.on-screen", {}, actions, address.preview),
    finding.image && chartFigure(finding),
    mainFacts(finding),
    furtherFacts(finding),
    el("div.handover", {}, noChart, commandLine(finding), previews),
  );
}

function findingHeading(finding) {
  const others = finding.accounts.length - 1;
  const place = accountLabel(finding) + (others > 0 ? ` and ${plural(others, "more account")}` : "");
  const labels = [
    isAlerting(finding) ? severityTag(finding.severity) : el("span.tag", {}, finding.severity.toUpperCase()),
    finding.muted != null && el("span.tag", {}, "muted"),
    finding.status && el("span.tag", { "data-status": finding.status }, finding.status),
    el("bdi", {}, finding.title),
    finding.onset && el("time", { datetime: finding.onset }, `began ${time(finding.onset)}`),
    quiet(joined([finding.provider, place, finding.region, finding.team && `team ${finding.team}`])),
    el("code.quiet", {}, finding.id),
  ];
  return [el("span.labels", {}, labels), el("h3", {}, isAlerting(finding) ? finding.summary : finding.aside)];
}

function findingCard(finding) {
  const path = findingPath(finding);
  const attributes = {
    "data-finding": finding.id,
    "data-severity": finding.severity,
    "data-kind": finding.kind,
    "data-path": path,
  };
  const card = fold("details.finding.card", attributes, findingHeading(finding), () => findingBody(finding));
  card.firstChild.addEventListener("click", () => {
    if (card.open) openPaths.delete(path);
    else openPaths.add(path);
    noteToggle(path, !card.open);
  });
  if (openPaths.has(path)) card.reveal();
  return card;
}

// The list

/** The first few cards, and any later one that is open. */
function findingList(findings) {
  const [element, cards] = [el("div"), new Map()];
  let limit = isPrinting ? Infinity : FIRST_FINDINGS;
  const cardOf = (finding) => cards.get(finding) ?? cards.set(finding, findingCard(finding)).get(finding);
  const showMore = () => {
    const firstNew = findings[limit];
    limit += MORE_ROWS;
    draw();
    cardOf(firstNew).firstChild.focus();
  };
  const draw = () => {
    const shown = findings.filter((finding, index) => index < limit || openPaths.has(findingPath(finding)));
    fill(element, shown.map(cardOf), moreButton(findings.length - shown.length, showMore));
  };
  const reveal = ([first, ...rest]) => {
    const finding = findings.find((it) => findingPath(it) === first);
    if (!finding || rest.length > 0) return null;
    openPaths.add(first);
    draw();
    cardOf(finding).reveal();
    return cardOf(finding).firstChild;
  };
  draw();
  return { element, reveal };
}

function overviewLine(finding) {
  const place = isOrganisation && (finding.account_name ?? finding.account);
  const cost = finding.usd_per_month != null && `a fix saves ${dollars(finding.usd_per_month)} a month`;
  return el("li", {}, findingLink(finding), " ", el("bdi", {}, finding.summary), " ", quiet(joined([place, cost])));
}

/** An open card fills the screen, so this names the findings that it pushes out of sight. */
function overview(findings) {
  if (findings.length < 2) return null;
  const left = findings.length - FINDINGS_IN_OVERVIEW;
  const lines = findings.slice(0, FINDINGS_IN_OVERVIEW).map(overviewLine);
  const rest = left > 0 && el("li.quiet", {}, `and ${count(left)} more below`);
  return el("ul.card", { id: "overview", "aria-label": "The worst findings" }, lines, rest);
}

function openWorstFindings() {
  for (const finding of report.findings.filter(isAlerting).slice(0, OPEN_FINDINGS)) openPaths.add(findingPath(finding));
}

function findingsSection(picked) {
  const kept = report.findings.filter((finding) => picked.keeps(finding));
  const [alertingOnes, nonAlertingOnes] = [kept.filter(isAlerting), kept.filter((finding) => !isAlerting(finding))];
  const [alerting, nonAlerting] = [findingList(alertingOnes), findingList(nonAlertingOnes)];
  const summary = plural(nonAlertingOnes.length, "info or muted finding");
  const nonAlertingFold = fold("details.fold", { id: "minor-findings" }, summary, () => nonAlerting.element);
  // Someone who types a muted finding's id wants to see it.
  const isAskedFor = alertingOnes.length === 0 && picked.conditions.some(isOnFindings);
  if (isAskedFor || nonAlertingOnes.some((finding) => openPaths.has(findingPath(finding)))) nonAlertingFold.reveal();
  const hiddenByFilter = report.findings.filter(isAlerting).length - alertingOnes.length;
  const content = [
    !report.findings.some(isAlerting) && el("p.card.empty", { id: "no-findings" }, report.verdict),
    overview(alertingOnes),
    alerting.element,
    hiddenByFilter > 0 &&
      el("p.quiet", { id: "other-findings" }, `The filter leaves out ${plural(hiddenByFilter, "finding")}.`),
    nonAlertingOnes.length > 0 && nonAlertingFold,
  ];
  const reveal = (steps) => {
    const nonAlertingTarget = nonAlerting.reveal(steps);
    if (nonAlertingTarget) nonAlertingFold.reveal();
    return nonAlertingTarget ?? alerting.reveal(steps);
  };
  return { content, reveal };
}
