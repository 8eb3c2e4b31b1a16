// One pool: a row of figures, which opens to its charts and settings.

const series = (key, label, style) => ({ key, label, style });
const percentiles = (key) => [series(`${key}50`, "p50", "blue"), series(`${key}90`, "p90", "teal"), series(`${key}99`, "p99", "violet")];
const outOf = (limit) => (Number.isFinite(limit) ? `of ${formatCount(limit)}` : "no limit");

const TILES = [
  { ...series("active", "Active workers", "blue"), format: formatCount, suffix: (sample) => outOf(sample.max) },
  { ...series("queued", "Queued", "amber"), format: formatCount, suffix: (sample) => outOf(sample.capacity) },
  { ...series("completed", "Completed", "teal"), format: formatRate, suffix: () => "/s" },
  { ...series("shed", "Rejections", "red"), format: formatRate, suffix: () => "/s" },
  { ...series("queueWait99", "Queue wait p99", "violet"), format: formatDuration },
  { ...series("runTime99", "Run time p99", "violet"), format: formatDuration },
];

const chartsFor = (kind) => [
  {
    title: "Workers", unit: "", format: formatCount,
    series: [series("active", "active", "blue"), series("workers", "started", "teal"), series("max", "max", "limit")],
  },
  {
    title: "Queue depth", unit: "tasks", format: formatCount,
    series: [
      series("queued", "queued", "amber"), series("blocked", "blocked", "red"),
      ...(kind === "work-stealing" ? [series("forked", "forked", "violet")] : []), series("capacity", "capacity", "limit"),
    ],
  },
  {
    title: "Throughput", unit: "tasks a second", format: formatRate,
    series: [series("completed", "completed", "teal"), series("submitted", "submitted", "blue"), series("failed", "failed", "red")],
  },
  {
    title: "Rejections", unit: "tasks a second", format: formatRate,
    series: [series("rejected", "rejected", "red"), series("discarded", "discarded", "amber"), series("callerRan", "caller ran", "violet")],
  },
  { title: "Queue wait", unit: "over 10 s", format: formatDuration, series: percentiles("queueWait") },
  { title: "Run time", unit: "over 10 s", format: formatDuration, series: percentiles("runTime") },
];

const totalsFor = (kind) => [
  ["submitted", "Submitted"], ["completed", "Completed"], ["failed", "Failed"], ["rejected", "Rejected"],
  ["discarded", "Discarded"], ["callerRan", "Caller ran"], ...(kind === "scheduled" ? [["missedTicks", "Missed ticks"]] : []),
  ["largestWorkers", "Most workers"], ["longestRunningNanos", "Oldest running task", formatDuration],
];

class PoolView {
  element = fromTemplate("pool");
  history = new PoolHistory();
  onScreen = false;
  #tiles = TILES.map((spec) => new Tile(spec));
  #latest;
  #frame;
  #detail; // made when first opened
  #pickedTime; // where the pointer or the arrow keys are in the charts

  constructor(name) {
    this.name = name;
    setText(this.element.querySelector(".name"), name);
    this.element.querySelector("summary").append(...this.#tiles.map((tile) => tile.element));
    this.element.addEventListener("toggle", () => this.draw());
  }

  get troubled() {
    return this.health.tone === "warn" || this.health.tone === "bad";
  }

  record(report, { time, writable, histogramBoundsNanos }, askedAt) {
    this.history.add(Date.parse(time), report, histogramBoundsNanos);
    this.health = this.history.health();
    this.#latest = { report, writable, askedAt };
  }

  // show moves the view up to the latest reading. Until the next call, what is drawn stands still.
  show(span) {
    const { stats, duplicate } = this.#latest.report;
    const end = this.history.samples.at(-1).time;
    this.#frame = { start: end - span, end, stats, samples: this.history.samples.filter(({ time }) => time >= end - span) };
    setBadge(this.element.querySelector(".health"), this.health.text, this.health.tone);
    setText(this.element.querySelector(".kind"), stats.kind === "pool" ? "" : stats.kind);
    this.element.querySelector(".duplicate").hidden = !duplicate;
    for (const tile of this.#tiles) tile.write(this.#frame.samples.at(-1));
    this.draw();
  }

  draw() {
    if (this.onScreen) for (const tile of this.#tiles) tile.draw(this.#frame);
    if (!this.element.open) return;
    this.#detail ??= this.#makeDetail();
    const { charts, totals, form } = this.#detail;
    for (const chart of charts) chart.draw(this.#frame, this.#frame.samples[this.#pickedIndex()]);
    for (const { key, format, value } of totals) setText(value, format(this.#frame.stats[key]));
    form.follow(this.#latest.report, this.#latest.writable, this.#latest.askedAt);
  }

  #makeDetail() {
    const { kind } = this.#frame.stats;
    const detail = this.element.appendChild(fromTemplate("detail"));
    const charts = chartsFor(kind).map((spec) => new Chart(spec));
    detail.querySelector(".charts").append(...charts.map((chart) => chart.element));
    this.#listenForPicks(detail.querySelector(".charts"));
    const totals = totalsFor(kind).map(([key, label, format = exact.format]) => {
      const pair = append(detail.querySelector(".totals"), "div");
      append(pair, "dt", { textContent: label });
      return { key, format, value: append(pair, "dd") };
    });
    detail.querySelector("form").setAttribute("aria-label", `Settings of ${this.name}`);
    return { charts, totals, form: new SettingsForm(detail.querySelector("form")) };
  }

  // pickedIndex is -1 when no time is picked.
  #pickedIndex() {
    return this.#frame.samples.findIndex(({ time }) => time >= this.#pickedTime);
  }

  #listenForPicks(charts) {
    const pick = (time) => {
      this.#pickedTime = time;
      this.draw();
    };
    charts.addEventListener("pointermove", ({ target, clientX }) => {
      const box = target.closest("svg")?.getBoundingClientRect();
      const { start, end } = this.#frame;
      pick(box && start + ((clientX - box.left) / box.width) * (end - start));
    });
    charts.addEventListener("pointerleave", () => pick(undefined));
    charts.addEventListener("blur", () => pick(undefined));
    charts.addEventListener("keydown", (event) => {
      const { samples } = this.#frame;
      const at = this.#pickedIndex() < 0 ? samples.length : this.#pickedIndex();
      const to = { ArrowLeft: Math.max(0, at - 1), ArrowRight: at + 1, Home: 0, End: samples.length, Escape: samples.length }[event.key];
      if (to === undefined || event.altKey || event.metaKey) return;
      event.preventDefault();
      pick(samples[to]?.time);
    });
  }
}
