"use strict";
// The table of tasks. html_table.go describes its data. A task's text only ever becomes a text node.

const { statuses, tasks, texts } = JSON.parse(document.getElementById("data").textContent);
const form = document.getElementById("filters");
const filters = form.elements;
const body = document.querySelector("tbody");
const more = document.getElementById("more");
const hasRewards = document.getElementById("rewards") !== null;
// The rule filter has an option for each cause, gravest first, after the one for any.
const causes = [...filters.rule.options].slice(1).map((option) => option.dataset);

const rowsAtOnce = 100;
const tagsInRow = 4;
let matches = [];
let shown = 0;

function element(name, className, ...children) {
  const made = document.createElement(name);
  made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

const tag = (tone, text) => element("span", "tag " + tone, text);
const link = (address, text) => Object.assign(element("a", "", text), { href: address });
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const rounded = (reward) => String(Number(reward.toPrecision(4)));

function findingBox(finding) {
  const { rule, severity, why } = causes[finding.c];
  const name = Object.assign(element("code", "", rule), { title: why });
  return element("div", "finding " + severity,
    element("p", "", tag(severity, severity), finding.k && tag("note", "in the baseline"), " ", name, " ", element("small", "", finding.p)),
    element("p", "", texts[finding.m]),
    finding.q && element("pre", "", texts[finding.q]),
    finding.d && element("pre", "", texts[finding.d]),
    element("p", "", element("b", "", "Fix: "), texts[finding.x]),
    finding.l && element("p", "", link(finding.l, "Open the log")));
}

function facts(task) {
  return [
    task.y && `Family ${texts[task.y]}, ${task.p ? "sampled" : "not sampled"}.`,
    "r" in task && `The solution scored ${rounded(task.r)}.`,
    "u" in task && `Doing nothing scored ${rounded(task.u)}.`,
    task.m && "An earlier pass is remembered, and nothing ran.",
    task.o && `The text of ${count(task.o, "finding")} is left out of this page.`,
    !task.c && "No findings.",
  ].filter(Boolean).join(" ");
}

function openedRow(task) {
  const findings = [...task.f ?? []].sort((a, b) => a.c - b.c);
  const cell = element("td", "",
    ...findings.map(findingBox),
    element("p", "muted", facts(task), " ", task.l && link(task.l, "Open the trial's logs")));
  cell.colSpan = hasRewards ? 4 : 3;
  return element("tr", "opened", cell);
}

function taskRow(task) {
  const own = [...task.c ?? []].sort((a, b) => a - b).map((index) => causes[index]);
  const button = element("button", "", task.i);
  button.setAttribute("aria-expanded", false);
  const row = element("tr", "task",
    element("td", "", button),
    element("td", "", tag(statuses[task.s], statuses[task.s])),
    hasRewards && element("td", "", "r" in task && rounded(task.r)),
    element("td", "",
      ...own.slice(0, tagsInRow).map((cause) => tag(cause.severity, cause.rule)),
      own.length > tagsInRow && element("small", "", `and ${own.length - tagsInRow} more`)));
  row.addEventListener("click", () => {
    const wasOpen = button.getAttribute("aria-expanded") === "true";
    button.setAttribute("aria-expanded", !wasOpen);
    if (wasOpen) {
      row.nextSibling.remove();
    } else {
      row.after(openedRow(task));
    }
  });
  return row;
}

function showMore() {
  const rows = matches.slice(shown, shown + rowsAtOnce).map(taskRow);
  body.append(...rows);
  shown += rows.length;
  more.hidden = shown === matches.length;
  const all = count(matches.length, "task");
  document.getElementById("count").textContent = more.hidden ? all : `The first ${shown.toLocaleString("en")} of ${all}`;
  return rows;
}

function applyFilters() {
  const search = filters.search.value.trim().toLowerCase();
  const status = filters.status.value;
  const cause = filters.rule.selectedIndex - 1;
  const family = filters.family.value;
  matches = tasks.filter((task) =>
    (!status || statuses[task.s] === status) &&
    (cause < 0 || task.c?.includes(cause)) &&
    (!family || texts[task.y] === family) &&
    (!search || task.i.toLowerCase().includes(search) || texts[task.y]?.toLowerCase().includes(search)));
  shown = 0;
  body.replaceChildren();
  const rows = showMore();
  if (rows.length === 1) {
    rows[0].click();
  }
}

// The filters live in the address, so that a link can carry them and Back undoes them.
function readAddress() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  for (const name of ["search", "status", "rule", "family"]) {
    filters[name].value = wanted.get(name) ?? "";
  }
  applyFilters();
  if (location.hash) {
    const heading = document.getElementById("tasks");
    heading.focus({ preventScroll: true });
    heading.scrollIntoView();
  }
}

function writeAddress() {
  applyFilters();
  const chosen = [...new FormData(form)].filter(([, value]) => value);
  history.replaceState(null, "", "#" + new URLSearchParams(chosen));
}

function saveIDs() {
  const list = new Blob(matches.map((task) => task.i + "\n"), { type: "text/plain" });
  Object.assign(link(URL.createObjectURL(list), ""), { download: "tasks.txt" }).click();
}

// The tasks with the gravest causes come first, and among equals those whose findings the page holds.
for (const task of tasks) {
  task.rank = 2 * Math.min(causes.length, ...task.c ?? []) + (task.o ? 1 : 0);
}
tasks.sort((a, b) => a.rank - b.rank);

addEventListener("hashchange", readAddress);
addEventListener("click", (event) => {
  if (event.target.closest("a")?.href === location.href) { // the address does not change
    readAddress();
  }
});
form.addEventListener("input", writeAddress);
form.addEventListener("reset", () => setTimeout(writeAddress));
form.addEventListener("submit", (event) => event.preventDefault());
more.addEventListener("click", () => showMore()[0].querySelector("button").focus());
document.getElementById("save")?.addEventListener("click", saveIDs);
form.hidden = document.getElementById("table").hidden = false;
readAddress();
