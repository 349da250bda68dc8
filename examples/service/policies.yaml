caller: storefront
guards:
  recommendations:
    timeout: 500ms
    retry: {attempts: 2, backoff: 20ms}
    breaker: {failure_rate: 0.5}
    bulkhead: {size: 20}
  postgres:
    timeout: 1s
    breaker: {failure_rate: 0.5}
    bulkhead: {size: 10, queue: 50, wait: 500ms}
