// When the control that has the focus leaves the page or is disabled, the focus goes to its nearest neighbour, not back to the top.

const CONTROLS = ":is(button, input, select, textarea, a):not(:disabled, [hidden], [tabindex='-1'])";

export function keepFocus() {
  let around = [];
  addEventListener("focusin", (event) => (around = event.composedPath()));
  const observer = new MutationObserver(() => {
    const [last] = around;
    if (!last || (last.isConnected && !last.disabled) || ![document.body, last].includes(document.activeElement)) return;
    const nearest = around.find((element) => element.isConnected && element.querySelector(CONTROLS));
    nearest?.querySelector(CONTROLS).focus({ preventScroll: true });
  });
  observer.observe(document.body, { childList: true, subtree: true, attributeFilter: ["disabled"] });
}
