# For the admin installation: the main one's global, on one host in each datacenter.
# To have the main installation run the admin installation's, give it the same file with the two swapped.
kind: Stage
name: main-global
project: admin
control_plane_of: "00000000000000000000000000000000" # The root's key, from "atoll certificate show" at the main installation.
locations: [east, west, north] # Each is a step.
units:
  - name: server
    # A daemon replaces one member at a time, and goes on only when that one is ready.
    type: daemon
    priority: system # A drill of this location leaves it running.
    placement: {require: {main-global: "true"}}
    update: {max_unavailable: 1, min_ready: 10s}
    drain_delay: 0s
    volumes: [{name: keys, type: secret, secret: main-global}]
    env:
      # To release another build, put it on the hosts and change this.
      PROGRAM: /opt/atoll/1/atoll
      # Outside the pod, so that the store outlives it.
      DATA: /var/lib/atoll-main/global
      PEERS: east-a1=10.0.1.2:7402,west-a1=10.0.2.2:7402,north-a1=10.0.3.2:7402
    containers:
      - command: [$(PROGRAM), global, serve]
        args:
          - --credentials=keys/credentials.pem
          - --name=$(ATOLL_HOST)
          - --datacenter=$(ATOLL_LOCATION)
          - --data-dir=$(DATA)/$(ATOLL_HOST)
          - --peers=$(PEERS)
          - --listen=$(ATOLL_ADDRESS):7400
          - --metrics-listen=$(ATOLL_ADDRESS):$(PORT_METRICS)
        mounts: [{volume: keys, path: keys}]
        resources: {cpu: 2, memory: 4Gi}
        ports: [{name: metrics}]
        # Ready means that it votes and reaches a quorum.
        readiness: {http: {port: metrics, path: /ready}, timeout: 3s}
