// The page as one file: its cards are in it, and decisions stay in the browser until they are saved.
// Each entry has a storage key of its own, so two tabs cannot overwrite each other's.
const backend = (() => {
  const data = JSON.parse($("data").textContent);
  const cards = new Map(data.cards.map((card) => [card.key, card]));
  const COLUMNS = ["id", "decision", "label", "split", "content", "issue", "given_label", "advised_label", "time", "bulk"];
  const unstored = [];

  function entries() {
    try {
      const keys = Object.keys(localStorage).filter((key) => key.startsWith(`${data.storageKey} `));
      return [...keys.flatMap((key) => JSON.parse(localStorage.getItem(key))), ...unstored];
    } catch {
      return unstored;
    }
  }

  function csv(rows) {
    const formula = new RegExp(`^(?:${data.formula})`);
    const cell = (text) => `"${(formula.test(text) ? `'${text}` : text).replaceAll('"', '""')}"`;
    return [COLUMNS, ...rows.map((row) => COLUMNS.map((name) => cell(row[name])))].map((line) => `${line.join(",")}\n`);
  }

  return {
    overview: async () => data.overview,
    cards: async (keys) => keys.map((key) => cards.get(key)),
    picture: (key) => data.pictures[key] ?? "",
    entries,
    keysOf: (wanted) => data.cards.filter(wanted).map((card) => card.key),

    async store(made) {
      // Strictly later than all before, so that the order holds even if the clock steps back.
      const last = entries().reduce((latest, entry) => Math.max(latest, Date.parse(entry.time)), 0);
      const time = new Date(Math.max(Date.now(), last + 1)).toISOString();
      const dated = made.map((entry) => ({ ...entry, time }));
      try {
        localStorage.setItem(`${data.storageKey} ${time} ${Math.random()}`, JSON.stringify(dated));
      } catch {
        unstored.push(...dated);
        showProblem("This browser does not keep decisions over a reload. Save them before you leave.");
      }
      return dated;
    },

    download(rows) {
      const file = new Blob(csv(rows), { type: "text/csv" });
      element("a", { href: URL.createObjectURL(file), download: "decisions.csv" }).click();
    },

    onChange: (listener) => window.addEventListener("storage", listener),
  };
})();
