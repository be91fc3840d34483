// A canvas with axes, which can be moved and zoomed. What it shows is drawn by its layers.

import { ticks } from "../format.js";

const MARGIN = { left: 58, bottom: 38, top: 4, right: 4 };
const MOST_STRETCH = 4; // Axes whose ranges differ more than this do not share a scale.
const ZOOM = { least: 0.2, most: 1e6 };

/** Pixels count from the top left corner of the area inside the axes. */
class Frame {
  constructor(left, top, stepX, stepY, width, height) {
    Object.assign(this, { left, top, stepX, stepY, width, height });
  }
  toPixel = (x, y) => [(x - this.left) / this.stepX, (this.top - y) / this.stepY];
  toData = (column, row) => [this.left + column * this.stepX, this.top - row * this.stepY];

  /** The place at a pixel, with no more digits than a pixel resolves. */
  roundedData(column, row) {
    const decimals = (step) => Math.min(100, Math.max(0, Math.ceil(-Math.log10(step))));
    return this.toData(column, row).map((value, axis) => Number(value.toFixed(decimals(axis ? this.stepY : this.stepX))));
  }
}

export class Plot {
  /** Each is called with the canvas's context, the frame and the theme's colours. */
  layers = [];
  frame = new Frame(0, 0, 1, 1, 1, 1);
  onMove = () => {};
  #bounds = [[0, 1], [0, 1]];
  #projection = { titles: ["", ""], units: [1, 1] };
  #centre = [0, 0];
  #zoom = 1;
  #isMoved = false;
  #pending = null;

  constructor(canvas, signal) {
    this.canvas = canvas;
    const observer = new ResizeObserver(() => this.#moved());
    observer.observe(canvas);
    signal.addEventListener("abort", () => observer.disconnect());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#moved(), { signal });
  }

  /** A view that the user has moved stays where it is, unless `isForced`. */
  fitTo(places, projection, isForced) {
    this.#projection = projection;
    if (this.#isMoved && !isForced) return this.#moved();
    this.#bounds = [0, 1].map((axis) => {
      const values = places.map((place) => place[axis]);
      const [low, high] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 0];
      const margin = 0.05 * (high - low) || (projection.isRigid ? 1e-3 : Math.max(1, Math.abs(low) * 1e-3));
      return [low - margin, high + margin];
    });
    this.reset();
  }

  reset() {
    this.#centre = this.#bounds.map(([low, high]) => (low + high) / 2);
    this.#zoom = 1;
    this.#isMoved = false;
    this.#moved();
  }

  pan(columns, rows) {
    this.#centre = this.frame.toData(this.frame.width / 2 - columns, this.frame.height / 2 - rows);
    this.#isMoved = true;
    this.#moved();
  }

  zoom(factor, pixel) {
    const zoom = Math.min(ZOOM.most, Math.max(ZOOM.least, this.#zoom * factor));
    const fixed = pixel ? this.frame.toData(...pixel) : this.#centre;
    this.#centre = this.#centre.map((value, axis) => fixed[axis] + ((value - fixed[axis]) * this.#zoom) / zoom);
    this.#zoom = zoom;
    this.#isMoved = true;
    this.#moved();
  }

  pixelOf(event) {
    const box = this.canvas.getBoundingClientRect();
    return [event.clientX - box.left - MARGIN.left, event.clientY - box.top - MARGIN.top];
  }

  /** Put an element of the canvas's container beside a pixel, on the side that has room. */
  placeBeside(element, [column, row]) {
    const left = column > this.frame.width / 2 ? column - element.offsetWidth - 12 : column + 12;
    const top = row > this.frame.height / 2 ? row - element.offsetHeight - 12 : row + 12;
    Object.assign(element.style, { left: `${Math.max(0, MARGIN.left + left)}px`, top: `${MARGIN.top + top}px` });
  }

  /** Resolves once drawn. Calls within one frame share the work. */
  redraw() {
    return (this.#pending ??= new Promise(requestAnimationFrame).then(() => {
      this.#pending = null;
      this.#draw();
    }));
  }

  #moved() {
    const width = Math.max(1, this.canvas.clientWidth - MARGIN.left - MARGIN.right);
    const height = Math.max(1, this.canvas.clientHeight - MARGIN.top - MARGIN.bottom);
    const { units, isRigid } = this.#projection;
    const fitting = this.#bounds.map(([low, high], axis) => (high - low) / units[axis] / [width, height][axis]);
    const shared = (isRigid || Math.max(...fitting) <= MOST_STRETCH * Math.min(...fitting)) && Math.max(...fitting);
    const [stepX, stepY] = fitting.map((step, axis) => ((shared || step) * units[axis]) / this.#zoom);
    const [x, y] = this.#centre;
    this.frame = new Frame(x - (stepX * width) / 2, y + (stepY * height) / 2, stepX, stepY, width, height);
    this.redraw();
    this.onMove();
  }

  #draw() {
    const { canvas, frame } = this;
    if (!canvas.isConnected) return;
    const style = getComputedStyle(canvas);
    const theme = Object.fromEntries(["card", "ink", "muted", "line", "bad"].map((name) => [name, style.getPropertyValue(`--${name}`)]));
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.translate(MARGIN.left, MARGIN.top);
    drawAxes(context, frame, theme, this.#projection);
    context.beginPath();
    context.rect(0, 0, frame.width, frame.height);
    context.clip();
    for (const layer of this.layers) {
      context.save();
      layer(context, frame, theme);
      context.restore();
    }
  }
}

function drawAxes(context, frame, theme, { titles: [across, up], highest = Infinity, shownAcross }) {
  const { width, height } = frame;
  const [right, bottom] = frame.toData(width, height);
  Object.assign(context, { font: "11.5px system-ui, sans-serif", fillStyle: theme.muted, strokeStyle: theme.line });
  context.strokeRect(-0.5, -0.5, width + 1, height + 1);
  Object.assign(context, { textAlign: "center", textBaseline: "middle" });
  for (const { value, text } of ticks(frame.left, right, Math.max(3, width / 70), 0, shownAcross)) {
    const [column] = frame.toPixel(value, 0);
    context.fillRect(column, height, 1, 4);
    if (column + context.measureText(text).width / 2 < width + MARGIN.right) context.fillText(text, column, height + 13);
  }
  context.fillText(across, width / 2, height + 30, width);
  context.rotate(-Math.PI / 2);
  context.fillText(up, -height / 2, 8 - MARGIN.left, height);
  context.rotate(Math.PI / 2);
  context.textAlign = "right";
  for (const { value, text } of up ? ticks(bottom, frame.top, Math.max(3, height / 45)) : []) {
    if (Math.abs(value) > highest) continue;
    const [, row] = frame.toPixel(0, value);
    context.fillRect(-4, row, 4, 1);
    context.fillText(text, -7, Math.max(row, 3), MARGIN.left - 22);
  }
}

/** The layer `paint`, kept as a picture until the frame changes or `forget` is called. */
export function cached(paint) {
  const picture = document.createElement("canvas");
  let painted = null;
  const layer = (context, frame, theme) => {
    if (painted !== frame) {
      [picture.width, picture.height] = [frame.width, frame.height].map((size) => Math.ceil(size * devicePixelRatio));
      const own = picture.getContext("2d");
      own.scale(devicePixelRatio, devicePixelRatio);
      paint(own, (painted = frame), theme);
    }
    context.drawImage(picture, 0, 0, picture.width / devicePixelRatio, picture.height / devicePixelRatio);
  };
  return Object.assign(layer, { forget: () => (painted = null) });
}

export function dot(context, [column, row], radius) {
  context.beginPath();
  context.arc(column, row, radius, 0, 2 * Math.PI);
}
