// The phone page: taking photos, and saying where the survey stands.

import { agrees, counted, originals, showCards, sum } from "./serve-cards.js";
import { download } from "./serve-download.js";
import { Queue, stateOf } from "./serve-queue.js";
import { addPhotos, allEntries, onChange, remove } from "./serve-store.js";
import { $ } from "./shared.js";

const OBSTACLES = {
  connection: "The server can't be reached. Go on: photos are kept here, and sent when it is back.",
  token: "The server has a new link. Scan its QR code again; the survey is kept.",
  storage: "This browser can't store results. Free some space on the device.",
};
const queue = new Queue(show);
let storing = 0;

/** The figures that belong in means, by the rule of `assessed_photos` in measuring/plots.py. */
function assessed(results) {
  const withCount = results.map(({ severity }) => severity).filter((severity) => Number.isInteger(severity?.lesions));
  const unfamiliar = withCount.filter((severity) => severity.unfamiliar);
  if (2 * unfamiliar.length > withCount.length && unfamiliar.some(({ lesions }) => lesions)) return withCount;
  return withCount.filter((severity) => severity.lesions || !severity.unfamiliar);
}

function summary(entries, done) {
  const figures = assessed(done.map(({ result }) => result));
  const percents = figures.map((severity) => severity.percent_leaf_area).filter((percent) => percent !== null);
  const parts = [counted(entries.length, "photo")];
  if (figures.length) parts.push(counted(sum(figures.map(({ lesions }) => lesions)), "lesion"));
  if (percents.length) {
    const mean = sum(percents) / percents.length;
    parts.push(`mean severity ${mean.toFixed(1)}% (of ${counted(percents.length, "photo")})`);
  }
  return entries.length ? parts.join(", ") : "";
}

function say(id, text) {
  $(id).hidden = !text;
  if ($(id).textContent !== text) $(id).textContent = text;
}

function show() {
  const { entries, about, obstacle } = queue;
  const inState = (state) => entries.filter((entry) => stateOf(entry, about) === state);
  const [waiting, failed, repeats] = [inState("waiting"), inState("failed").length, originals(entries).size];
  if (about) {
    const finds = about.score_threshold === null ? "names the class of a whole photo" : "finds whole leaves or fruit";
    say("purpose", about.purpose || `This model ${about.counts_lesions ? "counts lesions on leaves" : finds}.`);
    say("about", about.classes.length ? `${about.name} knows: ${about.classes.join(", ")}` : about.name);
  }
  say("summary", summary(entries, inState("done")));
  const remarks = [
    waiting.length && `${counted(waiting.length, "photo")} unsent.`,
    waiting.some(({ fingerprint }) => fingerprint) && "The model has changed, so the survey is measured again.",
    failed && `${counted(failed, "photo")} failed.`,
    repeats && `${counted(repeats, "photo")} added twice.`,
    OBSTACLES[obstacle],
  ];
  say("unsent", remarks.filter(Boolean).join(" "));
  $("finish").hidden = !entries.length;
  showCards(entries, about);
}

async function refresh() {
  queue.entries = await allEntries();
  show();
  queue.wake(false);
}

async function add(files, isFromCamera = false) {
  const details = { plot: $("plot").value.trim(), treatment: $("treatment").value.trim(), isDated: isFromCamera };
  storing++;
  try {
    await addPhotos(files, details);
    say("notice", "");
    navigator.storage?.persist();
  } catch (error) {
    const advice = "Download the survey, start a new one, and try again.";
    say("notice", `${counted(files.length, "photo")} NOT added: this browser has no room (${error?.name}). ${advice}`);
  } finally {
    storing--;
  }
}

function rememberPlace() {
  for (const id of ["plot", "treatment"]) localStorage.setItem(id, $(id).value);
}

for (const id of ["plot", "treatment"]) $(id).value = localStorage.getItem(id) ?? "";
$("treatment").oninput = rememberPlace;
$("plot").oninput = () => {
  // The last plot's treatment would be wrong for most others.
  const plot = $("plot").value.trim().toLowerCase();
  const visited = queue.entries.findLast((entry) => entry.plot.toLowerCase() === plot);
  const isUsed = queue.entries.some((entry) => entry.treatment === $("treatment").value.trim());
  if (visited || isUsed) $("treatment").value = visited?.treatment ?? "";
  rememberPlace();
};
for (const input of [$("camera"), $("files")]) {
  input.onchange = () => {
    add([...input.files], input === $("camera"));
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
addEventListener("beforeunload", (event) => storing && event.preventDefault());

$("download").onclick = async () => {
  $("download").disabled = true;
  try {
    await download(await allEntries(), queue.about, $("with-photos").checked);
  } catch (error) {
    say("notice", `The download failed (${error.message}). The survey is kept.`);
  } finally {
    $("download").disabled = false;
  }
};
$("clear").onclick = async () => {
  const ids = queue.entries.map(({ id }) => id);
  const question = `Delete ${counted(ids.length, "photo")} and all results from this browser? Download them first.`;
  if (await agrees(question)) await remove(ids);
};

// The browser may have opened its copy of this page; the next one should be the server's.
fetch("/", { cache: "no-cache" }).catch(() => {});
onChange(refresh);
await refresh().catch(() => say("notice", "This browser can't keep a survey. Leave private browsing, or use another one."));
