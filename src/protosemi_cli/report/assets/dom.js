// Users' text reaches the page only through text nodes and properties, so it is never read as markup.
const $ = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");

// Never "100%": the model is not that sure of anything.
const percent = (share) => (share > 0.995 ? "over 99%" : share < 0.005 ? "under 1%" : `${Math.round(100 * share)}%`);

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child !== null && child !== ""));
  return node;
}

function showProblem(text) {
  $("problem").textContent = text;
  $("problem").hidden = !text;
}
