asset:
  id: mart.daily
  owner: data
  partitioning:
    grain: day
  store: store
dependencies: []
quality_gates:
  hard:
  - name: g0
    expression: anomaly_count() = 0
  - name: g1
    expression: within_band(max(amount), 'auto')
  soft: []
