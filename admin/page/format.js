// Helpers that turn values into text and elements. The scripts in this folder are joined into one module.

const significant = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const exact = new Intl.NumberFormat("en");

const formatCount = (n) => (n < 1e5 ? exact : compact).format(n);
const formatRate = (n) => compact.format(n < 100 ? n.toPrecision(2) : n);
const formatClock = (millis) => new Date(millis).toLocaleTimeString();
const plural = (n, noun) => `${exact.format(n)} ${noun}${n === 1 ? "" : "s"}`;

function formatDuration(nanos) {
  if (nanos === 0) return "0";
  const units = [[3600e9, "h"], [60e9, "min"], [1e9, "s"], [1e6, "ms"]];
  const [size, unit] = units.find(([size]) => nanos >= size * 0.9995) ?? [1e3, "µs"];
  return `${significant.format(nanos / size)} ${unit}`;
}

const orDash = (format, value) => (Number.isFinite(value) ? format(value) : "–");

// setText leaves the same text alone, which keeps a selection and spares a screen reader.
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function setBadge(node, text, tone) {
  setText(node, text);
  for (const name of ["good", "warn", "bad"]) node.classList.toggle(name, name === tone);
}

const byID = (id) => document.getElementById(id);
const fromTemplate = (name) => document.importNode(byID(`${name}-template`).content.firstElementChild, true);
const append = (parent, tag, properties) => parent.appendChild(Object.assign(document.createElement(tag), properties));
