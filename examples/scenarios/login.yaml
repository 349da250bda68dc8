# Four users log in, and then look at their account or order and pay.
#
#   go run ./examples/api
#   loadgen run examples/scenarios/login.yaml
base_url: http://127.0.0.1:9201
data: users.csv
rate: 100
duration: 15s

# This takes values from the data, so it runs for each row.
setup:
  - url: /login
    json: '{"user": "{{data.user}}", "password": "{{data.password}}"}'
    save: {token: json.access_token}
setup_every: 5s # the tokens last 10 s

headers:
  Authorization: Bearer {{saved.token}}

requests:
  - name: account
    weight: 3
    url: /me
    expect: {json: {user: "{{data.user}}"}}

  - name: order
    steps:
      - name: create
        url: /orders
        json: '{"sku": "{{data.sku}}"}'
        expect: {status: 201}
        save: {id: json.id}
        think: 100ms-500ms
      - name: pay
        method: POST
        url: /orders/{{saved.id}}/pay
      - name: read
        url: /orders/{{saved.id}}
        expect: {json: {id: "{{saved.id}}", state: paid}}

thresholds:
  - errors<1%
  - order:p99<500ms
  - order/pay:p99<250ms
