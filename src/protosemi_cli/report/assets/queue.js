// The list that is open, and the place in it. It changes only when the reviewer opens another, or out of sight.
const FROZEN_AHEAD = 3; // In the order of review, so many cards after the current one are on show and stay.
const state = { overview: null, view: "next", keys: [], position: 0, isGrid: false, picked: new Set() };
const cards = new Map();

const className = (code) => state.overview.classes[code] ?? "";
const currentCard = () => cards.get(state.keys[state.position]);

async function loadCards(keys) {
  const missing = keys.filter((key) => !cards.has(key));
  if (missing.length) for (const card of await backend.cards(missing)) cards.set(card.key, card);
}

function matches(field, code) {
  const text = $(field).value;
  if (state.overview.classes.includes(text)) return className(code) === text;
  return className(code).toLowerCase().includes(text.trim().toLowerCase());
}

function listed(view) {
  const { lists, suspects } = state.overview;
  if (view === "decided") return [...new Set([...backend.keysOf(decisions.hasEntry), ...lists.decided])].filter(isStillDecided);
  if (view !== "suspects") return lists[view];
  return lists.suspects.filter((_, place) =>
    matches("given", suspects.given[place]) && matches("suggested", suspects.suggested[place]) &&
    [suspects.type[place], ""].includes($("type").value));
}

function isStillDecided(key) {
  const card = cards.get(key);
  return !card || ["label", ...Object.keys(FLAGS)].some((issue) => decisions.of(card, issue));
}

function isDone(card) {
  return Boolean(decisions.of(card) || (state.view in FLAGS && decisions.of(card, state.view)));
}

async function openView(view) {
  await loadCards(backend.keysOf(decisions.hasEntry));
  const keys = listed(view);
  const firstOpen = keys.findIndex((key) => view === "decided" || !cards.has(key) || !isDone(cards.get(key)));
  Object.assign(state, { view, keys, isGrid: false, picked: new Set() });
  await moveTo(firstOpen < 0 ? 0 : firstOpen);
}

async function moveTo(position) {
  state.position = Math.max(0, Math.min(position, state.keys.length));
  if (currentCard()) render(); // At once, where the card is at hand.
  await loadCards([...tileKeys(), ...state.keys.slice(state.position, state.position + 12)]);
  render();
}

// New scores have come. Cards on show keep theirs, so that a key never accepts what the reviewer has not seen.
async function refresh() {
  decisions.load();
  state.overview = await backend.overview();
  if (state.view === "next") {
    const frozen = state.keys.slice(0, state.position + 1 + FROZEN_AHEAD);
    const seen = new Set(frozen);
    state.keys = [...frozen, ...state.overview.lists.next.filter((key) => !seen.has(key))];
  }
  const others = [...new Set([...tileKeys(), ...state.keys.slice(state.position, state.position + 12)])];
  const fresh = await backend.cards(others);
  const [current, kept] = [currentCard(), new Map(fresh.map((card) => [card.key, card]))];
  if (current) kept.set(current.key, { ...current, decided: (kept.get(current.key) ?? current).decided });
  cards.clear();
  kept.forEach((card, key) => cards.set(key, card));
  await moveTo(state.position);
}
