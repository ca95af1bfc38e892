// The survey, in IndexedDB: a phone may discard the tab whenever its camera is open.
// An entry is small and describes a photo. Its file and its answer lie in stores of their own, under its id.

const STORES = ["entries", "files", "answers"];
const CAMERA_NAME = /^(image|photo|capture)?$/i;
const otherTabs = new BroadcastChannel("survey");
let listener = () => {};
let opened;

const resultOf = (request) =>
  new Promise((done, fail) => {
    request.onsuccess = () => done(request.result);
    request.onerror = () => fail(request.error);
  });

function database() {
  const request = indexedDB.open("survey", 1);
  request.onupgradeneeded = () => {
    request.result.createObjectStore("entries", { keyPath: "id", autoIncrement: true });
    request.result.createObjectStore("files");
    request.result.createObjectStore("answers");
  };
  return resultOf(request);
}

async function begin(mode) {
  try {
    return (await (opened ??= database())).transaction(STORES, mode, { durability: "strict" });
  } catch {
    // Safari closes the connection of a tab that was in the background.
    return (await (opened = database())).transaction(STORES, mode, { durability: "strict" });
  }
}

/** Make changes to the three stores, all or none, and tell every tab. */
async function change(work) {
  const transaction = await begin("readwrite");
  const committed = new Promise((done, fail) => {
    transaction.oncomplete = done;
    transaction.onabort = () => fail(transaction.error);
  });
  await Promise.all([work(...STORES.map((name) => transaction.objectStore(name))), committed]);
  otherTabs.postMessage("changed");
  await listener();
}

export function onChange(callback) {
  listener = otherTabs.onmessage = callback;
}

export const allEntries = async () => resultOf((await begin()).objectStore("entries").getAll());
export const fileOf = async (id) => resultOf((await begin()).objectStore("files").get(id));
export const answerOf = async (id) => resultOf((await begin()).objectStore("answers").get(id));

/** By the phone's clock, like `2026-07-31 09:30:00`. */
export function localTime(milliseconds) {
  const offset = 60000 * new Date(milliseconds).getTimezoneOffset();
  return new Date(milliseconds - offset).toISOString().slice(0, 19).replace("T", " ");
}

// Label files are named after a photo's stem, and Windows doesn't tell letter cases apart.
const stemKey = (name) => name.replace(/\.[^.]*$/, "").normalize().toLowerCase();

/** A name that any file system takes, and no other photo has. Cameras call every photo `image.jpg`. */
function freeName(file, taken, usedStems) {
  const safe = file.name.replace(/[\x00-\x1f"*/:<>?\\|]/g, "_");
  const [, given, suffix] = safe.match(/^(.*?)(\.(?:jpe?g|png|hei[cf]|tiff?|webp|bmp|avif))?$/is);
  const stem = [...given.replace(/^[.\s]+/, "")].slice(0, 60).join("");
  const stamped = `${stem || "image"}-${taken.replace(/[-:]/g, "").replace(" ", "-")}`;
  const named = (text) => text + (suffix ?? ".jpg");
  let name = named(CAMERA_NAME.test(stem) ? stamped : stem);
  for (let number = 1; usedStems.has(stemKey(name)); number++) {
    name = named(number === 1 ? stamped : `${stamped}-${number}`);
  }
  usedStems.add(stemKey(name));
  return name;
}

/** `details` are the plot, the treatment, and whether the files' times tell when the photos were taken. */
export const addPhotos = (photos, details) =>
  change(async (entries, files) => {
    const usedStems = new Set((await resultOf(entries.getAll())).map(({ name }) => stemKey(name)));
    for (const file of photos) {
      const taken = localTime(file.lastModified || Date.now());
      const entry = { name: freeName(file, taken, usedStems), taken, ...details };
      files.put(file, await resultOf(entries.add(entry)));
    }
  });

/** Change an entry and keep its `answer`, unless the photo has been removed meanwhile. */
export const update = (id, changes, answer) =>
  change(async (entries, _, answers) => {
    const entry = await resultOf(entries.get(id));
    if (!entry) return;
    entries.put({ ...entry, ...changes });
    if (answer) answers.put(answer, id);
  });

export const remove = (ids) => change((...stores) => ids.forEach((id) => stores.forEach((store) => store.delete(id))));
