AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: The lambdaidem idempotency table, and the example functions that use it.

Parameters:
  ProviderUrl:
    Type: String
    Default: ""
    Description: The payment API that the order example calls. If it is empty, the example only logs its charges.

Globals:
  Function:
    Runtime: provided.al2023
    Architectures: [arm64]
    Handler: bootstrap
    MemorySize: 256
    Environment:
      Variables:
        IDEMPOTENCY_TABLE: !Ref IdempotencyTable
        # The dimension of idememf's metrics, so that one set of alarms covers every function.
        LAMBDAIDEM_SERVICE: !Ref AWS::StackName

Resources:
  # What every guarded function needs: this table and the policy below.

  IdempotencyTable:
    Type: AWS::DynamoDB::Table
    # With an empty table in its place, every redelivered event would run again.
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: id, AttributeType: S }
      KeySchema:
        - { AttributeName: id, KeyType: HASH }
      TimeToLiveSpecification: { AttributeName: expiration, Enabled: true }
      SSESpecification: { SSEEnabled: true }

  IdempotencyPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: The calls that dynamostore makes.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # A transaction has no action of its own: IAM checks each write in it.
          - Effect: Allow
            Resource: !GetAtt IdempotencyTable.Arn
            Action:
              - dynamodb:BatchGetItem
              - dynamodb:GetItem
              - dynamodb:PartiQLInsert
              - dynamodb:PartiQLUpdate
              - dynamodb:PutItem

  # examples/sqs-consumer: topic -> queue -> function -> payment provider and stock table.

  StockTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: sku, AttributeType: S }
      KeySchema:
        - { AttributeName: sku, KeyType: HASH }
      SSESpecification: { SSEEnabled: true }

  OrdersTopic:
    Type: AWS::SNS::Topic

  OrdersSubscription:
    Type: AWS::SNS::Subscription
    DependsOn: OrdersQueuePolicy
    Properties:
      TopicArn: !Ref OrdersTopic
      Protocol: sqs
      Endpoint: !GetAtt OrdersQueue.Arn
      RawMessageDelivery: true # the body is the order itself, with no SNS envelope

  OrdersQueue:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: 180 # six function timeouts, as AWS advises
      SqsManagedSseEnabled: true
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt OrdersDeadLetterQueue.Arn
        maxReceiveCount: 5

  OrdersDeadLetterQueue:
    Type: AWS::SQS::Queue
    Properties:
      MessageRetentionPeriod: 1209600 # 14 days, which is also how long the guard remembers a key
      SqsManagedSseEnabled: true

  OrdersQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref OrdersQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: sns.amazonaws.com }
            Action: sqs:SendMessage
            Resource: !GetAtt OrdersQueue.Arn
            Condition:
              ArnEquals: { aws:SourceArn: !Ref OrdersTopic }

  OrdersFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: go1.x
    Properties:
      CodeUri: examples/sqs-consumer
      Timeout: 30
      Role: !GetAtt OrdersRole.Arn
      LoggingConfig:
        LogGroup: !Ref OrdersLogGroup
      Environment:
        Variables:
          PROVIDER_URL: !Ref ProviderUrl
          STOCK_TABLE: !Ref StockTable
      Events:
        Orders:
          Type: SQS
          Properties:
            Queue: !GetAtt OrdersQueue.Arn
            BatchSize: 10
            # Under idemsqs.Wrap, this keeps Lambda polling at full speed when a message fails.
            # A function that sets SQSOptions.ReportBatchItemFailures without Wrap loses
            # its failed messages if this line is missing.
            FunctionResponseTypes: [ReportBatchItemFailures]

  OrdersLogGroup:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: 30

  # Written out, because the role that SAM would generate may read every queue in the account.
  OrdersRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: lambda.amazonaws.com }
            Action: sts:AssumeRole
      ManagedPolicyArns: [!Ref IdempotencyPolicy]
      Policies:
        - PolicyName: orders
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Resource: !GetAtt StockTable.Arn
                Action: [dynamodb:UpdateItem]
              # idemsqs.Wrap makes these calls. A batch call needs the plain action.
              - Effect: Allow
                Resource: !GetAtt OrdersQueue.Arn
                Action: [sqs:ChangeMessageVisibility, sqs:DeleteMessage, sqs:GetQueueAttributes, sqs:GetQueueUrl]
              # Lambda itself polls the queue, with two of those and this, and writes the log.
              - Effect: Allow
                Resource: !GetAtt OrdersQueue.Arn
                Action: [sqs:ReceiveMessage]
              - Effect: Allow
                Resource: !GetAtt OrdersLogGroup.Arn
                Action: [logs:CreateLogStream, logs:PutLogEvents]

  # examples/apigw-payments: HTTP API -> function -> accounts and payments tables.

  AccountsTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: id, AttributeType: S }
      KeySchema:
        - { AttributeName: id, KeyType: HASH }
      SSESpecification: { SSEEnabled: true }

  PaymentsTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: id, AttributeType: S }
      KeySchema:
        - { AttributeName: id, KeyType: HASH }
      SSESpecification: { SSEEnabled: true }

  PaymentsApi:
    Type: AWS::Serverless::HttpApi
    Properties:
      # The caller's verified ARN owns their accounts, and is the scope of their keys.
      Auth:
        EnableIamAuthorizer: true
        DefaultAuthorizer: AWS_IAM

  PaymentsFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: go1.x
    Properties:
      CodeUri: examples/apigw-payments
      Timeout: 10 # within the 30 seconds that an HTTP API waits
      Role: !GetAtt PaymentsRole.Arn
      LoggingConfig:
        LogGroup: !Ref PaymentsLogGroup
      Environment:
        Variables:
          ACCOUNTS_TABLE: !Ref AccountsTable
          PAYMENTS_TABLE: !Ref PaymentsTable
      Events:
        Create:
          Type: HttpApi
          Properties: { ApiId: !Ref PaymentsApi, Method: POST, Path: /payments }
        Get:
          Type: HttpApi
          Properties: { ApiId: !Ref PaymentsApi, Method: GET, Path: "/payments/{id}" }

  PaymentsLogGroup:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: 30

  PaymentsRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: lambda.amazonaws.com }
            Action: sts:AssumeRole
      ManagedPolicyArns: [!Ref IdempotencyPolicy]
      Policies:
        - PolicyName: payments
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Resource: !GetAtt AccountsTable.Arn
                Action: [dynamodb:GetItem, dynamodb:UpdateItem]
              - Effect: Allow
                Resource: !GetAtt PaymentsTable.Arn
                Action: [dynamodb:GetItem, dynamodb:PutItem]
              - Effect: Allow
                Resource: !GetAtt PaymentsLogGroup.Arn
                Action: [logs:CreateLogStream, logs:PutLogEvents]

  # Alarms and a dashboard, on the metrics of lambdaidem/idememf. docs/operating.md says what to do for each alarm.

  AlarmTopic:
    Type: AWS::SNS::Topic

  # Some failures are normal, such as a declined card, so this watches their share. Tune it to yours.
  FailureAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Over a quarter of new work is ending in stored failures, which no redelivery will run again.
      Metrics:
        - Id: share
          Label: Percentage of new work that failed
          Expression: IF(failed >= 5, 100 * failed / (failed + FILL(ran, 0)), 0)
        - Id: failed
          ReturnData: false
          MetricStat:
            Metric: { Namespace: lambdaidem, MetricName: Failed, Dimensions: [{ Name: Service, Value: !Ref AWS::StackName }] }
            Stat: Sum
            Period: 300
        - Id: ran
          ReturnData: false
          MetricStat:
            Metric: { Namespace: lambdaidem, MetricName: Ran, Dimensions: [{ Name: Service, Value: !Ref AWS::StackName }] }
            Stat: Sum
            Period: 300
      EvaluationPeriods: 2
      DatapointsToAlarm: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 25
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  StoreErrorAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The idempotency store is failing, so work is being refused.
      Namespace: lambdaidem
      MetricName: StoreError
      Dimensions: [{ Name: Service, Value: !Ref AWS::StackName }]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 5
      DatapointsToAlarm: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  LeaseLostAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A key was taken over from a live owner. Effects that are not staged may have happened twice.
      Namespace: lambdaidem
      MetricName: LeaseLost
      Dimensions: [{ Name: Service, Value: !Ref AWS::StackName }]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 5
      DatapointsToAlarm: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  NotRecordedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Work was done but not recorded, so a duplicate may do it again.
      Namespace: lambdaidem
      MetricName: NotRecorded
      Dimensions: [{ Name: Service, Value: !Ref AWS::StackName }]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 5
      DatapointsToAlarm: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  StoreLatencyAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The idempotency store's p99 latency is above 100 ms.
      Namespace: lambdaidem
      MetricName: StoreLatency
      Dimensions: [{ Name: Service, Value: !Ref AWS::StackName }]
      ExtendedStatistic: p99
      EvaluateLowSampleCountPercentile: ignore # or the first connection of a cold start would be the p99
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 100
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  DeadLetterAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Orders are waiting in the dead-letter queue.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{ Name: QueueName, Value: !GetAtt OrdersDeadLetterQueue.QueueName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: ignore # an idle queue stops reporting
      AlarmActions: [!Ref AlarmTopic]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardBody: !Sub |
        {
          "widgets": [
            {"type": "alarm", "width": 24, "height": 2, "properties": {"title": "Alarms", "alarms": [
              "${FailureAlarm.Arn}", "${StoreErrorAlarm.Arn}", "${LeaseLostAlarm.Arn}", "${NotRecordedAlarm.Arn}", "${StoreLatencyAlarm.Arn}", "${DeadLetterAlarm.Arn}"
            ]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Work and duplicates", "region": "${AWS::Region}", "stat": "Sum", "period": 60,
              "metrics": [
                ["lambdaidem", "Ran", "Service", "${AWS::StackName}"],
                ["lambdaidem", "Failed", "Service", "${AWS::StackName}"],
                ["lambdaidem", "Replayed", "Service", "${AWS::StackName}"],
                ["lambdaidem", "FailureReplayed", "Service", "${AWS::StackName}"],
                ["lambdaidem", "InProgress", "Service", "${AWS::StackName}"]
              ]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Not done", "region": "${AWS::Region}", "stat": "Sum", "period": 60,
              "metrics": [
                ["lambdaidem", "Released", "Service", "${AWS::StackName}"],
                ["lambdaidem", "NotStarted", "Service", "${AWS::StackName}"],
                ["lambdaidem", "SetAside", "Service", "${AWS::StackName}"],
                ["lambdaidem", "Mismatch", "Service", "${AWS::StackName}"],
                ["lambdaidem", "Refused", "Service", "${AWS::StackName}"]
              ]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Doubt", "region": "${AWS::Region}", "stat": "Sum", "period": 60,
              "metrics": [
                ["lambdaidem", "RanInDoubt", "Service", "${AWS::StackName}"],
                ["lambdaidem", "InDoubt", "Service", "${AWS::StackName}"],
                ["lambdaidem", "LeaseLost", "Service", "${AWS::StackName}"],
                ["lambdaidem", "NotRecorded", "Service", "${AWS::StackName}"]
              ]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Store faults", "region": "${AWS::Region}", "stat": "Sum", "period": 60,
              "metrics": [
                ["lambdaidem", "StoreError", "Service", "${AWS::StackName}"],
                ["lambdaidem", "StoreTryFailed", "Service", "${AWS::StackName}"]
              ]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Store latency", "region": "${AWS::Region}", "stat": "p99", "period": 60,
              "metrics": [
                ["lambdaidem", "StoreLatency", "Service", "${AWS::StackName}"],
                ["lambdaidem", "StoreLatency", "Service", "${AWS::StackName}", {"stat": "p50"}]
              ]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Dead letters", "region": "${AWS::Region}", "stat": "Maximum", "period": 60,
              "metrics": [
                ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${OrdersDeadLetterQueue.QueueName}"]
              ]}}
          ]
        }

Outputs:
  AlarmTopic:
    Description: Subscribe to it, or the alarms tell nobody.
    Value: !Ref AlarmTopic
  IdempotencyTable:
    Value: !Ref IdempotencyTable
  IdempotencyPolicy:
    Description: Attach it to the role of any other function that uses the table.
    Value: !Ref IdempotencyPolicy
  StockTable:
    Value: !Ref StockTable
  OrdersTopic:
    Value: !Ref OrdersTopic
  OrdersDeadLetterQueue:
    Value: !Ref OrdersDeadLetterQueue
  AccountsTable:
    Value: !Ref AccountsTable
  PaymentsUrl:
    Value: !Sub https://${PaymentsApi}.execute-api.${AWS::Region}.${AWS::URLSuffix}/payments
