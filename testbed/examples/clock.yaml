# About the least that a stage can say. It runs one process in each registered location.
kind: Stage
name: clock
units:
  - name: ticker
    containers:
      - command: [sh, -c, 'while true; do echo "it is $(date +%T) in $ATOLL_LOCATION"; sleep 2; done']
