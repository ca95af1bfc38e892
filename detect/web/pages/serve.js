import { $, element, json, pause } from "./shared.js";

const about = await json("/api/model");
const tables = new Map(); // file name → its CSV so far
const totals = { photos: 0, lesions: 0, percents: [] };
let queue = Promise.resolve();

const counted = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

async function answerFor(file) {
  if (file.size > about.max_upload_bytes) throw new Error(`larger than ${about.max_upload_bytes / 1e6} MB`);
  const query = new URLSearchParams({ filename: file.name, measure: true, report: true });
  for (;;) {
    try {
      return await json(`/api/predict?${query}`, { method: "POST", body: file });
    } catch (error) {
      if (error.status !== 429) throw error;
      await pause(1000);
    }
  }
}

function lesions(answer, picture) {
  const { percent_leaf_area: percent, note } = answer.severity;
  totals.lesions += answer.detections.length;
  if (percent !== null) totals.percents.push(percent);
  const share = percent === null ? "" : `, ${percent.toFixed(1)}% of leaf area`;
  const toggle = element("button", { ariaPressed: "false" }, "Show measured areas");
  toggle.onclick = () => {
    toggle.ariaPressed = String(toggle.ariaPressed !== "true");
    picture.src = answer.pictures[toggle.ariaPressed === "true" ? "areas" : "drawn"];
  };
  const counts = about.classes.length > 1 ? Object.entries(answer.counts).filter(([, count]) => count) : [];
  return [
    element("h2", {}, counted(answer.detections.length, "lesion") + share),
    ...counts.map(([name, count]) => element("p", {}, `${name}: ${count}`)),
    element("p", { className: "faint" }, note),
    toggle,
  ];
}

function diagnosis(answer) {
  const likeliest = Object.entries(answer.probabilities).sort((first, second) => second[1] - first[1]);
  const lines = likeliest.slice(0, 3).map(([name, share]) => element("p", {}, `${name}: ${(100 * share).toFixed(0)}%`));
  return [element("h2", {}, answer.label), ...lines];
}

function download(name) {
  const content = new Blob(["\ufeff", tables.get(name)], { type: "text/csv" }); // the mark makes Excel read UTF-8
  const link = element("a", { href: URL.createObjectURL(content), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

function addToTotals(answer) {
  for (const [name, [header, rows]] of Object.entries(answer.tables)) {
    if (!tables.has(name)) $("downloads").append(element("button", { onclick: () => download(name) }, `Save ${name}`));
    tables.set(name, (tables.get(name) ?? header) + rows);
  }
  const { percents } = totals;
  const mean = percents.reduce((sum, own) => sum + own, 0) / percents.length;
  $("summary").textContent = [
    counted(++totals.photos, "photo"),
    ...(answer.detections ? [counted(totals.lesions, "lesion")] : []),
    ...(percents.length ? [`mean severity ${mean.toFixed(1)}% (of ${percents.length})`] : []),
  ].join(", ");
}

function add(files) {
  const cards = files.map((file) => element("article", {}, element("p", {}, `${file.name}: waiting…`)));
  $("results").prepend(...cards);
  files.forEach((file, number) => {
    queue = queue.then(async () => {
      const name = element("p", { className: "faint" }, file.name);
      try {
        const answer = await answerFor(file);
        const picture = element("img", { src: answer.pictures.drawn, alt: file.name });
        cards[number].replaceChildren(picture, ...(answer.detections ? lesions(answer, picture) : diagnosis(answer)), name);
        addToTotals(answer);
      } catch (error) {
        const again = element("button", { onclick: () => (cards[number].remove(), add([file])) }, "Try again");
        cards[number].replaceChildren(element("p", { className: "problem" }, error.message), name, again);
      }
    });
  });
}

for (const input of [$("camera"), $("files")]) {
  input.onchange = () => {
    add([...input.files]);
    input.value = "";
  };
}
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dropping", type === "dragover");
    if (type === "drop") add([...event.dataTransfer.files]);
  });
}
$("about").textContent = `${about.name} knows: ${about.classes.join(", ")}`;
if (about.score_threshold === null) $("hint").textContent = "Or drop photos here. Photos are not kept.";
