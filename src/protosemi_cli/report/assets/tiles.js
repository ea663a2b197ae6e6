// The open list as small tiles: beside the card to move about, or as a grid to accept a whole confusion.
const tilesPerPage = () => (state.isGrid ? 60 : state.overview.hasPictures ? 20 : 12);

function firstTile() {
  if (state.view === "next") return Math.max(0, state.position + FROZEN_AHEAD + 1 - tilesPerPage());
  const position = Math.max(0, Math.min(state.position, state.keys.length - 1));
  return position - (position % tilesPerPage());
}

function tileKeys() {
  const end = state.view === "next" ? state.position + FROZEN_AHEAD + 1 : firstTile() + tilesPerPage();
  return state.keys.slice(firstTile(), end);
}

// Only what is on show is accepted in bulk.
const bulkCards = () => tileKeys().map((key) => cards.get(key)).filter((card) => card && !state.picked.has(card.key) && !decisions.of(card));
const isOneConfusion = () => state.view === "suspects" && ["given", "suggested"].every((field) => state.overview.classes.includes($(field).value));

function renderTiles() {
  const first = firstTile();
  $("desk").classList.toggle("grid", state.isGrid);
  const keys = tileKeys();
  const nodes = [...$("tiles").children];
  // The same nodes stay, so that a click that began on one also ends on it.
  if (nodes.map((node) => node.dataset.key).join() !== keys.join()) $("tiles").replaceChildren(...keys.map(tile));
  [...$("tiles").children].forEach((node, offset) => fillTile(node, cards.get(keys[offset]), first + offset));

  const total = state.keys.length;
  $("count").textContent = state.view === "next" ? "The most useful questions first" : `${number(total)} samples${total ? `; at ${number(Math.min(state.position + 1, total))}` : ""}`;
  $("earlier").hidden = first === 0;
  $("later").hidden = state.view === "next" || first + tilesPerPage() >= total;
  $("filters").hidden = state.view !== "suspects";
  $("open-grid").hidden = state.isGrid || !isOneConfusion();
  $("bulk").hidden = !state.isGrid;
  $("accept-all").textContent = `Relabel these ${bulkCards().length} as ${$("suggested").value}`;
  $("accept-all").disabled = !bulkCards().length;
}

function tile(key) {
  const picture = state.overview.hasPictures ? element("img", { src: backend.picture(key), alt: "" }) : null;
  const node = element("button", { className: "tile", tabIndex: state.isGrid ? 0 : -1 }, picture, element("span"));
  node.dataset.key = key;
  return node;
}

function fillTile(node, card, position) {
  if (!card) return;
  const verdict = verdictOf(card);
  const words = state.overview.hasPictures ? "" : ` · ${card.extras[0]?.[1].slice(0, 300) ?? card.id}`;
  node.lastChild.textContent = (verdict || className(card.given) || "no label") + words;
  node.title = card.id;
  node.classList.toggle("decided", Boolean(verdict));
  node.classList.toggle("current", !state.isGrid && position === state.position);
  node.classList.toggle("picked", state.isGrid && state.picked.has(card.key));
  node.onclick = () => {
    if (!state.isGrid) return moveTo(position);
    if (!state.picked.delete(card.key)) state.picked.add(card.key);
    return render();
  };
}
