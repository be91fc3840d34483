// What is drawn over the points: a query's neighbours, outliers, and the point under the pointer.

import { css } from "../colours.js";
import { dot } from "./plot.js";

export function drawAnswer(context, frame, theme, answer, projection, colours) {
  const pixelOf = (vector) => frame.toPixel(...projection.place(vector));
  const { neighbors } = answer;
  Object.assign(context, { strokeStyle: theme.ink, lineWidth: 1.2 });
  context.beginPath();
  for (const { vector } of neighbors) {
    context.moveTo(...pixelOf(answer.origin));
    context.lineTo(...pixelOf(vector));
  }
  context.stroke();
  for (const { vector, value } of neighbors) {
    context.fillStyle = css(colours.of(value));
    dot(context, pixelOf(vector), 4.5);
    context.fill();
    context.stroke();
  }
  Object.assign(context, { fillStyle: theme.card, lineWidth: 2.5 });
  dot(context, pixelOf(answer.origin), 4.5);
  context.fill();
  context.stroke();
}

/** An outlier need not be in the sample, so it gets a dot of its own. */
export function drawOutliers(context, frame, theme, outliers, projection) {
  Object.assign(context, { fillStyle: theme.bad, strokeStyle: theme.bad, textAlign: "left", font: "600 11.5px system-ui, sans-serif" });
  outliers.forEach(({ vector }, rank) => {
    const pixel = frame.toPixel(...projection.place(vector));
    dot(context, pixel, 1.5);
    context.fill();
    drawRing(context, pixel, 8, theme.bad);
    context.fillText(rank + 1, pixel[0] + 10, pixel[1] - 6);
  });
}

export function drawRing(context, pixel, radius, colour) {
  Object.assign(context, { strokeStyle: colour, lineWidth: 1.5 });
  dot(context, pixel, radius);
  context.stroke();
}
