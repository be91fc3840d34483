// Scores and settings as people read them.

import * as format from "../format.js";

const TITLES = {
  accuracy: "Accuracy", balanced_accuracy: "Balanced accuracy", f1: "F1", roc_auc: "ROC AUC",
  r2: "R²", mae: "Mean absolute error", rmse: "Root mean squared error",
};

export const scorings = Object.entries(TITLES);
export const scoringTitle = ({ scoring }) => TITLES[scoring];
export const isShare = ({ scoring }) => scoring.endsWith("accuracy");
export const isError = ({ scoring }) => scoring === "mae" || scoring === "rmse";
export const scoreText = (result, score) =>
  isShare(result) ? format.percent(score, 1) : isError(result) ? format.number(score) : score.toFixed(3);

/** All of a combination but its k. */
export const settingsText = ({ weights, scale, class_weight: classWeight }) =>
  `${weights} weights, scale ${format.scale(scale)}${classWeight === "balanced" ? ", balanced classes" : ""}`;
