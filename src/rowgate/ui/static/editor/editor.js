// The editor's screen: rules, data and YAML side by side, and what is done with the file as a whole.

import { html, useState } from "../vendor/preact-htm.js";
import { closeDialog, Dialog, Icon, Problem } from "../pieces.js";
import { call } from "../server.js";
import { filesOf, update } from "../state.js";
import { seenFrom, stem } from "../words.js";
import { Data } from "./data.js";
import { backToFlow, isDirty, isFlow, openDraft, save, showsFlow } from "./draft.js";
import { Flow } from "./flow.js";
import { contractOf, Rules } from "./rules.js";
import { Yaml } from "./yaml.js";

export function Editor({ draft }) {
  const contract = !showsFlow(draft) && contractOf(draft);
  return html`<main class="editor ${contract ? "" : "of-flow"}">
    ${contract ? html`<${Rules} contract=${contract} draft=${draft} /><${Data} contract=${contract} draft=${draft} />` : html`<${Flow} draft=${draft} />`}
    <${Yaml} key="yaml" draft=${draft} />
    <datalist id="files">${filesOf("data").map(({ name }) => html`<option value=${seenFrom(draft.file, name)} />`)}</datalist>
  </main>`;
}

export async function saveOrAsk(draft) {
  // Some boxes hand over their text only when they are left.
  const box = document.activeElement;
  box.blur();
  box.focus();
  await draft.syncing;
  if (draft.version || draft.mistakes.length) await save(draft);
  else update({ dialog: { kind: "name" } });
}

export function FileTools({ draft }) {
  async function run() {
    await draft.syncing;
    if (!draft.version && !draft.mistakes.length) update({ dialog: { kind: "name", next: { kind: "run" } } });
    else if ((draft.version && !isDirty(draft)) || (await save(draft))) update({ dialog: { kind: "run" } });
  }
  return html`<div class="file-tools">
    ${(draft.flow || draft.table !== null) && html`<button onClick=${() => backToFlow(draft)}><${Icon} name="left" /> Back to the flow</button>`}
    <h1>${draft.file}${draft.table !== null && ` › ${draft.table}`}</h1>
    <span class="hint saved">${!draft.version ? "Not saved yet" : isDirty(draft) ? "Unsaved changes" : "Saved"}</span>
    <button onClick=${() => update({ dialog: { kind: "export" } })}>Export</button>
    <button title="Ctrl+S" onClick=${() => saveOrAsk(draft)}>Save</button>
    <button class="primary" onClick=${run}>Run</button>
  </div>`;
}

/** Asks for a new file's name, or for another one where the file on disk is in the way. */
export function SaveDialog({ draft, message, next = null }) {
  const [name, setName] = useState(message ? draft.file.replace(/(\.\w+)?$/, "-mine.yaml") : draft.file);
  async function onSubmit(event) {
    event.preventDefault();
    if (await save(draft, /\.ya?ml$/i.test(name) ? name : `${name}.yaml`)) update({ dialog: next });
  }
  function reload() {
    closeDialog();
    openDraft("open", { file: draft.file }, { discards: true, sample: draft.sample, flow: draft.flow });
  }
  return html`<${Dialog} title=${message ? "Not saved" : "Save"}>
    <form class="group" onSubmit=${onSubmit}>
      ${message && html`<${Problem}>${message}<//>`}
      <label class="field">File name<input required value=${name} onInput=${(event) => setName(event.target.value)} /></label>
      <div class="buttons">
        ${message && draft.version && html`<button type="button" onClick=${reload}>Discard mine and load it</button>`}
        <button class="primary">${message ? "Save under this name" : "Save"}</button>
      </div>
    </form>
  <//>`;
}

export function ExportDialog({ draft }) {
  const [outcome, setOutcome] = useState({});
  async function download(language, suffix) {
    try {
      const exported = language ? await call("exported", { file: draft.file, text: draft.text, language }) : draft;
      const href = URL.createObjectURL(new Blob([exported.text]));
      Object.assign(document.createElement("a"), { href, download: stem(draft.file) + suffix }).click();
      URL.revokeObjectURL(href);
      setOutcome({ leftOut: exported.left_out });
    } catch (error) {
      setOutcome({ error: error.message });
    }
  }
  const others = [["odcs", ".odcs.yaml", "Open Data Contract Standard"], ["jsonschema", ".schema.json", "JSON Schema"]];
  return html`<${Dialog} title="Export">
    <div class="group">
      ${[[null, ".yaml", "rowgate YAML"], ...(isFlow(draft) ? [] : others)].map(
        ([language, suffix, label]) => html`<button class="choice" onClick=${() => download(language, suffix)}>
          <b>${label}</b> <span>${stem(draft.file)}${suffix}</span>
        </button>`,
      )}
      ${outcome.error && html`<${Problem}>${outcome.error}<//>`}
      ${outcome.leftOut?.length > 0 && html`<p class="note warn" role="status">${["Left out:", ...outcome.leftOut].join("\n")}</p>`}
    </div>
  <//>`;
}
