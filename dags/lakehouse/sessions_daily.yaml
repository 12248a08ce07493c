asset:
  id: mart.sessions_daily
  owner: web-analytics
  schedule: "0 3 * * *"
  partitioning: {grain: day}
  store:
    conn_id: lakehouse
    table: lake.mart.sessions_daily
    ledger: {path: "s3://lake/ledgers/sessions_daily", conn_id: lake}
  sql: |
    select session_id, min(user_id) as user_id, count(*) as views, min(viewed_at) as started_at,
           extract(epoch from max(viewed_at)) - extract(epoch from min(viewed_at)) as seconds
    from page_views
    group by all
dependencies:
  - name: page_views
    conn_id: lakehouse
    table: lake.raw.page_views
    partition_column: dt
    control: select dt as partition_key, state, version, row_count from lake.raw.loads where dt = :partition
    query_timeout: 10m
quality_gates:
  hard:
    - {name: every_view_counted, dimension: consistency, expression: "sum(views) = page_views.row_count"}
    - {name: known_user, dimension: completeness, expression: "null_rate(user_id) < 0.05"}
    - name: started_that_day
      dimension: timeliness
      expression: violation_count(started_at >= partition_start and started_at < partition_end) = 0
  soft:
    - {name: usual_sessions, dimension: completeness, expression: "within_band(row_count, 'weekday', 0.3)"}
