// Keys and buttons, and the start of the page.
function render() {
  renderOverview();
  renderCard();
  renderTiles();
}

async function showList(view, given = "", suggested = "") {
  Object.entries({ given, suggested, type: "" }).forEach(([field, value]) => { $(field).value = value; });
  await openView(view);
  $("review").scrollIntoView({ block: "nearest" });
}

// The next card comes at once. The decision shows as made only when it is stored.
async function decide(choices, advances = true) {
  const [keys, position] = [state.keys, state.position];
  const stored = decisions.make(choices);
  if (advances) moveTo(position + 1).catch(() => {});
  try {
    await stored;
  } catch (error) {
    showProblem(`That decision was not saved (${error.message}). Is protosemi review still running? If you started it again, use its new address.`);
    if (state.keys[position] === keys[position]) state.position = Math.min(state.position, position);
  }
  render();
}

function decideLabel(label) {
  const card = currentCard();
  const decision = label === className(card.given) ? "keep" : label === className(card.suggested) ? "accept" : "relabel";
  if (label) decide([[card, { decision, label }]]);
}

function overrule(flag) {
  if (flag) decide([[currentCard(), { decision: "keep", issue: flag }]], flag === state.view);
}

async function undo() {
  try {
    const [restored] = await decisions.undo();
    const place = state.keys.findIndex((key) => restored && cards.get(key)?.id === restored.id && cards.get(key).split === restored.split);
    await moveTo(place < 0 ? state.position : place);
  } catch (error) {
    showProblem(`Nothing was undone (${error.message}).`);
  }
}

function chosenClass() {
  const [text, { classes }] = [$("choice").value, state.overview];
  const starting = classes.filter((name) => name.toLowerCase().startsWith(text.trim().toLowerCase()));
  return classes.includes(text) ? text : starting.length === 1 ? starting[0] : null;
}

const CARD_ACTIONS = {
  accept: (card) => decideLabel(decisions.of(card)?.label ?? className(card.advised)),
  keep: (card) => decideLabel(className(card.given)),
  drop: (card) => decide([[card, { decision: "drop" }]]),
  skip: () => moveTo(state.position + 1),
  overrule: (card) => overrule(mainFlag(card)),
  reopen(card) {
    const issues = ["label", ...Object.keys(FLAGS)].filter((issue) => decisions.of(card, issue));
    decide(issues.map((issue) => [card, { decision: "undo", issue }]), false);
  },
  choose() {
    $("choice").value = "";
    $("chooser").showModal();
  },
  enlarge(card) {
    if (!state.overview.hasPictures) return;
    $("full-size").firstChild.src = backend.picture(card.key, true);
    $("full-size").showModal();
  },
};
const CARD_KEYS = { a: "accept", k: "keep", c: "choose", d: "drop", n: "overrule", f: "enlarge" };
const PAGE_KEYS = {
  u: undo,
  s: () => $("save")?.click(),
  arrowright: () => state.isGrid || moveTo(Math.min(state.position + 1, state.keys.length - 1)),
  arrowleft: () => state.isGrid || moveTo(state.position - 1),
};

function isCardInView() {
  const { top, bottom } = $("claim").getBoundingClientRect();
  return top >= 0 && bottom <= innerHeight;
}

function onKey(event) {
  const name = event.key.toLowerCase();
  if ($("full-size").open) return name === "f" && !event.repeat ? $("full-size").close() : undefined;
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, dialog[open]")) return undefined;
  const card = shownCard === currentCard() && shownCard;
  const likeliest = card && /^[1-9]$/.test(name) && card.likeliest[name - 1];
  if (!(name in PAGE_KEYS || name in CARD_KEYS || likeliest)) return undefined;
  event.preventDefault();
  if (event.repeat && !name.startsWith("arrow")) return undefined;
  if (name in PAGE_KEYS) return PAGE_KEYS[name]();
  if (!card) return undefined;
  if (!isCardInView()) return $("claim").scrollIntoView({ block: "center" });
  return likeliest ? decideLabel(className(likeliest[0])) : CARD_ACTIONS[CARD_KEYS[name]](card);
}

function listen() {
  document.addEventListener("keydown", onKey);
  // A held Enter on a button would decide card after card.
  $("card").addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault());
  for (const button of $("card").querySelectorAll("[data-action]")) button.onclick = () => CARD_ACTIONS[button.dataset.action](currentCard());
  $("picture").onclick = () => CARD_ACTIONS.enlarge(currentCard());
  $("full-size").onclick = () => $("full-size").close();
  $("undo").onclick = undo;
  if ($("save")) $("save").onclick = () => { decisions.load(); backend.download(decisions.all()); };

  $("choice").oninput = () => $("choice").setCustomValidity(chosenClass() ? "" : "Type a class from the list.");
  $("chooser").onsubmit = (event) => {
    event.preventDefault();
    $("chooser").close();
    $("card").focus({ preventScroll: true });
    decideLabel(chosenClass());
  };
  $("cancel").onclick = () => $("chooser").close();

  for (const field of ["given", "suggested", "type"]) $(field).oninput = () => openView("suspects");
  $("clear").onclick = () => showList("suspects");
  $("earlier").onclick = () => moveTo(firstTile() - 1);
  $("later").onclick = () => moveTo(firstTile() + tilesPerPage());
  for (const [id, isGrid] of [["open-grid", true], ["close-grid", false]]) {
    $(id).onclick = () => { state.isGrid = isGrid; moveTo(state.position); };
  }
  $("accept-all").onclick = () => decide(bulkCards().map((card) => [card, { decision: "accept", label: $("suggested").value, bulk: "yes" }]), false);
}

async function start() {
  decisions.load();
  state.overview = await backend.overview();
  document.body.classList.toggle("has-pictures", state.overview.hasPictures);
  $("class-names").append(...state.overview.classes.map((name) => new Option("", name)));
  await openView("next");
  listen();
  backend.onChange(refresh);
}

start().catch((error) => showProblem(`The page could not start: ${error.message}`));
