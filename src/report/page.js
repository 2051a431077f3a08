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

const isNumber = (x) => typeof x === "number"; // A cell may also be null, or "NaN" where its values are not finite.

// A place from 0 to 1 on a logarithmic scale. One exploded or barely moved tensor must not wash out the rest, so the
// scale ends at 10 and spans six powers of ten at most.
function logScale(values) {
  const positive = values.flat().filter((x) => isNumber(x) && x > 0);
  const high = positive.length ? Math.min(10, positive.reduce((a, b) => Math.max(a, b))) : 1;
  const low = Math.max(high / 1e6, Math.min(high / 2, positive.reduce((a, b) => Math.min(a, b), high)));
  const place = (x) => Math.max(0, Math.min(1, Math.log(x / low) / Math.log(high / low)));
  return { low, high, middle: Math.sqrt(low * high), shows: (x) => isNumber(x) && x > 0, place };
}

function linearScale(values) {
  const known = values.flat().filter(isNumber);
  const low = known.reduce((a, b) => Math.min(a, b), known[0] ?? 0), top = known.reduce((a, b) => Math.max(a, b), low);
  const high = top > low ? top : low + 1;
  return { low, high, middle: (low + high) / 2, shows: isNumber, place: (x) => (x - low) / (high - low) };
}

const charts = report.charts.filter(({ rows }) => rows.length > 0);
const maps = charts.filter(({ kind }) => kind === "map" || kind === "strips");
const colourScale = logScale(maps.flatMap(({ values }) => values));
const shade = (place) => `hsl(${55 - 55 * place} 85% ${84 - 46 * place}%)`;
const colourOf = (x) => (x === "NaN" ? "var(--nan)" : x > 0 ? shade(colourScale.place(x)) : "var(--line)");

// Sizes a picture to what was drawn in it, so that no label is cut off.
function addPicture(parent, paint) {
  const svg = draw(parent, "svg", { role: "img" });
  paint(svg);
  const { x, y, width, height } = svg.getBBox(), margin = 4;
  const size = { width: Math.ceil(width) + 2 * margin, height: Math.ceil(height) + 2 * margin };
  fill(svg, parent, { ...size, viewBox: `${x - margin} ${y - margin} ${size.width} ${size.height}` });
}

function addLegend(parent) {
  const legend = add(parent, "p", { class: "legend" }, maps[0].quantity + ", logarithmic:");
  const addKey = (background, text, width) => {
    add(legend, "span", { class: "key", style: `background: ${background}; width: ${width}rem` });
    add(legend, "span", {}, text);
  };
  add(legend, "span", {}, real(colourScale.low, 2));
  addKey(`linear-gradient(to right, ${[0, 0.25, 0.5, 0.75, 1].map(shade).join()})`, real(colourScale.high, 2), 10);
  addKey("var(--line)", "zero", 1);
  addKey("var(--nan)", "NaN or infinity", 1);
}

// Upright, so that each stays under its own column. Where not all fit, the start of each marked stretch comes first.
function labelColumns(svg, { columns, marked }, step, y) {
  const isMarked = new Set(marked), apart = Math.ceil(13 / step), shown = [];
  for (const i of [...marked.filter((c) => !isMarked.has(c - 1)), ...columns.keys()]) {
    if (shown.some((other) => Math.abs(other - i) < apart)) continue;
    shown.push(i);
    const transform = `translate(${(i + 0.5) * step},${y}) rotate(90)`;
    draw(svg, "text", { transform, "dominant-baseline": "central", class: isMarked.has(i) ? "bad" : "" }, columns[i]);
  }
}

function drawMap(svg, chart) {
  const isStrips = chart.kind === "strips", line = isStrips || chart.rows.length > 12 ? 16 : 30;
  const width = isStrips ? 512 : Math.max(2, Math.min(34, 700 / chart.columns.length)) * chart.columns.length;
  chart.rows.forEach((label, r) => {
    const y = line * (r + 0.5) + 4, step = width / chart.values[r].length;
    draw(svg, "text", { x: -8, y, "text-anchor": "end" }, label);
    if (isStrips) draw(svg, "text", { x: width + 8, y }, chart.columns[r]);
    chart.values[r].forEach((x, c) => {
      if (x === null) return;
      const box = { x: c * step, y: line * r, width: step > 6 ? step - 1 : step, height: line - 1, fill: colourOf(x) };
      const where = isStrips ? `stretch ${c + 1} of ${chart.values[r].length}` : chart.columns[c];
      draw(draw(svg, "rect", box), "title", {}, `${label}, ${where}: ${isNumber(x) ? real(x) : x}`);
    });
  });
  if (!isStrips) labelColumns(svg, chart, width / chart.columns.length, line * chart.rows.length + 4);
}

function drawCurves(svg, chart) {
  const { low, middle, high, shows, place } = (chart.kind === "curves" ? logScale : linearScale)(chart.values);
  const width = 380, height = 150, step = width / chart.columns.length;
  const y = (x) => height * (1 - place(x));
  for (const tick of [low, middle, high]) {
    draw(svg, "path", { d: `M0 ${y(tick)}h${width}`, stroke: "var(--line)" });
    draw(svg, "text", { x: -6, y: y(tick) + 4, "text-anchor": "end" }, real(tick, 3));
  }
  for (const c of chart.marked) draw(svg, "rect", { x: c * step, width: step, height, fill: "var(--bad)", opacity: 0.15 });
  chart.rows.forEach((label, r) => {
    const colour = LINE_COLOURS[r % LINE_COLOURS.length];
    const points = chart.values[r].flatMap((x, c) => (shows(x) ? [`${(c + 0.5) * step},${y(x)}`] : []));
    draw(svg, "polyline", { points: points.join(" "), fill: "none", stroke: colour, "stroke-width": 2 });
    draw(svg, "text", { x: width + 12, y: 8 + 17 * r, style: `fill: ${colour}` }, label);
    chart.values[r].forEach((x, c) => x === "NaN" && draw(svg, "circle", { cx: (c + 0.5) * step, r: 4, fill: "var(--nan)" }));
  });
  labelColumns(svg, chart, step, height + 6);
}

function drawTree(svg, { rows, columns, values, marked }) {
  const isDirected = new Set(marked), x = (r) => 22 * Math.min(values[r][0], 24), y = (r) => 22 * r;
  rows.forEach((label, r) => {
    const [, parent, ...others] = values[r], line = { fill: "none", stroke: "var(--faint)" };
    if (parent !== undefined) {
      const dashes = isDirected.has(r) ? "none" : "3 3";
      draw(svg, "path", { ...line, d: `M${x(parent)} ${y(r) - 22}V${y(r)}H${x(r)}`, "stroke-dasharray": dashes });
      draw(svg, "path", { fill: "none", stroke: "var(--line)", d: `M${x(parent)} ${y(parent)}V${y(r) - 22}` });
    }
    for (const other of others) {
      const curve = `M${x(other)} ${y(other)}C-30 ${y(other)} -30 ${y(r)} ${x(r)} ${y(r)}`;
      draw(svg, "path", { ...line, d: curve, stroke: LINE_COLOURS[1] });
    }
  });
  rows.forEach((label, r) => {
    draw(svg, "circle", { cx: x(r), cy: y(r), r: 4, fill: LINE_COLOURS[0] });
    const text = draw(svg, "text", { x: x(r) + 10, y: y(r) + 4 });
    draw(text, "tspan", { style: "fill: var(--ink)" }, label);
    draw(text, "tspan", { dx: 10 }, columns[r]);
  });
}

report.tables.slice(0, report.above_charts).forEach(addTable);
if (maps.length) addLegend(document.body);
const chartArea = add(document.body, "div", { class: "charts" });
for (const chart of charts) {
  const section = add(chartArea, "section", { class: "scroll" });
  add(section, "h2", {}, chart.title);
  addPicture(section, (svg) => (maps.includes(chart) ? drawMap : chart.kind === "tree" ? drawTree : drawCurves)(svg, chart));
}
report.tables.slice(report.above_charts).forEach(addTable);
