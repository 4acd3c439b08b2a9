# Python's file server. East is the canary; west, which is larger, and north follow together.
kind: Stage
name: website
locations: [east, west, north]
rollout:
  steps:
    - locations: [east]
      soak: 2s
    - locations: [west, north]
  skip_unreachable_after: 5s
units:
  - name: http
    replicas: 2
    per_location:
      west: {replicas: 3}
    containers:
      - command: [python3, -m, http.server]
        args: [--bind, 127.0.0.1, $(PORT_HTTP)]
        resources: {cpu: 50m, memory: 32Mi}
        ports: [{name: http}]
        readiness: {http: {path: /}, period: 1s}
