// Findings, warnings and harmless births.

function pathDrawing(finding) {
  const node = (kind, name, ...notes) =>
    make("li", make(`div.node${kind}`, make("code", name), notes.map((note) => note && make("span", note))));
  const sinks = { loss: "the loss", state: finding.reached_name || "the model's state", loss_scale: "the loss scale",
    output: "the model's output", error: "an error", stall: "dropped updates" };
  if (!sinks[finding.reached] || finding.origin === "unknown") return null;
  return make("ol.path", { "aria-label": "The path from the origin to the sink" },
    node(".first", finding.op, `${number(finding.kind)} at step ${finding.step}`, place(finding.source)),
    finding.path.map((hop) => [
      hop.omitted_before > 0 && node(".skipped", counted(hop.omitted_before, "op")),
      node("", hop.op, hop.note, hop.source && place(hop.source))]),
    node(".last", sinks[finding.reached], `step ${finding.reached_step}`));
}

function operandRow(operand, role) {
  const counts = operand.counts || {};
  const holds = ["nan", "inf", "-inf"].filter((kind) => counts[kind]).map((kind) => `${count(counts[kind])} × ${number(kind)}`);
  return [
    [role, operand.name && [" ", make("code", operand.name)]],
    make("code", `${operand.dtype}[${operand.shape.join(", ")}]`),
    operand.index ? make("code", `[${operand.index.join(", ")}] = ${number(operand.value)}`) : "",
    holds.length ? make("span.bad", holds.join(", ")) : operand.counts ? "none" : operand.kept,
    operand.counts ? count(counts.zero) : "",
    operand.counts ? number(operand.absmax) : "",
    operand.producer ? `${operand.producer.op} at ${place(operand.producer.source)}` : "",
  ];
}

function stackList(stack) {
  const frames = stack.filter((frame) => frame.role !== "system");
  return frames.length > 1 && make("details", make("summary", `Stack (${frames.length} frames)`),
    make("ul.small", frames.map((frame) => make("li", `${place(frame)} in ${frame.function || "?"} `,
      frame.text && make("code.soft", frame.text.trim())))));
}

function originList(origins) {
  return make("ul", origins.map((origin) => make("li",
    `${origin.headline}, at ${place(origin.source)}`, origin.count > 1 && ` (${counted(origin.count, "time")})`,
    origin.escaped && make("span.bad", " read by the program"), make("div.soft.small", origin.explanation))));
}

function findingCard(finding) {
  const rank = run.report.processes.some((process) => process.rank) ? `Rank ${finding.rank}: ` : "";
  const ranks = finding.ranks.length > 1 ? `, on ${finding.ranks.length} ranks` : "";
  const library = finding.library_source;
  return make("article.card",
    make("h3", rank, finding.headline),
    sourceLine(finding.source, finding.name),
    facts([
      ["Cause", finding.explanation],
      ["Inside", library && `${place(library)}: ${(library.text || library.function || "").trim()}`],
      ["Note", finding.note],
      ["Growth", finding.growth && `It ${finding.growth.onset_text}`],
      ["Path", finding.reached && pathDrawing(finding)],
      ["State", finding.reached && finding.outcome_text],
      ["Spread", finding.received_by.length > 0 && `${counted(finding.received_by.length, "other rank")} received it`],
      ["Hint", finding.hint],
      ["Seen", finding.count > 1 && `${counted(finding.count, "time")}, last at step ${finding.last_step}${ranks}`],
    ]),
    finding.output.dtype !== "other" && table(
      ["Operand", "Type", "First bad element", "NaN and Inf", ">Zeros", ">Largest finite", "From"],
      [...finding.inputs.map((input, index) => operandRow(input, `input ${index}`)), operandRow(finding.output, "output")]),
    stackList(finding.stack),
    finding.related.length > 0 && make("details", make("summary", "Other births that belong to this"), originList(finding.related)));
}

function plainCard(warning) {
  const library = warning.library_source;
  return make("article.card",
    make("h3", warning.text),
    sourceLine(warning.source, warning.name),
    facts([["Cause", warning.explanation], ["Inside", library && place(library)],
      ["Path", warning.kind === "spike" && [warning.op, ...warning.path.map((hop) => hop.op), warning.reached_name].join(" → ")],
      ["Since", warning.note], ["Hint", warning.hint]]));
}

function warningCard(warning) {
  if (warning.kind !== "growth") return plainCard(warning);
  return make("article.card",
    make("h3", warning.text),
    make("p", `The growth ${warning.onset_text}.`),
    sourceLine(warning.began.source),
    table(["Op", "Line", ">Now", ">Doubles in", ">Overflows near", "Type"],
      warning.tensors.map((tensor) => [make("code", tensor.name), place(tensor.source), number(tensor.last_absmax),
        `${number(tensor.doubling_steps)} steps`, `step ${Math.ceil(tensor.overflow_step)}`, tensor.limit])));
}

function failedCheckCard(check) {
  return make("article.card", make("h3", `Step ${check.step}: ${check.text}`), sourceLine(check.source));
}

function harmlessCard() {
  const { harmless } = run.report, rest = run.harmless_count - harmless.length;
  if (!harmless.length) return null;
  const details = make("details", make("summary", `${counted(run.harmless_count, "birth")} of NaN or Inf that did no harm`),
    originList(harmless), rest > 0 && make("p.soft", `and ${count(rest)} more, which tfc report --json lists`));
  details.open = harmless.some((origin) => origin.escaped);
  details.style.margin = 0;
  return make("div.card", details);
}

function processCard() {
  const { processes } = run.report, rest = run.process_count - processes.length;
  return make("div.card",
    table([">Rank", "Host", "Command", "Hooks", "End", ">Steps", "Not watched, or damaged"],
      processes.map((process) => [process.rank, process.host, make("code", process.command), process.hooks.join(", "),
        process.exception ? `${process.exception.type} at ${place(process.exception.source)}` : process.state,
        count(process.steps), [...process.unwatched, ...process.damage].join("; ") || "nothing"])),
    rest > 0 && make("p.soft.small", `and ${count(rest)} more`));
}
