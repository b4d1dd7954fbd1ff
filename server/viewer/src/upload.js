// Uploading files that are dropped on the page or picked.

import { authorised, isAboutTakenId, Refusal, send } from "./api.js";
import { ask, reason, report } from "./dialogs.js";
import { byId, h } from "./dom.js";
import { freeId, isTaken, toId } from "./layers.js";
import { toQuery, withoutEmpty } from "./params.js";
import { idInput, present } from "./saving.js";
import { pathOf, refresh, state, subscribe } from "./state.js";
import { asSentence } from "./text.js";
import { askForToken, token } from "./token.js";
import { field, folded, hint, iconButton, textInput } from "./widgets.js";
import { zip } from "./zip.js";

/** The names of files that have sidecars, each with what follows the stem in the sidecars' names. */
const SIDECARS = [
  [/\.shp$/i, /^(shx|dbf|prj|cpg|qix|qmd|sbn|sbx|shp\.xml)$/i],
  [/\.tiff?$/i, /^(tiff?\.)?(tfwx?|tiff?w|wld|tab|prj|aux\.xml|ovr|msk|vat\.(dbf|cpg))$/i],
];
const CLOSED = "This server takes no uploads.";
/** The parameters that a refused upload may ask for, each with a label and an example. */
const REMEDIES = [
  ["crs", "Coordinate system", "EPSG:4326"],
  ["table", "Table", ""],
  ["encoding", "Encoding", "windows-1252"],
];

/** @typedef {{id: string, title?: string, attribution?: string}} Replaced */

/** Uploads go one at a time, so that their questions do too. */
let queue = Promise.resolve();

/** @param {File} file */
const stemOf = ({ name }) => name.replace(/(\.shp)?\.[^.]*(\.gz)?$/i, "") || name;

/**
 * Groups files into uploads: one for each file, with its sidecar files after it.
 * @param {File[]} files
 */
function datasets(files) {
  const sidecarsOf = (/** @type {File} */ main) => {
    const ending = SIDECARS.find(([name]) => name.test(main.name))?.[1];
    const start = main.name.replace(/[^.]*$/, "").toLowerCase();
    return files.filter(
      ({ name }) => name.toLowerCase().startsWith(start) && ending?.test(name.slice(start.length)),
    );
  };
  const groups = files.map((file) => [file, ...sidecarsOf(file)]);
  const sidecars = new Set(groups.flatMap((group) => group.slice(1)));
  return groups.filter(([main]) => !sidecars.has(main));
}

/**
 * A layer is replaced only if the user, when asked for an id, confirms that layer's id.
 * @param {string} id
 * @returns {Promise<{id: string, mayReplace: boolean} | undefined>}
 */
async function chooseId(id) {
  // Someone else may have taken the id since the page was loaded.
  await refresh();
  if (!isTaken(id)) return { id, mayReplace: false };
  const input = idInput(freeId(id));
  const isAccepted = await ask(
    { title: `There is already a layer ${id}`, action: "Upload" },
    field("Layer id", input),
    hint(`Keep this id to have both, or enter ${id} to replace that layer.`),
  );
  if (!isAccepted) return undefined;
  return input.value === id ? { id, mayReplace: true } : chooseId(input.value);
}

/**
 * Prompts for the parameter that the server's error says is missing, if any.
 * @param {string} name
 * @param {unknown} error
 * @param {Params} query
 */
async function remedy(name, error, query) {
  if (!(error instanceof Refusal) || error.status >= 500) throw error;
  const { detail } = error;
  if (detail.includes("?geometry=none") && !query.geometry) {
    query.geometry = "none";
    return ask(
      { title: `${name} has no coordinates`, action: "Upload as a table" },
      h(
        "p",
        {},
        "It cannot go on the map by itself. As a table, it can be joined to a layer that has the same codes or names.",
      ),
      folded("What was found", hint(asSentence(detail.replace(/\.? To use it in a Join.*/s, "")))),
    );
  }
  const wanted = REMEDIES.filter(
    ([parameter]) => detail.includes(`?${parameter}=`) || parameter in query,
  );
  if (!wanted.length) throw error;
  const fields = wanted.map(([parameter, label, placeholder]) => {
    const input = textInput({ placeholder, value: query[parameter] ?? "", required: true });
    input.oninput = () => (query[parameter] = input.value.trim());
    return field(label, input);
  });
  // The boxes say what the advice on a URL would, unless that lists the choices.
  const clauses = detail.replace(/\?\w+= takes/, "it takes").split("; ");
  const cause = clauses.filter((clause, at) => at === 0 || !/\?\w+=/.test(clause)).join("; ");
  return ask(
    { title: `${name} needs more`, action: "Upload" },
    h("p", {}, asSentence(cause)),
    ...fields,
  );
}

/**
 * @param {File[]} parts
 * @param {Replaced | undefined} replaced
 * @param {(share: number) => void} onProgress
 * @param {AbortSignal} signal
 */
async function upload(parts, replaced, onProgress, signal) {
  const stem = stemOf(parts[0]);
  // Asking first saves sending a large file only to have it refused.
  const lacksToken = state.writes === "token" && !token();
  if (lacksToken && !(await askForToken("write"))) return;
  const suggestion = await toId(stem);
  let target = replaced ? { id: replaced.id, mayReplace: true } : await chooseId(suggestion);
  if (!target) return;
  const body = parts.length > 1 ? await zip(parts) : parts[0];
  /** @type {Params} */
  const query =
    replaced && state.tables.some(({ id }) => id === replaced.id) ? { geometry: "none" } : {};
  for (;;) {
    const { id, mayReplace } = target;
    // The title keeps a name that the id cannot spell, and tells two files of one name apart.
    // Otherwise the server chooses it, since a map's style has a name of its own.
    const own = stem === suggestion ? "" : id === suggestion ? stem : `${stem} (${id})`;
    const { title = "", attribution = "" } = replaced ?? { title: own };
    const path = pathOf(id) + toQuery(withoutEmpty({ title, attribution, ...query }));
    try {
      await authorised(() => send(path, body, { mayReplace, onProgress, signal }));
      return await present(id, mayReplace ? "replaced" : "uploaded");
    } catch (error) {
      if (isAboutTakenId(error)) target = await chooseId(id);
      else if (!(await remedy(stem, error, query))) return;
      if (!target) return;
    }
  }
}

/**
 * @param {File[]} parts
 * @param {Replaced} [replaced]
 */
function enqueue(parts, replaced) {
  const { name } = parts[0];
  const cancelled = new AbortController();
  const bar = h("progress", { ariaLabel: `Upload of ${name}`, value: 0 });
  const status = h("small", {}, "Waiting");
  const cancel = iconButton("close", `Cancel the upload of ${name}`, () => {
    cancelled.abort();
    card.remove();
  });
  const caption = h("div", { className: "caption" }, h("b", {}, name), bar, status);
  const card = h("div", { className: "notice upload" }, caption, cancel);
  byId("notices").append(card);
  /** @param {number} share */
  const onProgress = (share) => {
    if (share < 1) bar.value = share;
    else bar.removeAttribute("value");
    status.textContent = share < 1 ? `${Math.floor(share * 100)}%` : "Checking and indexing";
    // The server has the whole file, and carries on even if the request is aborted.
    cancel.hidden = share === 1;
  };
  queue = queue
    .then(() =>
      cancelled.signal.aborted ? undefined : upload(parts, replaced, onProgress, cancelled.signal),
    )
    .catch((error) => {
      if (!cancelled.signal.aborted) report(`${name} was not uploaded: ${reason(error)}`);
    })
    .finally(() => card.remove());
}

/** @param {FileList | null | undefined} files */
function accept(files) {
  if (state.writes === "closed") return report(CLOSED);
  for (const parts of datasets([...(files ?? [])])) enqueue(parts);
}

/**
 * Asks for a file, and puts it in a layer's place once the user confirms that.
 * @param {Replaced} layer
 */
export function replaceLayer(layer) {
  const picker = h("input", { type: "file", multiple: true, required: true });
  const accept = () => {
    const [parts, ...others] = datasets([...(picker.files ?? [])]);
    if (others.length) throw new Error("Choose one file, with any sidecar files that it has.");
    enqueue(parts, layer);
  };
  return ask(
    { title: `Replace ${layer.title ?? layer.id}?`, action: "Replace", isDanger: true, accept },
    field("New file", picker),
    hint(
      "The layer keeps its name, its addresses and its style. Its present data leaves the server for good.",
    ),
  );
}

export const pickFiles = () => byId("files").click();

export function acceptFiles() {
  const picker = /** @type {HTMLInputElement} */ (byId("files"));
  const opener = /** @type {HTMLButtonElement} */ (byId("upload"));
  opener.onclick = pickFiles;
  picker.onchange = () => {
    accept(picker.files);
    picker.value = "";
  };
  subscribe(() => (opener.hidden = state.writes === "closed"));

  const zone = byId("drop-zone");
  /** @type {(then: (event: DragEvent) => void) => (event: DragEvent) => void} */
  const withFiles = (then) => (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    // Otherwise the browser would leave the page for the file.
    event.preventDefault();
    then(event);
  };
  window.ondragenter = window.ondragover = withFiles(() => (zone.hidden = false));
  zone.ondragleave = () => (zone.hidden = true);
  window.ondrop = withFiles((event) => {
    zone.hidden = true;
    accept(event.dataTransfer?.files);
  });
}
