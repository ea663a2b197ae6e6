// The page as `protosemi review` serves it: the run stores each decision, and learns from it in the background.
const backend = (() => {
  const token = new URLSearchParams(location.search).get("token");
  let version = null;
  let samples = null;

  async function ask(path, body) {
    const headers = { "X-Token": token, "Content-Type": "application/json" };
    const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: body && JSON.stringify(body) });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }

  return {
    async overview() {
      const overview = await ask("overview");
      // After a retraining on other samples, this page's keys mean nothing.
      if (samples && samples !== overview.samples) location.reload();
      ({ version, samples } = overview);
      return overview;
    },
    cards: (keys) => ask("cards", { keys, samples }),
    picture: (key, isFull) => `picture/${key}?${new URLSearchParams({ token, samples, ...(isFull && { full: 1 }) })}`,
    entries: () => [],
    keysOf: () => [],
    store: (made) => ask("decisions", { entries: made }),

    onChange(listener) {
      const poll = async () => {
        try {
          const state = await ask("version");
          if (state.problem) showProblem(state.problem);
          if (state.version !== version) await listener();
        } catch {
          // The next decision will say so, if the server is really gone.
        }
        setTimeout(poll, 400);
      };
      setTimeout(poll, 400);
    },
  };
})();
