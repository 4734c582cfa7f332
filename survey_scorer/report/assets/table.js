// Sorts, searches and pages the candidates. Cells are only ever set as text.
const { rows, flags, page } = JSON.parse(document.getElementById("stars").textContent);
const [search, more, count] = ["search", "more", "count"].map((id) => document.getElementById(id));
const headings = [...document.querySelectorAll("#candidates th[data-column]")];
// After its cells, a row has the star's familiar name, its notes and its other names.
const N_CELLS = headings.length;

const squash = (text) => text.toLowerCase().replace(/[\s_]+/g, "");
const searchedText = (row) => squash([row[1], ...row.slice(N_CELLS).flat()].join("\0"));
const words = new Map(rows.map((row) => [row, searchedText(row)]));
const byName = new Intl.Collator("en", { numeric: true }).compare;
// Without its colons, a sexagesimal angle sorts as a number.
const value = (text) => Number(text.replaceAll(":", ""));
let sorted = rows;
let limit = page;

function drawRow(row) {
  const line = document.createElement("tr");
  line.classList.toggle("unranked", !row[0]);
  headings.forEach((heading, column) => {
    const cell = line.insertCell();
    cell.className = heading.className;
    cell.dataset.label = heading.textContent;
    cell.textContent = row[column];
  });
  const [familiarName, notes, otherNames] = row.slice(N_CELLS);
  line.cells[1].title = otherNames;
  if (familiarName) line.cells[1].appendChild(document.createElement("small")).textContent = familiarName;
  const notesCell = line.insertCell();
  notesCell.className = "notes";
  for (const note of notes) {
    const tag = notesCell.appendChild(document.createElement("span"));
    tag.className = note in flags ? "tag flag" : "tag";
    tag.textContent = note;
    tag.title = flags[note] ?? "";
  }
  return line;
}

function draw() {
  const wanted = squash(search.value);
  const found = sorted.filter((row) => words.get(row).includes(wanted));
  document.querySelector("#candidates tbody").replaceChildren(...found.slice(0, limit).map(drawRow));
  const [shown, all] = [Math.min(limit, found.length), found.length];
  count.textContent = `${shown.toLocaleString("en")} of ${all.toLocaleString("en")} shown`;
  more.hidden = shown === all;
}

function sortBy(heading, column) {
  const name = heading.dataset.column;
  const now = heading.getAttribute("aria-sort");
  const isNumber = heading.classList.contains("number");
  // A second click reverses the order. The first puts the largest numbers on top, bar rank and RA.
  const rising = now ? now === "descending" : !isNumber || name === "rank" || name === "ra";
  const compare = isNumber ? (a, b) => value(a) - value(b) : byName;
  const filled = rows.filter((row) => row[column]);
  filled.sort((a, b) => (rising ? 1 : -1) * compare(a[column], b[column]));
  sorted = filled.concat(rows.filter((row) => !row[column]));
  headings.forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", rising ? "ascending" : "descending");
  draw();
}

headings.forEach((heading, column) => (heading.onclick = () => sortBy(heading, column)));
search.oninput = () => {
  limit = page;
  draw();
};
more.onclick = () => {
  limit *= 4;
  draw();
};
draw();
