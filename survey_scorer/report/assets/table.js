// Sorts, searches and pages the candidates. Cells are only ever set as text.
const { rows, flags } = JSON.parse(document.getElementById("stars").textContent);
const [search, more, count] = ["search", "more", "count"].map((id) => document.getElementById(id));
const headings = [...document.querySelectorAll("#candidates th[data-column]")];
const NOTES = headings.length;
const PAGE = 10;

const squash = (text) => text.toLowerCase().replace(/[\s_]+/g, "");
const words = new Map(rows.map((row) => [row, squash([row[1], ...row.slice(NOTES)].join("\0"))]));
const byName = new Intl.Collator("en", { numeric: true }).compare;
let sorted = rows;
let limit = PAGE;

function drawRow(row) {
  const line = document.createElement("tr");
  line.classList.toggle("unranked", !row[0]);
  headings.forEach((heading, column) => {
    const cell = line.insertCell();
    cell.className = heading.className;
    cell.textContent = row[column];
  });
  line.cells[1].title = row[NOTES + 1];
  const notes = line.insertCell();
  for (const note of row[NOTES]) {
    const tag = notes.appendChild(document.createElement("span"));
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
  const rising = now ? now === "descending" : name === "rank" || name === "star";
  const compare = name === "star" ? byName : (a, b) => a - b;
  const filled = rows.filter((row) => row[column]);
  filled.sort((a, b) => (rising ? 1 : -1) * compare(a[column], b[column]));
  sorted = filled.concat(rows.filter((row) => !row[column]));
  headings.forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", rising ? "ascending" : "descending");
  draw();
}

headings.forEach((heading, column) => (heading.onclick = () => sortBy(heading, column)));
search.oninput = () => {
  limit = PAGE;
  draw();
};
more.onclick = () => {
  limit *= 4;
  draw();
};
draw();
