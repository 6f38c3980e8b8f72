// The verdict, the time and the memory, and the order of the sections.

function headline() {
  const { report, profile } = run, finding = report.findings[0], warning = report.warnings[0];
  if (finding) return ["bad", counted(run.finding_count, "finding"), finding.headline, [make("b", place(finding.source)), ` · ${finding.explanation}`]];
  if (profile.out_of_memory) return ["bad", "Out of memory", profile.out_of_memory.text, run.verdict];
  if (warning) return ["warn", warning.kind === "growth" ? "Early warning" : "Warning", warning.text, run.verdict];
  if (!run.is_vouched_for) return ["warn", "No finding, with gaps", run.verdict, profile.verdict];
  return ["good", "Healthy", "No NaN or Inf did any harm", profile.verdict];
}

function verdictCard() {
  const [tone, label, title, detail] = headline(), { report, profile } = run;
  const lastLoss = report.processes.find((process) => process.pid === profile.pid)?.last_loss;
  return make(`section.card.verdict.tone-${tone}`,
    make("div.label", label), make("h1", title), make("p", detail),
    make("p.soft.mono", run.command),
    make("dl.figures", pairs((...both) => make("div", both), [
      ["Steps", count(report.steps)], ["Ops checked", count(report.ops_seen)],
      ["Last loss", lastLoss !== undefined && number(lastLoss)],
      ["Step time", profile.step_time && duration(profile.step_time.median_ns)],
      ["Peak memory", profile.memory.length && size(Math.max(...profile.memory.map((device) => device.peak_bytes)))],
      ["Processes", run.process_count > 1 && count(run.process_count)]])));
}

function timeCards() {
  const { profile } = run, steps = profile.step_time?.traced_steps;
  if (!steps) return make("div.card", make("p", profile.verdict), make("p.soft", profile.advice));
  const parts = Object.entries(profile.phases);
  const groups = (title, rows) => make("div.card", make("h3", title),
    table(["", ">Per step", ">Share"], rows.slice(0, 8).map((row) => [
      [make("code", fileName(title === "By line" ? row.name : "") || row.name), make("i.meter", { style: `width: ${100 * row.share}%` })],
      duration(row.self_ns / steps), percent(row.share)])));
  return [
    make("div.card", make("h3", profile.verdict), make("p.soft", profile.advice),
      make("div.split", parts.map(([name, part]) => make("div", { style: `flex: ${part.share * 100}; background: var(--${name})` }))),
      make("div.legend", parts.map(([name, part]) => swatch(name, `${name} ${percent(part.share)}, ${duration(part.ns_per_step)}`)))),
    make("div.columns", groups("Self time by op", profile.ops), groups("By line", profile.lines), groups("By scope", profile.scopes))];
}

function holderTable(holders, total) {
  return holders.length > 0 && table([">Held", ">Share", ">Tensors", "Largest", "Made by", "Line"],
    holders.slice(0, 8).map((holder) => [size(holder.bytes), percent(holder.bytes / total), count(holder.tensors),
      make("code", holder.largest), holder.op ? make("code", holder.name) : "an earlier step", place(holder.source)]));
}

function memoryCards() {
  const { memory, out_of_memory: shortage } = run.profile;
  const cards = memory.map((device) => make("div.card",
    make("h3", `Tensors on ${device.device} peak at ${size(device.peak_bytes)}, in step ${device.step}, at ${place(device.source)}`),
    device.estimated && make("p.soft.small", "An estimate from one step: the host reports no frees, so a tensor counts until its last reader."),
    device.partial && make("p.soft.small", "Memory from before the trace's first op is not counted."),
    lineChart({ label: `Live bytes on ${device.device}`, ys: device.live_bytes, showX: duration, showY: size, ink: "backward", fromZero: true, isFilled: true,
      xs: device.live_bytes.map((_, index, all) => ((device.end_ns - device.start_ns) * index) / all.length) }),
    holderTable(device.holders, device.peak_bytes)));
  return shortage ? [make("div.card", make("h3", shortage.text), sourceLine(shortage.source), holderTable(shortage.holders, shortage.live_bytes)), cards] : cards;
}

function buildPage() {
  const main = document.querySelector("main"), { report } = run;
  main.append(verdictCard());
  const sections = [
    ["Findings", report.findings.map(findingCard)], ["Warnings", report.warnings.map(warningCard)],
    ["Checks", report.failed_checks.map(failedCheckCard)], ["Candidates", report.candidates.map(findingCard)],
    ["Steps", stepCharts()], ["Magnitudes", magnitudeCard()], ["Timeline", timelineCard()],
    ["Time", timeCards()], ["Memory", memoryCards()], ["Harmless", harmlessCard()], ["Processes", processCard()]];
  for (const [title, content] of sections) {
    if (!content || content.length === 0) continue;
    main.append(make("section", { id: title.toLowerCase() }, make("h2", title), content));
    document.querySelector("nav").append(make("a", { href: `#${title.toLowerCase()}` }, title));
  }
}

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  document.getElementById("theme").textContent = isDark ? "Light" : "Dark";
  drawings.forEach((canvas) => canvas.redraw());
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
buildPage();
setTheme(prefersDark.matches);
prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
document.getElementById("theme").addEventListener("click", () => setTheme(document.documentElement.dataset.theme !== "dark"));
addEventListener("resize", () => drawings.forEach((canvas) => canvas.redraw()));
