// What has been decided. Entries are only added, and of those about one thing the newest holds.
const decisions = (() => {
  const newest = new Map();
  const subject = (sample, issue) => JSON.stringify([sample.split, sample.content, sample.id, issue]);
  const undoKey = `protosemi undo ${location.pathname}`;
  let actions = [];
  let saving = Promise.resolve();

  try {
    actions = JSON.parse(sessionStorage.getItem(undoKey)) ?? [];
  } catch {
    // Then undo lasts until the page is closed.
  }

  function keepActions() {
    try {
      sessionStorage.setItem(undoKey, JSON.stringify(actions.slice(-200)));
    } catch {
      // As above.
    }
  }

  function take(entries) {
    for (const entry of entries) {
      const key = subject(entry, entry.issue);
      if (!newest.has(key) || newest.get(key).time <= entry.time) newest.set(key, entry);
    }
  }

  function of(card, issue = "label") {
    const own = newest.get(subject(card, issue));
    const stored = issue === "label" ? card.decided : card.overruled.includes(issue) && { decision: "keep", label: "", time: "" };
    const entry = own && !(stored && stored.time > own.time) ? own : stored;
    return entry && entry.decision !== "undo" ? entry : null;
  }

  function entry(card, { decision, label = "", issue = "label", bulk = "" }) {
    const { id, split, content } = card;
    return { id, split, content, issue, decision, label, bulk, given_label: className(card.given), advised_label: className(card.advised) };
  }

  // One at a time and in order, so that an undo never overtakes what it undoes.
  function inTurn(work) {
    const result = saving.then(work);
    saving = result.catch(() => {});
    return result;
  }

  return {
    of,
    load: () => take(backend.entries()),
    all: () => [...newest.values()].sort((one, other) => one.time.localeCompare(other.time)),
    hasEntry: (card) => ["label", ...Object.keys(FLAGS)].some((issue) => newest.has(subject(card, issue))),
    canUndo: () => actions.length > 0,

    // `choices` are pairs of a card and what is decided about it. Together they are one action.
    make: (choices) => inTurn(async () => {
      const before = choices.map(([card, { issue = "label" }]) => entry(card, { ...(of(card, issue) ?? { decision: "undo" }), issue }));
      take(await backend.store(choices.map(([card, choice]) => entry(card, choice))));
      actions.push(before);
      keepActions();
    }),

    // Returns the entries that it restored.
    undo: () => inTurn(async () => {
      const before = actions.at(-1) ?? [];
      if (before.length) take(await backend.store(before));
      actions.pop();
      keepActions();
      return before;
    }),
  };
})();
