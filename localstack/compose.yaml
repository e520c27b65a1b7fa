# The servers that the tests run against. `stack.sh up` starts this file on free ports;
# a plain `docker compose up` uses each server's usual port.
services:
  localstack:
    # 4.14.0 is the last image that starts without an account token.
    image: ${LOCALSTACK_IMAGE:-localstack/localstack:4.14.0}
    ports:
      - 127.0.0.1:${LOCALSTACK_PORT-4566}:4566
    environment:
      SERVICES: dynamodb,iam,lambda,sns,sqs
      EAGER_SERVICE_LOADING: "1"
      DYNAMODB_IN_MEMORY: "1"
      DISABLE_EVENTS: "1"
      LOCALSTACK_AUTH_TOKEN: # passed through when set, for later images

  redis:
    image: redis:8
    command: [redis-server, --save, ""]
    ports:
      - 127.0.0.1:${REDIS_PORT-6379}:6379
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 1s
      retries: 60

  valkey:
    image: valkey/valkey:9
    command: [valkey-server, --save, ""]
    ports:
      - 127.0.0.1:${VALKEY_PORT-6380}:6379
    healthcheck:
      test: [CMD, valkey-cli, ping]
      interval: 1s
      retries: 60

  postgres:
    image: postgres:18
    command: [postgres, -c, max_connections=300]
    ports:
      - 127.0.0.1:${POSTGRES_PORT-5432}:5432
    environment:
      POSTGRES_HOST_AUTH_METHOD: trust
    healthcheck:
      # Over TCP, because the image's set-up phase already answers on the Unix socket.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, postgres]
      interval: 1s
      retries: 60
