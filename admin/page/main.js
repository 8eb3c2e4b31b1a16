// Polling, and the list of pools.

const POLL_MILLIS = 1000;
const TIMEOUT_MILLIS = 5000;
const OPEN_UP_TO = 2; // with so few pools, they start open
const API = `${location.origin}${location.pathname.replace(/\/?$/, "/")}api/pools`;

const views = new Map(); // by id
const viewOf = new WeakMap(); // by element
const byName = new Intl.Collator(undefined, { numeric: true });
let paused = false;
let lastAnswer; // when the server last answered
let outage = ""; // why it does not now

const watcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    viewOf.get(target).onScreen = isIntersecting;
    viewOf.get(target).draw();
  }
}, { rootMargin: "300px" });

// request returns the API's answer, or throws an error with the status and the key at fault, if any.
async function request(query, init) {
  const response = await fetch(API + query, { ...init, signal: AbortSignal.timeout(TIMEOUT_MILLIS) }).catch(() => {
    throw new Error("the server does not answer");
  });
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  const message = body?.error ?? `api/pools answered ${response.status}${response.ok ? ", but not with JSON" : ""}`;
  throw Object.assign(new Error(message), { status: response.status, key: body?.key });
}

function record(listing, askedAt) {
  const ids = new Set(listing.pools.map(({ id }) => id));
  for (const [id, view] of views) {
    if (ids.has(id)) continue;
    watcher.unobserve(view.element);
    view.element.remove();
    views.delete(id);
  }
  for (const report of listing.pools) {
    if (!views.has(report.id)) views.set(report.id, new PoolView(report.name));
    views.get(report.id).record(report, listing, askedAt);
  }
}

// placeNewViews never moves a row that is already there, which would take the focus from it.
function placeNewViews() {
  let next = null;
  for (const view of [...views.values()].sort((a, b) => byName.compare(a.name, b.name)).reverse()) {
    if (!view.element.isConnected) {
      view.element.open = views.size <= OPEN_UP_TO;
      byID("pools").insertBefore(view.element, next);
      viewOf.set(view.element, view);
      watcher.observe(view.element);
    }
    next = view.element;
  }
}

function showPools() {
  if (!lastAnswer) return;
  for (const view of views.values()) view.show(byID("span").value * 60e3);
  placeNewViews();
  const troubled = [...views.values()].filter((view) => view.troubled).length;
  setText(byID("overview"), plural(views.size, "pool") + (troubled ? `, ${troubled} need${troubled === 1 ? "s" : ""} attention` : ""));
  document.title = `${troubled ? `(${troubled}) ` : ""}Pools · ${location.host}`;
  filterPools(true);
}

// filterPools can spare the open rows, so that one does not vanish under an operator who has just cured it.
function filterPools(spareOpen) {
  const wanted = byID("filter").value.trim().toLowerCase();
  for (const { element, name, troubled } of views.values()) {
    const spared = spareOpen && !element.hidden && (element.open || element.contains(document.activeElement));
    element.hidden = !name.toLowerCase().includes(wanted) || (byID("troubled").checked && !troubled && !spared);
  }
  byID("empty").hidden = [...views.values()].some(({ element }) => !element.hidden);
  setText(byID("empty"), views.size ? "No pool matches." : "The application has no pools at the moment.");
}

function showConnection() {
  if (outage) setBadge(byID("connection"), "Disconnected", "bad");
  else setBadge(byID("connection"), paused ? "Paused" : "Live", paused ? "warn" : "good");
  const age = lastAnswer ? ` Nothing has been read since ${formatClock(lastAnswer)}.` : "";
  setText(byID("outage"), outage && `No connection: ${outage}.${age} Trying again.`);
  byID("outage").hidden = !outage;
  document.body.classList.toggle("stale", Boolean(outage));
  if (outage) document.title = `Disconnected · ${location.host}`;
}

// poll goes on recording during a pause, so that the charts have no hole afterwards.
async function poll() {
  const askedAt = performance.now();
  try {
    record(await request(""), askedAt);
    lastAnswer = Date.now();
    outage = "";
    if (!paused) showPools();
  } catch (error) {
    outage = error.message;
    for (const view of views.values()) view.history.interrupt();
  }
  showConnection();
  setTimeout(poll, Math.max(POLL_MILLIS / 2, askedAt + POLL_MILLIS - performance.now()));
}

for (const { label } of TILES) append(byID("columns"), "span", { textContent: label });
byID("filter").addEventListener("input", () => filterPools(false));
byID("troubled").addEventListener("input", () => filterPools(false));
byID("span").addEventListener("input", showPools);
byID("pause").addEventListener("click", ({ target }) => {
  paused = !paused;
  setText(target, paused ? "Resume" : "Pause");
  showPools();
  showConnection();
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input:not([type=checkbox]), select")) return;
  event.preventDefault();
  byID("filter").focus();
});
poll();
