// The server keeps no history. Rates and percentiles are differences between the readings taken here.

const KEPT_MILLIS = 15 * 60e3;
const RECENT_MILLIS = 10e3; // what percentiles and health look back on
const LONG_TASK_NANOS = 60e9;
const COUNTERS = ["submitted", "completed", "failed", "rejected", "discarded", "callerRan"];

// quantile is Histogram.Quantile of what was counted between two readings, or NaN if nothing was.
function quantile(q, later, earlier, bounds) {
  if (later.count === earlier.count) return NaN;
  let rank = q * (later.count - earlier.count);
  let lower = 0;
  for (const [i, upper] of bounds.entries()) {
    const n = later.buckets[i] - earlier.buckets[i];
    if (n > 0 && rank <= n) return lower + ((upper - lower) * rank) / n;
    rank -= n;
    lower = upper;
  }
  return lower;
}

class PoolHistory {
  samples = []; // oldest first
  #recent = []; // whole readings, since the last interruption

  // interrupt breaks the lines, so that no rate is drawn across a time that nobody saw.
  interrupt() {
    this.#recent = [];
  }

  add(time, { stats, config }, bounds) {
    const last = this.#recent.at(-1);
    // Counters fall only when another pool has taken this one's name.
    if (last && (time <= last.time || COUNTERS.some((key) => stats[key] < last.stats[key]))) this.interrupt();
    this.#recent.push({ time, stats });
    while (this.#recent.length > 2 && this.#recent[0].time < time - RECENT_MILLIS) this.#recent.shift();

    const previous = this.#recent.at(-2);
    const first = this.#recent[0].stats;
    const sample = {
      time, joined: Boolean(previous),
      active: stats.activeWorkers, workers: stats.workers, max: stats.maxWorkers,
      queued: stats.queued, blocked: stats.blocked, forked: stats.forked,
      capacity: config["queue-capacity"] === "unbounded" ? NaN : stats.queueCapacity,
    };
    for (const key of COUNTERS) {
      sample[key] = previous ? ((stats[key] - previous.stats[key]) * 1000) / (time - previous.time) : NaN;
    }
    sample.shed = sample.rejected + sample.discarded;
    for (const key of ["queueWait", "runTime"]) {
      for (const percent of [50, 90, 99]) sample[key + percent] = quantile(percent / 100, stats[key], first[key], bounds);
    }
    this.samples = this.samples.filter((old) => old.time >= time - KEPT_MILLIS && old.time < time);
    this.samples.push(sample);
  }

  // health names the most pressing thing about the latest reading.
  health() {
    const { stats } = this.#recent.at(-1);
    const grew = (key) => stats[key] - this.#recent[0].stats[key];
    if (stats.state !== "running") return { text: stats.state[0].toUpperCase() + stats.state.slice(1), tone: "warn" };
    if (grew("rejected")) return { text: "Rejecting", tone: "bad" };
    if (grew("saturated") && grew("discarded")) return { text: "Discarding", tone: "bad" };
    if (grew("failed") > grew("completed") / 2) return { text: "Failing", tone: "bad" };
    if (stats.longestRunningNanos > LONG_TASK_NANOS) return { text: "Long task", tone: "warn" };
    if (grew("saturated") || stats.blocked) return { text: "Saturated", tone: "warn" };
    if (stats.queueUsage >= 0.8) return { text: "Queue filling", tone: "warn" };
    if (grew("completed") || stats.activeWorkers) return { text: "Working", tone: "good" };
    return { text: "Idle" };
  }
}
