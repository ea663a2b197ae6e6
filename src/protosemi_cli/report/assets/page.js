"use strict";
// Names reach the page only through textContent and value, so they are never read as markup.
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const PAGE = 48;
const VERDICTS = { accept: "Accepted", keep: "Kept", relabel: "Relabelled", drop: "Dropped" };
const KEYS = { a: "accept", k: "keep", c: "choose", d: "drop", u: "undo" };
const byRow = new Map(data.samples.map((sample) => [sample.row, sample]));
const audit = data.audit.map((row) => byRow.get(row)).filter(Boolean);
const className = (code) => data.classes[code] ?? "";

let decisions = loadDecisions(); // id -> [decision, label]
let queue = [];
let current = 0;
const decidedHere = []; // Samples decided since the page opened, for undo.

function loadDecisions() {
  try {
    return new Map(JSON.parse(localStorage.getItem(data.storageKey) ?? "[]"));
  } catch {
    $("unsaved").hidden = false;
    return new Map();
  }
}

function storeDecisions() {
  try {
    localStorage.setItem(data.storageKey, JSON.stringify([...decisions]));
  } catch {
    $("unsaved").hidden = false;
  }
}

function decisionOf(sample) {
  return decisions.get(sample.id) ?? (sample.decision ? [sample.decision, className(sample.corrected)] : null);
}

function matches(field, code) {
  const text = $(field).value;
  if (data.classes.includes(text)) return className(code) === text;
  return className(code).toLowerCase().includes(text.trim().toLowerCase());
}

function filter() {
  const kind = $("queue").value;
  for (const field of ["given", "suggested", "type"]) $(field).disabled = kind === "audit";
  queue = kind === "audit" ? audit : data.samples.filter((sample) =>
    !sample.decision && sample.type !== "clean" && (sample.type === "unlabelled") === (kind === "unlabelled") &&
    matches("given", sample.given) && matches("suggested", sample.suggested) &&
    [sample.type, ""].includes($("type").value));
  $("gallery").replaceChildren();
  showMore();
  select(Math.max(0, queue.findIndex((sample) => !decisionOf(sample))), false);
  showProgress();
}

function showMore() {
  const start = $("gallery").children.length;
  $("gallery").append(...queue.slice(start, start + PAGE).map((sample, offset) => card(sample, start + offset)));
  $("more").hidden = start + PAGE >= queue.length;
}

function card(sample, position) {
  const node = $("card").content.firstElementChild.cloneNode(true);
  const part = (name) => node.querySelector(`.${name}`);
  node.dataset.position = position;
  if (sample.picture) Object.assign(part("picture"), { src: sample.picture, alt: sample.id });
  else part("picture").remove();
  part("from").textContent = className(sample.given) || "no label";
  part("to").textContent = className(sample.suggested);
  if (sample.type === "clean") part("change").textContent = `${className(sample.given)}?`;
  part("type").textContent = sample.type;
  part("type").classList.add(sample.type);
  part("score").textContent = `score ${sample.score.toFixed(2)}`;
  part("id").textContent = sample.id;
  node.querySelectorAll(".side").forEach((side, index) => {
    const code = [sample.given, sample.suggested][index];
    side.hidden = code < 0;
    side.title = `Similarity to the prototype of ${className(code)}, and typical images`;
    side.querySelector(".name").textContent = className(code);
    side.querySelector("meter").value = sample.near[index];
    side.querySelector(".value").textContent = sample.near[index].toFixed(2);
    const typical = (data.typical[code] ?? []).map((src) => Object.assign(new Image(), { src, alt: "typical" }));
    side.querySelector(".typical").append(...typical);
  });
  node.querySelector("[data-action=keep]").disabled = sample.given < 0;
  node.querySelector("[data-action=accept]").disabled = sample.type === "clean";
  showVerdict(node, sample);
  return node;
}

function showVerdict(node, sample) {
  const decision = decisionOf(sample);
  node.classList.toggle("decided", Boolean(decision));
  node.querySelector(".verdict").textContent = decision ? `✓ ${VERDICTS[decision[0]]} ${decision[1]}` : "";
}

function showProgress() {
  const decided = queue.filter(decisionOf).length;
  $("count").textContent = `${queue.length.toLocaleString("en")} samples, ${decided.toLocaleString("en")} decided.`;
  $("save").textContent = `Save decisions (${decisions.size})`;
  const gap = audit.findIndex((sample) => !decisionOf(sample));
  const audited = gap < 0 ? audit : audit.slice(0, gap);
  const wrong = audited.filter((sample) => decisionOf(sample)[1] !== className(sample.advised)).length;
  $("audit").hidden = $("queue").value !== "audit";
  $("audit").textContent = "A random sample of all the data. Decide in order, and skip none. " + (audited.length
    ? `Our advice was wrong for ${wrong} of ${audited.length} (${(100 * wrong / audited.length).toFixed(1)}%). ` : "") +
    "After 20 or more, save the decisions: protosemi report --decisions estimates the errors that remain.";
}

function select(position, focus = true) {
  $("gallery").querySelector(".current")?.classList.remove("current");
  current = Math.max(0, Math.min(position, queue.length - 1));
  while (queue.length && current >= $("gallery").children.length) showMore();
  const node = $("gallery").children[current];
  node?.classList.add("current");
  if (focus) node?.focus();
}

function decide(sample, decision) {
  decisions = new Map([...decisions, ...loadDecisions()]); // Another tab may have added some.
  if (decision) decisions.set(sample.id, decision);
  else decisions.delete(sample.id);
  if (decision) decidedHere.push(sample);
  storeDecisions();
  const position = queue.indexOf(sample);
  if (position >= 0) {
    select(position + (decision ? 1 : 0));
    showVerdict($("gallery").children[position], sample);
  }
  showProgress();
}

function act(action) {
  const sample = queue[current];
  if (!sample) return;
  if (action === "undo") return decide(decisions.has(sample.id) ? sample : decidedHere.pop() ?? sample, null);
  // Where we advise no change, to accept our advice is to keep the label.
  if (action === "accept" && sample.type !== "clean") return decide(sample, ["accept", className(sample.suggested)]);
  if (action === "drop") return decide(sample, ["drop", ""]);
  if (action === "choose") {
    $("choice").value = "";
    return $("chooser").showModal();
  }
  if (sample.given >= 0) decide(sample, ["keep", className(sample.given)]);
}

function chosenClass() {
  const text = $("choice").value;
  const starting = data.classes.filter((name) => name.toLowerCase().startsWith(text.trim().toLowerCase()));
  return data.classes.includes(text) ? text : starting.length === 1 ? starting[0] : null;
}

function saveCsv() {
  const formula = new RegExp(`^(?:${data.formula})`);
  const cell = (text) => `"${(formula.test(text) ? `'${text}` : text).replaceAll('"', '""')}"`;
  const lines = [...decisions].map(([id, decision]) => `${[id, ...decision].map(cell).join(",")}\n`);
  const file = new Blob(["id,decision,label\n", ...lines], { type: "text/csv" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: "decisions.csv" }).click();
}

function showPair(given, suggested) {
  Object.entries({ queue: "suspects", given, suggested, type: "" }).forEach(([field, value]) => { $(field).value = value; });
  filter();
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, dialog")) return;
  const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
  const action = KEYS[event.key.toLowerCase()];
  if (step) select(current + step);
  else if (action) act(action);
  if (step || action) event.preventDefault();
});
document.addEventListener("click", (event) => {
  const node = event.target.closest(".card");
  const pair = event.target.closest("[data-given]");
  if (node) select(Number(node.dataset.position));
  if (node && event.target.dataset.action) act(event.target.dataset.action);
  if (pair) {
    showPair(pair.dataset.given, pair.dataset.suggested);
    $("review").scrollIntoView();
  }
});
$("gallery").addEventListener("focusin", (event) => {
  const node = event.target.closest(".card");
  if (node) select(Number(node.dataset.position), false);
});
$("choice").addEventListener("input", () => $("choice").setCustomValidity(chosenClass() ? "" : "Type a class from the list."));
$("chooser").addEventListener("submit", (event) => {
  event.preventDefault();
  $("chooser").close();
  decide(queue[current], ["relabel", chosenClass()]);
});
$("cancel").addEventListener("click", () => $("chooser").close());
for (const field of ["queue", "given", "suggested", "type"]) $(field).addEventListener("input", filter);
for (const field of ["queue", "type"]) $(field).addEventListener("change", () => $(field).blur());
$("clear").addEventListener("click", () => showPair("", ""));
$("more").addEventListener("click", () => select($("gallery").children.length));
$("save").addEventListener("click", saveCsv);

for (const name of data.classes) $("class-names").append(new Option("", name));
$("gallery").className = data.hasPictures ? "has-pictures" : "rows";
filter();
