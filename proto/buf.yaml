version: v2
lint:
  use: [STANDARD]
  # The service's name is released, and its stream shares Detect's two messages by design.
  except:
    - SERVICE_SUFFIX
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
  # Other projects define these.
  ignore: [grpc, inference]
breaking:
  use: [FILE]
