// What stands around the card: the headline, what the work has bought, the lists, and the confusions.
const VIEWS = {
  next: "Order of review", suspects: "Suspects", unlabelled: "Unlabelled", duplicate: "Duplicates", "off-topic": "Off-topic",
  "low-quality": "Low quality", leak: "Leaks", test: "Test labels", decided: "Decided",
};
const LISTED_PAIRS = 30;
const FEW_CHANGES = 0.05;
let shownOverview = null;

function renderOverview() {
  for (const [view, title] of Object.entries(VIEWS)) {
    const button = $(`view-${view}`) ?? $("views").appendChild(element("button", { id: `view-${view}`, onclick: () => showList(view) }));
    const count = (view === "decided" ? listed(view) : state.overview.lists[view]).length;
    button.textContent = view === "next" ? title : `${title} (${number(count)})`;
    button.hidden = !count && !["next", "suspects", "decided", state.view].includes(view);
    button.setAttribute("aria-pressed", view === state.view);
  }
  $("undo").disabled = !decisions.canUndo();
  if ($("save")) $("saved-count").textContent = `(${decisions.all().filter((entry) => entry.decision !== "undo").length})`;
  if (shownOverview === state.overview) return;
  shownOverview = state.overview;
  const { progress, wrongLeft } = state.overview;
  $("headline").textContent = `${number(progress.corrected)} labels corrected, and ${number(progress.only_suggested)} more changes suggested`;
  $("progress").textContent = [learnt(progress), wrongLeft, payoff(progress.recent_decisions)].filter(Boolean).join(" ");
  $("pairs").replaceChildren(...confusions().map(pairLink));
}

function learnt({ reviewed, corrected_by_learning: others, to_review: flagged }) {
  if (!reviewed) return `${number(flagged)} labels are worth a look. Decide in the order of review: that teaches the model most, and shows how many labels are still wrong.`;
  return `${number(reviewed)} decisions have changed the labels of ${number(others)} other samples.`;
}

function payoff(recent) {
  if (!recent || recent.made < 50) return "";
  const advice = recent.changed <= FEW_CHANGES * recent.made ? "more review hardly pays" : "review still pays";
  return `${recent.changed} of your last ${recent.made} decisions changed the result, so ${advice}.`;
}

function confusions() {
  const { given, suggested } = state.overview.suspects;
  const counts = new Map();
  given.forEach((code, place) => counts.set(`${code} ${suggested[place]}`, (counts.get(`${code} ${suggested[place]}`) ?? 0) + 1));
  return [...counts].sort((one, other) => other[1] - one[1]).slice(0, LISTED_PAIRS);
}

function pairLink([pair, count]) {
  const [given, suggested] = pair.split(" ").map(Number).map(className);
  const onclick = () => showList("suspects", given, suggested);
  return element("li", {}, element("button", { className: "link", onclick }, `${number(count)} labelled `, bold(given), " look like ", bold(suggested)));
}
