// Mouse, touch and keyboard on a plot.

const CLICK_PIXELS = 5;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
export const ZOOM_STEP = 1.6;

/** `onPoint` gets the pixel under the pointer or the keyboard's cursor, or null; `onPick` one that was chosen. */
export function listen(plot, handlers) {
  followPointers(plot, handlers);
  followKeys(plot, handlers);
  const onWheel = (event) => {
    event.preventDefault();
    handlers.onPoint(null);
    plot.zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), plot.pixelOf(event));
  };
  plot.canvas.addEventListener("wheel", onWheel, { passive: false });
}

function followPointers(plot, { onPoint, onPick }) {
  const { canvas } = plot;
  const down = new Map();
  const gap = (one, other) => Math.hypot(one[0] - other[0], one[1] - other[1]);
  const inside = ([column, row]) => column >= 0 && row >= 0 && column <= plot.frame.width && row <= plot.frame.height;
  let dragged = false;
  canvas.onpointerdown = (event) => {
    if (event.button) return;
    canvas.setPointerCapture(event.pointerId);
    dragged = down.set(event.pointerId, plot.pixelOf(event)).size > 1;
  };
  canvas.onpointermove = (event) => {
    const [before, now] = [down.get(event.pointerId), plot.pixelOf(event)];
    if (!before) return onPoint(inside(now) ? now : null);
    if (!(dragged ||= gap(before, now) > CLICK_PIXELS)) return;
    const other = [...down.values()].find((pixel) => pixel !== before);
    down.set(event.pointerId, now);
    onPoint(null);
    if (other) plot.zoom(gap(now, other) / gap(before, other) || 1, other);
    else plot.pan(now[0] - before[0], now[1] - before[1]);
  };
  canvas.onpointerup = (event) => {
    if (!down.delete(event.pointerId) || dragged || !inside(plot.pixelOf(event))) return;
    onPoint(null); // Or the tip would cover the neighbours.
    onPick(plot.pixelOf(event));
  };
  canvas.onpointercancel = (event) => down.delete(event.pointerId);
  canvas.onpointerleave = () => onPoint(null);
}

function followKeys(plot, { onPoint, onPick }) {
  let cursor = null;
  function move(direction, pixels) {
    const wanted = cursor.map((value, axis) => value + direction[axis] * pixels);
    cursor = wanted.map((value, axis) => Math.min([plot.frame.width, plot.frame.height][axis] - 10, Math.max(10, value)));
    if (String(cursor) !== String(wanted)) plot.pan(cursor[0] - wanted[0], cursor[1] - wanted[1]);
  }
  plot.canvas.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !(event.key in ARROWS || /^(Enter|[ +=0-])$/.test(event.key))) return;
    event.preventDefault();
    cursor ??= [plot.frame.width / 2, plot.frame.height / 2];
    if (event.key in ARROWS) move(ARROWS[event.key], event.shiftKey ? 40 : 8);
    else if (event.key === "0") plot.reset();
    else if ("+=-".includes(event.key)) plot.zoom(event.key === "-" ? 1 / ZOOM_STEP : ZOOM_STEP, cursor);
    else onPick(cursor);
    onPoint(cursor);
    plot.redraw();
  };
  plot.canvas.onblur = () => {
    cursor = null;
    onPoint(null);
  };
  plot.layers.push((context, _, theme) => {
    if (!cursor) return;
    context.fillStyle = theme.ink;
    context.fillRect(cursor[0] - 12, cursor[1] - 0.5, 24, 1);
    context.fillRect(cursor[0] - 0.5, cursor[1] - 12, 1, 24);
  });
}
