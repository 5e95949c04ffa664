// Runs each line of stdin, a statement as a JSON string, on chDB. Answers with a line of JSON.
import { Buffer } from "node:buffer";
import process from "node:process";
import { createInterface } from "node:readline";
import { Session } from "chdb";

const [folder, settings] = process.argv.slice(2);
const session = new Session(folder, { connectionArgs: [`--config-file=${settings}`] });
for await (const line of createInterface({ input: process.stdin })) {
  const answer = await session.queryAsync(JSON.parse(line), { format: "RowBinary" }).then(
    (result) => ({ rows: Buffer.from(result.bytes()).toString("base64") }),
    (error) => ({ error: error.message }),
  );
  process.stdout.write(`${JSON.stringify(answer)}\n`);
}
