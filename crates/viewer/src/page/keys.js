// The keyboard. page.html lists these keys for the reader.

const PAN_STEP = 120;
const ZOOM_STEP = 1.25;
/** @type {Record<string, [number, number] | undefined>} */
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** @param {KeyboardEvent} event @param {FindingList} findings */
function onKey(event, findings) {
  const target = /** @type {Element} */ (event.target);
  if (event.ctrlKey || event.metaKey || event.altKey || target.matches("input, select")) return;
  const stage = Stage.active;
  const { camera, selected } = stage;
  const direction = DIRECTIONS[event.key];
  if (direction) {
    stage.viewport.focus();
    if (event.shiftKey) camera.pan(-direction[0] * PAN_STEP, -direction[1] * PAN_STEP);
    else stage.step(...direction);
    return event.preventDefault();
  }
  switch (event.key) {
    case "Enter":
    case " ":
      if (target.matches("button")) return;
      if (selected !== undefined) stage.toggle(selected);
      break;
    case "Backspace":
      if (selected !== undefined) stage.toggle(stage.parents[selected]);
      break;
    case "Escape":
      return stage.select(undefined);
    case "+":
    case "=":
      camera.zoom(ZOOM_STEP);
      break;
    case "-":
      camera.zoom(1 / ZOOM_STEP);
      break;
    case "0":
      camera.fit(stage.bounds, SCALES.least);
      break;
    case "n":
    case "p":
      findings.advance(event.key === "n" ? 1 : -1);
      break;
    case "/":
      byId("search").focus();
      /** @type {HTMLInputElement} */ (byId("search")).select();
      break;
    case "t":
      byId("theme").click();
      break;
    case "?":
      byId("keys").togglePopover();
      break;
    default:
      return;
  }
  event.preventDefault();
}

