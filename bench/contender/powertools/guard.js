import { IdempotencyConfig, makeIdempotent } from '@aws-lambda-powertools/idempotency';
import { DynamoDBPersistenceLayer } from '@aws-lambda-powertools/idempotency/dynamodb';

// guard returns fn made idempotent by the key at path, and its configuration.
export function guard(path, fn, awsSdkV3Client) {
  // Requiring a key spares Powertools one evaluation of the path, and is what lambdaidem does.
  const config = new IdempotencyConfig({ eventKeyJmesPath: path, throwOnNoIdempotencyKey: true });
  const persistenceStore = new DynamoDBPersistenceLayer({ tableName: process.env.IDEMPOTENCY_TABLE, awsSdkV3Client });
  return { config, guarded: makeIdempotent(fn, { persistenceStore, config }) };
}

export function lambdaContext(deadline) {
  return { getRemainingTimeInMillis: () => deadline - Date.now() };
}
