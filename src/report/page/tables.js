// Tables that sort, grow on request and open their rows. A new filter draws them afresh, so what the reader did to
// them is remembered by path.

/** About a screenful. */
const FIRST_ROWS = 25;
/** As many as can be added without a pause. */
const MORE_ROWS = 200;
/** A culprit is often not among the biggest callers. This many are kept from below the cut, before they swamp the rest. */
const FLAGGED_ROWS_KEPT = 10;
const SPARKLINE_HEIGHT = 18;
/** The digit that stands for the peak of a trend. */
const TREND_PEAK = 9;

const nameOrder = new Intl.Collator("en", { numeric: true });
const openPaths = new Set();
const chosenOrders = new Map();
const chosenLimits = new Map();
const chosenViews = new Map();

const pathBelow = (path, step) => (path ? `${path}/${step}` : step);

/**
 * An item is `{key, name, isFlagged}` and whatever its columns read. A column is `{key, label, style, cell(item)}`, and
 * sorts if it has `value(item)`. `detailOf(item, path)` gives a function that builds `{element, reveal(steps)}` to go
 * under the row, or nothing if the row does not open.
 *
 * The address is read off the page: `data-path` marks a place, and `data-chosen-sort` and `data-chosen-view` mark what
 * differs from the default.
 */
class Table {
  constructor({ noun, path, items, columns, detailOf, footnote, sortedBy = "calls", firstRows = FIRST_ROWS }) {
    Object.assign(this, { noun, path, items, detailOf, footnote, id: pathBelow(path, noun) });
    this.limit = Math.max(firstRows, chosenLimits.get(this.id) ?? 0);
    this.columns = columns.filter(Boolean);
    // Rows are kept once built, so that a sort leaves what is under them alone.
    this.rows = new Map();
    this.headers = this.columns.map((column) => this.header(column));
    this.body = el("tbody");
    this.footer = el("div.more");
    const table = el("table", { "aria-label": `${noun}s` }, el("thead", {}, el("tr", {}, this.headers)), this.body);
    this.element = el("div", { "data-board": noun }, items.length > 0 && table, this.footer);
    const chosen = chosenOrders.get(this.id);
    this.defaultOrder = this.firstOrder(sortedBy);
    this.sort(chosen && this.column(chosen.key)?.value ? chosen : this.defaultOrder);
  }

  column(key) {
    return this.columns.find((column) => column.key === key);
  }

  pathOf(item) {
    return pathBelow(this.path, step(this.noun, item.key));
  }

  firstOrder(key) {
    return { key, isAscending: ["name", "rank"].includes(key) };
  }

  header({ key, label, style, value }) {
    const click = () => {
      this.sort(key === this.order.key ? { key, isAscending: !this.order.isAscending } : this.firstOrder(key));
      chosenOrders.set(this.id, this.order);
      // The headings may be stuck far below the first row, which is the one that the reader now wants.
      uncover(this.element);
      noteUse(this.element);
    };
    const content = value ? el("button", { type: "button", "data-sort": key, click }, label) : label;
    return el(
      `th.${style}`,
      { scope: "col", "data-column": key, "aria-label": label ? null : "Relative size" },
      content,
    );
  }

  sort(order) {
    this.order = order;
    const [column, sign] = [this.column(order.key), order.isAscending ? 1 : -1];
    const compare = (a, b) => {
      // Unknown values go last in either direction.
      if (a == null || b == null) return (a == null) - (b == null);
      return sign * (typeof a === "string" ? nameOrder.compare(a, b) : a - b);
    };
    this.sorted = [...this.items].sort((a, b) => compare(column.value(a), column.value(b)));
    for (const header of this.headers) header.removeAttribute("aria-sort");
    this.headers[this.columns.indexOf(column)].setAttribute(
      "aria-sort",
      order.isAscending ? "ascending" : "descending",
    );
    const isDefault = order.key === this.defaultOrder.key && order.isAscending === this.defaultOrder.isAscending;
    if (isDefault) delete this.element.dataset.chosenSort;
    else this.element.dataset.chosenSort = `${this.id}:${order.key}:${order.isAscending ? "asc" : "desc"}`;
    this.draw();
  }

  draw() {
    const below = this.sorted.slice(this.limit);
    const flagged = new Set(below.filter((item) => item.isFlagged).slice(0, FLAGGED_ROWS_KEPT));
    const kept = below.filter((item) => flagged.has(item) || openPaths.has(this.pathOf(item)));
    const rows = [...this.sorted.slice(0, this.limit), ...kept].map((item) => this.row(item));
    const elements = rows.map(({ main, under }) => [main, under]);
    fill(this.body, elements);
    const more = moreButton(below.length - kept.length, () => this.showMore());
    fill(
      this.footer,
      more,
      this.items.length === 0 && quiet(`No ${this.noun}s.`),
      this.footnote && quiet(this.footnote),
    );
  }

  showMore() {
    const firstNew = this.sorted[this.limit];
    this.limit += MORE_ROWS;
    chosenLimits.set(this.id, this.limit);
    this.draw();
    this.row(firstNew).handle.focus();
  }

  row(item) {
    if (!this.rows.has(item)) {
      this.rows.set(item, this.buildRow(item));
      if (openPaths.has(this.pathOf(item)) || (isPrinting && item.opensInPrint)) this.showDetail(item, true);
    }
    return this.rows.get(item);
  }

  buildRow(item) {
    const cells = this.columns.map(({ key, style, cell }) => el(`td.${style}`, { "data-column": key }, cell(item)));
    const attributes = { [`data-${this.noun}`]: item.name, "data-path": this.pathOf(item) };
    const main = el(item.isFlagged ? "tr.row.flagged" : "tr.row", attributes, cells);
    const buildDetail = this.detailOf(item, this.pathOf(item));
    if (!buildDetail) {
      main.tabIndex = -1;
      return { main, handle: main };
    }
    const title = main.querySelector(".title");
    const handle = el("button.toggle", { type: "button", "aria-expanded": false });
    title.replaceWith(handle);
    handle.append(title);
    main.classList.add("opens");
    main.addEventListener("click", (event) => {
      // Dragging over a name to copy it ends in a click too. One from the keyboard has no `detail`.
      const isSelecting = event.detail > 0 && !getSelection().isCollapsed && main.contains(getSelection().anchorNode);
      if (isSelecting || event.target.closest("a")) return;
      const isOpen = !main.classList.contains("open");
      this.setOpen(item, isOpen);
      noteToggle(this.pathOf(item), isOpen);
    });
    return { main, handle, buildDetail };
  }

  setOpen(item, isOpen) {
    if (isOpen) openPaths.add(this.pathOf(item));
    else openPaths.delete(this.pathOf(item));
    this.showDetail(item, isOpen);
  }

  showDetail(item, isOpen) {
    const row = this.row(item);
    if (!row.buildDetail) return;
    if (!row.detail) {
      row.detail = row.buildDetail();
      row.under = el("tr.detail", {}, el("td", { colspan: this.columns.length }, row.detail.element));
      row.main.after(row.under);
    }
    row.under.hidden = !isOpen;
    row.main.classList.toggle("open", isOpen);
    row.handle.setAttribute("aria-expanded", isOpen);
  }

  /** Opens the rows along a path. Returns the element to focus, if the path leads anywhere. */
  reveal([first, ...rest]) {
    const item = this.items.find((it) => step(this.noun, it.key) === first);
    if (!item) return null;
    this.setOpen(item, true);
    this.draw();
    const { handle, detail } = this.row(item);
    return rest.length > 0 ? detail?.reveal(rest) : handle;
  }
}

/** Buttons that choose one of several tables, each `{noun, label, build}`, below some lines that hold for them all. */
function switcher(path, views, lines = []) {
  const [tables, panel] = [new Map(), el("div")];
  const show = (view) => {
    if (!tables.has(view)) tables.set(view, view.build());
    fill(panel, tables.get(view).element);
    buttons.forEach((it, index) => it.setAttribute("aria-pressed", views[index] === view));
    if (view === views[0]) delete panel.dataset.chosenView;
    else panel.dataset.chosenView = pathBelow(path, view.noun);
    return tables.get(view);
  };
  const choose = (view) => {
    chosenViews.set(path, view.noun);
    return show(view);
  };
  const viewOf = (noun) => views.find((view) => view.noun === noun);
  const press = (view) => {
    choose(view);
    noteUse(panel);
  };
  const buttons = views.map((view) => button(view.label, { "data-view": view.noun, click: () => press(view) }));
  if (views.length > 0) show(viewOf(chosenViews.get(path)) ?? views[0]);
  const above = el("div.about", {}, lines, views.length > 1 && el("div.actions.views", {}, buttons));
  return {
    element: el("div", {}, above, panel),
    reveal: (steps) => viewOf(nounOf(steps[0])) && choose(viewOf(nounOf(steps[0]))).reveal(steps),
  };
}

// Columns

/** `describe(item)` gives `{tags, subtitle}`. It is only asked of the rows that are shown. */
function nameColumn(label, describe) {
  const cell = (item) => {
    const { tags, subtitle } = describe(item);
    return [
      el("bdi.title", {}, item.label),
      tags,
      subtitle && el("div.subtitle", {}, subtitle),
    ];
  };
  return { key: "name", label, style: "name", value: (item) => item.label, cell };
}

/** `noteOf(item)` may give a second figure, to go under the first. */
function numberColumn(key, label, value, format, noteOf) {
  const cell = (item) => {
    const number = value(item);
    if (number == null) return quiet("-");
    const note = noteOf?.(item);
    return [el(number === 0 ? "span.quiet" : "span", {}, format(number)), note && el("small", {}, note)];
  };
  return { key, label, style: "number", value, cell };
}

/** A column that no row can fill leaves its room to the names. */
const ifFilled = (items, column) => items.some((item) => column.value(item) != null) && column;

function sizeColumns(items, total) {
  return [
    barColumn(items),
    numberColumn("calls", "Calls", (item) => item.calls, count),
    numberColumn("share", "Share", (item) => (item.isLeftOut ? null : ratio(item.calls, total)), percent),
  ];
}

function outcomeColumns(items) {
  return Object.entries({ failed: "Failed", throttled: "Throttled" }).map(([key, label]) => {
    const share = (item) => (item.hasErrors ? ratio(item[key], item.calls) : null);
    const column = numberColumn(key, label, share, percent, (item) => item[key] > 0 && count(item[key]));
    // By share, one failure in one call would rank above thousands of failures.
    const calls = (item) => (item.hasErrors ? item[key] : null);
    return ifFilled(items, { ...column, value: calls });
  });
}

function barColumn(items) {
  const most = items.reduce((most, item) => Math.max(most, item.calls), 0);
  const width = (part, whole) => ({ style: `width:${(100 * ratio(part, whole)).toFixed(2)}%` });
  const isCulprits = (row) => isBlamed(row) && row.entry.finding.operations.includes(row.operation);
  const cell = ({ calls, rows }) => {
    // A retry loop fails every call, and would lose the culprit's colour if it were split by outcome.
    const parts = { culprit: 0, ok: 0, failed: 0, throttled: 0 };
    for (const row of rows) parts[isCulprits(row) ? "culprit" : row.outcome] += row.calls;
    const segments = Object.entries(parts).map(([part, size]) => size > 0 && el(`i.${part}`, width(size, calls)));
    return el("div.bar", { ...width(calls, most), "aria-hidden": true }, segments);
  };
  return { key: "bar", label: "", style: "graphic", cell };
}

/** Bars from zero. A rate of zero keeps a hairline, so that only a gap in the data is blank. */
function sparkline({ trend, peak }) {
  const bars = [...trend].map((digit, index) => {
    const size = Math.max(1, (SPARKLINE_HEIGHT * digit) / TREND_PEAK);
    return digit === " " ? "" : `M${index} ${SPARKLINE_HEIGHT}v-${size}h0.8v${size}z`;
  });
  const svg = (name) => document.createElementNS("http://www.w3.org/2000/svg", name);
  const [chart, path] = [svg("svg"), svg("path")];
  path.setAttribute("d", bars.join(""));
  chart.setAttribute("class", "sparkline");
  chart.setAttribute("viewBox", `0 0 ${trend.length} ${SPARKLINE_HEIGHT}`);
  chart.setAttribute("preserveAspectRatio", "none");
  chart.append(path);
  const label = `Peak ${about(peak)} an hour${trend.includes(" ") ? ", with gaps in the data" : ""}`;
  return el("div", { role: "img", title: label, "aria-label": label }, chart);
}
