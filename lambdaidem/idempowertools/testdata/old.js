// The old function. Each line of input is one delivery, and gets one line of output.
import { createInterface } from 'node:readline';
import { IdempotencyConfig, makeIdempotent } from '@aws-lambda-powertools/idempotency';
import { DynamoDBPersistenceLayer } from '@aws-lambda-powertools/idempotency/dynamodb';
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';

const awsSdkV3Client = new DynamoDBClient({});

function deliver({ event, table, config, keyPrefix, timeLeft, ending, response }) {
  return new Promise((answer) => {
    let outcome = 'replayed';
    const work = async () => {
      outcome = 'ran';
      if (ending === 'throw') throw new RangeError('no stock');
      if (ending === 'hang') await new Promise(() => answer(outcome));
      return response;
    };
    const handler = makeIdempotent(work, {
      persistenceStore: new DynamoDBPersistenceLayer({ ...table, awsSdkV3Client }),
      config: new IdempotencyConfig(config),
      keyPrefix,
    });
    const context = timeLeft ? { getRemainingTimeInMillis: () => timeLeft } : undefined;
    handler(JSON.parse(event), context).then(() => answer(outcome), (error) => answer(error.name));
  });
}

for await (const line of createInterface({ input: process.stdin })) {
  console.log(await deliver(JSON.parse(line)));
}
awsSdkV3Client.destroy();
