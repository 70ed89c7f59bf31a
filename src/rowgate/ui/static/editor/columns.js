// The rules of each column: those that the contract declares, and the sample's others.

import { html, useState } from "../vendor/preact-htm.js";
import { Adder, isTrue } from "../forms/controls.js";
import { AddMenu, Field, Mistakes } from "../forms/fields.js";
import { Badge, Empty, useAnswer } from "../pieces.js";
import { call } from "../server.js";
import { fold, labelOf } from "../words.js";
import { Card, checksOf, Failures, unfold } from "./card.js";
import { Questions } from "./questions.js";

// What is offered without being asked for, by type. Every other key is in the menu.
const USUAL = { text: ["in", "pattern"], decimal: ["scale", "min", "max"], boolean: [], json: [] };
const BOUNDS = ["min", "max"];

export function columnNames(contract, draft) {
  const declared = contract.setting("columns").names;
  const own = new Map(declared.map((name) => [fold(name), name]));
  const arrived = (draft.preview?.columns ?? []).map((name) => own.get(fold(name)) ?? name);
  return [...new Set([...arrived, ...declared])];
}

export function Columns({ contract, draft }) {
  const [columns, names] = [contract.setting("columns"), columnNames(contract, draft)];
  function add(name, isLeft) {
    if (!names.includes(name)) columns.entry(name).set({});
    if (!isLeft) unfold("columns", name);
  }
  return html`
    ${!names.length && html`<${Empty} title="No columns yet"><p>Choose a sample to see its columns, or add one by name.</p><//>`}
    <${Mistakes} found=${columns.mistakes()} />
    <${Questions} draft=${draft} />
    <ul class="cards">
      ${names.map((name) => {
        const spot = columns.entry(name);
        const checks = checksOf(draft).filter(({ column, kind }) => column === name && spot.settings.includes(kind));
        return html`<${Card} key=${name} spot=${spot} title=${name} summary=${summary(spot)} checks=${checks}>
          <${Column} spot=${spot} checks=${checks} isDeclared=${columns.names.includes(name)} />
        <//>`;
      })}
    </ul>
    <${Adder} aria-label="Add a column" placeholder="Add a column by name, then Enter" onAdd=${add} />`;
}

function summary(spot) {
  const isOn = ({ lone }) => lone !== undefined && (isTrue(lone) || !/^(false|no)$/i.test(lone));
  const keys = spot.settings.filter((key) => !["type", "scale", "description"].includes(key) && isOn(spot.setting(key)));
  const words = [spot.setting("type").lone, ...keys.map((key) => labelOf(key).toLowerCase())].filter(Boolean);
  return words.join(", ") || "no rules";
}

function Column({ spot, checks, isDeclared }) {
  const [added, setAdded] = useState([]);
  const type = spot.setting("type").lone ?? "text";
  const usual = ["type", "required", ...(Object.hasOwn(USUAL, type) ? USUAL[type] : BOUNDS)];
  const given = spot.settings.filter((key) => spot.setting(key).value !== undefined);
  // A field stays once it has been shown, so that it does not vanish while it is emptied and typed again.
  const [seen] = useState(() => new Set());
  for (const key of [...given, ...added]) seen.add(key);
  const shown = [...new Set([...usual, ...seen])];

  function add(key) {
    const setting = spot.setting(key);
    const main = setting.part?.short ? setting.setting(setting.part.short) : setting;
    if (main.blank === true) setting.set(true);
    setAdded([...added, key]);
  }

  return html`
    ${shown.map((key) => {
      const setting = spot.setting(key);
      const failures = html`<${Failures} check=${checks.find((check) => check.kind === key)} />`;
      return html`<${Field} key=${key} spot=${setting} aside=${failures} unset=${key === "type" ? "not set (text)" : "none"} hinted=${added.includes(key)}>
        ${key === "pattern" && setting.lone && !setting.mistakes(true).length && html`<${PatternTester} pattern=${setting.lone} />`}
      <//>`;
    })}
    <${AddMenu} key="menu" label="Another rule" onAdd=${add}
      choices=${spot.settings.filter((key) => !shown.includes(key)).map((key) => [key, labelOf(key)])} />
    ${isDeclared && html`<button class="link danger" onClick=${() => (spot.change("remove"), unfold())}>Remove its rules</button>`}`;
}

function PatternTester({ pattern }) {
  const [value, setValue] = useState("");
  const { answer } = useAnswer(() => value && call("pattern", { pattern, value }), [pattern, value]);
  return html`<div class="tester">
    <input aria-label="Try a value" placeholder="Try a value" value=${value} onInput=${(event) => setValue(event.target.value)} />
    <span role="status">${answer && html`<${Badge} tone=${answer.matches ? "good" : "bad"}>${answer.matches ? "matches" : "no match"}<//>`}</span>
  </div>`;
}
