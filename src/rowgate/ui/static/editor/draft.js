// The open contract or flow. Its text is the truth: forms send edits to the server, which answers with new text.

import { call, upload } from "../server.js";
import { attempt, listFiles, state, tell, update } from "../state.js";
import { inFormWords } from "../words.js";
import { after } from "./positions.js";

const TYPING_PAUSE = 800; // milliseconds that start a new step to undo

// Every other key of a contract is under Settings.
export const TAB_OF = { columns: "columns", steps: "steps", tables: "steps", like: "shape", json_schema: "shape", extra: "shape" };

export const isDirty = (draft) => Boolean(draft) && (draft.text !== draft.saved || draft.edits.length > 0);

export const hasUnsaved = () => isDirty(state.draft) || isDirty(state.draft?.flow);

export const isFlow = (draft) => Object.hasOwn(draft.document ?? {}, "inputs");

export const showsFlow = (draft) => isFlow(draft) && draft.table === null;

/** Shows a draft that the server gives. `more.flow` is the flow's draft to go back to. */
export async function openDraft(name, given, more = {}) {
  if (!more.flow && !more.discards && hasUnsaved() && !confirm("Leave without saving your changes?")) return;
  await attempt("Opening…", async () => {
    const opened = await call(name, given);
    const draft = {
      version: null,
      saved: opened.version ? opened.text : "",
      ...opened,
      table: null, // in a flow, the input whose rules are shown
      tab: "columns",
      open: null, // the column or step that is unfolded
      rule: null, // the check whose rows the grid shows
      edits: [],
      sent: [], // edits that the server has not answered yet
      undone: [],
      preview: null,
      ...more,
    };
    const [read] = await Promise.all([call("edit", { file: draft.file, text: draft.text, edits: [] }), listFiles()]);
    update({ draft: Object.assign(draft, read, { isBroken: !read.document }), screen: "editor" });
    remember(draft);
    refreshPreview(draft);
  });
}

/** A reload opens the same file. */
function remember({ file, version, sample }) {
  history.replaceState(null, "", `#${version ? new URLSearchParams({ file, sample: sample ?? "" }) : ""}`);
}

export function backToFlow(draft) {
  if (draft.table !== null) return update({ table: null, preview: null }, draft);
  if (isDirty(draft) && !confirm("Leave without saving your changes?")) return;
  update({ draft: draft.flow });
  remember(draft.flow);
  synchronise(draft.flow);
}

export function edit(given) {
  const { draft } = state;
  const change = [...draft.sent, ...draft.edits].reduce(after, given);
  if (!change) return;
  keepForUndo(draft, JSON.stringify([change.kind === "set" || Math.random(), change.path]));
  draft.edits.push(change);
  synchronise(draft);
}

export function setText(draft, text) {
  keepForUndo(draft, "text");
  draft.text = text;
  synchronise(draft);
}

function keepForUndo(draft, place) {
  const goesOn = place === draft.lastPlace && Date.now() - draft.lastChange < TYPING_PAUSE;
  if (!goesOn && draft.undone.at(-1) !== draft.text) draft.undone.push(draft.text);
  Object.assign(draft, { lastPlace: place, lastChange: Date.now() });
}

export async function undo(draft) {
  await draft.syncing;
  Object.assign(draft, { text: draft.undone.pop() ?? draft.text, lastPlace: null });
  synchronise(draft);
}

function synchronise(draft) {
  draft.syncing ??= sendEdits(draft).finally(() => {
    draft.syncing = null;
    refreshPreview(draft);
  });
  update();
}

async function sendEdits(draft) {
  let text;
  do {
    ({ text } = draft);
    draft.sent = draft.edits.splice(0);
    try {
      const read = await call("edit", { file: draft.file, text, edits: draft.sent });
      // While the YAML cannot be read, the forms keep their last state, locked.
      if (draft.text === text) {
        Object.assign(draft, read, { document: read.document ?? draft.document, isBroken: !read.document });
        ({ text } = read);
      }
    } catch (error) {
      tell(error.message, "bad");
    }
    draft.sent = [];
    update();
  } while (draft.edits.length || draft.text !== text);
}

/** One preview is under way at a time, and only the latest change gets the next. */
export async function refreshPreview(draft, reachesOut = false) {
  if (!draft.sample || showsFlow(draft)) return update();
  if (draft.isJudging) return update({ isOutdated: true }, draft);
  update({ isJudging: true, isOutdated: false }, draft);
  const { file, text, sample, table } = draft;
  const preview = await call("preview", { file, text, sample, table, reaches_out: reachesOut }).catch((error) => ({
    problem: error.message,
    mistakes: [],
    columns: [],
    types: {},
  }));
  if (sample === draft.sample && table === draft.table) {
    // A rule that is half written leaves the last verdicts in view, dimmed.
    const isStale = preview.mistakes.length > 0 && Boolean(draft.preview?.result);
    draft.preview = isStale ? { ...draft.preview, mistakes: preview.mistakes, isStale } : preview;
  }
  update({ isJudging: false }, draft);
  if (draft.isOutdated) await refreshPreview(draft);
}

export function chooseSample(draft, sample, table = draft.table) {
  Object.assign(draft, { sample, table, preview: null, rule: null });
  remember(draft);
  refreshPreview(draft);
}

export const addFile = (file) =>
  attempt(`Copying ${file.name} into the folder…`, async () => {
    const name = await upload(file);
    await listFiles();
    return name;
  });

/** Opens the form of a contract that holds this mistake. */
export function showMistake(draft, { path }) {
  if (path.length) update({ tab: TAB_OF[path[0]] ?? "settings", open: JSON.stringify(path.slice(0, 2)) }, draft);
}

/** Tells whether it is saved. */
export async function save(draft, file = draft.file) {
  await draft.syncing;
  if (draft.mistakes.length) {
    if (!isFlow(draft)) showMistake(draft, draft.mistakes[0]);
    tell(`Not saved: ${inFormWords(draft.mistakes[0].message)}`, "bad");
    return false;
  }
  const { text } = draft;
  try {
    const { version } = await call("save", { file, text, version: file === draft.file ? draft.version : null });
    Object.assign(draft, { file, version, saved: text });
  } catch (error) {
    if (error.status === 409) update({ dialog: { kind: "conflict", message: error.message } });
    else tell(`Not saved: ${error.message}`, "bad");
    return false;
  }
  remember(draft);
  tell(`Saved ${file}`);
  await listFiles();
  return true;
}
