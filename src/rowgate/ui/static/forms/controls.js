// One control for each shape of value.

import { html, useRef, useState } from "../vendor/preact-htm.js";
import { IconButton } from "../pieces.js";
import { state } from "../state.js";

const CODE = ["check", "filter", "when", "where", "clean", "expr", "pattern", "measure", "order_by", "sql", "if"];
// The lists of suggestions that the editor holds, by the keys that they suit.
const SUGGESTIONS = {
  columns: ["by", "select", "drop", "column"],
  tables: ["table", "like"],
  files: ["from"],
};

const suggestionsFor = (key) => Object.keys(SUGGESTIONS).find((list) => SUGGESTIONS[list].includes(key));

export const isTrue = (value) => /^(true|yes)$/i.test(value);

/** The document lags behind a change until the server has answered; meanwhile the control shows what was entered. */
export function useEntered(value) {
  const entered = useRef(null);
  if (!state.draft.syncing) entered.current = null;
  const enter = (given, send) => {
    entered.current = { given };
    send(given);
  };
  return [entered.current ? entered.current.given : value, enter];
}

export function Text({ spot, ...more }) {
  const [text, enter] = useEntered(spot.value ?? "");
  const onInput = (event) => enter(event.target.value, (given) => (given ? spot.set(given) : spot.clear()));
  const shared = { value: text, onInput, spellcheck: false, class: CODE.includes(spot.key) ? "code" : "", ...more };
  if (typeof text !== "string") return html`<input disabled value="Written out in the YAML" ...${more} />`;
  if (more.rows || spot.key === "sql" || text.includes("\n")) return html`<textarea rows="3" ...${shared} />`;
  return html`<input autocomplete="off" placeholder=${spot.schema.default ?? (spot.key.endsWith?.("_above") ? "10, or 5%" : "")} list=${suggestionsFor(spot.key)} ...${shared} />`;
}

/** `whole` is what goes when the control is put back to its default. */
export function Choice({ spot, whole = spot, unset = "none", ...more }) {
  const fallback = spot.schema.default;
  const [chosen, enter] = useEntered(spot.value ?? fallback ?? "");
  const send = (given) => (given && given !== fallback ? spot.set(given) : whole.change("remove"));
  return html`<select value=${chosen} onChange=${(event) => enter(event.target.value, send)} ...${more}>
    ${!fallback && html`<option value="">${unset}</option>`}
    ${spot.shapes[0].enum.map((option) => html`<option value=${option}>${option}</option>`)}
  </select>`;
}

export function Tick({ spot, whole = spot, ...more }) {
  const fallback = spot.schema.default ?? false;
  const [isOn, enter] = useEntered(spot.value === undefined ? fallback : isTrue(spot.value));
  const send = (given) => (given === fallback && !spot.isKind ? whole.change("remove") : spot.set(given));
  return html`<input type="checkbox" checked=${isOn} onChange=${(event) => enter(event.target.checked, send)} ...${more} />`;
}

/** A box whose text is handed over on Enter, or when it is left. */
export function Adder({ onAdd, ...more }) {
  const [text, setText] = useState("");
  function add(event) {
    const given = event.target.value.trim();
    event.target.value = "";
    setText("");
    if (given) onAdd(given, event.type === "blur");
  }
  const onKeyDown = (event) => event.key === "Enter" && add(event);
  return html`<input value=${text} autocomplete="off" onInput=${(event) => setText(event.target.value)}
    onKeyDown=${onKeyDown} onBlur=${add} ...${more} />`;
}

export function Chips({ spot, ...more }) {
  return html`<div class="chips">
    ${spot.items.map(
      (item) => html`<span class="chip">
        ${String(item.value ?? "")}
        <${IconButton} icon="close" label="Remove ${item.value}" onClick=${() => item.change("remove")} />
      </span>`,
    )}
    <${Adder} key="new" placeholder="Type, then Enter" list=${suggestionsFor(spot.key)}
      onAdd=${(value) => spot.change("append", value)} ...${more} />
  </div>`;
}
