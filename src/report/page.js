"use strict";
const report = JSON.parse(document.getElementById("data").textContent);
const PAGE_ROWS = 100; // Only these are in the document, so 60,000 tensors sort and filter at once.
const LINE_COLOURS = ["#1f77b4", "#e07b00", "#2c9b2c", "#9467bd", "#8c564b", "#d4569f", "#17a2b8", "#7f7f7f"];

function fill(node, parent, attributes, text) {
  for (const [name, content] of Object.entries(attributes)) node.setAttribute(name, content);
  if (text !== undefined) node.textContent = text;
  return parent.appendChild(node);
}
const add = (parent, tag, attributes = {}, text) => fill(document.createElement(tag), parent, attributes, text);
const draw = (parent, tag, attributes = {}, text) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), parent, attributes, text);

function real(x, digits = 5) {
  const size = Math.abs(x);
  return size !== 0 && (size < 1e-4 || size >= 1e6) ? x.toExponential(digits - 1) : String(Number(x.toPrecision(digits)));
}

function cellText(cell, style) {
  if (cell === null) return "-";
  if (typeof cell !== "number") return String(cell);
  if (style === "count") return cell.toLocaleString("en-US");
  if (style === "percent") {
    if (cell > 0 && cell < 0.001) return "<0.1%";
    return cell > 0.999 && cell < 1 ? ">99.9%" : (100 * cell).toFixed(1) + "%";
  }
  if (style !== "bytes") return style === "real" ? real(cell) : String(cell);
  const unit = Math.min(5, Math.floor(Math.log10(Math.max(cell, 1)) / 3));
  return real(cell / 1000 ** unit, 3) + " " + ["B", "kB", "MB", "GB", "TB", "PB"][unit];
}

function addCell(row, cell, style) {
  const node = add(row, "td", { class: style });
  if (style === "histogram" && cell) {
    const outline = cell.map((height, i) => `V${20 - (20 * height) / 100}H${4 * (i + 1)}`).join("");
    draw(draw(node, "svg", { width: 4 * cell.length, height: 20 }), "path", { d: `M0 20${outline}V20Z`, fill: LINE_COLOURS[0] });
  } else if (style === "link" && cell) {
    add(node, "a", { href: "./" + cell.split("/").map(encodeURIComponent).join("/") }, cell);
  } else {
    node.textContent = cellText(cell, style);
    if (["bad", "error", "failed", "missing"].includes(cell)) node.classList.add("bad");
  }
}

function addTable({ title, caption, columns, rows }) {
  const section = add(document.body, "section");
  add(section, "h2", {}, title);
  if (caption) add(section, "p", {}, caption);
  const filter = add(section, "input", { type: "search", placeholder: "Filter", "aria-label": "Filter " + title });
  filter.hidden = rows.length < 8;
  const table = add(add(section, "div", { class: "scroll" }), "table");
  const headings = add(add(table, "thead"), "tr");
  const body = add(table, "tbody");
  const more = add(section, "button");
  const byName = new Intl.Collator("en", { numeric: true }).compare;
  let limit = PAGE_ROWS;

  function render() {
    const wanted = filter.value.toLowerCase();
    const found = rows.filter((row) => !wanted || row.some((x) => typeof x === "string" && x.toLowerCase().includes(wanted)));
    body.replaceChildren();
    for (const cells of found.slice(0, limit)) {
      const row = add(body, "tr");
      cells.forEach((cell, i) => addCell(row, cell, columns[i].style));
    }
    more.hidden = found.length <= limit;
    more.textContent = `Show more of ${found.length.toLocaleString("en-US")} rows`;
  }

  columns.forEach(({ heading, style }, i) => {
    const node = add(headings, "th", { class: style, tabindex: 0 }, heading);
    node.onkeydown = (event) => event.key === "Enter" && node.click();
    node.onclick = () => {
      const previous = node.getAttribute("aria-sort");
      const ascending = previous ? previous === "descending" : style === "text";
      for (const other of headings.children) other.removeAttribute("aria-sort");
      node.setAttribute("aria-sort", ascending ? "ascending" : "descending");
      const order = (a, b) => (typeof a === "number" ? a - b : byName(a, b)) * (ascending ? 1 : -1);
      rows.sort((a, b) => (a[i] === null) - (b[i] === null) || (a[i] === null ? 0 : order(a[i], b[i])));
      render();
    };
  });
  filter.oninput = () => { limit = PAGE_ROWS; render(); };
  more.onclick = () => { limit += 5 * PAGE_ROWS; render(); };
  render();
}

// A place from 0 to 1 on a logarithmic scale. One exploded tensor must not wash out the rest, so the scale ends at 10.
function logScale(values) {
  const positive = values.flat().filter((x) => x > 0);
  const high = positive.length ? Math.min(10, positive.reduce((a, b) => Math.max(a, b))) : 1;
  const low = Math.min(high / 2, positive.reduce((a, b) => Math.min(a, b), high));
  const place = (x) => Math.min(1, Math.log(x / low) / Math.log(high / low));
  return { low, high, middle: Math.sqrt(low * high), shows: (x) => x > 0, place };
}

function linearScale(values) {
  const known = values.flat().filter((x) => x !== null);
  const low = known.reduce((a, b) => Math.min(a, b), known[0] ?? 0), top = known.reduce((a, b) => Math.max(a, b), low);
  const high = top > low ? top : low + 1;
  return { low, high, middle: (low + high) / 2, shows: (x) => x !== null, place: (x) => (x - low) / (high - low) };
}

const shortened = (text) => (text.length > 34 ? "…" + text.slice(-33) : text);
const widthOf = (labels) => 12 + 7 * labels.reduce((most, label) => Math.max(most, shortened(label).length), 4);

// Upright, so that each stays under its own column. Where not all fit, the start of each marked stretch comes first.
function labelColumns(svg, { columns, marked }, x, step, y) {
  const isMarked = new Set(marked), apart = Math.ceil(13 / step), shown = [];
  for (const i of [...marked.filter((c) => !isMarked.has(c - 1)), ...columns.keys()]) {
    if (shown.some((other) => Math.abs(other - i) < apart)) continue;
    shown.push(i);
    const transform = `translate(${x + (i + 0.5) * step},${y}) rotate(90)`;
    draw(svg, "text", { transform, "dominant-baseline": "central", class: isMarked.has(i) ? "bad" : "" }, shortened(columns[i]));
  }
}

function addMap(section, chart) {
  const { low, high, place } = logScale(chart.values);
  const left = widthOf(chart.rows), below = widthOf(chart.columns) + 10;
  const step = Math.max(2, Math.min(34, 700 / chart.columns.length)), line = chart.rows.length > 12 ? 16 : 30;
  const svg = draw(section, "svg", { width: left + step * chart.columns.length + 10, height: line * chart.rows.length + below, role: "img" });
  chart.rows.forEach((label, r) => {
    draw(svg, "text", { x: left - 8, y: line * (r + 0.5) + 4, "text-anchor": "end" }, shortened(label));
    chart.values[r].forEach((x, c) => {
      if (x === null) return;
      const colour = x > 0 ? `hsl(${55 - 55 * place(x)} 85% ${84 - 46 * place(x)}%)` : "var(--line)";
      const box = { x: left + c * step, y: line * r, width: step > 6 ? step - 1 : step, height: line - 1, fill: colour };
      draw(draw(svg, "rect", box), "title", {}, `${label}, ${chart.columns[c]}: ${real(x)}`);
    });
  });
  labelColumns(svg, chart, left, step, line * chart.rows.length + 4);
  add(section, "p", {}, `Pale ${real(low, 2)} to dark ${real(high, 2)}, logarithmic; grey is unchanged.`);
}

function addCurves(section, chart) {
  const { low, middle, high, shows, place } = (chart.kind === "curves" ? logScale : linearScale)(chart.values);
  const left = 58, width = 380, height = 150, step = width / chart.columns.length;
  const svg = draw(section, "svg", { width: left + width + widthOf(chart.rows) + 20, height: height + widthOf(chart.columns) + 30, role: "img" });
  const y = (x) => 8 + height * (1 - place(x));
  for (const tick of [low, middle, high]) {
    draw(svg, "path", { d: `M${left} ${y(tick)}h${width}`, stroke: "var(--line)" });
    draw(svg, "text", { x: left - 6, y: y(tick) + 4, "text-anchor": "end" }, real(tick, 3));
  }
  for (const c of chart.marked) draw(svg, "rect", { x: left + c * step, y: 8, width: step, height, fill: "var(--bad)", opacity: 0.15 });
  chart.rows.forEach((label, r) => {
    const colour = LINE_COLOURS[r % LINE_COLOURS.length];
    const points = chart.values[r].flatMap((x, c) => (shows(x) ? [`${left + (c + 0.5) * step},${y(x)}`] : []));
    draw(svg, "polyline", { points: points.join(" "), fill: "none", stroke: colour, "stroke-width": 2 });
    draw(svg, "text", { x: left + width + 12, y: 16 + 17 * r, style: `fill: ${colour}` }, shortened(label));
  });
  labelColumns(svg, chart, left, step, height + 14);
}

const chartArea = add(document.body, "div", { class: "charts" });
for (const chart of report.charts.filter(({ rows }) => rows.length > 0)) {
  const section = add(chartArea, "section", { class: "scroll" });
  add(section, "h2", {}, chart.title);
  (chart.kind === "map" ? addMap : addCurves)(section, chart);
}
report.tables.forEach(addTable);
