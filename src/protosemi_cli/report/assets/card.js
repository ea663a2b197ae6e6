// The one card that keys decide.
const FLAGS = {
  duplicate: { text: (kept) => `This is a duplicate of ${kept}.`, denial: "Not a duplicate" },
  leak: { text: (source) => `The training set holds this too, as ${source}.`, denial: "Not a leak" },
  "off-topic": { text: () => "This seems to belong to no class.", denial: "On topic" },
  "low-quality": { text: (kind) => `This image is ${kind}.`, denial: "Good enough" },
};
let shownCard = null;

// The flag that N overrules.
const mainFlag = (card) => (state.view in card.flags ? state.view : Object.keys(card.flags)[0]);
const keycap = (name) => element("kbd", {}, name);
const bold = (text) => element("b", {}, text);

function verdictOf(card) {
  const decided = decisions.of(card);
  if (decided) return decided.decision === "drop" ? "✓ Dropped" : `✓ ${decided.label}`;
  return Object.keys(FLAGS).filter((flag) => decisions.of(card, flag)).map((flag) => `✓ ${FLAGS[flag].denial}`).join(" ");
}

function renderCard() {
  const card = state.isGrid ? null : currentCard();
  $("card").hidden = !card;
  $("empty").hidden = state.isGrid || state.position < state.keys.length;
  if (card && card !== shownCard) fillCard(card);
  shownCard = card;
  if (!card) return;
  const decided = decisions.of(card);
  const written = decided ? decided.label : className(card.advised);
  $("claim").replaceChildren("Given ", bold(className(card.given) || "no label"), ". Export writes ", bold(written || (decided ? "nothing" : "no label")), ".");
  $("verdict").textContent = verdictOf(card);
  const accept = $("card").querySelector("[data-action=accept]");
  accept.replaceChildren(keycap("A"), ` Accept ${written}`);
  accept.disabled = !written;
  $("card").querySelector("[data-action=reopen]").hidden = !verdictOf(card);
}

function fillCard(card) {
  $("card").dataset.id = card.id;
  $("picture").hidden = !state.overview.hasPictures;
  if (state.overview.hasPictures) Object.assign($("picture").firstChild, { src: backend.picture(card.key), alt: card.id });
  $("extras").replaceChildren(...card.extras.flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, text)]));
  const facts = [card.split === "test" && "test set", card.id, !["clean", "unlabelled"].includes(card.type) && `type: ${card.type}`];
  $("facts").textContent = facts.filter(Boolean).join(" · ");
  $("flags").replaceChildren(...Object.entries(card.flags).map(([flag, detail]) =>
    element("p", { className: "notice" }, `${FLAGS[flag].text(detail)} `,
      element("button", { onclick: () => overrule(flag) }, flag === mainFlag(card) ? keycap("N") : null, ` ${FLAGS[flag].denial}`))));
  $("likeliest").replaceChildren(...card.likeliest.map(([code, share], place) =>
    element("button", { onclick: () => decideLabel(className(code)) }, keycap(place + 1), ` ${className(code)} `, element("span", { className: "hint" }, percent(share)))));
  const keep = $("card").querySelector("[data-action=keep]");
  keep.replaceChildren(keycap("K"), ` Keep ${className(card.given)}`);
  keep.disabled = card.given < 0;

  const labels = new Set(card.group.map(([, , given]) => given));
  $("group").firstChild.textContent = `Side by side, the ${card.flags.leak ? "training sample" : "one to keep"} first.${labels.size > 1 ? " Their labels conflict." : ""}`;
  for (const part of ["group", "neighbours"]) {
    $(part).hidden = !card[part].length;
    $(part).lastChild.replaceChildren(...card[part].map((other) => related(other, part === "group")));
  }
}

function related([key, id, given, text], withId) {
  const source = state.overview.hasPictures && backend.picture(key);
  const caption = element("figcaption", {}, bold(className(given) || "no label"), ` ${text || (withId || !source ? id : "")}`);
  return element("figure", { title: id }, source ? element("img", { src: source, alt: id }) : null, caption);
}
