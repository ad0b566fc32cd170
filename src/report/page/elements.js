// The parts that the page is built from. Whoever calls the API writes the log text, so it only ever becomes text nodes
// and attribute values. What is folded away is not built until it is opened.

/** Long enough to read a sentence. */
const ANNOUNCEMENT_TIME = 4 * SECOND;
/** In pixels. */
const ROOM_FOR_OUTLINE = 4;

/** While this is set, what is drawn is drawn unfolded. */
let isPrinting = false;
let announcementTimer;

const byId = (id) => document.getElementById(id);

/** `el("p.quiet", {id: "x"}, "text", child)`. Function attributes are listeners; null and false are left out. */
function el(selector, attributes = {}, ...children) {
  const [tagName, ...classes] = selector.split(".");
  const element = document.createElement(tagName);
  if (classes.length > 0) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null) element.setAttribute(name, value);
  }
  return fill(element, children);
}

/** Replaces what is in an element. */
function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child) element.append(typeof child === "string" ? escapeInvisible(child) : child);
  }
  return element;
}

const quiet = (text) => el("span.quiet", {}, text);
const code = (text) => el("code", { dir: "auto" }, text);
const button = (label, attributes) => el("button.button", { type: "button", ...attributes }, label);
const separated = (items, separator) => items.map((item, index) => [index > 0 && separator, item]);

function bullets(lines) {
  const items = lines.map((line) => el("li", {}, line));
  return el("ul", {}, items);
}

/** A <details> that builds its content when it first opens. Its `reveal()` opens it at once. */
function fold(selector, attributes, summary, build) {
  const details = el(selector, attributes, el("summary", {}, summary));
  const buildOnce = () => {
    if (details.children.length === 1) details.append(build());
  };
  // A click comes before the opening and `toggle` after it, so the click spares an empty frame.
  details.firstChild.addEventListener("click", buildOnce);
  details.addEventListener("toggle", buildOnce);
  details.reveal = () => {
    buildOnce();
    details.open = true;
  };
  if (isPrinting) details.reveal();
  return details;
}

/** What stands under a list that was cut. */
function moreButton(left, click) {
  const label = `Show more (${count(left)} left)`;
  return (
    left > 0 && [button(label, { "data-action": "more", click }), el("span.on-paper", {}, `and ${count(left)} more`)]
  );
}

function announce(message) {
  fill(byId("announcement"), message);
  clearTimeout(announcementTimer);
  announcementTimer = setTimeout(() => fill(byId("announcement")), ANNOUNCEMENT_TIME);
}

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

/** Where the screen is free of the toolbar, and of the headings that stick above an element's rows. */
function firstUncoveredLine(element) {
  let headings = 0;
  for (let body = element.closest("tbody"); body; body = body.parentElement.closest("tbody")) {
    headings = Math.max(headings, body.parentElement.tHead.offsetHeight);
  }
  return byId("toolbar").offsetHeight + headings;
}

/** A browser takes what is behind a sticky bar to be in view, and so does not scroll to it. */
function uncover(element) {
  const covered = firstUncoveredLine(element) - element.getBoundingClientRect().top;
  if (covered >= 1) scrollBy(0, -covered - ROOM_FOR_OUTLINE);
}

/** One step of a path such as `team-NAME/caller-NAME`, which says where in the page a thing is. */
const step = (noun, key) => `${noun}-${encodeURIComponent(key)}`;
const nounOf = (step) => step.split("-")[0];
const addressOf = (fragment) => location.href.split("#")[0] + (fragment && `#${fragment}`);
const link = (selector, path, label, attributes) => el(selector, { href: `#${path}`, ...attributes }, label);
