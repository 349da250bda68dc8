# gRPC calls, one of them streaming, and a flow that mixes gRPC with HTTP.
# The types come from the server's reflection.
#
#   go run ./examples/api
#   loadgen run examples/scenarios/grpc.yaml
base_url: grpc://127.0.0.1:9202
data: users.csv
rate: 200
duration: 10s

requests:
  - name: get
    weight: 6
    url: /example.Stock/Get
    json: '{"sku": "{{data.sku}}"}'
    expect: {json: {sku: "{{data.sku}}"}}

  - name: unknown
    url: /example.Stock/Get
    json: '{"sku": "caviar"}'
    expect: {status: NOT_FOUND}

  - name: buy
    steps:
      # The messages of a stream are a JSON list.
      - name: list
        url: /example.Stock/List
        expect: {json: {"#": 3, 2.in_stock: 120}}
        save: {sku: json.2.sku}
      - name: login
        url: http://127.0.0.1:9201/login
        json: '{"user": "{{data.user}}", "password": "{{data.password}}"}'
        save: {token: json.access_token}
      - name: order
        url: http://127.0.0.1:9201/orders
        headers: {Authorization: "Bearer {{saved.token}}"}
        json: '{"sku": "{{saved.sku}}"}'
        expect: {status: 201, json: {sku: tea}}

thresholds:
  - errors<1%
  - get:status.OK>=99%
  - p99<250ms
