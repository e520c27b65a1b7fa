// Powertools in the benchmark. It takes turns as ../contender.go describes.
import { randomUUID } from 'node:crypto';
import { createInterface } from 'node:readline';
import { BatchProcessor, EventType, processPartialResponse } from '@aws-lambda-powertools/batch';
import { DynamoDBClient, PutItemCommand, UpdateItemCommand } from '@aws-sdk/client-dynamodb';
import { guard, lambdaContext } from './guard.js';

const db = new DynamoDBClient();
const TableName = process.env.IDEMPOTENCY_TABLE;
const writes = {
  item: () => db.send(new PutItemCommand({ TableName, Item: { id: { S: `item#${randomUUID()}` } } })),
  counter: () =>
    db.send(
      new UpdateItemCommand({
        TableName,
        Key: { id: { S: 'counter' } },
        UpdateExpression: 'ADD tally :n',
        ExpressionAttributeValues: { ':n': { N: '1' } },
      }),
    ),
};

let runs = 0;
let write; // of this turn's function
const returning = (result) => async () => {
  runs++;
  if (write) await write();
  return result;
};

const processor = new BatchProcessor(EventType.SQS);
const message = guard('powertools_json(body).id', returning(undefined), db);
const event = guard('id', returning({ id: 'done' }), db);
const request = guard('headers."idempotency-key"', returning({ statusCode: 201, body: '{"id":"done"}' }), db);

// A guarded function that is given the context registers it by itself.
const functions = {
  event: (e, context) => event.guarded(e, context),
  http: (e, context) => request.guarded(e, context),
  sqs: (e, context, { Concurrency }) => {
    message.config.registerLambdaContext(context);
    return processPartialResponse(e, message.guarded, processor, { context, processInParallel: Concurrency > 1 });
  },
};

async function invoke(f, events) {
  const report = { Wall: [], Answers: [] };
  write = writes[f.Write];
  const before = process.cpuUsage();
  for (const text of events) {
    const began = performance.now();
    const answer = await functions[f.Kind](JSON.parse(text), lambdaContext(Date.now() + 60_000), f);
    report.Answers.push(JSON.stringify(answer));
    report.Wall.push(performance.now() - began);
  }
  const { user, system } = process.cpuUsage(before);
  return { ...report, CPU: (user + system) / 1000, Runs: runs };
}

let lines = [];
for await (const line of createInterface({ input: process.stdin })) {
  lines.push(line);
  const turn = JSON.parse(lines[0]);
  if (lines.length > turn.Events) {
    console.log(JSON.stringify(await invoke(turn.Function, lines.slice(1))));
    [lines, runs] = [[], 0];
  }
}
