apiVersion: 1
providers:
  - name: Boxcar
    type: file
    options: {path: /dashboards}
