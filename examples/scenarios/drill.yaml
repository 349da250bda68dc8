# Drills for the demo shop: resiltop demo --serve --port 9101
base_url: http://127.0.0.1:9101
rate: 150
requests:
  - {name: browse, weight: 2, url: /browse}
  - {name: checkout, method: POST, url: /checkout, headers: {Idempotency-Key: "{{uuid}}"}}
scrape: [127.0.0.1:9101, 127.0.0.1:9102, 127.0.0.1:9103]
drill:
  step: 10s
  expect:
    - {survives: [browse], recovery: 10s}
    - {dependency: recommendations, optional: true}
