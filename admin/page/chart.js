// Charts are SVG paths in a box of 1000 by 100, which the style stretches to fit.
//
// A series is a sample's key, a label and a style. A frame is the samples to draw, with the times of the
// left and right edges.

function addPath(svg, style) {
  const path = document.createElementNS(svg.namespaceURI, "path");
  path.setAttribute("class", style);
  return svg.appendChild(path);
}

// roundUp returns a round number of at least n, whose half is round too.
function roundUp(n) {
  const unit = 10 ** Math.floor(Math.log10(n));
  return unit * [1, 2, 4, 6, 8, 10].find((step) => step * unit >= n);
}

const xOf = (time, { start, end }) => (((time - start) / (end - start)) * 1000).toFixed(1);

class Plot {
  #lines;
  #leastTop;

  constructor(svg, series, format) {
    this.#leastTop = format === formatDuration ? 2000 : 2; // so that the middle of the scale is one unit
    // The first series is filled, and drawn over the others.
    const area = addPath(svg, `area ${series[0].style}`);
    this.#lines = series.toReversed().map((one) => ({ ...one, line: addPath(svg, `line ${one.style}`) }));
    this.#lines.at(-1).area = area;
  }

  // draw returns the value at the top edge.
  draw(frame) {
    const peak = ({ key }) => frame.samples.reduce((most, sample) => (sample[key] > most ? sample[key] : most), 0);
    const data = Math.max(this.#leastTop, ...this.#lines.filter(({ style }) => style !== "limit").map(peak));
    // A limit that is far off would flatten the rest, and is left to the legend.
    const top = roundUp(Math.max(...this.#lines.map(peak).filter((value) => value <= 8 * data), data));

    for (const { key, line, area } of this.#lines) {
      const runs = [];
      let drawing = false;
      for (const sample of frame.samples) {
        const visible = sample[key] <= top; // false for NaN
        if (visible && !(drawing && sample.joined)) runs.push([]);
        if (visible) runs.at(-1).push([xOf(sample.time, frame), (100 - (sample[key] / top) * 100).toFixed(1)]);
        drawing = visible;
      }
      line.classList.toggle("flat", peak({ key }) === 0);
      line.setAttribute("d", runs.map((run) => `M${run.join("L")}h0`).join("")); // h0 makes a lone point a dot
      area?.setAttribute("d", runs.map((run) => `M${run[0][0]},100L${run.join("L")}V100Z`).join(""));
    }
    return top;
  }
}

// A Tile is one figure in a pool's summary, over a small plot.
class Tile {
  element = fromTemplate("tile");
  #spec;
  #plot;

  constructor(spec) {
    this.#spec = spec;
    this.#plot = new Plot(this.element.querySelector("svg"), [spec], spec.format);
    setText(this.element.querySelector(".label"), spec.label);
  }

  write(sample) {
    const { key, format, suffix } = this.#spec;
    setText(this.element.querySelector("b"), orDash(format, sample[key]));
    setText(this.element.querySelector("small"), suffix?.(sample) ?? "");
    this.element.classList.toggle("nothing", !sample[key]);
  }

  draw(frame) {
    this.#plot.draw(frame);
  }
}

class Chart {
  element = fromTemplate("chart");
  #format;
  #plot;
  #cursor;
  #legend;

  constructor({ title, unit, format, series }) {
    const svg = this.element.querySelector("svg");
    addPath(svg, "grid").setAttribute("d", "M0,0H1000M0,50H1000M0,100H1000");
    this.#format = format;
    this.#plot = new Plot(svg, series, format);
    this.#cursor = addPath(svg, "cursor");
    setText(this.element.querySelector("h3"), title);
    setText(this.element.querySelector("small"), unit);
    this.#legend = series.map(({ key, label, style }) => {
      const item = append(this.element.querySelector(".legend"), "li", { className: style, textContent: `${label} ` });
      return { key, value: append(item, "b") };
    });
  }

  // draw gives the legend the values of the picked sample, or else of the latest.
  draw(frame, picked) {
    const top = this.#plot.draw(frame);
    const [high, middle] = this.element.querySelector(".y-axis").children;
    const [left, right] = this.element.querySelector(".x-axis").children;
    setText(high, this.#format(top));
    setText(middle, this.#format(top / 2));
    setText(left, `−${(frame.end - frame.start) / 60e3} min`);
    setText(right, picked ? `at ${formatClock(picked.time)}` : formatClock(frame.end));
    right.classList.toggle("picked", Boolean(picked));
    this.#cursor.setAttribute("d", picked ? `M${xOf(picked.time, frame)},0V100` : "");
    for (const { key, value } of this.#legend) setText(value, orDash(this.#format, (picked ?? frame.samples.at(-1))[key]));
  }
}
