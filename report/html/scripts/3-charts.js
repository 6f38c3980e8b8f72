// Lines over steps or time, and the map of magnitudes.

/** A y that is null is missing, and one that is a string is not finite. */
function lineChart({ label, xs, ys, showX, showY, ink, fromZero, isFilled, wholeX, mark }) {
  const height = 170, left = 58, top = 10, bottom = height - 22, readout = newReadout();
  const finite = ys.filter((y) => typeof y === "number");
  const least = Math.min(...finite), most = Math.max(...finite);
  const isLog = !fromZero && least > 0 && most / least > 300;
  const lift = isLog ? Math.log10 : (y) => y;
  const low = fromZero || !finite.length ? 0 : lift(least), high = most > least || (fromZero && most > 0) ? lift(most) : low + 1;
  const span = xs.at(-1) - xs[0] || 1;
  let chosen = null;
  const yOf = (y) => bottom - ((y - low) / (high - low)) * (bottom - top);
  const canvas = drawing(height, label, (pen, width) => {
    const xOf = (x) => left + ((x - xs[0]) / span) * (width - left - 14);
    for (const tick of ticks(low, high, 4, isLog ? 1 : 0)) {
      pen.fillStyle = colour("line");
      pen.fillRect(left, Math.round(yOf(tick)), width - left, 1);
      write(pen, showY(isLog ? 10 ** tick : tick), left - 8, yOf(tick), "right");
    }
    for (const tick of ticks(xs[0], xs.at(-1), width / 110, wholeX ? 1 : 0)) write(pen, showX(tick), xOf(tick), height - 8, "center");
    pen.fillStyle = colour("bad");
    pen.globalAlpha = 0.14;
    for (let index = 0; index < ys.length; index++) {
      const first = index;
      while (typeof ys[index] === "string") index++;
      if (index > first) pen.fillRect(xOf(xs[first]), top, Math.max(xOf(xs[Math.min(index, xs.length - 1)]) - xOf(xs[first]), 3), bottom - top);
    }
    pen.beginPath();
    ys.forEach((y, index) => typeof y === "number" && pen[typeof ys[index - 1] === "string" ? "moveTo" : "lineTo"](xOf(xs[index]), yOf(lift(y))));
    Object.assign(pen, { globalAlpha: 1, strokeStyle: colour(ink), fillStyle: colour(ink), lineWidth: 1.75, lineJoin: "round" });
    pen.stroke();
    if (isFilled) {
      pen.lineTo(xOf(xs.at(-1)), bottom);
      pen.lineTo(left, bottom);
      pen.globalAlpha = 0.15;
      pen.fill();
      pen.globalAlpha = 1;
    }
    for (const [x, name] of [[mark, "bad"], [xs[chosen], "text"]]) {
      pen.fillStyle = colour(name);
      if (x >= xs[0] && x <= xs.at(-1)) pen.fillRect(Math.round(xOf(x)), top, 1, bottom - top);
    }
  });
  const choose = (index) => {
    chosen = Math.max(0, Math.min(xs.length - 1, index));
    const y = ys[chosen];
    readout.textContent = `${wholeX ? "step " : ""}${showX(xs[chosen])}: ${y === null ? "none" : typeof y === "string" ? number(y) : showY(y)}`;
  };
  canvas.addEventListener("pointermove", (event) => {
    choose(Math.round(((event.offsetX - left) / (canvas.clientWidth - left - 14)) * (xs.length - 1)));
    canvas.redraw();
  });
  takeKeys(canvas, { ArrowRight: () => choose((chosen ?? -1) + 1), ArrowLeft: () => choose((chosen ?? 1) - 1),
    Home: () => choose(0), End: () => choose(Infinity) });
  return [canvas, readout];
}

function stepCharts() {
  const { step, ns, loss } = run.steps, mark = run.report.findings[0]?.step;
  const warmUp = step.filter((each) => each < (run.profile.step_time?.first_step ?? 0)).length;
  const common = { showX: count, wholeX: true, mark };
  return step.length > 1 && make("div.columns",
    loss.some((y) => y !== null) && make("div.card", make("h3", "Loss", loss.some((y) => typeof y === "string") && make("span.soft.small", " shaded where it is NaN or Inf")),
      lineChart({ ...common, label: "Loss by step", xs: step, ys: loss, showY: number, ink: "forward" })),
    make("div.card", make("h3", "Step time", warmUp > 0 && make("span.soft.small", " after warm-up")),
      lineChart({ ...common, label: "Time by step", xs: step.slice(warmUp), ys: ns.slice(warmUp), showY: duration, ink: "optimizer", fromZero: true })));
}

const RAMP = [[38, 52, 110], [44, 110, 160], [58, 165, 150], [150, 205, 110], [250, 230, 110]];

// Each row is coloured against its own median, so many powers of ten to either side.
const DECADES = 2;

function rampColour(part) {
  const position = Math.max(0, Math.min(0.9999, part)) * (RAMP.length - 1), index = Math.floor(position);
  return `rgb(${RAMP[index].map((from, channel) => from + (RAMP[index + 1][channel] - from) * (position - index))})`;
}

function magnitudeCard() {
  const { first_step: firstStep, width: stepsPerCell, rows, left_out: leftOut } = run.magnitudes;
  if (!rows.length) return null;
  const columns = rows[0].cells.length, rowHeight = rows.length > 30 ? 13 : 18, gap = 22, readout = newReadout();
  const usual = rows.map((row) => {
    const sizes = row.cells.filter((cell) => cell > 0).sort((a, b) => a - b);
    return sizes[sizes.length >> 1] ?? 1;
  });
  let height = 0, chosen = null;
  const tops = rows.map((row, index) => (height += (index ? rowHeight : 0) + (row.phase === rows[index - 1]?.phase ? 0 : gap)));
  height += rowHeight + 22;
  const leftOf = (width) => Math.min(220, width / 3);
  const canvas = drawing(height, "Largest magnitude by layer and step. Arrow keys read the cells.", (pen, width) => {
    const left = leftOf(width), cell = (width - left) / columns, xOf = (column) => Math.round(left + column * cell);
    rows.forEach((row, index) => {
      if (row.phase !== rows[index - 1]?.phase) write(pen, { forward: "Activations", backward: "Gradients", optimizer: "Updates", input: "Input" }[row.phase], left, tops[index] - 9, "left", "text");
      write(pen, fitted(pen, row.name, left - 10), left - 8, tops[index] + rowHeight / 2, "right");
      const inks = { bad: colour("bad"), none: colour("sunk") };
      row.cells.forEach((value, column) => {
        pen.fillStyle = value === null ? inks.none : typeof value === "string" ? inks.bad : rampColour(0.5 + Math.log10(value / usual[index]) / (2 * DECADES));
        pen.fillRect(xOf(column), tops[index], xOf(column + 1) - xOf(column), rowHeight - 1);
      });
    });
    for (const tick of ticks(firstStep, firstStep + (columns - 1) * stepsPerCell, width / 130, 1)) {
      write(pen, count(tick), Math.min(left + ((tick - firstStep) / stepsPerCell + 0.5) * cell, width - 16), height - 9, "center");
    }
    pen.strokeStyle = colour("text");
    pen.lineWidth = 2;
    if (chosen) pen.strokeRect(xOf(chosen.column), tops[chosen.row], cell, rowHeight - 1);
  });
  const choose = (row, column) => {
    chosen = { row: Math.max(0, Math.min(rows.length - 1, row)), column: Math.max(0, Math.min(columns - 1, column)) };
    const { name, phase, cells } = rows[chosen.row], value = cells[chosen.column], step = firstStep + chosen.column * stepsPerCell;
    const steps = stepsPerCell > 1 ? `steps ${step} to ${step + stepsPerCell - 1}` : `step ${step}`;
    readout.textContent = visible(`${name}, ${phase}, ${steps}: ${value === null ? "not measured" : number(value)}`);
  };
  const move = (down, right) => () => (chosen ? choose(chosen.row + down, chosen.column + right) : choose(0, 0));
  takeKeys(canvas, { ArrowUp: move(-1, 0), ArrowDown: move(1, 0), ArrowLeft: move(0, -1), ArrowRight: move(0, 1), Home: move(0, -columns), End: move(0, columns) });
  canvas.addEventListener("pointermove", (event) => {
    const left = leftOf(canvas.clientWidth);
    choose(tops.findLastIndex((top) => top <= event.offsetY), Math.floor(((event.offsetX - left) / (canvas.clientWidth - left)) * columns));
    canvas.redraw();
  });
  const wide = run.profile.beyond_float16;
  return make("div.card",
    make("div.legend", make("span.soft", "Largest finite magnitude, against the row's median"),
      make("span", `÷${10 ** DECADES} `, make("i.ramp", { style: `background: linear-gradient(90deg, ${RAMP.map((stop) => `rgb(${stop})`)})` }), `×${10 ** DECADES}`),
      run.finding_count > 0 && swatch("bad", "NaN or Inf, from the finding on"), leftOut > 0 && make("span.soft", `${counted(leftOut, "smaller row")} left out`)),
    canvas, readout,
    wide.length > 0 && make("details", make("summary", `${counted(run.profile.beyond_float16_count, "op")} would not fit float16`),
      table(["Op", "Line", ">Largest"], wide.map((op) => [make("code", op.name), place(op.source), number(op.absmax)]))));
}
