# For the admin installation: the servers of the main one's location east, on three hosts there.
# To have the main installation run the admin installation's, give it the same file with the two swapped.
kind: Stage
name: main-east
project: admin
control_plane_of: "00000000000000000000000000000000" # The root's key, from "atoll certificate show" at the main installation.
locations: [east]
accept_outage: true # They are needed only while east is there.
units:
  - name: server
    # A daemon replaces one member at a time, and goes on only when that one is ready.
    type: daemon
    priority: system # A drill of this location leaves it running.
    placement: {require: {main-east: "true"}}
    update: {max_unavailable: 1, min_ready: 10s}
    drain_delay: 0s
    volumes: [{name: keys, type: secret, secret: main-east}]
    env:
      # To release another build, put it on the hosts and change this.
      PROGRAM: /opt/atoll/1/atoll
      # Outside the pod, so that the store outlives it.
      DATA: /var/lib/atoll-main/east
      PEERS: east-a1=10.0.1.2:7403,east-a2=10.0.1.3:7403,east-a3=10.0.1.4:7403
    containers:
      - command: [$(PROGRAM), location, serve]
        args:
          - --credentials=keys/credentials.pem
          - --name=$(ATOLL_HOST)
          - --datacenter=$(ATOLL_LOCATION)
          - --data-dir=$(DATA)/$(ATOLL_HOST)
          - --peers=$(PEERS)
          - --listen=$(ATOLL_ADDRESS):7401
          - --metrics-listen=$(ATOLL_ADDRESS):$(PORT_METRICS)
        mounts: [{volume: keys, path: keys}]
        resources: {cpu: 2, memory: 4Gi}
        ports: [{name: metrics}]
        # Ready means that it votes and reaches a quorum.
        readiness: {http: {port: metrics, path: /ready}, timeout: 3s}
