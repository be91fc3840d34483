// A program as users write it against the generated types, with no cast.
import createClient from "openapi-fetch";
import type { paths } from "./schema.js";

export async function main(baseUrl: string, name: string) {
  const api = createClient<paths>({ baseUrl });
  const params = { path: { name } };
  const ok = <T>({ data, error }: { data?: T; error?: { detail: string } }): T => {
    if (data === undefined) throw new Error(error?.detail);
    return data;
  };

  const index = ok(await api.POST("/indexes", { body: { name, dimension: 2 } }));
  const body = { vectors: [[2, 3], [5, 4]], ids: ["a", "b"], labels: ["red", "blue"], metadata: [{ n: 1 }, { n: 3 }] };
  const written = ok(await api.POST("/indexes/{name}/vectors", { params, body }));
  const page = ok(await api.POST("/indexes/{name}/vectors/list", { params, body: { filter: { n: { $gt: 2 } } } }));
  const one = ok(await api.POST("/indexes/{name}/query", { params, body: { vector: [2, 3], k: 1 } }));
  const queries = { vectors: [[5, 4]], k: 1 };
  const batch = ok(await api.POST("/indexes/{name}/query/batch", { params, body: { ...queries, include: ["vector"] } }));
  const votes = ok(await api.POST("/indexes/{name}/classify/batch", { params, body: queries }));
  const means = ok(await api.POST("/indexes/{name}/regress/batch", { params, body: { ...queries, target: "n" } }));
  const counts = ok(await api.POST("/indexes/{name}/count", { params, body: { vectors: [[5, 4]], radius: 9 } }));
  const pairs = ok(await api.POST("/indexes/{name}/pairs", { params, body: { radius: 9 } }));
  const scores = ok(await api.POST("/indexes/{name}/outliers", { params, body: { k: 1 } }));
  const missing = await api.GET("/indexes/{name}/vectors/{id}", { params: { path: { name, id: "c" } } });

  const vector: number[] | undefined = page.vectors?.[0];
  const nearest: number | string = batch.ids[0][0];
  const numbers: number[] = [batch.distances[0][0], counts.counts[0], pairs.distances.length, scores.scores[0]];
  return [
    index.dimension, written.count, vector, one.neighbors[0].id, nearest, batch.vectors?.[0][0], votes.labels[0],
    means.values[0], numbers, missing.error?.code,
  ];
}
