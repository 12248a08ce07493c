asset:
  id: mart.flights_daily
  owner: flight-data
  description: Each flight that left New York, with the day's peak wind at its airport.
  schedule: "0 6 * * *"
  partitioning: {grain: day, timezone: America/New_York}
  store: warehouse/flights_daily
  sla: 8h
  consumers: [ops_dashboard]
  sql: |
    select * from flights
    left join (select origin, max(wind_speed) as peak_wind from weather group by origin) using (origin)

dependencies:
  - name: flights
    path: landing/flights/dt={partition}
    manifest: _manifest.json
    format: {null_values: [NA]}
  - name: weather
    path: landing/weather/dt={start:%Y-%m-%d}/hr={start:%H}
    marker: _SUCCESS
    partitioning: {grain: hour, timezone: UTC}
    on_late: partial
    min_share: 0.9
  - name: airports
    contract: airports.yaml
    freshness: 30d
    reference: true

quality_gates:
  hard:
    - {name: one_row_per_flight, dimension: uniqueness, expression: "duplicate_count(carrier, flight, origin) = 0"}
    - {name: no_join_inflation, dimension: consistency, expression: "row_count = flights.row_count"}
    - {name: identified, dimension: completeness, expression: "null_count(carrier, flight, origin, dest, distance) = 0"}
    - {name: known_origin, dimension: validity, expression: "orphan_count(origin, airports.faa) = 0"}
    - name: scheduled_that_day
      dimension: timeliness
      expression: violation_count(time_hour >= partition_start and time_hour < partition_end) = 0
    - name: plausible_distance
      dimension: accuracy
      expression: violation_count(distance between 10 and 6000) = 0
    - name: plausible_wind
      dimension: accuracy
      expression: violation_count(peak_wind <= 200) = 0
      impact: Weather-related delay figures would be distorted.
  soft:
    - name: usual_departures
      dimension: completeness
      expression: within_band(count(dep_time), 'weekday', 0.2)
    - {name: learned, expression: "anomaly_count() = 0"}

fallback: {strategy: keep_previous_partition, max_age: 2d}
