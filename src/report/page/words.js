// Numbers and times, spelled as src/words.rs spells them. This file comes first in the page's one script.
"use strict";

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;

// A fixed locale, so that a forwarded report reads the same to everyone.
const wholeNumbers = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

const count = (number) => wholeNumbers.format(number);
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const ratio = (part, whole) => (whole > 0 ? part / whole : 0);
const joined = (parts) => parts.filter(Boolean).join(" · ");
const time = (stamp) => `${stamp.slice(0, 10)} ${stamp.slice(11, 16)}Z`;
const period = ({ start, end }) => `${time(start)} to ${time(end)}`;

/** Rust rounds an exact tie to the even digit, where `toFixed` rounds it up. */
function fixed(value, decimals) {
  const isTie = (value * 2 ** (decimals + 1)) % 2 === 1;
  const below = Math.floor(value * 10 ** decimals);
  return (isTie && below % 2 === 0 ? below / 10 ** decimals : value).toFixed(decimals);
}

/** An estimate, to three figures at most. */
function about(value) {
  if (value > 0 && value < 0.05) return "<0.1";
  if (value < 9.95) return fixed(Math.max(value, 0), 1).replace(/\.0$/, "");
  const unit = 10 ** Math.max(Math.floor(Math.log10(value)) - 2, 0);
  return count(Math.round(value / unit) * unit);
}

/** Never rounds some to none, or most to all. */
function percent(share) {
  const value = share * 100;
  if (value <= 0) return "0%";
  if (value < 0.01) return "<0.01%";
  if (value < 0.095) return `${fixed(value, 2)}%`;
  if (value < 0.95) return `${fixed(value, 1)}%`;
  if (value < 99.5) return `${fixed(value, 0)}%`;
  return value < 100 ? `${fixed(Math.min(value, 99.9), 1)}%` : "100%";
}

function dollars(usd) {
  const halfACent = 0.005;
  if (usd >= 100 - halfACent) return `$${count(Math.round(usd))}`;
  if (usd > 0 && usd < halfACent) return "<$0.01";
  return `$${fixed(Math.abs(usd), 2)}`;
}

const timesUsual = (times) => `${times < 9.95 ? fixed(times, 1) : about(times)}x`;

function lengthOfTime(milliseconds) {
  const inUnits = (unit, name) => `${about(milliseconds / unit)} ${name}`;
  if (milliseconds < MINUTE) return inUnits(SECOND, "s");
  if (milliseconds < 2 * HOUR && milliseconds !== HOUR) return inUnits(MINUTE, "min");
  return milliseconds <= 4 * DAY ? inUnits(HOUR, "h") : inUnits(DAY, "days");
}

/** The first few, and how many more there are. */
function someOf(items, shown) {
  const rest = items.length > shown ? ` and ${count(items.length - shown)} more` : "";
  return items.slice(0, shown).join(", ") + rest;
}

/** Spells out control characters and direction overrides, with which one name could pose as another. */
function escapeInvisible(text) {
  const unseen = /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff]/g;
  return text.replace(unseen, (character) => `\\u{${character.charCodeAt(0).toString(16)}}`);
}
