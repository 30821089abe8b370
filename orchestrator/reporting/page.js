// Lists the trials behind whatever was clicked. Their text only ever enters the page as text nodes.
const PAGE = 100;
const dialog = document.querySelector("dialog");
const search = dialog.querySelector("input");
let loading, data, chosen, matching, first;

async function load() {
  const bytes = Uint8Array.from(atob(document.getElementById("trials").textContent), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const code = (name, row) => data.columns[name][1][row];
const value = (name, row) => data.columns[name][0][code(name, row)];
const quoted = (word) => (/^[\w./:@%+=,-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
const number = (found, scale = 1) => (found === null ? "-" : String(Number((found * scale).toPrecision(4))));

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function line(row) {
  const of = (name) => value(name, row);
  const names = [of("agent"), of("task")];
  const words = ["--environment", of("environment"), "--repeat", String(of("repeat"))];
  words.push(...(names.some((name) => name.startsWith("-")) ? ["--"] : []), ...names);
  const command = element("code", "", `benchgrid show EXP ${words.map(quoted).join(" ")}`);
  return element(
    "tr",
    "",
    element("td", "text", of("task")),
    element("td", "text", of("agent")),
    element("td", "", of("repeat")),
    element("td", "text", of("ending")),
    element("td", "", number(of("score"), 100)),
    element("td", "", number(of("cost_usd"))),
    element("td", "", number(of("seconds"))),
    element("td", "text", of("reason"), element("small", "", of("metrics")), command),
  );
}

function turnTo(start) {
  first = start;
  const shown = matching.slice(first, first + PAGE);
  const [from, to, all] = [first + 1, first + shown.length, matching.length].map((n) => n.toLocaleString("en"));
  dialog.querySelector("tbody").replaceChildren(...shown.map(line));
  dialog.querySelector("output").textContent = shown.length ? `${from} to ${to} of ${all}` : "no trials";
  dialog.querySelector("#previous").disabled = first === 0;
  dialog.querySelector("#next").disabled = first + PAGE >= matching.length;
  dialog.scrollTop = 0;
}

function filter() {
  const wanted = search.value.toLowerCase();
  const fits = (row) => ["task", "ending", "reason"].some((name) => value(name, row).toLowerCase().includes(wanted));
  matching = wanted ? chosen.filter(fits) : chosen;
  turnTo(0);
}

async function open(link) {
  data = await (loading ??= load());
  const query = data.queries[link];
  const tasks = query.tasks === null ? null : new Set(data.taskSets[query.tasks]);
  chosen = [...data.columns.task[1].keys()].filter(
    (row) =>
      value("environment", row) === query.environment &&
      query.agents.includes(value("agent", row)) &&
      (!query.endings || query.endings.includes(value("ending", row))) &&
      (!tasks || tasks.has(code("task", row))),
  );
  chosen.sort((one, other) => code("task", one) - code("task", other));
  dialog.querySelector("h3").textContent = `${query.agents.join(" and ")} on ${query.environment}`;
  search.value = "";
  dialog.showModal();
  filter();
}

document.addEventListener("click", ({ target }) => {
  const source = target.closest('[data-trials], [id^="trials-"]');
  if (source) open(source.dataset.trials ?? source.id.slice("trials-".length));
});
search.addEventListener("input", filter);
dialog.querySelector("#previous").addEventListener("click", () => turnTo(first - PAGE));
dialog.querySelector("#next").addEventListener("click", () => turnTo(first + PAGE));
dialog.querySelector("#close").addEventListener("click", () => dialog.close());
