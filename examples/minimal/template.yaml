Transform: AWS::Serverless-2016-10-31
Resources:
  IdempotencyTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: Retain # with an empty table, every duplicate would run again
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: id, AttributeType: S}]
      KeySchema: [{AttributeName: id, KeyType: HASH}]
      TimeToLiveSpecification: {AttributeName: expiration, Enabled: true}

  SalesTable:
    Type: AWS::DynamoDB::Table
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: sku, AttributeType: S}]
      KeySchema: [{AttributeName: sku, KeyType: HASH}]

  Orders:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: 180
      RedrivePolicy: {deadLetterTargetArn: !GetAtt FailedOrders.Arn, maxReceiveCount: 5}

  FailedOrders:
    Type: AWS::SQS::Queue
    Properties: {MessageRetentionPeriod: 1209600}

  Sell:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: go1.x}
    Properties:
      CodeUri: .
      Runtime: provided.al2023
      Handler: bootstrap
      Timeout: 30
      Environment:
        Variables:
          IDEMPOTENCY_TABLE: !Ref IdempotencyTable
          SALES_TABLE: !Ref SalesTable
      Events:
        Orders: {Type: SQS, Properties: {Queue: !GetAtt Orders.Arn}}
      Policies:
        - Statement:
            - Effect: Allow
              Resource: !GetAtt IdempotencyTable.Arn
              Action: [dynamodb:BatchGetItem, dynamodb:GetItem, dynamodb:PartiQLInsert, dynamodb:PartiQLUpdate, dynamodb:PutItem]
            - Effect: Allow
              Resource: !GetAtt SalesTable.Arn
              Action: [dynamodb:UpdateItem]

Outputs:
  QueueURL: {Value: !Ref Orders}
