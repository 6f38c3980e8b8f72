// The ops of a few steps, on a lane for each thread and GPU stream.

function timelineCard() {
  const { texts, lanes } = run.timeline;
  const events = run.timeline.events.map(([start, length, lane, depth, name, detail, ink]) => ({ start, length, lane, depth, name, detail, ink }));
  if (!events.length) return null;
  events.sort((a, b) => a.start - b.start || b.length - a.length);
  const inks = [...PHASES, "idle", "bad"], left = 86, rowHeight = 20, readout = newReadout();
  const depths = lanes.map(() => 1);
  for (const event of events) depths[event.lane] = Math.max(depths[event.lane], event.depth + 1);
  let height = 24;
  const tops = depths.map((depth) => (height += depth * rowHeight + 8) - depth * rowHeight - 8);
  const total = events.reduce((most, event) => Math.max(most, event.start + event.length), 1);
  const topOf = (event) => tops[event.lane] + event.depth * rowHeight;
  let from = 0, span = total, chosen = null;

  const canvas = drawing(height, "Timeline. Plus and minus zoom, left and right pan, up and down pick an op.", (pen, width) => {
    const scale = (width - left) / span, fills = inks.map(colour), drawnTo = new Map();
    for (const tick of ticks(from, from + span, width / 130)) {
      const x = left + (tick - from) * scale;
      pen.fillStyle = colour("line");
      pen.fillRect(Math.round(x), 16, 1, height - 16);
      write(pen, `${Number((tick / 1e6).toPrecision(8))} ms`, Math.min(x, width - 26), 7, "center");
    }
    lanes.forEach((name, lane) => write(pen, fitted(pen, name, left - 6), 0, tops[lane] + rowHeight / 2));
    for (const event of events) {
      const x = Math.max(left, left + (event.start - from) * scale), y = topOf(event);
      const end = Math.min(width, left + (event.start + event.length - from) * scale);
      if (end < left || x > width || (end < drawnTo.get(y) && inks[event.ink] !== "bad")) continue;
      drawnTo.set(y, Math.max(end, x + 1));
      pen.fillStyle = fills[event.ink];
      pen.fillRect(x, y, Math.max(end - x - (end - x > 3), 1), rowHeight - 2);
      if (end - x > 34) write(pen, fitted(pen, texts[event.name], end - x - 8).replace(/^….{0,4}$/, ""), x + 4, y + rowHeight / 2 - 1, "left", inks[event.ink] === "idle" ? "text" : "card");
    }
    pen.strokeStyle = colour("text");
    pen.lineWidth = 2;
    if (chosen && chosen.start + chosen.length >= from) {
      const x = Math.max(left, left + (chosen.start - from) * scale);
      pen.strokeRect(x, topOf(chosen), Math.max(left + (chosen.start + chosen.length - from) * scale - x, 2), rowHeight - 2);
    }
  });

  const show = (start, length) => {
    span = Math.max(Math.min(length, total), Math.min(1000, total));
    from = Math.max(0, Math.min(total - span, start));
    canvas.dataset.window = `${Math.round(from)} ${Math.round(span)}`;
  };
  const zoom = (factor, part = 0.5) => show(from + span * part * (1 - factor), span * factor);
  const choose = (event) => {
    chosen = event;
    readout.textContent = event ? visible(`${texts[event.name]}, ${duration(event.length)}${texts[event.detail] && ": "}${texts[event.detail]}`) : "";
  };
  const moveChoice = (direction) => () => {
    const index = chosen ? events.indexOf(chosen) + direction : events.findIndex((event) => event.start >= from);
    choose(events[Math.max(0, Math.min(events.length - 1, index))]);
    if (chosen.start < from || chosen.start > from + span) show(chosen.start - span / 2, span);
  };
  const actions = { "+": () => zoom(0.5), "=": () => zoom(0.5), "-": () => zoom(2), 0: () => show(0, total),
    ArrowLeft: () => show(from - span / 5, span), ArrowRight: () => show(from + span / 5, span),
    ArrowDown: moveChoice(1), ArrowUp: moveChoice(-1) };
  takeKeys(canvas, actions);
  const partAt = (event) => (event.offsetX - left) / (canvas.clientWidth - left);
  canvas.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && document.activeElement !== canvas) return;
    event.preventDefault();
    zoom(event.deltaY > 0 ? 1.25 : 0.8, partAt(event));
    canvas.redraw();
  }, { passive: false });
  canvas.addEventListener("pointermove", (event) => {
    const time = from + partAt(event) * span, pixel = span / (canvas.clientWidth - left);
    if (event.buttons) show(from - event.movementX * pixel, span);
    else choose(events.findLast((each) => each.start - pixel <= time && time <= each.start + each.length + pixel
      && event.offsetY >= topOf(each) && event.offsetY < topOf(each) + rowHeight));
    canvas.redraw();
  });
  const button = (label, key) => {
    const element = make("button", { type: "button" }, label);
    element.addEventListener("click", () => { actions[key](); canvas.redraw(); });
    return element;
  };
  // Saving a finding pauses the program, and that gap would fill the view.
  const firstBad = events.find((event) => inks[event.ink] === "bad");
  show(0, run.report.findings.length && firstBad ? 1.15 * (firstBad.start + firstBad.length) : total);
  return make("div.card",
    make("div.toolbar", make("p.soft.small", "Click, then scroll or use + and − to zoom; drag or use ← → to pan; ↑ ↓ pick an op."),
      button("Zoom in", "+"), button("Zoom out", "-"), button("All", 0)),
    canvas,
    make("div.legend", PHASES.map((phase) => swatch(phase, phase)), swatch("idle", "step or scope"), run.finding_count > 0 && swatch("bad", "made NaN or Inf")),
    readout);
}
