// The survey as one download, which `lesion measure --plots` and `lesion annotate` take as it is.

import { stateOf } from "./serve-queue.js";
import { answerOf, fileOf, localTime } from "./serve-store.js";
import { zip } from "./serve-zip.js";
import { element } from "./shared.js";

const LARGEST_ZIP_BYTES = 3.5e9;
const NO_PLOT = "no plot";
const BARE_HEADER = "filename,taken,note\r\n"; // of photos.csv, for a model that measures nothing

/** As formats/sheet.py writes it: an apostrophe keeps a spreadsheet from running the text. */
function cell(value) {
  const text = (value ?? "").replace(/^(?='*[=+\-@\t\r])/, "'");
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

const line = (cells) => `${cells.map(cell).join(",")}\r\n`;
const extended = (text, cells) => `${text.slice(0, -2)},${line(cells)}`;
const columnsOf = (header) => header.slice(0, -2).match(/("[^"]*")+|[^,]+/g);
// Without a date, `measure` takes that of the EXIF, which only the server reads.
const placeOf = ({ plot, treatment, taken, isDated }) => [plot, treatment, isDated ? taken.slice(0, 10) : ""];

/** Each table's text by its file's name. A photo without an answer has a row in photos.csv that says so. */
async function tables(entries, about) {
  const texts = new Map();
  const measured = new Map();
  let header = BARE_HEADER;
  for (const entry of entries.filter((entry) => stateOf(entry, about) === "done")) {
    for (const [name, [columns, rows]] of Object.entries((await answerOf(entry.id)).tables)) {
      if (name === "photos.csv") {
        header = columns;
        measured.set(entry, rows);
      } else {
        texts.set(name, (texts.get(name) ?? columns) + rows);
      }
    }
  }
  const photoRows = entries.map((entry) => {
    const notes = { done: "", waiting: "not measured: not sent yet", failed: `not measured: ${entry.error}` };
    const known = { filename: entry.name, taken: entry.taken, note: notes[stateOf(entry, about)] };
    return extended(measured.get(entry) ?? line(columnsOf(header).map((column) => known[column])), placeOf(entry));
  });
  texts.set("photos.csv", extended(header, ["plot", "treatment", "date"]) + photoRows.join(""));

  // A table of plots can't be empty, so photos outside plots are listed only if all are.
  const placed = entries.some(({ plot }) => plot)
    ? entries.filter(({ plot }) => plot)
    : entries.map((entry) => ({ ...entry, plot: NO_PLOT }));
  const plotRows = placed.map((entry) => line([entry.name, ...placeOf(entry)]));
  texts.set("plots.csv", line(["filename", "plot", "treatment", "date"]) + plotRows.join(""));
  return texts;
}

function save(name, blob) {
  const link = element("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 600_000);
}

/** A survey too large for one ZIP file comes in several, which unpack into one folder. */
export async function download(entries, about, withPhotos) {
  const byteOrderMark = "\ufeff"; // makes Excel read UTF-8
  const parts = [[...(await tables(entries, about))].map(([name, text]) => [name, new Blob([byteOrderMark, text])])];
  let bytes = 0;
  for (const entry of withPhotos ? entries.filter(({ isNoPhoto }) => !isNoPhoto) : []) {
    const file = await fileOf(entry.id);
    if (!file) continue;
    if ((bytes += file.size) > LARGEST_ZIP_BYTES) {
      parts.push([]);
      bytes = file.size;
    }
    parts.at(-1).push([`photos/${entry.name}`, file]);
  }
  const name = `survey-${localTime(Date.now()).slice(0, 16).replace(" ", "-").replace(":", "")}`;
  for (const [index, files] of parts.entries()) {
    save(parts.length > 1 ? `${name}-part-${index + 1}.zip` : `${name}.zip`, await zip(files));
  }
}
