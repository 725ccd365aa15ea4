apiVersion: 1
providers:
  - name: agentsan
    folder: agentsan
    type: file
    options:
      path: /etc/grafana/dashboards
