// An edit names a list's item by where it was drawn, which edits that still await their answer may have changed.

const nameOf = (path) => JSON.stringify(path.map((segment) => segment.key ?? segment));

/** The change as it must read once the earlier one is made. Null if its item is gone by then. */
export function after(change, earlier) {
  const depth = earlier.path.length - 1;
  const [from, at] = [earlier.path[depth], change?.path[depth]];
  const shifts = ["remove", "move"].includes(earlier.kind) && typeof from === "number" && typeof at === "number";
  if (!shifts || nameOf(change.path.slice(0, depth)) !== nameOf(earlier.path.slice(0, depth))) return change;
  if (at === from && earlier.kind === "remove") return null;
  const closed = at - (at > from);
  const now = at === from ? earlier.value : closed + (earlier.kind === "move" && closed >= earlier.value);
  const isMoved = change.kind === "move" && change.path.length === depth + 1;
  return { ...change, path: change.path.with(depth, now), value: isMoved ? Math.max(change.value + now - at, 0) : change.value };
}
