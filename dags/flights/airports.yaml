asset:
  id: ref.airports
  owner: flight-data
  partitioning: {grain: none}
  store: warehouse/airports
  sql: select * from listing
dependencies:
  - name: listing
    path: landing/airports
    manifest: _manifest.json
    format: {null_values: [NA]}
quality_gates:
  hard:
    - {name: one_row_per_airport, dimension: uniqueness, expression: "duplicate_count(faa) = 0"}
