// Makes a pool through the client that swagger-typescript-api generates from
// /openapi.json. It casts no reply: the document's types have to be enough.
import { Api, type HttpResponse, type RpcStatus, type V1NodePool } from "./api.js";

declare const process: { argv: string[]; env: Record<string, string> };

const api = new Api({
  baseUrl: process.argv[2],
  securityWorker: () => ({ headers: { Authorization: `Bearer ${process.env.NODEPOOL_TOKEN}` } }),
}).v1;

const spec: V1NodePool = {
  shape: { vcpus: 4, memoryGib: 16 },
  allocation: { capacityType: "SPOT" },
  size: { desired: 3 },
  labels: { team: "ml" },
};

let { data: operation } = await api.nodePoolServiceCreateNodePool("gke-demo", { nodePoolId: "ml" }, spec);
console.log(`${operation.metadata?.verb} by ${operation.metadata?.caller}`);
while (!operation.done) {
  operation = (await api.operationsWaitOperation(operation.name!.split("/")[1], { timeout: "5s" })).data;
}
if (operation.response?.["@type"] !== "type.googleapis.com/nodepool.v1.NodePool") {
  throw new Error(operation.error?.message);
}
const pool: V1NodePool = operation.response;
console.log(`${pool.name} has ${pool.status?.readyNodes} nodes`);

await api
  .nodePoolServicePlanNodePool("gke-demo", "bad", { ...spec, shape: { vcpus: -1 } })
  .catch(({ error }: HttpResponse<unknown, RpcStatus>) => {
    for (const detail of error.details ?? []) {
      if (detail["@type"] === "type.googleapis.com/google.rpc.BadRequest") {
        console.log(`refused: ${detail.fieldViolations?.map((violation) => violation.field)}`);
      }
    }
  });
